//! Keeping some elements of a vector, in order.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::compact::{TILING, compact, keep_some, place};
use super::{Tiling, awaited, fingerprint, reduce, set_delay, written};

/// Whether elements wait in shared memory. For larger ones only the index does, and they are read a second time.
fn is_held<T: Element>() -> bool {
    (1..=16).contains(&device_size_of::<T>())
}

/// Writes each element `x` for which `keep(x, flag)` holds to `kept`, and counts them.
#[kernel]
fn keep_where<T: Element, F: Element>(
    (xs, flags): (Pull<T>, Pull<F>),
    #[comptime] tiling: Tiling,
    keep: impl Fn(T, F) -> bool,
    kept: Mutable<T>,
) -> Push<usize> {
    set_delay(tiling);
    if comptime!(is_held::<T>()) {
        let value = |(x, flag): (T, F)| keep(x, flag).then_some(x);
        let items = comptime!(tiling.items_of(device_size_of::<T>()));
        keep_some((xs.zip(flags), items), value, |start: usize, part: Pull<T>| place(part, kept, start))
    } else {
        let index = |i: usize| keep(xs[i], flags[i]).then_some(i);
        let write = |start: usize, part: Pull<usize>| place(xs.gather(part), kept, start);
        keep_some((Pull::indices(xs.len()), comptime!(tiling.items_of(size_of::<usize>()))), index, write)
    }
}

/// The elements for which `keep` holds, in order. It waits, to learn how many they are.
pub fn filter<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    filter_with(xs, (), move |x, ()| keep(x))
}

/// Queues [`filter`]. The elements go to the start of `kept`, and their number to `count`, which has one element.
/// The kernel panics if `kept` is too short.
pub fn filter_into<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    filter_with_into(xs, (), move |x, ()| keep(x), kept, count)
}

/// As [`filter`], by `keep(x, arg)`. A new `arg` compiles nothing, where a new captured value would.
pub fn filter_with<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    let mut kept = xs.view().pool().unfilled(xs.len())?;
    let count = awaited(xs.view().pool(), |count| filter_with_into(xs, arg, keep, &mut kept, count))?;
    kept.truncate(count);
    Ok(kept)
}

/// Queues [`filter_with`], as [`filter_into`] does.
pub fn filter_with_into<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    tiled(TILING, (xs.view(), arg), keep, kept.view_mut(), count.view_mut())
}

pub(crate) fn tiled<T: Element, A: Element>(
    tiling: Tiling,
    (xs, arg): (CUDASlice<'_, T>, A),
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: CUDASliceMut<'_, T>,
    mut count: CUDASliceMut<'_, usize>,
) -> Result<()> {
    let filter = kernel_fn!(|xs: Pull<T>, arg: A, kept: Mutable<T>| keep_where(
        (xs, Pull::repeat(arg, xs.len())),
        tiling,
        keep,
        kept
    ));
    let key = (tiling, fingerprint::<T, A, bool>(tiling.threads, &keep)?);
    xs.cuda().capture_once(key, tiling.threads, filter)?.launch((xs, arg, kept), &mut count)
}

/// The elements whose flag is set, in order. It waits, to learn how many they are.
#[doc(alias = "flagged", alias = "compress")]
pub fn select<T: Element>(
    xs: &impl Readable<Item = T>,
    flags: &impl Readable<Item = bool>,
) -> Result<CUDAVector<T>> {
    let mut kept = xs.view().pool().unfilled(xs.len())?;
    let count = awaited(xs.view().pool(), |count| select_into(xs, flags, &mut kept, count))?;
    kept.truncate(count);
    Ok(kept)
}

/// Queues [`select`], with outputs like those of [`filter_into`].
pub fn select_into<T: Element>(
    xs: &impl Readable<Item = T>,
    flags: &impl Readable<Item = bool>,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let kernel = xs.view().cuda().capture_once((), TILING.threads, flagged::<T>)?;
    kernel.launch((xs, flags, kept.view_mut()), count)
}

#[kernel]
fn flagged<T: Element>(xs: Pull<T>, flags: Pull<bool>, kept: Mutable<T>) -> Push<usize> {
    assert!(xs.len() == flags.len(), "there are {} elements, but {} flags", xs.len(), flags.len());
    keep_where((xs, flags), comptime!(TILING), |_: T, flag: bool| flag, kept)
}

/// The elements for which `keep` holds and then the rest, both in order; and how many the first are. It waits for that number.
#[doc(alias = "stable_partition")]
pub fn partition<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<(CUDAVector<T>, usize)> {
    let mut count = xs.view().pool().unfilled(1)?;
    let parts = written(xs.view().pool(), xs.len(), |parts| partition_into(xs, keep, parts, &mut count))?;
    Ok((parts, count.copy_out()?[0]))
}

/// Queues [`partition`], into a vector of the same length and one of a single `usize`.
///
/// The rest start where the kept end, so a first launch counts those.
pub fn partition_into<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    parts: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, key) = (xs.view(), fingerprint::<T, (), bool>(TILING.threads, &|x, ()| keep(x))?);
    let counter = kernel_fn!(|xs: Pull<T>| xs.map(|x| keep(x) as usize).grid_sum());
    let splitter = kernel_fn!(|xs: Pull<T>, count: Pull<usize>| split(xs, count[0], keep));
    xs.cuda().capture_once(key.clone(), reduce::THREADS, counter)?.launch((xs,), &mut count.view_mut())?;
    xs.cuda().capture_once(key, TILING.threads, splitter)?.launch((xs, count.view()), parts)
}

#[kernel]
fn split<T: Element>(xs: Pull<T>, kept: usize, keep: impl Fn(T) -> bool) -> Push<T> {
    Push::from_fn(xs.len(), |out| {
        let write = |class: usize, start: usize, part: Pull<T>| {
            let start = start + class * kept.min(xs.len());
            if start + part.len() <= xs.len() {
                part.enumerate().for_each(|(i, x)| out.write(start + i, x));
            }
        };
        let ignore = |_: [usize; 2]| {};
        if comptime!(is_held::<T>()) {
            let items = comptime!(TILING.items_of(device_size_of::<T>()));
            compact::<T, T, 2>((xs, items), |x: T| Some((!keep(x), x)), write, ignore);
        } else {
            let all = (Pull::indices(xs.len()), comptime!(TILING.items_of(size_of::<usize>())));
            let gather = |class: usize, start: usize, part: Pull<usize>| write(class, start, xs.gather(part));
            compact::<usize, usize, 2>(all, |i: usize| Some((!keep(xs[i]), i)), gather, ignore);
        }
    })
}
