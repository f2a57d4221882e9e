//! Top-k by radix select.
//!
//! The elements are mapped to unsigned numbers with the same order. The search finds the number of the `k`th
//! greatest element, one 11-bit digit at a time from the most significant. The *candidates* are the elements
//! that match the digits found so far.
//!
//! 1. For each digit, one launch takes a histogram of that digit over the candidates, and a launch of one
//!    block finds the bin that holds the `k`th greatest element.
//! 2. A compaction gathers every element that is greater than the `k`th, and then the earliest ones that
//!    equal it.
//! 3. A stable sort of only those `k` elements puts them in descending order.
//!
//! The search's state stays on the device, so the host never waits. It is a pair: the least number that a
//! candidate can have, and the count of elements that are greater than all candidates.
//!
//! Two cases sort the whole input instead: one that fits a single block's tile, and keys of over 128 bits.

use pitchstone::order::{Ordered, part_bits, part_sizes, precedes};
use pitchstone::prelude::*;
use pitchstone::{Error, Result};

use super::compact::{self, compact};
use super::histogram::{self, Counters, count_bins};
use super::merge::tile::sort_tile;
use super::sort::radix::single_block_shape;
use super::sort::{iota, sort_pairs_descending};

const DIGIT_BITS: u32 = 11;
const BINS: usize = 1 << DIGIT_BITS;

/// Returns an unsigned number that has the same order as `x`.
#[kernel]
fn bits<T: Element + PartialOrd, Word: Int>(x: T) -> Word {
    let mut all = Word::ZERO;
    #[unroll]
    for part in 0..comptime!(part_sizes::<T>().len()) {
        all = all.unbounded_shl(comptime!(8 * part_sizes::<T>()[part] as u32)) | part_bits(x, part) as Word;
    }
    all
}

/// Adds the histogram of the candidates' digits at `shift` to `counts`.
#[kernel]
fn count_candidates<T: Element + PartialOrd, Word: Int>(
    xs: Pull<T>,
    (units, shift): (usize, u32),
    state: Pull<(Word, usize)>,
    counts: Mutable<usize>,
) {
    let low = state[0].0;
    count_bins((xs, units), counts, comptime!(Counters::Shared), |x: T, _: usize| {
        // An element that is no candidate gives a digit of `BINS` or more, if need be by wrapping.
        let digit = (bits::<T, Word>(x) - low) >> shift;
        (digit < BINS as Word).then_some(digit as usize)
    });
}

/// Finds the bin of `counts` that holds the `k`th greatest element, narrows `state` to it, and zeroes
/// `counts` for the next pass.
#[kernel]
fn select_digit<Word: Int>(counts: Mutable<usize>, (k, shift): (usize, u32), state: Mutable<(Word, usize)>) {
    Pull::indices(1).for_each_block(|_| {
        let (low, above) = state[0];
        let descending = counts[..BINS].pull().rev().compute();
        descending.zip(descending.scan(0, |a, b| a + b)).enumerate().for_each(|(n, (count, inclusive))| {
            if above + inclusive - count < k && k <= above + inclusive {
                state[0] = (low + (((BINS - 1 - n) as Word) << shift), above + inclusive - count);
            }
        });
        counts.fill(0);
    });
}

/// Fills `values` and `indices` with the elements that exceed the `k`th greatest (class 0), followed by the
/// earliest that equal it (class 1).
#[kernel]
fn gather<T: Element + PartialOrd, Word: Int>(
    xs: Pull<T>,
    state: Pull<(Word, usize)>,
    values: Mutable<T>,
    indices: Mutable<usize>,
) {
    let (least, above) = state[0];
    let classify =
        |(i, x): (usize, T)| (bits::<T, Word>(x) >= least).then_some((bits::<T, Word>(x) == least, i));
    let write = |class: usize, start: usize, part: Pull<usize>| {
        let start = start + class * above;
        part.take(values.len().saturating_sub(start)).enumerate().for_each(|(n, i)| {
            (values[start + n], indices[start + n]) = (xs[i], i);
        });
    };
    let items = comptime!(compact::TILING.items_of(size_of::<usize>().max(device_size_of::<T>())));
    compact::<(usize, T), usize, 2>((xs.enumerate(), items), classify, write, |_: [usize; 2]| {});
}

