//! [`Methods`]: the methods of numbers that give way to a user's trait method with the same name.
//!
//! An inherent method of `Exp` would hide a trait's method. These are behind a `Deref`, and method lookup
//! tries everything that applies to an `Exp` before it dereferences. So a user's own `erf` or `checked_add`
//! still wins, and a method can be added here without changing any existing program.
//!
//! The macro must know each method's name and signature, from `DEREF_METHODS` or `OPERATIONS` in
//! `dsl-macros/src/kernel/parse/library.rs`. Otherwise a path such as `f32::erf` does not compile in a
//! kernel, and the macro assumes that a call may change its receiver.

/// Defines methods of `Methods`, each documented by a link to the method of `$Std` with the same name. The
/// first parameter names the receiver, converted to an `Exp`.
macro_rules! methods {
    ($Std:ident; $(fn $name:ident($this:ident $(, $arg:ident: $Arg:ty)*) -> $Result:ty $body:block)*) => {$(
        #[doc = concat!("Computes [`", stringify!($Std), "::", stringify!($name), "`] in a kernel.")]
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

/// More of `std`'s methods on numbers. An [`Exp`] dereferences to this type, so a kernel calls them as usual:
/// `x.checked_add(y)`.
///
/// Each has the result and the panics of `std`'s method in a release build, and works at any level. If a
/// trait in scope gives a number a method with one of these names, a kernel calls the trait's.
pub struct Methods<T> {
    pub(super) words: Words,
    ty: OfThisThread<T>,
}

impl<T> Methods<T> {
    pub(super) fn new(words: Words) -> Methods<T> {
        Methods { words, ty: PhantomData }
    }

    /// Returns `self`. The macro calls this on an `Exp` to reach a method here when no trait's method may
    /// take precedence.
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

/// A valid first argument of `T::method(..)`: an `Exp<T>`, or a reference to one.
#[diagnostic::on_unimplemented(message = "the first argument must be a `{T}`, not a `{Self}`")]
pub trait Receiver<T> {}

impl<T> Receiver<T> for Exp<T> {}
impl<T> Receiver<T> for &Exp<T> {}
impl<T> Receiver<T> for &mut Exp<T> {}

/// Returns `x`, after checking that it is a `T`. A path such as `u32::checked_add` does not look behind a
/// `Deref`, so the macro rewrites `T::method(x, ..)` to a method call on this function's result.
pub fn receiver<T, R: Receiver<T>>(x: R) -> R {
    x
}
