//! Places buffers in one stretch of memory, so that buffers which are never live at the same time can share bytes.
//!
//! This is first-fit allocation over live ranges. The compiler uses it for a kernel's shared memory, and the runtime
//! for the vectors of an `Arena`. Buffers are placed one by one, each at the lowest offset where it overlaps no
//! placed buffer whose live range meets its own:
//!
//! ```text
//! buffer  bytes  live   offset
//! a       64     0..2   0
//! b       32     1..4   64      live together with a
//! c       48     2..5   0       live together with b only, so it reuses the bytes of a
//! ```
//!
//! Comparing each buffer with every other would take quadratic time. So the occupied bytes are kept in a segment tree
//! over time, and each node merges byte ranges that touch. A thousand buffers that lie end to end then cost one step
//! of a search.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// A buffer to place.
#[derive(Clone, Debug)]
pub struct Interval {
    /// The buffer's size. If every size is a multiple of some alignment, so is every offset.
    pub bytes: u64,
    /// The times during which the buffer must keep its contents. This must not be empty.
    pub live: Range<usize>,
}

/// The order in which [`first_fit`] places buffers. Equal ones keep the order in which they are given.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// By falling size, which usually packs tighter.
    LargestFirst,
    /// By the start of the live range, as a stack or a linear-scan register allocator would.
    EarliestFirst,
}

impl Order {
    /// Returns the positions of `intervals` in this order.
    fn sort(self, intervals: &[Interval]) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..intervals.len()).collect();
        match self {
            Order::LargestFirst => positions.sort_by_key(|&at| Reverse(intervals[at].bytes)),
            Order::EarliestFirst => positions.sort_by_key(|&at| intervals[at].live.start),
        }
        positions
    }
}

/// Where [`first_fit`] put the buffers.
#[derive(Debug, PartialEq, Eq)]
pub struct Placement {
    /// The offset of each buffer, in the order in which they were given.
    pub offsets: Vec<u64>,
    /// The bytes that all of them need.
    pub size: u64,
}

/// A set of bytes, as a map from the start of each range to its end. The ranges neither overlap nor touch.
#[derive(Clone, Default)]
struct Occupied(BTreeMap<u64, u64>);

impl Occupied {
    fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    /// Returns the end of the last range that overlaps `wanted`, if any does.
    fn last_overlap(&self, wanted: Range<u64>) -> Option<u64> {
        self.0.range(..wanted.end).next_back().map(|(_, &end)| end).filter(|&end| end > wanted.start)
    }
}

/// A node of the segment tree, which stands for a span of time. The children of node `n` are `2n` and `2n + 1`.
#[derive(Clone, Default)]
struct Node {
    /// The bytes of the buffers that are live for this node's whole span, but not for its parent's.
    throughout: Occupied,
    /// The union of `throughout` for this node and for all its descendants.
    within: Occupied,
}

/// Adds to `met` the nodes that a query for `span` visits, starting at `node`, whose own span is `covered`. Each comes
/// with whether it lies wholly inside `span`, in which case its children are not visited.
fn visit(node: usize, covered: Range<usize>, span: &Range<usize>, met: &mut Vec<(usize, bool)>) {
    if covered.end <= span.start || span.end <= covered.start {
        return;
    }
    let is_inside = span.start <= covered.start && covered.end <= span.end;
    met.push((node, is_inside));
    if !is_inside {
        let middle = covered.start.midpoint(covered.end);
        visit(2 * node, covered.start..middle, span, met);
        visit(2 * node + 1, middle..covered.end, span, met);
    }
}

/// Gives each buffer the lowest offset that the buffers placed before it leave free during its live range.
pub fn first_fit(intervals: &[Interval], order: Order) -> Placement {
    // Two live ranges meet exactly if one holds the start of the other, so the tree needs only the starts as leaves.
    let mut times: Vec<usize> = intervals.iter().map(|interval| interval.live.start).collect();
    times.sort_unstable();
    times.dedup();
    let leaves = times.len().next_power_of_two();
    let mut nodes = vec![Node::default(); 2 * leaves];

    let (mut placement, mut met) = (Placement { offsets: vec![0; intervals.len()], size: 0 }, Vec::new());
    for index in order.sort(intervals).into_iter().filter(|&index| intervals[index].bytes > 0) {
        let Interval { bytes, live } = &intervals[index];
        let leaf = |time| times.partition_point(|&start| start < time);
        met.clear();
        visit(1, 0..leaves, &(leaf(live.start)..leaf(live.end)), &mut met);

        let occupied = |&(node, is_inside): &(usize, bool)| match is_inside {
            true => &nodes[node].within,
            false => &nodes[node].throughout,
        };
        let mut at = 0;
        while let Some(end) = met.iter().filter_map(|node| occupied(node).last_overlap(at..at + bytes)).max()
        {
            at = end;
        }
        for &(node, is_inside) in &met {
            nodes[node].within.insert(at..at + bytes);
            if is_inside {
                nodes[node].throughout.insert(at..at + bytes);
            }
        }
        placement.offsets[index] = at;
        placement.size = placement.size.max(at + bytes);
    }
    placement
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn overlap<T: Ord>(a: Range<T>, b: Range<T>) -> bool {
        a.start.max(b.start) < a.end.min(b.end)
    }

    /// First fit by its definition, which tries every offset against every placed buffer.
    fn by_definition(intervals: &[Interval], order: Order) -> Placement {
        let (order, mut offsets) = (order.sort(intervals), vec![0; intervals.len()]);
        for (placed, &index) in order.iter().enumerate() {
            let this = &intervals[index];
            let clashes = |at: u64, other: usize| {
                overlap(this.live.clone(), intervals[other].live.clone())
                    && overlap(at..at + this.bytes, offsets[other]..offsets[other] + intervals[other].bytes)
            };
            offsets[index] =
                (0..).find(|&at| !order[..placed].iter().any(|&other| clashes(at, other))).unwrap();
        }
        let size = offsets.iter().zip(intervals).map(|(offset, it)| offset + it.bytes).max().unwrap_or(0);
        Placement { offsets, size }
    }

    #[test]
    fn the_example_in_the_modules_comment_holds() {
        let intervals = [(64, 0..2), (32, 1..4), (48, 2..5)].map(|(bytes, live)| Interval { bytes, live });
        assert_eq!(
            first_fit(&intervals, Order::EarliestFirst),
            Placement { offsets: vec![0, 64, 0], size: 96 }
        );
    }

    #[test]
    fn each_buffer_gets_the_lowest_gap() {
        let mut random = StdRng::seed_from_u64(1);
        for count in 0..60 {
            let interval = |_| {
                let (start, len) = (random.random_range(0..40), random.random_range(1..=1 + count / 2));
                Interval { bytes: random.random_range(0..6), live: start..start + len }
            };
            let intervals: Vec<Interval> = (0..count).map(interval).collect();
            for order in [Order::LargestFirst, Order::EarliestFirst] {
                assert_eq!(first_fit(&intervals, order), by_definition(&intervals, order), "{intervals:?}");
            }
        }
    }
}
