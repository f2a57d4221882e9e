//! Reductions of any length by one thread, warp or block.

use super::{Monoid, WARP, from_lane, group_size, longest, run_for};
use crate::array::{Pull, Storage};
use crate::capture::recorder::here;
use crate::control::{lanes, predicated, repeat};
use crate::value::element::Element;
use crate::value::number::{Exp, Num, lit};

/// How many runs each thread has in flight in an unordered reduction.
pub(super) const RUNS_IN_FLIGHT: usize = 4;

/// Up to this many warps, folding their results one by one is quicker than shuffling them.
const FEW_WARPS: usize = 8;

const INSTEAD: &str = ", or use `grid_reduce` or `grid_sum`";

/// Runs `partial` in each of `size` threads, and combines in order what each warp leaves in its lane 0.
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

fn sequential<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    repeat(xs.len(), monoid.identity, |i, sum| monoid.apply(sum, xs.at(i)))
}

/// Each thread strides through the whole array, and only then do threads combine.
pub(super) fn unordered<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    let size = group_size("sum` or `reduce_unordered", INSTEAD);
    if size == 1 {
        return sequential(xs, monoid);
    }
    let (len, run) = (xs.len(), run_for(xs, size));
    let (strip, tile) = (size * run, size * run * RUNS_IN_FLIGHT);
    across_warps::<T>(size, monoid, |rank| {
        let (own, tiles) = (rank * lit(run), len / lit(tile));
        let sum = repeat(tiles, monoid.identity, |n, sum| {
            let offsets = (0..tile).step_by(strip).flat_map(|start| start..start + run);
            let values: Vec<_> = offsets.map(|offset| xs.at(n * lit(tile) + own + lit(offset))).collect();
            monoid.apply(sum, monoid.fold(values))
        });
        let sum = repeat((len % lit(tile)).ceiling(lit(strip)), sum, |n, sum| {
            let first = tiles * lit(tile) + n * lit(strip) + own;
            let values: Vec<_> =
                (0..run).map(|offset| xs.get_or(first + lit(offset), monoid.identity)).collect();
            monoid.apply(sum, monoid.fold(values))
        });
        monoid.warp_reduce(sum, rank % lit(WARP), WARP)
    })
}

/// Each warp takes one stretch of the array, and its lanes combine after each strip of that.
pub(super) fn ordered<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    let size = group_size("reduce", INSTEAD);
    if size == 1 {
        return sequential(xs, monoid);
    }
    // Two accesses for each thread halve the shuffles.
    let run = (2 * run_for(xs, size)).min(longest(xs).div_ceil(size).max(1));
    let strips = xs.len().ceiling(lit(size * run));
    across_warps::<T>(size, monoid, |rank| {
        let (warp, lane) = (rank / lit(WARP), rank % lit(WARP));
        repeat(strips, monoid.identity, |n, sum| {
            let first = (warp * strips + n) * lit(WARP * run) + lane * lit(run);
            let values: Vec<_> =
                (0..run).map(|offset| xs.get_or(first + lit(offset), monoid.identity)).collect();
            monoid.apply_if(lane.is_zero(), sum, monoid.warp_reduce(monoid.fold(values), lane, WARP))
        })
    })
}

impl<T: Element> Pull<T> {
    /// Combines the elements in order, with all the threads of the current block, warp or thread.
    ///
    /// `op` must be associative, and `identity` must leave any element as it is.
    #[track_caller]
    pub fn reduce(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        ordered(self, Monoid { identity, op: &op })
    }

    /// A faster [`reduce`](Pull::reduce), for an `op` that also commutes.
    #[track_caller]
    pub fn reduce_unordered(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        unordered(self, Monoid { identity, op: &op })
    }
}

/// The identity of addition. For floats that is -0.0, which `std` also sums from.
pub(super) fn zero<T: Num>() -> Exp<T> {
    lit(-0.0f32).cast()
}

impl<T: Num> Pull<T> {
    /// The sum, by [`reduce_unordered`](Pull::reduce_unordered). The sum of nothing is zero, for floats -0.0 as in `std`.
    #[track_caller]
    pub fn sum(self) -> Exp<T> {
        self.reduce_unordered(zero(), |a, b| a + b)
    }
}
