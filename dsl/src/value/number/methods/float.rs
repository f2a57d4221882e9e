//! The neighbours of a float, and the error function.

use pitchstone_codegen::ir::{Math, Unary};

use super::Methods;
use crate::value::number::{Exp, Float, Num, lit};
use crate::value::select;

impl<T: Float> Methods<T> {
    methods! { f32;
        fn next_up(x) -> Exp<T> {
            let (bits, one) = (x.to_bits(), lit(T::Bits::ONE));
            let next = select(x.is_zero(), one, select(x.is_below_zero(), bits - one, bits + one));
            select(x.below(lit(T::INFINITY)), Exp::from_bits(next), x)
        }
        fn next_down(x) -> Exp<T> { -(-x).next_up() }
    }

    /// The error function, within the bounds that CUDA documents for its `erf`.
    pub fn erf(self) -> Exp<T> {
        Exp(self).unary(Unary::Math(Math::Erf))
    }
}
