//! Merging and sorting one tile in a block's shared memory, by merge paths (Odeh and others, 2012).
//!
//! A thread makes `items` neighbours of the output. A binary search tells it where they start in each of the two sorted runs, and it
//! then merges in sequence. A result is a whole tile, with padding after the elements. Every index is clamped, so a comparison that is no order only gives wrong values.

use pitchstone::prelude::*;

use super::super::tiles::staged;

/// How many of the first `diagonal` elements of a merge come from its first run, of `a_len` elements. `b_first(i, j)` says whether
/// element `j` of the second run, of `b_len`, goes before element `i` of the first.
#[kernel]
pub fn merge_path<N: Int>((a_len, b_len): (N, N), diagonal: N, b_first: impl Fn(N, N) -> bool) -> N {
    let (mut low, mut high) = (diagonal.max(b_len) - b_len, diagonal.min(a_len));
    while low < high {
        let middle = (low + high) >> 1u32;
        if b_first(middle, diagonal - N::ONE - middle) {
            high = middle;
        } else {
            low = middle + N::ONE;
        }
    }
    low
}

/// Two sorted runs that lie side by side in a tile.
#[kernel]
#[derive(Clone, Copy)]
struct Runs {
    start: u32,
    middle: u32,
    end: u32,
    /// Only the elements from `low` to `high` change places. Those outside belong to other segments, or are padding.
    low: u32,
    high: u32,
}

/// For one thread: fills `own` with the elements of the merged runs from position `first` of the tile on.
#[kernel]
fn merge_own<T: Element>(
    tile: Pull<T>,
    runs: Runs,
    first: u32,
    own: Mutable<T>,
    less: impl Fn(T, T) -> bool,
) {
    let Runs { start, middle, end, low, high } = runs;
    let read = |at: u32| tile[(at as usize).min(tile.len() - 1)];
    let taken = merge_path((middle - start, end - middle), first - start, |i: u32, j: u32| {
        start + i >= low && middle + j < high && less(read(middle + j), read(start + i))
    });
    let (mut i, mut j) = (start + taken, middle + first - start - taken);
    let (mut a, mut b) = (read(i), read(j));
    #[unroll]
    for n in 0..own.len() {
        let takes_b = i >= middle || i >= low && j < high && less(b, a);
        own[n] = if takes_b { b } else { a };
        let at = (if takes_b { j } else { i }) + 1;
        let next = read(at);
        (i, j, a, b) = if takes_b { (i, at, a, next) } else { (at, j, next, b) };
    }
}

/// The elements that the threads hold, in shared memory.
#[kernel]
fn shared<T: Element>(held: Mutable<T>, items: usize) -> Pull<T> {
    held.pull().split_up(items).per_thread(|own| own).compute()
}

/// For a block: the merge of `a` and `b`. Together they have at least one element, and at most `items` for each thread.
#[kernel]
pub fn merge_tile<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    items: usize,
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (len, both) = (simt::threads() * items, a.chain(b));
    let (padding, count) = (both.first(), both.len().min(len));
    let tile = staged(both, len, padding);
    let held = Pull::indices(simt::threads())
        .per_thread(|_| Pull::repeat(padding, items))
        .compute_mut()
        .in_registers();
    let runs = Runs { start: 0, middle: a.len() as u32, end: count as u32, low: 0, high: count as u32 };
    held.split_up(items).enumerate().for_each(|(thread, own)| {
        if thread * items < count {
            merge_own(tile, runs, (thread * items) as u32, own, less);
        }
    });
    shared(held, items)
}

/// For a block: `xs`, with each segment sorted stably. It has at least one element, and at most `items` for each thread.
///
/// `heads(thread)` has a bit for each of a thread's elements that starts a segment, and `segment(thread)` gives the ends of the
/// segment that holds its first element.
#[kernel]
pub fn sort_segments<T: Element>(
    (xs, items): (Pull<T>, usize),
    heads: impl Fn(usize) -> u32,
    segment: impl Fn(usize) -> (u32, u32),
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (len, count) = (simt::threads() * items, xs.len().min(simt::threads() * items));
    let rows = staged(xs, len, xs.first()).split_up(items);
    let held = rows.per_thread(|row| row).compute_mut().in_registers();
    // Each thread sorts its own by odd-even transposition, which is stable.
    held.split_up(items).enumerate().for_each(|(thread, own)| {
        let heads = heads(thread);
        if thread * items < count {
            #[unroll]
            for round in 0..items {
                #[unroll]
                for pair in 0..(items - round % 2) / 2 {
                    let (at, a, b) =
                        (2 * pair + round % 2, own[2 * pair + round % 2], own[2 * pair + round % 2 + 1]);
                    let swaps = heads & 2 << at == 0 && less(b, a);
                    (own[at], own[at + 1]) = if swaps { (b, a) } else { (a, b) };
                }
            }
        }
    });
    // In each round, runs that `width` threads hold are merged in pairs.
    let mut width = 1u32;
    while width * (items as u32) < count as u32 {
        let tile = shared(held, items);
        held.split_up(items).enumerate().for_each(|(thread, own)| {
            let (leader, each) = (thread as u32 & !(2 * width - 1), items as u32);
            let (start, middle, first) = (leader * each, (leader + width) * each, thread as u32 * each);
            let (low, high) = segment(((leader + width) as usize).min(simt::threads() - 1));
            let (end, high) = (middle + width * each, high.min(middle + width * each).min(count as u32));
            if low < middle && middle < high && low < first + each && first < high {
                merge_own(tile, Runs { start, middle, end, low, high }, first, own, less);
            }
        });
        width *= 2;
    }
    shared(held, items)
}

/// For a block: `xs`, sorted stably. It has at least one element, and at most `items` for each thread.
#[kernel]
pub fn sort_tile<T: Element>((xs, items): (Pull<T>, usize), less: impl Fn(T, T) -> bool) -> Pull<T> {
    let count = xs.len().min(simt::threads() * items) as u32;
    // Each element of the padding is a segment of its own.
    let heads = |thread: usize| u32::MAX << count.saturating_sub((thread * items) as u32).min(31);
    sort_segments((xs, items), heads, |_: usize| (0, count), less)
}
