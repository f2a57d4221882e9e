//! The counterparts of `std::iter::Sum` and `Product`, with their implementations for numbers. A user's
//! `#[kernel] impl Sum` is rewritten to implement the trait here.

use super::{Adapters, Consumers, Sequence};
use crate::value::Parts;
use crate::value::number::{Exp, Num, lit};

/// A staged type that can be the sum of items of type `A`.
#[diagnostic::on_unimplemented(
    message = "items of `{A}` cannot be added up",
    note = "write a `#[kernel] impl Sum`, or use `fold`"
)]
pub trait Sum<A = Self>: Sized {
    fn sum<I: Sequence<Item = A>>(items: I) -> Self;
}

/// A staged type that can be the product of items of type `A`.
#[diagnostic::on_unimplemented(
    message = "items of `{A}` cannot be multiplied",
    note = "write a `#[kernel] impl Product`, or use `fold`"
)]
pub trait Product<A = Self>: Sized {
    fn product<I: Sequence<Item = A>>(items: I) -> Self;
}

// As on the host, 16-bit floats are combined as `f32` and rounded once, and a sum of floats starts from -0.0.
#[diagnostic::do_not_recommend]
impl<T: Num, A: Parts<Peeled = Exp<T>>> Sum<A> for Exp<T> {
    fn sum<I: Sequence<Item = A>>(items: I) -> Self {
        match T::TYPE.is_half() {
            true => items.copied().fold(lit(-0f32), |sum, x| sum + x.cast()).cast(),
            false => items.copied().fold(lit(-0f32).cast(), |sum, x| sum + x),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Num, A: Parts<Peeled = Exp<T>>> Product<A> for Exp<T> {
    fn product<I: Sequence<Item = A>>(items: I) -> Self {
        match T::TYPE.is_half() {
            true => items.copied().fold(lit(1f32), |product, x| product * x.cast()).cast(),
            false => items.copied().fold(lit(T::ONE), |product, x| product * x),
        }
    }
}
