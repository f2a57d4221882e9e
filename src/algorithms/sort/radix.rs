//! The launches of the onesweep radix sort. The module `kernels` explains the method.
//!
//! A sort is one fill, one launch that takes the histograms of all digits, and one launch for each byte of
//! the key. The passes alternate between the output and a scratch vector. An input that fits one tile skips
//! all that, and is merge-sorted by a single block in one launch.

use pitchstone::Result;
use pitchstone::order::{SortKey, part_bits, part_sizes, precedes};
use pitchstone::prelude::*;

use super::super::histogram::chunk_units;
use super::super::merge::tile::sort_tile;
use super::super::{Tiling, set_delay};
use super::kernels::{DIGITS, count_digits, sweep};

/// The default for keys of up to four bytes with no values. Long tiles keep the look-back's statuses a small
/// part of the memory traffic.
pub(crate) const TILING: Tiling = Tiling::new(384, 20);

/// The default for keys and values of up to four bytes each. It needs so many registers that only two blocks
/// fit a multiprocessor.
const PAIRS: Tiling = Tiling::new(384, 23);
/// The default for keys or values of more than four bytes, also at two blocks per multiprocessor.
const WIDE: Tiling = Tiling::new(384, 30);

/// The tiling of the single-block sort of a short input.
const SINGLE_BLOCK: Tiling = Tiling::new(512, 22);

/// The shared memory that a block can have on Turing, which has the least. Only there must a tile be shortened.
const LEAST_SHARED_BYTES: usize = 64 << 10;

pub(crate) type Pairs<'a, T, V> = (CUDASlice<'a, T>, CUDASlice<'a, V>);
pub(crate) type PairsMut<'a, T, V> = (CUDASliceMut<'a, T>, CUDASliceMut<'a, V>);

/// Returns the threads and the items per thread of the single-block sort, for elements of `bytes` bytes. The
/// items are 0 if such elements are too large for its shared memory.
pub(crate) fn single_block_shape(bytes: usize) -> (u32, usize) {
    (SINGLE_BLOCK.threads, if bytes > 32 { 0 } else { SINGLE_BLOCK.odd_items_of(bytes.max(8)) })
}

#[kernel]
fn check_lengths(keys: usize, values: usize, capacity: usize) {
    assert!(keys == values, "there are {keys} keys, but {values} values");
    assert!(values == capacity, "there are {values} values, but room for {capacity}");
}

/// Returns the byte at `shift` in `bits`, which hold a key's part of `size` bytes. Narrow parts use a cheaper
/// 32-bit shift.
#[kernel]
fn byte(bits: u64, size: usize, shift: u32) -> usize {
    if size <= 4 { (bits as u32 >> shift & 255) as usize } else { (bits >> shift & 255) as usize }
}

/// Returns `(part, size, shift)` for each pass, least significant digit first: the part of the key that holds
/// the digit, that part's size in bytes, and the digit's bit position in it.
fn digits<K: SortKey>() -> Vec<(usize, usize, u32)> {
    let bytes_of = |(part, size): (usize, usize)| (0..size as u32).map(move |byte| (part, size, 8 * byte));
    part_sizes::<K::Host>().into_iter().enumerate().rev().flat_map(bytes_of).collect()
}

/// A stable sort by a key function.
pub(crate) struct ByKey<F> {
    /// Maps an element to its key.
    pub key: F,
    /// The fingerprint of `key`, or `None` if its type alone identifies it.
    pub id: Option<Fingerprint>,
    /// Overrides the default tiling for the elements' sizes.
    pub tiling: Option<Tiling>,
}

