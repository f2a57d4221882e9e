//! Stable segmented merge sort, in at most three launches and a fill, whatever the segments' sizes.
//!
//! 1. [`find_edges`] checks the offsets, and finds the segment at each tile boundary.
//! 2. [`sort_tiles`] sorts the piece of each segment that lies in each tile. Segments within one tile are
//!    then done.
//! 3. [`merge_passes`] merges the pieces of the segments that span several tiles, by merge path. Each pass
//!    doubles the length of the sorted runs. The number of passes depends on the offsets, which the host does
//!    not read, so one launch runs them all.
//!
//! The passes alternate between the output and a scratch vector. So step 2 writes a segment that needs an odd
//! number of passes to the scratch, and every segment ends in the output.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::super::merge::tile::sort_segments;
use super::super::merge::{TILING, limit_registers, merge_range, split_at};
use super::super::{Tiling, wait_for_checks};
use super::{check_offsets, clamped};

/// The index in `words` of the number of merge passes that the longest segment needs.
const PASSES: usize = 0;
/// The index in `words` of the ticket counter for merge jobs.
const TAKEN: usize = 1;
/// The index in `words` of the number of finished merge jobs.
const DONE: usize = 2;

/// The segment that holds a given position. An element outside all segments counts as a segment of its own.
#[derive(Clone, Copy, Element)]
struct Segment {
    start: usize,
    end: usize,
    /// The number of offsets that are less than or equal to the position.
    rank: usize,
}

#[kernel]
impl Segment {
    /// Finds the segment that holds `position`, by binary search. Its rank must be in `low..=high`.
    fn around(position: usize, offsets: Pull<usize>, (low, high): (usize, usize)) -> Segment {
        // A caller that walks the segments usually wants the very next one, so that is tested first.
        let high = if offsets.get_or(low + 1, usize::MAX) > position { low + 1 } else { high };
        let rank = low + offsets.take(high).skip(low).partition_point(|&offset| offset <= position);
        if rank > 0 && rank < offsets.len() {
            // The clamps matter only for bad offsets. They keep the position inside, so that walks make
            // progress.
            Segment { start: offsets[rank - 1].min(position), end: offsets[rank].max(position + 1), rank }
        } else {
            Segment { start: position, end: position + 1, rank }
        }
    }

    /// Returns the number of merge passes that the segment needs: log2 of the number of tiles that it
    /// touches, rounded up.
    fn passes(self, tile: usize) -> u32 {
        usize::BITS - ((self.end - 1) / tile - self.start / tile).leading_zeros()
    }
}

/// Checks the offsets, and returns the segment that holds the first position of each tile, and of one tile
/// past the end.
#[kernel]
fn find_edges<I: Int>(offsets: Pull<I>, len: usize, tile: usize) -> Push<Segment> {
    let offsets = check_offsets(offsets, len);
    Pull::indices(len.div_ceil(tile) + 1)
        .per_thread(|t| Segment::around(t * tile, offsets, (0, offsets.len())))
}

/// Grid level: sorts the segments' pieces within each tile of `xs`. A piece goes to `scratch` if its segment
/// needs an odd number of merge passes, and otherwise to `sorted`.
#[kernel]
fn sort_tiles<T: Element + PartialOrd>(
    (xs, offsets, edges): (Pull<T>, Pull<usize>, Pull<Segment>),
    (sorted, scratch, words): (Mutable<T>, Mutable<T>, Mutable<usize>),
    items: usize,
) {
    assert!(xs.len() == sorted.len(), "there are {} elements, but room for {}", xs.len(), sorted.len());
    limit_registers::<T>();
    let tile = simt::threads() * items;
    xs.chunks(tile).enumerate().for_each_block(|(t, chunk)| {
        let (start, head, tail) = (t * tile, edges[t], edges[t + 1]);
        let local = |position: usize| position.saturating_sub(start).min(tile) as u32;
        // For each thread: the mask of its elements that start a segment, and the bounds of its first
        // element's segment.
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

        let scratch_until = if head.passes(tile) % 2 == 1 { local(head.end) } else { 0 };
        let scratch_from = if tail.passes(tile) % 2 == 1 { local(tail.start) } else { tile as u32 };
        result.take(chunk.len()).enumerate().for_each(|(i, x)| {
            if (i as u32) < scratch_until || i as u32 >= scratch_from {
                scratch[start + i] = x;
            } else {
                sorted[start + i] = x;
            }
        });
        if head.passes(tile) > 0 {
            words.atomic_max(PASSES, head.passes(tile) as usize);
        }
    });
}

/// Block level: writes the elements of `segment` that merge pass `pass` puts in tile `t`.
#[kernel]
fn merge_piece<T: Element + PartialOrd>(
    (segment, t, pass): (Segment, usize, u32),
    (sorted, scratch): (Mutable<T>, Mutable<T>),
    items: usize,
) {
    let (tile, less) = (simt::threads() * items, |a: T, b: T| precedes(a, b));
    let (from, to) =
        if (segment.passes(tile) - pass) % 2 == 1 { (scratch, sorted) } else { (sorted, scratch) };
    let boundary = |t: usize| (t * tile).max(segment.start).min(segment.end);
    // The first tile of the pair of runs that is merged into tile `t`.
    let pair = t - (t - segment.start / tile) % (2 << pass);
    let (low, middle, high) = (boundary(pair), boundary(pair + (1 << pass)), boundary(pair + (2 << pass)));
    let runs = (from.pull().take(middle).skip(low), from.pull().take(high).skip(middle));
    let splits = Pull::indices(2).per_thread(|n| split_at(runs, boundary(t + n) - low, less)).compute();
    let (start, count) = (boundary(t), boundary(t + 1) - boundary(t));
    let merged = merge_range(runs, (start - low, count), ((splits[0], splits[1]), items), less);
    merged.take(count).enumerate().for_each(|(i, x)| to[start + i] = x);
}

