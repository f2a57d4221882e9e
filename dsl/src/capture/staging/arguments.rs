//! Asks rustc: does this parameter take a host value or a staged one?
//!
//! The macro cannot tell a `#[kernel]` function from a host function, so some arguments must be able to go
//! either way. A host `Option` normally becomes a constant of the kernel, but a host function must still be
//! able to take it. In the other direction, `match pick(i) { Mode::Flat => .. }` may call a host function
//! with a staged `i` whose value is known at capture.
//!
//! Autoref specialisation on the argument's type selects a tag, and the tag's `pass` converts the argument:
//!
//! ```text
//! f(x)   =>   f((&&&&probe(&x)).__passer().pass(x, 0))
//! ```
//!
//! The parameter's type then selects the conversion, through integer literal fallback. Each conversion is an
//! implementation of [`Becomes`] with its own type for the literal `0`. A concrete parameter type leaves only
//! one implementation. A generic parameter leaves both, so the literal falls back to `i32`, whose
//! implementation passes the argument unchanged.

use std::cmp::Ordering;

use super::probe::{Probe, candidate};
use super::sides::{AsElement, AsHost, AsScalar, AsStaged};
use crate::value::Value;
use crate::value::element::{Element, lift};
use crate::value::number::{Exp, Prim, lit};

/// An element type that stays a host value when it is passed to a parameter of its own type.
pub trait SharedWithHost {}
impl<T> SharedWithHost for Option<T> {}
impl<T, E> SharedWithHost for Result<T, E> {}
impl SharedWithHost for Ordering {}
impl SharedWithHost for char {}
impl SharedWithHost for u128 {}
impl SharedWithHost for i128 {}
impl<T: SharedWithHost, const N: usize> SharedWithHost for [T; N] {}

/// A number that is always lifted when it is an argument: any that is not [`SharedWithHost`]. An unsuffixed
/// literal matches this trait.
pub trait AlwaysLifted {}

macro_rules! always_lifted {
    ($($T:ty)*) => {$(impl AlwaysLifted for $T {})*};
}
always_lifted!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

// `__passer`: how to pass an argument that may be a host value.
candidate!(PassedScalar::__passer -> AsScalar for<T> &&&Probe<T> where T: AlwaysLifted);
candidate!(PassedEitherWay::__passer -> EitherWay for<T> &&Probe<T> where T: SharedWithHost + Element);
candidate!(PassedElement::__passer -> AsElement for<T> &Probe<T> where T: Element);
candidate!(PassedHost::__passer -> AsHost for<T> Probe<T>);

// `__argument`: how to pass a staged argument to a function that may be a host function. The first type is
// the result of `__mode`, which is `AsStaged` if the function returns a staged value and so is no host
// function.
candidate!(GivenAsItIs::__argument -> AsHost for<T> &&Probe<(AsStaged, T)>);
candidate!(GivenEitherWay::__argument -> AsStaged for<Mode, T> &Probe<(Mode, T)> where T: Value<Host: Element>);
candidate!(GivenOnHost::__argument -> AsHost for<T> Probe<T>);

/// The tag for a host value that is lifted only if the parameter needs a staged value.
pub struct EitherWay;

/// An argument that is a host value.
pub struct HostArgument<T>(T);
/// An argument that is a staged value.
pub struct StagedArgument<V>(V);

/// Converts an argument to the parameter type `To`. `Choice` is `i32` for the identity, and `u8` for a change
/// of side.
#[diagnostic::on_unimplemented(message = "this argument cannot be a `{To}`", label = "its type is another")]
pub trait Becomes<To, Choice> {
    #[track_caller]
    fn convert(self) -> To;
}

impl<T> Becomes<T, i32> for HostArgument<T> {
    fn convert(self) -> T {
        self.0
    }
}

impl<T: Element> Becomes<T::Exp, u8> for HostArgument<T> {
    fn convert(self) -> T::Exp {
        lift(self.0)
    }
}

impl<V> Becomes<V, i32> for StagedArgument<V> {
    fn convert(self) -> V {
        self.0
    }
}

impl<V: Value<Host = T>, T: Element> Becomes<T, u8> for StagedArgument<V> {
    fn convert(self) -> T {
        AsStaged.known(&self.0)
    }
}

impl EitherWay {
    pub fn pass<T, To, Choice>(self, x: T, _: Choice) -> To
    where
        HostArgument<T>: Becomes<To, Choice>,
    {
        HostArgument(x).convert()
    }
}

impl AsStaged {
    #[track_caller]
    pub fn pass<V, To, Choice>(self, x: V, _: Choice) -> To
    where
        StagedArgument<V>: Becomes<To, Choice>,
    {
        StagedArgument(x).convert()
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
