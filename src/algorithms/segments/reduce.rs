//! The reduction of each segment, in one pass, after Merrill and Garland's merge-based sparse product (2016).
//!
//! The work is a sequence of *steps*: each element is one, and so is the end of each segment. With offsets `[0, 2, 2, 3]` the steps
//! are `x0 x1 end end x2 end`. Every tile takes equally many. What a tile or a thread has summed after its last end is carried on to
//! the next end, by a scan across the threads and a look-back across the tiles.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::super::runs::kernels::{carried_in, restarted};
use super::super::tiles::staged;
use super::super::{Tiling, checked, fingerprint, set_delay, written};
use super::check_offsets;

pub(crate) const TILING: Tiling = Tiling::new(256, 27);

/// For a block: reduces a tile that has ends. `ends` are their steps in the tile, and `write(k, total)` takes the total of end `k`.
#[kernel]
fn reduce_tile<T: Element>(
    (xs, ends, items): (Pull<T>, Pull<usize>, usize),
    (tile, identity): (simt::Tile<(u8, T)>, T),
    op: impl Fn(T, T) -> T,
    write: impl Fn(u32, T),
) {
    let (len, staged) = (simt::threads() * items, staged(xs, simt::threads() * items, identity));
    // A thread's mask has a bit for each of its steps that is an end.
    let masks = Mutable::filled(simt::threads(), 0u32);
    ends.for_each(|step| {
        let step = step.min(len - 1);
        masks.atomic_or(step / items, 1 << (step % items));
    });
    let masks = masks.pull().compute();
    let ranks = masks.map(|mask| mask.count_ones()).exclusive_scan(0, |a, b| a + b);

    // A thread's first end must wait for what earlier threads carry.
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
    masks.zip(ranks).zip(firsts.zip(carried_in(carries, tile, identity, op))).for_each(
        |((mask, rank), (first, carry))| {
            if mask != 0 {
                write(rank, op(carry, first));
            }
        },
    );
}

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
            let steps = offsets.skip(1).enumerate().map(|(k, end)| end.saturating_sub(low) + k);
            let bounds = Pull::indices(2)
                .per_thread(|n| steps.partition_point(|&step| step < start + n * len))
                .compute();
            let (first, ends) = (bounds[0], steps.take(bounds[1]).skip(bounds[0]).take(len));
            let part = xs.take(high).skip(low + start - first).take(len - ends.len());
            if ends.is_empty() {
                tile.look_back((0, part.reduce(identity, op)), (0, identity), |a, b| {
                    restarted::<u8, T>(a, b, op)
                });
            } else {
                let write = |k: u32, total: T| out.write(first + k as usize, total);
                reduce_tile((part, ends.map(|step| step - start), items), (tile, identity), op, write);
            }
        });
    })
}

/// The elements of each segment, combined in order; `identity` for an empty one. `op` must be associative, and `identity` must
/// leave any element as it is.
///
/// `n + 1` offsets bound `n` segments. It waits, since offsets that fall or pass the end are an error.
pub fn segmented_reduce<T: Element, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    let segments = offsets.len().saturating_sub(1);
    checked(written(xs.view().pool(), segments, |out| segmented_reduce_into(xs, offsets, identity, op, out))?)
}

/// Queues [`segmented_reduce`], into a vector with an element for each segment. The kernel panics on a bad offset.
pub fn segmented_reduce_into<T: Element, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Copy + Send + Sync + 'static,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    tiled(TILING, (xs.view(), offsets.view(), identity), op, out.view_mut())
}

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
