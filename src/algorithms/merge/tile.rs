//! Merging and sorting one tile in shared memory, by merge path (Odeh and others, 2012).
//!
//! Each thread produces `items` consecutive elements of the output. A binary search tells it where they start
//! in each of the two sorted runs, and it then merges serially into its registers. A tile is sorted by
//! sorting each thread's elements in registers, and then merging runs of 1, 2, 4 and more threads.
//!
//! Each function returns a whole tile, with padding after the elements. Every index is clamped, so a
//! comparison that is not a total order gives wrong values, but no out-of-bounds access.

use pitchstone::prelude::*;

use super::super::tiles::load_tile;

/// Thread level: returns how many of the first `diagonal` elements of a merge come from its first run, by
/// binary search. `b_first(i, j)` returns whether element `j` of the second run goes before element `i` of
/// the first.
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

/// Two adjacent sorted runs in a tile: `start..middle` and `middle..end`.
#[kernel]
#[derive(Clone, Copy)]
struct Runs {
    start: u32,
    middle: u32,
    end: u32,
    /// Only the elements in `low..high` are merged. The others belong to other segments or are padding, and
    /// stay where they are.
    low: u32,
    high: u32,
}

/// Thread level: fills `own` with the elements that the merge of `runs` puts at tile position `first` and
/// after. Ties go to the first run, so the merge is stable.
#[kernel]
fn merge_serially<T: Element>(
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

/// Block level: copies each thread's `items` elements from its registers to shared memory.
#[kernel]
fn to_shared<T: Element>(in_regs: Mutable<T>, items: usize) -> Pull<T> {
    in_regs.pull().split_up(items).per_thread(|own| own).compute()
}

/// Block level: returns the merge of `a` and `b`. Together they must have at least one element, and at most
/// `items` for each thread.
#[kernel]
pub fn merge_tile<T: Element>(
    (a, b): (Pull<T>, Pull<T>),
    items: usize,
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (len, both) = (simt::threads() * items, a.chain(b));
    let (padding, count) = (both.first(), both.len().min(len));
    let tile = load_tile(both, len, padding);
    let in_regs = Pull::indices(simt::threads())
        .per_thread(|_| Pull::repeat(padding, items))
        .compute_mut()
        .in_registers();
    let runs = Runs { start: 0, middle: a.len() as u32, end: count as u32, low: 0, high: count as u32 };
    in_regs.split_up(items).enumerate().for_each(|(thread, own)| {
        if thread * items < count {
            merge_serially(tile, runs, (thread * items) as u32, own, less);
        }
    });
    to_shared(in_regs, items)
}

/// Block level: returns `xs` with each segment sorted stably. `xs` must have at least one element, and at
/// most `items` for each thread.
///
/// Bit `n` of `heads(thread)` is set if that thread's element `n` starts a segment. `segment(thread)` returns
/// the start and end of the segment that holds the thread's first element.
#[kernel]
pub fn sort_segments<T: Element>(
    (xs, items): (Pull<T>, usize),
    heads: impl Fn(usize) -> u32,
    segment: impl Fn(usize) -> (u32, u32),
    less: impl Fn(T, T) -> bool,
) -> Pull<T> {
    let (len, count) = (simt::threads() * items, xs.len().min(simt::threads() * items));
    let rows = load_tile(xs, len, xs.first()).split_up(items);
    let in_regs = rows.per_thread(|row| row).compute_mut().in_registers();
    // Each thread sorts its registers by odd-even transposition, which is stable. No swap crosses the start
    // of a segment.
    in_regs.split_up(items).enumerate().for_each(|(thread, own)| {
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
    // Each round merges pairs of runs of `width` threads. Only the segment that straddles the boundary
    // between the two runs can be out of order, so only that is merged.
    let mut width = 1u32;
    while width * (items as u32) < count as u32 {
        let tile = to_shared(in_regs, items);
        in_regs.split_up(items).enumerate().for_each(|(thread, own)| {
            let (leader, each) = (thread as u32 & !(2 * width - 1), items as u32);
            let (start, middle, first) = (leader * each, (leader + width) * each, thread as u32 * each);
            let (low, high) = segment(((leader + width) as usize).min(simt::threads() - 1));
            let (end, high) = (middle + width * each, high.min(middle + width * each).min(count as u32));
            if low < middle && middle < high && low < first + each && first < high {
                merge_serially(tile, Runs { start, middle, end, low, high }, first, own, less);
            }
        });
        width *= 2;
    }
    to_shared(in_regs, items)
}

/// Block level: returns `xs`, sorted stably. `xs` must have at least one element, and at most `items` for
/// each thread.
#[kernel]
pub fn sort_tile<T: Element>((xs, items): (Pull<T>, usize), less: impl Fn(T, T) -> bool) -> Pull<T> {
    let count = xs.len().min(simt::threads() * items) as u32;
    // Each element of the padding is a segment of its own, so it stays at the end.
    let heads = |thread: usize| u32::MAX << count.saturating_sub((thread * items) as u32).min(31);
    sort_segments((xs, items), heads, |_: usize| (0, count), less)
}
