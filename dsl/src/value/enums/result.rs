//! The staged type of `Result`, with `std`'s methods.

use pitchstone_codegen::ir::{Field, Scalar};

use super::{OptionExp, field_scalars, normalise_field};
use crate::capture::staging::panic_with_text;
use crate::control::{choose, provided};
use crate::value::element::Element;
use crate::value::element::declared::Shape;
use crate::value::element::placement::{Extent, Placement};
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Stage, Value, select};

/// The staged type of `Result`: a flag and both payloads, of which the inactive one is arbitrary.
///
/// Each method has the meaning of the `Result` method with the same name. A closure that it takes runs only
/// where `std`'s would. The panic message of `unwrap` or `expect` does not show the error's value.
#[derive(Clone, Copy)]
pub struct ResultExp<V, E> {
    pub(crate) is_err: Exp<bool>,
    pub(crate) value: V,
    pub(crate) error: E,
}

/// Returns `Ok(value)`.
pub fn ok<V, E: Parts>(value: V) -> ResultExp<V, E> {
    ResultExp::when(lit(true), value, E::__blank())
}

/// Returns `Err(error)`.
pub fn err<V: Parts, E>(error: E) -> ResultExp<V, E> {
    ResultExp::when(lit(false), V::__blank(), error)
}

impl<V, E> ResultExp<V, E> {
    /// Returns `Ok(value)` if `is_ok` holds at run time, and otherwise `Err(error)`.
    pub(crate) fn when(is_ok: Exp<bool>, value: V, error: E) -> Self {
        ResultExp { is_err: !is_ok, value, error }
    }
}

#[allow(missing_docs, clippy::wrong_self_convention)]
impl<V: Parts, E: Parts> ResultExp<V, E> {
    pub fn is_ok(&self) -> Exp<bool> {
        !self.is_err
    }

    pub fn is_err(&self) -> Exp<bool> {
        self.is_err
    }

    pub fn ok(self) -> OptionExp<V> {
        OptionExp::when(!self.is_err, self.value)
    }

    pub fn err(self) -> OptionExp<E> {
        OptionExp::when(self.is_err, self.error)
    }

    pub fn is_ok_and(self, f: impl FnOnce(V) -> Exp<bool>) -> Exp<bool> {
        self.ok().is_some_and(f)
    }

    pub fn is_err_and(self, f: impl FnOnce(E) -> Exp<bool>) -> Exp<bool> {
        self.err().is_some_and(f)
    }

    #[track_caller]
    pub fn unwrap(self) -> V {
        self.expect("called `Result::unwrap()` on an `Err` value")
    }

    #[track_caller]
    pub fn expect(self, message: &str) -> V {
        self.ok().expect(message)
    }

    #[track_caller]
    pub fn unwrap_err(self) -> E {
        panic_with_text(self.is_err, "called `Result::unwrap_err()` on an `Ok` value");
        self.error
    }

    pub fn unwrap_or(self, default: V) -> V {
        select(self.is_err, default, self.value)
    }

    pub fn unwrap_or_else(self, f: impl FnOnce(E) -> V) -> V {
        self.map_or_else(f, |value| value)
    }

    pub fn unwrap_or_default(self) -> V
    where
        V: Default,
    {
        self.ok().unwrap_or_default()
    }

    pub fn map<U: Parts>(self, f: impl FnOnce(V) -> U) -> ResultExp<U, E> {
        ResultExp { is_err: self.is_err, value: provided(!self.is_err, || f(self.value)), error: self.error }
    }

    pub fn map_err<F: Parts>(self, f: impl FnOnce(E) -> F) -> ResultExp<V, F> {
        ResultExp { is_err: self.is_err, value: self.value, error: provided(self.is_err, || f(self.error)) }
    }

    pub fn map_or<U: Parts>(self, default: U, f: impl FnOnce(V) -> U) -> U {
        self.ok().map_or(default, f)
    }

    pub fn map_or_else<U: Parts>(self, default: impl FnOnce(E) -> U, f: impl FnOnce(V) -> U) -> U {
        choose(self.is_err, || default(self.error), || f(self.value))
    }

    pub fn and<U: Parts>(self, other: ResultExp<U, E>) -> ResultExp<U, E> {
        self.and_then(|_| other)
    }

    pub fn and_then<U: Parts>(self, f: impl FnOnce(V) -> ResultExp<U, E>) -> ResultExp<U, E> {
        self.map_or_else(err, f)
    }

    pub fn or<F: Parts>(self, other: ResultExp<V, F>) -> ResultExp<V, F> {
        self.or_else(|_| other)
    }

    pub fn or_else<F: Parts>(self, f: impl FnOnce(E) -> ResultExp<V, F>) -> ResultExp<V, F> {
        self.map_or_else(f, ok)
    }

    /// Implements `?`: returns whether the function must return early.
    #[doc(hidden)]
    pub fn __fails(self) -> Exp<bool> {
        self.is_err
    }

    /// Implements `?`: returns the value that the function returns early with.
    #[doc(hidden)]
    pub fn __failure<U: Parts>(self) -> ResultExp<U, E> {
        err(self.error)
    }

    /// Implements `?`: returns the value of the expression when the function goes on.
    #[doc(hidden)]
    pub fn __success(self) -> V {
        self.value
    }
}

#[diagnostic::do_not_recommend]
impl<V: Parts, E: Parts> Parts for ResultExp<V, E> {
    crate::__written_as!(Result<V::Written, E::Written>);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.is_err.__leaves(f);
        self.value.__leaves(f);
        self.error.__leaves(f);
    }

    fn __blank() -> Self {
        ResultExp { is_err: lit(false), value: V::__blank(), error: E::__blank() }
    }

    fn __normalise(&mut self) {
        normalise_field(!self.is_err, &mut self.value);
        normalise_field(self.is_err, &mut self.error);
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value, E: Value> Value for ResultExp<V, E> {
    type Host = Result<V::Host, E::Host>;
}

#[diagnostic::do_not_recommend]
impl<T: Stage, E: Stage> Stage for Result<T, E> {
    type Exp = ResultExp<T::Exp, E::Exp>;
}

const fn placement<T: Element, E: Element>() -> Placement<3> {
    Placement::in_order([bool::__EXTENT, T::__EXTENT, E::__EXTENT])
}

#[diagnostic::do_not_recommend]
impl<T: Element, E: Element> Element for Result<T, E> {
    const __EXTENT: Extent = placement::<T, E>().extent;

    #[inline]
    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        let offsets = const { placement::<T, E>().offsets };
        self.is_err().__scalars(at, put);
        field_scalars(self.as_ref().ok(), at + offsets[1], put);
        field_scalars(self.as_ref().err(), at + offsets[2], put);
    }

    #[inline]
    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        let offsets = const { placement::<T, E>().offsets };
        let (is_err, value) = (bool::__from_scalars(at, get), T::__from_scalars(at + offsets[1], get));
        let error = E::__from_scalars(at + offsets[2], get);
        if is_err { Err(error) } else { Ok(value) }
    }

    fn __shape() -> Shape {
        Shape::of_enum::<Self>(&[bool::__shape(), T::__shape(), E::__shape()])
    }
}
