//! What a pattern needs to know about types: what it is matched against, whether it binds copies or `&mut`s, and
//! whether a name in it is a variable or a constant.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::{mem, slice};

use super::tiers::{AsElement, AsHost, AsScalar, AsStaged, Probe, tier};
use crate::value::element::{Element, lift};
use crate::value::number::{Exp, Prim, lit, matches_constant};
use crate::value::{Parts, Value, words};

// What a `match` tests is a copy: a run-time value if it can be one, and else something of the host's.
tier!(ViewedValue::__viewer -> Copies for<T> &&&&&Probe<T> where T: Parts<Peeled = T>);
tier!(ViewedShared::__viewer -> Peels for<T> &&&&Probe<&T> where T: Parts);
tier!(ViewedMutable::__viewer -> Peels for<T> &&&&Probe<&mut T> where T: Parts);
tier!(ViewedScalar::__viewer -> AsScalar for<T> &&&Probe<T> where T: Prim);
tier!(ViewedElement::__viewer -> AsElement for<T> &&Probe<T> where T: Element);
tier!(ViewedCopy::__viewer -> Copies for<T> &Probe<T> where T: Copy);
tier!(ViewedHost::__viewer -> AsHost for<T> Probe<T>);

// A pattern on a `&mut` binds `&mut`s. The first tier takes a type that rustc does not know yet.
tier!(BoundValue::__binder -> Copies for<T> &&Probe<T> where T: Parts);
tier!(BoundMutable::__binder -> Lends for<T> &Probe<&mut T> where T: Parts);
tier!(BoundHost::__binder -> Copies for<T> Probe<T>);

#[derive(Clone, Copy)]
pub struct Copies;
pub struct Peels;
#[derive(Clone, Copy)]
pub struct Lends;

impl Peels {
    pub fn view<V: Parts>(self, reference: &impl std::ops::Deref<Target = V>) -> V::Peeled {
        (**reference).__peeled()
    }
}

impl Copies {
    pub fn view<T: Copy>(self, x: &T) -> T {
        *x
    }

    pub fn require_copies(&self) {}

    pub fn lends(&self) -> bool {
        false
    }

    /// A gate.
    pub fn if_lent(&self) -> Infallible {
        unreachable!("it copies")
    }

    pub fn lent<T, U>(&self, _: T) -> U {
        unreachable!("it copies")
    }

    pub fn copied<T>(&self, copy: T) -> T {
        copy
    }
}

/// Nothing implements this, so a method that requires it is an error with this message.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot match on a `&mut` that is a field of a call's result",
    label = "bind the result with `let` first"
)]
pub trait Unnamed {}

impl Lends {
    pub fn require_copies(&self)
    where
        for<'any> (): Unnamed,
    {
    }

    pub fn lends(&self) -> bool {
        true
    }

    /// A gate.
    pub fn if_lent(&self) {}

    pub fn lent<'a, V>(&self, place: &'a mut V) -> &'a mut V {
        place
    }

    pub fn copied<'a, V>(&self, _: V) -> &'a mut V {
        unreachable!("it lends")
    }
}

/// The type that the user's patterns have, when they are matched against a `T` on this side.
pub trait Matched<T> {
    type Written;
}

impl<V: Parts> Matched<V> for AsStaged {
    type Written = <V::Peeled as Parts>::Written;
}

/// What a literal or a range is tested against.
pub fn peeled<V: Parts>(x: &V) -> V::Peeled {
    x.__peeled()
}

impl<T> Matched<T> for AsHost {
    type Written = T;
}

/// Tests a `T` against a constant or a variant without fields.
pub trait Tests<T, Constant>: Matched<T> {
    /// `matches` is the user's own pattern. It gets a slice of one, so that it can neither move nor see a reference.
    fn test(self, x: &T, constant: Constant, matches: impl FnOnce(&[Self::Written]) -> bool) -> Exp<bool>;
}

impl<V: Parts<Peeled: Value<Host = T>>, T: Element> Tests<V, T> for AsStaged {
    // rustc admits a constant as a pattern only if its `==` compares field by field.
    fn test(self, x: &V, constant: T, _: impl FnOnce(&[Self::Written]) -> bool) -> Exp<bool> {
        matches_constant(words(*x), constant)
    }
}

