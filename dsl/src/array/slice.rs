//! Runs of neighbours in another array: `xs[a..b]`, `segments`, and what they share with `take` and `chunks`.
//!
//! Each such view is also described by a [`Slice`], which is four numbers. That lets a write to part of a
//! [`Mutable`](super::Mutable) find its memory, and lets control flow carry an array in variables.

use std::rc::Rc;

use pitchstone_codegen::ir::CheckKind;

use super::{Entry, Pull, guarded_len};
use crate::capture::recorder::{at_line, build, check, here, line};
use crate::control::predicated;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Stage, select};

/// `len` elements from `start` on, of one of several *bases*: arrays that are not slices themselves.
#[derive(Clone)]
pub(crate) struct Slice {
    /// The entries that `which` may name, in ascending order.
    pub bases: Rc<[u32]>,
    pub which: Exp<u32>,
    pub start: Exp<usize>,
    #[allow(dead_code)]
    pub len: Exp<usize>,
    /// Unless this holds, the elements may not exist.
    pub guard: Exp<bool>,
}

impl Slice {
    /// The slice that an array is. A base is all of itself.
    pub fn of(id: Option<u32>) -> Slice {
        let (entry, id) = (Entry::of(id), id.unwrap_or_default());
        entry.slice.unwrap_or_else(|| Slice {
            bases: Rc::new([id]),
            which: lit(id),
            start: lit(0),
            len: entry.len,
            guard: lit(true),
        })
    }

    /// Each base, with the condition under which it is the one.
    pub fn choices(&self) -> Vec<(Exp<bool>, u32)> {
        self.bases.iter().map(|&base| (self.which.equals(lit(base)), base)).collect()
    }
}

/// The result of `f` for the one choice whose condition holds. Only that has its effects.
pub(super) fn chosen<C: Copy, V: crate::Value>(choices: &[(Exp<bool>, C)], f: impl Fn(C) -> V) -> V {
    let results = choices.iter().map(|&(cond, choice)| (cond, predicated(cond, || f(choice))));
    results
        .reduce(|(_, others), (cond, result)| (cond, select(cond, result, others)))
        .map_or_else(crate::value::blank, |last| last.1)
}

impl<T: Stage> Pull<T> {
    /// `len` elements from `start` on, all of which are known to exist.
    pub(crate) fn window(self, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        self.window_if(lit(true), start, len)
    }

    /// The same, for elements that exist if `guard` holds.
    pub(super) fn window_if(self, guard: Exp<bool>, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        let whole = Slice::of(self.0);
        let slice = Slice { start: whole.start + start, len, guard: whole.guard & guard, ..whole };
        let entry = Pull::<T>::entry_for(len, self.run(), move |i| self.at(start + i));
        Pull::of(Entry { guard, slice: Some(slice), ..entry })
    }

    /// `xs[start..end]`. It panics as a slice does.
    #[track_caller]
    pub(crate) fn slice_range(self, start: Exp<usize>, end: Exp<usize>) -> Pull<T> {
        here();
        let require = |low: Exp<usize>, high, message| {
            let ok = low.at_most(high);
            check(CheckKind::Bounds, ok, [low, high], message);
            ok
        };
        let ok = if end.word() == self.len().word() {
            require(start, end, "range start index {0} out of range for slice of length {1}")
        } else {
            require(end, self.len(), "range end index {0} out of range for slice of length {1}")
                & require(start, end, "slice index starts at {0} but ends at {1}")
        };
        // Reversed constants would give a length that no loop should be unrolled for.
        let len = match ok.known() {
            Some(false) if start.at_most(end).known() == Some(false) => lit(0),
            _ => Exp::new(build(|builder| builder.distance(start.word(), end.word()))),
        };
        match guarded_len(len, ok) {
            kept if kept.word() == len.word() => self.window_if(ok, start, len),
            empty_unless_ok => self.window(start, empty_unless_ok),
        }
    }

    /// The rows between neighbouring offsets, as in a CSR matrix: `n + 1` offsets bound `n` rows. Reading a row panics
    /// if its offsets decrease, or lie outside the array.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn row_sums(values: Pull<f32>, offsets: Pull<u32>) -> Push<f32> {
    ///     values.segments(offsets).per_warp(|row| row.sum())
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let (values, offsets) = (cuda.copy_in(&[1.0, 2.0, 4.0])?, cuda.copy_in(&[0, 2, 3])?);
    /// assert_eq!(cuda.capture(64, row_sums)?.call((&values, &offsets))?.copy_out()?, [3.0, 4.0]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    pub fn segments<I: Int>(self, offsets: Pull<I>) -> Pull<Pull<T>> {
        here();
        let at = line();
        let offset = move |i: Exp<usize>| {
            let offset: Exp<I> = offsets.at(i);
            let index = offset.cast::<usize>();
            let is_index = lit(0u8).cast::<I>().at_most(offset) & index.cast::<I>().equals(offset);
            check(CheckKind::Bounds, is_index, [i; 2], "offset {0} of `segments` is negative or too large");
            select(is_index, index, lit(usize::MAX))
        };
        Pull::make(offsets.len().saturating_sub(lit(1)), None, move |i| {
            at_line(at, || self.slice_range(offset(i), offset(i + lit(1))))
        })
    }
}
