//! Runs of neighbours in another array: `xs[a..b]`, `segments`, and what they share with `take` and `chunks`.
//!
//! Each such view is also described by a [`Slice`], which is four numbers. That lets a write to part of a
//! [`Mutable`](super::Mutable) find its memory, and lets control flow carry an array in variables.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::Rc;

use pitchstone_codegen::ir::{self, CheckKind};

use super::grid::{Extent, reaching};
use super::views::common_run;
use super::{Entry, LOST, Pull, guarded_len, hoisted, is_discarded};
use crate::capture::recorder::{at_line, build, check, fail, here, line};
use crate::control::predicated;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Stage, Value, blank, select};

/// `len` elements from `start` on, of one of several *bases*: arrays that are not slices themselves.
#[derive(Clone)]
pub(crate) struct Slice {
    /// The entries that `which` may name, in ascending order.
    pub bases: Rc<[u32]>,
    pub which: Exp<u32>,
    pub start: Exp<usize>,
    pub len: Exp<usize>,
    /// Unless this holds, the elements may not exist.
    pub guard: Exp<bool>,
    /// Bounds on its elements that the launch knows, if it is part of a vector that the kernel may write.
    pub(super) extent: Option<Extent>,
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
            extent: None,
        })
    }

    /// `which`, `start`, `len` and `guard`.
    pub fn words(&self) -> [ir::Value; 4] {
        [self.which.word(), self.start.word(), self.len.word(), self.guard.word()]
    }

    /// The same, for use after the code that made it has ended. Each launch constant is in scope again.
    pub fn outer_words(&self) -> [ir::Value; 4] {
        let [start, len] = [self.start, self.len].map(|x| hoisted(x).unwrap_or(x).word());
        [self.which.word(), start, len, hoisted(self.guard).unwrap_or(self.guard).word()]
    }

    /// The inverse of [`Slice::words`].
    pub fn from_words(
        bases: impl IntoIterator<Item = u32>,
        [which, start, len, guard]: [ir::Value; 4],
    ) -> Slice {
        let bases: BTreeSet<u32> = bases.into_iter().filter(|&base| !is_discarded(base)).collect();
        let which = bases.first().filter(|_| bases.len() == 1).map_or(Exp::new(which), |&only| lit(only));
        let (start, len, guard) = (Exp::new(start), Exp::new(len), Exp::new(guard));
        Slice { bases: bases.into_iter().collect(), which, start, len, guard, extent: None }
    }

    /// The array that it describes.
    pub fn array(self) -> Option<u32> {
        let Some(of_slice) = Entry::of(Some(*self.bases.first()?)).of_slice else {
            fail(
                "which `Writer` this is depends on a run-time condition; write to each under its own condition",
            )
        };
        Entry { guard: self.guard, slice: Some(self.clone()), ..of_slice(self) }.register()
    }

    /// Whether this is its base.
    pub fn is_in(&self, base: u32) -> Exp<bool> {
        if self.bases.contains(&base) { self.which.equals(lit(base)) } else { lit(false) }
    }

    /// Each base, with the condition under which it is the one.
    pub fn choices(&self) -> Vec<(Exp<bool>, u32)> {
        self.bases.iter().map(|&base| (self.is_in(base), base)).collect()
    }
}

/// The array that all paths have, but for those that have none; `None` if they differ.
pub(crate) fn one_array(arrays: &[Option<u32>]) -> Option<Option<u32>> {
    if arrays.contains(&Some(LOST)) {
        return Some(Some(LOST));
    }
    let mut live = arrays.iter().flatten().filter(|&&id| !is_discarded(id));
    let first = live.next();
    live.all(|other| Some(other) == first).then_some(first.copied())
}

/// Whether some paths have no array, and another has one that was made from entry `first` on. Its values and its memory
/// exist only on that path, so it must be inert on the others: an `unwrap` of `None` panics, and then reads on.
pub(crate) fn is_new_on_some(arrays: &[Option<u32>], first: u32) -> bool {
    let is_new = |&id: &u32| id >= first && !is_discarded(id) && Entry::of(Some(id)).of_slice.is_some();
    arrays.contains(&None) && !arrays.contains(&Some(LOST)) && arrays.iter().flatten().any(is_new)
}

