//! Histograms. Each block counts in shared memory where the bins fit, and adds its counts to the whole once.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{Tiling, checked, written};

pub(crate) const TILING: Tiling = Tiling::new(256, 64);

/// Up to this many bins, a block has this many counts, so that a byte needs no check.
const FEW_BINS: usize = 256;

/// The most bins that a block counts in shared memory.
const MANY_BINS: usize = 8192;

/// A chunk is a multiple of this many keys, so that each is as aligned as the first.
pub(super) const UNIT: usize = 1024;

/// Longer input gets longer chunks, which keeps the global atomics few.
const MOST_CHUNKS: usize = 4096;

/// How many units of keys a block counts. That is `usual` keys, or fewer if there would not be two blocks for each multiprocessor.
pub(super) fn chunk_units(cuda: &Cuda, len: usize, usual: usize) -> usize {
    let share = len.div_ceil(2 * cuda.properties().multiprocessors as usize);
    share.min(usual).max(len.div_ceil(MOST_CHUNKS)).div_ceil(UNIT).max(1)
}

/// Where the keys are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counts {
    Few,
    Many,
    Global,
}

impl Counts {
    /// The place for this many bins, and the units in a chunk.
    pub fn plan<T: Element>(tiling: Tiling, keys: CUDASlice<'_, T>, bins: usize) -> (Counts, usize) {
        let units = chunk_units(
            keys.cuda(),
            keys.len(),
            (tiling.threads as usize * tiling.items).max(8 * bins.min(MANY_BINS)),
        );
        match bins {
            ..=FEW_BINS => (Counts::Few, units),
            _ if bins <= MANY_BINS => (Counts::Many, units),
            _ => (Counts::Global, units),
        }
    }
}

#[kernel]
fn check_key<T: Int>(key: T, limit: usize, bins: usize) {
    if T::BITS > usize::BITS {
        assert!(key as usize as T == key, "a key is beyond the {bins} bins of the histogram");
        check_key(key as usize, limit, bins);
    } else {
        assert!((key as usize) < limit, "the key {key} is beyond the {bins} bins of the histogram");
    }
}

/// Adds each key to the total of its bin. `bin(key, limit)` gives one below `limit`, or none.
#[kernel]
pub(super) fn tally<T: Element, N: Int>(
    (keys, units): (Pull<T>, usize),
    totals: Mutable<N>,
    #[comptime] place: Counts,
    bin: impl Fn(T, usize) -> Option<usize>,
) {
    if comptime!(place == Counts::Global) {
        keys.for_each(|key| {
            if let Some(bin) = bin(key, totals.len()) {
                totals.atomic_add(bin, N::ONE);
            }
        });
    } else {
        let capacity = if comptime!(place == Counts::Few) { FEW_BINS } else { totals.len() };
        keys.chunks(units * UNIT).for_each_block(|chunk| {
            let counts = Mutable::filled(capacity, 0u32);
            chunk.for_each(|key| {
                if let Some(bin) = bin(key, capacity) {
                    counts.atomic_add(bin, 1);
                }
            });
            counts.pull().enumerate().for_each(|(bin, count)| {
                if count > 0 {
                    check_key(bin, totals.len(), totals.len());
                    totals.atomic_add(bin, count as N);
                }
            });
        });
    }
}

/// How often each key below `bins` occurs; a count wraps at 2^32. It waits, since any other key is an error.
pub fn histogram<T: Int>(keys: &impl Readable<Item = T>, bins: usize) -> Result<CUDAVector<u32>> {
    checked(written(keys.view().pool(), bins, |counts| histogram_into(keys, counts))?)
}

/// Queues [`histogram`], with a bin for each element of `counts`. The kernel panics on a key beyond them.
pub fn histogram_into<T: Int>(
    keys: &impl Readable<Item = T>,
    counts: &mut impl Writable<Item = u32>,
) -> Result<()> {
    tiled(TILING, keys.view(), counts.view_mut())
}

pub(crate) fn tiled<T: Int>(
    tiling: Tiling,
    keys: CUDASlice<'_, T>,
    mut counts: CUDASliceMut<'_, u32>,
) -> Result<()> {
    let (place, units) = Counts::plan(tiling, keys, counts.len());
    let histogram = kernel_fn!(|keys: Pull<T>, units: usize, totals: Mutable<u32>| {
        tally((keys, units), totals, place, |key: T, limit: usize| {
            check_key(key, limit, totals.len());
            Some(key as usize)
        })
    });
    let kernel = keys.cuda().capture_once(place, tiling.threads, histogram)?;
    counts.fill(0)?;
    kernel.exec((keys, units, counts))
}
