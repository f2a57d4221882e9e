//! Asks rustc three questions about a pattern.
//!
//! *What is it matched against?* The tests run on a copy of the scrutinee, which is staged if it can be and
//! has no reference around it. Autoref specialisation makes the copy:
//!
//! ```text
//! let copy = (&&&&&&probe(&scrutinee)).__viewer().view(&scrutinee);
//! ```
//!
//! *Does it bind copies or `&mut`s?* A pattern on a `&mut` binds `&mut`s. Autoref specialisation returns
//! [`Lends`] or [`Copies`], and a gate keeps the `&mut` borrow from being checked where it does not apply:
//!
//! ```text
//! match (&&&probe(&whole)).__binder() {
//!     lender if lender.lends() => { lender.if_lent(); lender.lent(&mut whole.x) }
//!     lender => lender.copied(whole.x),
//! }
//! ```
//!
//! *Is a lone name a new variable or a constant?* Default binding modes tell; see [`Name`].

use std::convert::Infallible;
use std::marker::PhantomData;
use std::{mem, slice};

use super::probe::{Probe, candidate};
use super::sides::{AsElement, AsHost, AsScalar, AsStaged};
use crate::value::element::{Element, lift};
use crate::value::number::{Exp, Prim, lit, matches_constant};
use crate::value::{Parts, Value, words};

// `__viewer`: how to copy a scrutinee. A host element is lifted, and any other host value stays on the host.
candidate!(ViewedValue::__viewer -> Copies for<T> &&&&&Probe<T> where T: Parts<Peeled = T>);
candidate!(ViewedShared::__viewer -> Peels for<T> &&&&Probe<&T> where T: Parts);
candidate!(ViewedMutable::__viewer -> Peels for<T> &&&&Probe<&mut T> where T: Parts);
candidate!(ViewedScalar::__viewer -> AsScalar for<T> &&&Probe<T> where T: Prim);
candidate!(ViewedElement::__viewer -> AsElement for<T> &&Probe<T> where T: Element);
candidate!(ViewedCopy::__viewer -> Copies for<T> &Probe<T> where T: Copy);
candidate!(ViewedHost::__viewer -> AsHost for<T> Probe<T>);

// `__binder`: whether a pattern binds `&mut`s. A type that rustc has not inferred yet matches the first
// candidate.
candidate!(BoundValue::__binder -> Copies for<T> &&Probe<T> where T: Parts);
candidate!(BoundMutable::__binder -> Lends for<T> &Probe<&mut T> where T: Parts);
candidate!(BoundHost::__binder -> Copies for<T> Probe<T>);

/// The tag for a value that is copied.
#[derive(Clone, Copy)]
pub struct Copies;
/// The tag for a reference to a staged value, which is copied out of the reference.
pub struct Peels;
/// The tag for a `&mut` to a staged value, whose parts a pattern borrows mutably.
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

    /// Compiles, unlike [`Lends::require_copies`].
    pub fn require_copies(&self) {}

    pub fn lends(&self) -> bool {
        false
    }

    /// A closed gate: rustc does not borrow-check the code after it.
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

/// No type implements this trait, so calling a method that requires it is a compile error with this message.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot match on a `&mut` that is a field of a call's result",
    label = "bind the result with `let` first"
)]
pub trait Unnamed {}

impl Lends {
    /// Does not compile when it is called. The `for<'any>` defers the check of the bound to the call.
    pub fn require_copies(&self)
    where
        for<'any> (): Unnamed,
    {
    }

    pub fn lends(&self) -> bool {
        true
    }

    /// An open gate: the code after it runs.
    pub fn if_lent(&self) {}

    pub fn lent<'a, V>(&self, place: &'a mut V) -> &'a mut V {
        place
    }

    pub fn copied<'a, V>(&self, _: V) -> &'a mut V {
        unreachable!("it lends")
    }
}

/// Maps the type `T` of a scrutinee on this side to the type that the user's patterns are written for.
pub trait Matched<T> {
    type Written;
}

impl<V: Parts> Matched<V> for AsStaged {
    type Written = <V::Peeled as Parts>::Written;
}

/// Returns a copy of `x` without any reference around it, to compare with a literal or a range pattern.
pub fn peeled<V: Parts>(x: &V) -> V::Peeled {
    x.__peeled()
}

impl<T> Matched<T> for AsHost {
    type Written = T;
}

/// Tests a scrutinee of type `T` against a constant, or against a variant without fields.
pub trait Tests<T, Constant>: Matched<T> {
    /// Returns whether `x` matches `constant`. `matches` applies the user's own pattern to a host value. It
    /// takes a one-element slice, so that the pattern can neither move the value nor see a reference to it.
    fn test(self, x: &T, constant: Constant, matches: impl FnOnce(&[Self::Written]) -> bool) -> Exp<bool>;
}

