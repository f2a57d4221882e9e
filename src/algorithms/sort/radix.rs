//! The host's side of the sorts by a key.
//!
//! An input that fits one tile is sorted by one block, in one launch. For a longer one, a launch counts every digit, and then one
//! launch for each byte of the key moves every element once.

use pitchstone::Result;
use pitchstone::order::{SortKey, part_bits, part_sizes, precedes};
use pitchstone::prelude::*;

use super::super::histogram::chunk_units;
use super::super::merge::tile::sort_tile;
use super::super::{Tiling, set_delay};
use super::kernels::{DIGITS, count_digits, sweep};

/// A long tile makes the statuses a small part of the traffic.
pub(crate) const TILING: Tiling = Tiling::new(384, 20);

/// For pairs, and for keys of more than four bytes, which need so many registers that only two blocks fit a multiprocessor.
const PAIRS: Tiling = Tiling::new(384, 23);
const WIDE: Tiling = Tiling::new(384, 30);

const ONE_BLOCK: Tiling = Tiling::new(512, 22);

pub(crate) type Pairs<'a, T, V> = (CUDASlice<'a, T>, CUDASlice<'a, V>);
pub(crate) type PairsMut<'a, T, V> = (CUDASliceMut<'a, T>, CUDASliceMut<'a, V>);

/// How many elements of this size each thread of the one block holds. Large ones would not fit its shared memory.
pub(crate) fn one_block(bytes: usize) -> (u32, usize) {
    (ONE_BLOCK.threads, if bytes > 32 { 0 } else { ONE_BLOCK.odd_items_of(bytes.max(8)) })
}

#[kernel]
fn check_lengths(keys: usize, values: usize, room: usize) {
    assert!(keys == values, "there are {keys} keys, but {values} values");
    assert!(values == room, "there are {values} values, but room for {room}");
}

/// The byte at `shift` of the bits of a part of `size` bytes.
#[kernel]
fn byte(bits: u64, size: usize, shift: u32) -> usize {
    if size <= 4 { (bits as u32 >> shift & 255) as usize } else { (bits >> shift & 255) as usize }
}

/// For each pass, from the least significant digit: the part of the key that holds it, that part's size, and the digit's shift.
fn digits<K: SortKey>() -> Vec<(usize, usize, u32)> {
    let bytes_of = |(part, size): (usize, usize)| (0..size as u32).map(move |byte| (part, size, 8 * byte));
    part_sizes::<K::Host>().into_iter().enumerate().rev().flat_map(bytes_of).collect()
}

/// A sort of elements by `key`, each with a value. `id` tells the function from others of its type.
pub(crate) struct ByKey<F> {
    pub key: F,
    pub id: Option<Fingerprint>,
    /// The tiling of the radix sort, unless it is the default for the elements' sizes.
    pub tiling: Option<Tiling>,
}

impl<F: Copy + Send + Sync + 'static> ByKey<F> {
    /// For a function that is the library's own, whose type says what it does.
    pub fn new(key: F) -> ByKey<F> {
        ByKey { key, id: None, tiling: None }
    }

    /// Sorts elements that have no values: `input`, or with none what `output` holds.
    pub fn sort<T: Element, K: SortKey>(
        self,
        input: Option<CUDASlice<'_, T>>,
        mut output: CUDASliceMut<'_, T>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let nothing = || output.pool().unfilled::<()>(input.map_or(output.len(), |xs| xs.len()));
        let (values, mut moved) = (nothing()?, nothing()?);
        self.sort_pairs(input.map(|xs| (xs, values.view())), (output.view_mut(), moved.view_mut()))
    }

    /// Sorts `input`, or with none what `output` holds.
    pub fn sort_pairs<T: Element, V: Element, K: SortKey>(
        self,
        input: Option<Pairs<'_, T, V>>,
        output: PairsMut<'_, T, V>,
    ) -> Result<()>
    where
        F: Fn(T::Exp) -> K,
    {
        let (threads, items) = one_block(device_size_of::<T>() + device_size_of::<V>());
        match input.map_or(output.0.len(), |(keys, _)| keys.len()) {
            len if items > 0 && len <= threads as usize * items => {
                self.in_one_block((threads, items), input, output)
            }
            // Two bits of a word are its state, and the last tile counts its padding too.
            ..0x3000_0000 => self.by_digits::<T, V, K, u32>(input, output),
            _ => self.by_digits::<T, V, K, u64>(input, output),
        }
    }

    fn in_one_block<T: Element, V: Element, K: SortKey>(
        self,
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
            Some((keys, values)) => {
                cuda.capture_once(self.id, threads, run)?.launch((keys, values, values_to), &mut keys_to)
            }
            None => {
                let in_place = kernel_fn!(|keys: Mutable<T>, values: Mutable<V>| {
                    run(keys.pull(), values.pull(), values).write_to(keys)
                });
                cuda.capture_once(self.id, threads, in_place)?.exec((keys_to, values_to))
            }
        }
    }

    fn by_digits<T: Element, V: Element, K: SortKey, Word: Int>(
        self,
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
        // The counts take up to 20 KiB, and some GPUs allow a block only 64.
        let room = cuda.properties().shared_mem_config().bytes_per_block as usize - (20 << 10);
        let items = items.min(room / tiling.threads as usize / bytes.max(1)).max(1);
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
            cuda.capture_once((tiling, part, self.id.clone()), tiling.threads, sweep)
        };

        // One vector, so that one fill clears it all.
        let tiles = len.div_ceil(tiling.threads as usize * items);
        let mut words = pool.vector::<Word>(passes * (DIGITS + 1 + DIGITS * tiles))?;
        // As long as the output, so that the first pass refuses a wrong length whichever of the two it writes.
        let mut spare = (pool.unfilled::<T>(output.0.len())?, pool.unfilled::<V>(output.1.len())?);
        let (mut output, mut spare) =
            ((output.0.view_mut(), output.1.view_mut()), (spare.0.view_mut(), spare.1.view_mut()));
        let (unsorted, units) =
            (input.map_or(output.0.view(), |(keys, _)| keys), chunk_units(&cuda, len, 16 * 1024));
        cuda.capture_once(self.id.clone(), 256, count)?.exec((unsorted, units, &mut words))?;

        // The passes write to the output and to the spare in turn, and end in the output if they can.
        let ends_in_spare = input.is_none() && passes % 2 == 1;
        let (mut from, mut to) = (&mut output, &mut spare);
        if input.is_some() && passes % 2 == 1 {
            (from, to) = (to, from);
        }
        for (pass, (part, size, shift)) in digits.into_iter().enumerate() {
            let (keys, values) = input.filter(|_| pass == 0).unwrap_or((from.0.view(), from.1.view()));
            sweep_of(part, size)?.launch((keys, values, &mut to.1, &mut words, pass, shift), &mut to.0)?;
            (from, to) = (to, from);
        }
        if ends_in_spare {
            output.0.copy_from_async(&spare.0)?;
            output.1.copy_from_async(&spare.1)?;
        }
        Ok(())
    }
}
