//! A stable sort of each segment, in three launches and a fill, whatever the segments' sizes.
//!
//! The first launch checks the offsets, and finds the segment at the start of each tile. The second sorts all that lies in each
//! tile. The third merges the pieces of the segments that span several tiles, in passes that each double the sorted runs. Those go to and
//! fro between the vector and a spare one, so a segment with an odd number of passes starts in the spare.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::super::merge::tile::sort_segments;
use super::super::merge::{TILING, limit_registers, merge_part, split_at};
use super::super::{Tiling, checked};
use super::{check_offsets, clamped};

/// The words that the merging blocks share: the passes of the longest segment, the jobs that have been taken, and those that are done.
const PASSES: usize = 0;
const TAKEN: usize = 1;
const DONE: usize = 2;

/// The segment that holds some position. An element outside all segments is one of its own.
#[derive(Clone, Copy, Element)]
struct Segment {
    start: usize,
    end: usize,
    /// How many offsets are not beyond that position.
    rank: usize,
}

#[kernel]
impl Segment {
    /// The segment of a position whose rank is known to lie between `low` and `high`.
    fn around(position: usize, offsets: Pull<usize>, (low, high): (usize, usize)) -> Segment {
        // The next segment is usually the one, unless it is empty.
        let high = if offsets.get_or(low + 1, usize::MAX) > position { low + 1 } else { high };
        let rank = low + offsets.take(high).skip(low).partition_point(|&offset| offset <= position);
        if rank > 0 && rank < offsets.len() {
            // Only bad offsets could put the position outside.
            Segment { start: offsets[rank - 1].min(position), end: offsets[rank].max(position + 1), rank }
        } else {
            Segment { start: position, end: position + 1, rank }
        }
    }

    /// How many passes merge its pieces.
    fn passes(self, tile: usize) -> u32 {
        usize::BITS - ((self.end - 1) / tile - self.start / tile).leading_zeros()
    }
}

/// The segment at each edge of a tile.
#[kernel]
fn find_edges<I: Int>(offsets: Pull<I>, len: usize, tile: usize) -> Push<Segment> {
    let offsets = check_offsets(offsets, len);
    Pull::indices(len.div_ceil(tile) + 1)
        .per_thread(|t| Segment::around(t * tile, offsets, (0, offsets.len())))
}

/// Sorts each tile of `xs`. The result goes to `sorted`, but for pieces that start in `spare`.
#[kernel]
fn sort_tiles<T: Element + PartialOrd>(
    (xs, offsets, edges): (Pull<T>, Pull<usize>, Pull<Segment>),
    (sorted, spare, words): (Mutable<T>, Mutable<T>, Mutable<usize>),
    items: usize,
) {
    assert!(xs.len() == sorted.len(), "there are {} elements, but room for {}", xs.len(), sorted.len());
    limit_registers::<T>();
    let tile = simt::threads() * items;
    xs.chunks(tile).enumerate().for_each_block(|(t, chunk)| {
        let (start, head, tail) = (t * tile, edges[t], edges[t + 1]);
        let local = |position: usize| position.saturating_sub(start).min(tile) as u32;
        let found = Pull::indices(simt::threads()).per_thread(|thread| {
            let (first, ranks) = (start + thread * items, (head.rank, tail.rank));
            let own = Segment::around(first, offsets, ranks);
            let (mut heads, mut next) = (0u32, own);
            while next.end < first + items {
                heads |= 1 << (next.end - first);
                next = Segment::around(next.end, offsets, (next.rank, tail.rank));
            }
            (heads, (local(own.start), local(own.end)))
        });
        let found = found.compute();
        let (heads, segment) = (|thread: usize| found[thread].0, |thread: usize| found[thread].1);
        let result = sort_segments((chunk, items), heads, segment, |a: T, b: T| precedes(a, b));

        let spare_until = if head.passes(tile) % 2 == 1 { local(head.end) } else { 0 };
        let spare_from = if tail.passes(tile) % 2 == 1 { local(tail.start) } else { tile as u32 };
        result.take(chunk.len()).enumerate().for_each(|(i, x)| {
            if (i as u32) < spare_until || i as u32 >= spare_from {
                spare[start + i] = x;
            } else {
                sorted[start + i] = x;
            }
        });
        if head.passes(tile) > 0 {
            words.atomic_max(PASSES, head.passes(tile) as usize);
        }
    });
}

/// For a block: what one pass writes of `segment` to tile `t`.
#[kernel]
fn merge_piece<T: Element + PartialOrd>(
    (segment, t, pass): (Segment, usize, u32),
    (sorted, spare): (Mutable<T>, Mutable<T>),
    items: usize,
) {
    let (tile, less) = (simt::threads() * items, |a: T, b: T| precedes(a, b));
    let (from, to) = if (segment.passes(tile) - pass) % 2 == 1 { (spare, sorted) } else { (sorted, spare) };
    let cut = |t: usize| (t * tile).max(segment.start).min(segment.end);
    let pair = t - (t - segment.start / tile) % (2 << pass);
    let (low, middle, high) = (cut(pair), cut(pair + (1 << pass)), cut(pair + (2 << pass)));
    let runs = (from.pull().take(middle).skip(low), from.pull().take(high).skip(middle));
    let splits = Pull::indices(2).per_thread(|n| split_at(runs, cut(t + n) - low, less)).compute();
    let (start, count) = (cut(t), cut(t + 1) - cut(t));
    let merged = merge_part(runs, (start - low, count), ((splits[0], splits[1]), items), less);
    merged.take(count).enumerate().for_each(|(i, x)| to[start + i] = x);
}

