//! `argmin` and `argmax`, as a single-launch reduction over pairs of index and value.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::read_scalar;
use super::reduce::THREADS;

/// Finds the index and value of the least or the greatest element of `xs`, which must not be empty.
///
/// The reduction is ordered and keeps its left operand on a tie, so the first of equal elements wins. The
/// first element of `xs` serves as the identity: it is already the leftmost operand of the whole reduction,
/// so further copies of it cannot change the result.
#[kernel]
fn extreme<T: Element + PartialOrd, const GREATEST: bool>(xs: Pull<T>) -> Push<Option<(usize, T)>> {
    let best = xs.enumerate().grid_reduce((0, xs.first()), |a, b| {
        if if GREATEST { precedes(a.1, b.1) } else { precedes(b.1, a.1) } { b } else { a }
    });
    best.map(|best| Some(best))
}

/// Queues [`extreme`], or for an empty input a kernel that writes `None`.
fn queue<T: Ordered, const GREATEST: bool>(
    xs: CUDASlice<'_, T>,
    mut out: CUDASliceMut<'_, Option<(usize, T)>>,
) -> Result<()> {
    let write_none = kernel_fn!(|xs: Pull<T>| Pull::once(xs.get(0).map(|&x| (0usize, x))).push());
    let for_empty = || xs.cuda().capture_once((), 32, write_none);
    let for_others = || xs.cuda().capture_once((), THREADS, extreme::<T, GREATEST>);
    if xs.cuda().is_building_bundle() {
        for_empty().and(for_others())?;
    }
    if xs.is_empty() { for_empty() } else { for_others() }?.launch((xs,), &mut out)
}

/// Returns the index and value of the least element, or `None` if `xs` is empty. The first of equal elements
/// wins. The call waits for the result.
pub fn argmin<T: Ordered>(xs: &impl Readable<Item = T>) -> Result<Option<(usize, T)>> {
    read_scalar(xs.view().pool(), |out| argmin_into(xs, out))
}

/// Queues [`argmin`], into a vector of one element.
pub fn argmin_into<T: Ordered>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = Option<(usize, T)>>,
) -> Result<()> {
    queue::<T, false>(xs.view(), out.view_mut())
}

/// Returns the index and value of the greatest element, or `None` if `xs` is empty. The first of equal
/// elements wins. The call waits for the result.
pub fn argmax<T: Ordered>(xs: &impl Readable<Item = T>) -> Result<Option<(usize, T)>> {
    read_scalar(xs.view().pool(), |out| argmax_into(xs, out))
}

/// Queues [`argmax`], into a vector of one element.
pub fn argmax_into<T: Ordered>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = Option<(usize, T)>>,
) -> Result<()> {
    queue::<T, true>(xs.view(), out.view_mut())
}
