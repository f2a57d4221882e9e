//! `&mut [T]` in kernels, and the methods that change a slice or an array.
//!
//! A mutable slice is a `Pull` whose bases are `Mutable`s or borrowed local arrays, and a write goes through
//! `Pull::write_through`.

use std::ops::{Deref, DerefMut};
use std::thread;

use pitchstone_codegen::ir::{CheckKind, LoopHint};

use super::slices::slice_value;
use super::{AsSlice, Bounds, Iter, Iterate, SliceMethods};
use crate::array::{BorrowedArray, Mutable, Pull};
use crate::capture::recorder::{check, here};
use crate::capture::staging::{Slot, Trail, in_bounds};
use crate::control::{choose, repeat, rolled, until, when};
use crate::value::element::Element;
use crate::value::enums::{OrderingExp, ResultExp};
use crate::value::number::{Compare, Exp, lit, total_cmp};
use crate::value::{Leaf, Parts, Stage, Value, leaves, select};

/// The longest array that is sorted by an unrolled sorting network, which keeps it in registers.
const MOST_SORTED_IN_REGISTERS: usize = 32;

/// The staged type of `&mut [T]`: a range of a `Mutable`, or of a borrowed local array.
pub struct SliceMutExp<T>(Pull<T>);

slice_value!(SliceMutExp<T: Element>, &'static mut [T]);

/// A guard for a mutable borrow of a slice. If the slice is of a local array, dropping the guard writes the
/// changed elements back to that array.
pub struct Borrowed<'a, V: Value<Host: Element>> {
    slice: SliceMutExp<V::Host>,
    array: Option<(&'a mut [V], BorrowedArray<V>)>,
}

impl<V: Value<Host: Element>> Deref for Borrowed<'_, V> {
    type Target = SliceMutExp<V::Host>;

    fn deref(&self) -> &Self::Target {
        &self.slice
    }
}

impl<V: Value<Host: Element>> DerefMut for Borrowed<'_, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.slice
    }
}

impl<V: Value<Host: Element>> Drop for Borrowed<'_, V> {
    fn drop(&mut self) {
        if let Some((array, borrowed_array)) = self.array.as_mut().filter(|_| !thread::panicking()) {
            array.copy_from_slice(&borrowed_array.elements());
        }
    }
}

/// An argument that can be passed to a `&mut [T]` parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a `&mut [T]` in a kernel",
    note = "a `&mut` to an array, a `Mutable`, or a range of either can"
)]
pub trait AsMutSlice: Sized {
    type Element: Element;

    /// Starts the mutable borrow.
    fn __lend<'a>(self) -> Borrowed<'a, <Self::Element as Stage>::Exp>
    where
        Self: 'a;
}

/// Implements [`AsMutSlice`] for types that already refer to writable memory, and so need no write-back.
macro_rules! handles {
    ($($Handle:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Element> AsMutSlice for $Handle {
            type Element = T;

            fn __lend<'a>(self) -> Borrowed<'a, T::Exp>
            where
                Self: 'a,
            {
                Borrowed { slice: SliceMutExp(self.__pull()), array: None }
            }
        }
    )*};
}

handles!(Mutable<T>, &mut Mutable<T>, SliceMutExp<T>, &mut SliceMutExp<T>);

#[diagnostic::do_not_recommend]
impl<V: Value<Host: Element>, const N: usize> AsMutSlice for &mut [V; N] {
    type Element = V::Host;

    fn __lend<'a>(self) -> Borrowed<'a, V>
    where
        Self: 'a,
    {
        let borrowed_array = BorrowedArray::new(self);
        Borrowed { slice: SliceMutExp(borrowed_array.base), array: Some((self, borrowed_array)) }
    }
}

impl<T: Element> Mutable<T> {
    /// Implements `&mut m[range]`. The box gives the macro a place to borrow.
    #[doc(hidden)]
    #[track_caller]
    pub fn __slice_mut(self, range: impl Bounds) -> Box<Mutable<T>> {
        Box::new(self.__slice(range))
    }

    /// Sets every element to `x`. It works at any level, and the threads of that level share the elements.
    #[track_caller]
    pub fn fill(self, x: T::Exp) {
        self.update(|_, _| x);
    }

    /// Copies the elements of `source`, which is an array, a slice or a `Pull`. It works at any level, and
    /// the threads of that level share the elements. Panics unless the lengths are equal.
    #[track_caller]
    pub fn copy_from_slice(self, source: impl AsSlice<Element = T>) {
        source.__pull().push().write_to(self);
    }
}

/// The methods of `std`'s mutable slices. Each records a sequential loop at the current level.
impl<T: Element> SliceMutExp<T> {
    #[track_caller]
    pub fn __slice_mut(self, range: impl Bounds) -> Box<Self> {
        Box::new(self.__slice(range))
    }

