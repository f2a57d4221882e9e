//! What the threads of a warp, a block or the grid do together, over a few primitives of the IR.
//!
//! How a float result is bracketed depends only on the program, the length and the threads per block.

mod look_back;
mod reduce;
mod scan;
mod sort;
mod whole_grid;

use pitchstone_codegen::ir::{self, Collective, Level};

use crate::array::{Pull, view};
use crate::capture::recorder::{build, context, fail, threads};
use crate::control::predicated;
use crate::value::element::{Element, layout};
use crate::value::number::{Exp, lit};
use crate::value::{Value, map_words, select};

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
    let run = xs.run().unwrap_or((16 / size_of::<T>().max(4)).max(1));
    1 << run.min(longest(xs) / threads).max(1).ilog2()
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

    /// The result is arbitrary unless `cond`, and only then can the operation panic.
    fn apply_if(self, cond: Exp<bool>, a: V, b: V) -> V {
        predicated(cond, || self.apply(a, b))
    }

    fn fold(self, values: impl IntoIterator<Item = V>) -> V {
        values.into_iter().reduce(|a, b| self.apply(a, b)).unwrap_or(self.identity)
    }

    /// The values of the first `lanes` lanes combined in order, in lane 0. Any others must hold the identity.
    fn warp_reduce(self, mut value: V, lane: Exp<usize>, lanes: usize) -> V {
        for distance in (0..5).map(|n| 1 << n).take_while(|&distance| distance < lanes) {
            let above = shuffle(Collective::ShuffleDown(distance as u32), value);
            value = self.apply_if((lane % lit(2 * distance)).is_zero(), value, above);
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
