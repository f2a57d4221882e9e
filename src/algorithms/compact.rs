//! Single-pass stream compaction with decoupled look-back. The filters, `partition` and `top_k` are built on
//! it.
//!
//! A block processes each tile in three steps:
//!
//! 1. Each warp takes a contiguous part of the tile, and packs the elements that it keeps into shared memory.
//!    A ballot and a population count give each lane its rank among the kept elements.
//! 2. One warp scans the warps' counts, and looks back to learn how many elements all earlier tiles kept.
//! 3. Each warp copies its packed elements to their final position, with coalesced stores.
//!
//! Ranks follow the input order within a warp, between warps and between tiles, so the compaction is stable.
//!
//! The kept elements may fall into two *classes*, which are counted and written separately, as the two sides
//! of a partition are. Class 0 fills a warp's shared memory from the front and class 1 from the back, so the
//! two never collide.

use pitchstone::prelude::*;

use super::Tiling;

pub(crate) const TILING: Tiling = Tiling::new(256, 24);

/// Adds two sets of per-class counts.
#[kernel]
fn add_counts<N: Int, const CLASSES: usize>(mut a: [N; CLASSES], b: [N; CLASSES]) -> [N; CLASSES] {
    #[unroll]
    for class in 0..CLASSES {
        a[class] += b[class];
    }
    a
}

/// Warp level: packs the kept elements of `part` into the `32 * items` slots of `out` that start at `first`,
/// and returns the count of each class. `part` must not be empty.
#[kernel]
fn pack<T: Element, U: Element, const CLASSES: usize>(
    (part, items): (Pull<T>, usize),
    classify: impl Fn(T) -> Option<(bool, U)>,
    (out, first): (Writer<U>, usize),
) -> [u32; CLASSES] {
    let in_regs = part.resize(32 * items, part.first()).compute().in_registers();
    let counts = simt::lanes(|lane| {
        let (mut counts, lanes_below) = ([0u32; CLASSES], (1 << lane.index()) - 1);
        #[unroll]
        for n in 0..items {
            let at = 32 * n + lane.index();
            let kept = if at < part.len() { classify(in_regs[at]) } else { None };
            let is_second = CLASSES > 1 && kept.is_some_and(|(is_second, _)| is_second);
            let mut slot = 0;
            #[unroll]
            for class in 0..CLASSES {
                let votes = lane.ballot(kept.is_some() && is_second == (class == 1));
                let rank = counts[class] + (votes & lanes_below).count_ones();
                slot = if class == 0 {
                    rank
                } else if is_second {
                    32 * items as u32 - 1 - rank
                } else {
                    slot
                };
                counts[class] += votes.count_ones();
            }
            if let Some((_, value)) = kept {
                out.write(first + slot as usize, value);
            }
        }
        counts
    });
    // The counts come from ballots, so every lane has the same ones.
    counts[0]
}

/// Grid level: keeps, in order, the values for which `classify` returns `Some`. With two classes, the `bool`
/// beside a value is true for class 1.
///
/// `write(class, start, part)` is called at warp level with consecutive elements of one class, of which the
/// first has position `start` in that class. `finish` is called once, by one warp of the last tile, with the
/// size of each class.
#[kernel]
pub fn compact<T: Element, U: Element, const CLASSES: usize>(
    (xs, items): (Pull<T>, usize),
    classify: impl Fn(T) -> Option<(bool, U)>,
    write: impl Fn(usize, usize, Pull<U>),
    finish: impl Fn([usize; CLASSES]),
) {
    let (warps, part_len) = (simt::threads() / 32, 32 * items);
    let (tile_len, tiles) = (warps * part_len, xs.len().div_ceil(warps * part_len).max(1));
    simt::for_each_tile(tiles, |tile: simt::Tile<[usize; CLASSES]>| {
        let counts = Mutable::filled(warps, [0u32; CLASSES]);
        let packed = Push::<U>::from_fn(tile_len, |out| {
            Pull::indices(warps).for_each_warp(|warp| {
                let (rest, to) = (xs.skip(tile.index() * tile_len + warp * part_len), (out, warp * part_len));
                // A full part gets a length that is known at capture, which removes the per-element
                // predicates.
                if rest.len() >= part_len {
                    counts[warp] = pack((rest.resize(part_len, rest.first()), items), classify, to);
                } else if !rest.is_empty() {
                    counts[warp] = pack((rest.take(part_len), items), classify, to);
                }
            });
        });
        let packed = packed.compute().split_up(part_len);

        // For each warp and class: the output position just after that warp's last element.
        let warp_ends = Pull::once(0u32).per_warp(|_| {
            let wide = |counts: [u32; CLASSES]| counts.map(|count| count as usize);
            let inclusive = counts.pull().scan([0u32; CLASSES], |a, b| add_counts(a, b));
            let before = tile.look_back(wide(inclusive.last()), [0usize; CLASSES], |a, b| add_counts(a, b));
            if tile.index() == tiles - 1 {
                finish(add_counts(before, wide(inclusive.last())));
            }
            inclusive.map(|inclusive| add_counts(before, wide(inclusive)))
        });
        packed.zip(warp_ends.compute()).zip(counts.pull()).for_each_warp(|((part, ends), counts)| {
            #[unroll]
            for class in 0..CLASSES {
                let count = counts[class] as usize;
                // The clamp changes nothing, but lets the compiler prove that adding an index to `start`
                // cannot overflow.
                let start = (ends[class] - count).min(xs.len());
                if class == 0 {
                    write(class, start, part.take(count));
                } else {
                    write(class, start, part.rev().take(count));
                }
            }
        });
    });
}

/// Warp level: writes `part` to `kept` from position `start`. Panics if `kept` is too short.
#[kernel]
pub fn store_part<T: Element>(part: Pull<T>, kept: Mutable<T>, start: usize) {
    if start + part.len() <= kept.len() {
        part.enumerate().for_each(|(i, x)| kept[start + i] = x);
    } else {
        assert!(part.is_empty(), "more elements are kept than the {} that there is room for", kept.len());
    }
}

/// Grid level: runs [`compact`] with one class, as a `filter_map`. Returns the number of kept elements.
#[kernel]
pub fn compact_filter_map<T: Element, U: Element>(
    (xs, items): (Pull<T>, usize),
    f: impl Fn(T) -> Option<U>,
    write: impl Fn(usize, Pull<U>),
) -> Push<usize> {
    Push::from_fn(1, |count| {
        compact::<T, U, 1>(
            (xs, items),
            |x: T| f(x).map(|value| (false, value)),
            |_: usize, start: usize, part: Pull<U>| write(start, part),
            |sizes: [usize; 1]| count.write(0, sizes[0]),
        )
    })
}
