//! Slices: views of consecutive elements of another array, such as `xs[a..b]` and the results of `take`,
//! `chunks` and `segments`.
//!
//! Besides its closure, each such view has a [`Slice`], which describes it by four run-time values: which
//! base, the start, the length and a guard. That description lets a write to part of a
//! [`Mutable`](super::Mutable) find its memory. It also lets an `if` or a loop carry an array in IR
//! variables: after `let c = if p { a } else { b }`, `c` is a slice with the bases `a` and `b`, and a read of
//! it tests `which`.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::rc::Rc;

use pitchstone_codegen::ir::{self, CheckKind};

use super::grid::{IndexRange, with_extent};
use super::views::common_run_len;
use super::{Entry, LOST, Pull, guarded_len, hoisted, is_discarded};
use crate::capture::recorder::{at_line, build, check, fail, here, line};
use crate::control::predicated;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Stage, Value, blank, select};

/// A description of an array as `len` elements, from `start` on, of a *base*: an array that is not itself a
/// slice. The base may be selected at run time.
#[derive(Clone)]
pub(crate) struct Slice {
    /// The ids of all possible bases, in ascending order.
    pub bases: Rc<[u32]>,
    /// The id of the actual base.
    pub which: Exp<u32>,
    pub start: Exp<usize>,
    pub len: Exp<usize>,
    /// The predicate on every access. If it is false, the range may be out of bounds.
    pub guard: Exp<bool>,
    /// A launch-constant range that contains the slice, if it is part of a writable global buffer. The grid's
    /// conflict check uses it to tell disjoint parts apart.
    pub(super) extent: Option<IndexRange>,
}

impl Slice {
    /// Returns the description of the array `id`. A base is described as the whole of itself.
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

    /// Returns the four IR values `which`, `start`, `len` and `guard`, in that order.
    pub fn words(&self) -> [ir::Value; 4] {
        [self.which.word(), self.start.word(), self.len.word(), self.guard.word()]
    }

    /// Returns [`Slice::words`] for use after the block that made the slice has ended. Each word that is a
    /// launch constant is recomputed, so that it is in scope.
    pub fn outer_words(&self) -> [ir::Value; 4] {
        let [start, len] = [self.start, self.len].map(|x| hoisted(x).unwrap_or(x).word());
        [self.which.word(), start, len, hoisted(self.guard).unwrap_or(self.guard).word()]
    }

    /// Builds a slice from its possible bases and its [`Slice::words`]. Discarded bases are dropped.
    pub fn from_words(
        bases: impl IntoIterator<Item = u32>,
        [which, start, len, guard]: [ir::Value; 4],
    ) -> Slice {
        let bases: BTreeSet<u32> = bases.into_iter().filter(|&base| !is_discarded(base)).collect();
        let which = bases.first().filter(|_| bases.len() == 1).map_or(Exp::new(which), |&only| lit(only));
        let (start, len, guard) = (Exp::new(start), Exp::new(len), Exp::new(guard));
        Slice { bases: bases.into_iter().collect(), which, start, len, guard, extent: None }
    }

    /// Registers the array that this slice describes, and returns its id, or `None` if there are no bases.
    /// Refuses the kernel if the bases are `Writer`s.
    pub fn array(self) -> Option<u32> {
        let Some(of_slice) = Entry::of(Some(*self.bases.first()?)).of_slice else {
            fail(
                "which `Writer` this is depends on a run-time condition; write to each under its own condition",
            )
        };
        Entry { guard: self.guard, slice: Some(self.clone()), ..of_slice(self) }.register()
    }

    /// Returns whether the actual base is `base`.
    pub fn is_in(&self, base: u32) -> Exp<bool> {
        if self.bases.contains(&base) { self.which.equals(lit(base)) } else { lit(false) }
    }

    /// Returns each possible base, with the condition under which it is the actual one.
    pub fn choices(&self) -> Vec<(Exp<bool>, u32)> {
        self.bases.iter().map(|&base| (self.is_in(base), base)).collect()
    }
}

/// Returns the one array that all merging paths have, ignoring paths without an array, or `None` if the paths
/// have different arrays. If any path has a [`LOST`] array, so does the result.
pub(crate) fn one_array(arrays: &[Option<u32>]) -> Option<Option<u32>> {
    if arrays.contains(&Some(LOST)) {
        return Some(Some(LOST));
    }
    let mut live = arrays.iter().flatten().filter(|&&id| !is_discarded(id));
    let first = live.next();
    live.all(|other| Some(other) == first).then_some(first.copied())
}

