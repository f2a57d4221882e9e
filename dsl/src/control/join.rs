//! A place that control can jump forward to: the end of a function, a labelled block or an unrolled iteration.

use std::marker::PhantomData;

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{Label, Op};

use super::{Ambients, State, merge, restore, snapshot};
use crate::array::{self, UseId};
use crate::capture::recorder::{build, with};
use crate::value::{Leaf, Parts};

/// The end of a stretch of code that gives a `V`.
pub struct Join<V> {
    edges: Edges,
    ambients: Ambients,
    result: PhantomData<V>,
}

struct Edges {
    start: Mark,
    nesting: u32,
    label: Label,
    /// The edges from under run-time conditions, each with the empty scope that its assignments will fill.
    jumps: Vec<(Label, Vec<Leaf>)>,
    /// The edge that is taken if no other was.
    last: Option<Vec<Leaf>>,
    /// The grid's uses of `Mutable`s on the paths that have jumped here.
    uses: Vec<UseId>,
    /// How many arrays had been made at the start, and how many arms had ended in a jump.
    first_array: u32,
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

    /// Control comes here with this result. The caller records nothing more on this path.
    pub fn leave(&mut self, result: V, state: State<'_, '_>) {
        self.edges.add(snapshot(result, state, &self.ambients));
    }

    /// The result, unless control never comes here.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        self.edges.finish().map(|merged| restore(&merged, state, &self.ambients))
    }
}

impl Edges {
    fn add(&mut self, edge: Vec<Leaf>) {
        // After a jump to an inner join, only some paths come here, as in `'a: { if c { break 'a } return }`.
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
        with(|recorder| recorder.edges.extend(self.jumps.iter().map(|jump| jump.0).zip(&mut assignments)));
        body.extend(assignments.flatten());
        build(|builder| builder.push(Op::Scope { label: self.label, body }));
        Some(merged())
    }
}
