//! Prefix scan by a warp or a block, as a scan-then-propagate over runs, lanes and warps. A single thread
//! runs a plain loop.
//!
//! ```text
//! for (strip) {
//!     v[strip][0..run] = serial scan of this thread's run;
//!     through[strip] = warp_scan(v[strip][run - 1]);          // Kogge-Stone, by shuffles
//!     if (lane == 31) totals[strip * warps + warp] = through[strip];
//! }
//! __syncthreads();                                            // inserted by the compiler
//! offsets = exclusive scan of totals;                         // in each warp, or recursively if over 32
//! for (strip) {
//!     before = op(offsets[strip * warps + warp], shfl_up(through[strip], 1));
//!     for (k in 0..run) v[strip][k] = op(before, v[strip][k]);
//! }
//! ```
//!
//! An array whose length only the launch knows is scanned tile by tile, with a running total that is applied
//! to each tile.
//!
//! # Memory ordering
//!
//! A thread reads back only its own elements of `v` and `through`, so they can stay in registers. `totals` is
//! written in one `lanes` region and read after it, so the compiler puts a barrier between the two.

use pitchstone_codegen::ir::{Level, LoopHint};

use super::{Monoid, WARP, from_lane, group_size, has_floats, run_len_for};
use crate::array::{Pull, Storage, capacity};
use crate::capture::recorder::{here, threads};
use crate::control::{choose, lanes, par, predicated, repeat, rolled};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::select;

/// The most strips that a thread loads before it scans any, so that the loads overlap. More take a loop.
const MOST_READ_AHEAD: usize = 8;

/// Scans `xs` at the current level. Returns the stored result, and the total of all elements.
pub(super) fn scan<T: Element>(
    xs: Pull<T>,
    monoid: Monoid<'_, T::Exp>,
    inclusive: bool,
) -> (Pull<T>, T::Exp) {
    let size = group_size("scan", ", or use `grid_scan`");
    match xs.len().known() {
        None if size > 1 => scan_dynamic_len(xs, monoid, inclusive, size),
        Some(len @ 1..) if size > 1 => {
            let plan = StripScan::new(xs, len, size);
            plan.scan_within_warps(xs, monoid);
            let total = plan.propagate(monoid, inclusive);
            let result = plan.out.pull_in_runs(lit(len), plan.run);
            (if inclusive { result.ending_in(total) } else { result }, total)
        }
        _ => scan_sequentially(xs, monoid, inclusive),
    }
}

/// Implements [`scan()`] with a plain loop, for a single thread or an empty array.
fn scan_sequentially<T: Element>(
    xs: Pull<T>,
    monoid: Monoid<'_, T::Exp>,
    inclusive: bool,
) -> (Pull<T>, T::Exp) {
    let out = Storage::<T>::here(xs.len(), "scan");
    let total = repeat(xs.len(), monoid.identity, |i, before| {
        let after = monoid.apply(before, xs.at(i));
        out.store(i, if inclusive { after } else { before });
        after
    });
    (out.pull(xs.len()), total)
}

/// The layout and the storage of a scan by `size` threads, of a length that is known at capture.
#[derive(Clone, Copy)]
struct StripScan<T> {
    len: usize,
    size: usize,
    run: usize,
    warps: usize,
    strips: usize,
    /// The elements: scanned within each run after the first phase, and the result after the second.
    out: Storage<T>,
    /// For each strip and thread, the inclusive scan of the runs' totals within its warp.
    in_warp: Storage<T>,
    /// For each strip and warp, the total of that warp's runs.
    totals: Storage<T>,
}

impl<T: Element> StripScan<T> {
    fn new(xs: Pull<T>, len: usize, size: usize) -> Self {
        let (run, warps) = (run_len_for(xs, size), size / WARP);
        let strips = len.div_ceil(size * run);
        let out = Storage::<T>::here(lit(strips * size * run), "scan");
        let in_warp = Storage::<T>::here(lit(strips * size), "scan").named("through");
        let totals = Storage::<T>::here(lit(strips * warps), "scan").named("totals");
        StripScan { len, size, run, warps, strips, out, in_warp, totals }
    }

    /// Returns the array index of element `offset` of the run that thread `rank` has in `strip`.
    fn index(self, strip: Exp<usize>, rank: Exp<usize>, offset: usize) -> Exp<usize> {
        strip * lit(self.size * self.run) + rank * lit(self.run) + lit(offset)
    }

