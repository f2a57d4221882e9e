//! Compaction in one pass, on which the filters, `partition` and `top_k` rest.
//!
//! Each warp packs what it keeps into shared memory, the block learns by look-back how many earlier tiles kept, and then each
//! warp copies its elements out together. Kept elements may fall into two classes, which are counted and written apart. The
//! second class fills a warp's shared memory from the far end.

use pitchstone::prelude::*;

use super::Tiling;

pub(crate) const TILING: Tiling = Tiling::new(256, 24);

#[kernel]
fn plus<N: Int, const CLASSES: usize>(mut a: [N; CLASSES], b: [N; CLASSES]) -> [N; CLASSES] {
    #[unroll]
    for class in 0..CLASSES {
        a[class] += b[class];
    }
    a
}

/// For one warp: writes the elements of `part` that it keeps to the `32 * items` places of `out` from `first` on, and counts them.
#[kernel]
fn pack<T: Element, U: Element, const CLASSES: usize>(
    (part, items): (Pull<T>, usize),
    classify: impl Fn(T) -> Option<(bool, U)>,
    (out, first): (Writer<U>, usize),
) -> [u32; CLASSES] {
    let held = part.resize(32 * items, part.first()).compute().in_registers();
    let counts = simt::lanes(|lane| {
        let (mut counts, lanes_below) = ([0u32; CLASSES], (1 << lane.index()) - 1);
        #[unroll]
        for n in 0..items {
            let at = 32 * n + lane.index();
            let kept = if at < part.len() { classify(held[at]) } else { None };
            let is_second = CLASSES > 1 && kept.is_some_and(|(is_second, _)| is_second);
            let mut place = 0;
            #[unroll]
            for class in 0..CLASSES {
                let votes = lane.ballot(kept.is_some() && is_second == (class == 1));
                let rank = counts[class] + (votes & lanes_below).count_ones();
                place = if class == 0 {
                    rank
                } else if is_second {
                    32 * items as u32 - 1 - rank
                } else {
                    place
                };
                counts[class] += votes.count_ones();
            }
            if let Some((_, value)) = kept {
                out.write(first + place as usize, value);
            }
        }
        counts
    });
    counts[0]
}

/// At the grid: keeps what `classify` gives, in order. Its `bool` chooses the second class, if there are two.
///
/// `write(class, start, part)` runs in a warp, and gets that class's elements from position `start` on. `finish` runs in one
/// warp, and gets the size of each class.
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
                if rest.len() >= part_len {
                    counts[warp] = pack((rest.resize(part_len, rest.first()), items), classify, to);
                } else if !rest.is_empty() {
                    counts[warp] = pack((rest.take(part_len), items), classify, to);
                }
            });
        });
        let packed = packed.compute().split_up(part_len);

        let starts = Pull::once(0u32).per_warp(|_| {
            let wide = |counts: [u32; CLASSES]| counts.map(|count| count as usize);
            let through = counts.pull().scan([0u32; CLASSES], |a, b| plus(a, b));
            let before = tile.look_back(wide(through.last()), [0usize; CLASSES], |a, b| plus(a, b));
            if tile.index() == tiles - 1 {
                finish(plus(before, wide(through.last())));
            }
            through.map(|through| plus(before, wide(through)))
        });
        packed.zip(starts.compute()).zip(counts.pull()).for_each_warp(|((part, ends), counts)| {
            #[unroll]
            for class in 0..CLASSES {
                let count = counts[class] as usize;
                // No position is past the end, and saying so shows that adding to one cannot overflow.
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

/// For one warp: writes `part` to `kept` from `start` on. It panics if that has too little room.
#[kernel]
pub fn place<T: Element>(part: Pull<T>, kept: Mutable<T>, start: usize) {
    if start + part.len() <= kept.len() {
        part.enumerate().for_each(|(i, x)| kept[start + i] = x);
    } else {
        assert!(part.is_empty(), "more elements are kept than the {} that there is room for", kept.len());
    }
}

/// [`compact`] with one class. The result is how many elements are kept.
#[kernel]
pub fn keep_some<T: Element, U: Element>(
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
