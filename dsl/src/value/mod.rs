//! Staged values: the Rust values that represent a kernel's run-time values while it is captured.
//!
//! Each type that a kernel can use has a *staged type*, and `#[kernel]` substitutes that for it. Operations
//! on a staged value record IR in place of computing.
//!
//! | The user writes | The staged type is |
//! |---|---|
//! | `f32` | `Exp<f32>` |
//! | `(u32, [f32; 2])` | `(Exp<u32>, [Exp<f32>; 2])` |
//! | `Option<u8>` | `OptionExp<Exp<u8>>` |
//! | `Point`, with `#[derive(Element)]` | `PointExp` |
//! | `Pull<f32>` | `Pull<f32>` |
//!
//! [`Stage`] maps a type to its staged type, and [`Value`] maps back. Any staged value flattens to a list of
//! [`Leaf`]s, each a scalar or an array handle, which is how `if` and loops handle values of every type. A
//! scalar leaf is one IR value, which this crate calls a *word*.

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

/// A type that a run-time value of a kernel can have: an element, an array such as `Pull<T>`, or a tuple,
/// struct or enum of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "not a number, an array or another element",
    note = "derive `Element` for a struct of plain data; mark a parameter `#[comptime]` for any other host value"
)]
pub trait Stage: Sized + 'static {
    /// The staged type, which represents a value of this type while a kernel is captured.
    type Exp: Value<Host = Self>;
}

/// The staged type of `T`.
pub type Staged<T> = <T as Stage>::Exp;

/// One scalar or array of a flattened staged value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Leaf {
    /// A number or a `bool`, as an IR value.
    Scalar(ir::Value),
    /// An array, by its index in the recorder's table. It is `None` if the array has no value yet.
    Array(Option<u32>),
}

/// A staged value that a run-time `if` or loop can carry, because it flattens to [`Leaf`]s. It is a
/// [`Value`], a shared reference to one, or a tuple, array or `Option` of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "this must be a number, an array or another element",
    note = "closures, iterators and `&mut`s exist only at capture, so use one in each branch, or choose an index",
    note = "derive `Element` for a struct or an enum; choose among other host values with `comptime!`"
)]
pub trait Parts: Copy {
    /// The type as the user writes it, which is the type of the user's patterns.
    #[doc(hidden)]
    type Written;

    /// `Self` with any outer references removed.
    #[doc(hidden)]
    type Peeled: Parts;

    /// `Reference` if `Self` is a reference, and otherwise `()`. It keeps trait implementations for the two
    /// from overlapping.
    #[doc(hidden)]
    type Kind;

    /// Calls `f` on each leaf, in declaration order. `f` may replace the leaf.
    #[doc(hidden)]
    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf));

    /// Returns a placeholder, whose scalars are zero and whose arrays have no value.
    #[doc(hidden)]
    fn __blank() -> Self;

    /// Copies the value out from behind any references.
    #[doc(hidden)]
    fn __peeled(self) -> Self::Peeled;

    /// Zeroes the fields of inactive enum variants, so that equal values have equal scalars.
    #[doc(hidden)]
    fn __normalise(&mut self) {}
}

/// The staged type of a kernel's run-time value: a number, an array, or a tuple, fixed-size array, struct or
/// enum of those. It is the inverse of [`Stage`].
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
    /// The type as the user writes it, such as `f32` for `Exp<f32>`.
    type Host: Stage<Exp = Self>;
}

/// Defines the items of [`Parts`] that are the same for every type but a reference. Its argument is the type
/// as the user writes it.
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

/// The object-safe part of [`Parts`], so that control flow can hold locals of different types in one list.
pub trait Leaves {
    /// Calls `f` on each leaf, in declaration order. `f` may replace the leaf.
    fn visit(&mut self, f: &mut dyn FnMut(&mut Leaf));
}

impl<V: Parts> Leaves for V {
    fn visit(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.__leaves(f);
    }
}

/// Returns a placeholder value, for a variable that is assigned later or for a path that has panicked.
pub fn blank<V: Parts>() -> V {
    V::__blank()
}

/// Returns `value` unchanged, with its type written as `Staged<V::Host>`. That lets generic code pass a `V`
/// where the staged type of `V::Host` is expected.
pub fn staged<V: Value>(value: V) -> Staged<V::Host> {
    value
}

/// Returns the reference unchanged, with its target's type written as `Staged<V::Host>`.
pub fn staged_ref<V: Value>(value: &V) -> &Staged<V::Host> {
    value
}

/// Returns the `&mut` unchanged, with its target's type written as `Staged<V::Host>`.
pub fn staged_mut<V: Value>(value: &mut V) -> &mut Staged<V::Host> {
    value
}

/// Flattens a value to its leaves.
pub(crate) fn leaves(mut value: impl Parts) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    value.__leaves(&mut |leaf| leaves.push(*leaf));
    leaves
}

/// Returns the scalar leaves of a value, as IR values.
pub(crate) fn words(value: impl Parts) -> Vec<ir::Value> {
    leaves(value)
        .into_iter()
        .filter_map(|leaf| if let Leaf::Scalar(word) = leaf { Some(word) } else { None })
        .collect()
}

/// Returns the scalar leaves of a value with inactive enum fields zeroed, so that equal values have equal
/// scalars.
pub(crate) fn normal_words(mut value: impl Parts) -> Vec<ir::Value> {
    value.__normalise();
    words(value)
}

/// Builds a value from its leaves. It is the inverse of [`leaves()`].
pub(crate) fn from_leaves<V: Parts>(leaves: impl IntoIterator<Item = Leaf>) -> V {
    let (mut value, mut leaves) = (V::__blank(), leaves.into_iter());
    value.__leaves(&mut |leaf| *leaf = leaves.next().unwrap_or(*leaf));
    value
}

/// Returns `value` with `f` applied to each scalar leaf.
pub(crate) fn map_words<V: Parts>(mut value: V, mut f: impl FnMut(ir::Value) -> ir::Value) -> V {
    value.__leaves(&mut |leaf| {
        if let Leaf::Scalar(word) = leaf {
            *word = f(*word);
        }
    });
    value
}

/// Returns `a` if `cond` holds, and otherwise `b`, without a branch. Both have been computed already.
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

/// Selects between two leaves of the same kind.
pub(crate) fn select_leaf(cond: ir::Value, a: Leaf, b: Leaf) -> Leaf {
    match (a, b) {
        // `a` is an `Option`'s payload that is known to equal `b` when the flag `cond` is false.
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
