//! Asks rustc: is the right operand of this operator a reference to a number, as in `sum + &x`?
//!
//! `Exp<T>` has only one implementation of each operator, so that rustc can infer the type of `x` in
//! `|x| 2.0 * x`. A number behind a reference must therefore be copied out before the operator sees it.
//! Autoref specialisation on both operands' types does so:
//!
//! ```text
//! a + b   =>   a + (&&&probe_pair(&a, &b)).__operand().of(b)
//! ```

use super::probe::{Probe, candidate};
use crate::value::Value;
use crate::value::number::Exp;

// A type that rustc has not inferred yet matches the first candidate, which leaves the operand unchanged.
candidate!(ValueOperand::__operand -> AsItIs for<A, B> &&Probe<(A, B)> where B: Value);
candidate!(BorrowedOperand::__operand -> Copied for<A, B> &Probe<(A, &Exp<B>)> where A: Number);
candidate!(OtherOperand::__operand -> AsItIs for<T> Probe<T>);

/// A staged number, or a reference to one.
pub trait Number {}

impl<T> Number for Exp<T> {}
impl<T> Number for &Exp<T> {}

/// The tag for an operand that is passed unchanged.
pub struct AsItIs;
/// The tag for an operand that is copied out of its reference.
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
