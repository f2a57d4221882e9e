//! A reference to a number as the right operand of an operator, as in `sum += &x`.
//!
//! `Exp<T>` has one implementation of each operator, from which rustc infers the type of `x` in `|x| 2.0 * x`. So the
//! number is copied out of the reference before the operator sees it.

use super::tiers::{Probe, tier};
use crate::value::Value;
use crate::value::number::Exp;

// The first tier takes a type that rustc does not know yet.
tier!(ValueOperand::__operand -> AsItIs for<A, B> &&Probe<(A, B)> where B: Value);
tier!(BorrowedOperand::__operand -> Copied for<A, B> &Probe<(A, &Exp<B>)> where A: Number);
tier!(OtherOperand::__operand -> AsItIs for<T> Probe<T>);

/// A number, or a reference to one.
pub trait Number {}

impl<T> Number for Exp<T> {}
impl<T> Number for &Exp<T> {}

pub struct AsItIs;
pub struct Copied;

impl AsItIs {
    pub fn of<T>(self, x: T) -> T {
        x
    }
}

impl Copied {
    pub fn of<T>(self, x: &Exp<T>) -> Exp<T> {
        *x
    }
}