/// An array of the same kind as `like` that is in no base, and touches no memory. It has the same length if that is a launch
/// constant, so that a variable which may hold either has a length that the launch knows. There is none for a `Writer`.
pub(crate) fn inert(like: u32) -> Option<u32> {
    let (Entry { of_slice, len, .. }, guard) = (Entry::of(Some(like)), lit(false));
    let len = hoisted(len).unwrap_or(lit(0));
    let slice = Slice { bases: Rc::new([]), which: lit(0), start: lit(0), len, guard, extent: None };
    Entry { guard, slice: Some(slice.clone()), ..of_slice?(slice) }.register()
}

/// `if cond { a } else { b }`.
pub(crate) fn either(cond: ir::Value, a: Option<u32>, b: Option<u32>) -> Option<u32> {
    one_array(&[a, b]).unwrap_or_else(|| {
        let (a, b) = (Slice::of(a), Slice::of(b));
        let word = |at: usize| build(|builder| builder.select(cond, a.words()[at], b.words()[at]));
        Slice::from_words(a.bases.iter().chain(&*b.bases).copied(), std::array::from_fn(word)).array()
    })
}

/// The result of `f` for the one choice whose condition holds. Only that has its effects.
pub(super) fn chosen<C: Copy, V: Value>(choices: &[(Exp<bool>, C)], f: impl Fn(C) -> V) -> V {
    let results = choices.iter().map(|&(cond, choice)| (cond, predicated(cond, || f(choice))));
    results
        .reduce(|(_, others), (cond, result)| (cond, select(cond, result, others)))
        .map_or_else(blank, |last| last.1)
}

impl<T: Stage> Pull<T> {
    /// `len` elements from `start` on, all of which are known to exist.
    pub(crate) fn window(self, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        self.window_if(lit(true), start, len)
    }

    /// The same, for elements that exist if `guard` holds.
    pub(super) fn window_if(self, guard: Exp<bool>, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        self.window_within(guard, start, len, len)
    }

    /// The same, for a length that is `most` or zero.
    fn window_within(
        self,
        guard: Exp<bool>,
        start: Exp<usize>,
        len: Exp<usize>,
        most: Exp<usize>,
    ) -> Pull<T> {
        let whole = Slice::of(self.0);
        let is_vector =
            |&base: &u32| Entry::of(Some(base)).stored.is_some_and(|stored| stored.is_mutable_vector());
        let first = whole.start + start;
        let own = whole.bases.iter().all(is_vector).then(|| Extent::of(first, first + most)).flatten();
        let slice =
            Slice { start: first, len, guard: whole.guard & guard, extent: own.or(whole.extent), ..whole };
        let entry = Pull::<T>::entry_for(len, self.run(), move |i| reaching(own, || self.at(start + i)));
        Pull::of(Entry { guard, slice: Some(slice), ..entry })
    }

    /// The entry of a slice whose guard holds.
    pub(super) fn of_slice(slice: Slice) -> Entry {
        let base = |id| Pull::<T>(Some(id), PhantomData);
        let run = slice.bases.iter().map(|&id| base(id).run()).fold(None, common_run);
        Pull::<T>::entry_for(slice.len, run, move |i| {
            let index = slice.start + i;
            chosen(&slice.choices(), |id| base(id).at(index))
        })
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
        // The bound shows the compiler that a loop over the slice needs no wider counter than one over the whole,
        // and that a copy of it needs no more room.
        let len = if build(|builder| builder.is_data(len.word())) {
            end.min(self.len()).saturating_sub(start)
        } else if build(|builder| builder.is_launch_constant(len.word())) {
            len
        } else {
            len.min(self.len())
        };
        match guarded_len(len, ok) {
            kept if kept.word() == len.word() => self.window_if(ok, start, len),
            empty_unless_ok => self.window_within(lit(true), start, empty_unless_ok, len),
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
            let is_index = !offset.is_below_zero() & index.cast::<I>().equals(offset);
            check(CheckKind::Bounds, is_index, [i; 2], "offset {0} of `segments` is negative or too large");
            select(is_index, index, lit(usize::MAX))
        };
        Pull::make(offsets.len().saturating_sub(lit(1)), None, move |i| {
            at_line(at, || self.slice_range(offset(i), offset(i + lit(1))))
        })
    }
}
