//! Taking an enum apart in a pattern, and making one, whether it is a run-time value or a host value.
//!
//! For `Shape::Circle(r)` the macro writes the user's pattern twice more, as closures on the host's type: one says
//! whether a value is that variant, and one gives the field. A host enum runs them. A run-time enum runs them on samples,
//! to learn which variant and field they mean, and takes the field's type from the second.

use std::any::Any;
use std::mem;
use std::ops::Deref;

use super::patterns::{Copies, Lends};
use super::tiers::{AsElement, AsHost, AsStaged, Probe, tier};
use crate::capture::recorder::{fail, here};
use crate::value::element::{Element, known, lift, zeroed};
use crate::value::enums::{NamedField, OptionExp, Record, ResultExp, variant_of};
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Stage, Value, kept};

// What a variant's pattern is matched against. The first tier takes a type that rustc does not know yet.
tier!(OpenedValue::__opener -> AsStaged for<T> &&Probe<T> where T: Parts);
tier!(OpenedMutable::__opener -> Lends for<T> &Probe<&mut T> where T: Parts);
tier!(OpenedHost::__opener -> AsHost for<T> Probe<T>);

// A name that is bound to an element inside a host enum becomes a constant.
tier!(NamedValue::__constant -> AsHost for<T> &&&Probe<T> where T: Parts);
tier!(NamedElement::__constant -> AsElement for<T> &&Probe<T> where T: Element);
tier!(NamedReference::__constant -> BehindReference for<T> &Probe<&T> where T: Element);
tier!(NamedHost::__constant -> AsHost for<T> Probe<T>);

tier!(BuiltElement::__builder -> AsStaged for<T> &Probe<T> where T: Element<Exp: Record>);
tier!(BuiltHost::__builder -> AsHost for<T> Probe<T>);

pub struct BehindReference;

impl BehindReference {
    pub fn lift<T: Element>(self, x: &T) -> &'static T::Exp {
        kept(lift(*x))
    }
}

/// `Some` or `Ok`.
pub struct Success;
/// `None` or `Err`.
pub struct Failure;
/// A variant of a user's enum, and the name of one of its fields.
pub struct Named(pub &'static str);

/// A way to tell a variant of `V`.
#[diagnostic::on_unimplemented(message = "this pattern cannot match a `{V}`")]
pub trait Variant<V: Parts> {
    fn holds(value: &V, is_it: impl Fn(&V::Written) -> bool) -> Exp<bool>;
}

/// A way to reach a field of `V`, which is written as an `F`.
#[diagnostic::on_unimplemented(message = "this pattern cannot match a `{V}`")]
pub trait Reach<V: Parts, F> {
    type Field;

    fn get(self, value: &V, is_it: impl Fn(&V::Written) -> bool) -> &Self::Field;

    fn take<'a>(self, lent: &mut Lent<'a, V>, is_it: impl Fn(&V::Written) -> bool) -> &'a mut Self::Field;
}

/// A run-time enum that is only read.
pub struct Copied<V>(V);

/// A run-time enum behind a `&mut`, whose fields are lent one by one.
pub struct Lent<'a, V> {
    copy: V,
    whole: Option<&'a mut V>,
    /// The fields that have not been lent yet, once the first has.
    rest: Vec<NamedField<'a>>,
}

/// A host value.
pub struct Hosted<T>(T);

/// A field of a host value.
pub struct Borrowed<'a, F>(&'a F);

// What a name is bound to, given the result of `take`.
tier!(TakenValue::__taker -> AsHost for<T> &&&Probe<T> where T: Parts);
tier!(TakenCopy::__taker -> Copies for<T> &&Probe<Borrowed<'_, T>> where T: Copy);
tier!(TakenBorrowed::__taker -> BehindReference for<T> &Probe<Borrowed<'_, T>>);
tier!(TakenMutable::__taker -> AsHost for<T> Probe<T>);

impl Copies {
    pub fn bound<F: Copy>(self, field: Borrowed<'_, F>) -> F {
        *field.0
    }
}

impl BehindReference {
    pub fn bound<F>(self, field: Borrowed<'_, F>) -> &F {
        field.0
    }
}

impl AsHost {
    pub fn bound<T>(self, field: T) -> T {
        field
    }
}

macro_rules! built_in {
    ($($Which:ident of $Enum:ty, [$($V:ident)*], |$value:ident| $holds:expr $(, $field:ident: $Field:ident)?;)*) => {$(
        impl<$($V: Parts),*> Variant<$Enum> for $Which {
            fn holds($value: &$Enum, _: impl Fn(&<$Enum as Parts>::Written) -> bool) -> Exp<bool> {
                $holds
            }
        }

        built_in!(@field $Which $Enum, [$($V)*] $($field $Field)?);
    )*};
    (@field $Which:ident $Enum:ty, [$($V:ident)*]) => {};
    (@field $Which:ident $Enum:ty, [$($V:ident)*] $field:ident $Field:ident) => {
        impl<$($V: Parts,)* F> Reach<$Enum, F> for $Which {
            type Field = $Field;

            fn get(self, value: &$Enum, _: impl Fn(&<$Enum as Parts>::Written) -> bool) -> &$Field {
                &value.$field
            }

            fn take<'a>(
                self,
                lent: &mut Lent<'a, $Enum>,
                _: impl Fn(&<$Enum as Parts>::Written) -> bool,
            ) -> &'a mut $Field {
                &mut lent.whole.take().expect("the variant has one field").$field
            }
        }
    };
}

built_in! {
    Success of OptionExp<V>, [V], |option| option.is_some(), value: V;
    Failure of OptionExp<V>, [V], |option| option.is_none();
    Success of ResultExp<V, E>, [V E], |result| result.is_ok(), value: V;
    Failure of ResultExp<V, E>, [V E], |result| result.is_err(), error: E;
}

