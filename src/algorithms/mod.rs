//! Ready-made algorithms over whole vectors, written in the language itself.
//!
//! Each takes vectors or slices of any length and alignment. The plain form allocates its result from the input's
//! pool. The `_into` form writes to vectors of the caller's, and returns as soon as its work is queued.
//!
//! An operation is a `#[kernel]` function or a `kernel_fn!`. It is recorded at each call, but compiled only when it
//! records something new. Indices and counts are `usize`, and floats are ordered as by `total_cmp`.

pub(crate) mod attention;
pub(crate) mod compact;
mod even_bins;
pub(crate) mod extremes;
pub(crate) mod filter;
pub(crate) mod gemm;
pub(crate) mod histogram;
pub(crate) mod matmul;
pub(crate) mod merge;
pub(crate) mod reduce;
pub(crate) mod runs;
pub(crate) mod scan;
mod search;
pub(crate) mod segments;
pub(crate) mod sort;
pub(crate) mod tensor;
mod tiles;
mod top_k;
pub(crate) mod transpose;

pub use attention::Attention;
pub use even_bins::{histogram_even, histogram_even_into};
pub use extremes::{argmax, argmax_into, argmin, argmin_into};
pub use filter::{
    filter, filter_into, filter_with, filter_with_into, partition, partition_into, select, select_into,
};
pub use gemm::Gemm;
pub use histogram::{histogram, histogram_into};
pub use matmul::{matmul, matmul_into};
pub use merge::{merge, merge_into};
pub use reduce::{reduce, reduce_into, sum, sum_into};
pub use runs::{
    reduce_by_key, reduce_by_key_into, run_lengths, run_lengths_into, scan_by_key, scan_by_key_into, unique,
    unique_into,
};
pub use scan::{exclusive_sum, exclusive_sum_into, inclusive_sum, inclusive_sum_into, scan, scan_into};
pub use search::{lower_bound, lower_bound_into, upper_bound, upper_bound_into};
pub use segments::{segmented_reduce, segmented_reduce_into, segmented_sort, segmented_sort_into};
pub use sort::{
    Comparison, Key, KeyFunction, argsort, argsort_into, sort, sort_by, sort_by_into, sort_by_key,
    sort_by_key_into, sort_descending, sort_descending_into, sort_into, sort_pairs, sort_pairs_into,
};
pub use top_k::{top_k, top_k_into};
pub use transpose::{transpose, transpose_into};

use pitchstone::Result;
use pitchstone::prelude::*;

/// How an algorithm cuts up its input. The benchmark's sweep tries others than the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// In each block.
    pub threads: u32,
    /// How many elements of four bytes each thread takes of a tile.
    pub items: usize,
    /// The nanoseconds between the polls of a look-back, unless they are the language's default.
    pub delay: Option<u32>,
}

impl Tiling {
    pub const fn new(threads: u32, items: usize) -> Tiling {
        Tiling { threads, items, delay: None }
    }

    /// How many elements of this size each thread takes.
    pub fn items_of(self, bytes: usize) -> usize {
        (4 * self.items / bytes.max(4)).max(1)
    }

    /// [`Tiling::items_of`] for threads that take neighbours from shared memory, where an odd number avoids bank conflicts.
    pub fn odd_items_of(self, bytes: usize) -> usize {
        self.items_of(bytes) | 1
    }
}

/// Gives the kernel's look-backs the tiling's delay.
#[kernel]
pub(crate) fn set_delay(#[comptime] tiling: Tiling) {
    if comptime!(tiling.delay.is_some()) {
        simt::poll_delay(comptime!(tiling.delay.unwrap_or(0)));
    }
}

/// A new vector in `pool`, all of which `write` writes.
fn written<T: Element>(
    pool: &Pool,
    len: usize,
    write: impl FnOnce(&mut CUDAVector<T>) -> Result<()>,
) -> Result<CUDAVector<T>> {
    let mut out = pool.unfilled(len)?;
    write(&mut out)?;
    Ok(out)
}

/// The one element that `write` writes. It waits for that.
fn awaited<T: Element>(pool: &Pool, write: impl FnOnce(&mut CUDAVector<T>) -> Result<()>) -> Result<T> {
    Ok(written(pool, 1, write)?.copy_out()?[0])
}

/// Waits for a result, so that a panic over bad input is this call's error.
fn checked<T: Element>(result: CUDAVector<T>) -> Result<CUDAVector<T>> {
    if result.is_empty() {
        result.cuda().sync()?;
    } else {
        result.peek(..1)?;
    }
    Ok(result)
}

/// What a caller's operation does. Its type does not say, since it may hold constants or read a static.
pub(crate) fn fingerprint<A: Element, B: Element, R: Element>(
    threads: u32,
    op: &(impl Fn(A::Exp, B::Exp) -> R::Exp + Sync),
) -> Result<Fingerprint> {
    Fingerprint::of(threads, kernel_fn!(|a: A, b: B, out: Mutable<R>| out.update(|_, _| op(a, b))))
}
