//! The kernels of the onesweep radix sort (Adinets and Merrill, 2022).
//!
//! The sort is least significant digit first, with digits of 8 bits. [`count_digits`] reads the keys once,
//! and takes the histograms of all passes. [`sweep`] then runs once per pass, and moves each key to
//!
//! ```text
//! (keys with a smaller digit) + (keys with this digit in earlier tiles) + (earlier ones in this tile)
//! ```
//!
//! The first term comes from the histogram, the second from a decoupled look-back for each digit, and the
//! third from ranking the tile in shared memory. All three keep the input order among equal digits, so each
//! pass is stable, which is what makes the whole sort correct.
//!
//! The kernels share one zeroed vector, `words`, with three parts:
//!
//! | Length | Contents |
//! |---|---|
//! | `passes * DIGITS` | the histogram of each pass |
//! | `passes * tiles * DIGITS` | the look-back status of each pass, tile and digit |
//! | `passes` | the ticket counter of each pass, from which blocks take their tile numbers |

use pitchstone::prelude::*;

use super::super::histogram::UNIT;

/// The radix: the number of values that a digit can have.
pub const DIGITS: usize = 256;

/// Grid level: adds the histogram of each pass to the start of `words`. `digit(key, pass)` is called with a
/// `pass` that is known at capture.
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

/// Lane level: returns the slot in the sorted tile for this lane's key. Lanes with equal digits get
/// consecutive slots, in lane order.
///
/// `last_slots[first + digit]` is the last slot that this warp has used for `digit`. `match_any` finds the
/// lanes that share the digit, and the highest of them advances the counter for all, so there is one atomic
/// per distinct digit.
#[kernel]
fn rank_key(lane: simt::Lane, last_slots: Mutable<u32>, first: usize, digit: usize) -> u32 {
    let (peers, own) = (lane.match_any(digit), lane.index() as u32);
    // `rank` counts the peers up to and including this lane, so in the last peer it is their number.
    let (rank, last) = ((peers << (31 - own)).count_ones(), 31 - peers.leading_zeros());
    let before = if own == last { last_slots.atomic_add(first + digit, rank) } else { 0 };
    lane.sync();
    lane.shuffle(before, last as usize) + rank
}

/// Block level: loads a tile into registers, as one contiguous part of `32 * items` elements for each warp. A
/// short tile is padded with copies of its first element.
#[kernel]
fn load_by_warps<T: Element>(tile: Pull<T>, items: usize) -> Pull<Pull<T>> {
    let parts = tile.resize(simt::threads() * items, tile.first()).split_up(32 * items);
    parts.per_warp(|part| part).compute().in_registers().split_up(32 * items)
}

/// Block level: returns the exclusive prefix sum of the [`DIGITS`] counts. One warp computes it, which takes
/// fewer instructions than a scan by the whole block.
#[kernel]
fn digit_starts(counts: Pull<u32>) -> Pull<u32> {
    let starts = Pull::once(counts.split_up(DIGITS / 32)).per_warp(|rows| {
        let earlier = rows.per_thread(|row| row.sum()).compute().exclusive_scan(0, |a, b| a + b);
        rows.zip(earlier).per_thread(|(row, earlier)| row.scan_with(earlier, |sum, count| (sum + count, sum)))
    });
    starts.compute()
}

/// Block level: calls `f(slot, element)` for each element of a sorted tile, except for the `padding` elements
/// from `padding_start` on.
#[kernel]
fn for_each_unpadded<T: Element>(tile: Pull<T>, (padding_start, padding): (u32, u32), f: impl Fn(usize, T)) {
    if padding == 0 {
        tile.compute().in_registers().enumerate().for_each(|(i, x)| f(i, x));
    } else {
        Pull::indices(tile.len() - padding as usize).take(tile.len()).for_each(|i| {
            let i = (if i < padding_start as usize { i } else { i + padding as usize }).min(tile.len() - 1);
            f(i, tile[i])
        });
    }
}

