//! `a[i]` on arrays of a fixed size. The builder decides whether an index that is not known becomes selects, a
//! table or local memory.

use std::ops::{Deref, DerefMut, Index};
use std::thread;

use pitchstone_codegen::ir::{self, CheckKind};

use super::Trail;
use crate::capture::recorder::{build, check, here};
use crate::sequence::{AsSlice, Bounds, SliceExp};
use crate::value::element::{Element, lift};
use crate::value::enums::Record;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Value, from_leaves, leaves, select_leaf};

/// Whether `index < len`. If not, the kernel panics.
#[track_caller]
pub fn in_bounds(index: Exp<usize>, len: Exp<usize>) -> Exp<bool> {
    here();
    let ok = index.below(len);
    check(CheckKind::Bounds, ok, [len, index], "index out of bounds: the len is {0} but the index is {1}");
    ok
}

/// The elements' parts at each position: scalars, or else arrays.
fn columns(elements: impl Iterator<Item = impl Parts>) -> Vec<Result<Vec<ir::Value>, Vec<Leaf>>> {
    let rows: Vec<Vec<Leaf>> = elements.map(leaves).collect();
    let column = |at: usize| {
        let scalar = |row: &Vec<Leaf>| if let Leaf::Scalar(word) = row[at] { Some(word) } else { None };
        rows.iter().map(scalar).collect::<Option<_>>().ok_or_else(|| rows.iter().map(|row| row[at]).collect())
    };
    (0..rows.first().map_or(0, Vec::len)).map(column).collect()
}

fn choose<V: Parts>(len: usize, index: Exp<usize>, element: impl Fn(usize) -> V) -> V {
    if let Some(known) = index.known() {
        return if known < len { element(known) } else { V::__blank() };
    }
    let pick = |values| Leaf::Scalar(build(|builder| builder.pick(values, index.word())));
    let among = |arrays: Vec<Leaf>| {
        (1..len).fold(arrays[0], |others, at| select_leaf(index.equals(lit(at)).word(), arrays[at], others))
    };
    from_leaves(columns((0..len).map(element)).into_iter().map(|column| column.map_or_else(among, pick)))
}

/// An element that is known to exist.
pub(crate) fn element_at<V: Parts>(elements: &[V], index: Exp<usize>) -> V {
    choose(elements.len(), index, |at| elements[at])
}

/// Replaces an element that is known to exist.
pub(crate) fn replace_element<V: Value>(elements: &mut [V], index: Exp<usize>, new: V) {
    replace(elements, index, element_at(elements, index), new);
}

/// Makes `elements[index]` be `new`. Only the parts in which that differs from `old` are written.
fn replace<V: Value>(elements: &mut [V], index: Exp<usize>, old: V, new: V) {
    if let Some(known) = index.known() {
        return elements.get_mut(known).into_iter().for_each(|element| *element = new);
    }
    let mut rows: Vec<Vec<Leaf>> = elements.iter().copied().map(leaves).collect();
    let parts = columns(elements.iter().copied()).into_iter().zip(leaves(old).into_iter().zip(leaves(new)));
    for (at, (column, (_, new))) in parts.enumerate().filter(|(_, (_, (old, new)))| old != new) {
        let changed: Vec<Leaf> = match (column, new) {
            (Ok(values), Leaf::Scalar(word)) => build(|builder| builder.put(values, index.word(), word))
                .into_iter()
                .map(Leaf::Scalar)
                .collect(),
            (Err(arrays), _) => (0..)
                .zip(arrays)
                .map(|(at, old)| select_leaf(index.equals(lit(at)).word(), new, old))
                .collect(),
            _ => unreachable!("values of one type have the same parts"),
        };
        rows.iter_mut().zip(changed).for_each(|(row, leaf)| row[at] = leaf);
    }
    elements.iter_mut().zip(rows).for_each(|(element, row)| *element = from_leaves(row));
}

/// Reads an element of an array of run-time values.
pub trait Get {
    type Output;

    fn __get(&self, index: Exp<usize>) -> Self::Output;

    /// The same, as one of several indices of a place.
    fn __follow(&self, index: Exp<usize>, trail: &Trail) -> Self::Output;
}

impl<V: Value, const N: usize> Get for [V; N] {
    type Output = V;

