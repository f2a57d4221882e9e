//! Records an `if`. `match`, `&&` and `||` are built from it too.
//!
//! For `if cond { a } else { b }` the macro writes:
//!
//! ```text
//! let mut branch = Branch::new(cond, state);
//! if branch.then() { let value = a; branch.edge(value, state); }
//! if branch.otherwise(state) { let value = b; branch.edge(value, state); }
//! branch.finish(state)
//! ```
//!
//! If the condition is a constant, only one arm runs. Otherwise both run, one after the other, each from the
//! same state. Cheap arms are if-converted: both are emitted, with predicated memory accesses, and selects
//! merge their results. Other arms become an `If` statement that assigns IR variables.

use std::marker::PhantomData;

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Binary, Block, Expr, Op, Unary};

use super::{Ambients, State, arrays, close, merge, open, restore, snapshot};
use crate::array::{self, has_view_from};
use crate::capture::recorder::{build, line, with};
use crate::value::number::Exp;
use crate::value::{Leaf, Parts, leaves, select_leaf};

/// The most statements that the two arms together may have and still be if-converted.
const MOST_SPECULATED: usize = 24;

/// One `if` whose arms have the staged type `V`.
pub struct Branch<V> {
    arms: BranchArms,
    result: PhantomData<V>,
}

/// The part of a [`Branch`] that does not depend on its result type.
struct BranchArms {
    cond: Exp<bool>,
    at: ir::Location,
    /// The leaves of the state before the `if`.
    before: Vec<Leaf>,
    ambients: Ambients,
    /// The number of the first array that an arm may have created.
    first_array: u32,
    /// The start of the arm that is being recorded, if the condition is not a constant.
    open: Option<Mark>,
    /// The statements of the arms that have been recorded.
    blocks: Vec<Block>,
    /// The result and the state at the end of each arm, or `None` if the arm jumps elsewhere or is not
    /// recorded.
    edges: [Option<Vec<Leaf>>; 2],
    /// The current arm: 0 for `then`, and 1 for `else`.
    arm: usize,
    /// How many leading leaves of the `else` edge are never read, and so need no select.
    unread: usize,
}

impl<V: Parts> Branch<V> {
    pub fn new(cond: Exp<bool>, state: State<'_, '_>) -> Self {
        let ambients = Ambients::here();
        let before = snapshot((), state, &ambients);
        let arms = BranchArms {
            cond,
            at: line(),
            before,
            ambients,
            first_array: array::count(),
            open: None,
            blocks: Vec::new(),
            edges: [None, None],
            arm: 0,
            unread: 0,
        };
        Branch { arms, result: PhantomData }
    }

    /// Starts the `then` arm. Returns whether to record it, which is so unless the condition is constantly
    /// false.
    pub fn then(&mut self) -> bool {
        self.arms.start(0)
    }

    /// Restores the state and starts the `else` arm. Returns whether to record it.
    pub fn otherwise(&mut self, state: State<'_, '_>) -> bool {
        restore::<()>(&self.arms.before, state, &self.arms.ambients);
        self.arms.start(1)
    }

    /// Ends the current arm with `result`.
    pub fn edge(&mut self, result: V, state: State<'_, '_>) {
        self.arms.edges[self.arms.arm] = Some(snapshot(result, state, &self.arms.ambients));
    }

    /// Ends the `else` arm with an arbitrary result, for a caller that reads the result only if the condition
    /// holds.
    pub(super) fn edge_without_result(&mut self, state: State<'_, '_>) {
        self.arms.unread = leaves(V::__blank()).len();
        self.edge(V::__blank(), state);
    }

    /// Emits the `if`, and sets `state` to the merged state. Returns the merged result, or `None` if neither
    /// arm reaches its end.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        let ambients = self.arms.ambients.clone();
        self.arms.finish().map(|merged| restore(&merged, state, &ambients))
    }
}

impl BranchArms {
    fn start(&mut self, arm: usize) -> bool {
        self.end_arm();
        self.arm = arm;
        let taken = self.cond.known().map(|holds| holds == (arm == 0));
        if taken.is_none() {
            with(|recorder| recorder.grid.enter_arm(self.cond.word(), arm));
            self.open = Some(open());
        }
        taken.unwrap_or(true)
    }

