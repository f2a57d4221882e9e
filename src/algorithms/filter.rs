//! Compaction, in one pass. Each warp packs what it keeps into shared memory, the block learns by decoupled look-back
//! how many earlier tiles kept, and then each warp copies its elements out together.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{Tiling, fingerprint, written};

pub(crate) const TILING: Tiling = Tiling { threads: 256, items: 24 };

/// A larger element is read a second time, rather than held in shared memory.
const MOST_HELD_BYTES: usize = 16;

/// The flags of a tile's status: that the rest of it is the tile's own count, or else that of all tiles up to it.
const PARTIAL: usize = 1 << 62;
const DONE: usize = 1 << 63;

/// For one warp: publishes how many elements tile `t` keeps, and gives how many the tiles before it keep.
#[kernel]
fn look_back(statuses: Mutable<usize>, t: usize, own: usize) -> usize {
    statuses.atomic_store(t, PARTIAL | own, Relaxed);
    let sums = simt::lanes(|lane| {
        let (mut sum, mut end) = (0, t);
        loop {
            let mut status = if lane.index() < end { 0 } else { DONE };
            while status == 0 {
                status = statuses.atomic_load(end - 1 - lane.index(), Relaxed);
            }
            let nearest_done = lane.ballot(status >= DONE).trailing_zeros() as usize;
            if lane.index() <= nearest_done {
                sum += status % PARTIAL;
            }
            if nearest_done < 32 {
                return sum;
            }
            end -= 32;
        }
    });
    let before = sums.sum();
    statuses.atomic_store(t, DONE | (before + own), Relaxed);
    before
}

/// For one warp: writes the elements of `part` that it keeps to `out`, from `first` on, and counts them.
#[kernel]
fn pack<T: Element>(
    part: Pull<T>,
    items: usize,
    keep: impl Fn(T) -> bool,
    out: Writer<T>,
    first: usize,
) -> u32 {
    let held = part.resize(32 * items, part.first()).compute().in_registers();
    let counts = simt::lanes(|lane| {
        let mut count = 0;
        #[unroll]
        for n in 0..items {
            let at = 32 * n + lane.index();
            let kept = at < part.len() && keep(held[at]);
            let votes = lane.ballot(kept);
            if kept {
                out.write(
                    first + (count + (votes & ((1 << lane.index()) - 1)).count_ones()) as usize,
                    held[at],
                );
            }
            count += votes.count_ones();
        }
        count
    });
    counts[0]
}

/// Writes `value(x)` to `kept` for each `x` that it keeps.
#[kernel]
fn compact<T: Element, U: Element>(
    (xs, items): (Pull<T>, usize),
    keep: impl Fn(T) -> bool,
    value: impl Fn(T) -> U,
    kept: Mutable<U>,
    count: Writer<usize>,
) {
    let (warps, part_len) = (simt::threads() / 32, 32 * items);
    let (tile_len, tiles) = (warps * part_len, xs.len().div_ceil(warps * part_len).max(1));
    // The ticket counter comes after the statuses, so that one fill clears both.
    let statuses = Mutable::filled(tiles + 1, 0usize);
    Pull::indices(tiles).for_each_block(|_| {
        // A tile waits only for earlier tickets, whose blocks have started.
        let t = statuses.atomic_add(tiles, 1) % tiles;
        let counts = Mutable::filled(warps, 0u32);
        let packed = Push::from_fn(tile_len, |out| {
            Pull::indices(warps).for_each_warp(|warp| {
                let rest = xs.skip(t * tile_len + warp * part_len).take(part_len);
                if rest.len() >= part_len {
                    counts[warp] =
                        pack(rest.resize(part_len, rest.first()), items, keep, out, warp * part_len);
                } else if !rest.is_empty() {
                    counts[warp] = pack(rest, items, keep, out, warp * part_len);
                }
            });
        });
        let packed = packed.compute().split_up(part_len);

        let starts = Pull::once(t).per_warp(|t| {
            let through = counts.pull().scan(0, |a, b| a + b);
            let before = look_back(statuses, t, through.last() as usize);
            if t == tiles - 1 {
                count.write(0, before + through.last() as usize);
            }
            through.zip_with(counts.pull(), |through, own| before + (through - own) as usize)
        });
        packed.zip(starts.compute()).zip(counts.pull()).for_each_warp(|((part, start), count)| {
            let (part, start) = (part.take(count as usize), start % PARTIAL);
            if start + part.len() <= kept.len() {
                part.enumerate().for_each(|(i, x)| kept[start + i] = value(x));
            } else {
                assert!(count == 0, "more elements are kept than the {} that there is room for", kept.len());
            }
        });
    });
}

/// The elements for which `keep` holds, in order. It waits, to learn how many they are.
pub fn filter<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    filter_with(xs, (), move |x, ()| keep(x))
}

/// Queues [`filter`]. The elements go to the start of `kept`, and their number to `count`, which has one element.
/// The kernel panics if `kept` is too short.
pub fn filter_into<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    filter_with_into(xs, (), move |x, ()| keep(x), kept, count)
}

/// As [`filter`], by `keep(x, arg)`. A new `arg` compiles nothing, where a new captured value would.
pub fn filter_with<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    let mut kept = xs.view().pool().unfilled(xs.view().len())?;
    let count = written(xs.view(), 1, |count| filter_with_into(xs, arg, keep, &mut kept, count))?;
    kept.truncate(count.copy_out()?[0]);
    Ok(kept)
}

/// Queues [`filter_with`], as [`filter_into`] does.
pub fn filter_with_into<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    tiled(TILING, (xs.view(), arg), keep, kept.view_mut(), count.view_mut())
}

pub(crate) fn tiled<T: Element, A: Element>(
    tiling: Tiling,
    (xs, arg): (CUDASlice<'_, T>, A),
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: CUDASliceMut<'_, T>,
    mut count: CUDASliceMut<'_, usize>,
) -> Result<()> {
    let (items, indices) = (tiling.items_of(device_size_of::<T>()), tiling.items_of(size_of::<usize>()));
    let is_held = (1..=MOST_HELD_BYTES).contains(&device_size_of::<T>());
    let filter = kernel_fn!(|xs: Pull<T>, arg: A, kept: Mutable<T>| Push::from_fn(1, |count| {
        if is_held {
            compact((xs, items), |x: T| keep(x, arg), |x: T| x, kept, count);
        } else {
            let all = Pull::indices(xs.len());
            compact((all, indices), |i: usize| keep(xs[i], arg), |i: usize| xs[i], kept, count);
        }
    }));
    let key = (tiling, fingerprint::<T, A, bool>(tiling.threads, &keep)?);
    xs.cuda().capture_once(key, tiling.threads, filter)?.launch((xs, arg, kept), &mut count)
}
