//! The staged type of `Option`, with `std`'s methods.

use std::mem;

use pitchstone_codegen::ir::{Field, Scalar};

use super::{ResultExp, field_scalars, normalise_field};
use crate::capture::staging::panic_with_text;
use crate::control::{choose, provided};
use crate::sequence::{Iter, Iterate};
use crate::value::element::Element;
use crate::value::element::declared::Shape;
use crate::value::element::placement::{Extent, Placement};
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Stage, Value, kept, select};

/// The staged type of `Option`: a flag and a payload, which is arbitrary for a `None`.
///
/// Each method has the meaning of the `Option` method with the same name. A closure that it takes runs only
/// where `std`'s would, and `unwrap` or `expect` on a `None` panics the kernel.
#[derive(Clone, Copy)]
pub struct OptionExp<V> {
    pub(crate) is_some: Exp<bool>,
    pub(crate) value: V,
}

/// Returns `Some(value)`.
pub fn some<V>(value: V) -> OptionExp<V> {
    OptionExp::when(lit(true), value)
}

/// Returns `None`.
pub fn none<V: Parts>() -> OptionExp<V> {
    OptionExp::__blank()
}

impl<V> OptionExp<V> {
    /// Returns `Some(value)` if `is_some` holds at run time, and otherwise `None`.
    pub(crate) fn when(is_some: Exp<bool>, value: V) -> Self {
        OptionExp { is_some, value }
    }
}

#[allow(missing_docs, clippy::wrong_self_convention, clippy::should_implement_trait)]
impl<V: Parts> OptionExp<V> {
    pub fn is_some(&self) -> Exp<bool> {
        self.is_some
    }

    pub fn is_none(&self) -> Exp<bool> {
        !self.is_some
    }

    pub fn is_some_and(self, f: impl FnOnce(V) -> Exp<bool>) -> Exp<bool> {
        self.map_or(lit(false), f)
    }

    pub fn is_none_or(self, f: impl FnOnce(V) -> Exp<bool>) -> Exp<bool> {
        self.map_or(lit(true), f)
    }

    #[track_caller]
    pub fn unwrap(self) -> V {
        self.expect("called `Option::unwrap()` on a `None` value")
    }

    #[track_caller]
    pub fn expect(self, message: &str) -> V {
        panic_with_text(self.is_some, message);
        self.value
    }

    pub fn unwrap_or(self, default: V) -> V {
        select(self.is_some, self.value, default)
    }

    pub fn unwrap_or_else(self, f: impl FnOnce() -> V) -> V {
        self.map_or_else(f, |value| value)
    }

    pub fn unwrap_or_default(self) -> V
    where
        V: Default,
    {
        self.unwrap_or_else(V::default)
    }

    pub fn map<U: Parts>(self, f: impl FnOnce(V) -> U) -> OptionExp<U> {
        OptionExp::when(self.is_some, provided(self.is_some, || f(self.value)))
    }

    pub fn map_or<U: Parts>(self, default: U, f: impl FnOnce(V) -> U) -> U {
        self.map_or_else(|| default, f)
    }

    pub fn map_or_else<U: Parts>(self, default: impl FnOnce() -> U, f: impl FnOnce(V) -> U) -> U {
        choose(self.is_some, || f(self.value), default)
    }

    pub fn inspect(self, f: impl FnOnce(&V)) -> Self {
        self.map_or((), |value| f(&value));
        self
    }

    pub fn and<U: Parts>(self, other: OptionExp<U>) -> OptionExp<U> {
        OptionExp::when(self.is_some & other.is_some, other.value)
    }

    pub fn and_then<U: Parts>(self, f: impl FnOnce(V) -> OptionExp<U>) -> OptionExp<U> {
        self.map(f).flatten()
    }

    pub fn filter(self, keep: impl FnOnce(&V) -> Exp<bool>) -> Self {
        OptionExp::when(self.is_some_and(|value| keep(&value)), self.value)
    }

    pub fn or(self, other: Self) -> Self {
        OptionExp::when(self.is_some | other.is_some, self.unwrap_or(other.value))
    }

    pub fn or_else(self, f: impl FnOnce() -> Self) -> Self {
        self.map_or_else(f, some)
    }

    pub fn xor(self, other: Self) -> Self {
        OptionExp::when(self.is_some ^ other.is_some, self.unwrap_or(other.value))
    }

    pub fn zip<U: Parts>(self, other: OptionExp<U>) -> OptionExp<(V, U)> {
        OptionExp::when(self.is_some & other.is_some, (self.value, other.value))
    }