/// Grid level: runs all merge passes, from a work queue. A *job* is one pass over one tile.
///
/// Blocks take jobs in order by an atomic ticket, and start a job once every job of the earlier passes is
/// done. Those jobs have earlier tickets, so their blocks are already running, and the wait cannot deadlock.
/// The release fence and the acquire load make their stores visible.
#[kernel]
fn merge_passes<T: Element + PartialOrd>(
    edges: Pull<Segment>,
    (sorted, scratch, words): (Mutable<T>, Mutable<T>, Mutable<usize>),
    items: usize,
) {
    // Choosing between the two vectors needs more registers than `limit_registers` allows.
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
            // Only the segments at a tile's two boundaries can span several tiles, and they may be the same
            // one.
            for edge in t..t + 1 + (edges[t + 1].rank != edges[t].rank) as usize {
                let segment = edges[edge];
                if segment.start < (t + 1) * tile && pass < segment.passes(tile) {
                    merge_piece((segment, t, pass), (sorted, scratch), items);
                }
            }
            simt::fence(Release);
            words.atomic_add(DONE, 1);
        }
    });
}

/// Sorts each segment in place, stably. Elements outside all segments stay where they are.
///
/// `n + 1` offsets delimit `n` segments. The call waits until the offsets are checked, and then only queues
/// the sort. So offsets that decrease or pass the end of `xs` are an error that leaves `xs` unchanged.
pub fn segmented_sort<T: Ordered, I: Int>(
    xs: &mut impl Writable<Item = T>,
    offsets: &impl Readable<Item = I>,
) -> Result<()> {
    tiled(TILING, None, offsets.view(), xs.view_mut())
}

/// Queues [`segmented_sort`] of a copy of `xs`, into a vector of the same length. The kernel panics on a bad
/// offset.
pub fn segmented_sort_into<T: Ordered, I: Int>(
    xs: &impl Readable<Item = T>,
    offsets: &impl Readable<Item = I>,
    sorted: &mut impl Writable<Item = T>,
) -> Result<()> {
    tiled(TILING, Some(xs.view()), offsets.view(), sorted.view_mut())
}

/// Queues the sort from `input` to `output`, or in place if `input` is `None`.
fn tiled<T: Ordered, I: Int>(
    tiling: Tiling,
    input: Option<CUDASlice<'_, T>>,
    offsets: CUDASlice<'_, I>,
    mut output: CUDASliceMut<'_, T>,
) -> Result<()> {
    let (pool, cuda, items) =
        (output.pool().clone(), output.cuda().clone(), tiling.odd_items_of(device_size_of::<T>()));
    let (len, tile) = (input.map_or(output.len(), |xs| xs.len()), tiling.threads as usize * items);
    // `words` is zeroed by a fill and not by the first kernel. After a bad offset that kernel might leave it
    // unwritten, and the merge would then wait forever.
    let (mut edges, mut words) = (pool.unfilled(len.div_ceil(tile) + 1)?, pool.vector(DONE + 1)?);
    cuda.capture_once((), 128, find_edges::<I>)?.launch((offsets, len, tile), &mut edges)?;
    let mut scratch = pool.unfilled::<T>(if len > tile { len } else { 0 })?;

    if let Some(xs) = input {
        let sort = kernel_fn!(|xs: Pull<T>,
                               offsets: Pull<I>,
                               edges: Pull<Segment>,
                               sorted: Mutable<T>,
                               scratch: Mutable<T>,
                               words: Mutable<usize>| {
            sort_tiles((xs, clamped(offsets, xs.len()), edges), (sorted, scratch, words), items)
        });
        cuda.capture_once(items, tiling.threads, sort)?.exec((
            xs,
            offsets,
            &edges,
            &mut output,
            &mut scratch,
            &mut words,
        ))?;
    } else {
        edges = wait_for_checks(edges)?;
        let sort = kernel_fn!(|offsets: Pull<I>,
                               edges: Pull<Segment>,
                               xs: Mutable<T>,
                               scratch: Mutable<T>,
                               words: Mutable<usize>| {
            sort_tiles((xs.pull(), clamped(offsets, xs.len()), edges), (xs, scratch, words), items)
        });
        cuda.capture_once(items, tiling.threads, sort)?.exec((
            offsets,
            &edges,
            &mut output,
            &mut scratch,
            &mut words,
        ))?;
    }

    let merge =
        kernel_fn!(|edges: Pull<Segment>, sorted: Mutable<T>, scratch: Mutable<T>, words: Mutable<usize>| {
            merge_passes(edges, (sorted, scratch, words), items)
        });
    let merge = || cuda.capture_once(items, tiling.threads, merge);
    match len > tile {
        true => merge()?.exec((&edges, &mut output, &mut scratch, &mut words)),
        false if cuda.is_building_bundle() => merge().map(drop),
        false => Ok(()),
    }
}
