//! Uses each signature of `tests/released/generalised.txt` in the form in which it was released, from generic code.

use pitchstone::Result;
use pitchstone::algorithms::{Key, sort, sort_into, sort_pairs, sort_pairs_into};
use pitchstone::prelude::*;

/// Sorts two keys with each of the four functions, whose bound was `Key`.
fn sorts<K: Key>(cuda: &Cuda, low: K, high: K) -> Result<()> {
    let (keys, values) = (cuda.copy_in(&[high, low])?, cuda.copy_in(&[1u8, 0])?);
    let (mut sorted, mut moved) = (cuda.vector::<K>(2)?, cuda.vector::<u8>(2)?);
    sort_into(&keys, &mut sorted)?;
    assert_eq!(sorted.copy_out()?, [low, high]);
    sort_pairs_into(&keys, &values, &mut sorted, &mut moved)?;
    assert_eq!(moved.copy_out()?, [0, 1]);

    let (mut keys, mut values, mut alone) = (keys, values, cuda.copy_in(&[high, low])?);
    sort_pairs(&mut keys, &mut values)?;
    sort(&mut alone)?;
    assert_eq!((alone.copy_out()?, values.copy_out()?), (vec![low, high], vec![0, 1]));
    Ok(())
}

/// Compiles only if `K` is a `Key`, and a `Key` is a `Num`.
fn is_key<K: Key>() {
    fn is_num<T: Num>() {}
    is_num::<K>();
}

#[kernel]
fn sums<T: Num>(xs: Pull<T>, total: Mutable<T>) -> Push<T> {
    xs.for_each(|x| {
        let _before: T = total.atomic_add(0, x);
    });
    xs.grid_sum()
}

/// Each closure returns another of the three kinds of result: a `Pull`, a `Push` and an element.
#[kernel]
fn at_each_level<T: Int>(xs: Pull<T>) -> (Push<T>, Push<T>, Push<T>) {
    let pairs = xs.split_up(2);
    (
        pairs.per_block(|pair| pair.rev()),
        pairs.per_warp(|pair| pair.push()),
        pairs.per_thread(|pair| pair[0] ^ pair[1]),
    )
}

#[kernel]
fn running_sums<T: Float>(xs: Pull<T>) -> Push<T> {
    xs.split_up(3).per_thread(|row| row.scan_with(T::ZERO, |sum, x| (sum + x, sum + x)))
}

fn main() -> Result<()> {
    let cuda = Cuda::new()?;
    sorts(&cuda, -3i32, 5)?;
    let _ = [is_key::<u8>, is_key::<u16>, is_key::<u32>, is_key::<u64>, is_key::<usize>];
    let _ = [is_key::<i8>, is_key::<i16>, is_key::<i32>, is_key::<i64>, is_key::<isize>];
    let _ = [is_key::<f16>, is_key::<bf16>, is_key::<f32>, is_key::<f64>];

    let (xs, mut total) = (cuda.copy_in(&[1u32, 2, 4, 8])?, cuda.copy_in(&[0u32])?);
    let sum = cuda.capture(32, sums::<u32>)?.call((&xs, &mut total))?;
    assert_eq!((sum.copy_out()?, total.copy_out()?), (vec![15], vec![15]));

    let (reversed, same, mixed) = cuda.capture(32, at_each_level::<u32>)?.call((&xs,))?;
    assert_eq!([reversed.copy_out()?, same.copy_out()?], [[2, 1, 8, 4], [1, 2, 4, 8]]);
    assert_eq!(mixed.copy_out()?, [3, 12]);

    let running = cuda.capture(32, running_sums::<f32>)?.call((&cuda.copy_in(&[1.0, 2.0, 4.0])?,))?;
    assert_eq!(running.copy_out()?, [1.0, 3.0, 7.0]);
    Ok(())
}
