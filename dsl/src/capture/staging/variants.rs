//! Asks rustc: which variant and field does this path name, and is the enum staged or a host value?
//!
//! A staged enum is a struct that holds a tag and the fields of all variants, so the user's pattern cannot
//! match it. Nor can the macro resolve the pattern's path. It therefore turns the pattern into closures on
//! the host type, one that tests for the variant and one for each field:
//!
//! ```text
//! // Shape::Circle(r)
//! let whole = (&&&probe(&x)).__opener().open(x);
//! whole.is(Named(""), |s| matches!(s, Shape::Circle { .. }))
//! let r = whole.copy(Named("0"), |s| match s { Shape::Circle { 0: f, .. } => Some(f), _ => None });
//! ```
//!
//! Autoref specialisation selects the wrapper. For a host enum, [`Hosted`] runs the closures on the value.
//! For a staged enum, [`Copied`] or [`Lent`] runs them on a host sample of each variant, to learn which
//! variant they mean, and takes the field's type from the closure's result.
//!
//! To construct a variant, the macro builds it on the host, with zeros for the run-time fields. `build` lifts
//! it and fills those fields in.

use std::any::Any;
use std::mem;
use std::ops::Deref;

use super::patterns::{Copies, Lends};
use super::probe::{Probe, candidate};
use super::sides::{AsElement, AsHost, AsStaged};
use crate::capture::recorder::{fail, here};
use crate::value::element::{Element, known, lift, zeroed};
use crate::value::enums::{NamedField, OptionExp, Record, ResultExp, variant_of};
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Stage, Value, kept};

// `__opener`: how to wrap the scrutinee of a variant pattern. A type that rustc has not inferred yet matches
// the first candidate.
candidate!(OpenedValue::__opener -> AsStaged for<T> &&Probe<T> where T: Parts);
candidate!(OpenedMutable::__opener -> Lends for<T> &Probe<&mut T> where T: Parts);
candidate!(OpenedHost::__opener -> AsHost for<T> Probe<T>);

// `__constant`: lifts a name that is bound to an element inside a host enum.
candidate!(NamedValue::__constant -> AsHost for<T> &&&Probe<T> where T: Parts);
candidate!(NamedElement::__constant -> AsElement for<T> &&Probe<T> where T: Element);
candidate!(NamedReference::__constant -> BehindReference for<T> &Probe<&T> where T: Element);
candidate!(NamedHost::__constant -> AsHost for<T> Probe<T>);

// `__builder`: whether a newly made variant is an element, and so is lifted.
candidate!(BuiltElement::__builder -> AsStaged for<T> &Probe<T> where T: Element<Exp: Record>);
candidate!(BuiltHost::__builder -> AsHost for<T> Probe<T>);

/// The tag for a host value behind a reference.
pub struct BehindReference;

impl BehindReference {
    pub fn lift<T: Element>(self, x: &T) -> &'static T::Exp {
        kept(lift(*x))
    }
}

/// Selects `Some` or `Ok`.
pub struct Success;
/// Selects `None` or `Err`.
pub struct Failure;
/// Selects a variant of a user's enum, and the field with this name.
pub struct Named(pub &'static str);

/// A selector that can test for its variant in the staged enum `V`.
#[diagnostic::on_unimplemented(message = "this pattern cannot match a `{V}`")]
pub trait VariantSelector<V: Parts> {
    /// Returns whether `value` holds the variant for which `is_it` returns true on the host.
    fn holds(value: &V, is_it: impl Fn(&V::Written) -> bool) -> Exp<bool>;
}

/// A selector that can find its field in the staged enum `V`. `F` is the field's host type.
#[diagnostic::on_unimplemented(message = "this pattern cannot match a `{V}`")]
pub trait FieldSelector<V: Parts, F> {
    /// The field's staged type.
    type Field;

    /// Returns the field of the variant for which `is_it` returns true.
    fn get(self, value: &V, is_it: impl Fn(&V::Written) -> bool) -> &Self::Field;

    /// Borrows the field mutably. Each field can be taken once.
    fn take<'a>(self, lent: &mut Lent<'a, V>, is_it: impl Fn(&V::Written) -> bool) -> &'a mut Self::Field;
}

/// A staged enum that is only read.
pub struct Copied<V>(V);

/// A staged enum behind a `&mut`, whose fields are borrowed one by one.
pub struct Lent<'a, V> {
    /// The enum's value, for the fields that are only copied.
    copy: V,
    /// The borrow of the whole enum, until the first field is taken.
    whole: Option<&'a mut V>,
    /// The fields that have not been taken yet, once `whole` has been split into them.
    rest: Vec<NamedField<'a>>,
}

