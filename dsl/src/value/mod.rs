//! The two sides of staging: a type as the user writes it, and what stands for its values at capture.

pub mod element;
pub mod enums;
pub mod number;
mod reference;
pub mod reverse;
pub mod side;

use std::array;

use pitchstone_codegen::ir;

pub(crate) use reference::Referent;
pub use reference::{bytes, kept};

use crate::capture::recorder::{build, with};
use crate::value::number::Exp;

/// A type that may be written in a kernel.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "not a number, an array or another element",
    note = "derive `Element` for a struct of plain data; mark a parameter `#[comptime]` for any other host value"
)]
pub trait Stage: Sized + 'static {
    /// What stands for a value of this type while a kernel is captured.
    type Exp: Value<Host = Self>;
}

/// What stands for a `T` at capture.
pub type Staged<T> = <T as Stage>::Exp;

/// One part of a staged value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// A number or `bool`.
    Scalar(ir::Value),
    /// An array, by its number in the recorder; `None` if it has not been given a value.
    Array(Option<u32>),
}

/// What run-time control flow can carry: a [`Value`], a shared reference to one, or a tuple or an `Option` of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "this must be a number, an array or another element",
    note = "closures, iterators and `&mut`s exist only at capture, so use one in each branch, or choose an index",
    note = "derive `Element` for a struct or an enum; choose among other host values with `comptime!`"
)]
pub trait Parts: Copy {
    /// The type that the user's patterns have.
    #[doc(hidden)]
    type Written;

    /// The same type, without a reference around it.
    #[doc(hidden)]
    type Peeled: Parts;

    /// Whether it is a reference, as a type.
    #[doc(hidden)]
    type Kind;

    /// Calls `f` on each part, in the order of declaration.
    #[doc(hidden)]
    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf));

    /// A value whose numbers are zero and whose arrays are not set.
    #[doc(hidden)]
    fn __blank() -> Self;

    #[doc(hidden)]
    fn __peeled(self) -> Self::Peeled;

    /// Zeroes the fields of the variants that its enums do not hold, so that equal values have equal scalars.
    #[doc(hidden)]
    fn __normalise(&mut self) {}
}

/// A run-time value of a kernel: numbers, arrays, and tuples, arrays, structs and enums of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "this must be a number, an array or another element",
    note = "references, closures and other host values exist only at capture; dereference it, use `copied()`, or \
            derive `Element` for a struct or an enum"
)]
pub trait Value:
    Parts<Written = <Self as Value>::Host, Peeled = Self, Kind = ()>
    + side::Sided<Side = side::InKernel>
    + Sync
    + 'static
{
    /// The type as the user writes it.
    type Host: Stage<Exp = Self>;
}

/// The items of [`Parts`] that are alike for all but references. Its argument is the type as the user writes it.
#[doc(hidden)]
#[macro_export]
macro_rules! __written_as {
    ($Written:ty) => {
        type Written = $Written;
        type Peeled = Self;
        type Kind = ();

        fn __peeled(self) -> Self {
            self
        }
    };
}

/// [`Parts`] without its type, so that control flow is written once.
pub trait Leaves {
    fn visit(&mut self, f: &mut dyn FnMut(&mut Leaf));
}

impl<V: Parts> Leaves for V {
    fn visit(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.__leaves(f);
    }
}

/// A value for a variable that is assigned later, or for code that has panicked.
pub fn blank<V: Parts>() -> V {
    V::__blank()
}

/// The same value, with its type spelled through its host type.
pub fn staged<V: Value>(value: V) -> Staged<V::Host> {
    value
}

/// [`staged`], behind a reference.
pub fn staged_ref<V: Value>(value: &V) -> &Staged<V::Host> {
    value
}

/// [`staged`], behind a `&mut`.
pub fn staged_mut<V: Value>(value: &mut V) -> &mut Staged<V::Host> {
    value
}

