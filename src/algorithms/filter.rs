//! Compaction, in one pass: a scan of the kept elements' count gives each its place.

use super::{THREADS, fingerprint, written};
use pitchstone::Result;
use pitchstone::prelude::*;

/// `Count` is as narrow as the length allows, since 32 bits travel between tiles in one word with their flag.
#[kernel]
fn compact<T: Element, Count: Int>(
    xs: Pull<T>,
    keep: impl Fn(T) -> bool,
    kept: Mutable<T>,
    count: Mutable<usize>,
) {
    assert!(count.len() == 1, "the count needs a vector of one element, not {}", count.len());
    // One more element, which is never kept, has all the others before it.
    let flags = xs.map(|x| keep(x) as Count).resize(xs.len() + 1, Count::ZERO);
    flags.grid_exclusive_scan(Count::ZERO, |a, b| a + b).for_each(|i, before| {
        if i < xs.len() && keep(xs[i]) {
            kept[before as usize] = xs[i];
        }
        if i == xs.len() {
            count[0] = before as usize;
        }
    });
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
    let mut kept = xs.view().pool().unfilled(xs.view().len())?;
    let count = written(xs.view(), 1, |count| filter_with_into(xs, arg, keep, &mut kept, count))?;
    kept.truncate(count.copy_out()?[0]);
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
    let short = u32::try_from(xs.view().len()).is_ok();
    let filter = kernel_fn!(|xs: Pull<T>, arg: A, kept: Mutable<T>, count: Mutable<usize>| {
        let keep = |x: T| keep(x, arg);
        if short {
            compact::<T, u32>(xs, keep, kept, count)
        } else {
            compact::<T, u64>(xs, keep, kept, count)
        }
    });
    xs.view()
        .cuda()
        .capture_once((short, fingerprint::<T, A, bool>(THREADS, &keep)?), THREADS, filter)?
        .exec((xs, arg, kept, count))
}