    #[track_caller]
    fn __get(&self, index: Exp<usize>) -> V {
        in_bounds(index, lit(N));
        choose(N, index, |at| self[at])
    }

    #[track_caller]
    fn __follow(&self, index: Exp<usize>, trail: &Trail) -> V {
        in_bounds(index, lit(N));
        trail.follow(self, index).map_or_else(|| choose(N, index, |at| self[at]), |slot| *slot)
    }
}

/// Reads an element of a host slice or `Vec`.
pub trait GetFromHost {
    type Output;

    fn __get(&self, index: Exp<usize>) -> Self::Output;

    #[track_caller]
    fn __follow(&self, index: Exp<usize>, _: &Trail) -> Self::Output {
        self.__get(index)
    }

    #[track_caller]
    fn __slice(&self, range: impl Bounds) -> SliceExp<Self::Element>
    where
        Self: AsSlice,
    {
        self.__as_slice().__slice(range)
    }
}

impl<T: Element> GetFromHost for [T] {
    type Output = T::Exp;

    #[track_caller]
    fn __get(&self, index: Exp<usize>) -> T::Exp {
        in_bounds(index, lit(self.len()));
        choose(self.len(), index, |at| lift(self[at]))
    }
}

/// Reads an element of a struct that has a `#[kernel] impl Index`.
pub trait GetIndexed<I>: Index<I, Output: Copy> {
    fn __get(&self, index: I) -> Self::Output {
        self[index]
    }

    fn __follow(&self, index: I, _: &Trail) -> Self::Output {
        self[index]
    }

    fn __slice(&self, index: I) -> Self::Output {
        self[index]
    }
}

impl<V: Record + Index<I, Output: Copy>, I> GetIndexed<I> for V {}

/// What `#[kernel] impl IndexMut` implements. A `&mut` cannot be chosen at run time, so the macro makes each place that
/// `index_mut` gives the target of an assignment.
pub trait AssignIndexed<I>: Index<I, Output: Parts> + Copy {
    /// Gives what the place held.
    fn index_mut(&mut self, index: I, value: Self::Output) -> Self::Output;

    fn __set(&mut self, index: I, value: Self::Output, _: &Trail) {
        self.index_mut(index, value);
    }

    fn __slot<'a>(&'a mut self, index: I, _: &Trail) -> Slot<'a, Self::Output>
    where
        I: Copy + 'a,
    {
        self.__borrow(index)
    }

    fn __borrow<'a>(&'a mut self, index: I) -> Slot<'a, Self::Output>
    where
        I: Copy + 'a,
    {
        // The place is read through a copy, so that anything else which `index_mut` changes is changed once.
        let old = { *self }.index_mut(index, Parts::__blank());
        Slot::new(old, move |new| _ = self.index_mut(index, new))
    }
}

/// Changes an element of an array of run-time values.
pub trait Slots<V: Value> {
    /// `a[i]` as a place that is assigned to.
    fn __slot(&mut self, index: Exp<usize>, trail: &Trail) -> Slot<'_, V>;

    /// `&mut a[i]`.
    fn __borrow(&mut self, index: Exp<usize>) -> Slot<'_, V>;

    /// `a[i] = value`.
    #[track_caller]
    fn __set(&mut self, index: Exp<usize>, value: V, trail: &Trail) {
        *self.__slot(index, trail) = value;
    }

    /// Takes the place of the slice's method, whose indices are the host's.
    #[track_caller]
    fn swap(&mut self, a: Exp<usize>, b: Exp<usize>) {
        let first = *self.__borrow(a);
        let second = std::mem::replace(&mut *self.__borrow(b), first);
        *self.__borrow(a) = second;
    }
}

impl<V: Value, const N: usize> Slots<V> for [V; N] {
    #[track_caller]
    fn __slot(&mut self, index: Exp<usize>, trail: &Trail) -> Slot<'_, V> {
        in_bounds(index, lit(N));
        trail.follow(self, index).unwrap_or_else(|| slot(self, index))
    }

    #[track_caller]
    fn __borrow(&mut self, index: Exp<usize>) -> Slot<'_, V> {
        in_bounds(index, lit(N));
        slot(self, index)
    }
}

fn slot<V: Value>(array: &mut [V], index: Exp<usize>) -> Slot<'_, V> {
    let value = choose(array.len(), index, |at| array[at]);
    Slot::new(value, move |new| replace(array, index, value, new))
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
