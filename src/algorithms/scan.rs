//! Scans, in one pass.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::{fingerprint, written};

pub(crate) const THREADS: u32 = 128;

#[kernel]
pub(crate) fn sums<T: Num, const INCLUSIVE: bool>(xs: Pull<T>) -> Push<T> {
    if INCLUSIVE {
        // Only -0.0 leaves every float as it is.
        xs.grid_scan(-0.0f32 as T, |a, b| a + b)
    } else {
        xs.grid_exclusive_scan(T::ZERO, |a, b| a + b)
    }
}

/// The sum of each element and all before it.
pub fn inclusive_sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    written(xs.view().pool(), xs.len(), |out| inclusive_sum_into(xs, out))
}

/// Queues [`inclusive_sum`], into a vector of the same length.
pub fn inclusive_sum_into<T: Num>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, sums::<T, true>)?.launch((xs,), out)
}

/// For each element, the sum of all before it.
pub fn exclusive_sum<T: Num>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    written(xs.view().pool(), xs.len(), |out| exclusive_sum_into(xs, out))
}

/// Queues [`exclusive_sum`], into a vector of the same length.
pub fn exclusive_sum_into<T: Num>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    xs.view().cuda().capture_once((), THREADS, sums::<T, false>)?.launch((xs,), out)
}

/// Each element combined, in order, with all before it. `op` and `identity` are as for [`reduce`](super::reduce).
pub fn scan<T: Element>(
    xs: &impl Readable<Item = T>,
    identity: T,
    op: impl Fn(T::Exp, T::Exp) -> T::Exp + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    written(xs.view().pool(), xs.len(), |out| scan_into(xs, identity, op, out))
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
