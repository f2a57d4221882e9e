//! Merging and merge sort, by merge path (Odeh and others, 2012).
//!
//! The output is cut into equal tiles. For a position in the output, called a *diagonal*, a binary search
//! finds its *split*: how many of the elements before it come from the first input. The splits at a tile's
//! two ends delimit the parts of both inputs that the tile is merged from, so blocks work independently and
//! equally hard.
//!
//! ```text
//! a = [1, 3, 5, 7]    b = [2, 4, 6, 8]    tiles of 3
//! diagonals 0, 3, 6 have splits 0, 2, 3, so tile 1 merges a[2..3] with b[1..3]
//! ```
//!
//! A merge is two launches: one finds every tile's split, and one merges the tiles. The merge sort is one
//! launch that sorts each tile, and then such a pair of launches for each doubling of the sorted runs.

pub(crate) mod tile;

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;
use tile::{merge_path, merge_tile, sort_tile};

use super::tiles::store_tile;
use super::{Tiling, with_new_vector};

pub(crate) const TILING: Tiling = Tiling::new(256, 19);

/// The block size of the launch that finds the splits.
const SEARCH_THREADS: u32 = 64;

/// Limits a merging kernel to 64 registers, which is enough for elements of up to 16 bytes. Left alone, ptxas
/// takes twice that and halves the occupancy.
#[kernel]
pub(super) fn limit_registers<T: Element>() {
    if comptime!(device_size_of::<T>() <= 16) {
        simt::min_blocks(1024 / simt::threads() as u32);
    }
}

/// Thread level: returns how many of the first `diagonal` elements of the merge of `a` and `b` come from `a`.
#[kernel]
pub(super) fn split_at<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    diagonal: usize,
    less: impl Fn(T, T) -> bool,
) -> usize {
    merge_path((a.len(), b.len()), diagonal, |i: usize, j: usize| less(b[j], a[i]))
}

/// Block level: returns a tile with the `count` elements of the merge of `a` and `b` that start at
/// `diagonal`, followed by padding. `splits` are the splits at the two ends of that range.
///
/// If the inputs are not sorted, the second split may be less than the first. The parts of `a` and `b` are
/// then clamped so that they still add up to `count` elements.
#[kernel]
pub(super) fn merge_range<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    (diagonal, count): (usize, usize),
    (splits, items): ((usize, usize), usize),
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (a, b) = (a.skip(splits.0), b.skip(diagonal - splits.0));
    let a = a.take(splits.1.saturating_sub(splits.0).max(count.saturating_sub(b.len())).min(count));
    merge_tile((a, b.take(count - a.len())), items, less)
}

/// Grid level: returns the split at the start of each tile of an output of `len` elements. `inputs(start)`
/// returns the two sorted runs that output position `start` is merged from, and its diagonal in their merge.
#[kernel]
fn find_splits<T: Element>(
    (len, tile): (usize, usize),
    inputs: impl Fn(usize) -> (Pull<T>, Pull<T>, usize),
    less: impl Fn(T, T) -> bool,
) -> Push<usize> {
    Pull::indices(len.div_ceil(tile)).per_thread(|t| {
        let (a, b, diagonal) = inputs(t * tile);
        split_at((a, b), diagonal, less)
    })
}

/// Grid level: merges each tile of the output, given the `splits` that [`find_splits`] returned for the same
/// `inputs`.
#[kernel]
fn merge_tiles<T: Element>(
    (len, items): (usize, usize),
    inputs: impl Fn(usize) -> (Pull<T>, Pull<T>, usize),
    splits: Pull<usize>,
    less: impl Fn(T, T) -> bool,
) -> Push<T> {
    limit_registers::<T>();
    let tile = simt::threads() * items;
    Push::from_fn(len, |out| {
        Pull::indices(len.div_ceil(tile)).for_each_block(|t| {
            let ((a, b, diagonal), count) = (inputs(t * tile), (len - t * tile).min(tile));
            // The last tile of a merge takes the rest of `a`. The next tile's split belongs to another pair
            // of runs.
            let end = if diagonal + count < a.len() + b.len() { splits.get_or(t + 1, 0) } else { a.len() };
            let ends = (splits[t].min(a.len()), end.min(a.len()));
            let merged = merge_range((a, b), (diagonal, count), (ends, items), less);
            store_tile(merged, out, t * tile);
        });
    })
}

/// Merges two sorted vectors into one. Among equal elements, those of `a` come first. If either input is not
/// sorted, the resulting values are unspecified.
pub fn merge<T: Ordered>(a: &impl Readable<Item = T>, b: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    with_new_vector(a.view().pool(), a.len() + b.len(), |out| merge_into(a, b, out))
}