/// An enum that is a host value.
pub struct Hosted<T>(T);

/// A field of a host enum.
pub struct Borrowed<'a, F>(&'a F);

// `__taker`: converts the result of `take` or `copy` to the value that the pattern's name is bound to.
candidate!(TakenValue::__taker -> AsHost for<T> &&&Probe<T> where T: Parts);
candidate!(TakenCopy::__taker -> Copies for<T> &&Probe<Borrowed<'_, T>> where T: Copy);
candidate!(TakenBorrowed::__taker -> BehindReference for<T> &Probe<Borrowed<'_, T>>);
candidate!(TakenMutable::__taker -> AsHost for<T> Probe<T>);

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

/// Implements the selectors for `Option` and `Result`, whose variants the macro recognises by name.
macro_rules! built_in {
    ($($Which:ident of $Enum:ty, [$($V:ident)*], |$value:ident| $holds:expr $(, $field:ident: $Field:ident)?;)*) => {$(
        impl<$($V: Parts),*> VariantSelector<$Enum> for $Which {
            fn holds($value: &$Enum, _: impl Fn(&<$Enum as Parts>::Written) -> bool) -> Exp<bool> {
                $holds
            }
        }

        built_in!(@field $Which $Enum, [$($V)*] $($field $Field)?);
    )*};
    (@field $Which:ident $Enum:ty, [$($V:ident)*]) => {};
    (@field $Which:ident $Enum:ty, [$($V:ident)*] $field:ident $Field:ident) => {
        impl<$($V: Parts,)* F> FieldSelector<$Enum, F> for $Which {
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

impl<V: Record> VariantSelector<V> for Named {
    fn holds(value: &V, is_it: impl Fn(&V::Host) -> bool) -> Exp<bool> {
        value.__holds(variant_of::<V>(is_it))
    }
}

/// Removes the field `name` of variant number `variant` from `fields`, and returns it.
fn remove<'a>(fields: &mut Vec<NamedField<'a>>, variant: usize, name: &str) -> &'a mut dyn Any {
    let position = fields.iter().position(|field| (field.0, field.1) == (variant, name));
    fields.swap_remove(position.expect("rustc has checked that the variant has this field")).2
}

const OWN_TYPE: &str = "a field's staged type is that of its written one";

impl<V: Record, F: Stage> FieldSelector<V, F> for Named {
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
    pub fn is<S: VariantSelector<V>>(&self, _: S, is_it: impl Fn(&V::Written) -> bool) -> Exp<bool> {
        S::holds(&self.0, is_it)
    }

    /// Returns the field. Only [`Hosted::get`] can return `None`: a staged enum has the fields of every
    /// variant.
    pub fn get<S: FieldSelector<V, F>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> Option<&S::Field> {
        Some(which.get(&self.0, |sample| field(sample).is_some()))
    }

    /// Returns a copy of the field, since there is no `&mut` to borrow it from.
    pub fn take<S: FieldSelector<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        self.copy(which, field)
    }

    pub fn copy<S: FieldSelector<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        *which.get(&self.0, |sample| field(sample).is_some())
    }
}

impl<'a, V: Parts> Lent<'a, V> {
    pub fn copy<S: FieldSelector<V, F, Field: Copy>, F>(
        &self,
        which: S,
        field: impl Fn(&V::Written) -> Option<&F>,
    ) -> S::Field {
        Copied(self.copy).copy(which, field)
    }

    pub fn take<S: FieldSelector<V, F>, F>(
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

    /// Borrows the field immutably, since a kernel cannot change a host value.
    pub fn take<S, F>(&self, _: S, field: impl Fn(&T) -> Option<&F>) -> Borrowed<'_, F> {
        Borrowed(field(&self.0).expect("the variant has been tested"))
    }
}

/// The run-time fields of a variant under construction: each field's name, and a closure that stores its
/// staged value.
#[derive(Default)]
pub struct Pending(Vec<(&'static str, Put)>);

type Put = Box<dyn FnOnce(&mut dyn Any)>;

impl AsStaged {
    /// Returns the host value of a field that is a constant. For a run-time field, returns zeros and adds the
    /// value to `pending`.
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

    /// Lifts `variant`, and fills in its pending fields.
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

    /// Returns a variant of an enum that is not an element. Refuses the kernel if it has a run-time field.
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
