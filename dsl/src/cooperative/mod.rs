//! What the threads of a warp, a block or the grid do together, over a few primitives of the IR.
//!
//! How a float result is bracketed depends only on the program, the length and the threads per block.

mod look_back;
mod reduce;
mod scan;
mod search;
mod selection;
mod sort;
pub(crate) mod sum;
mod tiles;
mod unordered;
mod whole_grid;

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Binary, Collective, Expr, Level};

pub use sum::{SumOfParts, Summand};
pub use tiles::{Tile, count_before, for_each_tile, publish_count};

use crate::array::{Pull, view};
use crate::capture::recorder::{build, context, fail, threads, trial};
use crate::control::{choose, predicated};
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, lit};
use crate::value::{Value, map_words, select, words};

pub(crate) const WARP: usize = ir::WARP as usize;

/// How many threads run the current code. `what` names the operation in errors.
fn group_size(what: &str, at_the_grid: &str) -> usize {
    match context().level {
        Level::Thread => 1,
        Level::Warp => WARP,
        Level::Block => threads(),
        Level::Grid => fail(format!(
            "`{what}` cannot run at the grid, since blocks cannot wait for each other; use it inside `per_block` or \
             `per_warp`{at_the_grid}"
        )),
    }
}

pub(crate) fn shuffle<V: Value>(op: Collective, value: V) -> V {
    map_words(value, |word| build(|builder| builder.shuffle(op, word)))
}

/// The value of this lane.
pub(crate) fn from_lane<V: Value>(value: V, lane: Exp<usize>) -> V {
    shuffle(Collective::Shuffle(lane.cast::<u32>().word()), value)
}

pub(crate) fn ballot(vote: Exp<bool>) -> Exp<u32> {
    Exp::new(build(|builder| builder.collective(Collective::Ballot, vote.word())))
}

/// Whether the bracketing of an operation on `T` can show in its result.
fn has_floats<T: Element>() -> bool {
    layout::<T>().fields.iter().any(|field| field.ty.is_float())
}

/// The most elements that it can have.
fn longest<T: Element>(xs: Pull<T>) -> usize {
    let len = xs.len().word();
    build(|builder| builder.bounds(len).high) as usize
}

/// How many neighbours each of `threads` threads takes, so that it reads them in one access.
fn run_for<T: Element>(xs: Pull<T>, threads: usize) -> usize {
    let run = xs.run().unwrap_or((16 / T::__SIZE.max(4)).max(1));
    1 << run.min(longest(xs) / threads).max(1).ilog2()
}

/// Records `blocked` and `striped`, which give the same bits, for the compiler to choose between. See [`Expr::Blocked`].
fn either_layout<V: Value>(enough: Exp<bool>, blocked: impl FnOnce() -> V, striped: impl FnOnce() -> V) -> V {
    choose(Exp::new(build(|builder| builder.expr(Expr::Blocked(enough.word())))), blocked, striped)
}

/// Whether two expressions differ only in the order of operands that commute, down to this depth.
fn same_but_for_order(builder: &Builder, x: ir::Value, y: ir::Value, depth: u32) -> bool {
    use Binary::{Add, And, Max, Min, Mul, Or, Xor};
    let same = |x, y| same_but_for_order(builder, x, y, depth - 1);
    match (builder.def(x), builder.def(y)) {
        _ if x == y || depth == 0 => x == y,
        (
            Some(Expr::Binary(op @ (Add | Mul | Min | Max | And | Or | Xor), a, b)),
            Some(Expr::Binary(other, c, d)),
        ) => op == other && (same(a, d) && same(b, c) || same(a, c) && same(b, d)),
        (Some(first), Some(second)) => {
            let shape = |expr: Expr| expr.map(|operand| ir::Value::int(operand.ty(), 0));
            shape(first) == shape(second) && first.operands().zip(second.operands()).all(|(x, y)| same(x, y))
        }
        _ => false,
    }
}

/// An associative operation and its identity.
#[derive(Clone, Copy)]
struct Monoid<'a, V> {
    identity: V,
    op: &'a dyn Fn(V, V) -> V,
}