impl<V: Record> Variant<V> for Named {
    fn holds(value: &V, is_it: impl Fn(&V::Host) -> bool) -> Exp<bool> {
        value.__holds(variant_of::<V>(is_it))
    }
}

fn remove<'a>(fields: &mut Vec<NamedField<'a>>, variant: usize, name: &str) -> &'a mut dyn Any {
    let position = fields.iter().position(|field| (field.0, field.1) == (variant, name));
    fields.swap_remove(position.expect("rustc has checked that the variant has this field")).2
}

const OWN_TYPE: &str = "a field's staged type is that of its written one";

impl<V: Record, F: Stage> Reach<V, F> for Named {
    type Field = F::Exp;

    fn get(self, value: &V, is_it: impl Fn(&V::Host) -> bool) -> &F::Exp {
        let mut copy = *value;
        kept(*remove(&mut copy.__fields(), variant_of::<V>(is_it), self.0).downcast_ref().expect(OWN_TYPE))
    }

    fn take<'a>(self, lent: &mut Lent<'a, V>, is_it: impl Fn(&V::Host) -> bool) -> &'a mut F::Exp {
        lent.rest.extend(lent.whole.take().into_iter().flat_map(V::__fields));
        remove(&mut lent.rest, variant_of::<V>(is_it), self.0).downcast_mut().expect(OWN_TYPE)
    }
}

impl AsStaged {
    pub fn inspect<V: Parts>(self, value: &V) -> Copied<V::Peeled> {
        Copied(value.__peeled())
    }

    pub fn open<V: Parts>(self, value: V) -> Copied<V::Peeled> {
        Copied(value.__peeled())
    }
}

impl Lends {
    pub fn inspect<V: Parts>(self, value: &impl Deref<Target = V>) -> Copied<V> {
        Copied(**value)
    }

    pub fn open<V: Parts>(self, value: &mut V) -> Lent<'_, V> {
        Lent { copy: *value, whole: Some(value), rest: Vec::new() }
    }
}

impl AsHost {
    pub fn inspect<T>(self, value: &T) -> Hosted<&T> {
        Hosted(value)
    }

    pub fn open<T>(self, value: T) -> Hosted<T> {
        Hosted(value)
    }
}

impl<V: Parts> Copied<V> {
    pub fn is<S: Variant<V>>(&self, _: S, is_it: impl Fn(&V::Written) -> bool) -> Exp<bool> {
        S::holds(&self.0, is_it)
    }

    /// The field, unless the variant is known not to be held.
    pub fn get<S: Reach<V, F>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> Option<&S::Field> {
        Some(which.get(&self.0, |sample| field(sample).is_some()))
    }

    /// Only a `&mut` can lend a field, so this copies it.
    pub fn take<S: Reach<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        self.copy(which, field)
    }

    pub fn copy<S: Reach<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        *which.get(&self.0, |sample| field(sample).is_some())
    }
}

impl<'a, V: Parts> Lent<'a, V> {
    pub fn copy<S: Reach<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        Copied(self.copy).copy(which, field)
    }

    pub fn take<S: Reach<V, F>, F>(
        &mut self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> &'a mut S::Field {
        which.take(self, |sample| field(sample).is_some())
    }
}

impl<T> Hosted<T> {
    pub fn is<S>(&self, _: S, is_it: impl Fn(&T) -> bool) -> Exp<bool> {
        lit(is_it(&self.0))
    }

    pub fn get<S, F>(&self, _: S, field: impl Fn(&T) -> Option<&F>) -> Option<&F> {
        field(&self.0)
    }

    pub fn copy<S, F>(&self, which: S, field: impl Fn(&T) -> Option<&F>) -> Borrowed<'_, F> {
        self.take(which, field)
    }

    /// Nothing changes a host value, so this only borrows the field.
    pub fn take<S, F>(&self, _: S, field: impl Fn(&T) -> Option<&F>) -> Borrowed<'_, F> {
        Borrowed(field(&self.0).expect("the variant has been tested"))
    }
}

/// The fields of a new variant that are known only at run time, each with the way to put it in its place.
#[derive(Default)]
pub struct Pending(Vec<(&'static str, Put)>);

type Put = Box<dyn FnOnce(&mut dyn Any)>;

impl AsStaged {
    /// The host value of a field, or zeros in its place.
    pub fn field<V: Value<Host = T>, T: Element<Exp = V>>(
        self,
        value: V,
        name: &'static str,
        pending: &mut Pending,
    ) -> T {
        known(value).unwrap_or_else(|| {
            pending.0.push((name, Box::new(move |field| *field.downcast_mut().expect(OWN_TYPE) = value)));
            zeroed()
        })
    }

    pub fn build<T: Element<Exp: Record>>(self, variant: T, pending: Pending) -> T::Exp {
        let number = variant_of::<T::Exp>(|sample| mem::discriminant(sample) == mem::discriminant(&variant));
        let mut staged = lift(variant);
        let mut fields = staged.__fields();
        pending.0.into_iter().for_each(|(name, put)| put(remove(&mut fields, number, name)));
        staged
    }
}

impl AsHost {
    pub fn field<T>(self, value: T, _: &'static str, _: &mut Pending) -> T {
        value
    }

    #[track_caller]
    pub fn build<T>(self, variant: T, pending: Pending) -> T {
        here();
        if !pending.0.is_empty() {
            fail(format!(
                "`{}` is a host value, but a field of it is known only when the kernel runs; derive `Element` for it",
                std::any::type_name::<T>()
            ));
        }
        variant
    }
}
