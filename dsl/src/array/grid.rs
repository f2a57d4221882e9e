//! Refuses statements at the grid that depend on each other through a `Mutable`, since nothing orders them.

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, BufferId, Level};
use rustc_hash::FxHashMap;

use crate::capture::recorder::{build, context, fail, line, with};
use crate::value::number::Exp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Atomic,
}

/// Two launch constants: the first element of a vector that an access may reach, and the one after the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent([ir::Value; 2]);

impl Extent {
    pub fn of(start: Exp<usize>, end: Exp<usize>) -> Option<Extent> {
        let ends = [start.word(), end.word()];
        build(|builder| ends.iter().all(|&end| builder.is_launch_constant(end))).then_some(Extent(ends))
    }

    fn precedes(self, other: Extent, builder: &Builder) -> bool {
        builder.known_distance(self.0[1], other.0[0]).is_some_and(|gap| (0..1 << 62).contains(&gap))
    }
}

#[derive(Clone, PartialEq, Eq)]
struct Statement {
    number: u32,
    /// The run-time conditions around it, and which arm of each it is in.
    arms: Vec<(ir::Value, usize)>,
    in_loop: bool,
}

struct Use {
    statement: Statement,
    access: Access,
    extent: Option<Extent>,
    at: ir::Location,
    /// Whether every path through it has jumped past the current point.
    left: bool,
}

/// A use, by its buffer and its position among that buffer's.
pub(crate) type UseId = (BufferId, usize);

#[derive(Default)]
pub(crate) struct GridUses {
    /// How many loops are open at the grid.
    pub loops: i32,
    /// Whether code is being recorded only to be measured.
    pub paused: bool,
    arms: Vec<(ir::Value, usize)>,
    /// The arms that have ended in a jump.
    left_arms: Vec<(ir::Value, usize)>,
    current: Option<Statement>,
    /// That of the access which is being recorded.
    extent: Option<Extent>,
    count: u32,
    uses: FxHashMap<BufferId, Vec<Use>>,
}

impl GridUses {
    pub fn enter_arm(&mut self, cond: ir::Value, arm: usize) {
        self.arms.push((cond, arm));
    }

    /// `jumped` says that control does not reach the arm's end.
    pub fn leave_arm(&mut self, jumped: bool) {
        self.left_arms.extend(self.arms.pop().filter(|_| jumped));
    }

    /// The run-time conditions around the current code, and which arm of each it is in.
    pub fn arms(&self) -> &[(ir::Value, usize)] {
        &self.arms
    }

    /// How many arms have ended in a jump.
    pub fn left_arms(&self) -> usize {
        self.left_arms.len()
    }

    /// Control comes to the target of some jumps. What follows may run after all but the first `count` of those arms.
    pub fn rejoin(&mut self, count: usize) {
        self.left_arms.truncate(count);
    }

    /// Whether the current code can run after some that stood in these arms.
    pub fn may_follow(&self, earlier: &[(ir::Value, usize)]) -> bool {
        !earlier.iter().any(|&(cond, arm)| {
            self.arms.contains(&(cond, 1 - arm))
                || self.left_arms.contains(&(cond, arm)) && !self.arms.contains(&(cond, arm))
        })
    }

    /// Control jumps forward from code that runs at `level`. It gives the uses that may come before the jump.
    ///
    /// Those in the arm that it leaves cannot conflict with what stands between here and its target.
    pub fn jump(&mut self, level: Level) -> Vec<UseId> {
        let mut before = Vec::new();
        for (&buffer, uses) in self.uses.iter_mut().filter(|_| level == Level::Grid) {
            for (position, earlier) in uses.iter_mut().enumerate().filter(|(_, earlier)| !earlier.left) {
                before.push((buffer, position));
                // In a loop, a `break` may have left the arm another way.
                earlier.left = self.loops == 0 && earlier.statement.arms.starts_with(&self.arms);
            }
        }
        before
    }

    /// Control comes to the target of the jumps that gave `before`.
    pub fn arrive(&mut self, before: &[UseId]) {
        for (buffer, position) in before {
            self.uses.entry(*buffer).or_default()[*position].left = false;
        }
    }

    fn start(&mut self) -> Statement {
        self.count += 1;
        Statement { number: self.count, arms: self.arms.clone(), in_loop: self.loops > 0 }
    }

    /// The line of an access that this one conflicts with.
    fn conflict(
        &mut self,
        builder: &Builder,
        buffer: BufferId,
        access: Access,
        at: ir::Location,
    ) -> Option<ir::Location> {
        let mine = self.current.clone().unwrap_or_else(|| self.start());
        let uses = self.uses.entry(buffer).or_default();
        if mine.in_loop && access == Access::Write {
            return Some(at);
        }
        let extent = self.extent;
        let is_apart = |earlier: &Use| {
            extent.zip(earlier.extent).is_some_and(|(a, b)| a.precedes(b, builder) || b.precedes(a, builder))
        };
        let conflict = uses.iter().filter(|earlier| !earlier.left && !is_apart(earlier)).find(
            |Use { statement: theirs, access: other, .. }| {
                let exclusive = theirs.arms.iter().any(|&(cond, arm)| mine.arms.contains(&(cond, 1 - arm)));
                let unordered = theirs.number != mine.number || mine.in_loop;
                (*other != access || access == Access::Write) && unordered && !exclusive
            },
        );
        let conflict = conflict.map(|found| found.at);
        // One use of each kind on each path is enough to find every later conflict.
        if !uses.iter().any(|earlier| {
            !earlier.left
                && (earlier.access, earlier.extent) == (access, extent)
                && earlier.statement.arms == mine.arms
        }) {
            uses.push(Use { statement: mine, access, extent, at, left: false });
        }
        conflict
    }
}

/// Runs `f` as one statement of the grid, unless it is part of one already.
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

/// Runs `f`, whose accesses all lie in `extent` if there is one. An enclosing call's is the narrower, and stays.
pub(super) fn reaching<R>(extent: Option<Extent>, f: impl FnOnce() -> R) -> R {
    let outer = with(|recorder| recorder.grid.extent);
    with(|recorder| recorder.grid.extent = outer.or(extent));
    let result = f();
    with(|recorder| recorder.grid.extent = outer);
    result
}

/// Notes an access to global memory that the kernel may write.
pub(super) fn note(buffer: BufferId, access: Access) {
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