    /// Records the first phase, which scans each run and each warp, and stores the warps' totals.
    fn scan_within_warps(self, xs: Pull<T>, monoid: Monoid<'_, T::Exp>) {
        let StripScan { size, run, warps, strips, out, in_warp, totals, .. } = self;
        lanes(size, |rank| {
            let (warp, lane) = (rank / lit(WARP), rank % lit(WARP));
            let read = |strip| {
                (0..run).map(|offset| xs.get_or(self.index(strip, rank, offset), monoid.identity)).collect()
            };
            let scan_strip = |strip: Exp<usize>, mut values: Vec<T::Exp>| {
                (1..run).for_each(|at| values[at] = monoid.apply(values[at - 1], values[at]));
                values
                    .iter()
                    .enumerate()
                    .for_each(|(offset, &value)| out.store(self.index(strip, rank, offset), value));
                let through = monoid.warp_scan(values[run - 1], lane, WARP);
                in_warp.store(strip * lit(size) + rank, through);
                (strip, through)
            };
            // The stores for all strips are recorded together, so that they share one branch.
            let publish = |scanned: &[(Exp<usize>, T::Exp)]| {
                predicated(lane.equals(lit(WARP - 1)), || {
                    scanned
                        .iter()
                        .for_each(|&(strip, through)| totals.store(strip * lit(warps) + warp, through))
                })
            };
            if strips <= MOST_READ_AHEAD {
                let read_ahead: Vec<_> = (0..strips).map(|strip| read(lit(strip))).collect();
                let scanned =
                    read_ahead.into_iter().enumerate().map(|(strip, values)| scan_strip(lit(strip), values));
                publish(&scanned.collect::<Vec<_>>());
            } else {
                repeat(lit(strips), (), |strip, ()| publish(&[scan_strip(strip, read(strip))]));
            }
        });
    }

    /// Records the second phase, which scans the warps' totals and applies its prefix to each run. Returns
    /// the total of all elements.
    fn propagate(self, monoid: Monoid<'_, T::Exp>, inclusive: bool) -> T::Exp {
        let StripScan { len, size, run, warps, strips, out, in_warp, totals } = self;
        // If the totals fit in a warp, each warp scans them for itself, which saves a barrier.
        let (count, totals) = (strips * warps, totals.pull_in_runs(lit(strips * warps), 1));
        let scanned = (count > WARP).then(|| scan(totals, monoid, false));
        lanes(size, |rank| {
            let (warp, lane) = (rank / lit(WARP), rank % lit(WARP));
            let (own, total) = match scanned {
                Some((_, total)) => (monoid.identity, total),
                None => {
                    let through = monoid.warp_scan(totals.get_or(lane, monoid.identity), lane, count);
                    (monoid.exclusive(through, lane), from_lane(through, lit(count - 1)))
                }
            };
            repeat(lit(strips), (), |strip, ()| {
                let position = strip * lit(warps) + warp;
                let of_warp =
                    scanned.map_or_else(|| from_lane(own, position), |(scanned, _)| scanned.at(position));
                let before =
                    monoid.apply(of_warp, monoid.exclusive(in_warp.load(strip * lit(size) + rank), lane));
                for offset in (0..run).rev() {
                    let (i, through) =
                        (self.index(strip, rank, offset), offset.checked_sub(usize::from(!inclusive)));
                    let value = through.map_or(before, |through| {
                        monoid.apply(before, out.load(self.index(strip, rank, through)))
                    });
                    // The total is bracketed differently from the last element. Store it there, so that
                    // the two cannot differ by a rounding error.
                    out.store(
                        i,
                        select(lit(inclusive && has_floats::<T>()) & i.equals(lit(len - 1)), total, value),
                    );
                }
            });
            total
        })
    }
}

