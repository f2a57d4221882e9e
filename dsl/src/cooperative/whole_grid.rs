//! Reductions and scans of a whole array in one launch.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use pitchstone_codegen::ir::{AtomicOp, Binary, Contents, Level};

use super::reduce::{ordered, unordered};
use super::scan::{scan, scan_in_rows};
use super::tiles::each_tile;
use super::unordered::STRIPS_IN_FLIGHT;
use super::{Monoid, has_floats, run_for};
use crate::array::{Pull, Push, Storage};
use crate::capture::recorder::{context, fail, here, threads};
use crate::control::{par, when};
use crate::value::Staged;
use crate::value::element::Element;
use crate::value::number::lit;

/// A longer array gets longer tiles, so that the block which combines their results has little to do.
const MOST_TILES: usize = 4096;

/// About how many bytes of a scan's tile each thread holds in registers. A small block takes twice as many, for as long
/// as one warp can scan the totals of all its strips.
fn scan_bytes() -> usize {
    if threads() <= 128 { 128 } else { 64 }
}

/// Whether a tile should go through shared memory, so that each thread scans a long row. Otherwise a thread keeps the 16 bytes of each
/// load, and needs a scan across its warp for each. That costs more for wider elements, and for floats, which are shuffled as integers.
fn suits_rows<T: Element>() -> bool {
    threads() <= 256 && ((5..=16).contains(&T::__SIZE) || T::__SIZE == 4 && has_floats::<T>())
}

fn require_grid() {
    if context().level != Level::Grid {
        fail(
            "the `grid_` forms use every block, so they run only at the grid; inside a block, warp or thread \
             use `reduce`, `sum` or `scan`",
        );
    }
}

type Reduce<T> = fn(Pull<T>, Monoid<'_, Staged<T>>) -> Staged<T>;

impl<T: Element> Pull<T> {
    /// Each tile's result goes to scratch memory, and the block that finishes last combines them.
    fn reduce_grid(
        self,
        reduce: Reduce<T>,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + 'static,
    ) -> Push<T> {
        require_grid();
        Push::make(lit(1), false, move |sink| {
            require_grid();
            let (monoid, xs, len) = (Monoid { identity, op: &op }, self.visited(), self.len());
            let unit = 2 * threads() * run_for(self, threads()) * STRIPS_IN_FLIGHT;
            // A tile is a power of two of units, since a division would cost a thread as much as its share of one.
            let last_unit = len.saturating_sub(lit(1)) / lit(unit);
            let doublings = lit(usize::BITS) - (last_unit / lit(MOST_TILES)).leading_zeros();
            let tile = lit(unit) << doublings;
            let tiles = (last_unit >> doublings).min(lit(MOST_TILES - 1)) + lit(1);
            let partials = Storage::<T>::scratch(Contents::Any, lit(MOST_TILES)).named("partials");
            let finished = Storage::<u32>::scratch(Contents::SelfResetting, lit(1)).named("finished");
            par(Level::Block, tiles, |t| {
                let start = t * tile;
                partials.store(t, reduce(xs.window(start, (len - start).min(tile)), monoid));
                let earlier = finished.atomic(AtomicOp::Add, lit(0), lit(1), AcqRel);
                when((earlier + lit(1)).equals(tiles.cast()), || {
                    finished.atomic(AtomicOp::Store, lit(0), lit(0), Relaxed);
                    sink(lit(0), reduce(partials.pull(tiles), monoid));
                });
            });
        })
    }

    fn scan_grid(
        self,
        inclusive: bool,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + 'static,
    ) -> Push<T> {
        require_grid();
        Push::make(self.len(), false, move |sink| {
            require_grid();
            let (monoid, xs, len) = (Monoid { identity, op: &op }, self.visited(), self.len());
            let (items, in_rows) = ((scan_bytes() / T::__SIZE.max(4)).max(1), suits_rows::<T>());
            // Wide elements take a quarter more, to share the cost of their look-back.
            let row = (items + if T::__SIZE > 4 { items / 4 } else { 0 }) | 1;
            let tile = lit(threads() * if in_rows { row } else { 1 << items.ilog2() });
            each_tile::<T>(len.ceiling(tile), |own| {
                let start = own.index() * tile;
                let count = (len - start).binary(Binary::Min, tile);
                if in_rows {
                    let before = |total| own.before(total, monoid);
                    return scan_in_rows(
                        xs.window(start, count),
                        row,
                        (monoid, inclusive),
                        before,
                        |i, x| sink(start + i, x),
                    );
                }
                let (local, total) = scan(xs.window(start, count).resize(tile, identity), monoid, inclusive);
                let before = own.before(total, monoid);
                par(Level::Thread, count, |i| sink(start + i, monoid.apply(before, local.at(i))));
            });
        })
    }

    /// [`reduce`](Pull::reduce) by the whole grid, in one launch. The result has one element.
    #[track_caller]
    pub fn grid_reduce(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.reduce_grid(ordered, identity, op)
    }

    /// A faster [`grid_reduce`](Pull::grid_reduce), for an `op` that also commutes.
    #[track_caller]
    pub fn grid_reduce_unordered(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.reduce_grid(unordered, identity, op)
    }

    /// [`scan`](Pull::scan) by the whole grid, in one pass over an array of any length.
    #[track_caller]
    pub fn grid_scan(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.scan_grid(true, identity, op)
    }

    /// [`exclusive_scan`](Pull::exclusive_scan) by the whole grid, in one pass over an array of any length.
    #[track_caller]
    pub fn grid_exclusive_scan(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.scan_grid(false, identity, op)
    }
}