pub(crate) fn leaves(mut value: impl Parts) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    value.__leaves(&mut |leaf| leaves.push(*leaf));
    leaves
}

/// The scalars of an element.
pub(crate) fn words(value: impl Parts) -> Vec<ir::Value> {
    leaves(value)
        .into_iter()
        .filter_map(|leaf| if let Leaf::Scalar(word) = leaf { Some(word) } else { None })
        .collect()
}

/// The scalars of an element, in the form in which equal values have equal ones.
pub(crate) fn normal_words(mut value: impl Parts) -> Vec<ir::Value> {
    value.__normalise();
    words(value)
}

pub(crate) fn from_leaves<V: Parts>(leaves: impl IntoIterator<Item = Leaf>) -> V {
    let (mut value, mut leaves) = (V::__blank(), leaves.into_iter());
    value.__leaves(&mut |leaf| *leaf = leaves.next().unwrap_or(*leaf));
    value
}

/// An element with `f` applied to each scalar.
pub(crate) fn map_words<V: Parts>(mut value: V, mut f: impl FnMut(ir::Value) -> ir::Value) -> V {
    value.__leaves(&mut |leaf| {
        if let Leaf::Scalar(word) = leaf {
            *word = f(*word);
        }
    });
    value
}

/// `if cond { a } else { b }` on values that are already computed.
pub(crate) fn select<V: Parts>(cond: Exp<bool>, a: V, b: V) -> V {
    match cond.known() {
        Some(holds) => {
            if holds {
                a
            } else {
                b
            }
        }
        None => {
            from_leaves(leaves(a).into_iter().zip(leaves(b)).map(|(a, b)| select_leaf(cond.word(), a, b)))
        }
    }
}

pub(crate) fn select_leaf(cond: ir::Value, a: Leaf, b: Leaf) -> Leaf {
    match (a, b) {
        (Leaf::Scalar(a), Leaf::Scalar(b))
            if with(|recorder| recorder.payloads_of_none.contains(&[cond, a, b])) =>
        {
            Leaf::Scalar(a)
        }
        (Leaf::Scalar(a), Leaf::Scalar(b)) => Leaf::Scalar(build(|builder| builder.select(cond, a, b))),
        (Leaf::Array(a), Leaf::Array(b)) => Leaf::Array(crate::array::either(cond, a, b)),
        _ => unreachable!("values of one type have the same parts"),
    }
}

#[diagnostic::do_not_recommend]
impl<T: Stage, const N: usize> Stage for [T; N] {
    type Exp = [T::Exp; N];
}

#[diagnostic::do_not_recommend]
impl<V: Value, const N: usize> Value for [V; N] {
    type Host = [V::Host; N];
}

#[diagnostic::do_not_recommend]
impl<V: Parts, const N: usize> Parts for [V; N] {
    crate::__written_as!([V::Written; N]);

    fn __normalise(&mut self) {
        self.iter_mut().for_each(V::__normalise);
    }

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.iter_mut().for_each(|value| value.__leaves(f));
    }

    fn __blank() -> Self {
        array::from_fn(|_| V::__blank())
    }
}

macro_rules! tuple_value {
    ($($T:ident $i:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($T: Stage),*> Stage for ($($T,)*) {
            type Exp = ($($T::Exp,)*);
        }

        #[diagnostic::do_not_recommend]
        impl<$($T: Value),*> Value for ($($T,)*) {
            type Host = ($($T::Host,)*);
        }

        #[allow(unused_variables, clippy::unused_unit)]
        #[diagnostic::do_not_recommend]
        impl<$($T: Parts),*> Parts for ($($T,)*) {
            crate::__written_as!(($($T::Written,)*));

            fn __normalise(&mut self) {
                $(self.$i.__normalise();)*
            }

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
                $(self.$i.__leaves(f);)*
            }

            fn __blank() -> Self {
                ($($T::__blank(),)*)
            }
        }
    };
}

for_tuples!(tuple_value);
