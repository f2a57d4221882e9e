//! Records forward jumps: to the end of a function, of a labelled block, or of an unrolled iteration.
//!
//! A jump under a run-time condition becomes a `Break` out of a labelled `Scope`. Which IR variables it must
//! assign is known only when all the edges have been seen, so each jump leaves an empty scope as a
//! placeholder, which is filled in when the capture ends:
//!
//! ```text
//! if c { return a; } b   =>   scope 'end { if c { { v = a } break 'end }  v = b }  v
//! ```
//!
//! If no jump is conditional, no scope is emitted.

use std::marker::PhantomData;

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Block, Label, Op};
use rustc_hash::FxHashMap;

use super::{Ambients, State, merge, restore, snapshot};
use crate::array::{self, UseId};
use crate::capture::recorder::{build, with};
use crate::value::{Leaf, Parts};

/// The recorder's table of the assignments that each jump must make, by the label of the jump's placeholder.
#[derive(Default)]
pub(crate) struct JumpAssignments(FxHashMap<Label, Block>);

impl JumpAssignments {
    /// Moves the assignments into their placeholders in `kernel`, the body of a finished capture.
    pub fn fill_placeholders(mut self, kernel: &mut Block) {
        ir::walk_mut(kernel, &mut |stmt| {
            if let Op::Scope { label, body } = &mut stmt.op {
                body.extend(self.0.remove(label).unwrap_or_default());
            }
        });
    }
}

/// The merge point at the end of some code whose result has the staged type `V`.
pub struct Join<V> {
    edges: Edges,
    ambients: Ambients,
    result: PhantomData<V>,
}

/// The part of a [`Join`] that does not depend on its result type.
struct Edges {
    start: Mark,
    /// How many run-time conditions and loops were open at the start.
    nesting: u32,
    label: Label,
    /// The conditional jumps: the label of the placeholder for each one's assignments, and its leaves.
    jumps: Vec<(Label, Vec<Leaf>)>,
    /// The leaves of the fall-through edge, which is taken if no jump was.
    last: Option<Vec<Leaf>>,
    /// The grid-level accesses to `Mutable`s on the paths that have jumped here.
    uses: Vec<UseId>,
    /// The number of the first array that was created after the start.
    first_array: u32,
    /// How many `if` arms had ended in a jump at the start.
    left_arms: usize,
}

impl<V: Parts> Join<V> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let (start, label) = build(|builder| (builder.mark(), builder.kernel.new_label()));
        let edges = Edges {
            start,
            nesting: with(|recorder| recorder.nesting),
            label,
            jumps: Vec::new(),
            last: None,
            uses: Vec::new(),
            first_array: array::count(),
            left_arms: with(|recorder| recorder.grid.left_arms()),
        };
        Join { edges, ambients: Ambients::here(), result: PhantomData }
    }

    /// Records an edge to the merge point with `result`. The caller must record nothing more on this path.
    pub fn leave(&mut self, result: V, state: State<'_, '_>) {
        self.edges.add(snapshot(result, state, &self.ambients));
    }

    /// Merges the edges into `state`. Returns the merged result, or `None` if there is no edge.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        self.edges.finish().map(|merged| restore(&merged, state, &self.ambients))
    }
}

impl Edges {
    fn add(&mut self, edge: Vec<Leaf>) {
        // An edge is unconditional if it is under no new condition and no path has jumped to an inner join.
        // In `'a: { if c { break 'a } return }` the `return` is conditional for the second reason.
        let is_certain = with(|recorder| {
            recorder.nesting == self.nesting && recorder.awaited.iter().all(|other| other.0 <= self.label.0)
        });
        if is_certain {
            self.last = Some(edge);
            return;
        }
        if self.jumps.is_empty() {
            with(|recorder| recorder.awaited.push(self.label));
        }
        self.uses.extend(with(|recorder| recorder.grid.jump(recorder.context.running)));
        build(|builder| {
            let placeholder = builder.kernel.new_label();
            builder.push(Op::Scope { label: placeholder, body: Vec::new() });
            builder.push(Op::Break(self.label));
            self.jumps.push((placeholder, edge));
        });
    }

    fn finish(self) -> Option<Vec<Leaf>> {
        if self.jumps.is_empty() {
            return self.last;
        }
        with(|recorder| recorder.awaited.retain(|&other| other != self.label));
        with(|recorder| recorder.grid.arrive(&self.uses));
        with(|recorder| recorder.grid.rejoin(self.left_arms));
        let mut body = build(|builder| builder.close(self.start));
        let edges: Vec<&[Leaf]> =
            self.jumps.iter().map(|jump| &jump.1).chain(&self.last).map(Vec::as_slice).collect();
        let (assignments, merged) = merge(&edges, self.first_array);
        let mut assignments = assignments.into_iter();
        with(|recorder| {
            recorder.jump_assignments.0.extend(self.jumps.iter().map(|jump| jump.0).zip(&mut assignments))
        });
        body.extend(assignments.flatten());
        build(|builder| builder.push(Op::Scope { label: self.label, body }));
        Some(merged())
    }
}
