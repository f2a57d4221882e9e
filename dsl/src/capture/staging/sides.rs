//! Asks rustc: is this value staged, or a host value?
//!
//! The answer decides how a value is lifted, compared, cast, dereferenced and named. Each operation has its
//! own set of candidates, and the tag's method does the work:
//!
//! ```text
//! LIMIT      =>   (&&&probe(&LIMIT)).__lifter().lift(LIMIT)
//! a == b     =>   (&&&&probe(&a)).__comparer().equal(&a, &b)
//! x as f32   =>   match (&&&&&probe(&x)).__caster().operand(x) { Staged(x) => .., Host(x) => .. }
//! ```
//!
//! To *lift* a host value is to make it a constant of the kernel. `known` goes the other way, for a staged
//! value that is a constant.

use std::ops::Deref;

use super::locals::Frozen;
use super::probe::{Probe, candidate};
use crate::array;
use crate::capture::recorder::{build, fail, here};
use crate::sequence::{AsSlice, Consumers};
use crate::value::element::{Element, known, lift};
use crate::value::enums::Fieldless;
use crate::value::number::{Equal, Exp, Prim, equal, lit};
use crate::value::{Leaf, Parts, Stage, Value, leaves};

// `__lifter`: lifts an element, and leaves any other value unchanged. Scalars have their own candidate, so
// that rustc can still infer the type of a host `let n = 3`.
candidate!(LiftedScalar::__lifter -> AsScalar for<T> &&Probe<T> where T: Prim);
candidate!(LiftedElement::__lifter -> AsElement for<T> &Probe<T> where T: Element);
candidate!(LiftedHost::__lifter -> AsHost for<T> Probe<T>);

// `__side`: whether a value is a staged element.
candidate!(StagedPart::__side -> AsStaged for<T> &Probe<T> where T: Value<Host: Element>);

// `__viewed_side`: whether a value is a staged element or a reference to one. It serves format arguments and
// the variables in `comptime!`.
candidate!(ShownPart::__viewed_side -> AsStaged for<T> &Probe<T> where T: Parts<Peeled: Value<Host: Element>>);
candidate!(ShownHost::__viewed_side -> AsHost for<T> Probe<T>);
candidate!(HostPart::__side -> AsHost for<T> Probe<T>);

// `__kind`: whether a value is staged, whatever its type.
candidate!(StagedKind::__kind -> AsStaged for<T> &Probe<T> where T: Parts);
candidate!(HostKind::__kind -> AsHost for<T> Probe<T>);

// `__comparer`: how `==` compares. The third candidate exists so that a staged value without `==` gets the
// error for `Equal`.
candidate!(ComparedValue::__comparer -> AsStaged for<T> &&&Probe<T> where T: Equal);
candidate!(ComparedSlice::__comparer -> AsElements for<T> &&Probe<T> where T: AsSlice + Parts);
candidate!(ComparedOther::__comparer -> AsStaged for<T> &Probe<T> where T: Parts);
candidate!(ComparedHost::__comparer -> AsHost for<T> Probe<T>);
// `__targeter`: whether `*x` has a copy or a real reference to dereference.
candidate!(TargetCopy::__targeter -> AsStaged for<T> &Probe<T> where T: Parts<Peeled = T>);
candidate!(TargetReference::__targeter -> AsHost for<T> Probe<T>);

// `__holder`: whether a local that a construct only reads must be frozen.
candidate!(HeldValue::__holder -> AsStaged for<T> &&Probe<T> where T: Parts);
candidate!(HeldReference::__holder -> AsStaged for<T> &Probe<&mut T> where T: Parts);
candidate!(HeldHost::__holder -> AsHost for<T> Probe<T>);

// `__caster`: how `as` converts. A host value is cast by way of `i128`, which works for an enum.
candidate!(CastNumber::__caster -> AsStaged for<T> &&&&Probe<Exp<T>>);
candidate!(CastEnum::__caster -> AsDiscriminant for<T> &&&Probe<T> where T: Fieldless);
candidate!(CastValue::__caster -> AsStaged for<T> &&Probe<T> where T: Value);
candidate!(CastHost::__caster -> AsHost for<T> Probe<T>);

/// The tag for a host number, `bool` or `char`, which is lifted.
pub struct AsScalar;
/// The tag for any other host element, which is lifted.
pub struct AsElement;
/// The tag for a staged enum without fields, which is cast by its discriminant.
pub struct AsDiscriminant;
/// The tag for a slice, which is treated as a sequence of elements.
pub struct AsElements;
/// The tag for a staged value.
#[derive(Clone, Copy)]
pub struct AsStaged;
/// The tag for a host value, or for any value that is left unchanged.
#[derive(Clone, Copy)]
pub struct AsHost;

