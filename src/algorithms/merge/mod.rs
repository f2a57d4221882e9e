//! Merging sorted vectors, and the merge sort.
//!
//! A first launch finds, for each tile of the output, where its elements start in the two inputs. In the second, each block merges
//! one tile.

pub(crate) mod tile;

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;
use tile::{merge_path, merge_tile, sort_tile};

use super::tiles::write_out;
use super::{Tiling, written};

pub(crate) const TILING: Tiling = Tiling::new(256, 19);

/// The threads in a block of the launch that searches.
const SEARCHERS: u32 = 64;

/// Keeps a merging kernel to 64 registers, which is enough for elements of up to 16 bytes. ptxas would take twice that.
#[kernel]
pub(super) fn limit_registers<T: Element>() {
    if comptime!(device_size_of::<T>() <= 16) {
        simt::min_blocks(1024 / simt::threads() as u32);
    }
}

/// How many of the first `diagonal` elements of the merge of `a` and `b` come from `a`.
#[kernel]
pub(super) fn split_at<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    diagonal: usize,
    less: impl Fn(T, T) -> bool,
) -> usize {
    merge_path((a.len(), b.len()), diagonal, |i: usize, j: usize| less(b[j], a[i]))
}

/// For a block: the `count` elements of the merge of `a` and `b` from `diagonal` on. `splits` are those of its two ends. Padding follows.
///
/// If the inputs are not sorted, the splits need not rise. The parts are then cut to fit, so that there are `count` elements still.
#[kernel]
pub(super) fn merge_part<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    (diagonal, count): (usize, usize),
    (splits, items): ((usize, usize), usize),
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (a, b) = (a.skip(splits.0), b.skip(diagonal - splits.0));
    let a = a.take(splits.1.saturating_sub(splits.0).max(count.saturating_sub(b.len())).min(count));
    merge_tile((a, b.take(count - a.len())), items, less)
}

/// For each tile of `len` elements, its split. `inputs(start)` gives the runs that the tile at `start` is merged from, and its
/// position in their merge.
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

/// Merges each tile, given the result of [`find_splits`].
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
            let end = if diagonal + count < a.len() + b.len() { splits.get_or(t + 1, 0) } else { a.len() };
            let ends = (splits[t].min(a.len()), end.min(a.len()));
            let merged = merge_part((a, b), (diagonal, count), (ends, items), less);
            write_out(merged, out, t * tile);
        });
    })
}

/// The elements of two sorted vectors, in order. Among equals, those of `a` come first. If either is not sorted, the values are
/// unspecified.
pub fn merge<T: Ordered>(a: &impl Readable<Item = T>, b: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    written(a.view().pool(), a.len() + b.len(), |out| merge_into(a, b, out))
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
    a.cuda().capture_once(tile, SEARCHERS, search)?.launch((a, b), &mut splits)?;
    a.cuda().capture_once(items, TILING.threads, merge)?.launch((a, b, &splits), out)
}

/// The two runs of `width` elements, a power of two of tiles, whose merge holds position `start`; and that position in the merge.
#[kernel]
fn pair_around<T: Element>(
    xs: Pull<T>,
    (tile, pass): (usize, u32),
    start: usize,
) -> (Pull<T>, Pull<T>, usize) {
    let (first, width) = ((start / tile >> pass + 1 << pass + 1) * tile, tile << pass);
    (xs.skip(first).take(width), xs.skip(first + width).take(width), start - first)
}

/// Sorts `input`, or with none what `output` holds. `id` tells `less` from others of its type.
///
/// Blocks sort tiles, and each pass then merges neighbouring runs, from one vector to another.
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
    let mut spare = pool.unfilled::<T>(if passes > 0 { output.len() } else { 0 })?;
    let mut splits = pool.unfilled::<usize>(spare.len().div_ceil(tile))?;
    // The last pass must write to the output.
    let (mut from, mut to) = (output.view_mut(), spare.view_mut());
    if passes % 2 == 1 {
        (from, to) = (to, from);
    }

    if let Some(unsorted) = input.or((passes % 2 == 1).then(|| to.view())) {
        let sort_tiles = kernel_fn!(|xs: Pull<T>| Push::from_fn(xs.len(), |out| {
            limit_registers::<T>();
            xs.chunks(tile).enumerate().for_each_block(|(t, chunk)| {
                write_out(sort_tile((chunk, items), less), out, t * tile);
            });
        }));
        cuda.capture_once(key.clone(), tiling.threads, sort_tiles)?.launch((unsorted,), &mut from)?;
    } else {
        let sort_tiles = kernel_fn!(|xs: Mutable<T>| xs.chunks(tile).for_each_block(|chunk| {
            limit_registers::<T>();
            sort_tile((chunk.pull(), items), less)
                .take(chunk.len())
                .enumerate()
                .for_each(|(i, x)| chunk[i] = x);
        }));
        cuda.capture_once(key.clone(), tiling.threads, sort_tiles)?.exec((&mut from,))?;
    }
    if passes == 0 {
        return Ok(());
    }

    let search = kernel_fn!(|xs: Pull<T>, pass: u32| {
        find_splits((xs.len(), tile), |start: usize| pair_around(xs, (tile, pass), start), less)
    });
    let merge = kernel_fn!(|xs: Pull<T>, pass: u32, splits: Pull<usize>| {
        merge_tiles((xs.len(), items), |start: usize| pair_around(xs, (tile, pass), start), splits, less)
    });
    let (search, merge) =
        (cuda.capture_once(key.clone(), SEARCHERS, search)?, cuda.capture_once(key, tiling.threads, merge)?);
    for pass in 0..passes {
        search.launch((&from, pass), &mut splits)?;
        merge.launch((&from, pass, &splits), &mut to)?;
        (from, to) = (to, from);
    }
    Ok(())
}