impl<T, Constant> Tests<T, Constant> for AsHost {
    fn test(self, x: &T, _: Constant, matches: impl FnOnce(&[T]) -> bool) -> Exp<bool> {
        lit(matches(slice::from_ref(x)))
    }
}

/// A value of the type that the user's patterns have, for code that rustc checks and nothing runs.
pub fn written<Side: Matched<T>, T>(_: Side, _: &T) -> Side::Written {
    unreachable!("only the type is wanted")
}

/// A reference that makes a pattern bind by reference, for code that rustc checks and nothing runs.
pub fn behind_reference<'a, T>(_: T) -> &'a (T,) {
    unreachable!("only the type is wanted")
}

/// A lone name in a pattern, which is a constant if one is in scope, and otherwise a new variable.
///
/// Only rustc can tell. The macro writes `if let (part @ NAME,) = &(..,) { name.is(part, move || NAME) }` where it
/// never runs. A variable there is a reference, like `part`, and a constant is not.
pub struct Name<Part, Named, Read>(PhantomData<(Mention<Part>, Mention<Named>, Mention<Read>)>);

/// Names a type without owning a value of it.
type Mention<T> = fn() -> T;

impl<Part, Named, Read> Name<Part, Named, Read> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Name(PhantomData)
    }

    pub fn is(&self, _: Part, _: Read)
    where
        Read: FnOnce() -> Named,
    {
    }
}

pub trait NamesVariable {
    fn __meaning(&self) -> Variable {
        Variable
    }
}

impl<Part, Read> NamesVariable for &&Name<Part, Part, Read> {}

pub trait NamesElement<Named: Element> {
    fn __meaning(&self) -> Constant<Named, Named::Exp>;
}

impl<Part, Named: Element, Read: Reads<Named>> NamesElement<Named> for &Name<Part, Named, Read> {
    fn __meaning(&self) -> Constant<Named, Named::Exp> {
        Constant(Read::read, lift)
    }
}

pub trait NamesHostValue<Named> {
    fn __meaning(&self) -> Constant<Named, Named>;
}

impl<Part, Named, Read: Reads<Named>> NamesHostValue<Named> for Name<Part, Named, Read> {
    fn __meaning(&self) -> Constant<Named, Named> {
        Constant(Read::read, |constant| constant)
    }
}

/// The type of `|| NAME` for a constant. The closure stands in code that never runs, so only its type gets out.
pub trait Reads<T>: FnOnce() -> T + Copy + 'static {
    fn read() -> T {
        assert!(size_of::<Self>() == 0, "a closure that gives a constant captures nothing");
        // SAFETY: it has no bytes that could be invalid, and `zeroed` panics if a type has no value at all. The macro's
        // closure captures nothing, so this makes up no value whose type guards its construction.
        let closure: Self = unsafe { mem::zeroed() };
        closure()
    }
}

impl<T, F: FnOnce() -> T + Copy + 'static> Reads<T> for F {}

/// The meaning of a name that binds.
#[derive(Clone, Copy)]
pub struct Variable;

/// The meaning of a name that is a constant: how to get it, and how to make that a value of the kernel.
pub struct Constant<C, Staged>(fn() -> C, fn(C) -> Staged);

impl<C, Staged> Clone for Constant<C, Staged> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, Staged> Copy for Constant<C, Staged> {}

impl Variable {
    pub fn test<Side: Matched<T>, T>(
        self,
        _: Side,
        _: &T,
        _: impl FnOnce(&[Side::Written]) -> bool,
    ) -> Exp<bool> {
        lit(true)
    }

    /// What the name stands for, given the part that it matched.
    pub fn value<T>(self, part: T) -> T {
        part
    }

    /// What the name stands for in host code, given that part's host value.
    pub fn on_host<T>(self, part: T) -> T {
        part
    }
}

impl<C, Staged> Constant<C, Staged> {
    pub fn test<Side: Tests<T, C>, T>(
        self,
        side: Side,
        x: &T,
        matches: impl FnOnce(&[Side::Written]) -> bool,
    ) -> Exp<bool> {
        side.test(x, self.0(), matches)
    }

    /// What the name stands for, given the part that it matched.
    pub fn value<T>(self, _: T) -> Staged {
        self.1(self.0())
    }

    /// What the name stands for in host code.
    pub fn on_host<T>(self, _: T) -> C {
        self.0()
    }
}
