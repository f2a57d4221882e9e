//! The locals that a condition or loop mentions.
//!
//! One that it may change is part of the construct's state. Any other is frozen by a shared borrow meanwhile,
//! since a change to a host value would happen once, at capture, whatever the condition turned out to be.

use std::marker::PhantomData;

use crate::value::{Leaves, Value};

/// What may change under a run-time condition.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is a host value, so it cannot be mutable inside an `if` or a loop of a kernel",
    label = "this would change once, at capture",
    note = "bind it without `mut` first, build it inside `comptime!`, or use an array or a struct that \
            derives `Element`"
)]
pub trait Tracked: Leaves {}

#[diagnostic::do_not_recommend]
impl<V: Value> Tracked for V {}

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

/// A local that is declared `mut`.
pub fn track<V: Tracked>(local: &mut V) -> &mut dyn Leaves {
    local
}

/// A local that is not `mut`, but holds a `&mut`.
pub trait ByReference: Sized {
    fn __state(&mut self) -> &mut dyn Leaves
    where
        Self: Tracked,
    {
        self
    }

    fn __freeze(&mut self) {}
}

impl<T> ByReference for T {}

/// Any other local.
pub trait ByValue {
    fn __state(&self) -> &'static mut dyn Leaves {
        Box::leak(Box::new(()))
    }

    fn __freeze(&self) -> PhantomData<&()>
    where
        Self: Frozen,
    {
        PhantomData
    }
}

impl<T: ?Sized> ByValue for T {}

/// Holds borrows until here.
pub fn keep<T>(_: T) {}
