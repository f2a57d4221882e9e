//! A local `[T; N]` that is borrowed as a `&mut [T]`.
//!
//! The array's elements stay in IR variables. For the length of the borrow it is also registered as a base
//! array, and each `&mut [T]` into it is a [`Slice`] of that base. So such slices can be cut, selected
//! between and carried round loops like any other, and a write finds the variables through the slice's base.

use std::marker::PhantomData;

use super::{Entry, Mutable, Pull, Slice};
use crate::capture::recorder::fail;
use crate::capture::staging::{Trail, element_at, replace_element};
use crate::control::{Ambient, WeakAmbient, when};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Value, from_leaves, leaves};

/// A local array for the length of a mutable borrow. Once this is dropped, any use of its slices is refused.
pub(crate) struct BorrowedArray<V: Value> {
    /// The current values of the elements. Every `if` and loop carries them implicitly.
    variable: Ambient,
    len: usize,
    /// The whole array, as a `Pull` that reads the current values.
    pub base: Pull<V::Host>,
}

/// Returns the current values of the `len` elements in `variable`.
fn elements<V: Value>(variable: &Ambient, len: usize) -> Vec<V> {
    let mut parts = variable.parts().into_iter();
    (0..len).map(|_| from_leaves(&mut parts)).collect()
}

/// Returns the variable of a borrowed array. Refuses the kernel if the borrow has ended.
fn still_borrowed(variable: &WeakAmbient) -> Ambient {
    variable.upgrade().unwrap_or_else(|| {
        fail("this uses a `&mut [T]` after the call that was lent its array; return a range of indices instead")
    })
}

impl<V: Value> BorrowedArray<V> {
    /// Starts a borrow of `array`.
    pub fn new(array: &[V]) -> BorrowedArray<V> {
        let (variable, len) =
            (Ambient::of_parts(array.iter().copied().flat_map(leaves).collect()), array.len());
        let borrowed = variable.downgrade();
        let read = move |i| element_at(&elements::<V>(&still_borrowed(&borrowed), len), i);
        let entry = Entry {
            borrowed: Some(variable.downgrade()),
            ..Pull::<V::Host>::entry_for(lit(len), None, read)
        };
        BorrowedArray { variable, len, base: Pull::of(entry) }
    }

    /// Returns the elements as they are now, with all writes so far.
    pub fn elements(&self) -> Vec<V> {
        elements(&self.variable, self.len)
    }
}

impl<T: Element> Pull<T> {
    /// Writes `x` to element `index`, which must be in bounds. Every base of this array must be a `Mutable`
    /// or a borrowed local array.
    pub(crate) fn write_through(self, index: Exp<usize>, x: T::Exp) {
        let slice = Slice::of(self.0);
        let borrowed = |base| Entry::of(Some(base)).borrowed;
        if slice.bases.iter().all(|&base| borrowed(base).is_none()) {
            return Mutable::<T>::part(self).__set(index, x, &Trail::default());
        }
        for (is_chosen, base) in slice.choices() {
            let (whole, index) = (Pull::<T>(Some(base), PhantomData), slice.start + index);
            when(is_chosen & slice.guard, || {
                let Some(variable) = borrowed(base).as_ref().map(still_borrowed) else {
                    return whole.write_through(index, x);
                };
                let mut all = elements(&variable, whole.len().known().unwrap_or_default());
                replace_element(&mut all, index, x);
                variable.set_parts(all.into_iter().flat_map(leaves).collect());
            });
        }
    }
}
