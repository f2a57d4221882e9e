//! Asks rustc: can this local change inside a run-time `if` or loop, and is such a change safe?
//!
//! A local that the construct may change becomes part of its state, which the recorder merges at the end.
//! Every other local that it mentions is *frozen* by a shared borrow. Otherwise a change to a host value
//! would happen once, at capture, whatever the condition turned out to be at run time. With the borrow, such
//! a change does not compile. For `if c { n += scale; p.bump(); }`, where only `n` is declared `mut`, the
//! macro writes:
//!
//! ```text
//! let frozen = (AsStaged.freeze(/* a borrow of scale */), AsStaged.freeze(p.__freeze()));
//! .. &mut [AsStaged.track(&mut n), AsStaged.track(p.__state())] ..   // the state
//! keep(frozen);
//! ```
//!
//! `p` can change only if it holds a `&mut`. Method lookup tells: it finds [`ByReference`] on a `&mut T`
//! without adding a borrow, and otherwise finds [`ByValue`] first, since it tries `&p` before `&mut p`.

use super::sides::{AsHost, AsStaged};
use crate::value::{Leaves, Parts};

/// A type that may change under a run-time condition: a staged value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is a host value, so it cannot be mutable inside an `if` or a loop of a kernel",
    label = "this would change once, at capture",
    note = "bind it without `mut` first, build it inside `comptime!`, or use an array or a struct that \
            derives `Element`"
)]
pub trait Tracked: Leaves {}

#[diagnostic::do_not_recommend]
impl<V: Parts> Tracked for V {}

/// A type that cannot change behind a shared borrow. `Sync` rules out `Cell` and `RefCell`. It also rules out
/// a `Mutex` of staged values, because they are not `Send`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a `Cell`, a `Mutex` or their kind here",
    label = "it would change once, at capture, whatever happens when the kernel runs",
    note = "keep the value in a `let mut`, or in a `Mutable` if threads share it"
)]
pub trait Frozen {}

#[diagnostic::do_not_recommend]
impl<T: Sync + ?Sized> Frozen for T {}

/// A shared borrow that freezes a local, or `()` for a local that needs no freezing.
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

/// The methods for a construct whose condition is evaluated on the device.
impl AsStaged {
    /// Adds a local to the construct's state.
    pub fn track<V: Tracked>(self, local: &mut V) -> &mut dyn Leaves {
        local
    }

    /// Returns `borrow`, after checking that its target has no interior mutability.
    pub fn freeze<B: Freezable>(self, borrow: B) -> B {
        borrow
    }
}

/// The methods for a `match` on a host value. Only one arm runs, at capture, so it may do anything to the
/// locals.
impl AsHost {
    pub fn track<T>(self, _: &mut T) {}

    pub fn freeze<B>(self, _: B) {}
}

/// The methods for a local that is not declared `mut`, but holds a `&mut`. Its target is part of the state.
pub trait ByReference: Sized {
    fn __state(&mut self) -> &mut Self {
        self
    }

    fn __freeze(&mut self) {}
}

impl<T> ByReference for T {}

/// The methods for a local that is not declared `mut` and holds no `&mut`. It adds nothing to the state, and
/// is frozen.
pub trait ByValue {
    fn __state(&self) -> &'static mut () {
        // `()` has no size, so this allocates nothing.
        Box::leak(Box::new(()))
    }

    fn __freeze(&self) -> &Self {
        self
    }
}

impl<T: ?Sized> ByValue for T {}

/// Does nothing. Passing borrows to it keeps them alive up to the call.
pub fn keep<T>(_: T) {}
