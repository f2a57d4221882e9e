//! Moving values between the host and the kernel, by their type.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Deref;

use super::locals::Frozen;
use crate::array;
use crate::capture::recorder::{build, fail, here};
use crate::sequence::{AsSlice, Consumers};
use crate::value::element::{Element, known, lift};
use crate::value::enums::{Fieldless, OptionExp, OrderingExp, ResultExp};
use crate::value::number::{Equal, Exp, Prim, equal, lit};
use crate::value::{Leaf, Parts, Stage, Value, leaves};

/// Stands for the type of an expression.
pub struct Probe<T>(PhantomData<fn() -> T>);

pub fn probe<T>(_: &T) -> Probe<T> {
    Probe(PhantomData)
}

pub fn probe_type<T>() -> Probe<T> {
    Probe(PhantomData)
}

pub fn probe_pair<A, B>(_: &A, _: &B) -> Probe<(A, B)> {
    Probe(PhantomData)
}

/// Declares a trait whose one method gives `$Tag`, for the probes of the types that meet the bounds.
macro_rules! tier {
    ($Trait:ident::$method:ident -> $Tag:ident for<$($T:ident),*> $Probe:ty $(where $($bounds:tt)*)?) => {
        pub trait $Trait {
            fn $method(&self) -> $Tag {
                $Tag
            }
        }

        impl<$($T),*> $Trait for $Probe $(where $($bounds)*)? {}
    };
}

pub(super) use tier;

// A scalar has a tier of its own, so that the type of a host `let n = 3` can still be inferred.
tier!(ScalarTier::__lifter -> AsScalar for<T> &&Probe<T> where T: Prim);
tier!(ElementTier::__lifter -> AsElement for<T> &Probe<T> where T: Element);
tier!(HostTier::__lifter -> AsHost for<T> Probe<T>);

tier!(StagedPart::__side -> AsStaged for<T> &Probe<T> where T: Value<Host: Element>);

// What is formatted, or mentioned in host code, is also seen through a reference.
tier!(ShownPart::__viewed_side -> AsStaged for<T> &Probe<T> where T: Parts<Peeled: Value<Host: Element>>);
tier!(ShownHost::__viewed_side -> AsHost for<T> Probe<T>);
tier!(HostPart::__side -> AsHost for<T> Probe<T>);

tier!(StagedKind::__kind -> AsStaged for<T> &Probe<T> where T: Parts);
tier!(HostKind::__kind -> AsHost for<T> Probe<T>);

// Slices are compared element by element. The third tier only gives other run-time values their error.
tier!(ComparedValue::__comparer -> AsStaged for<T> &&&Probe<T> where T: Equal);
tier!(ComparedSlice::__comparer -> AsElements for<T> &&Probe<T> where T: AsSlice + Parts);
tier!(ComparedOther::__comparer -> AsStaged for<T> &Probe<T> where T: Parts);
tier!(ComparedHost::__comparer -> AsHost for<T> Probe<T>);
tier!(TargetCopy::__targeter -> AsStaged for<T> &Probe<T> where T: Parts<Peeled = T>);
tier!(TargetReference::__targeter -> AsHost for<T> Probe<T>);

tier!(HeldValue::__holder -> AsStaged for<T> &&Probe<T> where T: Parts);
tier!(HeldReference::__holder -> AsStaged for<T> &Probe<&mut T> where T: Parts);
tier!(HeldHost::__holder -> AsHost for<T> Probe<T>);

// A host value is cast by way of `i128`, which suits an enum.
tier!(CastNumber::__caster -> AsStaged for<T> &&&&Probe<Exp<T>>);
tier!(CastEnum::__caster -> AsDiscriminant for<T> &&&Probe<T> where T: Fieldless);
tier!(CastValue::__caster -> AsStaged for<T> &&Probe<T> where T: Value);
tier!(CastHost::__caster -> AsHost for<T> Probe<T>);

pub struct AsScalar;
pub struct AsElement;
pub struct AsDiscriminant;
pub struct AsElements;
#[derive(Clone, Copy)]
pub struct AsStaged;
#[derive(Clone, Copy)]
pub struct AsHost;

