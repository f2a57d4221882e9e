//! Parameter types for the cases in which `Staged<T>` does not work. Asks rustc: which `T` does this staged
//! argument stand for?
//!
//! `Staged<T>` is a projection, and rustc cannot infer `T` from one. So the macro rewrites a parameter whose
//! type is a bare type parameter:
//!
//! ```text
//! fn f<T>(x: T)   =>   fn f<T: Stage>(x: Argument<T, impl StandsFor<T>>)
//! ```

use std::sync;

use crate::value::{Stage, Value};

/// The type of a parameter written `x: T`. It normalises to `X`, which is an `impl StandsFor<T>`.
///
/// Inference must work in both directions. A call `f(x)` must infer `T` from the argument, which the bound on
/// `X` allows. `capture(f::<u32>)` must infer `X` from `T`, which normalising this alias allows, through
/// `Tied`.
pub type Argument<T, X> = <(T, X) as Tied>::Staged;

/// Implemented for `(T, X)` only if `X` is the staged type of `T`, so that rustc infers `X` from `T`.
pub trait Tied {
    type Staged;
}

impl<T: StagedAs<X>, X> Tied for (T, X) {
    type Staged = X;
}

/// Implemented by a host type for its staged type `X`.
pub trait StagedAs<X> {}

impl<T: Stage> StagedAs<T::Exp> for T {}

/// The staged type of `T`. `Host` has two `StagedAs` bounds so that the function's body infers nothing from
/// either.
pub trait StandsFor<T: Stage>: Value<Host = T> + Value<Host: StagedAs<Self> + StagedAs<T::Exp>> {}

impl<T: Stage + StagedAs<V>, V: Value<Host = T>> StandsFor<T> for V {}

/// Stages a type named `Ordering` or `Vec`, which may be `std`'s or the user's own. The atomic `Ordering`
/// stays a host value, and an element gets its staged type.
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