/// Queues [`merge`], into a vector as long as both.
pub fn merge_into<T: Ordered>(
    a: &impl Readable<Item = T>,
    b: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    let (a, b, items) = (a.view(), b.view(), TILING.odd_items_of(device_size_of::<T>()));
    let tile = TILING.threads as usize * items;
    let search = kernel_fn!(|a: Pull<T>, b: Pull<T>| {
        find_splits((a.len() + b.len(), tile), |start: usize| (a, b, start), |a: T, b: T| precedes(a, b))
    });
    let merge = kernel_fn!(|a: Pull<T>, b: Pull<T>, splits: Pull<usize>| {
        merge_tiles(
            (a.len() + b.len(), items),
            |start: usize| (a, b, start),
            splits,
            |a: T, b: T| precedes(a, b),
        )
    });
    let mut splits = a.pool().unfilled((a.len() + b.len()).div_ceil(tile))?;
    a.cuda().capture_once(tile, SEARCH_THREADS, search)?.launch((a, b), &mut splits)?;
    a.cuda().capture_once(items, TILING.threads, merge)?.launch((a, b, &splits), out)
}

/// Returns the two runs that merge pass `pass` combines into output position `start`, and that position's
/// diagonal in their merge. Each run has `tile << pass` elements.
#[kernel]
fn pair_around<T: Element>(
    xs: Pull<T>,
    (tile, pass): (usize, u32),
    start: usize,
) -> (Pull<T>, Pull<T>, usize) {
    let (first, width) = ((start / tile >> pass + 1 << pass + 1) * tile, tile << pass);
    (xs.skip(first).take(width), xs.skip(first + width).take(width), start - first)
}

/// Queues a stable merge sort from `input` to `output`, or in place if `input` is `None`. `id` is the
/// fingerprint of `less`.
///
/// The merge passes alternate between the output and a scratch vector.
pub(crate) fn sort<T: Element>(
    tiling: Tiling,
    (less, id): (impl Fn(T::Exp, T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static, Fingerprint),
    input: Option<CUDASlice<'_, T>>,
    mut output: CUDASliceMut<'_, T>,
) -> Result<()> {
    let (pool, cuda, items) =
        (output.pool().clone(), output.cuda().clone(), tiling.odd_items_of(device_size_of::<T>()));
    let (tile, key) = (tiling.threads as usize * items, (tiling, id));
    let passes = output.len().div_ceil(tile).next_power_of_two().ilog2();
    let mut scratch = pool.unfilled::<T>(if passes > 0 { output.len() } else { 0 })?;
    let mut splits = pool.unfilled::<usize>(scratch.len().div_ceil(tile))?;
    // With an odd number of passes the sorted tiles go to the scratch, so that the last pass writes to the
    // output.
    let (mut from, mut to) = (output.view_mut(), scratch.view_mut());
    if passes % 2 == 1 {
        (from, to) = (to, from);
    }

    let sort_tiles = kernel_fn!(|xs: Pull<T>| Push::from_fn(xs.len(), |out| {
        limit_registers::<T>();
        xs.chunks(tile).enumerate().for_each_block(|(t, chunk)| {
            store_tile(sort_tile((chunk, items), less), out, t * tile);
        });
    }));
    let sort_tiles_in_place = kernel_fn!(|xs: Mutable<T>| xs.chunks(tile).for_each_block(|chunk| {
        limit_registers::<T>();
        sort_tile((chunk.pull(), items), less).take(chunk.len()).enumerate().for_each(|(i, x)| chunk[i] = x);
    }));
    let sort_tiles = || cuda.capture_once(key.clone(), tiling.threads, sort_tiles);
    let sort_tiles_in_place = || cuda.capture_once(key.clone(), tiling.threads, sort_tiles_in_place);
    // Which kernels run depends on the length, so a bundle must get them all.
    if cuda.is_building_bundle() && input.is_none() {
        sort_tiles().and(sort_tiles_in_place())?;
    }
    match input.or((passes % 2 == 1).then(|| to.view())) {
        Some(unsorted) => sort_tiles()?.launch((unsorted,), &mut from)?,
        None => sort_tiles_in_place()?.exec((&mut from,))?,
    }
    if passes == 0 && !cuda.is_building_bundle() {
        return Ok(());
    }

    let search = kernel_fn!(|xs: Pull<T>, pass: u32| {
        find_splits((xs.len(), tile), |start: usize| pair_around(xs, (tile, pass), start), less)
    });
    let merge = kernel_fn!(|xs: Pull<T>, pass: u32, splits: Pull<usize>| {
        merge_tiles((xs.len(), items), |start: usize| pair_around(xs, (tile, pass), start), splits, less)
    });
    let (search, merge) = (
        cuda.capture_once(key.clone(), SEARCH_THREADS, search)?,
        cuda.capture_once(key, tiling.threads, merge)?,
    );
    for pass in 0..passes {
        search.launch((&from, pass), &mut splits)?;
        merge.launch((&from, pass, &splits), &mut to)?;
        (from, to) = (to, from);
    }
    Ok(())
}