/// Returns whether some of the merging paths have no array, while another has one with an id of `first` or
/// later.
///
/// The values and memory of such an array exist only on its own path, so its guard must be false on the
/// others. They can still reach a read: an `unwrap` of `None` records a panic, and the kernel keeps running.
pub(crate) fn is_new_on_some(arrays: &[Option<u32>], first: u32) -> bool {
    let is_new = |&id: &u32| id >= first && !is_discarded(id) && Entry::of(Some(id)).of_slice.is_some();
    arrays.contains(&None) && !arrays.contains(&Some(LOST)) && arrays.iter().flatten().any(is_new)
}

/// Returns a placeholder array of the same type as `like`, which has no base and never touches memory.
/// Returns `None` for a `Writer`.
///
/// The placeholder has the length of `like` if that is a launch constant, and otherwise zero. So a variable
/// that may hold either array still has a length that the launch knows.
pub(crate) fn inert(like: u32) -> Option<u32> {
    let (Entry { of_slice, len, .. }, guard) = (Entry::of(Some(like)), lit(false));
    let len = hoisted(len).unwrap_or(lit(0));
    let slice = Slice { bases: Rc::new([]), which: lit(0), start: lit(0), len, guard, extent: None };
    Entry { guard, slice: Some(slice.clone()), ..of_slice?(slice) }.register()
}

/// Returns the array `if cond { a } else { b }`, by selecting between the two descriptions.
pub(crate) fn either(cond: ir::Value, a: Option<u32>, b: Option<u32>) -> Option<u32> {
    one_array(&[a, b]).unwrap_or_else(|| {
        let (a, b) = (Slice::of(a), Slice::of(b));
        let word = |at: usize| build(|builder| builder.select(cond, a.words()[at], b.words()[at]));
        Slice::from_words(a.bases.iter().chain(&*b.bases).copied(), std::array::from_fn(word)).array()
    })
}

/// Records `f` for each choice, predicated on that choice's condition, and returns the result of the choice
/// whose condition holds.
pub(super) fn chosen<C: Copy, V: Value>(choices: &[(Exp<bool>, C)], f: impl Fn(C) -> V) -> V {
    let results = choices.iter().map(|&(cond, choice)| (cond, predicated(cond, || f(choice))));
    results
        .reduce(|(_, others), (cond, result)| (cond, select(cond, result, others)))
        .map_or_else(blank, |last| last.1)
}

impl<T: Stage> Pull<T> {
    /// Returns the slice of `len` elements from `start` on, without a bounds check.
    pub(crate) fn window(self, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        self.window_if(lit(true), start, len)
    }

    /// Returns the slice of `len` elements from `start` on, with its accesses predicated on `guard`. The
    /// range must be in bounds whenever `guard` holds.
    pub(super) fn window_if(self, guard: Exp<bool>, start: Exp<usize>, len: Exp<usize>) -> Pull<T> {
        self.window_within(guard, start, len, len)
    }

    /// Implements [`Pull::window_if`] for a `len` that is either `most` or zero. The slice's extent is
    /// computed from `most`, which may be a launch constant when `len` is not.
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
        let own = whole.bases.iter().all(is_vector).then(|| IndexRange::of(first, first + most)).flatten();
        let slice =
            Slice { start: first, len, guard: whole.guard & guard, extent: own.or(whole.extent), ..whole };
        let entry =
            Pull::<T>::entry_for(len, self.run_len(), move |i| with_extent(own, || self.at(start + i)));
        Pull::of(Entry { guard, slice: Some(slice), ..entry })
    }

    /// Returns an entry that reads `slice` through its bases. The caller adds the slice's guard.
    pub(super) fn of_slice(slice: Slice) -> Entry {
        let base = |id| Pull::<T>(Some(id), PhantomData);
        let run = slice.bases.iter().map(|&id| base(id).run_len()).fold(None, common_run_len);
        Pull::<T>::entry_for(slice.len, run, move |i| {
            let index = slice.start + i;
            chosen(&slice.choices(), |id| base(id).at(index))
        })
    }

    /// Implements `xs[start..end]`, which panics as it does on a `std` slice.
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
        // With constant bounds in the wrong order the length would wrap, and a loop might be unrolled for it.
        let len = match ok.known() {
            Some(false) if start.at_most(end).known() == Some(false) => lit(0),
            _ => Exp::new(build(|builder| builder.distance(start.word(), end.word()))),
        };
        // Clamping to the array's length shows the compiler that a loop over the slice needs no wider a
        // counter than a loop over the whole array, and that a copy of it needs no more memory.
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

    /// Splits the array at `offsets`, as in a CSR matrix: row `i` is `self[offsets[i]..offsets[i + 1]]`, so
    /// `n + 1` offsets make `n` rows.
    ///
    /// Reading a row panics if its offsets decrease or are out of bounds.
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
