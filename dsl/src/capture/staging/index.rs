//! Asks rustc: what does `a[i]` do for this type of `a`?
//!
//! `Index` must return a reference, but there is none to an element that is chosen at run time. So the macro
//! turns indexing into method calls, and ordinary method lookup finds them on arrays, host slices, `Pull`s,
//! `Mutable`s and users' structs:
//!
//! ```text
//! a[i]        =>   a.__get(i)
//! a[i] = x    =>   a.__set(i, x, &trail)
//! a[i] += x   =>   *a.__slot(i, &trail) += x
//! &mut a[i]   =>   &mut *a.__borrow(i)
//! ```
//!
//! This module implements them for fixed-size arrays, host slices and structs. The IR builder decides whether
//! a run-time index becomes selects, a constant table or local memory.

use std::ops::{Deref, DerefMut, Index};
use std::thread;

use pitchstone_codegen::ir::{self, CheckKind};

use super::Trail;
use crate::capture::recorder::{build, check, fail, here};
use crate::sequence::{AsSlice, Bounds, SliceExp};
use crate::value::element::{Element, lift};
use crate::value::enums::Record;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Value, from_leaves, leaves, select_leaf};

/// Records a bounds check of `index < len`, and returns that condition for the caller to predicate its access
/// on.
#[track_caller]
pub fn in_bounds(index: Exp<usize>, len: Exp<usize>) -> Exp<bool> {
    here();
    let ok = index.below(len);
    check(CheckKind::Bounds, ok, [len, index], "index out of bounds: the len is {0} but the index is {1}");
    ok
}

/// The leaves that the elements of an array have at one position, such as the `x` of every `Point`.
enum Column {
    Scalars(Vec<ir::Value>),
    Arrays(Vec<Leaf>),
}

/// Transposes the leaves of `elements`: returns one column for each leaf of the element type.
fn columns(elements: impl Iterator<Item = impl Parts>) -> Vec<Column> {
    let rows: Vec<Vec<Leaf>> = elements.map(leaves).collect();
    let column = |at: usize| {
        let scalar = |row: &Vec<Leaf>| if let Leaf::Scalar(word) = row[at] { Some(word) } else { None };
        match rows.iter().map(scalar).collect() {
            Some(scalars) => Column::Scalars(scalars),
            None => Column::Arrays(rows.iter().map(|row| row[at]).collect()),
        }
    };
    (0..rows.first().map_or(0, Vec::len)).map(column).collect()
}

/// Returns `element(index)` for an index that may be known only at run time. The result is arbitrary if the
/// index is out of bounds.
fn choose<V: Parts>(len: usize, index: Exp<usize>, element: impl Fn(usize) -> V) -> V {
    if let Some(known) = index.known() {
        return if known < len { element(known) } else { V::__blank() };
    }
    let pick = |values| Leaf::Scalar(build(|builder| builder.pick(values, index.word())));
    let among = |arrays: Vec<Leaf>| {
        (1..len).fold(arrays[0], |others, at| select_leaf(index.equals(lit(at)).word(), arrays[at], others))
    };
    from_leaves(columns((0..len).map(element)).into_iter().map(|column| match column {
        Column::Scalars(values) => pick(values),
        Column::Arrays(arrays) => among(arrays),
    }))
}

/// Returns `elements[index]`, without a bounds check.
pub(crate) fn element_at<V: Parts>(elements: &[V], index: Exp<usize>) -> V {
    choose(elements.len(), index, |at| elements[at])
}

/// Assigns `new` to `elements[index]`, without a bounds check.
pub(crate) fn replace_element<V: Value>(elements: &mut [V], index: Exp<usize>, new: V) {
    replace(elements, index, element_at(elements, index), new);
}

/// Assigns `new` to `elements[index]`, whose current value is `old`. Only the leaves that differ are written.
fn replace<V: Value>(elements: &mut [V], index: Exp<usize>, old: V, new: V) {
    if let Some(known) = index.known() {
        return elements.get_mut(known).into_iter().for_each(|element| *element = new);
    }
    let mut rows: Vec<Vec<Leaf>> = elements.iter().copied().map(leaves).collect();
    let parts = columns(elements.iter().copied()).into_iter().zip(leaves(old).into_iter().zip(leaves(new)));
    for (at, (column, (_, new))) in parts.enumerate().filter(|(_, (_, (old, new)))| old != new) {
        let changed: Vec<Leaf> = match (column, new) {
            (Column::Scalars(values), Leaf::Scalar(word)) => {
                build(|builder| builder.put(values, index.word(), word))
                    .into_iter()
                    .map(Leaf::Scalar)
                    .collect()
            }
            (Column::Arrays(arrays), _) => (0..)
                .zip(arrays)
                .map(|(at, old)| select_leaf(index.equals(lit(at)).word(), new, old))
                .collect(),
            _ => unreachable!("values of one type have the same parts"),
        };
        rows.iter_mut().zip(changed).for_each(|(row, leaf)| row[at] = leaf);
    }
    elements.iter_mut().zip(rows).for_each(|(element, row)| *element = from_leaves(row));
}

/// Reads an element of an array of staged values.
pub trait Get {
    type Output;

    /// Returns a copy of `self[index]`.
    fn __get(&self, index: Exp<usize>) -> Self::Output;

    /// Returns a copy of `self[index]`, as one step of a place with several indices, which share `trail`.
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

/// Reads an element of a host slice or `Vec`, whose elements become constants of the kernel.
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

/// The trait that `#[kernel] impl IndexMut` implements in place of `IndexMut`.
///
/// A `&mut` cannot be chosen at run time. So the macro rewrites the user's `index_mut` to take a value, and
/// to assign it to each place that the original would have returned.
pub trait AssignIndexed<I>: Index<I, Output: Parts> {
    fn index_mut(&mut self, index: I, value: Self::Output);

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
        Slot::new(self[index], move |new| self.index_mut(index, new))
    }
}

/// Refuses the kernel if a user's `index_mut` has changed `self` from `before` to `now`. A kernel may run
/// `index_mut` any number of times, so it may do nothing but choose a place.
pub fn require_same_for_index<V: Parts>(before: V, now: V) {
    if leaves(before) != leaves(now) {
        fail(
            "in a kernel, `index_mut` may only choose a place, but this one also changes `self`; write a method instead",
        );
    }
}

/// Changes an element of an array of staged values.
pub trait Slots<V: Value> {
    /// Returns `self[index]` as the target of an assignment.
    fn __slot(&mut self, index: Exp<usize>, trail: &Trail) -> Slot<'_, V>;

    /// Returns `self[index]` as the target of a `&mut` borrow.
    fn __borrow(&mut self, index: Exp<usize>) -> Slot<'_, V>;

    /// Assigns `value` to `self[index]`.
    #[track_caller]
    fn __set(&mut self, index: Exp<usize>, value: V, trail: &Trail) {
        *self.__slot(index, trail) = value;
    }

    /// Swaps two elements. This hides the slice method `swap`, which takes host indices.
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

/// Stands in for a `&mut` to an element: holds a copy, and writes the copy back when it is dropped.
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
        // A refusal unwinds through here, and nothing may be recorded after it.
        if !thread::panicking() {
            (self.write_back)(self.value);
        }
    }
}
