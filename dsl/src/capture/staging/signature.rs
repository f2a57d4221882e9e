//! The types of parameters, where `Staged<T>` will not do.

use std::sync;

use crate::value::{Stage, Value};

/// A parameter that is written `x: T`, for a type parameter `T`. It is `X`, an `impl StandsFor<T>`.
///
/// rustc cannot infer `T` from a `Staged<T>`, which a call needs; nor an `impl Trait` from `T`, which
/// `capture(f::<u32>)` needs. Here the bound on `X` gives the first, and normalising the alias gives the second.
pub type Argument<T, X> = <(T, X) as Tied>::Staged;

pub trait Tied {
    type Staged;
}

impl<T: StagedAs<X>, X> Tied for (T, X) {
    type Staged = X;
}

pub trait StagedAs<X> {}

impl<T: Stage> StagedAs<T::Exp> for T {}

/// What stands for a `T`. With two bounds on `Host`, the function's body infers nothing from either.
pub trait StandsFor<T: Stage>: Value<Host = T> + Value<Host: StagedAs<Self> + StagedAs<T::Exp>> {}

impl<T: Stage + StagedAs<V>, V: Value<Host = T>> StandsFor<T> for V {}

/// A type with the name of one of `std`'s. It may be that type, or the user's own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "not a number, an array or another element",
    note = "for a `Vec`, use a `Pull`, a `Mutable` or an array of a fixed size",
    note = "derive `Element` for a struct of plain data; mark a parameter `#[comptime]` for any other host value"
)]
pub trait Namesake {
    type Staged;
}

#[diagnostic::do_not_recommend]
impl<T: Stage> Namesake for T {
    type Staged = T::Exp;
}

#[diagnostic::do_not_recommend]
impl Namesake for sync::atomic::Ordering {
    type Staged = Self;
}
