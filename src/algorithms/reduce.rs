//! Reduction of a vector to one value, in a single launch.
//!
//! The kernels are `Pull::grid_sum` and `Pull::grid_reduce`. Each block reduces its tiles to partial results,
//! and the last block to finish combines those.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{fingerprint, read_scalar};

pub(crate) const THREADS: u32 = 256;

#[kernel]
pub(crate) fn total<T: Num>(xs: Pull<T>) -> Push<T> {
    xs.grid_sum()
}

/// Returns the sum of `xs`, and waits for it. Integers wrap, a float sum has the same bits in every run, and
/// an empty input sums to zero.
pub fn sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<T> {
    read_scalar(xs.view().pool(), |out| sum_into(xs, out))
}

/// Queues [`sum`], into a vector of one element.
pub fn sum_into<T: Num>(xs: &impl Readable<Item = T>, out: &mut impl Writable<Item = T>) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, total::<T>)?.launch((xs,), out)
}

/// Combines the elements of `xs` in order with `op`, and waits for the result.
///
/// `op` must be associative, but need not be commutative. `identity` must leave any element unchanged.
pub fn reduce<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
) -> Result<T> {
    read_scalar(xs.view().pool(), |out| reduce_into(xs, identity, op, out))
}

/// Queues [`reduce`], into a vector of one element.
pub fn reduce_into<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    let key = fingerprint::<T, T, T>(THREADS, &op)?;
    let kernel = kernel_fn!(|xs: Pull<T>, identity: T| xs.grid_reduce(identity, op));
    xs.view().cuda().capture_once(key, THREADS, kernel)?.launch((xs, identity), out)
}
