//! Warp shuffle reduction of an array of any length by a warp or a block. A single thread runs a plain loop.
//!
//! Each warp reduces its part of the array to one value, and the warps' values are combined through shared
//! memory:
//!
//! ```text
//! x = this warp's partial result, in lane 0;
//! if (lane == 0) partials[warp] = x;
//! __syncthreads();                                // inserted by the compiler
//! result = partials[0] op partials[1] op ..;      // in every thread; by shuffles if over 8 warps
//! ```
//!
//! A commutative operation gets its partial results from `unordered`. Any other must keep the elements in
//! order, so each warp takes one contiguous part of the array, and reduces it strip by strip:
//!
//! ```text
//! for (strip in this warp's part) x = op(x, balanced tree over the strip, by shuffles);
//! ```
//!
//! # Memory ordering
//!
//! `partials` is the only memory that threads share. It is written in one `lanes` region and read after it,
//! so the compiler puts a barrier between the two.

use super::selection::Selection;
use super::unordered::warp_partial;
use super::{Monoid, WARP, either_layout, from_lane, group_size, max_len, run_len_for};
use crate::array::{Pull, Storage};
use crate::capture::recorder::here;
use crate::control::{lanes, predicated, repeat};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};

/// Up to this many warps, loading and folding their results one by one is cheaper than a shuffle reduction.
const FEW_WARPS: usize = 8;

/// The end of the error message for a reduction at the grid level.
const GRID_ADVICE: &str = ", or use `grid_reduce` or `grid_sum`";

/// Records `partial` in each of `size` threads, and combines in order the values that it leaves in lane 0 of
/// each warp. Every thread gets the result.
fn across_warps<T: Element>(
    size: usize,
    monoid: Monoid<'_, T::Exp>,
    partial: impl FnOnce(Exp<usize>) -> T::Exp,
) -> T::Exp {
    let warps = size / WARP;
    if warps == 1 {
        return lanes(size, |rank| from_lane(partial(rank), lit(0)));
    }
    let partials = Storage::<T>::here(lit(warps), "reduce").named("partials");
    lanes(size, |rank| {
        let value = partial(rank);
        predicated((rank % lit(WARP)).is_zero(), || partials.store(rank / lit(WARP), value));
    });
    if warps <= FEW_WARPS {
        return monoid.fold((0..warps).map(|warp| partials.load(lit(warp))).collect::<Vec<_>>());
    }
    lanes(size, |rank| {
        let lane = rank % lit(WARP);
        let value = partials.pull(lit(warps)).get_or(lane, monoid.identity);
        from_lane(monoid.warp_reduce(value, lane, warps), lit(0))
    })
}

/// Reduces `xs` with a plain loop in one thread.
fn sequential<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    repeat(xs.len(), monoid.identity, |i, sum| monoid.apply(sum, xs.at(i)))
}

/// Reduces `xs` at the current level with a commutative operation. Each thread strides through the whole
/// array, and the threads combine their totals once, at the end.
pub(super) fn unordered<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    let size = group_size("sum` or `reduce_unordered", GRID_ADVICE);
    if size == 1 {
        return sequential(xs, monoid);
    }
    across_warps::<T>(size, monoid, |rank| warp_partial(xs, monoid, None, size, rank))
}

/// Reduces `xs` at the current level, with the result that combining the elements in order gives.
///
/// An operation that visibly commutes, or that is a [`Selection`], takes the faster unordered route.
/// Otherwise each warp takes one contiguous part of the array, and its lanes combine after each strip.
pub(super) fn ordered<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    let size = group_size("reduce", GRID_ADVICE);
    if size == 1 {
        return sequential(xs, monoid);
    }
    if monoid.commutes() {
        return unordered(xs, monoid);
    }
    if let Some(selection) = Selection::of(monoid) {
        let (identity, numbered) = ((lit(0), monoid.identity), xs.enumerate());
        let any_order = Monoid { identity, op: &|a, b| selection.in_any_order(a, b) };
        let in_order = Monoid { identity, op: &|a, b| selection.in_order(a, b) };
        let partial = |rank| warp_partial(numbered, any_order, Some(in_order), size, rank);
        return across_warps::<(usize, T)>(size, any_order, partial).1;
    }
    // Giving each thread two vectorised loads for each strip halves the number of shuffles.
    let wide = run_len_for(xs, size);
    let each = (2 * wide).min(max_len(xs).div_ceil(size).max(1).next_power_of_two()).min(WARP);
    let strips = xs.len().ceiling(lit(size * each));
    across_warps::<T>(size, monoid, |rank| {
        let (warp, lane) = (rank / lit(WARP), rank % lit(WARP));
        // A strip is combined as the same balanced tree for any run length, so both layouts give the same
        // bits.
        let in_runs = |run: usize| {
            repeat(strips, monoid.identity, |n, sum| {
                let first = (warp * strips + n) * lit(WARP * each) + lane * lit(run);
                let read = |nth| xs.get_or(first + lit(nth / run * WARP * run + nth % run), monoid.identity);
                let values: Vec<_> = (0..each).map(read).collect();
                let of_runs = values.chunks(run).map(|run| monoid.tree(run.to_vec())).collect();
                monoid.apply_if(lane.is_zero(), sum, monoid.warp_tree(of_runs, lane))
            })
        };
        if wide == 1 {
            in_runs(1)
        } else {
            either_layout(lit(true), || in_runs(wide.min(each)), || in_runs(1))
        }
    })
}

impl<T: Element> Pull<T> {
    /// Combines all elements with `op`, in parallel, and returns the result to every thread of the current
    /// block, warp or thread. An empty array gives `identity`.
    ///
    /// `op` must be associative, and `identity` must be its identity element. The operands stay in order, so
    /// `op` need not commute. The array may have any length.
    ///
    /// Capture fails at the grid level; use [`grid_reduce`](Pull::grid_reduce) there.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn row_products(xs: Pull<u32>, width: usize) -> Push<u32> {
    ///     xs.split_up(width).per_block(|row| row.reduce(1, |a, b| a * b))
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(cuda.capture(64, row_products)?.call((&xs, 3))?.copy_out()?, [6, 120]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    pub fn reduce(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        ordered(self.visited(), Monoid { identity, op: &op })
    }

    /// Combines all elements with an `op` that is commutative as well as associative, and returns the result
    /// to every thread of the current block, warp or thread.
    ///
    /// It needs fewer shuffles than [`reduce`](Pull::reduce), which takes this route by itself for `+`, `*`,
    /// `min`, `max` and the bitwise operators. Capture fails at the grid level; use
    /// [`grid_reduce_unordered`](Pull::grid_reduce_unordered) there.
    #[track_caller]
    pub fn reduce_unordered(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        unordered(self.visited(), Monoid { identity, op: &op })
    }
}
