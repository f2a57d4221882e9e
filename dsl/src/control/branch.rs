//! `if`. The macro writes `match`, `&&` and `||` with it too.

use std::marker::PhantomData;

use pitchstone_codegen::builder::Mark;
use pitchstone_codegen::ir::{self, Binary, Block, Expr, Op, Unary};

use super::{Ambients, State, arrays, close, merge, open, restore, snapshot};
use crate::array::{self, has_view_from};
use crate::capture::recorder::{build, line, with};
use crate::value::number::Exp;
use crate::value::{Leaf, Parts, leaves, select_leaf};

/// The most statements that both arms together may have if both are computed, in place of a branch.
const MOST_SPECULATED: usize = 24;

/// One `if` whose arms give a `V`.
pub struct Branch<V> {
    arms: Arms,
    result: PhantomData<V>,
}

struct Arms {
    cond: Exp<bool>,
    at: ir::Location,
    before: Vec<Leaf>,
    ambients: Ambients,
    /// The first array that an arm may have made.
    first_array: u32,
    /// The start of the arm that is being recorded, if the condition is not known.
    open: Option<Mark>,
    blocks: Vec<Block>,
    /// How each arm ends, unless it jumps elsewhere.
    edges: [Option<Vec<Leaf>>; 2],
    arm: usize,
    /// How many parts of the second edge, from its start, may have any value.
    unread: usize,
}

impl<V: Parts> Branch<V> {
    pub fn new(cond: Exp<bool>, state: State<'_, '_>) -> Self {
        let ambients = Ambients::here();
        let before = snapshot((), state, &ambients);
        let arms = Arms {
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

    /// Starts the first arm, and says whether to record it.
    pub fn then(&mut self) -> bool {
        self.arms.start(0)
    }

    /// Starts the second arm, and says whether to record it.
    pub fn otherwise(&mut self, state: State<'_, '_>) -> bool {
        restore::<()>(&self.arms.before, state, &self.arms.ambients);
        self.arms.start(1)
    }

    /// The current arm ends with this result.
    pub fn edge(&mut self, result: V, state: State<'_, '_>) {
        self.arms.edges[self.arms.arm] = Some(snapshot(result, state, &self.arms.ambients));
    }

    /// The second arm ends, and nothing will read the result if it was taken.
    pub(super) fn edge_without_result(&mut self, state: State<'_, '_>) {
        self.arms.unread = leaves(V::__blank()).len();
        self.edge(V::__blank(), state);
    }

    /// The result, unless neither arm reaches its end.
    pub fn finish(self, state: State<'_, '_>) -> Option<V> {
        let ambients = self.arms.ambients.clone();
        self.arms.finish().map(|merged| restore(&merged, state, &ambients))
    }
}

impl Arms {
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

    /// Whether computing both arms, with their effects guarded, beats a branch. It keeps code straight, so that
    /// accesses can be merged, and keeps lengths computable by the host.
    fn is_simple(&self, blocks: &[Block; 2]) -> bool {
        let ops = || blocks.iter().flatten().map(|stmt| &stmt.op);
        let cheap = |op: &Op| match op {
            Op::Let(_, Expr::Unary(Unary::Math(_), _)) => false,
            Op::Let(_, Expr::Binary(op, a, _)) => op.is_exact() && !(*op == Binary::Rem && a.ty().is_float()),
            Op::Let(..) | Op::Check { .. } | Op::Load { .. } | Op::Store { .. } => true,
            _ => false,
        };
        let fixed = build(|builder| {
            let mut fixed =
                builder.is_launch_constant(self.cond.word()) && ops().all(|op| op.places().next().is_none());
            ops().for_each(|op| op.operands(|operand| fixed &= builder.is_launch_constant(operand)));
            fixed
        });
        ops().all(cheap) && (fixed || ops().count() <= MOST_SPECULATED)
    }

    /// Whether the arms end with different arrays, of which one is a view that needs its arm's values to stay in scope.
    fn gives_view(&self, first: &[Leaf], second: &[Leaf]) -> bool {
        arrays::among(first).into_iter().zip(arrays::among(second)).any(|(a, b)| {
            (array::one_array(&[a, b]).is_none() || array::is_new_on_some(&[a, b], self.first_array))
                && [a, b].into_iter().any(|id| has_view_from(id, self.first_array))
        })
    }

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
            // The arm that goes on follows the branch, so that all that it made stays in scope.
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
