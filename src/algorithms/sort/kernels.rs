//! The two kernels of the radix sort, after Adinets and Merrill's Onesweep.
//!
//! They share a vector of zeroed words. It holds each pass's count of each digit; then a status for each pass, tile
//! and digit; then each pass's ticket counter.

use pitchstone::prelude::*;

use super::super::histogram::UNIT;

pub const DIGITS: usize = 256;

/// Counts each pass's digits. `digit(key, pass)` is called with a `pass` that is known at capture.
#[kernel]
pub fn count_digits<K: Element, Word: Int>(
    (keys, units): (Pull<K>, usize),
    (words, passes): (Mutable<Word>, usize),
    digit: impl Fn(K, usize) -> usize,
) {
    keys.chunks(units * UNIT).for_each_block(|chunk| {
        let counts = Mutable::filled(passes * DIGITS, 0u32);
        chunk.for_each(|key| {
            #[unroll]
            for pass in 0..passes {
                counts.atomic_add(pass * DIGITS + digit(key, pass), 1);
            }
        });
        counts.pull().enumerate().for_each(|(at, count)| {
            if count > 0 {
                words.atomic_add(at, count as Word);
            }
        });
    });
}

/// The place after the last that its warp took for this digit, with earlier lanes first. The warp's last places
/// start at `first`.
#[kernel]
fn take_place(lane: simt::Lane, taken: Mutable<u32>, first: usize, digit: usize) -> u32 {
    let (peers, own) = (lane.match_any(digit), lane.index() as u32);
    let (rank, last) = ((peers << (31 - own)).count_ones(), 31 - peers.leading_zeros());
    let before = if own == last { taken.atomic_add(first + digit, rank) } else { 0 };
    lane.sync();
    lane.shuffle(before, last as usize) + rank
}

/// A tile's elements in the registers of the warps that rank them, with copies of the first as padding.
#[kernel]
fn held_by_warps<T: Element>(tile: Pull<T>, items: usize) -> Pull<Pull<T>> {
    let parts = tile.resize(simt::threads() * items, tile.first()).split_up(32 * items);
    parts.per_warp(|part| part).compute().in_registers().split_up(32 * items)
}

/// For a block: the sum of the counts before each digit's. One warp finds them, which takes fewer instructions than if all did.
#[kernel]
fn starts_of(counts: Pull<u32>) -> Pull<u32> {
    let starts = Pull::once(counts.split_up(DIGITS / 32)).per_warp(|rows| {
        let earlier = rows.per_thread(|row| row.sum()).compute().exclusive_scan(0, |a, b| a + b);
        rows.zip(earlier).per_thread(|(row, earlier)| row.scan_with(earlier, |sum, count| (sum + count, sum)))
    });
    starts.compute()
}

/// Runs `f` on each position and element of a sorted tile, but for the `padding` from `hole` on.
#[kernel]
fn for_each_real<T: Element>(tile: Pull<T>, (hole, padding): (u32, u32), f: impl Fn(usize, T)) {
    if padding == 0 {
        tile.compute().in_registers().enumerate().for_each(|(i, x)| f(i, x));
    } else {
        Pull::indices(tile.len() - padding as usize).take(tile.len()).for_each(|i| {
            let i = (if i < hole as usize { i } else { i + padding as usize }).min(tile.len() - 1);
            f(i, tile[i])
        });
    }
}

