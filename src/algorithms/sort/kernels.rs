//! The two kernels of the radix sort, after Adinets and Merrill's Onesweep.
//!
//! They share a vector of zeroed words. It holds each pass's count of each digit; then a status for each pass, tile
//! and digit; then each pass's ticket counter.

use pitchstone::prelude::*;

pub const DIGITS: usize = 256;

#[kernel]
pub fn count_digits<K: Num, Word: Int>(keys: Pull<K>, words: Mutable<Word>, digit: impl Fn(K, u32) -> usize) {
    let unit = 16 * 1024;
    keys.chunks(keys.len().div_ceil(unit * 4096).max(1) * unit).for_each_block(|chunk| {
        let counts = Mutable::filled(size_of::<K>() * DIGITS, 0u32);
        chunk.for_each(|key| {
            #[unroll]
            for pass in 0..size_of::<K>() {
                counts.atomic_add(pass * DIGITS + digit(key, 8 * pass as u32), 1);
            }
        });
        counts.pull().enumerate().for_each(|(at, count)| {
            if count > 0 {
                words.atomic_add(at, count as Word);
            }
        });
    });
}

/// The flags of a status: that it holds the tile's own count, or else where the next tile's keys go.
#[kernel]
fn flags<Word: Int>() -> (Word, Word) {
    (Word::ONE << (Word::BITS - 2), Word::ONE << (Word::BITS - 1))
}

/// Where the keys of one digit of a later tile go. `status` is the index of that tile's status for the digit.
#[kernel]
fn look_back<Word: Int>(words: Mutable<Word>, mut status: usize) -> Word {
    let ((partial, done), mut start) = (flags::<Word>(), Word::ZERO);
    loop {
        let word = words.atomic_load(status - DIGITS, Relaxed);
        start += word % partial;
        if word >= done {
            return start;
        } else if word >= partial {
            status -= DIGITS;
        }
    }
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

/// Moves each key, with its value, to its place by one byte. A thread holds `items` of them.
#[kernel]
pub fn sweep<K: Num, V: Element, Word: Int>(
    (keys, values): (Pull<K>, Pull<V>),
    (keys_to, values_to): (Writer<K>, Mutable<V>),
    words: Mutable<Word>,
    (pass, items): (usize, usize),
    digit: impl Fn(K, u32) -> usize,
    last: K,
) {
    assert!(keys.len() == values.len(), "there are {} keys, but {} values", keys.len(), values.len());
    assert!(
        keys.len() == values_to.len(),
        "there are {} values, but room for {}",
        keys.len(),
        values_to.len()
    );
    let (warps, len, passes) = (simt::threads() / 32, simt::threads() * items, size_of::<K>());
    let (tiles, shift) = (keys.len().div_ceil(len), 8 * pass as u32);
    let (partial, done) = flags::<Word>();
    Pull::indices(tiles).for_each_block(|_| {
        // A tile waits only for earlier tickets, whose blocks have started.
        let t = words.atomic_add(passes * DIGITS * (1 + tiles) + pass, Word::ONE) as usize;
        let (tile, statuses) =
            (keys.zip(values).skip(t * len).take(len), (passes + pass * tiles + t) * DIGITS);

        // The padding sorts after every key, and is never written out.
        let parts = tile.resize(len, (last, values.first())).split_up(32 * items);
        let held = parts.per_warp(|part| part).compute().in_registers().split_up(32 * items).enumerate();
        let counts = Mutable::filled(warps * DIGITS, 0u32);
        held.for_each_warp(|(warp, part)| {
            part.for_each(|(key, _)| _ = counts.atomic_add(warp * DIGITS + digit(key, shift), 1));
        });
        // A copy that nvcc cannot see through. It would otherwise hold each digit and its address in registers.
        let shift = Pull::once(shift).compute();

        let totals = Pull::indices(DIGITS).per_thread(|d| {
            let total = Pull::from_fn(warps, |warp| counts[warp * DIGITS + d]).sum();
            if t > 0 {
                words.atomic_store(statuses + d, partial | total as Word, Relaxed);
            }
            total
        });
        let totals = totals.compute();
        let starts = totals.exclusive_scan(0, |a, b| a + b);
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
        let sorted = Push::<(K, V)>::from_fn(len, |out| {
            held.for_each_warp(|(warp, part)| {
                _ = simt::lanes(|lane| {
                    #[unroll]
                    for n in 0..items {
                        let (key, value) = part[32 * n + lane.index()];
                        let place = take_place(lane, counts, warp * DIGITS, digit(key));
                        // No place is past the end, and saying so is cheaper than a check.
                        out.write((place as usize).min(len - 1), (key, value));
                    }
                });
            });
        });
        let sorted = sorted.compute();

        let targets = Mutable::filled(DIGITS, Word::ZERO);
        if t == 0 {
            let counts = Pull::indices(DIGITS).per_thread(|d| words.atomic_load(pass * DIGITS + d, Relaxed));
            counts.compute().exclusive_scan(Word::ZERO, |a, b| a + b).push().write_to(targets);
        }
        targets.update(|d, first| {
            let start = if t == 0 { first } else { look_back(words, statuses + d) };
            words.atomic_store(statuses + d, done | (start + totals[d] as Word), Relaxed);
            start - starts[d] as Word
        });
        sorted.take(tile.len()).enumerate().for_each(|(i, (key, value))| {
            let to = (targets[digit(key)] + i as Word) as usize;
            keys_to.write(to, key);
            values_to[to] = value;
        });
    });
}
