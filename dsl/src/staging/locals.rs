//! The locals that a condition or loop mentions.
//!
//! One that can change is part of the construct's state. Any other is frozen by a shared borrow meanwhile, since a
//! change to a host value would happen once, at capture, whatever the condition turned out to be.

use std::marker::PhantomData;

use crate::value::{Leaves, Value};

/// What may change under a run-time condition.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is a host value, so it cannot be mutable inside an `if` or a loop of a kernel",
    label = "this would change once, at capture",
    note = "bind it without `mut` first, build it inside `comptime!`, or use an array or a struct that derives `Element`"
)]
pub trait Tracked: Leaves {}

#[diagnostic::do_not_recommend]
impl<V: Value> Tracked for V {}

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

    /// `Sync` rules out a `Cell`, which changes through a shared borrow.
    fn __freeze(&self) -> PhantomData<&()>
    where
        Self: Sync,
    {
        PhantomData
    }
}

impl<T: ?Sized> ByValue for T {}

/// Holds borrows until here.
pub fn keep<T: Sync>(_: T) {}
