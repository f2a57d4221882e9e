//! The methods of numbers that a trait's method of the same name takes precedence over.
//!
//! Method lookup tries everything that applies to an `Exp` before it dereferences. So a kernel's own `erf` or
//! `checked_add` is never hidden by one here, and a method can be added here without changing any program.

/// Methods that are documented as those of `std`'s with their names. The first parameter is the receiver, as an `Exp`.
macro_rules! methods {
    ($Std:ident; $(fn $name:ident($this:ident $(, $arg:ident: $Arg:ty)*) -> $Result:ty $body:block)*) => {$(
        #[doc = concat!("As [`", stringify!($Std), "::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name(self $(, $arg: $Arg)*) -> $Result {
            let $this = Exp(self);
            $body
        }
    )*};
}

mod ascii;
mod bytes;
mod checked;
mod float;
mod order;
mod overflow;
mod strict;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Exp, OfThisThread, Words};

/// More of `std`'s methods on numbers. An [`Exp`] dereferences to this, so a kernel calls them as usual.
///
/// If a trait in scope gives a number a method with one of these names, a kernel calls the trait's.
pub struct Methods<T> {
    pub(super) words: Words,
    ty: OfThisThread<T>,
}

impl<T> Methods<T> {
    pub(super) fn new(words: Words) -> Methods<T> {
        Methods { words, ty: PhantomData }
    }

    /// What to call a method on, so that no trait's takes precedence.
    #[doc(hidden)]
    pub fn __methods(self) -> Methods<T> {
        self
    }
}

impl<T> Clone for Methods<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Methods<T> {}

impl<T> Deref for Exp<T> {
    type Target = Methods<T>;

    fn deref(&self) -> &Methods<T> {
        &self.0
    }
}

impl<T> DerefMut for Exp<T> {
    fn deref_mut(&mut self) -> &mut Methods<T> {
        &mut self.0
    }
}

/// An `Exp<T>`, or a reference to one.
#[diagnostic::on_unimplemented(message = "the first argument must be a `{T}`, not a `{Self}`")]
pub trait Receiver<T> {}

impl<T> Receiver<T> for Exp<T> {}
impl<T> Receiver<T> for &Exp<T> {}
impl<T> Receiver<T> for &mut Exp<T> {}

/// The first argument of `T::method(..)`. A path finds nothing behind a `Deref`, so the macro calls the method on this.
pub fn receiver<T, R: Receiver<T>>(x: R) -> R {
    x
}
