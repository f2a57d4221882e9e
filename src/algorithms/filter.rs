//! `filter`, `select` and `partition`, by single-pass stream compaction (see the module `compact`).
//!
//! A filter is one fill, which clears the look-back's status words, and one launch. A partition needs an
//! earlier launch that counts the kept elements, since the rejected ones are written after them.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::compact::{TILING, compact, compact_filter_map, store_part};
use super::{Tiling, fingerprint, read_scalar, reduce, set_delay, with_new_vector};

/// Returns whether the compaction packs the elements themselves into shared memory. For larger elements it
/// packs their indices, and reads the kept elements from global memory a second time.
fn packs_values<T: Element>() -> bool {
    (1..=16).contains(&device_size_of::<T>())
}

/// Grid level: writes each element `x` for which `keep(x, flag)` is true to `kept`, and returns their number.
#[kernel]
fn keep_where<T: Element, F: Element>(
    (xs, flags): (Pull<T>, Pull<F>),
    #[comptime] tiling: Tiling,
    keep: impl Fn(T, F) -> bool,
    kept: Mutable<T>,
) -> Push<usize> {
    set_delay(tiling);
    if comptime!(packs_values::<T>()) {
        let value = |(x, flag): (T, F)| keep(x, flag).then_some(x);
        let items = comptime!(tiling.items_of(device_size_of::<T>()));
        compact_filter_map((xs.zip(flags), items), value, |start: usize, part: Pull<T>| {
            store_part(part, kept, start)
        })
    } else {
        let index = |i: usize| keep(xs[i], flags[i]).then_some(i);
        let write = |start: usize, part: Pull<usize>| store_part(xs.gather(part), kept, start);
        compact_filter_map(
            (Pull::indices(xs.len()), comptime!(tiling.items_of(size_of::<usize>()))),
            index,
            write,
        )
    }
}

/// Allocates an output as long as `xs`, and calls `queue(kept, count)`. Then waits for the count, and
/// truncates the output to it.
fn collect_kept<T: Element>(
    xs: CUDASlice<'_, T>,
    queue: impl FnOnce(&mut CUDAVector<T>, &mut CUDAVector<usize>) -> Result<()>,
) -> Result<CUDAVector<T>> {
    let mut kept = xs.pool().unfilled(xs.len())?;
    let count = read_scalar(xs.pool(), |count| queue(&mut kept, count))?;
    kept.truncate(count);
    Ok(kept)
}

/// Returns the elements for which `keep` is true, in order. The call waits, to learn their number.
pub fn filter<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    filter_with(xs, (), move |x, ()| keep(x))
}

/// Queues [`filter`]. It writes the elements to the start of `kept`, and their number to `count`, which has
/// one element. The kernel panics if `kept` is too short.
pub fn filter_into<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    filter_with_into(xs, (), move |x, ()| keep(x), kept, count)
}

/// Returns the elements `x` for which `keep(x, arg)` is true, in order. The call waits, to learn their
/// number.
///
/// `arg` is passed at run time, so a new value compiles nothing. A variable that the closure of [`filter`]
/// captures is a constant, and each new value compiles another kernel.
pub fn filter_with<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<CUDAVector<T>> {
    collect_kept(xs.view(), |kept, count| filter_with_into(xs, arg, keep, kept, count))
}

/// Queues [`filter_with`], with the outputs that [`filter_into`] describes.
pub fn filter_with_into<T: Element, A: Element>(
    xs: &impl Readable<Item = T>,
    arg: A,
    keep: impl Fn(T::Exp, A::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    kept: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    tiled(TILING, (xs.view(), arg), keep, kept.view_mut(), count.view_mut())
}

/// Queues [`filter_with`] with the given tiling.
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

/// Returns the elements whose flag is true, in order. The call waits, to learn their number.
#[doc(alias = "flagged", alias = "compress")]
pub fn select<T: Element>(
    xs: &impl Readable<Item = T>,
    flags: &impl Readable<Item = bool>,
) -> Result<CUDAVector<T>> {
    collect_kept(xs.view(), |kept, count| select_into(xs, flags, kept, count))
}

/// Queues [`select`], with the outputs that [`filter_into`] describes.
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

/// Returns a stable partition of `xs`, and the number of elements for which `keep` is true. Those elements
/// come first, and the rest follow. The call waits for the number.
#[doc(alias = "stable_partition")]
pub fn partition<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
) -> Result<(CUDAVector<T>, usize)> {
    let mut count = xs.view().pool().unfilled(1)?;
    let parts =
        with_new_vector(xs.view().pool(), xs.len(), |parts| partition_into(xs, keep, parts, &mut count))?;
    Ok((parts, count.copy_out()?[0]))
}

/// Queues [`partition`], into `parts`, which is as long as `xs`, and `count`, which has one element.
///
/// It reads `xs` twice: a first launch counts the kept elements, to find where the rest start.
pub fn partition_into<T: Element>(
    xs: &impl Readable<Item = T>,
    keep: impl Fn(T::Exp) -> Exp<bool> + Copy + Send + Sync + 'static,
    parts: &mut impl Writable<Item = T>,
    count: &mut impl Writable<Item = usize>,
) -> Result<()> {
    let (xs, key) = (xs.view(), fingerprint::<T, (), bool>(TILING.threads, &|x, ()| keep(x))?);
    let counter = kernel_fn!(|xs: Pull<T>| xs.map(|x| keep(x) as usize).grid_sum());
    let splitter = kernel_fn!(|xs: Pull<T>, count: Pull<usize>| partition_at(xs, count[0], keep));
    xs.cuda().capture_once(key.clone(), reduce::THREADS, counter)?.launch((xs,), &mut count.view_mut())?;
    xs.cuda().capture_once(key, TILING.threads, splitter)?.launch((xs, count.view()), parts)
}

/// Writes the elements for which `keep` is true from position 0, and the rest from position `kept`, which
/// must be the number of the former.
#[kernel]
fn partition_at<T: Element>(xs: Pull<T>, kept: usize, keep: impl Fn(T) -> bool) -> Push<T> {
    Push::from_fn(xs.len(), |out| {
        let write = |class: usize, start: usize, part: Pull<T>| {
            let start = start + class * kept.min(xs.len());
            if start + part.len() <= xs.len() {
                part.enumerate().for_each(|(i, x)| out.write(start + i, x));
            }
        };
        let ignore = |_: [usize; 2]| {};
        if comptime!(packs_values::<T>()) {
            let items = comptime!(TILING.items_of(device_size_of::<T>()));
            compact::<T, T, 2>((xs, items), |x: T| Some((!keep(x), x)), write, ignore);
        } else {
            let all = (Pull::indices(xs.len()), comptime!(TILING.items_of(size_of::<usize>())));
            let gather = |class: usize, start: usize, part: Pull<usize>| write(class, start, xs.gather(part));
            compact::<usize, usize, 2>(all, |i: usize| Some((!keep(xs[i]), i)), gather, ignore);
        }
    })
}
