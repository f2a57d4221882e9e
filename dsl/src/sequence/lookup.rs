//! The methods that a `Pull` shares with `std`'s slices: `iter`, `get`, indexing by a range, and binary
//! search.

use pitchstone_codegen::ir::{Binary, CheckKind};

use super::sources::references;
use super::{AsSlice, Bounds, Iter, SliceExp};
use crate::array::{Mutable, Pull};
use crate::capture::recorder::{check, here};
use crate::control::{choose, predicated, provided, until};
use crate::value::element::Element;
use crate::value::enums::{OptionExp, OrderingExp, ResultExp};
use crate::value::number::{Compare, Exp, lit, total_cmp};
use crate::value::{Stage, kept, select};

/// An argument of `get`: an index or a range, like `std`'s `SliceIndex`.
#[diagnostic::on_unimplemented(message = "`get` takes a `usize` or a range of them, not a `{Self}`")]
pub trait Position<T: Stage> {
    /// The result of `get` on a `Pull`.
    type InPull;
    /// The result of `get` on a slice.
    type InSlice;

    /// Returns the element or the range of `xs` at this position, or `None` if it is out of bounds.
    fn of(self, xs: Pull<T>) -> OptionExp<Self::InPull>;

    /// Converts the result for a `Pull` to the result for a slice.
    fn in_slice(found: Self::InPull) -> Self::InSlice;
}

impl<T: Stage> Position<T> for Exp<usize> {
    type InPull = &'static T::Exp;
    type InSlice = &'static T::Exp;

    fn of(self, xs: Pull<T>) -> OptionExp<&'static T::Exp> {
        let exists = self.below(xs.len());
        OptionExp::when(exists, kept(provided(exists, || xs.at(self))))
    }

    fn in_slice(found: &'static T::Exp) -> &'static T::Exp {
        found
    }
}

#[diagnostic::do_not_recommend]
impl<T: Stage, R: Bounds> Position<T> for R {
    type InPull = Pull<T>;
    type InSlice = SliceExp<T>;

    fn of(self, xs: Pull<T>) -> OptionExp<Pull<T>> {
        let (start, end, fits) = self.__ends(xs.len());
        let exists = fits & start.at_most(end) & end.at_most(xs.len());
        OptionExp::when(exists, predicated(exists, || xs.slice_range(start, end)))
    }

    fn in_slice(found: Pull<T>) -> SliceExp<T> {
        SliceExp(found)
    }
}

impl<T: Stage> Pull<T> {
    /// Returns a sequential iterator over references to the elements.
    ///
    /// It has `std`'s adapters and consumers, and records an ordinary loop at the current level. That differs
    /// from a `Pull`'s own `sum`, `reduce` and `for_each`, which share the elements among threads.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn rising_steps(xs: Pull<i32>) -> Push<usize> {
    ///     xs.chunks(4).per_thread(|row| row.iter().zip(row.iter().skip(1)).filter(|(a, b)| a < b).count())
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 0, 5, 9, 8])?;
    /// assert_eq!(cuda.capture(64, rising_steps)?.call((&xs,))?.copy_out()?, [2, 0]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    pub fn iter<'a>(self) -> Iter<'a, &'a T::Exp> {
        references(self)
    }

    /// Returns a reference to the element at an index, or a view of the elements in a range. Returns `None`
    /// if the index or the range is out of bounds.
    #[track_caller]
    pub fn get<I: Position<T>>(self, index: I) -> OptionExp<I::InPull> {
        here();
        index.of(self)
    }

    /// Returns the elements as a fixed-size array, or `Err(())` unless there are exactly `N`.
    #[track_caller]
    pub fn try_into<const N: usize>(self) -> ResultExp<[T::Exp; N], ()> {
        here();
        let fits = self.len().equals(lit(N));
        ResultExp::when(fits, provided(fits, || std::array::from_fn(|n| self.at(lit(n)))), ())
    }

    /// Returns the index of the first element for which `is_before` is false, or the length if there is none.
    ///
    /// The array must be partitioned: `is_before` is true for a prefix, and false for the rest. This is a
    /// sequential binary search, and works at any level.
    #[track_caller]
    pub fn partition_point(self, is_before: impl Fn(&T::Exp) -> Exp<bool>) -> Exp<usize> {
        self.binary_search_by(|x| {
            let is_before = is_before(x);
            OrderingExp::of(is_before, !is_before)
        })
        .error
    }

    /// Searches a sorted array for `x`. Returns `Ok` with the index of an equal element, or `Err` with the
    /// index at which `x` could be inserted.
    ///
    /// Floats are ordered as by `total_cmp`. The search is sequential, and works at any level.
    #[track_caller]
    pub fn binary_search(self, x: &T::Exp) -> ResultExp<Exp<usize>, Exp<usize>>
    where
        T::Exp: Compare,
    {
        self.binary_search_by(|element| total_cmp(*element, *x))
    }

    /// Searches a sorted array with `compare`, which returns whether an element is less than, equal to or
    /// greater than the target. Returns `Ok` with the index of an equal element, or `Err` with the index at
    /// which one could be inserted.
    ///
    /// The search is sequential, and works at any level.
    #[track_caller]
    pub fn binary_search_by(
        self,
        compare: impl Fn(&T::Exp) -> OrderingExp,
    ) -> ResultExp<Exp<usize>, Exp<usize>> {
        here();
        // The number of steps depends only on the length, so the threads of a warp do not diverge.
        let halve = |(base, size): (Exp<usize>, Exp<usize>)| {
            let half = size / lit(2);
            let base = select(compare(&self.at(base + half)).is_gt(), base, base + half);
            ((base, size - half), (size - half).at_most(lit(1)))
        };
        let search = || {
            let base = choose(self.len().at_most(lit(1)), || lit(0), || until((lit(0), self.len()), halve).0);
            let order = compare(&self.at(base));
            ResultExp::when(order.is_eq(), base, base + order.is_lt().cast())
        };
        choose(self.is_empty(), || ResultExp::when(lit(false), lit(0), lit(0)), search)
    }

    /// Implements `chunks_exact`: iterates over the whole chunks of `size` elements. Panics if `size` is
    /// zero.
    #[track_caller]
    pub(super) fn whole_chunks<'a>(self, size: Exp<usize>) -> Iter<'a, Pull<T>> {
        here();
        check(CheckKind::Shape, !size.is_zero(), [size; 2], "chunk size must be non-zero");
        let count = self.len().binary(Binary::Div, size);
        Iter::indexed(count, move |i| self.window(i * size, size))
    }

    /// Implements `xs[range]`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __slice(self, range: impl Bounds) -> Pull<T> {
        let (start, end) = range.__bounds(self.len());
        self.slice_range(start, end)
    }
}

impl<T: Element> Mutable<T> {
    /// Returns a sequential iterator over references to the elements, as [`Pull::iter`] does. Each element is
    /// read when the loop reaches it.
    pub fn iter<'a>(self) -> Iter<'a, &'a T::Exp> {
        references(self)
    }

    /// Implements `m[range]`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __slice(self, range: impl Bounds) -> Mutable<T> {
        let (start, end) = range.__bounds(self.len());
        self.slice_range(start, end)
    }
}

/// Implements `<[T; N]>::try_from(slice)`.
#[track_caller]
pub fn array_from<S: AsSlice, const N: usize>(slice: S) -> ResultExp<[<S::Element as Stage>::Exp; N], ()> {
    slice.__pull().try_into()
}
