//! The public sorts, all of which are stable.
//!
//! A sort by key is a onesweep radix sort: `radix` has its launches, and `kernels` its kernels. A sort by
//! comparison is the merge sort of the module `merge`.

mod closures;
mod kernels;
pub(crate) mod radix;

use std::cmp::Reverse;

pub use closures::{Comparison, KeyFunction};
use pitchstone::Result;
use pitchstone::order::Ordered;
use pitchstone::prelude::*;
use radix::{ByKey, PairsMut};

use super::even_bins::Binned;
use super::{fingerprint, merge, with_new_vector};

/// Any integer or float type. Each is [`Ordered`], so generic code with this bound can sort.
pub trait Key: Num + Binned + Element<Exp = Exp<Self>> {}

impl<T: Binned> Key for T {}

/// The key function of an ascending sort.
#[kernel]
pub(crate) fn itself<T: Element>(x: T) -> T {
    x
}

/// The key function of a descending sort.
#[kernel]
fn reversed<T: Element + PartialOrd>(x: T) -> Reverse<T> {
    Reverse(x)
}

/// Queues an ascending sort, in place. It borrows a temporary vector of the same size from the pool while it
/// runs.
pub fn sort<K: Ordered>(keys: &mut impl Writable<Item = K>) -> Result<()> {
    ByKey::new(itself::<K>).sort(None, keys.view_mut())
}

/// Queues [`sort`] of a copy of `keys`, into a vector of the same length.
pub fn sort_into<K: Ordered>(
    keys: &impl Readable<Item = K>,
    sorted: &mut impl Writable<Item = K>,
) -> Result<()> {
    ByKey::new(itself::<K>).sort(Some(keys.view()), sorted.view_mut())
}

/// Queues a [`sort`] of `keys` in which each value moves with its key. Values with equal keys keep their
/// order.
pub fn sort_pairs<K: Ordered, V: Element>(
    keys: &mut impl Writable<Item = K>,
    values: &mut impl Writable<Item = V>,
) -> Result<()> {
    ByKey::new(itself::<K>).sort_pairs(None, (keys.view_mut(), values.view_mut()))
}

/// Queues [`sort_pairs`] of copies of `keys` and `values`, into vectors of the same length.
pub fn sort_pairs_into<K: Ordered, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    sorted_keys: &mut impl Writable<Item = K>,
    sorted_values: &mut impl Writable<Item = V>,
) -> Result<()> {
    let sorted = (sorted_keys.view_mut(), sorted_values.view_mut());
    ByKey::new(itself::<K>).sort_pairs(Some((keys.view(), values.view())), sorted)
}

/// Queues a [`sort`] from the greatest element to the least.
pub fn sort_descending<K: Ordered>(keys: &mut impl Writable<Item = K>) -> Result<()> {
    ByKey::new(reversed::<K>).sort(None, keys.view_mut())
}

/// Queues [`sort_descending`] of a copy of `keys`, into a vector of the same length.
pub fn sort_descending_into<K: Ordered>(
    keys: &impl Readable<Item = K>,
    sorted: &mut impl Writable<Item = K>,
) -> Result<()> {
    ByKey::new(reversed::<K>).sort(Some(keys.view()), sorted.view_mut())
}

/// Queues [`sort_pairs`] from the greatest key to the least.
pub(super) fn sort_pairs_descending<K: Ordered, V: Element>(pairs: PairsMut<'_, K, V>) -> Result<()> {
    ByKey::new(reversed::<K>).sort_pairs(None, pairs)
}

/// Queues a radix sort by a user's key function, from `input` to `output`, or in place if `input` is `None`.
fn by_key<T: Element, Form, F: KeyFunction<T, Form>>(
    function: F,
    input: Option<CUDASlice<'_, T>>,
    output: CUDASliceMut<'_, T>,
) -> Result<()> {
    let key = move |x: T::Exp| function.key(x);
    let record = kernel_fn!(|xs: Pull<T>| xs.map(key).push());
    ByKey { key, id: Some(Fingerprint::of(radix::TILING.threads, record)?), tiling: None }.sort(input, output)
}

/// Queues a stable [`sort`] by the key that `key` returns: a number, a tuple of numbers, or any other
/// [`Ordered`] element. The sort makes one pass for each byte of the key, and computes the key again in each
/// pass.
pub fn sort_by_key<T: Element, Form>(
    xs: &mut impl Writable<Item = T>,
    key: impl KeyFunction<T, Form>,
) -> Result<()> {
    by_key(key, None, xs.view_mut())
}

/// Queues [`sort_by_key`] of a copy of `xs`, into a vector of the same length.
pub fn sort_by_key_into<T: Element, Form>(
    xs: &impl Readable<Item = T>,
    key: impl KeyFunction<T, Form>,
    sorted: &mut impl Writable<Item = T>,
) -> Result<()> {
    by_key(key, Some(xs.view()), sorted.view_mut())
}

/// Queues a merge sort by a user's comparison, from `input` to `output`, or in place if `input` is `None`.
fn by_comparison<T: Element, Form>(
    compare: impl Comparison<T, Form>,
    input: Option<CUDASlice<'_, T>>,
    output: CUDASliceMut<'_, T>,
) -> Result<()> {
    let less = move |a: T::Exp, b: T::Exp| compare.is_less(a, b);
    merge::sort(
        merge::TILING,
        (less, fingerprint::<T, T, bool>(merge::TILING.threads, &less)?),
        input,
        output,
    )
}

/// Queues a stable [`sort`] by `compare`, which returns an `Ordering`. If `compare` is not a total order, the
/// resulting values are unspecified.
#[doc(alias = "merge_sort")]
pub fn sort_by<T: Element, Form>(
    xs: &mut impl Writable<Item = T>,
    compare: impl Comparison<T, Form>,
) -> Result<()> {
    by_comparison(compare, None, xs.view_mut())
}

/// Queues [`sort_by`] of a copy of `xs`, into a vector of the same length.
pub fn sort_by_into<T: Element, Form>(
    xs: &impl Readable<Item = T>,
    compare: impl Comparison<T, Form>,
    sorted: &mut impl Writable<Item = T>,
) -> Result<()> {
    by_comparison(compare, Some(xs.view()), sorted.view_mut())
}

/// Returns the indices of `xs` in the order in which a stable [`sort`] would put its elements.
pub fn argsort<K: Ordered>(xs: &impl Readable<Item = K>) -> Result<CUDAVector<usize>> {
    with_new_vector(xs.view().pool(), xs.len(), |indices| argsort_into(xs, indices))
}

/// Queues [`argsort`], into a vector of the same length.
pub fn argsort_into<K: Ordered>(
    xs: &impl Readable<Item = K>,
    indices: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (mut keys, unsorted) = (xs.view().pool().unfilled(xs.len())?, iota(xs.view())?);
    sort_pairs_into(xs, &unsorted, &mut keys, indices)
}

/// Returns the indices `0..xs.len()`, in a new vector from the pool of `xs`.
pub(super) fn iota<T: Element>(xs: CUDASlice<'_, T>) -> Result<CUDAVector<usize>> {
    let count = xs.cuda().capture_once((), 256, kernel_fn!(|len: usize| Pull::indices(len).push()))?;
    with_new_vector(xs.pool(), xs.len(), |indices| count.launch((xs.len(),), indices))
}
