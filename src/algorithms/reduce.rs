//! Reductions, in one launch.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{awaited, fingerprint};

pub(crate) const THREADS: u32 = 256;

#[kernel]
pub(crate) fn total<T: Num>(xs: Pull<T>) -> Push<T> {
    xs.grid_sum()
}

/// The sum. Integers wrap, a float sum repeats bit for bit, and the sum of nothing is zero.
pub fn sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<T> {
    awaited(xs.view().pool(), |out| sum_into(xs, out))
}

/// Queues [`sum`], into a vector of one element.
pub fn sum_into<T: Num>(xs: &impl Readable<Item = T>, out: &mut impl Writable<Item = T>) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, total::<T>)?.launch((xs,), out)
}

/// The elements combined in order. `op` must be associative, and `identity` must leave any element as it is.
pub fn reduce<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
) -> Result<T> {
    awaited(xs.view().pool(), |out| reduce_into(xs, identity, op, out))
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
