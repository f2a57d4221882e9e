//! The position of the least or the greatest element.

use pitchstone::Result;
use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;

use super::awaited;
use super::reduce::THREADS;

/// The first element never replaces the best so far, so it serves as the identity.
#[kernel]
fn extreme<T: Element + PartialOrd, const GREATEST: bool>(xs: Pull<T>) -> Push<Option<(usize, T)>> {
    let best = xs.enumerate().grid_reduce((0, xs.first()), |a, b| {
        if if GREATEST { precedes(a.1, b.1) } else { precedes(b.1, a.1) } { b } else { a }
    });
    best.map(|best| Some(best))
}

fn queue<T: Ordered, const GREATEST: bool>(
    xs: CUDASlice<'_, T>,
    mut out: CUDASliceMut<'_, Option<(usize, T)>>,
) -> Result<()> {
    if xs.is_empty() {
        let nothing = kernel_fn!(|xs: Pull<T>| Pull::once(xs.get(0).map(|&x| (0usize, x))).push());
        return xs.cuda().capture_once((), 32, nothing)?.launch((xs,), &mut out);
    }
    xs.cuda().capture_once((), THREADS, extreme::<T, GREATEST>)?.launch((xs,), &mut out)
}

/// The index and the value of the least element, and of the first among equals. It waits for them.
pub fn argmin<T: Ordered>(xs: &impl Readable<Item = T>) -> Result<Option<(usize, T)>> {
    awaited(xs.view().pool(), |out| argmin_into(xs, out))
}

/// Queues [`argmin`], into a vector of one element.
pub fn argmin_into<T: Ordered>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = Option<(usize, T)>>,
) -> Result<()> {
    queue::<T, false>(xs.view(), out.view_mut())
}

/// The index and the value of the greatest element, and of the first among equals. It waits for them.
pub fn argmax<T: Ordered>(xs: &impl Readable<Item = T>) -> Result<Option<(usize, T)>> {
    awaited(xs.view().pool(), |out| argmax_into(xs, out))
}

/// Queues [`argmax`], into a vector of one element.
pub fn argmax_into<T: Ordered>(
    xs: &impl Readable<Item = T>,
    out: &mut impl Writable<Item = Option<(usize, T)>>,
) -> Result<()> {
    queue::<T, true>(xs.view(), out.view_mut())
}
