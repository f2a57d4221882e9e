//! Shared references as run-time values.
//!
//! A value cannot change behind a shared reference, so a reference to an equal copy is just as good. That
//! lets an `if` choose between two references, by selecting between their targets and referring to the
//! result. It also lets an iterator yield references to elements that exist only as loads.

use std::any::{Any, TypeId};
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::number::{Exp, lit};
use super::{Leaf, Parts, Value, leaves};

/// The interned copies, by their type and their leaves.
type Copies = FxHashMap<(TypeId, Vec<Leaf>), &'static (dyn Any + Sync)>;

/// Returns a `'static` reference to an interned copy of `value`.
///
/// The copies are never freed, but equal values share one. Every capture numbers its IR values from zero, so
/// capturing the same kernel again leaks nothing more.
pub fn kept<V: Parts + Sync + 'static>(value: V) -> &'static V {
    static COPIES: LazyLock<Mutex<Copies>> = LazyLock::new(Mutex::default);
    let key = (TypeId::of::<V>(), leaves(value));
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    let copy: &dyn Any = *copies.entry(key).or_insert_with(|| Box::leak(Box::new(value)));
    copy.downcast_ref().expect("the type is part of the key")
}

/// Implements a byte string literal such as `b"GET"`.
pub fn bytes<const N: usize>(text: &[u8; N]) -> &'static [Exp<u8>; N] {
    kept(text.map(lit))
}

/// A type that a run-time reference can point to: a value, or a reference to one. `Kind` only keeps those two
/// implementations from overlapping.
#[diagnostic::on_unimplemented(
    message = "a reference to `{Self}` cannot be a run-time value in a kernel",
    note = "dereference it, or use `copied()`"
)]
pub trait Referent<Kind>: Parts {
    /// Returns a reference to an interned copy of `self`.
    fn keep<'a>(self) -> &'a Self
    where
        Self: 'a;
}

/// The `Parts::Kind` of a reference.
pub struct Reference;

#[diagnostic::do_not_recommend]
impl<V: Value> Referent<()> for V {
    fn keep<'a>(self) -> &'a V {
        kept(self)
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value> Referent<Reference> for &V {
    fn keep<'a>(self) -> &'a Self
    where
        Self: 'a,
    {
        kept(kept(*self))
    }
}

#[diagnostic::do_not_recommend]
impl<'a, V: Parts + Referent<<V as Parts>::Kind>> Parts for &'a V {
    type Written = &'a V::Written;
    type Peeled = V::Peeled;
    type Kind = Reference;

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        let mut copy = **self;
        copy.__leaves(f);
        if leaves(copy) != leaves(**self) {
            *self = copy.keep();
        }
    }

    fn __blank() -> Self {
        V::__blank().keep()
    }

    fn __peeled(self) -> V::Peeled {
        (*self).__peeled()
    }

    fn __normalise(&mut self) {
        let mut copy = **self;
        copy.__normalise();
        *self = copy.keep();
    }
}
