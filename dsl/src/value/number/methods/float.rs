//! The float methods `classify`, `next_up`, `next_down` and `erf`.

use std::num::FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};

use pitchstone_codegen::ir::{Math, Unary};

use super::Methods;
use crate::value::element::lift;
use crate::value::enums::CategoryExp;
use crate::value::number::{Exp, Float, Num, lit};
use crate::value::select;

impl<T: Float> Methods<T> {
    methods! { f32;
        fn next_up(x) -> Exp<T> {
            let (bits, one) = (x.to_bits(), lit(T::Bits::ONE));
            let next = select(x.is_zero(), one, select(x.is_below_zero(), bits - one, bits + one));
            select(x.below(lit(T::INFINITY)), Exp::from_bits(next), x)
        }
        fn classify(x) -> CategoryExp {
            let kinds = [(x.is_nan(), Nan), (x.is_infinite(), Infinite), (x.is_zero(), Zero), (x.is_subnormal(), Subnormal)];
            kinds.into_iter().fold(lift(Normal), |other, (is_it, kind)| select(is_it, lift(kind), other))
        }
        fn next_down(x) -> Exp<T> { -(-x).next_up() }
    }

    /// Returns the error function of the value, within the bounds that CUDA documents for its `erf`.
    pub fn erf(self) -> Exp<T> {
        Exp(self).unary(Unary::Math(Math::Erf))
    }
}
