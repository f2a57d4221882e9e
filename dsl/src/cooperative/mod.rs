//! Cooperative algorithms: the reductions, scans and sorts that the threads of a warp, a block or the grid
//! run together. They are written as calls that record IR, so each module opens with pseudo-code of what it
//! records.
//!
//! | Module | Algorithm |
//! |---|---|
//! | [`reduce`], [`unordered`], [`selection`] | warp shuffle reduction, for a warp or a block |
//! | [`scan`] | Kogge-Stone warp scan, and a block scan built on it |
//! | [`sort`] | bitonic sorting network |
//! | [`sum`], [`search`] | sums, searches and extremes, as reductions |
//! | [`look_back`], [`tiles`] | decoupled look-back |
//! | [`whole_grid`] | single-pass reduction and scan of a whole array |
//!
//! # Reading the code
//!
//! Rust's own loops and `if`s run at capture, and are unrolled. These helpers record run-time control flow:
//!
//! | Helper | Records |
//! |---|---|
//! | `lanes(size, f)` | SIMT code, which every thread of the warp or block runs with its own *rank* |
//! | `par(level, n, f)` | a parallel loop over `0..n` |
//! | `repeat`, `rolled`, `until` | a sequential loop; `repeat` unrolls a short one |
//! | `choose`, `when` | an `if` |
//! | `predicated(cond, f)` | `f` without a branch, its side effects predicated on `cond` |
//!
//! A *run* is the consecutive elements that one thread reads with vectorised loads, and a *strip* is one run
//! for each thread. The *bracketing* of a reduction is the shape of its expression tree. For floats it
//! depends only on the program, the length and the threads per block, so results repeat bit for bit.
//!
//! # Memory ordering
//!
//! Nothing here emits a barrier. Lanes exchange values by shuffles, and warps through a `Storage`; the
//! compiler sees those stores and loads, and inserts the barriers between them. Only [`look_back`] and
//! [`whole_grid`] communicate between blocks, and each gives its own argument.
//!
//! This file has the warp-level building blocks, as methods of [`Monoid`]:
//!
//! ```text
//! warp_reduce:  for (d = 1; d < 32; d *= 2) { y = shfl_down(x, d); if (lane % (2 * d) == 0) x = op(x, y); }
//! warp_scan:    for (d = 1; d < 32; d *= 2) { y = shfl_up(x, d);   if (lane >= d) x = op(y, x); }
//! ```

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

/// Returns how many threads run the current code: 1, a warp's or a block's. Refuses the kernel at the grid
/// level, with a message that names the operation `what` and ends with the advice `at_the_grid`.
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

/// Applies the shuffle `op` to each scalar of `value`.
pub(crate) fn shuffle<V: Value>(op: Collective, value: V) -> V {
    map_words(value, |word| build(|builder| builder.shuffle(op, word)))
}

/// Returns `value` as the lane numbered `lane` has it, like `__shfl_sync`.
pub(crate) fn from_lane<V: Value>(value: V, lane: Exp<usize>) -> V {
    shuffle(Collective::Shuffle(lane.cast::<u32>().word()), value)
}

/// Returns the mask of the lanes whose `vote` is true, like `__ballot_sync`.
pub(crate) fn ballot(vote: Exp<bool>) -> Exp<u32> {
    Exp::new(build(|builder| builder.collective(Collective::Ballot, vote.word())))
}

/// Returns whether `T` contains a float, so that the bracketing of a reduction can change its result.
fn has_floats<T: Element>() -> bool {
    layout::<T>().fields.iter().any(|field| field.ty.is_float())
}

/// Returns an upper bound on the length of `xs` that is known at capture.
fn max_len<T: Element>(xs: Pull<T>) -> usize {
    let len = xs.len().word();
    build(|builder| builder.bounds(len).high) as usize
}

/// Returns the run length for `threads` threads that share `xs`: a power of two that allows vectorised loads,
/// reduced if the array is too short to give every thread a whole run.
fn run_len_for<T: Element>(xs: Pull<T>, threads: usize) -> usize {
    let run = xs.run_len().unwrap_or((16 / T::__SIZE.max(4)).max(1));
    1 << run.min(max_len(xs) / threads).max(1).ilog2()
}

/// Records both a blocked and a striped version of some code, for the compiler to choose between. The two
/// must return the same bits. `enough` says whether the array is long enough for the blocked one. See
/// [`Expr::Blocked`].
fn either_layout<V: Value>(enough: Exp<bool>, blocked: impl FnOnce() -> V, striped: impl FnOnce() -> V) -> V {
    choose(Exp::new(build(|builder| builder.expr(Expr::Blocked(enough.word())))), blocked, striped)
}

