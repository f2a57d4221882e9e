//! A stable radix sort: one launch counts every digit, and then one launch for each byte moves every key once.

mod kernels;

use kernels::{DIGITS, SWEEP_THREADS, count_digits, sweep, tile_len};

use super::THREADS;
use pitchstone::Result;
use pitchstone::prelude::*;

/// What can be sorted: every integer and float. Floats are ordered as by `total_cmp`.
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

/// Queues an ascending sort, in place. It takes as much memory again from the pool while it runs.
pub fn sort<K: Key>(keys: &mut impl Writable<Item = K>) -> Result<()> {
    let mut nothing = keys.view().pool().unfilled::<()>(keys.view().len())?;
    sort_pairs(keys, &mut nothing)
}

/// As [`sort`], and each value moves with its key. Values with equal keys keep their order.
pub fn sort_pairs<K: Key, V: Element>(
    keys: &mut impl Writable<Item = K>,
    values: &mut impl Writable<Item = V>,
) -> Result<()> {
    // Two bits of a word are flags.
    match keys.view().len() {
        ..0x4000_0000 => sort_by_words::<K, V, u32>(keys.view_mut(), values.view_mut()),
        _ => sort_by_words::<K, V, u64>(keys.view_mut(), values.view_mut()),
    }
}

fn sort_by_words<K: Key, V: Element, Word: Int>(
    mut keys: CUDASliceMut<'_, K>,
    mut values: CUDASliceMut<'_, V>,
) -> Result<()> {
    let (pool, cuda, len, passes) = (keys.pool().clone(), keys.cuda().clone(), keys.len(), size_of::<K>());
    let count = kernel_fn!(|keys: Pull<K>, words: Mutable<Word>| count_digits(keys, words, K::__digit));
    let sweep = kernel_fn!(|keys: Pull<K>,
                            values: Pull<V>,
                            to: Mutable<K>,
                            values_to: Mutable<V>,
                            words: Mutable<Word>,
                            pass: usize| {
        sweep((keys, values), (to, values_to), words, pass, K::__digit, K::__LAST)
    });
    let (count, sweep) =
        (cuda.capture_once((), THREADS, count)?, cuda.capture_once((), SWEEP_THREADS as u32, sweep)?);

    // One vector, so that one fill clears it all.
    let mut words = pool.vector::<Word>(passes * (DIGITS + 1 + DIGITS * len.div_ceil(tile_len::<K, V>())))?;
    let (mut other_keys, mut other_values) = (pool.unfilled::<K>(len)?, pool.unfilled::<V>(len)?);
    count.exec((&keys, &mut words))?;
    for pass in 0..passes {
        match pass % 2 {
            0 => sweep.exec((&keys, &values, &mut other_keys, &mut other_values, &mut words, pass))?,
            _ => sweep.exec((&other_keys, &other_values, &mut keys, &mut values, &mut words, pass))?,
        }
    }
    if passes % 2 == 1 {
        keys.copy_from_async(&other_keys)?;
        values.copy_from_async(&other_values)?;
    }
    Ok(())
}
