//! Assigns offsets to an arena's vectors: largest first, each at the lowest offset that is free throughout
//! its live range.
//!
//! To find the occupied bytes without looking at every vector, they are kept in a segment tree over time.
//! Each node merges adjacent extents, so a thousand vectors that lie end to end cost one step of the search.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// A vector to place: its size, and the steps during which it is live.
#[derive(Debug)]
pub(super) struct Part {
    /// Rounded up to the alignment.
    pub bytes: usize,
    pub steps: Range<usize>,
}

/// A set of byte ranges that neither overlap nor touch, as a map from start to end.
#[derive(Clone, Default)]
struct Taken(BTreeMap<usize, usize>);

impl Taken {
    fn insert(&mut self, Range { mut start, mut end }: Range<usize>) {
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    /// Returns the end of the last range that overlaps `wanted`.
    fn obstacle(&self, wanted: Range<usize>) -> Option<usize> {
        self.0.range(..wanted.end).next_back().map(|(_, &end)| end).filter(|&end| end > wanted.start)
    }
}

/// A node of the segment tree, which covers an interval of time.
#[derive(Clone, Default)]
struct Node {
    /// The bytes of the vectors that are live throughout this interval, but not throughout the parent's.
    throughout: Taken,
    /// The bytes in `throughout`, and those of all descendants.
    within: Taken,
}

/// Appends to `met` the nodes under `node` that the time interval `span` overlaps, each with whether `span`
/// covers it. Does not descend below a covered node.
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

/// Returns the offset of each part.
pub(super) fn offsets(parts: &[Part]) -> Vec<usize> {
    // Two live ranges overlap exactly if both contain the start of some part, so only those times matter.
    let mut times: Vec<usize> = parts.iter().map(|part| part.steps.start).collect();
    times.sort_unstable();
    times.dedup();
    let leaves = times.len().next_power_of_two();
    let mut nodes = vec![Node::default(); 2 * leaves];

    let mut order: Vec<usize> = (0..parts.len()).filter(|&index| parts[index].bytes > 0).collect();
    order.sort_by_key(|&index| Reverse(parts[index].bytes));
    let (mut offsets, mut met) = (vec![0; parts.len()], Vec::new());
    for index in order {
        let Part { bytes, steps } = &parts[index];
        let rank = |step| times.partition_point(|&time| time < step);
        met.clear();
        visit(1, 0..leaves, &(rank(steps.start)..rank(steps.end)), &mut met);

        let beside = |&(node, is_inside): &(usize, bool)| match is_inside {
            true => &nodes[node].within,
            false => &nodes[node].throughout,
        };
        let mut at = 0;
        while let Some(end) = met.iter().filter_map(|node| beside(node).obstacle(at..at + bytes)).max() {
            at = end;
        }
        for &(node, is_inside) in &met {
            nodes[node].within.insert(at..at + bytes);
            if is_inside {
                nodes[node].throughout.insert(at..at + bytes);
            }
        }
        offsets[index] = at;
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A brute-force reference, which tries every offset against every part.
    fn plainly(parts: &[Part]) -> Vec<usize> {
        let overlap = |a: Range<usize>, b: Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|&index| Reverse(parts[index].bytes));
        let mut offsets = vec![0; parts.len()];
        for (placed, &index) in order.iter().enumerate() {
            let clashes = |at: usize, other: usize| {
                overlap(parts[index].steps.clone(), parts[other].steps.clone())
                    && overlap(
                        at..at + parts[index].bytes,
                        offsets[other]..offsets[other] + parts[other].bytes,
                    )
            };
            offsets[index] =
                (0..).find(|&at| !order[..placed].iter().any(|&other| clashes(at, other))).unwrap();
        }
        offsets
    }

    #[test]
    fn each_part_gets_the_lowest_gap() {
        let mut state = 1u64;
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        for count in 0..60 {
            let part = |_| {
                let (start, len) = (below(40), 1 + below(1 + count / 2));
                Part { bytes: below(6), steps: start..start + len }
            };
            let parts: Vec<Part> = (0..count).map(part).collect();
            assert_eq!(offsets(&parts), plainly(&parts), "{parts:?}");
        }
    }
}
