//! Histograms. Each block counts in shared memory where the bins fit, and adds its counts to the whole once.

use super::{THREADS, written};
use pitchstone::Result;
use pitchstone::prelude::*;

/// The sizes of a block's own counts. Every byte has a bin in the smaller, so it needs no check there.
const FEW_BINS: usize = 256;
const MANY_BINS: usize = 8192;

/// Longer input gets longer chunks, which keeps the global atomics few.
const MOST_CHUNKS: usize = 1024;

#[kernel]
fn check_key<T: Int>(key: T, limit: usize, bins: usize) {
    assert!((key as usize) < limit, "the key {key} is beyond the {bins} bins of the histogram");
}

#[kernel]
fn count_in_blocks<T: Int, const CAPACITY: usize>(keys: Pull<T>, totals: Mutable<u32>) {
    let unit = (16 * 1024).max(8 * CAPACITY);
    keys.chunks(keys.len().div_ceil(unit * MOST_CHUNKS).max(1) * unit).for_each_block(|chunk| {
        let counts = Mutable::filled(CAPACITY, 0u32);
        chunk.for_each(|key| {
            check_key(key, CAPACITY, totals.len());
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
    let (view, bins) = (keys.view(), counts.view().len());
    let kernel = match bins {
        ..=FEW_BINS => view.cuda().capture_once((), THREADS, count_in_blocks::<T, FEW_BINS>)?,
        _ if bins <= MANY_BINS => view.cuda().capture_once((), THREADS, count_in_blocks::<T, MANY_BINS>)?,
        _ => view.cuda().capture_once((), THREADS, count_globally::<T>)?,
    };
    let mut counts = counts.view_mut();
    counts.fill(0)?;
    kernel.exec((keys, counts))
}