/// Grid level: runs one pass, which moves each key and its value to their position by the digit at `shift`.
///
/// A tile is first sorted by that digit in shared memory, so that keys with equal digits are written to
/// global memory in coalesced runs. The values go through shared memory after the keys and not with them, so
/// a tile of pairs can be as long as a tile of keys.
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
        // Tiles are numbered by an atomic ticket, not by block index. A tile waits only for earlier tickets,
        // whose blocks have already started, so the look-back cannot deadlock.
        let t = (words.atomic_add(passes * DIGITS * (1 + tiles) + pass, Word::ONE) as usize).min(tiles - 1);
        let statuses = words[(passes + pass * tiles) * DIGITS..(passes + pass * tiles + tiles) * DIGITS];
        let tile = keys.skip(t * len).take(len);

        // Step 1: each warp counts the digits of its keys.
        let in_regs = load_by_warps(tile, items).enumerate();
        let counts = Mutable::filled(warps * DIGITS, 0u32);
        in_regs.for_each_warp(|(warp, part)| {
            part.for_each(|key| _ = counts.atomic_add(warp * DIGITS + digit(key, shift), 1));
        });
        // Passing `shift` through shared memory hides from nvcc that the digits below are the same as those
        // above. It would otherwise keep each digit and its counter's address live in registers.
        let shift = Pull::once(shift).compute();

        // Step 2: sum the warps' counts, and publish them before ranking, so that later tiles wait less.
        let totals = Pull::indices(DIGITS).per_thread(|d| {
            let total = Pull::from_fn(warps, |warp| counts[warp * DIGITS + d]).sum();
            if t > 0 {
                simt::publish_count(statuses, t * DIGITS + d, total as Word);
            }
            total
        });
        let totals = totals.compute();

        let starts = digit_starts(totals);
        let shift = shift[0];
        let digit = |key: K| digit(key, shift);

        // Step 3: rank the keys into shared memory. First, each warp's count of a digit is replaced by the
        // slot before that warp's first key with the digit.
        starts.enumerate().for_each(|(d, start)| {
            let mut slot = start - 1;
            #[unroll]
            for warp in 0..warps {
                (counts[warp * DIGITS + d], slot) = (slot, slot + counts[warp * DIGITS + d]);
            }
        });
        let slots =
            Pull::indices(warps).per_warp(|_| Pull::repeat(0u32, 32 * items)).compute_mut().in_registers();
        let sorted = Push::<K>::from_fn(len, |out| {
            in_regs.zip(slots.split_up(32 * items)).for_each_warp(|((warp, part), slots)| {
                _ = simt::lanes(|lane| {
                    #[unroll]
                    for n in 0..items {
                        let key = part[32 * n + lane.index()];
                        let slot = rank_key(lane, counts, warp * DIGITS, digit(key));
                        slots[32 * n + lane.index()] = slot;
                        // The clamp changes nothing, and is cheaper than a bounds check.
                        out.write((slot as usize).min(len - 1), key);
                    }
                });
            });
        });
        let sorted = sorted.compute();

        // Step 4: look back for each digit, to find the offset from a key's slot to its position in the
        // output. Tile 0 adds the number of keys with a smaller digit to its counts, so every later tile
        // inherits that term.
        let digit_offsets = Mutable::filled(DIGITS, Word::ZERO);
        if t == 0 {
            let counts = Pull::indices(DIGITS).per_thread(|d| words.atomic_load(pass * DIGITS + d, Relaxed));
            counts.compute().exclusive_scan(Word::ZERO, |a, b| a + b).push().write_to(digit_offsets);
        }
        digit_offsets.update(|d, first| {
            let before = simt::count_before(statuses, t * DIGITS + d, DIGITS, first + totals[d] as Word);
            before + first - starts[d] as Word
        });

        // Step 5: write the tile out. Only the last tile has padding. Ranking is stable, so the padding comes
        // last among the keys that share its digit.
        let padding = (len - tile.len()) as u32;
        let padding_start =
            if padding > 0 { counts[(warps - 1) * DIGITS + digit(tile.first())] + 1 - padding } else { 0 };
        // Clamping a destination to `end` changes nothing, and is cheaper than a bounds check.
        let capacity = keys.len().min(values_to.len());
        let end = (capacity - 1).min(capacity);
        let destination =
            |digit: usize, slot: usize| ((digit_offsets[digit] + slot as Word) as usize).min(end);
        if size_of::<V>() == 0 {
            for_each_unpadded(sorted, (padding_start, padding), |i: usize, key: K| {
                keys_to.write(destination(digit(key), i), key)
            });
        } else {
            // The digits are kept in shared memory, since the values need the registers.
            let digits = Push::<u8>::from_fn(len, |digits| {
                for_each_unpadded(sorted, (padding_start, padding), |i: usize, key: K| {
                    digits.write(i, digit(key) as u8);
                    keys_to.write(destination(digit(key), i), key);
                });
            });
            let (digits, in_regs) = (digits.compute(), load_by_warps(values.skip(t * len).take(len), items));
            let sorted = Push::<V>::from_fn(len, |out| {
                in_regs.zip(slots.split_up(32 * items)).for_each_warp(|(part, slots)| {
                    part.zip(slots.pull())
                        .for_each(|(value, slot)| out.write((slot as usize).min(len - 1), value));
                });
            });
            let sorted = sorted.compute();
            for_each_unpadded(sorted, (padding_start, padding), |i: usize, value: V| {
                values_to[destination(digits[i] as usize, i)] = value
            });
        }
    });
}
