//! Asks rustc: does this method's receiver need converting, and does the method change it?
//!
//! Some receivers would find a method of `std` that works on host values. Autoref specialisation converts
//! them to the library's types first:
//!
//! ```text
//! a.into_iter()   =>   (&&probe(&a)).__iterator().receiver(a).into_iter()
//! TABLE.iter()    =>   (&&probe(&TABLE)).__table().receiver(TABLE).iter()
//! ```
//!
//! Whether `a[i].method()` takes `&mut self` is not asked of rustc, but observed at capture; see [`Called`].

use std::ops::Index;

use super::Trail;
use super::index::{Slot, Slots};
use super::probe::{Probe, candidate};
use super::sides::{AsElements, AsHost};
use crate::array::{Mutable, Pull};
use crate::capture::recorder::{fail, here};
use crate::sequence::{AsSlice, Iter, Iterate, SliceExp, SliceMutExp};
use crate::value::element::Element;
use crate::value::enums::Record;
use crate::value::number::Exp;
use crate::value::{Parts, Stage, Value, leaves};

// `__iterator`: method lookup on an array would find `std`'s `into_iter` before the library's.
candidate!(IteratedArray::__iterator -> AsIterator for<T> &Probe<T> where T: Iterate + Parts);
candidate!(IteratedOther::__iterator -> AsHost for<T> Probe<T>);

// `__table`: a constant slice would have `std`'s iterators, whose closures take host values.
candidate!(TableSlice::__table -> AsElements for<T> &Probe<&[T]> where T: Element);
candidate!(TableOther::__table -> AsHost for<T> Probe<T>);

/// The candidate for a constant that is a reference to an array.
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

/// The tag for a staged value that is converted to the library's iterator.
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

/// Holds the receiver of `a[i].method()`. The macro cannot see whether the method takes `&mut self`, so it
/// calls the method on this copy, and assigns the copy back if its leaves have changed:
///
/// ```text
/// called.hold(a.__get(i));
/// let result = called.element.method();
/// if called.has_changed() { *a.__change(i) = called.element; }
/// ```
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

/// Refuses the kernel because a method has changed an element that cannot be assigned to.
#[track_caller]
fn refuse() -> ! {
    here();
    fail(
        "this method changes its receiver, but that is an element of something that cannot be changed here; declare the \
         array `mut`, take a `Mutable`, or copy the element to a `let mut`",
    )
}

/// Provides the place that a changed [`Called`] is assigned back to, for an array that is not declared `mut`.
///
/// Every indexable type implements this trait, because the assignment must compile even when the method
/// changes nothing. If the element cannot be changed, the error comes at capture.
pub trait KeepElement<I, V: Copy> {
    /// Returns `self[index]` as the target of an assignment, or refuses the kernel.
    #[track_caller]
    fn __keep(&self, _: I) -> Slot<'static, V> {
        refuse()
    }
}

/// Provides the place that a changed [`Called`] is assigned back to, for an array that is declared `mut`.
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

/// Implements both traits for array handles, which need not be `mut`. Each line gives a handle's type and the
/// slot for its element.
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

/// Returns a slot that refuses the kernel if `element` is replaced. The element may be a row, whose own
/// elements can still change.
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
