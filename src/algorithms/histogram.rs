//! Histograms by privatisation: one fill, which zeroes the result, and one launch.
//!
//! Each block counts a chunk of the keys in its own copy of the bins, with shared-memory atomics, and then
//! adds its non-zero counts to the global bins. If there are too many bins for shared memory, each key is one
//! global atomic.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{Tiling, wait_for_checks, with_new_vector};

pub(crate) const TILING: Tiling = Tiling::new(256, 64);

/// A histogram with up to this many bins always gets this many shared counters, so that a `u8` key needs no
/// bounds check.
const FIXED_BINS: usize = 256;

/// The most bins that a block counts in shared memory.
const MAX_SHARED_BINS: usize = 8192;

/// A chunk's length is a multiple of this many keys, so that every chunk is aligned as well as the first.
pub(super) const UNIT: usize = 1024;

/// The most chunks in a launch. A longer input gets longer chunks, which limits the number of global atomics.
const MAX_CHUNKS: usize = 4096;

/// Returns the length of a block's chunk, in multiples of [`UNIT`]. A chunk has `preferred` keys, or fewer if
/// that would leave a multiprocessor with under two blocks, or more if it would exceed [`MAX_CHUNKS`].
pub(super) fn chunk_units(cuda: &Cuda, len: usize, preferred: usize) -> usize {
    let share = len.div_ceil(2 * cuda.properties().multiprocessors as usize);
    share.min(preferred).max(len.div_ceil(MAX_CHUNKS)).div_ceil(UNIT).max(1)
}

/// Where a block counts its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counters {
    /// In [`FIXED_BINS`] counters in shared memory.
    SharedFixed,
    /// In shared memory, with a counter for each bin.
    Shared,
    /// Directly in the result.
    Global,
}

impl Counters {
    /// Chooses where to count `bins` bins, and returns that with the chunk length from [`chunk_units`].
    pub fn plan<T: Element>(tiling: Tiling, keys: CUDASlice<'_, T>, bins: usize) -> (Counters, usize) {
        let units = chunk_units(
            keys.cuda(),
            keys.len(),
            (tiling.threads as usize * tiling.items).max(8 * bins.min(MAX_SHARED_BINS)),
        );
        match bins {
            ..=FIXED_BINS => (Counters::SharedFixed, units),
            _ if bins <= MAX_SHARED_BINS => (Counters::Shared, units),
            _ => (Counters::Global, units),
        }
    }
}

/// Panics unless `key` is in `0..limit`. The message reports `bins`.
#[kernel]
fn check_key<T: Int>(key: T, limit: usize, bins: usize) {
    if T::BITS > usize::BITS {
        assert!(key as usize as T == key, "a key is beyond the {bins} bins of the histogram");
        check_key(key as usize, limit, bins);
    } else {
        assert!((key as usize) < limit, "the key {key} is beyond the {bins} bins of the histogram");
    }
}

/// Grid level: adds one to `totals[bin]` for the bin of each key. `bin(key, limit)` returns a bin below
/// `limit`, or `None` to skip the key. Each block takes `units * UNIT` keys.
#[kernel]
pub(super) fn count_bins<T: Element, N: Int>(
    (keys, units): (Pull<T>, usize),
    totals: Mutable<N>,
    #[comptime] counters: Counters,
    bin: impl Fn(T, usize) -> Option<usize>,
) {
    if comptime!(counters == Counters::Global) {
        keys.for_each(|key| {
            if let Some(bin) = bin(key, totals.len()) {
                totals.atomic_add(bin, N::ONE);
            }
        });
    } else {
        let capacity = if comptime!(counters == Counters::SharedFixed) { FIXED_BINS } else { totals.len() };
        keys.chunks(units * UNIT).for_each_block(|chunk| {
            let counts = Mutable::filled(capacity, 0u32);
            chunk.for_each(|key| {
                if let Some(bin) = bin(key, capacity) {
                    counts.atomic_add(bin, 1);
                }
            });
            counts.pull().enumerate().for_each(|(bin, count)| {
                if count > 0 {
                    // There may be more shared counters than bins, so a key beyond the bins can get this far.
                    check_key(bin, totals.len(), totals.len());
                    totals.atomic_add(bin, count as N);
                }
            });
        });
    }
}

/// Returns how often each key in `0..bins` occurs. A count wraps at 2^32.
///
/// Any other key is an error, so the call waits for the kernel.
pub fn histogram<T: Int>(keys: &impl Readable<Item = T>, bins: usize) -> Result<CUDAVector<u32>> {
    wait_for_checks(with_new_vector(keys.view().pool(), bins, |counts| histogram_into(keys, counts))?)
}

/// Queues [`histogram`], with one bin for each element of `counts`. The kernel panics on a key that has no
/// bin.
pub fn histogram_into<T: Int>(
    keys: &impl Readable<Item = T>,
    counts: &mut impl Writable<Item = u32>,
) -> Result<()> {
    tiled(TILING, keys.view(), counts.view_mut())
}

/// Queues [`histogram`] with the given tiling.
pub(crate) fn tiled<T: Int>(
    tiling: Tiling,
    keys: CUDASlice<'_, T>,
    mut counts: CUDASliceMut<'_, u32>,
) -> Result<()> {
    let (counters, units) = Counters::plan(tiling, keys, counts.len());
    let histogram = kernel_fn!(|keys: Pull<T>, units: usize, totals: Mutable<u32>| {
        count_bins((keys, units), totals, counters, |key: T, limit: usize| {
            check_key(key, limit, totals.len());
            Some(key as usize)
        })
    });
    let kernel = keys.cuda().capture_once(counters, tiling.threads, histogram)?;
    counts.fill(0)?;
    kernel.exec((keys, units, counts))
}
