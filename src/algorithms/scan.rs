//! Prefix sums and scans, in a single pass with decoupled look-back (Merrill and Garland, 2016).
//!
//! The kernels are `Pull::grid_scan` and `Pull::grid_exclusive_scan`. A call is one fill, which clears the
//! tiles' status words, and one launch, which reads and writes each element once.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{fingerprint, with_new_vector};

pub(crate) const THREADS: u32 = 128;

#[kernel]
pub(crate) fn sums<T: Num, const INCLUSIVE: bool>(xs: Pull<T>) -> Push<T> {
    if INCLUSIVE {
        // The identity of float addition is -0.0, since `0.0 + -0.0` loses the sign. For integers it casts to
        // 0.
        xs.grid_scan(-0.0f32 as T, |a, b| a + b)
    } else {
        xs.grid_exclusive_scan(T::ZERO, |a, b| a + b)
    }
}

/// Returns the inclusive prefix sum: element `i` is the sum of `xs[..=i]`.
pub fn inclusive_sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    with_new_vector(xs.view().pool(), xs.len(), |out| inclusive_sum_into(xs, out))
}

/// Queues [`inclusive_sum`], into a vector of the same length.
pub fn inclusive_sum_into<T: Num>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, sums::<T, true>)?.launch((xs,), out)
}

/// Returns the exclusive prefix sum: element `i` is the sum of `xs[..i]`.
pub fn exclusive_sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    with_new_vector(xs.view().pool(), xs.len(), |out| exclusive_sum_into(xs, out))
}

/// Queues [`exclusive_sum`], into a vector of the same length.
pub fn exclusive_sum_into<T: Num>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, sums::<T, false>)?.launch((xs,), out)
}

/// Returns the inclusive scan: element `i` is `xs[..=i]`, combined in order with `op`. `op` must be
/// associative, and `identity` must leave any element unchanged.
pub fn scan<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    with_new_vector(xs.view().pool(), xs.len(), |out| scan_into(xs, identity, op, out))
}

/// Queues [`scan`], into a vector of the same length.
pub fn scan_into<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    let key = fingerprint::<T, T, T>(THREADS, &op)?;
    let kernel = kernel_fn!(|xs: Pull<T>, identity: T| xs.grid_scan(identity, op));
    xs.view().cuda().capture_once(key, THREADS, kernel)?.launch((xs, identity), out)
}