    #[track_caller]
    pub fn __set(self, index: Exp<usize>, x: T::Exp, _: &Trail) {
        when(in_bounds(index, self.len()), || self.0.write_through(index, x));
    }

    #[track_caller]
    pub fn __slot(self, index: Exp<usize>, _: &Trail) -> Slot<'static, T::Exp> {
        let (old, exists) = (self.__get(index), index.below(self.len()));
        Slot::new(old, move |new| {
            when(exists & lit(leaves(new) != leaves(old)), || self.0.write_through(index, new))
        })
    }

    #[track_caller]
    pub fn __borrow(self, index: Exp<usize>) -> Slot<'static, T::Exp> {
        self.__slot(index, &Trail::default())
    }

    /// Swaps two elements, without bounds checks.
    fn exchange(self, a: Exp<usize>, b: Exp<usize>) {
        let (first, second) = (self.0.at(a), self.0.at(b));
        self.0.write_through(a, second);
        self.0.write_through(b, first);
    }

    /// Swaps elements `a` and `b`. Panics if either index is out of bounds.
    #[track_caller]
    pub fn swap(self, a: Exp<usize>, b: Exp<usize>) {
        when(in_bounds(a, self.len()) & in_bounds(b, self.len()), || self.exchange(a, b));
    }

    /// Sets every element to `x`.
    #[track_caller]
    pub fn fill(self, x: T::Exp) {
        here();
        repeat(self.len(), (), |i, ()| self.0.write_through(i, x));
    }

    /// Copies the elements of `source`. Panics unless the lengths are equal.
    #[track_caller]
    pub fn copy_from_slice(self, source: impl AsSlice<Element = T>) {
        here();
        let (source, len) = (source.__pull(), self.len());
        let message =
            "copy_from_slice: source slice length ({0}) does not match destination slice length ({1})";
        check(CheckKind::Shape, source.len().equals(len), [source.len(), len], message);
        let count = if len.known().is_some() { len } else { source.len() };
        when(source.len().equals(len), || repeat(count, (), |i, ()| self.0.write_through(i, source.at(i))));
    }

    /// Copies the elements in the range `source` to the index `destination`; the two may overlap. Panics if
    /// either range is out of bounds.
    #[track_caller]
    pub fn copy_within(self, source: impl Bounds, destination: Exp<usize>) {
        let (start, end, _) = source.__ends(self.len());
        let source = self.0.slice_range(start, end);
        let (len, is_valid) = (end - start, start.at_most(end) & end.at_most(self.len()));
        let fits = destination.at_most(self.len() - len);
        check(CheckKind::Bounds, fits, [destination; 2], "dest is out of bounds");
        let copy = |n, ()| {
            let i = select(destination.at_most(start), n, len - n - lit(1));
            self.0.write_through(destination + i, source.at(i));
        };
        when(is_valid & fits, || repeat(len, (), copy));
    }

    /// Reverses the order of the elements.
    #[track_caller]
    pub fn reverse(self) {
        here();
        repeat(self.len() / lit(2), (), |i, ()| self.exchange(i, self.len() - i - lit(1)));
    }

    /// Rotates the elements so that the one at `mid` comes first. Panics if `mid` exceeds the length.
    #[track_caller]
    pub fn rotate_left(self, mid: Exp<usize>) {
        let (front, back) = self.split_at_mut(mid);
        [front, back, self].into_iter().for_each(Self::reverse);
    }

    /// Rotates the elements so that the last `count` come first. Panics if `count` exceeds the length.
    #[track_caller]
    pub fn rotate_right(self, count: Exp<usize>) {
        self.rotate_left(self.len() - count);
    }

    /// Returns the first `mid` elements and the rest. Panics if `mid` exceeds the length.
    #[track_caller]
    pub fn split_at_mut(self, mid: Exp<usize>) -> (Self, Self) {
        let (front, back) = self.split_at(mid);
        (SliceMutExp(front.0), SliceMutExp(back.0))
    }

    /// Iterates over chunks of `size` elements, of which the last may be shorter. Panics if `size` is zero.
    #[track_caller]
    pub fn chunks_mut<'a>(self, size: Exp<usize>) -> Iter<'a, Self> {
        self.0.chunks(size).__iter().map_pure(SliceMutExp)
    }

    /// Iterates over chunks of exactly `size` elements, and leaves out any remainder. Panics if `size` is
    /// zero.
    #[track_caller]
    pub fn chunks_exact_mut<'a>(self, size: Exp<usize>) -> Iter<'a, Self> {
        self.0.whole_chunks(size).map_pure(SliceMutExp)
    }

    /// Sorts the elements by `compare`, keeping equal ones in order. It is an insertion sort, which suits the
    /// few elements of one thread; [`Pull::sort`] is for more.
    #[track_caller]
    pub fn sort_by(self, compare: impl Fn(&T::Exp, &T::Exp) -> OrderingExp) {
        here();
        rolled(lit(1), self.len(), LoopHint::None, (), |next, ()| {
            let x = self.0.at(next);
            let shift = |gap: Exp<usize>| {
                let before = self.0.at(gap - lit(1));
                let moves = || {
                    self.0.write_through(gap, before);
                    (gap - lit(1), gap.equals(lit(1)))
                };
                choose(compare(&x, &before).is_lt(), moves, || (gap, lit(true)))
            };
            self.0.write_through(until(next, shift), x);
        });
    }
}