impl<F: Copy + Send + Sync + 'static> ByKey<F> {
    /// Creates a sort by one of the library's own key functions, which capture nothing and so need no
    /// fingerprint.
    pub fn new(key: F) -> ByKey<F> {
        ByKey { key, id: None, tiling: None }
    }

    /// Queues a sort of elements without values, from `input` to `output`, or in place if `input` is `None`.
    pub fn sort<T: Element, K: SortKey>(
        self,
        input: Option<CUDASlice<'_, T>>,
        mut output: CUDASliceMut<'_, T>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let unit_values = || output.pool().unfilled::<()>(input.map_or(output.len(), |xs| xs.len()));
        let (values, mut moved) = (unit_values()?, unit_values()?);
        self.sort_pairs(input.map(|xs| (xs, values.view())), (output.view_mut(), moved.view_mut()))
    }

    /// Queues a sort of elements and their values, from `input` to `output`, or in place if `input` is
    /// `None`.
    pub fn sort_pairs<T: Element, V: Element, K: SortKey>(
        self,
        input: Option<Pairs<'_, T, V>>,
        output: PairsMut<'_, T, V>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let (threads, items) = single_block_shape(device_size_of::<T>() + device_size_of::<V>());
        let shared_bytes = output.0.cuda().properties().shared_mem_config().bytes_per_block as usize;
        if output.0.cuda().is_building_bundle() {
            // A bundle must get the kernels for every length and GPU, so sort an empty input in each way.
            let pool = output.0.pool();
            let empty = || Ok::<_, pitchstone::Error>((pool.vector::<T>(0)?, pool.vector::<V>(0)?));
            let (from, mut to) = (empty()?, empty()?);
            let from = input.map(|_| (from.0.view(), from.1.view()));
            if items > 0 {
                self.in_single_block((threads, items), from, (to.0.view_mut(), to.1.view_mut()))?;
            }
            for bytes in [LEAST_SHARED_BYTES, shared_bytes] {
                self.onesweep::<T, V, K, u32>(bytes, from, (to.0.view_mut(), to.1.view_mut()))?;
                self.onesweep::<T, V, K, u64>(bytes, from, (to.0.view_mut(), to.1.view_mut()))?;
            }
        }
        match input.map_or(output.0.len(), |(keys, _)| keys.len()) {
            len if items > 0 && len <= threads as usize * items => {
                self.in_single_block((threads, items), input, output)
            }
            // A 32-bit status word has 30 bits for its count, and the last tile counts its padding too.
            ..0x3000_0000 => self.onesweep::<T, V, K, u32>(shared_bytes, input, output),
            _ => self.onesweep::<T, V, K, u64>(shared_bytes, input, output),
        }
    }

    /// Queues one launch in which a single block merge-sorts the whole input.
    fn in_single_block<T: Element, V: Element, K: SortKey>(
        &self,
        (threads, items): (u32, usize),
        input: Option<Pairs<'_, T, V>>,
        (mut keys_to, values_to): PairsMut<'_, T, V>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let (key, cuda) = (self.key, keys_to.cuda().clone());
        let run = kernel_fn!(|keys: Pull<T>, values: Pull<V>, values_to: Mutable<V>| {
            check_lengths(keys.len(), values.len(), values_to.len());
            Push::<T>::from_fn(keys.len(), |keys_to| {
                Pull::indices(keys.len().min(1)).for_each_block(|_| {
                    let sorted = sort_tile((keys.zip(values), items), |a: (T, V), b: (T, V)| {
                        precedes(key(a.0), key(b.0))
                    });
                    sorted.take(keys.len()).enumerate().for_each(|(i, (key, value))| {
                        keys_to.write(i, key);
                        values_to[i] = value;
                    });
                });
            })
        });
        match input {
            Some((keys, values)) => cuda
                .capture_once(self.id.clone(), threads, run)?
                .launch((keys, values, values_to), &mut keys_to),
            None => {
                let in_place = kernel_fn!(|keys: Mutable<T>, values: Mutable<V>| {
                    run(keys.pull(), values.pull(), values).write_to(keys)
                });
                cuda.capture_once(self.id.clone(), threads, in_place)?.exec((keys_to, values_to))
            }
        }
    }

    /// Queues the radix sort. `Word` is the type of the counts and statuses, and must hold the input's length
    /// with two bits to spare. `shared_bytes` is the most shared memory that a block can have.
    fn onesweep<T: Element, V: Element, K: SortKey, Word: Int>(
        &self,
        shared_bytes: usize,
        input: Option<Pairs<'_, T, V>>,
        mut output: PairsMut<'_, T, V>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let (pool, cuda, key) = (output.0.pool().clone(), output.0.cuda().clone(), self.key);
        let bytes = device_size_of::<T>().max(device_size_of::<V>());
        let (default, min_blocks) = match (bytes, device_size_of::<V>()) {
            (..=4, 0) => (TILING, 3u32),
            (..=4, _) => (PAIRS, 2),
            _ => (WIDE, 2),
        };
        let tiling = self.tiling.unwrap_or(default);
        let (items, min_blocks) =
            (tiling.items_of(bytes), (min_blocks * default.threads / tiling.threads).max(1));
        // Shorten the tile if it would not fit in shared memory beside the counts, which take up to 20 KiB.
        let capacity = shared_bytes - (20 << 10);
        let items = items.min(capacity / tiling.threads as usize / bytes.max(1)).max(1);
        let digits = digits::<K>();
        let (passes, len) = (digits.len(), input.map_or(output.0.len(), |(keys, _)| keys.len()));
        if passes == 0 {
            let Some((keys, values)) = input else { return Ok(()) };
            return output.0.copy_from_async(&keys).and_then(|()| output.1.copy_from_async(&values));
        }

        let count = kernel_fn!(|keys: Pull<T>, units: usize, words: Mutable<Word>| {
            count_digits((keys, units), (words, passes), |x: T, pass: usize| {
                let (part, size, shift) = comptime!(self::digits::<K>()[pass]);
                byte(part_bits(key(x), part), size, shift)
            })
        });
        let sweep_of = |part: usize, size: usize| {
            let sweep = kernel_fn!(|keys: Pull<T>,
                                    values: Pull<V>,
                                    values_to: Mutable<V>,
                                    words: Mutable<Word>,
                                    pass: usize,
                                    shift: u32| {
                simt::min_blocks(min_blocks);
                set_delay(tiling);
                check_lengths(keys.len(), values.len(), values_to.len());
                Push::from_fn(keys.len(), |to| {
                    let digit = |x: T, shift: u32| byte(part_bits(key(x), part), size, shift);
                    sweep((keys, values, items), (to, values_to), words, (pass, passes, shift), digit)
                })
            });
            cuda.capture_once((tiling, items, part, self.id.clone()), tiling.threads, sweep)
        };

        // The histograms, statuses and tickets share a vector, so that one fill zeroes them all.
        let tiles = len.div_ceil(tiling.threads as usize * items);
        let mut words = pool.vector::<Word>(passes * (DIGITS + 1 + DIGITS * tiles))?;
        // The scratch has the output's length, so that the first pass reports a wrong length whichever of the
        // two it writes.
        let mut scratch = (pool.unfilled::<T>(output.0.len())?, pool.unfilled::<V>(output.1.len())?);
        let (mut output, mut scratch) =
            ((output.0.view_mut(), output.1.view_mut()), (scratch.0.view_mut(), scratch.1.view_mut()));
        let (unsorted, units) =
            (input.map_or(output.0.view(), |(keys, _)| keys), chunk_units(&cuda, len, 16 * 1024));
        cuda.capture_once(self.id.clone(), 256, count)?.exec((unsorted, units, &mut words))?;

        // The passes write alternately to the output and the scratch. The last one writes to the output,
        // except in an in-place sort with an odd number of passes, which ends with a copy.
        let ends_in_scratch = input.is_none() && passes % 2 == 1;
        let (mut from, mut to) = (&mut output, &mut scratch);
        if input.is_some() && passes % 2 == 1 {
            (from, to) = (to, from);
        }
        for (pass, (part, size, shift)) in digits.into_iter().enumerate() {
            let (keys, values) = input.filter(|_| pass == 0).unwrap_or((from.0.view(), from.1.view()));
            sweep_of(part, size)?.launch((keys, values, &mut to.1, &mut words, pass, shift), &mut to.0)?;
            (from, to) = (to, from);
        }
        if ends_in_scratch {
            output.0.copy_from_async(&scratch.0)?;
            output.1.copy_from_async(&scratch.1)?;
        }
        Ok(())
    }
}
