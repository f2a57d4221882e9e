//! Enums as run-time values: a tag, with the fields of all variants side by side.
//!
//! The fields of the inactive variants hold arbitrary values. Only a comparison reads them, and it zeroes
//! them first.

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

/// A field of a staged struct or enum: the index of its variant, its name, and its value.
pub type NamedField<'a> = (usize, &'static str, &'a mut dyn Any);

/// The staged type of a user's struct or enum. A struct counts as an enum with one variant.
///
/// The macro cannot resolve the path in a pattern such as `Shape::Circle(r)`, so it cannot name the field
/// that holds `r`. The generated code finds the variant by trying the user's own pattern on a host sample of
/// each variant, and then looks the field up by name.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no variants that a kernel can match",
    note = "derive `Element` for an enum"
)]
pub trait Record: Value {
    /// Returns a sample host value of each variant, in order. A struct returns none.
    fn __samples() -> Vec<Self::Host> {
        Vec::new()
    }

    /// Returns whether the variant with this index is the active one.
    fn __holds(&self, _variant: usize) -> Exp<bool> {
        lit(true)
    }

    /// Returns the fields of all variants.
    fn __fields(&mut self) -> Vec<NamedField<'_>>;
}

/// Returns the index of the first variant whose sample `is_it` accepts, or 0 for a struct.
pub(crate) fn variant_of<V: Record>(is_it: impl Fn(&V::Host) -> bool) -> usize {
    V::__samples().iter().position(is_it).unwrap_or(0)
}

/// Returns a value of each of the first `count` variants of an enum, with all fields zero.
pub fn samples<T: Element>(count: usize) -> Vec<T> {
    let sample = |variant| {
        let mut tag = Some(variant as u64);
        T::__from_scalars(0, &mut |_| tag.take().unwrap_or(0))
    };
    (0..count).map(sample).collect()
}

/// Returns whether `tag` is that of the variant with this index.
pub fn is_tag<T: Int>(tag: Exp<T>, variant: usize) -> Exp<bool> {
    tag.equals(Exp::of_bits(variant as u128))
}

/// Normalises an enum's field for comparison: zeroes it unless `held`, which says that its variant is active.
pub fn normalise_field<V: Parts>(held: Exp<bool>, field: &mut V) {
    field.__normalise();
    *field = select(held, *field, V::__blank());
}

/// Implements [`Element::__scalars`] for an enum's field at byte offset `at`. The field of an inactive
/// variant is `None`, and its scalars are zero.
#[inline]
pub fn field_scalars<T: Element>(field: Option<&T>, at: u32, put: &mut impl FnMut(u32, Scalar)) {
    match field {
        Some(field) => field.__scalars(at, put),
        None => fields::<T>(|field| put(at + field.offset, Scalar::new(field.ty, 0))),
    }
}

/// Returns the discriminant of a fieldless enum with this `tag`. `all` has every variant's discriminant.
pub fn discriminant<T: Int>(tag: Exp<T>, all: &[i64]) -> Exp<i64> {
    if all.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(1)) {
        return tag.cast::<i64>() + lit(all[0]);
    }
    let (all, index) = (all.iter().map(|&each| lit(each).word()).collect(), tag.cast::<usize>().word());
    Exp::new(build(|builder| builder.pick(all, index)))
}

/// The staged type of an enum without fields, which `as` can convert to an integer.
pub trait Fieldless: Value {
    /// The integer type of the enum's `repr`.
    type Discriminant: Int;

    /// Returns the discriminant.
    fn __discriminant(self) -> Exp<Self::Discriminant>;
}
