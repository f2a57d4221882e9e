//! A `[T; N]` that is lent out as a `&mut [T]`.
//!
//! The array stays in variables. It is the base of the `Pull`s that stand for its slices, so those can be cut, chosen
//! between and carried round loops like any others, and a write finds the array through the slice's description.

use std::marker::PhantomData;

use super::{Entry, Mutable, Pull, Slice};
use crate::capture::recorder::fail;
use crate::capture::staging::{Trail, element_at, replace_element};
use crate::control::{Ambient, WeakAmbient, when};
use crate::value::element::Element;
use crate::value::number::{Exp, lit};
use crate::value::{Value, from_leaves, leaves};

/// Keeps the elements changeable for as long as it lives.
pub(crate) struct LentArray<V: Value> {
    variable: Ambient,
    len: usize,
    pub base: Pull<V::Host>,
}

fn elements<V: Value>(variable: &Ambient, len: usize) -> Vec<V> {
    let mut parts = variable.parts().into_iter();
    (0..len).map(|_| from_leaves(&mut parts)).collect()
}

fn still_lent(variable: &WeakAmbient) -> Ambient {
    variable.upgrade().unwrap_or_else(|| {
        fail("this uses a `&mut [T]` after the call that was lent its array; return a range of indices instead")
    })
}

impl<V: Value> LentArray<V> {
    pub fn new(array: &[V]) -> LentArray<V> {
        let (variable, len) =
            (Ambient::of_parts(array.iter().copied().flat_map(leaves).collect()), array.len());
        let lent = variable.downgrade();
        let read = move |i| element_at(&elements::<V>(&still_lent(&lent), len), i);
        let entry =
            Entry { lent: Some(variable.downgrade()), ..Pull::<V::Host>::entry_for(lit(len), None, read) };
        LentArray { variable, len, base: Pull::of(entry) }
    }

    pub fn elements(&self) -> Vec<V> {
        elements(&self.variable, self.len)
    }
}

impl<T: Element> Pull<T> {
    /// Writes an element that exists, if each of its bases is a `Mutable` or a lent array.
    pub(crate) fn write_through(self, index: Exp<usize>, x: T::Exp) {
        let slice = Slice::of(self.0);
        let lent = |base| Entry::of(Some(base)).lent;
        if slice.bases.iter().all(|&base| lent(base).is_none()) {
            return Mutable::<T>::part(self).__set(index, x, &Trail::default());
        }
        for (is_chosen, base) in slice.choices() {
            let (whole, index) = (Pull::<T>(Some(base), PhantomData), slice.start + index);
            when(is_chosen & slice.guard, || {
                let Some(variable) = lent(base).as_ref().map(still_lent) else {
                    return whole.write_through(index, x);
                };
                let mut all = elements(&variable, whole.len().known().unwrap_or_default());
                replace_element(&mut all, index, x);
                variable.set_parts(all.into_iter().flat_map(leaves).collect());
            });
        }
    }
}
