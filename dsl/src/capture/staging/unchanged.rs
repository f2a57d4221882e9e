//! Asks rustc: does this method take `&mut self`? If so, makes the call a compile error that says why the
//! receiver cannot change.
//!
//! A shared borrow alone would reject the call, but only with "cannot borrow data in a `&` reference as
//! mutable". So the macro wraps the borrow:
//!
//! ```text
//! x.bump()   =>   (**unchanged(&x, HostValue, 0)).bump()
//! ```
//!
//! The wrapper's `DerefMut` has a bound on the type of the literal `0`, and rustc needs `DerefMut` only for a
//! `&mut self` method. It accepts the implementation while the literal's type is open, later falls back to
//! `i32`, and then reports the unmet bound, which carries our message.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A borrowed receiver that must not change, for the reason `Why`.
pub struct Unchanged<V, Why, Literal>(V, PhantomData<(Why, Literal)>);

pub fn unchanged<V, Why, Literal>(borrow: V, _: Why, _: Literal) -> Unchanged<V, Why, Literal> {
    Unchanged(borrow, PhantomData)
}

impl<V, Why, Literal> Deref for Unchanged<V, Why, Literal> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.0
    }
}

/// Declares each reason, with the bound that carries its error message.
macro_rules! reasons {
    ($($Why:ident $Bound:ident: $message:literal, $label:literal, $note:literal;)*) => {$(
        pub struct $Why;

        #[diagnostic::on_unimplemented(message = $message, label = $label, note = $note)]
        pub trait $Bound {}

        // Two implementations, because with only one rustc would infer that type for the literal.
        #[diagnostic::do_not_recommend]
        impl $Bound for u8 {}
        #[diagnostic::do_not_recommend]
        impl $Bound for u16 {}

        impl<V, Literal: $Bound> DerefMut for Unchanged<V, $Why, Literal> {
            fn deref_mut(&mut self) -> &mut V {
                &mut self.0
            }
        }
    )*};
}

reasons! {
    ArrayElement ChangesElement:
        "a kernel cannot call a `&mut self` method on an element of an array",
        "indexing gives a copy, so the change would be lost",
        "write `let mut x = a[i];`, call the method on `x`, and assign it back with `a[i] = x;`";
    CapturedVariable ChangesCaptured:
        "a closure in a kernel cannot change a variable that it captures, since it may run in many threads",
        "the method takes `&mut self`",
        "return the value, use `fold` or `reduce`, or write to a `Mutable`";
    HostValue ChangesHost:
        "a kernel cannot change a host value",
        "the method takes `&mut self`, and would run once, at capture",
        "copy an element into a `let mut` first; to get results out, return a `Push` or write to a `Mutable`";
}
