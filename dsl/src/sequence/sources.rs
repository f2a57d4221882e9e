//! The sources of iterators other than ranges: arrays, slices, `Option`s, host collections, and the functions
//! of `std::iter`.

use std::{ops, slice};

use super::{Adapters, AsSlice, Iter, Iterate, SliceExp, SliceMutExp, range};
use crate::array::{Mutable, Pull};
use crate::capture::staging::element_at;
use crate::control::{Ambient, provided};
use crate::value::element::{Element, lift};
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Leaf, Parts, Stage, Value, kept};

/// Implements [`Iterate`]. Each line has the generics, the type, its item type, and the conversion to an
/// `Iter`.
macro_rules! iterate {
    ($([$($generics:tt)*] $Source:ty => $Item:ty, |$source:ident| $items:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Iterate for $Source {
            type Item = $Item;

            fn __iter<'a>(self) -> Iter<'a, $Item>
            where
                Self: 'a,
            {
                let $source = self;
                $items
            }
        }
    )*};
}

iterate! {
    [T: Stage] Pull<T> => T::Exp, |xs| Iter::indexed(xs.len(), move |i| xs.at(i));
    [T: Element] Mutable<T> => T::Exp, |m| m.pull().__iter();
    [V: Parts, const N: usize] [V; N] => V, |array| {
        Iter::indexed(lit(N), move |i| element_at(&array, i)).with(|properties| properties.is_array = true)
    };
    [V: Parts] OptionExp<V> => V, |option| Iter::indexed(option.is_some.cast(), move |_| option.value);
    ['r, T: Stage] &'r Pull<T> => &'r T::Exp, |xs| references(*xs);
    ['r, T: Element] &'r Mutable<T> => &'r T::Exp, |m| references(*m);
    ['r, V: Value, const N: usize] &'r [V; N] => &'r V, |array| references(*array);
    ['r, V: Value] &'r OptionExp<V> => &'r V, |option| references(*option);
    [T: Stage] SliceExp<T> => &'static T::Exp, |xs| references(xs.__pull());
    ['r, T: Stage] &'r SliceExp<T> => &'r T::Exp, |xs| references(xs.__pull());
    ['r, T: Element] &'r SliceMutExp<T> => &'r T::Exp, |xs| references(xs.__pull());
    // A host collection becomes a table of constants.
    [T: Element] Vec<T> => T::Exp, |host| table(&host);
    ['r, T: Element] &'r Vec<T> => &'r T::Exp, |host| references(table(host));
    ['r, T: Element] &'r [T] => &'r T::Exp, |host| references(table(host));
    ['r, T: Element] slice::Iter<'r, T> => &'r T::Exp, |host| references(table(host.as_slice()));
    [T: Int] ops::Range<T> => Exp<T>, |host| range(lit(host.start), lit(host.end)).__iter();
}

/// Iterates over references to the items. Each points to a copy; see [`kept`].
pub(super) fn references<'a, 'r: 'a, V: Value>(items: impl Iterate<Item = V> + 'a) -> Iter<'a, &'r V> {
    items.__iter().map_pure(|item| kept(item))
}

/// Iterates over the elements of a host slice, as constants.
fn table<'a, T: Element>(host: &[T]) -> Iter<'a, T::Exp> {
    let values: Vec<T::Exp> = host.iter().copied().map(lift).collect();
    Iter::indexed(lit(values.len()), move |i| element_at(&values, i))
}

/// Implements `std::iter::empty`.
pub fn empty<'a, V: Parts + 'a>() -> Iter<'a, V> {
    Iter::indexed(lit(0), |_| V::__blank())
}

/// Implements `std::iter::once`.
pub fn once<'a, V: Parts + 'a>(item: V) -> Iter<'a, V> {
    Iter::indexed(lit(1), move |_| item)
}

/// Implements `std::iter::repeat`, as a loop of `usize::MAX` iterations.
pub fn repeat<'a, V: Parts + 'a>(item: V) -> Iter<'a, V> {
    Iter::indexed(lit(usize::MAX), move |_| item)
}

/// Implements `std::iter::repeat_with`.
pub fn repeat_with<'a, V: 'a>(f: impl Fn() -> V + 'a) -> Iter<'a, V> {
    repeat(()).map(move |()| f())
}

/// Implements `std::iter::from_fn`.
pub fn from_fn<'a, V: 'a>(f: impl Fn() -> OptionExp<V> + 'a) -> Iter<'a, V> {
    repeat(()).map_while(move |()| f())
}

/// Implements `std::iter::successors`.
pub fn successors<'a, V: Parts + 'a>(
    first: OptionExp<V>,
    f: impl Fn(&V) -> OptionExp<V> + 'a,
) -> Iter<'a, V> {
    let next = Ambient::new(first);
    from_fn(move || {
        let item: OptionExp<V> = next.get();
        next.set(item.and(provided(item.is_some, || f(&item.value))));
        item
    })
}

/// An item of `iter_mut`: a copy of an element, with its index.
///
/// A `&mut` cannot be a run-time value. So adapters such as `filter` read the copy, and the macro rewrites
/// the loop's body to use `array[index]`.
#[derive(Clone, Copy)]
pub struct Numbered<V> {
    /// The index of the element's row, after `flatten`.
    pub __row: Exp<usize>,
    pub __index: Exp<usize>,
    element: V,
}

impl<V> ops::Deref for Numbered<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.element
    }
}

#[diagnostic::do_not_recommend]
impl<V: Parts> Parts for Numbered<V> {
    crate::__written_as!(V::Written);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.__row.__leaves(f);
        self.__index.__leaves(f);
        self.element.__leaves(f);
    }

    fn __blank() -> Self {
        Numbered { __row: lit(0), __index: lit(0), element: V::__blank() }
    }
}

/// Implements `iter_mut` for a slice that starts at index `first` of its array.
pub fn numbered<'a, T: Stage>(
    slice: impl AsSlice<Element = T>,
    first: Exp<usize>,
) -> Iter<'a, Numbered<T::Exp>> {
    let xs = slice.__pull();
    Iter::indexed(xs.len(), move |i| Numbered { __row: lit(0), __index: first + i, element: xs.at(i) })
}

/// Implements `iter_mut().flatten()` on an array of arrays.
pub fn cells<'a, R: AsSlice + 'a>(
    rows: Iter<'a, Numbered<R>>,
) -> Iter<'a, Numbered<<R::Element as Stage>::Exp>> {
    rows.flat_map(|row| {
        numbered(row.element, lit(0)).map_pure(move |cell| Numbered { __row: row.__index, ..cell })
    })
}

/// Turns a struct with a `#[kernel] impl Iterator` into an `Iter` that calls its `next`. Also returns a
/// function that reads the struct's current state, for resuming it.
pub fn stepped_by<'a, S: Parts + 'a, V: 'a>(
    state: S,
    next: fn(&mut S) -> OptionExp<V>,
) -> (Iter<'a, V>, impl Fn() -> S) {
    let variable = Ambient::new(state);
    let shared = variable.clone();
    let items = from_fn(move || {
        let mut state = shared.get();
        let item = next(&mut state);
        shared.set(state);
        item
    });
    (items, move || variable.get())
}