impl<V: Value> Monoid<'_, V> {
    fn apply(self, a: V, b: V) -> V {
        view(|| (self.op)(a, b))
    }

    /// What `look` makes of two operands about which nothing is known. `None` if it does more than compute.
    fn examine<R>(self, look: impl FnOnce(V, V) -> R) -> Option<R> {
        let any = || map_words(self.identity, |word| build(|builder| builder.temp(word.ty()).into()));
        let (result, statements) = trial(|| look(any(), any()));
        statements.iter().all(|stmt| matches!(stmt.op, ir::Op::Let(..))).then_some(result)
    }

    /// Whether the operation plainly gives the same for its operands in either order.
    fn commutes(self) -> bool {
        self.examine(|a, b| [self.apply(a, b), self.apply(b, a)].map(words)).is_some_and(|[first, second]| {
            build(|builder| first.into_iter().zip(second).all(|(x, y)| same_but_for_order(builder, x, y, 6)))
        })
    }

    /// The result is arbitrary unless `cond`, and only then can the operation panic.
    fn apply_if(self, cond: Exp<bool>, a: V, b: V) -> V {
        predicated(cond, || self.apply(a, b))
    }

    fn fold(self, values: impl IntoIterator<Item = V>) -> V {
        values.into_iter().reduce(|a, b| self.apply(a, b)).unwrap_or(self.identity)
    }

    /// The values of the first `lanes` lanes combined in order, in lane 0. Any others must hold the identity.
    fn warp_reduce(self, value: V, lane: Exp<usize>, lanes: usize) -> V {
        self.along_bits(value, lane, (0..5).map(|n| 1 << n).take_while(|&distance| distance < lanes))
    }

    /// Combines a power of two of values as a balanced tree.
    fn tree(self, mut values: Vec<V>) -> V {
        while values.len() > 1 {
            values = values.chunks(2).map(|pair| self.apply(pair[0], pair[1])).collect();
        }
        values[0]
    }

    /// [`Monoid::tree`] of a warp's values, in lane 0. The value `n` of lane `l` has the position `32 * n + l`.
    fn warp_tree(self, mut values: Vec<V>, lane: Exp<usize>) -> V {
        // At each of the first levels two lanes swap half of their values, so that each combines the pairs of the half that
        // it keeps. In the end the low bits of a lane say which `n` it has, so those bits come last.
        let levels = values.len().ilog2();
        for distance in (0..levels).map(|level| 1 << level) {
            let (lower, partner) = ((lane & lit(distance)).is_zero(), lane ^ lit(distance));
            let combine = |pair: &[V]| {
                let theirs = from_lane(select(lower, pair[1], pair[0]), partner);
                self.apply(select(lower, pair[0], theirs), select(lower, theirs, pair[1]))
            };
            values = values.chunks(2).map(combine).collect();
        }
        self.along_bits(values[0], lane, (levels..WARP.ilog2()).chain(0..levels).map(|bit| 1 << bit))
    }

    /// Combines lanes as a tree, into lane 0. Each level pairs the lanes that differ in one of these bits.
    fn along_bits(self, mut value: V, lane: Exp<usize>, bits: impl Iterator<Item = usize>) -> V {
        let mut done = 0;
        for bit in bits {
            done |= bit;
            let above = shuffle(Collective::ShuffleDown(bit as u32), value);
            value = self.apply_if((lane & lit(done)).is_zero(), value, above);
        }
        value
    }

    /// In each of the first `lanes` lanes, its value after those of the lanes below.
    fn warp_scan(self, mut value: V, lane: Exp<usize>, lanes: usize) -> V {
        for distance in (0..5).map(|n| 1 << n).take_while(|&distance| distance < lanes) {
            let (below, exists) =
                (shuffle(Collective::ShuffleUp(distance as u32), value), lit(distance).at_most(lane));
            value = select(exists, self.apply_if(exists, below, value), value);
        }
        value
    }

    /// Turns the result of [`Monoid::warp_scan`] into that of the lanes below alone.
    fn exclusive(self, inclusive: V, lane: Exp<usize>) -> V {
        select(lane.is_zero(), self.identity, shuffle(Collective::ShuffleUp(1), inclusive))
    }
}
