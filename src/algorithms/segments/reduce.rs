//! Segmented reduction in a single pass, by the merge-based decomposition of Merrill and Garland's sparse
//! matrix-vector product (2016). A call is one fill and one launch.
//!
//! The work is a sequence of *steps*: each element is a step, and so is the *end* of each segment. With
//! offsets `[0, 2, 2, 3]`, the steps are `x0 x1 end end x2 end`. Every tile and every thread takes the same
//! number of steps, so neither long segments nor many empty ones unbalance the load.
//!
//! A thread accumulates elements, and emits a total at each end. What it has accumulated after its last end
//! is its *carry*, which belongs to the next end in a later thread. A block scan passes carries across the
//! threads, and a decoupled look-back across the tiles.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::super::runs::kernels::{carry_in, combine_flagged};
use super::super::tiles::load_tile;
use super::super::{Tiling, fingerprint, set_delay, wait_for_checks, with_new_vector};
use super::check_offsets;

pub(crate) const TILING: Tiling = Tiling::new(256, 27);

/// Block level: reduces a tile in which at least one segment ends. `ends` are the step numbers of those ends
/// within the tile, and `write(k, total)` receives the total for `ends[k]`.
#[kernel]
fn reduce_tile<T: Element>(
    (xs, ends, items): (Pull<T>, Pull<usize>, usize),
    (tile, identity): (simt::Tile<(u8, T)>, T),
    op: impl Fn(T, T) -> T,
    write: impl Fn(u32, T),
) {
    let (len, staged) = (simt::threads() * items, load_tile(xs, simt::threads() * items, identity));
    // Bit `n` of a thread's mask is set if its step `n` is an end. Its rank is the number of ends before it.
    let masks = Mutable::filled(simt::threads(), 0u32);
    ends.for_each(|step| {
        let step = step.min(len - 1);
        masks.atomic_or(step / items, 1 << (step % items));
    });
    let masks = masks.pull().compute();
    let ranks = masks.map(|mask| mask.count_ones()).exclusive_scan(0, |a, b| a + b);

    // A thread writes the totals of all its ends but the first, which still lacks the carry from earlier
    // threads.
    let sums = masks.zip(ranks).enumerate().per_thread(|(thread, (mask, rank))| {
        let (mut at, mut end) = ((thread * items) as u32 - rank, rank);
        let (mut first, mut total) = (identity, identity);
        #[unroll]
        for n in 0..items {
            if mask & 1 << n == 0 {
                total = op(total, staged[(at as usize).min(len - 1)]);
                at += 1;
            } else {
                if end == rank {
                    first = total;
                } else {
                    write(end, total);
                }
                (total, end) = (identity, end + 1);
            }
        }
        (first, (mask, total))
    });
    let (firsts, carries) = sums.compute().unzip();
    masks.zip(ranks).zip(firsts.zip(carry_in(carries, tile, identity, op))).for_each(
        |((mask, rank), (first, carry))| {
            if mask != 0 {
                write(rank, op(carry, first));
            }
        },
    );
}

/// Grid level: returns the total of each segment.
#[kernel]
fn reduce_segments<T: Element, I: Int>(
    (xs, offsets, items): (Pull<T>, Pull<I>, usize),
    identity: T,
    op: impl Fn(T, T) -> T,
) -> Push<T> {
    let (offsets, len) = (check_offsets(offsets, xs.len()), simt::threads() * items);
    let segments = offsets.len().saturating_sub(1);
    Push::from_fn(segments, |out| {
        simt::for_each_tile((xs.len() + segments).div_ceil(len), |tile: simt::Tile<(u8, T)>| {
            let (low, high, start) = (offsets.get_or(0, 0), offsets.get_or(segments, 0), tile.index() * len);
            // The step number of each segment's end. Two binary searches find those that fall in this tile.
            let steps = offsets.skip(1).enumerate().map(|(k, end)| end.saturating_sub(low) + k);
            let bounds = Pull::indices(2)
                .per_thread(|n| steps.partition_point(|&step| step < start + n * len))
                .compute();
            let (first, ends) = (bounds[0], steps.take(bounds[1]).skip(bounds[0]).take(len));
            let part = xs.take(high).skip(low + start - first).take(len - ends.len());
            if ends.is_empty() {
                // The whole tile lies within one segment, so a plain block reduction gives its carry.
                tile.look_back((0, part.reduce(identity, op)), (0, identity), |a, b| {
                    combine_flagged::<u8, T>(a, b, op)
                });
            } else {
                let write = |k: u32, total: T| out.write(first + k as usize, total);
                reduce_tile((part, ends.map(|step| step - start), items), (tile, identity), op, write);
            }
        });
    })
}

/// Returns the elements of each segment combined in order, or `identity` for an empty segment. `op` must be
/// associative, and `identity` must leave any element unchanged.
///
/// `n + 1` offsets delimit `n` segments. Offsets that decrease or pass the end of `xs` are an error, so the
/// call waits for the kernel.
pub fn segmented_reduce<T: Element, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    let segments = offsets.len().saturating_sub(1);
    wait_for_checks(with_new_vector(xs.view().pool(), segments, |out| {
        segmented_reduce_into(xs, offsets, identity, op, out)
    })?)
}

/// Queues [`segmented_reduce`], into a vector with an element for each segment. The kernel panics on a bad
/// offset.
pub fn segmented_reduce_into<T: Element, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Copy + Send + Sync + 'static,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    tiled(TILING, (xs.view(), offsets.view(), identity), op, out.view_mut())
}

/// Queues [`segmented_reduce`] with the given tiling.
pub(crate) fn tiled<T: Element, I: Int>(
    tiling: Tiling,
    (xs, offsets, identity): (CUDASlice<'_, T>, CUDASlice<'_, I>, T),
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Copy + Send + Sync + 'static,
    mut out: CUDASliceMut<'_, T>,
) -> Result<()> {
    let (items, key) =
        (tiling.odd_items_of(device_size_of::<T>()), (tiling, fingerprint::<T, T, T>(tiling.threads, &op)?));
    let reduce = kernel_fn!(|xs: Pull<T>, offsets: Pull<I>, identity: T| {
        set_delay(tiling);
        reduce_segments((xs, offsets, items), identity, op)
    });
    xs.cuda().capture_once(key, tiling.threads, reduce)?.launch((xs, offsets, identity), &mut out)
}
