//! Segmented reduction and segmented sort. Segment `i` is `xs[offsets[i]..offsets[i + 1]]`, as in a CSR
//! matrix.
//!
//! Both give each block an equal share of the elements, not of the segments, so the load is balanced whatever
//! the segments' sizes.

pub(crate) mod reduce;
pub(crate) mod sort;

use pitchstone::prelude::*;
pub use reduce::{segmented_reduce, segmented_reduce_into};
pub use sort::{segmented_sort, segmented_sort_into};

/// Grid level: panics unless the offsets are non-decreasing and within `0..=len`. Returns them [`clamped`],
/// because a kernel's threads may run on after a panic.
#[kernel]
fn check_offsets<I: Int>(offsets: Pull<I>, len: usize) -> Pull<usize> {
    offsets.enumerate().for_each(|(i, offset)| {
        assert!(offset >= I::ZERO, "offset {i} is negative");
        let (at, is_whole) = (offset as usize, offset as usize as I == offset);
        assert!(is_whole && at <= len, "offset {i} passes the end of the {len} elements");
        // If the previous offset is itself out of range, its own check reports that.
        let previous = offsets[i.saturating_sub(1)] as usize;
        assert!(
            previous <= at || previous > len,
            "the offsets fall: offset {i} is {at}, and the one before it is greater"
        );
    });
    clamped(offsets, len)
}

/// Returns a view of the offsets as `usize`s of at most `len`.
#[kernel]
fn clamped<I: Int>(offsets: Pull<I>, len: usize) -> Pull<usize> {
    offsets.map(|offset| (offset as usize).min(len))
}
