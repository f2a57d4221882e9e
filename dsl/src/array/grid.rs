//! The check that grid-level statements do not race through a `Mutable`.
//!
//! A kernel has no grid-wide barrier, so nothing orders two statements at the grid level, or two iterations
//! of a loop there. This module logs every access to writable global memory, and refuses the kernel when two
//! accesses to one buffer conflict:
//!
//! ```text
//! m.update(|i, x| x + 1);             // statement 1 writes m
//! xs.for_each(|i| out[i] = m[i]);     // statement 2 reads m: refused
//! ```
//!
//! Two accesses do not conflict if both are reads, both are atomics, their index ranges are provably
//! disjoint, they are on mutually exclusive paths, or they are in the same statement outside any loop. Races
//! inside one statement are left to the user and the sanitizer.
//!
//! To recognise exclusive paths, [`GridUses`] also tracks which `if` arms are open. An arm is written as its
//! condition and a number, 0 for `then` and 1 for `else`.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, BufferId, Level};
use rustc_hash::FxHashMap;

use crate::capture::recorder::{build, context, fail, line, with};
use crate::value::number::Exp;

/// How a statement uses a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UseKind {
    Read,
    Write,
    Atomic,
}

/// A half-open range of indices into a global buffer. Both ends are launch constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct IndexRange([ir::Value; 2]);

impl IndexRange {
    /// Returns the range `start..end`, or `None` unless both ends are launch constants.
    pub fn of(start: Exp<usize>, end: Exp<usize>) -> Option<IndexRange> {
        let ends = [start.word(), end.word()];
        build(|builder| ends.iter().all(|&end| builder.is_launch_constant(end))).then_some(IndexRange(ends))
    }

    /// Returns whether this range provably ends at or before the start of `other`.
    fn precedes(self, other: IndexRange, builder: &Builder) -> bool {
        builder.known_distance(self.0[1], other.0[0]).is_some_and(|gap| (0..1 << 62).contains(&gap))
    }
}

/// One grid-level statement, such as a whole `for_each` or `write_to`.
#[derive(Clone, PartialEq, Eq)]
struct Statement {
    number: u32,
    /// The `if` arms that enclose the statement, outermost first.
    arms: Vec<(ir::Value, usize)>,
    /// Whether the statement is inside a grid-level loop.
    in_loop: bool,
}

/// One logged access to a buffer.
struct BufferUse {
    statement: Statement,
    access: UseKind,
    /// The indices that the access may touch, or `None` if it may touch any.
    extent: Option<IndexRange>,
    at: ir::Location,
    /// Whether every path through this access has jumped past the code that is being recorded, so that the
    /// two cannot both run.
    left: bool,
}

/// Identifies a logged access by its buffer and its position in that buffer's log.
pub(crate) type UseId = (BufferId, usize);

/// The recorder's log of accesses to writable global memory, and the control flow around the current code.
#[derive(Default)]
pub(crate) struct GridUses {
    /// How many grid-level loops are open.
    pub loops: i32,
    /// Whether this is a trial recording, which will be thrown away. Its accesses are not logged.
    pub paused: bool,
    /// The `if` arms that enclose the current code, outermost first.
    arms: Vec<(ir::Value, usize)>,
    /// The arms that ended in a jump (`break`, `continue` or `return`) whose target has not been reached yet.
    left_arms: Vec<(ir::Value, usize)>,
    /// The grid-level statement that is being recorded, if any.
    current: Option<Statement>,
    /// The index range of the access that is being recorded, if it is known. See [`with_extent`].
    extent: Option<IndexRange>,
    /// How many statements have started.
    count: u32,
    uses: FxHashMap<BufferId, Vec<BufferUse>>,
}

impl GridUses {
    /// Notes that recording enters arm `arm` of an `if` on `cond`.
    pub fn enter_arm(&mut self, cond: ir::Value, arm: usize) {
        self.arms.push((cond, arm));
    }

    /// Notes that recording leaves the innermost arm. `jumped` is true if control never reaches the arm's
    /// end.
    pub fn leave_arm(&mut self, jumped: bool) {
        self.left_arms.extend(self.arms.pop().filter(|_| jumped));
    }

    /// Returns the `if` arms that enclose the current code, outermost first.
    pub fn arms(&self) -> &[(ir::Value, usize)] {
        &self.arms
    }

    /// Returns how many arms have ended in a pending jump, to pass to [`GridUses::rejoin`] later.
    pub fn left_arms(&self) -> usize {
        self.left_arms.len()
    }

    /// Notes that recording has reached the target of some jumps. The arms that have jumped since
    /// [`GridUses::left_arms`] returned `count` can precede the current code again.
    pub fn rejoin(&mut self, count: usize) {
        self.left_arms.truncate(count);
    }

