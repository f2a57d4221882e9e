//! Ready-made algorithms over whole vectors, written in the language itself.
//!
//! Each takes vectors or slices of any length and alignment. The plain form allocates its result from the input's
//! pool. The `_into` form writes to vectors of the caller's, and returns as soon as its work is queued.
//!
//! An operation is a `#[kernel]` function or a `kernel_fn!`. It is recorded at each call, but compiled only when it
//! records something new.

pub(crate) mod filter;
pub(crate) mod histogram;
pub(crate) mod matmul;
pub(crate) mod reduce;
pub(crate) mod scan;
pub(crate) mod sort;
pub(crate) mod transpose;

pub use filter::{filter, filter_into, filter_with, filter_with_into};
pub use histogram::{histogram, histogram_into};
pub use matmul::{matmul, matmul_into};
pub use reduce::{reduce, reduce_into, sum, sum_into};
pub use scan::{exclusive_sum, exclusive_sum_into, inclusive_sum, inclusive_sum_into, scan, scan_into};
pub use sort::{Key, sort, sort_into, sort_pairs, sort_pairs_into};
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
}

impl Tiling {
    /// How many elements of this size each thread takes.
    fn items_of(self, bytes: usize) -> usize {
        (4 * self.items / bytes.max(4)).max(1)
    }
}

/// A new vector beside `input`, all of which `write` writes.
fn written<T: Element, U: Element>(
    input: CUDASlice<'_, U>,
    len: usize,
    write: impl FnOnce(&mut CUDAVector<T>) -> Result<()>,
) -> Result<CUDAVector<T>> {
    let mut out = input.pool().unfilled(len)?;
    write(&mut out)?;
    Ok(out)
}

/// What a caller's operation does. Its type does not say, since it may hold constants.
fn fingerprint<A: Element, B: Element, R: Element>(
    threads: u32,
    op: &(impl Fn(A::Exp, B::Exp) -> R::Exp + Sync),
) -> Result<Fingerprint> {
    Fingerprint::of(threads, kernel_fn!(|a: A, b: B, out: Mutable<R>| out.update(|_, _| op(a, b))))
}
