//! The locals that a condition or loop mentions.
//!
//! One that it may change is part of the construct's state. Any other is frozen by a shared borrow meanwhile,
//! since a change to a host value would happen once, at capture, whatever the condition turned out to be.

use super::tiers::{AsHost, AsStaged};
use crate::value::{Leaves, Parts};

/// What may change under a run-time condition.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is a host value, so it cannot be mutable inside an `if` or a loop of a kernel",
    label = "this would change once, at capture",
    note = "bind it without `mut` first, build it inside `comptime!`, or use an array or a struct that \
            derives `Element`"
)]
pub trait Tracked: Leaves {}

#[diagnostic::do_not_recommend]
impl<V: Parts> Tracked for V {}

/// What a shared borrow keeps from changing. A `Mutex` of a kernel's values is not `Sync`, as they are not
/// `Send`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a `Cell`, a `Mutex` or their kind here",
    label = "it would change once, at capture, whatever happens when the kernel runs",
    note = "keep the value in a `let mut`, or in a `Mutable` if threads share it"
)]
pub trait Frozen {}

#[diagnostic::do_not_recommend]
impl<T: Sync + ?Sized> Frozen for T {}

/// A borrow that keeps a local from changing, or `()` where none is needed.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a `Cell`, a `Mutex` or their kind here",
    label = "it would change once, at capture, whatever happens when the kernel runs",
    note = "keep the value in a `let mut`, or in a `Mutable` if threads share it"
)]
pub trait Freezable {}

#[diagnostic::do_not_recommend]
impl Freezable for () {}

#[diagnostic::do_not_recommend]
impl<T: Frozen + ?Sized> Freezable for &T {}

/// A construct that runs when the kernel does.
impl AsStaged {
    pub fn track<V: Tracked>(self, local: &mut V) -> &mut dyn Leaves {
        local
    }

    pub fn freeze<B: Freezable>(self, borrow: B) -> B {
        borrow
    }
}

/// A `match` on a host value, which runs one arm at capture. That may do anything to the locals.
impl AsHost {
    pub fn track<T>(self, _: &mut T) {}

    pub fn freeze<B>(self, _: B) {}
}

/// A local that is not `mut`, but holds a `&mut`.
pub trait ByReference: Sized {
    fn __state(&mut self) -> &mut Self {
        self
    }

    fn __freeze(&mut self) {}
}

impl<T> ByReference for T {}

/// Any other local.
pub trait ByValue {
    fn __state(&self) -> &'static mut () {
        Box::leak(Box::new(()))
    }

    fn __freeze(&self) -> &Self {
        self
    }
}

impl<T: ?Sized> ByValue for T {}

/// Holds borrows until here.
pub fn keep<T>(_: T) {}
