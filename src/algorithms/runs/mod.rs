//! `unique`, run-length encoding, reduce-by-key and scan-by-key, over runs of adjacent keys that are equal by
//! `==`.
//!
//! Each is a single-pass segmented scan, which the module `kernels` explains: one fill, which clears the
//! look-back's status words, and one launch. `unique` is a reduce-by-key with `()` as its values, and
//! `run_lengths` one with ones.

pub(crate) mod kernels;

use kernels::{reduce_runs, scan_runs};
use pitchstone::Result;
use pitchstone::order::Equatable;
use pitchstone::prelude::*;

use super::{Tiling, fingerprint, read_scalar, set_delay, with_new_vector};

pub(crate) const TILING: Tiling = Tiling::new(256, 38);

/// Returns the pairs per thread. More than 23 would spill from registers, together with their head flags.
pub(crate) fn items<K: Element, V: Element>(tiling: Tiling) -> usize {
    tiling.odd_items_of(device_size_of::<K>() + device_size_of::<V>()).min(23)
}

/// Zips keys with values, and panics if their lengths differ.
#[kernel]
fn paired<K: Element, V: Element>(keys: Pull<K>, values: Pull<V>) -> Pull<(K, V)> {
    assert!(keys.len() == values.len(), "there are {} keys, but {} values", keys.len(), values.len());
    keys.zip(values)
}

/// Allocates outputs for the worst case of one run per key, and calls `queue(firsts, totals, count)`. Then
/// waits for the count, and truncates the outputs to it.
fn collect_runs<K: Element, V: Element>(
    keys: CUDASlice<'_, K>,
    queue: impl FnOnce(&mut CUDAVector<K>, &mut CUDAVector<V>, &mut CUDAVector<usize>) -> Result<()>,
) -> Result<(CUDAVector<K>, CUDAVector<V>)> {
    let (mut firsts, mut totals) = (keys.pool().unfilled(keys.len())?, keys.pool().unfilled(keys.len())?);
    let runs = read_scalar(keys.pool(), |count| queue(&mut firsts, &mut totals, count))?;
    firsts.truncate(runs);
    totals.truncate(runs);
    Ok((firsts, totals))
}

/// Returns the first element of each run of equal elements, like `Vec::dedup`. The call waits, to learn their
/// number.
#[doc(alias = "dedup")]
pub fn unique<T: Equatable>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    Ok(collect_runs::<T, ()>(xs.view(), |firsts, _, count| unique_into(xs, firsts, count))?.0)
}

/// Queues [`unique`]. It writes the elements to the start of `firsts`, and their number to `count`, which has
/// one element. The kernel panics if `firsts` is too short.
pub fn unique_into<T: Equatable>(
    xs: &impl Readable<Item = T>,
    firsts: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, items) = (xs.view(), items::<T, ()>(TILING));
    let unique = kernel_fn!(|xs: Pull<T>, firsts: Mutable<T>, unit_totals: Mutable<()>| {
        reduce_runs((xs.map(|x| (x, ())), items), (), |_: (), _: ()| (), (firsts, unit_totals))
    });
    let mut unit_totals = xs.pool().unfilled::<()>(firsts.len())?;
    xs.cuda()
        .capture_once(items, TILING.threads, unique)?
        .launch((xs, firsts.view_mut(), &mut unit_totals), count)
}

/// Returns the first element and the length of each run of equal elements (run-length encoding). The call
/// waits, to learn the number of runs.
#[doc(alias = "run_length_encode")]
pub fn run_lengths<T: Equatable>(xs: &impl Readable<Item = T>) -> Result<(CUDAVector<T>, CUDAVector<usize>)> {
    collect_runs(xs.view(), |firsts, lengths, count| run_lengths_into(xs, firsts, lengths, count))
}

/// Queues [`run_lengths`]. It writes the results to the starts of `firsts` and `lengths`, and their number to
/// `count`, which has one element. The kernel panics if `firsts` or `lengths` is too short.
pub fn run_lengths_into<T: Equatable>(
    xs: &impl Readable<Item = T>,
    firsts: &mut impl Writable<Item = T>,
    lengths: &mut impl Writable<Item = usize>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, items) = (xs.view(), items::<T, usize>(TILING));
    let encode = kernel_fn!(|xs: Pull<T>, firsts: Mutable<T>, lengths: Mutable<usize>| {
        reduce_runs((xs.map(|x| (x, 1usize)), items), 0, |a: usize, b: usize| a + b, (firsts, lengths))
    });
    xs.cuda()
        .capture_once(items, TILING.threads, encode)?
        .launch((xs, firsts.view_mut(), lengths.view_mut()), count)
}

/// Returns, for each run of equal keys, its first key and its values combined in order. The call waits, to
/// learn the number of runs.
///
/// `op` must be associative, and `identity` must leave any value unchanged. To get one total for each
/// distinct key, sort by the keys first.
#[doc(alias = "group_by")]
pub fn reduce_by_key<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
) -> Result<(CUDAVector<K>, CUDAVector<V>)> {
    collect_runs(keys.view(), |firsts, totals, count| {
        reduce_by_key_into(keys, values, identity, op, firsts, totals, count)
    })
}

/// Queues [`reduce_by_key`]. It writes the results to the starts of `firsts` and `totals`, and their number
/// to `count`, which has one element. The kernel panics if `firsts` or `totals` is too short.
pub fn reduce_by_key_into<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
    firsts: &mut impl Writable<Item = K>,
    totals: &mut impl Writable<Item = V>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    tiled(
        TILING,
        (keys.view(), values.view(), identity),
        op,
        (firsts.view_mut(), totals.view_mut()),
        count.view_mut(),
    )
}

/// Queues [`reduce_by_key`] with the given tiling.
pub(crate) fn tiled<K: Equatable, V: Element>(
    tiling: Tiling,
    (keys, values, identity): (CUDASlice<'_, K>, CUDASlice<'_, V>, V),
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
    (firsts, totals): (CUDASliceMut<'_, K>, CUDASliceMut<'_, V>),
    mut count: CUDASliceMut<'_, usize>,
) -> Result<()> {
    let (items, key) = (items::<K, V>(tiling), (tiling, fingerprint::<V, V, V>(tiling.threads, &op)?));
    let reduce =
        kernel_fn!(|keys: Pull<K>, values: Pull<V>, identity: V, firsts: Mutable<K>, totals: Mutable<V>| {
            set_delay(tiling);
            reduce_runs((paired(keys, values), items), identity, op, (firsts, totals))
        });
    keys.cuda()
        .capture_once(key, tiling.threads, reduce)?
        .launch((keys, values, identity, firsts, totals), &mut count)
}

/// Returns the inclusive scan of `values`, restarted at each run of equal keys. `op` must be associative, and
/// `identity` must leave any value unchanged.
#[doc(alias = "segmented_scan")]
pub fn scan_by_key<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<V>> {
    with_new_vector(values.view().pool(), keys.len(), |out| scan_by_key_into(keys, values, identity, op, out))
}

/// Queues [`scan_by_key`], into a vector of the same length.
pub fn scan_by_key_into<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
    out: &mut impl Writable<Item = V>,
) -> Result<()> {
    let (items, key) = (items::<K, V>(TILING), fingerprint::<V, V, V>(TILING.threads, &op)?);
    let scan = kernel_fn!(|keys: Pull<K>, values: Pull<V>, identity: V| scan_runs(
        (paired(keys, values), items),
        identity,
        op
    ));
    keys.view().cuda().capture_once(key, TILING.threads, scan)?.launch((keys, values, identity), out)
}