/// The operand of `as`. The side that it is not on has a type that can be cast all the same.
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

    /// The same, for host code that dereferences it.
    #[track_caller]
    pub fn known_behind_pointer<V: Parts<Peeled: Value<Host = T>>, T: Element>(self, value: &V) -> Box<T> {
        Box::new(self.known(value))
    }

    pub fn equal<V: Equal>(self, a: &V, b: &V) -> Exp<bool> {
        equal(*a, *b)
    }

    /// `*x`, where a pattern has bound a copy in place of a reference.
    pub fn target<V>(self, x: &V) -> &V {
        x
    }

    pub fn operand<V>(self, x: V) -> Operand<V, u8> {
        Operand::Staged(x)
    }

    /// A run-time value that a construct only reads. It stays free, since a jump out of it may need all the
    /// state.
    pub fn hold<T>(self, _: &T) {}

    /// Gives the generated code the user's name for a value.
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

    /// A host value that a construct only reads, as far as the syntax shows. The borrow makes sure.
    pub fn hold<T>(self, x: &T) -> &T {
        x
    }

    pub fn name<T>(self, _: &T, _: &'static str) {}
}

/// An argument for a `#[comptime]` parameter: the host value, or the constant that a caller made of it.
#[diagnostic::on_unimplemented(message = "this `#[comptime]` parameter takes a `{T}`, not a `{Self}`")]
pub trait Comptime<T> {
    fn __host(self) -> T;
}

impl<T> Comptime<T> for T {
    fn __host(self) -> T {
        self
    }
}

impl<T: Prim> Comptime<T> for Exp<T> {
    fn __host(self) -> T {
        AsStaged.known(&self)
    }
}

impl<T: Element> Comptime<Option<T>> for OptionExp<T::Exp> {
    fn __host(self) -> Option<T> {
        AsStaged.known(&self)
    }
}

impl<T: Element, E: Element> Comptime<Result<T, E>> for ResultExp<T::Exp, E::Exp> {
    fn __host(self) -> Result<T, E> {
        AsStaged.known(&self)
    }
}

impl Comptime<Ordering> for OrderingExp {
    fn __host(self) -> Ordering {
        AsStaged.known(&self)
    }
}

impl<T: Prim, const N: usize> Comptime<[T; N]> for [Exp<T>; N] {
    fn __host(self) -> [T; N] {
        AsStaged.known(&self)
    }
}

macro_rules! tuple_comptime {
    () => {};
    ($($T:ident $i:tt),+) => {
        impl<$($T: Prim),+> Comptime<($($T,)+)> for ($(Exp<$T>,)+) {
            fn __host(self) -> ($($T,)+) {
                AsStaged.known(&self)
            }
        }
    };
}

for_tuples!(tuple_comptime);

/// What `#[kernel] impl Default` implements, since the twin has a `Default` already.
pub trait OwnDefault {
    fn default() -> Self;
}

pub trait DefaultOfKernel<T: Stage<Exp: OwnDefault>> {
    fn __default(&self) -> T::Exp {
        OwnDefault::default()
    }
}

impl<T: Stage<Exp: OwnDefault>> DefaultOfKernel<T> for &&Probe<T> {}

pub trait DefaultOfHost<T: Element + Default> {
    fn __default(&self) -> T::Exp {
        lift(T::default())
    }
}

impl<T: Element + Default> DefaultOfHost<T> for &Probe<T> {}

pub trait NoDefault<T: Stage> {
    fn __default(&self) -> T::Exp {
        fail(format!(
            "`{}` has no default value; derive or implement `Default` for it",
            std::any::type_name::<T>()
        ))
    }
}

impl<T: Stage> NoDefault<T> for Probe<T> {}

/// A host value of the same type, for code that rustc checks and nothing runs.
pub fn host<V: Value>(_: &V) -> V::Host {
    unreachable!("only the type is wanted")
}

/// Starts code that rustc checks and nothing runs. What follows moves and borrows nothing.
pub fn never_run() -> ! {
    unreachable!("only the types are wanted")
}

/// A value of some type, for code that rustc checks and nothing runs.
pub fn nothing<T>() -> T {
    never_run()
}

/// A blank twin of the struct that `literal` would make.
pub fn twin_of<S: Stage>(_literal: impl FnOnce() -> S) -> S::Exp {
    S::Exp::__blank()
}
