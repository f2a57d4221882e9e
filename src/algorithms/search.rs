//! Vectorised binary search: one launch, in which each thread searches the sorted vector for one query.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::with_new_vector;

const THREADS: u32 = 256;

#[kernel]
fn bounds<T: Element + PartialOrd, const UPPER: bool>(sorted: Pull<T>, queries: Pull<T>) -> Push<usize> {
    queries.per_thread(|query| {
        sorted.partition_point(|&x| if UPPER { !precedes(query, x) } else { precedes(x, query) })
    })
}

/// Returns, for each query, the number of elements of `sorted` that are less than it. If `sorted` is not in
/// ascending order, the results are unspecified.
#[doc(alias = "searchsorted")]
pub fn lower_bound<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
) -> Result<CUDAVector<usize>> {
    with_new_vector(queries.view().pool(), queries.len(), |out| lower_bound_into(sorted, queries, out))
}

/// Queues [`lower_bound`], into a vector as long as `queries`.
pub fn lower_bound_into<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = usize>,
) -> Result<()> {
    sorted.view().cuda().capture_once((), THREADS, bounds::<T, false>)?.launch((sorted, queries), out)
}

/// Returns, for each query, the number of elements of `sorted` that are less than or equal to it. If `sorted`
/// is not in ascending order, the results are unspecified.
pub fn upper_bound<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
) -> Result<CUDAVector<usize>> {
    with_new_vector(queries.view().pool(), queries.len(), |out| upper_bound_into(sorted, queries, out))
}

/// Queues [`upper_bound`], into a vector as long as `queries`.
pub fn upper_bound_into<T: Ordered>(
    sorted: &impl Readable<Item = T>,
    queries: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = usize>,
) -> Result<()> {
    sorted.view().cuda().capture_once((), THREADS, bounds::<T, true>)?.launch((sorted, queries), out)
}