    /// Returns whether the current code can run after code that was enclosed by the arms `earlier`. It cannot
    /// if it is in the opposite arm of one of them, or if one of them jumped past it.
    pub fn may_follow(&self, earlier: &[(ir::Value, usize)]) -> bool {
        !earlier.iter().any(|&(cond, arm)| {
            self.arms.contains(&(cond, 1 - arm))
                || self.left_arms.contains(&(cond, arm)) && !self.arms.contains(&(cond, arm))
        })
    }

    /// Notes a forward jump out of code that runs at `level`. Returns the accesses that may precede the jump,
    /// to pass to [`GridUses::arrive`] at its target.
    ///
    /// The accesses inside the arm that jumps cannot conflict with the code that the jump skips, so they are
    /// marked as `left` until then.
    pub fn jump(&mut self, level: Level) -> Vec<UseId> {
        let mut before = Vec::new();
        for (&buffer, uses) in self.uses.iter_mut().filter(|_| level == Level::Grid) {
            for (position, earlier) in uses.iter_mut().enumerate().filter(|(_, earlier)| !earlier.left) {
                before.push((buffer, position));
                // Inside a loop, an earlier `break` may have left this arm by another path.
                earlier.left = self.loops == 0 && earlier.statement.arms.starts_with(&self.arms);
            }
        }
        before
    }

    /// Notes that recording has reached a jump's target, so the accesses `before` the jump can conflict
    /// again.
    pub fn arrive(&mut self, before: &[UseId]) {
        for (buffer, position) in before {
            self.uses.entry(*buffer).or_default()[*position].left = false;
        }
    }

    /// Starts a new statement at the current point.
    fn start(&mut self) -> Statement {
        self.count += 1;
        Statement { number: self.count, arms: self.arms.clone(), in_loop: self.loops > 0 }
    }

    /// Logs an access to `buffer` at the line `at`. Returns the line of an access that conflicts with it, if
    /// there is one. A write inside a grid-level loop conflicts with itself.
    fn conflict(
        &mut self,
        builder: &Builder,
        buffer: BufferId,
        access: UseKind,
        at: ir::Location,
    ) -> Option<ir::Location> {
        let mine = self.current.clone().unwrap_or_else(|| self.start());
        let uses = self.uses.entry(buffer).or_default();
        if mine.in_loop && access == UseKind::Write {
            return Some(at);
        }
        let extent = self.extent;
        let is_disjoint = |earlier: &BufferUse| {
            extent.zip(earlier.extent).is_some_and(|(a, b)| a.precedes(b, builder) || b.precedes(a, builder))
        };
        let conflict = uses.iter().filter(|earlier| !earlier.left && !is_disjoint(earlier)).find(
            |BufferUse { statement: theirs, access: other, .. }| {
                let exclusive = theirs.arms.iter().any(|&(cond, arm)| mine.arms.contains(&(cond, 1 - arm)));
                let unordered = theirs.number != mine.number || mine.in_loop;
                (*other != access || access == UseKind::Write) && unordered && !exclusive
            },
        );
        let conflict = conflict.map(|found| found.at);
        // To find every later conflict, it is enough to log one access for each kind, range and path.
        if !uses.iter().any(|earlier| {
            !earlier.left
                && (earlier.access, earlier.extent) == (access, extent)
                && earlier.statement.arms == mine.arms
        }) {
            uses.push(BufferUse { statement: mine, access, extent, at, left: false });
        }
        conflict
    }
}

/// Records `f` as one grid-level statement, unless the current code is already inside one.
pub(crate) fn statement<R>(f: impl FnOnce() -> R) -> R {
    let starts = context().running == Level::Grid && with(|recorder| recorder.grid.current.is_none());
    if starts {
        with(|recorder| recorder.grid.current = Some(recorder.grid.start()));
    }
    let result = f();
    if starts {
        with(|recorder| recorder.grid.current = None);
    }
    result
}

/// Runs `f`, all of whose accesses lie within `extent` if that is given.
///
/// A read of a slice of a slice calls this from the outside in, so an enclosing call has the narrower range,
/// and takes precedence.
pub(super) fn with_extent<R>(extent: Option<IndexRange>, f: impl FnOnce() -> R) -> R {
    let outer = with(|recorder| recorder.grid.extent);
    with(|recorder| recorder.grid.extent = outer.or(extent));
    let result = f();
    with(|recorder| recorder.grid.extent = outer);
    result
}

/// Logs an access to a global buffer that the kernel may write. Refuses the kernel if the access conflicts
/// with an earlier one.
pub(super) fn note(buffer: BufferId, access: UseKind) {
    let at = line();
    if let Some(other) = with(|recorder| {
        (!recorder.grid.paused).then(|| recorder.grid.conflict(&recorder.builder, buffer, access, at))?
    }) {
        fail(format!(
            "statements at the grid run in no order, and nor do the iterations of a loop there, but this one uses a \
             `Mutable` that the one at {other} also uses, and one of them writes; launch two kernels, use atomics \
             in both, or put both in one `for_each` or `for_each_block`, or in one `map` that a `grid_` form reduces"
        ));
    }
}
