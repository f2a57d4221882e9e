//! Histograms. Each block counts in shared memory where the bins fit, and adds its counts to the whole once.

use super::{Tiling, written};

pub(crate) const TILING: Tiling = Tiling { threads: 256, items: 64 };
use pitchstone::Result;
use pitchstone::prelude::*;

/// The sizes of a block's own counts. Every byte has a bin in the smaller, so it needs no check there.
const FEW_BINS: usize = 256;
const MANY_BINS: usize = 8192;

/// Longer input gets longer chunks, which keeps the global atomics few.
const MOST_CHUNKS: usize = 4096;

#[kernel]
fn check_key<T: Int>(key: T, limit: usize, bins: usize) {
    if T::BITS > usize::BITS {
        assert!(key as usize as T == key, "a key is beyond the {bins} bins of the histogram");
        check_key(key as usize, limit, bins);
    } else {
        assert!((key as usize) < limit, "the key {key} is beyond the {bins} bins of the histogram");
    }
}

#[kernel]
fn count_in_blocks<T: Int>(keys: Pull<T>, totals: Mutable<u32>, capacity: usize, items: usize) {
    let unit = (simt::threads() * items).max(8 * capacity);
    keys.chunks(keys.len().div_ceil(unit * MOST_CHUNKS).max(1) * unit).for_each_block(|chunk| {
        let counts = Mutable::filled(capacity, 0u32);
        chunk.for_each(|key| {
            check_key(key, capacity, totals.len());
            counts.atomic_add(key as usize, 1);
        });
        counts.pull().enumerate().for_each(|(bin, count)| {
            if count > 0 {
                check_key(bin, totals.len(), totals.len());
                totals.atomic_add(bin, count);
            }
        });
    });
}

#[kernel]
fn count_globally<T: Int>(keys: Pull<T>, totals: Mutable<u32>) {
    keys.for_each(|key| {
        check_key(key, totals.len(), totals.len());
        totals.atomic_add(key as usize, 1);
    });
}

/// How often each key below `bins` occurs; a count wraps at 2^32. It waits, since any other key is an error.
pub fn histogram<T: Int>(keys: &impl Readable<Item = T>, bins: usize) -> Result<CUDAVector<u32>> {
    let counts = written(keys.view(), bins, |counts| histogram_into(keys, counts))?;
    if bins == 0 {
        counts.cuda().sync()?
    } else {
        drop(counts.peek(..1)?)
    }
    Ok(counts)
}

/// Queues [`histogram`], with a bin for each element of `counts`. The kernel panics on a key beyond them.
pub fn histogram_into<T: Int>(
    keys: &impl Readable<Item = T>,
    counts: &mut impl Writable<Item = u32>,
) -> Result<()> {
    tiled(TILING, keys.view(), counts.view_mut())
}

pub(crate) fn tiled<T: Int>(
    Tiling { threads, items }: Tiling,
    keys: CUDASlice<'_, T>,
    mut counts: CUDASliceMut<'_, u32>,
) -> Result<()> {
    let kernel = match [FEW_BINS, MANY_BINS].into_iter().find(|&capacity| counts.len() <= capacity) {
        Some(capacity) => {
            let histogram = kernel_fn!(|keys: Pull<T>, totals: Mutable<u32>| count_in_blocks(
                keys, totals, capacity, items
            ));
            keys.cuda().capture_once((capacity, items), threads, histogram)?
        }
        None => keys.cuda().capture_once((), threads, count_globally::<T>)?,
    };
    counts.fill(0)?;
    kernel.exec((keys, counts))
}
