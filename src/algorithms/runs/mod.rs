//! Algorithms over runs of neighbouring keys that are equal by `==`.

pub(crate) mod kernels;

use kernels::{reduce_runs, scan_runs};
use pitchstone::Result;
use pitchstone::order::Equatable;
use pitchstone::prelude::*;

use super::{Tiling, awaited, fingerprint, set_delay, written};

pub(crate) const TILING: Tiling = Tiling::new(256, 38);

/// How many pairs each thread takes. More than 23 would not stay in registers with their flags.
pub(crate) fn items<K: Element, V: Element>(tiling: Tiling) -> usize {
    tiling.odd_items_of(device_size_of::<K>() + device_size_of::<V>()).min(23)
}

#[kernel]
fn paired<K: Element, V: Element>(keys: Pull<K>, values: Pull<V>) -> Pull<(K, V)> {
    assert!(keys.len() == values.len(), "there are {} keys, but {} values", keys.len(), values.len());
    keys.zip(values)
}

/// Gives `queue` room for as many runs as `keys` has elements, waits for their number, and cuts the results to that.
fn with_room<K: Element, V: Element>(
    keys: CUDASlice<'_, K>,
    queue: impl FnOnce(&mut CUDAVector<K>, &mut CUDAVector<V>, &mut CUDAVector<usize>) -> Result<()>,
) -> Result<(CUDAVector<K>, CUDAVector<V>)> {
    let (mut firsts, mut totals) = (keys.pool().unfilled(keys.len())?, keys.pool().unfilled(keys.len())?);
    let runs = awaited(keys.pool(), |count| queue(&mut firsts, &mut totals, count))?;
    firsts.truncate(runs);
    totals.truncate(runs);
    Ok((firsts, totals))
}

/// The first element of each run of equal ones, as `dedup` leaves them. It waits, to learn how many they are.
#[doc(alias = "dedup")]
pub fn unique<T: Equatable>(xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    Ok(with_room::<T, ()>(xs.view(), |firsts, _, count| unique_into(xs, firsts, count))?.0)
}

/// Queues [`unique`]. The elements go to the start of `firsts`, and their number to `count`, which has one element. The kernel
/// panics if `firsts` is too short.
pub fn unique_into<T: Equatable>(
    xs: &impl Readable<Item = T>,
    firsts: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, items) = (xs.view(), items::<T, ()>(TILING));
    let unique = kernel_fn!(|xs: Pull<T>, firsts: Mutable<T>, nothing: Mutable<()>| {
        reduce_runs((xs.map(|x| (x, ())), items), (), |_: (), _: ()| (), (firsts, nothing))
    });
    let mut nothing = xs.pool().unfilled::<()>(firsts.len())?;
    xs.cuda()
        .capture_once(items, TILING.threads, unique)?
        .launch((xs, firsts.view_mut(), &mut nothing), count)
}

/// The first element of each run of equal ones, and the run's length. It waits, to learn how many runs there are.
#[doc(alias = "run_length_encode")]
pub fn run_lengths<T: Equatable>(xs: &impl Readable<Item = T>) -> Result<(CUDAVector<T>, CUDAVector<usize>)> {
    with_room(xs.view(), |firsts, lengths, count| run_lengths_into(xs, firsts, lengths, count))
}

/// Queues [`run_lengths`]. The results go to the starts of `firsts` and `lengths`, and their number to `count`, which has one
/// element. The kernel panics if either is too short.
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

/// For each run of equal keys, its first key, and its values combined in order. It waits, to learn how many runs there are.
///
/// `op` must be associative, and `identity` must leave any value as it is. Sort by the keys first to get one total for each key.
#[doc(alias = "group_by")]
pub fn reduce_by_key<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
) -> Result<(CUDAVector<K>, CUDAVector<V>)> {
    with_room(keys.view(), |firsts, totals, count| {
        reduce_by_key_into(keys, values, identity, op, firsts, totals, count)
    })
}

/// Queues [`reduce_by_key`]. The results go to the starts of `firsts` and `totals`, and their number to `count`, which has one
/// element. The kernel panics if either is too short.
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

/// Each value combined, in order, with those before it in its run of equal keys. `op` must be associative, and `identity` must
/// leave any value as it is.
#[doc(alias = "segmented_scan")]
pub fn scan_by_key<K: Equatable, V: Element>(
    keys: &impl Readable<Item = K>,
    values: &impl Readable<Item = V>,
    identity: V,
    op: impl Fn(V::Exp, V::Exp) -> V::Exp + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<V>> {
    written(values.view().pool(), keys.len(), |out| scan_by_key_into(keys, values, identity, op, out))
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
