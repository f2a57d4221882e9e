//! Algorithms over the segments that a vector of offsets bounds. Work is shared out by elements and not by segments, so it is
//! balanced whatever their sizes.

pub(crate) mod reduce;
pub(crate) mod sort;

use pitchstone::prelude::*;
pub use reduce::{segmented_reduce, segmented_reduce_into};
pub use sort::{segmented_sort, segmented_sort_into};

/// At the grid: panics unless the offsets rise, and lie within `len` elements. It gives them cut to that range, so that what
/// follows is safe either way.
#[kernel]
fn check_offsets<I: Int>(offsets: Pull<I>, len: usize) -> Pull<usize> {
    offsets.enumerate().for_each(|(i, offset)| {
        assert!(offset >= I::ZERO, "offset {i} is negative");
        let (at, is_whole) = (offset as usize, offset as usize as I == offset);
        assert!(is_whole && at <= len, "offset {i} passes the end of the {len} elements");
        // A bad offset before it has its own message.
        let previous = offsets[i.saturating_sub(1)] as usize;
        assert!(
            previous <= at || previous > len,
            "the offsets fall: offset {i} is {at}, and the one before it is greater"
        );
    });
    clamped(offsets, len)
}

#[kernel]
fn clamped<I: Int>(offsets: Pull<I>, len: usize) -> Pull<usize> {
    offsets.map(|offset| (offset as usize).min(len))
}