/// Queues the radix select for keys of `key_bits` bits, which `Word` must hold. `k` is the length of the
/// outputs.
fn select<T: Ordered, Word: Int>(
    xs: CUDASlice<'_, T>,
    key_bits: u32,
    (mut values, mut indices): (CUDASliceMut<'_, T>, CUDASliceMut<'_, usize>),
) -> Result<()> {
    let (cuda, threads, (_, units)) =
        (xs.cuda(), histogram::TILING.threads, Counters::plan(histogram::TILING, xs, BINS));
    let (count, select_digit) = (
        cuda.capture_once((), threads, count_candidates::<T, Word>)?,
        cuda.capture_once((), threads, select_digit::<Word>)?,
    );
    let (mut counts, mut state) = (xs.pool().vector(BINS)?, xs.pool().vector(1)?);
    for shift in (0..key_bits).step_by(DIGIT_BITS as usize).rev() {
        count.exec((xs, (units, shift), &state, &mut counts))?;
        select_digit.exec((&mut counts, (values.len(), shift), &mut state))?;
    }
    cuda.capture_once((), compact::TILING.threads, gather::<T, Word>)?.exec((
        xs,
        &state,
        &mut values,
        &mut indices,
    ))?;
    sort_pairs_descending((values, indices))
}

/// Returns the `k` greatest elements and their indices, or all elements if there are fewer. They are in
/// descending order, and equal elements keep their order.
pub fn top_k<T: Ordered>(
    xs: &impl Readable<Item = T>,
    k: usize,
) -> Result<(CUDAVector<T>, CUDAVector<usize>)> {
    let (xs, k) = (xs.view(), k.min(xs.len()));
    let (mut values, mut indices) = (xs.pool().unfilled(k)?, xs.pool().unfilled(k)?);
    top_k_into(&xs, k, &mut values, &mut indices)?;
    Ok((values, indices))
}

/// Queues [`top_k`], into vectors that have `k` elements, or as many as `xs` if that is fewer.
pub fn top_k_into<T: Ordered>(
    xs: &impl Readable<Item = T>,
    k: usize,
    values: &mut impl Writable<Item = T>,
    indices: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, k, mut values, mut indices) =
        (xs.view(), k.min(xs.len()), values.view_mut(), indices.view_mut());
    if (values.len(), indices.len()) != (k, k) {
        let lengths = format!("there is room for {} values and {} indices", values.len(), indices.len());
        return Err(Error::invalid_input(format!("`top_k` gives {k} elements here, but {lengths}")));
    }
    let (threads, items) = single_block_shape(device_size_of::<T>() + size_of::<usize>());
    let sort = kernel_fn!(|xs: Pull<T>, values: Mutable<T>, indices: Mutable<usize>| {
        Pull::indices(1).for_each_block(|_| {
            let numbered = xs.enumerate().map(|(i, x)| (i as u32, x));
            let sorted = sort_tile((numbered, items), |a: (u32, T), b: (u32, T)| precedes(b.1, a.1));
            sorted
                .take(values.len())
                .enumerate()
                .for_each(|(n, (i, x))| (values[n], indices[n]) = (x, i as usize));
        })
    });
    let in_single_block = || xs.cuda().capture_once(items, threads, sort);
    // A bundle must get the kernels for short and for long inputs, so it takes the long way.
    let is_building_bundle = xs.cuda().is_building_bundle();
    if is_building_bundle && items > 0 {
        in_single_block()?;
    }
    match 8 * part_sizes::<T>().iter().sum::<usize>() as u32 {
        _ if k == 0 => Ok(()),
        _ if xs.len() <= threads as usize * items && !is_building_bundle => {
            in_single_block()?.exec((xs, values, indices))
        }
        bits @ ..=32 => select::<T, u32>(xs, bits, (values, indices)),
        bits @ ..=64 => select::<T, u64>(xs, bits, (values, indices)),
        bits @ ..=128 => select::<T, u128>(xs, bits, (values, indices)),
        // No integer type holds such a key, so all the elements are sorted.
        _ => {
            let (mut all, mut order) = (xs.pool().unfilled(xs.len())?, iota(xs)?);
            all.copy_from_async(&xs)?;
            sort_pairs_descending((all.view_mut(), order.view_mut()))?;
            values.copy_from_async(&all.slice(..k)?)?;
            indices.copy_from_async(&order.slice(..k)?)
        }
    }
}
