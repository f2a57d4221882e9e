//! Binary searches of a sorted vector, one query to a thread.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::written;

const THREADS: u32 = 256;

#[kernel]
fn bounds<T: Element + PartialOrd, const UPPER: bool>(sorted: Pull<T>, queries: Pull<T>) -> Push<usize> {
    queries.per_thread(|query| {
        sorted.partition_point(|&x| if UPPER { !precedes(query, x) } else { precedes(x, query) })
    })
}

/// For each query, how many elements of `sorted` are less than it. If `sorted` is not, the results are unspecified.
#[doc(alias = "searchsorted")]
pub fn lower_bound<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
) -> Result<CUDAVector<usize>> {
    written(queries.view().pool(), queries.len(), |out| lower_bound_into(sorted, queries, out))
}

/// Queues [`lower_bound`], into a vector as long as `queries`.
pub fn lower_bound_into<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = usize>,
) -> Result<()> {
    sorted.view().cuda().capture_once((), THREADS, bounds::<T, false>)?.launch((sorted, queries), out)
}

/// For each query, how many elements of `sorted` are less than it or equal. If `sorted` is not, the results are unspecified.
pub fn upper_bound<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
) -> Result<CUDAVector<usize>> {
    written(queries.view().pool(), queries.len(), |out| upper_bound_into(sorted, queries, out))
}

/// Queues [`upper_bound`], into a vector as long as `queries`.
pub fn upper_bound_into<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = usize>,
) -> Result<()> {
    sorted.view().cuda().capture_once((), THREADS, bounds::<T, true>)?.launch((sorted, queries), out)
}
