//! Receivers that need work before their method is called.

use std::ops::Index;

use super::Trail;
use super::index::{Slot, Slots};
use super::tiers::{AsElements, AsHost, Probe, tier};
use crate::array::{Mutable, Pull};
use crate::capture::recorder::{fail, here};
use crate::sequence::{AsSlice, Iter, Iterate, SliceExp, SliceMutExp};
use crate::value::element::Element;
use crate::value::enums::Record;
use crate::value::number::Exp;
use crate::value::{Parts, Stage, Value, leaves};

// `std`'s `into_iter` would be found on an array before any of ours.
tier!(IteratedArray::__iterator -> AsIterator for<T> &Probe<T> where T: Iterate + Parts);
tier!(IteratedOther::__iterator -> AsHost for<T> Probe<T>);

// A constant that is a slice would have `std`'s iterators, which take host values.
tier!(TableSlice::__table -> AsElements for<T> &Probe<&[T]> where T: Element);
tier!(TableOther::__table -> AsHost for<T> Probe<T>);

pub trait TableArray {
    fn __table(&self) -> AsElements {
        AsElements
    }
}

impl<T: Element, const N: usize> TableArray for &Probe<&[T; N]> {}

impl AsElements {
    pub fn receiver<T: Element>(self, table: &[T]) -> SliceExp<T> {
        table.__as_slice()
    }
}

pub struct AsIterator;

impl AsIterator {
    pub fn receiver<'a, I: Iterate + 'a>(self, items: I) -> Iter<'a, I::Item> {
        items.__iter()
    }
}

impl AsHost {
    pub fn receiver<T>(self, x: T) -> T {
        x
    }
}

/// The element in `a[i].method()`. The macro cannot see whether the method takes `&mut self`, so it is called on this
/// copy, and the copy is assigned back if it has changed.
pub struct Called<V> {
    before: Option<V>,
    pub element: V,
}

impl<V: Parts> Called<V> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Called { before: None, element: V::__blank() }
    }

    pub fn hold(&mut self, element: V) {
        (self.before, self.element) = (Some(element), element);
    }

    pub fn has_changed(&self) -> bool {
        self.before.is_some_and(|before| leaves(before) != leaves(self.element))
    }
}

#[track_caller]
fn refuse() -> ! {
    here();
    fail(
        "this method changes its receiver, but that is an element of something that cannot be changed here; declare the \
         array `mut`, take a `Mutable`, or copy the element to a `let mut`",
    )
}

/// `a[i]` as a place for a [`Called`] to go back to. Whatever can be indexed has these methods, since most methods change
/// nothing; so where the element cannot be changed, that is an error at capture.
pub trait KeepElement<I, V: Copy> {
    /// For an array that is not declared `mut`.
    #[track_caller]
    fn __keep(&self, _: I) -> Slot<'static, V> {
        refuse()
    }
}

/// The same, for an array that is.
pub trait ChangeElement<I, V: Copy>: KeepElement<I, V> {
    #[track_caller]
    fn __change(&mut self, index: I) -> Slot<'_, V> {
        self.__keep(index)
    }
}

impl<V: Value, const N: usize> KeepElement<Exp<usize>, V> for [V; N] {}

impl<V: Value, const N: usize> ChangeElement<Exp<usize>, V> for [V; N] {
    #[track_caller]
    fn __change(&mut self, index: Exp<usize>) -> Slot<'_, V> {
        self.__borrow(index)
    }
}

impl<T: Element> KeepElement<Exp<usize>, T::Exp> for [T] {}
impl<T: Element> ChangeElement<Exp<usize>, T::Exp> for [T] {}

impl<S: Record + Index<I, Output = V>, I, V: Copy> KeepElement<I, V> for S {}
impl<S: Record + Index<I, Output = V>, I, V: Copy> ChangeElement<I, V> for S {}

/// Each line is a handle, and the place of its element.
macro_rules! handles {
    ($($Handle:ident<T: $Bound:ident>, |$handle:ident, $index:ident| $slot:expr;)*) => {$(
        impl<T: $Bound> KeepElement<Exp<usize>, T::Exp> for $Handle<T> {
            #[track_caller]
            fn __keep(&self, $index: Exp<usize>) -> Slot<'static, T::Exp> {
                let $handle = *self;
                $slot
            }
        }

        impl<T: $Bound> ChangeElement<Exp<usize>, T::Exp> for $Handle<T> {}
    )*};
}

/// An element that must stay as it is, though it may be a row whose elements change.
fn unchanging<V: Value>(element: V) -> Slot<'static, V> {
    Slot::new(element, move |new| {
        if leaves(new) != leaves(element) {
            refuse()
        }
    })
}

handles! {
    Mutable<T: Element>, |m, index| m.__slot(index, &Trail::default());
    SliceMutExp<T: Element>, |slice, index| slice.__borrow(index);
    Pull<T: Stage>, |xs, index| unchanging(xs.__get(index));
    SliceExp<T: Stage>, |xs, index| unchanging(xs.__get(index));
}
