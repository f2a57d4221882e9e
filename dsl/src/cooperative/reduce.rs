//! Reductions of any length by one thread, warp or block.

use super::selection::Selection;
use super::unordered::share;
use super::{Monoid, WARP, either_layout, from_lane, group_size, longest, run_for};
use crate::array::{Pull, Storage};
use crate::capture::recorder::here;
use crate::control::{lanes, predicated, repeat};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};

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
    across_warps::<T>(size, monoid, |rank| share(xs, monoid, None, size, rank))
}

/// Each warp takes one stretch of the array, and its lanes combine after each strip of that.
pub(super) fn ordered<T: Element>(xs: Pull<T>, monoid: Monoid<'_, T::Exp>) -> T::Exp {
    let size = group_size("reduce", INSTEAD);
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
        let partial = |rank| share(numbered, any_order, Some(in_order), size, rank);
        return across_warps::<(usize, T)>(size, any_order, partial).1;
    }
    // Two wide accesses for each thread halve the shuffles.
    let wide = run_for(xs, size);
    let each = (2 * wide).min(longest(xs).div_ceil(size).max(1).next_power_of_two()).min(WARP);
    let strips = xs.len().ceiling(lit(size * each));
    across_warps::<T>(size, monoid, |rank| {
        let (warp, lane) = (rank / lit(WARP), rank % lit(WARP));
        // A strip is combined as one balanced tree, however many neighbours a lane reads.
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
    /// Combines the elements in order, with all the threads of the current block, warp or thread.
    ///
    /// `op` must be associative, and `identity` must leave any element as it is.
    #[track_caller]
    pub fn reduce(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        ordered(self.visited(), Monoid { identity, op: &op })
    }

    /// A faster [`reduce`](Pull::reduce), for an `op` that also commutes. `reduce` sees for itself that `+`, `*`, `min`,
    /// `max` and the bitwise operators do.
    #[track_caller]
    pub fn reduce_unordered(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> T::Exp {
        here();
        unordered(self.visited(), Monoid { identity, op: &op })
    }
}