impl<V: Parts<Peeled: Value<Host = T>>, T: Element> Tests<V, T> for AsStaged {
    // rustc accepts a constant as a pattern only if its `==` is derived, so comparing scalars is equivalent.
    fn test(self, x: &V, constant: T, _: impl FnOnce(&[Self::Written]) -> bool) -> Exp<bool> {
        matches_constant(words(*x), constant)
    }
}

impl<T, Constant> Tests<T, Constant> for AsHost {
    fn test(self, x: &T, _: Constant, matches: impl FnOnce(&[T]) -> bool) -> Exp<bool> {
        lit(matches(slice::from_ref(x)))
    }
}

/// Stands for a value of the type that the user's patterns are written for, in code that is type-checked but
/// never run.
pub fn written<Side: Matched<T>, T>(_: Side, _: &T) -> Side::Written {
    unreachable!("only the type is wanted")
}

/// Stands for a reference to a value, so that a pattern on it binds by reference, in code that is
/// type-checked but never run.
pub fn behind_reference<'a, T>(_: T) -> &'a (T,) {
    unreachable!("only the type is wanted")
}

/// Finds out whether a lone name in a pattern is a constant in scope or a new variable.
///
/// The macro matches the name through a reference, in code that never runs:
///
/// ```text
/// let name = Name::new();
/// if false && let (part @ NAME,) = behind_reference(..) { name.is(part, move || NAME); }
/// let meaning = (&&&name).__meaning();
/// ```
///
/// A new variable is then a reference, with the same type as `part`, and a constant is not. Autoref
/// specialisation compares `Part` with `Named`, and returns [`Variable`] or `Constant`. `Read` is the
/// closure's type.
pub struct Name<Part, Named, Read>(PhantomData<(Mention<Part>, Mention<Named>, Mention<Read>)>);

/// Mentions a type in a `PhantomData` without owning a value of it.
type Mention<T> = fn() -> T;

impl<Part, Named, Read> Name<Part, Named, Read> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Name(PhantomData)
    }

    /// Makes rustc infer the three type parameters.
    pub fn is(&self, _: Part, _: Read)
    where
        Read: FnOnce() -> Named,
    {
    }
}

/// The candidate for a name that is a new variable.
pub trait NamesVariable {
    fn __meaning(&self) -> Variable {
        Variable
    }
}

impl<Part, Read> NamesVariable for &&Name<Part, Part, Read> {}

/// The candidate for a constant that is an element, and so can be lifted.
pub trait NamesElement<Named: Element> {
    fn __meaning(&self) -> Constant<Named, Named::Exp>;
}

impl<Part, Named: Element, Read: Reads<Named>> NamesElement<Named> for &Name<Part, Named, Read> {
    fn __meaning(&self) -> Constant<Named, Named::Exp> {
        Constant(Read::read, lift)
    }
}

/// The candidate for any other constant.
pub trait NamesHostValue<Named> {
    fn __meaning(&self) -> Constant<Named, Named>;
}

impl<Part, Named, Read: Reads<Named>> NamesHostValue<Named> for Name<Part, Named, Read> {
    fn __meaning(&self) -> Constant<Named, Named> {
        Constant(Read::read, |constant| constant)
    }
}

/// Calls the closure `|| NAME`, given only its type. The closure is written in code that never runs, so no
/// value of it exists.
pub trait Reads<T>: FnOnce() -> T + Copy + 'static {
    fn read() -> T {
        assert!(size_of::<Self>() == 0, "a closure that gives a constant captures nothing");
        // SAFETY: the closure has no bytes that could be invalid, and `zeroed` panics if a type is
        // uninhabited. The macro's closure captures nothing, so this forges no value of a type that guards
        // its construction.
        let closure: Self = unsafe { mem::zeroed() };
        closure()
    }
}

impl<T, F: FnOnce() -> T + Copy + 'static> Reads<T> for F {}

/// The meaning of a name that binds a new variable. It matches every value.
#[derive(Clone, Copy)]
pub struct Variable;

/// The meaning of a name that is a constant: a function that returns the constant, and one that lifts it.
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

    /// Returns the value of the name in the arm: the part of the scrutinee that it matched.
    pub fn value<T>(self, part: T) -> T {
        part
    }

    /// Returns the value of the name in host code, given the host value of the part that it matched.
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

    /// Returns the value of the name in the arm: the lifted constant.
    pub fn value<T>(self, _: T) -> Staged {
        self.1(self.0())
    }

    /// Returns the value of the name in host code: the constant.
    pub fn on_host<T>(self, _: T) -> C {
        self.0()
    }
}