/// Moves each key, with its value, to its place by the digit at `shift`. A thread holds `items` of them. The keys go through shared
/// memory first and the values after them, so that a tile of pairs is as long as one of keys.
#[kernel]
pub fn sweep<K: Element, V: Element, Word: Int>(
    (keys, values, items): (Pull<K>, Pull<V>, usize),
    (keys_to, values_to): (Writer<K>, Mutable<V>),
    words: Mutable<Word>,
    (pass, passes, shift): (usize, usize, u32),
    digit: impl Fn(K, u32) -> usize,
) {
    let (warps, len) = (simt::threads() / 32, simt::threads() * items);
    let tiles = keys.len().div_ceil(len);
    if keys.is_empty() || values_to.is_empty() {
        return;
    }
    Pull::indices(tiles).for_each_block(|_| {
        // A tile waits only for earlier tickets, whose blocks have started.
        let t = (words.atomic_add(passes * DIGITS * (1 + tiles) + pass, Word::ONE) as usize).min(tiles - 1);
        let statuses = words[(passes + pass * tiles) * DIGITS..(passes + pass * tiles + tiles) * DIGITS];
        let tile = keys.skip(t * len).take(len);

        let held = held_by_warps(tile, items).enumerate();
        let counts = Mutable::filled(warps * DIGITS, 0u32);
        held.for_each_warp(|(warp, part)| {
            part.for_each(|key| _ = counts.atomic_add(warp * DIGITS + digit(key, shift), 1));
        });
        // A copy that nvcc cannot see through. It would otherwise hold each digit and its address in registers.
        let shift = Pull::once(shift).compute();

        let totals = Pull::indices(DIGITS).per_thread(|d| {
            let total = Pull::from_fn(warps, |warp| counts[warp * DIGITS + d]).sum();
            if t > 0 {
                simt::publish_count(statuses, t * DIGITS + d, total as Word);
            }
            total
        });
        let totals = totals.compute();

        let starts = starts_of(totals);
        let shift = shift[0];
        let digit = |key: K| digit(key, shift);

        // Each warp's count of a digit becomes the place in the tile before its first key of that digit.
        starts.enumerate().for_each(|(d, start)| {
            let mut place = start - 1;
            #[unroll]
            for warp in 0..warps {
                (counts[warp * DIGITS + d], place) = (place, place + counts[warp * DIGITS + d]);
            }
        });
        let places =
            Pull::indices(warps).per_warp(|_| Pull::repeat(0u32, 32 * items)).compute_mut().in_registers();
        let sorted = Push::<K>::from_fn(len, |out| {
            held.zip(places.split_up(32 * items)).for_each_warp(|((warp, part), places)| {
                _ = simt::lanes(|lane| {
                    #[unroll]
                    for n in 0..items {
                        let key = part[32 * n + lane.index()];
                        let place = take_place(lane, counts, warp * DIGITS, digit(key));
                        places[32 * n + lane.index()] = place;
                        // No place is past the end, and saying so is cheaper than a check.
                        out.write((place as usize).min(len - 1), key);
                    }
                });
            });
        });
        let sorted = sorted.compute();

        // The first tile's counts start from where each digit's keys begin.
        let targets = Mutable::filled(DIGITS, Word::ZERO);
        if t == 0 {
            let counts = Pull::indices(DIGITS).per_thread(|d| words.atomic_load(pass * DIGITS + d, Relaxed));
            counts.compute().exclusive_scan(Word::ZERO, |a, b| a + b).push().write_to(targets);
        }
        targets.update(|d, first| {
            let before = simt::count_before(statuses, t * DIGITS + d, DIGITS, first + totals[d] as Word);
            before + first - starts[d] as Word
        });

        // The sort is stable, so the padding comes last among the keys of its digit. Only the last tile has any.
        let padding = (len - tile.len()) as u32;
        let hole =
            if padding > 0 { counts[(warps - 1) * DIGITS + digit(tile.first())] + 1 - padding } else { 0 };
        // No destination is past the end, and saying so is cheaper than a check.
        let room = keys.len().min(values_to.len());
        let end = (room - 1).min(room);
        let destination = |digit: usize, place: usize| ((targets[digit] + place as Word) as usize).min(end);
        if size_of::<V>() == 0 {
            for_each_real(sorted, (hole, padding), |i: usize, key: K| {
                keys_to.write(destination(digit(key), i), key)
            });
        } else {
            // The digits wait in shared memory, since the values need the registers.
            let digits = Push::<u8>::from_fn(len, |digits| {
                for_each_real(sorted, (hole, padding), |i: usize, key: K| {
                    digits.write(i, digit(key) as u8);
                    keys_to.write(destination(digit(key), i), key);
                });
            });
            let (digits, held) = (digits.compute(), held_by_warps(values.skip(t * len).take(len), items));
            let sorted = Push::<V>::from_fn(len, |out| {
                held.zip(places.split_up(32 * items)).for_each_warp(|(part, places)| {
                    part.zip(places.pull())
                        .for_each(|(value, place)| out.write((place as usize).min(len - 1), value));
                });
            });
            let sorted = sorted.compute();
            for_each_real(sorted, (hole, padding), |i: usize, value: V| {
                values_to[destination(digits[i] as usize, i)] = value
            });
        }
    });
}
