//! `a[i]` on arrays of a fixed size. An index that is not known chooses among all the elements.

use std::ops::{Deref, DerefMut};
use std::thread;

use pitchstone_codegen::ir::CheckKind;

use crate::capture::recorder::{check, here};
use crate::value::element::{Element, lift};
use crate::value::number::{Exp, lit};
use crate::value::{Value, select};

/// Whether `index < len`. If not, the kernel panics.
#[track_caller]
pub fn in_bounds(index: Exp<usize>, len: Exp<usize>) -> Exp<bool> {
    here();
    let ok = index.below(len);
    check(CheckKind::Bounds, ok, [len, index], "index out of bounds: the len is {0} but the index is {1}");
    ok
}

/// Chooses by the bits of the index, which takes one test for each bit.
fn choose<V: Value>(len: usize, index: Exp<usize>, element: impl Fn(usize) -> V) -> V {
    if let Some(known) = index.known() {
        return if known < len { element(known) } else { V::__blank() };
    }
    let (mut candidates, mut bit): (Vec<V>, usize) = ((0..len).map(element).collect(), 1);
    while candidates.len() > 1 {
        let clear = (index & lit(bit)).is_zero();
        candidates = candidates.chunks(2).map(|pair| select(clear, pair[0], pair[pair.len() - 1])).collect();
        bit *= 2;
    }
    candidates.pop().unwrap_or_else(V::__blank)
}

/// Reads an element of an array of run-time values.
pub trait Get {
    type Output;

    fn __get(&self, index: Exp<usize>) -> Self::Output;
}

impl<V: Value, const N: usize> Get for [V; N] {
    type Output = V;

    #[track_caller]
    fn __get(&self, index: Exp<usize>) -> V {
        in_bounds(index, lit(N));
        choose(N, index, |at| self[at])
    }
}

/// Reads an element of a host slice or `Vec`.
pub trait GetFromHost {
    type Output;

    fn __get(&self, index: Exp<usize>) -> Self::Output;
}

impl<T: Element> GetFromHost for [T] {
    type Output = T::Exp;

    #[track_caller]
    fn __get(&self, index: Exp<usize>) -> T::Exp {
        in_bounds(index, lit(self.len()));
        choose(self.len(), index, |at| lift(self[at]))
    }
}

/// Changes an element of an array of run-time values.
pub trait Slots<V: Value> {
    /// `a[i]` as a place.
    fn __slot(&mut self, index: Exp<usize>) -> Slot<'_, V>;

    /// `&mut a[i]`.
    #[track_caller]
    fn __borrow(&mut self, index: Exp<usize>) -> Slot<'_, V> {
        self.__slot(index)
    }

    /// `a[i] = value`.
    #[track_caller]
    fn __set(&mut self, index: Exp<usize>, value: V) {
        *self.__slot(index) = value;
    }

    /// Takes the place of the slice's method, whose indices are the host's.
    #[track_caller]
    fn swap(&mut self, a: Exp<usize>, b: Exp<usize>) {
        let first = *self.__slot(a);
        let second = std::mem::replace(&mut *self.__slot(b), first);
        self.__set(a, second);
    }
}

impl<V: Value, const N: usize> Slots<V> for [V; N] {
    #[track_caller]
    fn __slot(&mut self, index: Exp<usize>) -> Slot<'_, V> {
        let value = self.__get(index);
        Slot::new(value, move |new| {
            for (at, element) in self.iter_mut().enumerate() {
                *element = select(index.equals(lit(at)), new, *element);
            }
        })
    }
}

/// A copy of an element, which is written back when it is dropped.
pub struct Slot<'a, V: Copy> {
    value: V,
    write_back: Box<dyn FnMut(V) + 'a>,
}

impl<'a, V: Copy> Slot<'a, V> {
    pub(crate) fn new(value: V, write_back: impl FnMut(V) + 'a) -> Self {
        Slot { value, write_back: Box::new(write_back) }
    }
}

impl<V: Copy> Deref for Slot<'_, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V: Copy> DerefMut for Slot<'_, V> {
    fn deref_mut(&mut self) -> &mut V {
        &mut self.value
    }
}

impl<V: Copy> Drop for Slot<'_, V> {
    fn drop(&mut self) {
        if !thread::panicking() {
            (self.write_back)(self.value);
        }
    }
}