    fn end_arm(&mut self) {
        if let Some(mark) = self.open.take() {
            self.blocks.push(close(mark));
            with(|recorder| recorder.grid.leave_arm(self.edges[self.arm].is_none()));
        }
    }

    /// Returns whether to if-convert. Straight-line code lets later passes merge accesses, and keeps lengths
    /// computable by the host. Arms that compute only launch constants are converted whatever their size.
    fn is_simple(&self, blocks: &[Block; 2]) -> bool {
        let ops = || blocks.iter().flatten().map(|stmt| &stmt.op);
        let cheap = |op: &Op| match op {
            Op::Let(_, Expr::Unary(Unary::Math(_), _)) => false,
            Op::Let(_, Expr::Binary(op, a, _)) => op.is_exact() && !(*op == Binary::Rem && a.ty().is_float()),
            Op::Let(..) | Op::Check { .. } | Op::Load { .. } | Op::Store { .. } => true,
            _ => false,
        };
        let is_launch_constant = build(|builder| {
            let mut is_launch_constant =
                builder.is_launch_constant(self.cond.word()) && ops().all(|op| op.places().next().is_none());
            ops().for_each(|op| {
                op.operands(|operand| is_launch_constant &= builder.is_launch_constant(operand))
            });
            is_launch_constant
        });
        ops().all(cheap) && (is_launch_constant || ops().count() <= MOST_SPECULATED)
    }

    /// Returns whether the arms end with different arrays, of which one is a view that was created inside an
    /// arm. The view is evaluated later and needs its arm's values in scope, so the `if` must be
    /// if-converted.
    fn gives_view(&self, first: &[Leaf], second: &[Leaf]) -> bool {
        arrays::among(first).into_iter().zip(arrays::among(second)).any(|(a, b)| {
            (array::one_array(&[a, b]).is_none() || array::is_new_on_some(&[a, b], self.first_array))
                && [a, b].into_iter().any(|id| has_view_from(id, self.first_array))
        })
    }

    /// Emits the recorded arms, and returns the merged leaves.
    fn finish(mut self) -> Option<Vec<Leaf>> {
        self.end_arm();
        let [first, second] = std::mem::take(&mut self.edges);
        let Ok(blocks) = <[Block; 2]>::try_from(std::mem::take(&mut self.blocks)) else {
            return first.or(second);
        };
        build(|builder| builder.at = self.at);
        let (cond, simple) = (self.cond.word(), self.is_simple(&blocks));
        let [mut then, mut otherwise] = blocks;
        let branch = |then, otherwise| build(|builder| builder.push(Op::If { cond, then, otherwise }));
        let splice = |block, cond| build(|builder| builder.splice(block, cond));
        match (first, second) {
            (Some(first), Some(second)) if simple || self.gives_view(&first, &second) => {
                splice(then, cond);
                splice(otherwise, (!self.cond).word());
                let is_new = |id| !simple && array::is_new_on_some(&[Some(id), None], self.first_array);
                let merged = |(n, pair)| match pair {
                    (Leaf::Array(Some(id)), Leaf::Array(None)) if is_new(id) => {
                        Leaf::Array(Some(array::guarded(id, self.cond)))
                    }
                    (Leaf::Array(None), Leaf::Array(Some(id))) if is_new(id) => {
                        Leaf::Array(Some(array::guarded(id, !self.cond)))
                    }
                    (a, _) if n < self.unread => a,
                    (a, b) => select_leaf(cond, a, b),
                };
                Some(first.into_iter().zip(second).enumerate().map(merged).collect())
            }
            (Some(first), Some(second)) => {
                let (assignments, merged) = merge(&[&first, &second], self.first_array);
                [&mut then, &mut otherwise]
                    .into_iter()
                    .zip(assignments)
                    .for_each(|(arm, sets)| arm.extend(sets));
                branch(then, otherwise);
                Some(merged())
            }
            // Only one arm reaches its end. Emit that arm after the `If`, so that its values stay in scope.
            (Some(first), None) => {
                branch(Vec::new(), otherwise);
                splice(then, ir::Value::TRUE);
                Some(first)
            }
            (None, Some(second)) => {
                branch(then, Vec::new());
                splice(otherwise, ir::Value::TRUE);
                Some(second)
            }
            (None, None) => {
                branch(then, otherwise);
                None
            }
        }
    }
}
