//! Asks rustc: is this argument for a `#[comptime]` parameter a host value, or a staged constant?
//!
//! The macro at a call cannot see that a parameter is `#[comptime]`, so it lifts the argument as usual. The
//! callee accepts either form through an ordinary trait bound, and converts it back:
//!
//! ```text
//! fn f(#[comptime] n: usize)   =>   fn f(n: impl Comptime<usize>) { let n = n.__host(); .. }
//! ```

use std::cmp::Ordering;

use super::sides::AsStaged;
use crate::value::element::Element;
use crate::value::enums::{OptionExp, OrderingExp, ResultExp};
use crate::value::number::{Exp, Prim};

/// An argument for a `#[comptime]` parameter of type `T`: either a `T`, or the staged constant that the
/// caller's macro lifted it to.
#[diagnostic::on_unimplemented(message = "this `#[comptime]` parameter takes a `{T}`, not a `{Self}`")]
pub trait Comptime<T> {
    /// Returns the host value. Refuses the kernel if a staged argument is not a constant.
    fn __host(self) -> T;
}

impl<T> Comptime<T> for T {
    fn __host(self) -> T {
        self
    }
}

impl<T: Prim> Comptime<T> for Exp<T> {
    fn __host(self) -> T {
        AsStaged.known(&self)
    }
}

impl<T: Element> Comptime<Option<T>> for OptionExp<T::Exp> {
    fn __host(self) -> Option<T> {
        AsStaged.known(&self)
    }
}

impl<T: Element, E: Element> Comptime<Result<T, E>> for ResultExp<T::Exp, E::Exp> {
    fn __host(self) -> Result<T, E> {
        AsStaged.known(&self)
    }
}

impl Comptime<Ordering> for OrderingExp {
    fn __host(self) -> Ordering {
        AsStaged.known(&self)
    }
}

impl<T: Prim, const N: usize> Comptime<[T; N]> for [Exp<T>; N] {
    fn __host(self) -> [T; N] {
        AsStaged.known(&self)
    }
}

macro_rules! tuple_comptime {
    () => {};
    ($($T:ident $i:tt),+) => {
        impl<$($T: Prim),+> Comptime<($($T,)+)> for ($(Exp<$T>,)+) {
            fn __host(self) -> ($($T,)+) {
                AsStaged.known(&self)
            }
        }
    };
}

for_tuples!(tuple_comptime);