/// Runs every pass. A job is one pass over one tile. Blocks take jobs in order, and start one when all earlier passes are done.
#[kernel]
fn merge_passes<T: Element + PartialOrd>(
    edges: Pull<Segment>,
    (sorted, spare, words): (Mutable<T>, Mutable<T>, Mutable<usize>),
    items: usize,
) {
    // Choosing between the two vectors takes more registers than a plain merge has.
    simt::min_blocks(2);
    let (tile, tiles) = (simt::threads() * items, sorted.len().div_ceil(simt::threads() * items).max(1));
    Pull::indices(tiles).for_each_block(|_| {
        let jobs = words.atomic_load(PASSES, Relaxed) * tiles;
        loop {
            let job = words.atomic_add(TAKEN, 1);
            if job >= jobs {
                break;
            }
            let (pass, t) = ((job / tiles) as u32, job % tiles);
            while words.atomic_load(DONE, Acquire) < job - t {}
            // A tile has pieces of at most two such segments, one at each edge.
            for edge in t..t + 1 + (edges[t + 1].rank != edges[t].rank) as usize {
                let segment = edges[edge];
                if segment.start < (t + 1) * tile && pass < segment.passes(tile) {
                    merge_piece((segment, t, pass), (sorted, spare), items);
                }
            }
            simt::fence(Release);
            words.atomic_add(DONE, 1);
        }
    });
}

/// Sorts each segment in place, stably. Elements outside all segments stay where they are.
///
/// `n + 1` offsets bound `n` segments. It waits until they are checked, and only queues the sort. So offsets that fall or pass the
/// end are an error that leaves `xs` as it was.
pub fn segmented_sort<T: Ordered, I: Int>(
    xs: &mut impl Writable<Item = T>,
    offsets: &impl Readable<Item = I>,
) -> Result<()> {
    tiled(TILING, None, offsets.view(), xs.view_mut())
}

/// Queues [`segmented_sort`] of a copy of `xs`, into a vector of the same length. The kernel panics on a bad offset.
pub fn segmented_sort_into<T: Ordered, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    sorted: &mut impl Writable<Item = T>,
) -> Result<()> {
    tiled(TILING, Some(xs.view()), offsets.view(), sorted.view_mut())
}

/// Sorts `input`, or with none what `output` holds.
fn tiled<T: Ordered, I: Int>(
    tiling: Tiling,
    input: Option<CUDASlice<'_, T>>,
    offsets: CUDASlice<'_, I>,
    mut output: CUDASliceMut<'_, T>,
) -> Result<()> {
    let (pool, cuda, items) =
        (output.pool().clone(), output.cuda().clone(), tiling.odd_items_of(device_size_of::<T>()));
    let (len, tile) = (input.map_or(output.len(), |xs| xs.len()), tiling.threads as usize * items);
    // The words have a fill of their own, since after a bad offset a kernel might leave them unwritten, and the merge would hang.
    let (mut edges, mut words) = (pool.unfilled(len.div_ceil(tile) + 1)?, pool.vector(DONE + 1)?);
    cuda.capture_once((), 128, find_edges::<I>)?.launch((offsets, len, tile), &mut edges)?;
    let mut spare = pool.unfilled::<T>(if len > tile { len } else { 0 })?;

    if let Some(xs) = input {
        let sort = kernel_fn!(|xs: Pull<T>,
                               offsets: Pull<I>,
                               edges: Pull<Segment>,
                               sorted: Mutable<T>,
                               spare: Mutable<T>,
                               words: Mutable<usize>| {
            sort_tiles((xs, clamped(offsets, xs.len()), edges), (sorted, spare, words), items)
        });
        cuda.capture_once(items, tiling.threads, sort)?.exec((
            xs,
            offsets,
            &edges,
            &mut output,
            &mut spare,
            &mut words,
        ))?;
    } else {
        edges = checked(edges)?;
        let sort = kernel_fn!(|offsets: Pull<I>,
                               edges: Pull<Segment>,
                               xs: Mutable<T>,
                               spare: Mutable<T>,
                               words: Mutable<usize>| {
            sort_tiles((xs.pull(), clamped(offsets, xs.len()), edges), (xs, spare, words), items)
        });
        cuda.capture_once(items, tiling.threads, sort)?.exec((
            offsets,
            &edges,
            &mut output,
            &mut spare,
            &mut words,
        ))?;
    }
    if len <= tile {
        return Ok(());
    }
    let merge =
        kernel_fn!(|edges: Pull<Segment>, sorted: Mutable<T>, spare: Mutable<T>, words: Mutable<usize>| {
            merge_passes(edges, (sorted, spare, words), items)
        });
    cuda.capture_once(items, tiling.threads, merge)?.exec((&edges, &mut output, &mut spare, &mut words))
}
