//! A stable radix sort: one launch counts every digit, and then one launch for each byte moves every key once.

mod kernels;

use kernels::{DIGITS, count_digits, sweep};

use super::Tiling;
use pitchstone::Result;
use pitchstone::prelude::*;

/// A long tile makes the statuses a small part of the traffic.
pub(crate) const TILING: Tiling = Tiling { threads: 384, items: 20 };

/// What can be sorted: every float, and every integer of up to 64 bits. Floats are ordered as by `total_cmp`.
pub trait Key: Num {
    /// A key that no other follows.
    #[doc(hidden)]
    const __LAST: Self;

    /// The byte at `shift` of an unsigned number that orders as the key does.
    #[doc(hidden)]
    fn __digit(key: Exp<Self>, shift: Exp<u32>) -> Exp<usize>;
}

macro_rules! keys {
    ($($($T:ident)*: $last:expr, |$key:ident| $bits:expr;)*) => {$($(
        impl Key for $T {
            const __LAST: $T = { type K = $T; $last };

            fn __digit(key: Exp<$T>, shift: Exp<u32>) -> Exp<usize> {
                type K = $T;
                kernel_fn!(|$key: K, shift: u32| ($bits >> shift) as u8 as usize)(key, shift)
            }
        }
    )*)*};
}

keys! {
    u8 u16 u32 u64 usize i8 i16 i32 i64 isize: K::MAX, |key| key ^ K::MIN;
    f16 bf16 f32 f64: K::from_bits(!0 >> 1), |key| {
        let (bits, top) = (key.to_bits(), 8 * size_of::<K>() - 1);
        bits ^ ((bits.cast_signed() >> top).cast_unsigned() | 1 << top)
    };
}

/// Queues an ascending sort, in place. It borrows as much memory again from the pool while it runs.
pub fn sort<K: Key>(keys: &mut impl Writable<Item = K>) -> Result<()> {
    let mut nothing = keys.view().pool().unfilled::<()>(keys.view().len())?;
    sort_pairs(keys, &mut nothing)
}

/// As [`sort`], but it leaves `keys` alone, and writes to a vector of the same length.
pub fn sort_into<K: Key>(keys: &impl Readable<Item = K>, sorted: &mut impl Writable<Item = K>) -> Result<()> {
    let nothing = || keys.view().pool().unfilled::<()>(keys.view().len());
    sort_pairs_into(keys, &nothing()?, sorted, &mut nothing()?)
}

/// As [`sort`], and each value moves with its key. Values with equal keys keep their order.
pub fn sort_pairs<K: Key, V: Element>(
    keys: &mut impl Writable<Item = K>,
    values: &mut impl Writable<Item = V>,
) -> Result<()> {
    tiled(TILING, None, (keys.view_mut(), values.view_mut()))
}

/// As [`sort_pairs`], but it leaves `keys` and `values` alone, and writes to vectors of the same length.
pub fn sort_pairs_into<K: Key, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    sorted_keys: &mut impl Writable<Item = K>,
    sorted_values: &mut impl Writable<Item = V>,
) -> Result<()> {
    tiled(TILING, Some((keys.view(), values.view())), (sorted_keys.view_mut(), sorted_values.view_mut()))
}

type Pairs<'a, K, V> = (CUDASlice<'a, K>, CUDASlice<'a, V>);
type PairsMut<'a, K, V> = (CUDASliceMut<'a, K>, CUDASliceMut<'a, V>);

/// Sorts `input`, or with none what `output` holds.
pub(crate) fn tiled<K: Key, V: Element>(
    tiling: Tiling,
    input: Option<Pairs<'_, K, V>>,
    output: PairsMut<'_, K, V>,
) -> Result<()> {
    // Two bits of a word are flags.
    match input.map_or(output.0.len(), |(keys, _)| keys.len()) {
        ..0x4000_0000 => by_words::<K, V, u32>(tiling, input, output),
        _ => by_words::<K, V, u64>(tiling, input, output),
    }
}

fn by_words<K: Key, V: Element, Word: Int>(
    tiling: Tiling,
    input: Option<Pairs<'_, K, V>>,
    mut output: PairsMut<'_, K, V>,
) -> Result<()> {
    let (pool, cuda, passes) = (output.0.pool().clone(), output.0.cuda().clone(), size_of::<K>());
    let items = tiling.items_of(size_of::<K>() + device_size_of::<V>());
    let count = kernel_fn!(|keys: Pull<K>, words: Mutable<Word>| count_digits(keys, words, K::__digit));
    let sweep = kernel_fn!(|keys: Pull<K>,
                            values: Pull<V>,
                            values_to: Mutable<V>,
                            words: Mutable<Word>,
                            pass: usize| {
        Push::from_fn(keys.len(), |to| {
            sweep((keys, values), (to, values_to), words, (pass, items), K::__digit, K::__LAST)
        })
    });
    let (count, sweep) =
        (cuda.capture_once((), 256, count)?, cuda.capture_once(items, tiling.threads, sweep)?);

    let len = input.map_or(output.0.len(), |(keys, _)| keys.len());
    let tiles = len.div_ceil(tiling.threads as usize * items);
    // One vector, so that one fill clears it all.
    let mut words = pool.vector::<Word>(passes * (DIGITS + 1 + DIGITS * tiles))?;
    // As long as the output, so that the first pass refuses a wrong length whichever of the two it writes.
    let mut spare = (pool.unfilled::<K>(output.0.len())?, pool.unfilled::<V>(output.1.len())?);
    let (mut output, mut spare) =
        ((output.0.view_mut(), output.1.view_mut()), (spare.0.view_mut(), spare.1.view_mut()));
    count.exec((input.map_or(output.0.view(), |(keys, _)| keys), &mut words))?;

    // The passes write to the output and to the spare in turn, and end in the output if they can.
    let ends_in_spare = input.is_none() && passes % 2 == 1;
    let (mut from, mut to) = (&mut output, &mut spare);
    if input.is_some() && passes % 2 == 1 {
        (from, to) = (to, from);
    }
    for pass in 0..passes {
        let (keys, values) = input.filter(|_| pass == 0).unwrap_or((from.0.view(), from.1.view()));
        sweep.launch((keys, values, &mut to.1, &mut words, pass), &mut to.0)?;
        (from, to) = (to, from);
    }
    if ends_in_spare {
        output.0.copy_from_async(&spare.0)?;
        output.1.copy_from_async(&spare.1)?;
    }
    Ok(())
}