/// The operand of `as`. The macro writes a cast for both variants, so the unused variant has a placeholder
/// type that can be cast.
pub enum Operand<Staged, Host> {
    Staged(Staged),
    Host(Host),
}

impl AsScalar {
    pub fn lift<T: Prim>(self, x: T) -> Exp<T> {
        lit(x)
    }

    pub fn lift_place<T: Prim>(self, x: &T) -> Exp<T> {
        lit(*x)
    }

    pub fn view<T: Prim>(self, x: &T) -> Exp<T> {
        lit(*x)
    }
}

impl AsElements {
    #[track_caller]
    pub fn equal<T: Stage<Exp: Equal>>(
        self,
        a: &impl AsSlice<Element = T>,
        b: &impl AsSlice<Element = T>,
    ) -> Exp<bool> {
        a.__pull().iter().eq(b.__pull().iter())
    }
}

impl AsDiscriminant {
    pub fn operand<V: Fieldless>(self, x: V) -> Operand<Exp<V::Discriminant>, u8> {
        Operand::Staged(x.__discriminant())
    }
}

impl AsElement {
    pub fn lift<T: Element>(self, x: T) -> T::Exp {
        lift(x)
    }

    pub fn lift_place<T: Element>(self, x: &T) -> T::Exp {
        lift(*x)
    }

    pub fn view<T: Element>(self, x: &T) -> T::Exp {
        lift(*x)
    }
}

impl AsStaged {
    /// Returns the host value of a staged constant. Refuses the kernel if the value is known only at run
    /// time.
    #[track_caller]
    pub fn known<V: Parts<Peeled: Value<Host = T>>, T: Element>(self, value: &V) -> T {
        here();
        known(crate::value::staged(value.__peeled())).unwrap_or_else(|| {
            fail(
                "this value is needed at capture, but is known only when the kernel runs; use a constant, a \
                 `#[comptime]` parameter, or the variable of an `#[unroll]` loop",
            )
        })
    }

    /// Returns the host value of a staged constant in a `Box`, for host code that dereferences it.
    #[track_caller]
    pub fn known_behind_pointer<V: Parts<Peeled: Value<Host = T>>, T: Element>(self, value: &V) -> Box<T> {
        Box::new(self.known(value))
    }

    pub fn equal<V: Equal>(self, a: &V, b: &V) -> Exp<bool> {
        equal(*a, *b)
    }

    /// Evaluates `*x` where Rust would have bound a reference, but the kernel's pattern has bound a copy.
    pub fn target<V>(self, x: &V) -> &V {
        x
    }

    pub fn operand<V>(self, x: V) -> Operand<V, u8> {
        Operand::Staged(x)
    }

    /// Takes no borrow of a staged value that a construct only reads. A jump out of the construct may need to
    /// borrow the value mutably, as part of an outer construct's state.
    pub fn hold<T>(self, _: &T) {}

    /// Gives a value the name of the user's variable, for use in the generated CUDA C.
    pub fn name(self, value: &impl Parts, name: &'static str) {
        for leaf in leaves(*value) {
            match leaf {
                Leaf::Scalar(word) => build(|builder| builder.name(word, Some(name))),
                Leaf::Array(id) => id.into_iter().for_each(|id| array::name(id, name)),
            }
        }
    }
}

impl AsHost {
    pub fn lift<T>(self, x: T) -> T {
        x
    }

    pub fn lift_place<T: Frozen>(self, x: &T) -> &T {
        x
    }

    pub fn known<T>(self, x: &T) -> &T {
        x
    }

    pub fn known_behind_pointer<T>(self, x: &T) -> &T {
        x
    }

    pub fn equal<T: PartialEq<U>, U>(self, a: &T, b: &U) -> Exp<bool> {
        lit(a == b)
    }

    pub fn view<T>(self, x: &T) -> &T {
        x
    }

    pub fn target<T: Deref>(self, x: &T) -> &T::Target {
        x
    }

    pub fn operand<T>(self, x: T) -> Operand<Exp<u8>, T> {
        Operand::Host(x)
    }

    /// Borrows a host value that a construct appears only to read, so that rustc rejects any change to it.
    pub fn hold<T>(self, x: &T) -> &T {
        x
    }

    pub fn name<T>(self, _: &T, _: &'static str) {}
}
