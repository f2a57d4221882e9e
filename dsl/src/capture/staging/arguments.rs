//! Arguments that may be for a host function, and that take the side which its parameter has.
//!
//! An `Option` of the host's is a constant of the kernel wherever it is used, but a host function must still be able to
//! take it. Likewise `match pick(i) { Mode::Flat => .. }` may call a host function with a value that is known.
//!
//! Each conversion is an implementation of [`Becomes`], with its own type for an integer literal. The parameter's type
//! leaves one of them. If it is generic, the literal falls back to `i32`, which leaves the argument as it is.

use std::cmp::Ordering;

use super::tiers::{AsElement, AsHost, AsScalar, AsStaged, Probe, tier};
use crate::value::Value;
use crate::value::element::{Element, lift};
use crate::value::number::{Exp, Prim, lit};

/// An element that a host function may take from a kernel's code.
pub trait SharedWithHost {}
impl<T> SharedWithHost for Option<T> {}
impl<T, E> SharedWithHost for Result<T, E> {}
impl SharedWithHost for Ordering {}
impl SharedWithHost for char {}
impl SharedWithHost for u128 {}
impl SharedWithHost for i128 {}
impl<T: SharedWithHost, const N: usize> SharedWithHost for [T; N] {}

/// Every number that is not [`SharedWithHost`]. An unsuffixed literal is one of these.
pub trait Narrow {}

macro_rules! narrow {
    ($($T:ty)*) => {$(impl Narrow for $T {})*};
}
narrow!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

// An argument that may be a host value.
tier!(PassedScalar::__passer -> AsScalar for<T> &&&Probe<T> where T: Narrow);
tier!(PassedEitherWay::__passer -> EitherWay for<T> &&Probe<T> where T: SharedWithHost + Element);
tier!(PassedElement::__passer -> AsElement for<T> &Probe<T> where T: Element);
tier!(PassedHost::__passer -> AsHost for<T> Probe<T>);

// An argument of a function that may be the host's. One that gives a run-time value is not.
tier!(GivenAsItIs::__argument -> AsHost for<T> &&Probe<(AsStaged, T)>);
tier!(GivenEitherWay::__argument -> AsStaged for<Mode, T> &Probe<(Mode, T)> where T: Value<Host: Element>);
tier!(GivenOnHost::__argument -> AsHost for<T> Probe<T>);

pub struct EitherWay;

/// A host value, or a run-time one.
pub struct Hosted<T>(T);
pub struct Recorded<V>(V);

#[diagnostic::on_unimplemented(message = "this argument cannot be a `{To}`", label = "its type is another")]
pub trait Becomes<To, Choice> {
    #[track_caller]
    fn convert(self) -> To;
}

impl<T> Becomes<T, i32> for Hosted<T> {
    fn convert(self) -> T {
        self.0
    }
}

impl<T: Element> Becomes<T::Exp, u8> for Hosted<T> {
    fn convert(self) -> T::Exp {
        lift(self.0)
    }
}

impl<V> Becomes<V, i32> for Recorded<V> {
    fn convert(self) -> V {
        self.0
    }
}

impl<V: Value<Host = T>, T: Element> Becomes<T, u8> for Recorded<V> {
    fn convert(self) -> T {
        AsStaged.known(&self.0)
    }
}

impl EitherWay {
    pub fn pass<T, To, Choice>(self, x: T, _: Choice) -> To
    where
        Hosted<T>: Becomes<To, Choice>,
    {
        Hosted(x).convert()
    }
}

impl AsStaged {
    #[track_caller]
    pub fn pass<V, To, Choice>(self, x: V, _: Choice) -> To
    where
        Recorded<V>: Becomes<To, Choice>,
    {
        Recorded(x).convert()
    }
}

impl AsScalar {
    pub fn pass<T: Prim>(self, x: T, _: i32) -> Exp<T> {
        lit(x)
    }
}

impl AsElement {
    pub fn pass<T: Element>(self, x: T, _: i32) -> T::Exp {
        lift(x)
    }
}

impl AsHost {
    pub fn pass<T>(self, x: T, _: i32) -> T {
        x
    }
}
