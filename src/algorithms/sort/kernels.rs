//! The two kernels of the radix sort, after Adinets and Merrill's Onesweep.
//!
//! They share a vector of zeroed words. It holds each pass's count of each digit; then a status for each pass, tile
//! and digit; then each pass's ticket counter.

use pitchstone::prelude::*;

pub const DIGITS: usize = 256;
pub const SWEEP_THREADS: usize = 384;
const WARPS: usize = SWEEP_THREADS / 32;

/// The most that a thread holds of a tile. A long tile makes the statuses a small part of the traffic.
const MOST_ITEMS: usize = 20;
const MOST_BYTES: usize = 80;

const fn items<K, V>() -> usize {
    match MOST_BYTES / (size_of::<K>() + size_of::<V>()) {
        0 => 1,
        items @ ..MOST_ITEMS => items,
        _ => MOST_ITEMS,
    }
}

pub const fn tile_len<K, V>() -> usize {
    SWEEP_THREADS * items::<K, V>()
}

#[kernel]
pub fn count_digits<K: Num, Word: Int>(keys: Pull<K>, words: Mutable<Word>, digit: impl Fn(K, u32) -> usize) {
    let unit = 16 * 1024;
    keys.chunks(keys.len().div_ceil(unit * 1024).max(1) * unit).for_each_block(|chunk| {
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

/// How many equal digits its warp met before this lane's. `counter` is the index of the warp's count of them.
#[kernel]
fn rank_in_warp(lane: simt::Lane, counts: Mutable<u32>, counter: usize) -> u32 {
    let peers = lane.match_any(counter);
    let earlier_peers = (peers & !(u32::MAX << lane.index())).count_ones();
    let seen = if earlier_peers == 0 { counts.atomic_add(counter, peers.count_ones()) } else { 0 };
    lane.sync();
    lane.shuffle(seen, peers.trailing_zeros() as usize) + earlier_peers
}

/// Moves each key, with its value, to its place by one byte.
#[kernel]
pub fn sweep<K: Num, V: Element, Word: Int>(
    (keys, values): (Pull<K>, Pull<V>),
    (keys_to, values_to): (Mutable<K>, Mutable<V>),
    words: Mutable<Word>,
    pass: usize,
    digit: impl Fn(K, u32) -> usize,
    last: K,
) {
    assert!(keys.len() == values.len(), "there are {} keys, but {} values", keys.len(), values.len());
    let (items, len, passes) = (items::<K, V>(), tile_len::<K, V>(), size_of::<K>());
    let (tiles, digit) = (keys.zip(values).chunks(len), |key: K| digit(key, 8 * pass as u32));
    let (partial, done) = flags::<Word>();
    Pull::indices(tiles.len()).for_each_block(|_| {
        // A tile waits only for earlier tickets, whose blocks have started.
        let t = words.atomic_add(passes * DIGITS * (1 + tiles.len()) + pass, Word::ONE) as usize;
        let (tile, statuses) = (tiles[t], (passes + pass * tiles.len() + t) * DIGITS);

        // The padding sorts after every key, and is never written out.
        let (counts, padded) =
            (Mutable::filled(WARPS * DIGITS, 0u32), tile.resize(len, (last, tile.first().1)));
        let ranked = padded.split_up(32 * items).enumerate().per_warp(|(warp, part)| {
            simt::lanes(|lane| {
                let mut ranked = [(tile.first(), 0); MOST_ITEMS];
                #[unroll]
                for n in 0..items {
                    ranked[n].0 = part[32 * n + lane.index()];
                }
                #[unroll]
                for n in 0..items {
                    ranked[n].1 = rank_in_warp(lane, counts, warp * DIGITS + digit(ranked[n].0.0));
                }
                ranked
            })
        });
        let ranked = ranked.compute().in_registers();

        // Each warp's count becomes that of the warps before it.
        let totals = Pull::indices(DIGITS).per_thread(|d| {
            let mut total = 0;
            #[unroll]
            for warp in 0..WARPS {
                (counts[warp * DIGITS + d], total) = (total, total + counts[warp * DIGITS + d]);
            }
            if t > 0 {
                words.atomic_store(statuses + d, partial | total as Word, Relaxed);
            }
            total
        });
        let totals = totals.compute();
        let starts = totals.exclusive_scan(0, |a, b| a + b);

        let sorted = Push::<(K, V)>::from_fn(len, |out| {
            ranked.enumerate().for_each(|(thread, ranked)| {
                #[unroll]
                for n in 0..items {
                    let ((key, value), rank) = ranked[n];
                    out.write(
                        (starts[digit(key)] + counts[thread / 32 * DIGITS + digit(key)] + rank) as usize,
                        (key, value),
                    );
                }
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
            (keys_to[to], values_to[to]) = (key, value);
        });
    });
}