/// Defines the rest of `std`'s sort methods in terms of `sort_by`. All are stable, and order floats as
/// `total_cmp` does.
macro_rules! sorts {
    ($vis:vis [$($receiver:tt)*] $this:ident, $V:ty) => {
        #[track_caller]
        $vis fn sort_unstable_by($($receiver)* $this, compare: impl Fn(&$V, &$V) -> OrderingExp) {
            $this.sort_by(compare);
        }

        sorts!(@each $vis [$($receiver)*] $this, $V, sort sort_by_key);
        sorts!(@each $vis [$($receiver)*] $this, $V, sort_unstable sort_unstable_by_key);
    };
    (@each $vis:vis [$($receiver:tt)*] $this:ident, $V:ty, $plain:ident $by_key:ident) => {
        #[track_caller]
        $vis fn $plain($($receiver)* $this)
        where
            $V: Compare,
        {
            $this.sort_by(|a, b| total_cmp(*a, *b));
        }

        #[track_caller]
        $vis fn $by_key<K: Compare>($($receiver)* $this, key: impl Fn(&$V) -> K) {
            $this.sort_by(|a, b| total_cmp(key(a), key(b)));
        }
    };
}

impl<T: Element> SliceMutExp<T> {
    sorts!(pub [] self, T::Exp);
}

/// The mutating slice methods of an array `[T; N]` in a kernel. They replace those of `std`, which would take
/// host values for their indices and comparisons. Each has the meaning of the [`SliceMutExp`] method with the
/// same name.
pub trait ArrayMethods<V: Value<Host: Element>> {
    fn __elements(&mut self) -> &mut [V];

    /// Borrows the whole array as a mutable slice.
    fn __whole(&mut self) -> Borrowed<'_, V>;

    #[track_caller]
    fn __slice_mut(&mut self, range: impl Bounds) -> Borrowed<'_, V> {
        let mut borrowed = self.__whole();
        borrowed.slice = borrowed.slice.__slice(range);
        borrowed
    }

    #[track_caller]
    fn copy_from_slice(&mut self, source: impl AsSlice<Element = V::Host>) {
        self.__whole().copy_from_slice(source);
    }

    #[track_caller]
    fn copy_within(&mut self, source: impl Bounds, destination: Exp<usize>) {
        self.__whole().copy_within(source, destination);
    }

    #[track_caller]
    fn rotate_left(&mut self, mid: Exp<usize>) {
        self.__whole().rotate_left(mid);
    }

    #[track_caller]
    fn rotate_right(&mut self, count: Exp<usize>) {
        self.__whole().rotate_right(count);
    }

    #[track_caller]
    fn chunks_mut(&mut self, size: Exp<usize>) -> Iter<'_, SliceMutExp<V::Host>> {
        let whole = self.__whole();
        // The closure owns `whole`, so that the borrow lasts as long as the iterator.
        whole.chunks_mut(size).map_pure(move |chunk| (&whole, chunk).1)
    }

    #[track_caller]
    fn chunks_exact_mut(&mut self, size: Exp<usize>) -> Iter<'_, SliceMutExp<V::Host>> {
        let whole = self.__whole();
        whole.chunks_exact_mut(size).map_pure(move |chunk| (&whole, chunk).1)
    }

    #[track_caller]
    fn sort_by(&mut self, compare: impl Fn(&V, &V) -> OrderingExp) {
        here();
        if self.__elements().len() > MOST_SORTED_IN_REGISTERS {
            return self.__whole().sort_by(compare);
        }
        // An odd-even transposition sort. It only swaps neighbours, so it is stable.
        let elements = self.__elements();
        for round in 0..elements.len() {
            for pair in elements[round % 2..].chunks_exact_mut(2) {
                (pair[0], pair[1]) =
                    select(compare(&pair[1], &pair[0]).is_lt(), (pair[1], pair[0]), (pair[0], pair[1]));
            }
        }
    }

    sorts!([&mut] self, V);
}

impl<V: Value<Host: Element>, const N: usize> ArrayMethods<V> for [V; N] {
    fn __elements(&mut self) -> &mut [V] {
        self
    }

    fn __whole(&mut self) -> Borrowed<'_, V> {
        self.__lend()
    }
}