/// Returns whether `x` and `y` are the same expression apart from the order of commutative operands. It looks
/// at most `depth` operations deep.
fn equal_up_to_commutation(builder: &Builder, x: ir::Value, y: ir::Value, depth: u32) -> bool {
    use Binary::{Add, And, Max, Min, Mul, Or, Xor};
    let same = |x, y| equal_up_to_commutation(builder, x, y, depth - 1);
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
    /// Records `op(a, b)` as thread-level code without side effects.
    fn apply(self, a: V, b: V) -> V {
        view(|| (self.op)(a, b))
    }

    /// Runs `look` as a trial on two symbolic operands, and returns its result. Returns `None` if `look`
    /// recorded anything but pure expressions.
    fn on_symbolic_operands<R>(self, look: impl FnOnce(V, V) -> R) -> Option<R> {
        let any = || map_words(self.identity, |word| build(|builder| builder.temp(word.ty()).into()));
        let (result, statements) = trial(|| look(any(), any()));
        statements.iter().all(|stmt| matches!(stmt.op, ir::Op::Let(..))).then_some(result)
    }

    /// Returns whether the operation is commutative, as far as comparing the expressions `op(a, b)` and
    /// `op(b, a)` shows.
    fn commutes(self) -> bool {
        self.on_symbolic_operands(|a, b| [self.apply(a, b), self.apply(b, a)].map(words)).is_some_and(
            |[first, second]| {
                build(|builder| {
                    first.into_iter().zip(second).all(|(x, y)| equal_up_to_commutation(builder, x, y, 6))
                })
            },
        )
    }

    /// Records `op(a, b)` predicated on `cond`. Where `cond` is false, the result is arbitrary and the
    /// operation cannot panic.
    fn apply_if(self, cond: Exp<bool>, a: V, b: V) -> V {
        predicated(cond, || self.apply(a, b))
    }

    /// Combines `values` from left to right, within one thread.
    fn fold(self, values: impl IntoIterator<Item = V>) -> V {
        values.into_iter().reduce(|a, b| self.apply(a, b)).unwrap_or(self.identity)
    }

    /// Combines the values of the first `lanes` lanes in order, and returns the result in lane 0. The other
    /// lanes must hold the identity.
    fn warp_reduce(self, value: V, lane: Exp<usize>, lanes: usize) -> V {
        self.reduce_over_lane_bits(
            value,
            lane,
            (0..5).map(|n| 1 << n).take_while(|&distance| distance < lanes),
        )
    }

    /// Combines `values` as a balanced tree, within one thread. Their number must be a power of two.
    fn tree(self, mut values: Vec<V>) -> V {
        while values.len() > 1 {
            values = values.chunks(2).map(|pair| self.apply(pair[0], pair[1])).collect();
        }
        values[0]
    }

    /// Combines the values of all lanes as one balanced tree, and returns the result in lane 0. The layout is
    /// striped: `values[n]` of lane `l` is at position `32 * n + l`.
    fn warp_tree(self, mut values: Vec<V>, lane: Exp<usize>) -> V {
        // At each of the first levels, two lanes swap half of their values, and each combines the pairs of
        // the half that it keeps. After those, a lane has one value, and the low bits of its number say which
        // `n` that came from. `n` is the most significant part of the position, so those bits are reduced
        // last.
        let levels = values.len().ilog2();
        for distance in (0..levels).map(|level| 1 << level) {
            let (lower, partner) = ((lane & lit(distance)).is_zero(), lane ^ lit(distance));
            let combine = |pair: &[V]| {
                let theirs = from_lane(select(lower, pair[1], pair[0]), partner);
                self.apply(select(lower, pair[0], theirs), select(lower, theirs, pair[1]))
            };
            values = values.chunks(2).map(combine).collect();
        }
        self.reduce_over_lane_bits(
            values[0],
            lane,
            (levels..WARP.ilog2()).chain(0..levels).map(|bit| 1 << bit),
        )
    }

    /// Combines the lanes' values as a tree, and returns the result in lane 0. Each level pairs the lanes
    /// whose numbers differ in the next of `bits`.
    fn reduce_over_lane_bits(self, mut value: V, lane: Exp<usize>, bits: impl Iterator<Item = usize>) -> V {
        let mut done = 0;
        for bit in bits {
            done |= bit;
            let above = shuffle(Collective::ShuffleDown(bit as u32), value);
            value = self.apply_if((lane & lit(done)).is_zero(), value, above);
        }
        value
    }

    /// Returns the inclusive scan of `value` over the first `lanes` lanes, by the Kogge-Stone algorithm.
    fn warp_scan(self, mut value: V, lane: Exp<usize>, lanes: usize) -> V {
        for distance in (0..5).map(|n| 1 << n).take_while(|&distance| distance < lanes) {
            let (below, exists) =
                (shuffle(Collective::ShuffleUp(distance as u32), value), lit(distance).at_most(lane));
            value = select(exists, self.apply_if(exists, below, value), value);
        }
        value
    }

    /// Turns the result of [`Monoid::warp_scan`] into an exclusive scan, by shifting it up one lane.
    fn exclusive(self, inclusive: V, lane: Exp<usize>) -> V {
        select(lane.is_zero(), self.identity, shuffle(Collective::ShuffleUp(1), inclusive))
    }
}
