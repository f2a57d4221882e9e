//! Single-pass reduction and scan of a whole array by all blocks.
//!
//! The reduction is the "last block done" scheme of CUDA's `threadFenceReduction` sample:
//!
//! ```text
//! parallel for (t in 0..tiles) {                          // one block for each tile
//!     partials[t] = block_reduce(tile t);
//!     if (atomic_add_acq_rel(&finished, 1) == tiles - 1) {
//!         finished = 0;                                   // ready for the next launch
//!         out[0] = block_reduce(partials[0..tiles]);
//!     }
//! }
//! ```
//!
//! The scan is a chained scan with decoupled look-back:
//!
//! ```text
//! parallel for (tiles) {                                  // one block for each tile
//!     t = atomicAdd(&ticket, 1);
//!     local, total = block_scan(tile t);
//!     before = look_back(t, total);
//!     out[t * tile_len + i] = op(before, local[i]);
//! }
//! ```
//!
//! # Memory ordering
//!
//! In the reduction, each block's increment of `finished` releases its partial result. The increments form
//! one release sequence, so the last block's increment acquires them all, and every store to `partials`
//! happens before that block reads it. The partial results are indexed by tile and not by block, so the
//! bracketing does not depend on the block count or on timing.
//!
//! The scan's blocks communicate only through the statuses of `look_back`.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use pitchstone_codegen::ir::{AtomicOp, Binary, Contents, Level};

use super::reduce::{ordered, unordered};
use super::scan::{scan, scan_in_rows};
use super::tiles::each_tile;
use super::unordered::STRIPS_IN_FLIGHT;
use super::{Monoid, has_floats, run_len_for};
use crate::array::{Pull, Push, Storage};
use crate::capture::recorder::{context, fail, here, threads};
use crate::control::{par, when};
use crate::value::Staged;
use crate::value::element::Element;
use crate::value::number::lit;

/// The most tiles in a reduction. A longer array gets longer tiles, so that the last block has little to
/// combine.
const MOST_TILES: usize = 4096;

/// Returns about how many bytes of a scan's tile each thread holds in registers. A block of up to 128 threads
/// takes twice as many, since one warp can still scan the totals of all its strips.
fn scan_bytes() -> usize {
    if threads() <= 128 { 128 } else { 64 }
}

/// Returns whether a scan's tile should be transposed through shared memory, so that each thread scans one
/// long row.
///
/// Otherwise a thread keeps the 16 bytes of each load, and needs one warp scan for each load. That costs more
/// for wide elements, and for floats, which are shuffled as integers.
fn should_scan_in_rows<T: Element>() -> bool {
    threads() <= 256 && ((5..=16).contains(&T::__SIZE) || T::__SIZE == 4 && has_floats::<T>())
}

/// Refuses the kernel unless the current level is the grid.
fn require_grid() {
    if context().level != Level::Grid {
        fail(
            "the `grid_` forms use every block, so they run only at the grid; inside a block, warp or thread \
             use `reduce`, `sum` or `scan`",
        );
    }
}

/// A block-level reduction: [`ordered`] or [`unordered`].
type Reduce<T> = fn(Pull<T>, Monoid<'_, Staged<T>>) -> Staged<T>;

impl<T: Element> Pull<T> {
    /// Returns the one-element `Push` of a grid-wide reduction, in which blocks use `reduce` on their tiles.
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
            let unit = 2 * threads() * run_len_for(self, threads()) * STRIPS_IN_FLIGHT;
            // A tile is a power-of-two number of units, so that shifts can size it. A division would cost a
            // thread as much as reducing its part of a unit.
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

    /// Returns the `Push` of a grid-wide scan.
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
            let (items, in_rows) = ((scan_bytes() / T::__SIZE.max(4)).max(1), should_scan_in_rows::<T>());
            // Wide elements get a row that is a quarter longer, to amortise their look-back. An odd length
            // avoids bank conflicts.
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

    /// Combines all elements with `op`, using all blocks in one launch, and returns a [`Push`] of one
    /// element. An empty array gives `identity`.
    ///
    /// `op` must be associative, and `identity` must be its identity element. The operands stay in order, so
    /// `op` need not commute. Capture fails unless the result is made and used at the grid level.
    #[track_caller]
    pub fn grid_reduce(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.reduce_grid(ordered, identity, op)
    }

    /// Combines all elements with an `op` that is commutative as well as associative, using all blocks in one
    /// launch, and returns a [`Push`] of one element.
    ///
    /// It needs fewer shuffles than [`grid_reduce`](Pull::grid_reduce), and likewise works only at the grid
    /// level.
    #[track_caller]
    pub fn grid_reduce_unordered(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.reduce_grid(unordered, identity, op)
    }

    /// Returns the inclusive prefix scan of an array of any length, as a [`Push`]: element `i` combines
    /// elements `0..=i` with `op`. All blocks take part, in a single pass with decoupled look-back.
    ///
    /// `op` must be associative, and `identity` must be its identity element. Capture fails unless the result
    /// is made and used at the grid level.
    #[track_caller]
    pub fn grid_scan(
        self,
        identity: T::Exp,
        op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync + 'static,
    ) -> Push<T> {
        here();
        self.scan_grid(true, identity, op)
    }

    /// Returns the exclusive prefix scan of an array of any length, as a [`Push`]: element `i` combines
    /// elements `0..i` with `op`, so the first is `identity`. It has the requirements of
    /// [`grid_scan`](Pull::grid_scan), and works only at the grid level.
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
