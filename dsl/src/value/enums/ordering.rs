//! The staged type of `cmp::Ordering`, with `std`'s methods.

use std::cmp::Ordering;

use pitchstone_codegen::ir::{Field, Scalar};

use super::Fieldless;
use crate::control::choose;
use crate::value::element::Element;
use crate::value::element::declared::Shape;
use crate::value::element::placement::{Extent, Placement};
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Parts, Stage, Value};

/// The staged type of `cmp::Ordering`. Each method has the meaning of the `Ordering` method with the same
/// name.
///
/// It holds the results of `>=` and `>` in place of a tag, so that `a.cmp(&b).is_lt()` costs no more than
/// `a < b`. Comparing the two flags in that order also gives `Less < Equal < Greater`.
#[derive(Clone, Copy)]
pub struct OrderingExp {
    at_least: Exp<bool>,
    greater: Exp<bool>,
}

#[allow(missing_docs, clippy::wrong_self_convention)]
impl OrderingExp {
    /// Returns the ordering with these results of `<` and `>`, of which at most one may be true.
    pub(crate) fn of(less: Exp<bool>, greater: Exp<bool>) -> OrderingExp {
        OrderingExp { at_least: !less, greater }
    }

    pub fn is_lt(self) -> Exp<bool> {
        !self.at_least
    }

    pub fn is_le(self) -> Exp<bool> {
        !self.greater
    }

    pub fn is_gt(self) -> Exp<bool> {
        self.greater
    }

    pub fn is_ge(self) -> Exp<bool> {
        self.at_least
    }

    pub fn is_eq(self) -> Exp<bool> {
        self.at_least & !self.greater
    }

    pub fn is_ne(self) -> Exp<bool> {
        !self.is_eq()
    }

    pub fn reverse(self) -> OrderingExp {
        OrderingExp::of(self.is_gt(), self.is_lt())
    }

    pub fn then(self, other: OrderingExp) -> OrderingExp {
        OrderingExp::of(
            self.is_lt() | self.is_le() & other.is_lt(),
            self.is_gt() | self.is_ge() & other.is_gt(),
        )
    }

    pub fn then_with(self, f: impl FnOnce() -> OrderingExp) -> OrderingExp {
        choose(self.is_eq(), f, || self)
    }
}

impl Fieldless for OrderingExp {
    type Discriminant = i8;

    fn __discriminant(self) -> Exp<i8> {
        self.is_gt().cast::<i8>() - self.is_lt().cast()
    }
}

#[diagnostic::do_not_recommend]
impl Parts for OrderingExp {
    crate::__written_as!(Ordering);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.at_least.__leaves(f);
        self.greater.__leaves(f);
    }

    fn __blank() -> Self {
        OrderingExp { at_least: lit(false), greater: lit(false) }
    }
}

#[diagnostic::do_not_recommend]
impl Value for OrderingExp {
    type Host = Ordering;
}

#[diagnostic::do_not_recommend]
impl Stage for Ordering {
    type Exp = OrderingExp;
}

#[diagnostic::do_not_recommend]
impl Element for Ordering {
    const __EXTENT: Extent = Placement::in_order([bool::__EXTENT; 2]).extent;

    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        [self.is_ge(), self.is_gt()].__scalars(at, put);
    }

    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        match <[bool; 2]>::__from_scalars(at, get) {
            [false, _] => Ordering::Less,
            [true, false] => Ordering::Equal,
            [true, true] => Ordering::Greater,
        }
    }

    fn __shape() -> Shape {
        Shape::of_enum::<Self>(&[<[bool; 2]>::__shape()])
    }
}
