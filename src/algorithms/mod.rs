//! Parallel algorithms over whole vectors: reductions, scans, filters, sorts, histograms and matrix products.
//!
//! Each algorithm takes vectors or slices of any length and alignment, and has two forms. The plain form
//! allocates its result from the input's pool. The `_into` form writes to vectors that the caller provides,
//! and returns as soon as its work is queued.
//!
//! An operation that you pass, such as `op` or `keep`, is a `#[kernel]` function or a `kernel_fn!`. It is
//! recorded at every call, and compiled only if the recorded code is new. Indices and counts are `usize`, and
//! floats are ordered as by `total_cmp`.
//!
//! # Reading the source
//!
//! The algorithms use only Pitchstone's public API, so they also serve as examples of fast kernels. Each file
//! opens with its method and its launches. Start with `transpose.rs`, and go on to `histogram.rs`,
//! `compact.rs` and `matmul.rs`. These conventions hold throughout:
//!
//! - A *tile* is the part of the input that one block processes, and `items` is the number of elements of a
//!   tile that each thread takes. Both are known at capture.
//! - A helper's comment names the level at which it must be called: thread, warp, block or grid.
//! - An index is often clamped, as in `i.min(len - 1)`, although it is already in range. The compiler can
//!   then prove it in bounds, and a `min` is cheaper than the bounds check that it replaces.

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

/// The tuning parameters of an algorithm: its block size and tile size. Each algorithm has a default, and
/// `cargo xtask bench --sweep` tries others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiling {
    /// The number of threads in a block.
    pub threads: u32,
    /// The number of elements that each thread takes from a tile, for elements of four bytes.
    pub items: usize,
    /// The nanoseconds that a look-back sleeps between polls. `None` keeps the default of `simt::poll_delay`.
    pub delay: Option<u32>,
}

impl Tiling {
    pub const fn new(threads: u32, items: usize) -> Tiling {
        Tiling { threads, items, delay: None }
    }

    /// Returns the items per thread for elements of `bytes` bytes. Larger elements get proportionally fewer.
    pub fn items_of(self, bytes: usize) -> usize {
        (4 * self.items / bytes.max(4)).max(1)
    }

    /// Returns [`Tiling::items_of`], rounded up to an odd number. Use it when each thread reads consecutive
    /// elements from shared memory, since an odd stride between lanes avoids bank conflicts.
    pub fn odd_items_of(self, bytes: usize) -> usize {
        self.items_of(bytes) | 1
    }
}

/// Applies the tiling's poll delay, if it has one, to the look-backs of the kernel being captured.
#[kernel]
pub(crate) fn set_delay(#[comptime] tiling: Tiling) {
    if comptime!(tiling.delay.is_some()) {
        simt::poll_delay(comptime!(tiling.delay.unwrap_or(0)));
    }
}

/// Allocates `len` uninitialised elements in `pool`, and returns them after `write` has queued work that
/// writes them all.
fn with_new_vector<T: Element>(
    pool: &Pool,
    len: usize,
    write: impl FnOnce(&mut CUDAVector<T>) -> Result<()>,
) -> Result<CUDAVector<T>> {
    let mut out = pool.unfilled(len)?;
    write(&mut out)?;
    Ok(out)
}

/// Lets `write` queue work that writes a vector of one element, waits for it, and returns that element.
fn read_scalar<T: Element>(pool: &Pool, write: impl FnOnce(&mut CUDAVector<T>) -> Result<()>) -> Result<T> {
    Ok(with_new_vector(pool, 1, write)?.copy_out()?[0])
}

/// Waits for the launches that write `result`, so that a kernel's panic over bad input becomes the error of
/// this call and not of a later one.
fn wait_for_checks<T: Element>(result: CUDAVector<T>) -> Result<CUDAVector<T>> {
    if result.is_empty() {
        result.cuda().sync()?;
    } else {
        result.peek(..1)?;
    }
    Ok(result)
}

/// Records the caller's binary operation, to serve as the key of `capture_once`. The closure's type alone
/// would not identify the kernel, since captured variables and statics become constants.
pub(crate) fn fingerprint<A: Element, B: Element, R: Element>(
    threads: u32,
    op: &(impl Fn(A::Exp, B::Exp) -> R::Exp + Sync),
) -> Result<Fingerprint> {
    Fingerprint::of(threads, kernel_fn!(|a: A, b: B, out: Mutable<R>| out.update(|_, _| op(a, b))))
}