    pub fn ok_or<E: Parts>(self, error: E) -> ResultExp<V, E> {
        ResultExp::when(self.is_some, self.value, error)
    }

    pub fn ok_or_else<E: Parts>(self, f: impl FnOnce() -> E) -> ResultExp<V, E> {
        self.ok_or(provided(!self.is_some, f))
    }

    pub fn take(&mut self) -> Self {
        let old = *self;
        self.is_some = lit(false);
        old
    }

    pub fn take_if(&mut self, f: impl FnOnce(&mut V) -> Exp<bool>) -> Self {
        let mut value = self.value;
        let taken;
        (taken, self.value) = choose(self.is_some, || (f(&mut value), value), || (lit(false), self.value));
        self.is_some &= !taken;
        OptionExp::when(taken, self.value)
    }

    pub fn replace(&mut self, value: V) -> Self {
        mem::replace(self, some(value))
    }

    pub fn insert(&mut self, value: V) -> &mut V {
        *self = some(value);
        &mut self.value
    }

    pub fn get_or_insert(&mut self, value: V) -> &mut V {
        self.insert(self.unwrap_or(value))
    }

    pub fn get_or_insert_with(&mut self, f: impl FnOnce() -> V) -> &mut V {
        self.insert(self.unwrap_or_else(f))
    }

    pub fn as_ref(&self) -> OptionExp<&'static V>
    where
        V: Value,
    {
        OptionExp::when(self.is_some, kept(self.value))
    }

    pub fn iter<'a>(&self) -> Iter<'a, &'a V>
    where
        V: Value,
    {
        OptionExp::when(self.is_some, kept(self.value) as &V).__iter()
    }

    pub fn copied(self) -> OptionExp<V::Peeled> {
        OptionExp::when(self.is_some, self.value.__peeled())
    }

    pub fn cloned(self) -> OptionExp<V::Peeled> {
        self.copied()
    }

    /// Implements `?`: returns whether the function must return early.
    #[doc(hidden)]
    pub fn __fails(self) -> Exp<bool> {
        !self.is_some
    }

    /// Implements `?`: returns the value that the function returns early with.
    #[doc(hidden)]
    pub fn __failure<U: Parts>(self) -> OptionExp<U> {
        none()
    }

    /// Implements `?`: returns the value of the expression when the function goes on.
    #[doc(hidden)]
    pub fn __success(self) -> V {
        self.value
    }
}

#[allow(missing_docs)]
impl<V: Parts> OptionExp<OptionExp<V>> {
    pub fn flatten(self) -> OptionExp<V> {
        self.and(self.value)
    }
}

#[allow(missing_docs)]
impl<A: Parts, B: Parts> OptionExp<(A, B)> {
    pub fn unzip(self) -> (OptionExp<A>, OptionExp<B>) {
        (OptionExp::when(self.is_some, self.value.0), OptionExp::when(self.is_some, self.value.1))
    }
}

impl<V: Parts> Default for OptionExp<V> {
    fn default() -> Self {
        none()
    }
}

#[diagnostic::do_not_recommend]
impl<V: Parts> Parts for OptionExp<V> {
    crate::__written_as!(Option<V::Written>);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.is_some.__leaves(f);
        self.value.__leaves(f);
    }

    fn __blank() -> Self {
        OptionExp::when(lit(false), V::__blank())
    }

    fn __normalise(&mut self) {
        normalise_field(self.is_some, &mut self.value);
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value> Value for OptionExp<V> {
    type Host = Option<V::Host>;
}

#[diagnostic::do_not_recommend]
impl<T: Stage> Stage for Option<T> {
    type Exp = OptionExp<T::Exp>;
}

const fn placement<T: Element>() -> Placement<2> {
    Placement::in_order([bool::__EXTENT, T::__EXTENT])
}

#[diagnostic::do_not_recommend]
impl<T: Element> Element for Option<T> {
    const __EXTENT: Extent = placement::<T>().extent;

    #[inline]
    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        self.is_some().__scalars(at, put);
        field_scalars(self.as_ref(), at + const { placement::<T>().offsets[1] }, put);
    }

    #[inline]
    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        bool::__from_scalars(at, get)
            .then_some(T::__from_scalars(at + const { placement::<T>().offsets[1] }, get))
    }

    fn __shape() -> Shape {
        Shape::of_enum::<Self>(&[bool::__shape(), T::__shape()])
    }
}
