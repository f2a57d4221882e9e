//! Enums at run time: a tag, with the fields of every variant beside it.
//!
//! The fields of the variants that a value does not hold are arbitrary. Nothing reads them but a comparison, which
//! zeroes them first.

mod category;
mod option;
mod ordering;
mod result;

use std::any::Any;

pub use category::CategoryExp;
pub use option::{OptionExp, none, some};
pub use ordering::OrderingExp;
use pitchstone_codegen::ir::Scalar;
pub use result::{ResultExp, err, ok};

use super::element::{Element, fields};
use super::number::{Exp, Int, lit};
use super::{Parts, Value, select};
use crate::capture::recorder::build;

/// A field of a staged struct or enum: the number of its variant, its name, and its value.
pub type NamedField<'a> = (usize, &'static str, &'a mut dyn Any);

/// What stands for a user's struct or enum. A struct counts as an enum of one variant.
///
/// The macro cannot resolve the path in `Shape::Circle(r)`, and so cannot name the field that holds `r`. It finds the
/// variant by trying the user's own pattern on a sample of each, and then the field by its name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no variants that a kernel can match",
    note = "derive `Element` for an enum"
)]
pub trait Record: Value {
    /// A host value of each variant, in order. A struct gives none.
    fn __samples() -> Vec<Self::Host> {
        Vec::new()
    }

    /// Whether it holds the variant with this number.
    fn __holds(&self, _variant: usize) -> Exp<bool> {
        lit(true)
    }

    /// The fields of all its variants.
    fn __fields(&mut self) -> Vec<NamedField<'_>>;
}

/// The number of the variant that `is_it` accepts.
pub(crate) fn variant_of<V: Record>(is_it: impl Fn(&V::Host) -> bool) -> usize {
    V::__samples().iter().position(is_it).unwrap_or(0)
}

/// The first `count` variants of an enum, with zeros for their fields.
pub fn samples<T: Element>(count: usize) -> Vec<T> {
    let sample = |variant| {
        let mut tag = Some(variant as u64);
        T::__from_scalars(0, &mut |_| tag.take().unwrap_or(0))
    };
    (0..count).map(sample).collect()
}

/// Whether a tag is that of the variant with this number.
pub fn is_tag<T: Int>(tag: Exp<T>, variant: usize) -> Exp<bool> {
    tag.equals(Exp::of_bits(variant as u128))
}

/// Zeroes a field unless its variant is the one that is `held`.
pub fn normalise_field<V: Parts>(held: Exp<bool>, field: &mut V) {
    field.__normalise();
    *field = select(held, *field, V::__blank());
}

/// [`Element::__scalars`] for a field that starts `at` bytes. One of another variant is `None`, and gives zeros.
#[inline]
pub fn field_scalars<T: Element>(field: Option<&T>, at: u32, put: &mut impl FnMut(u32, Scalar)) {
    match field {
        Some(field) => field.__scalars(at, put),
        None => fields::<T>(|field| put(at + field.offset, Scalar::new(field.ty, 0))),
    }
}

/// The discriminant of a fieldless enum, given those of all its variants.
pub fn discriminant<T: Int>(tag: Exp<T>, all: &[i64]) -> Exp<i64> {
    if all.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(1)) {
        return tag.cast::<i64>() + lit(all[0]);
    }
    let (all, index) = (all.iter().map(|&each| lit(each).word()).collect(), tag.cast::<usize>().word());
    Exp::new(build(|builder| builder.pick(all, index)))
}

/// An enum without fields, which `as` turns into its discriminant.
pub trait Fieldless: Value {
    /// The discriminant, as its `repr` has it.
    type Discriminant: Int;

    /// The value that `as` converts.
    fn __discriminant(self) -> Exp<Self::Discriminant>;
}