/// Scans a tile of up to `items` elements for each thread of the block, and hands each index and result to
/// `sink`.
///
/// The tile is transposed through shared memory, so that global accesses are coalesced while each thread
/// scans one row of `items` consecutive elements. An odd `items` avoids bank conflicts. `before` is called
/// with the tile's total, and returns the prefix that precedes the tile.
pub(super) fn scan_in_rows<T: Element>(
    xs: Pull<T>,
    items: usize,
    (monoid, inclusive): (Monoid<'_, T::Exp>, bool),
    before: impl FnOnce(T::Exp) -> T::Exp,
    sink: impl Fn(Exp<usize>, T::Exp),
) {
    let array = |len, name| Storage::<T>::here(len, "scan").named(name);
    let (len, rows) = (lit(threads() * items), lit(threads()));
    // A full tile passes through registers, so that each thread issues all its loads before its first store.
    let copy = |read: &dyn Fn(Exp<usize>) -> T::Exp, write: &dyn Fn(Exp<usize>, T::Exp)| {
        let held = array(len, "held");
        par(Level::Thread, len, |i| held.store(i, read(i)));
        par(Level::Thread, len, |i| write(i, held.load(i)));
    };
    let (is_full, staged) = (len.at_most(xs.len()), array(len, "staged"));
    let pad = || par(Level::Thread, len, |i| staged.store(i, xs.get_or(i, monoid.identity)));
    choose(is_full, || copy(&|i| xs.at(i), &|i, x| staged.store(i, x)), pad);

    let (through, totals) = (array(len, "through"), array(rows, "totals"));
    par(Level::Thread, rows, |row| {
        let at = |n: usize| row * lit(items) + lit(n);
        let mut total = staged.load(at(0));
        for n in 1..items {
            through.store(at(n - 1), total);
            total = monoid.apply(total, staged.load(at(n)));
        }
        through.store(at(items - 1), total);
        totals.store(row, total);
    });
    let (earlier, total) = scan(totals.pull_in_runs(rows, 1), monoid, false);
    let (before, out) = (before(total), array(len, "scanned"));
    par(Level::Thread, rows, |row| {
        let (at, before) = (|n: usize| row * lit(items) + lit(n), monoid.apply(before, earlier.at(row)));
        for n in 0..items {
            let own = n.checked_sub(usize::from(!inclusive)).map(|last| through.load(at(last)));
            out.store(at(n), own.map_or(before, |own| monoid.apply(before, own)));
        }
    });
    choose(
        is_full,
        || copy(&|i| out.load(i), &sink),
        || par(Level::Thread, xs.len(), |i| sink(i, out.load(i))),
    );
}

/// Implements [`scan()`] by `size` threads for a length that is not known at capture. An array with a small
/// constant bound is padded to that bound, and any other is scanned tile by tile.
fn scan_dynamic_len<T: Element>(
    xs: Pull<T>,
    monoid: Monoid<'_, T::Exp>,
    inclusive: bool,
    size: usize,
) -> (Pull<T>, T::Exp) {
    let (len, padded_len) = (xs.len(), capacity(xs.len(), T::__SIZE, "scan"));
    if padded_len.known().is_some() {
        let (padded, total) = scan(xs.resize(padded_len, monoid.identity), monoid, inclusive);
        return (padded.window(lit(0), len), total);
    }
    let (out, tile) = (Storage::<T>::here(len, "scan"), lit(size * run_len_for(xs, size)));
    let total = rolled(lit(0), len.ceiling(tile), LoopHint::None, monoid.identity, |n, before| {
        let start = n * tile;
        let count = (len - start).min(tile);
        let (local, total) = scan(xs.window(start, count).resize(tile, monoid.identity), monoid, inclusive);
        par(Level::Thread, count, |i| out.store(start + i, monoid.apply(before, local.at(i))));
        monoid.apply(before, total)
    });
    (out.pull(len), total)
}

impl<T: Element> Pull<T> {
    /// Returns the inclusive prefix scan: element `i` of the result combines elements `0..=i` with `op`. All
    /// threads of the current block, warp or thread take part.
    ///
    /// `op` must be associative, and `identity` must be its identity element. The result is stored, so
    /// capture fails unless the length has an upper bound that is known at the launch. It also fails at the
    /// grid level; use [`grid_scan`](Pull::grid_scan) there.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn row_prefixes(xs: Pull<u32>) -> Push<u32> {
    ///     xs.split_up(3).per_warp(|row| row.scan(0, |a, b| a + b))
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(cuda.capture(64, row_prefixes)?.call((&xs,))?.copy_out()?, [1, 3, 6, 4, 9, 15]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    #[doc(alias = "sklansky")]
    pub fn scan(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> Pull<T> {
        here();
        scan(self.visited(), Monoid { identity, op: &op }, true).0
    }

    /// Returns the exclusive prefix scan: element `i` of the result combines elements `0..i` with `op`, so
    /// the first is `identity`. It has the requirements and levels of [`scan`](Pull::scan).
    #[track_caller]
    pub fn exclusive_scan(self, identity: T::Exp, op: impl Fn(T::Exp, T::Exp) -> T::Exp + Sync) -> Pull<T> {
        here();
        scan(self.visited(), Monoid { identity, op: &op }, false).0
    }
}
