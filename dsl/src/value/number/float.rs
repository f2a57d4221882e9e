//! The methods of `std`'s floats that are inherent in `Exp`. The others are in `methods`.
//! A new method belongs there, since one here would hide a user's trait method of the same name.
//!
//! The 16-bit floats compute in `f32` and round the result, as the `half` crate does.

use std::f64::consts::PI;

use half::{bf16, f16};
use pitchstone_codegen::ir::{Binary, Expr, Math, Type, Unary};

use super::int::like_std;
use super::{Exp, Float, cast, compute, float_literal, lit};
use crate::capture::recorder::build;
use crate::value::select;

/// Defines each method as one unary IR operation.
macro_rules! unary_methods {
    ($($name:ident $op:expr),* $(,)?) => {
        like_std! { f32; $(fn $name(self) -> Self { self.unary($op) })* }
    };
}

/// The methods of floats. Transcendental functions such as `exp` and `sin` are within CUDA's documented error
/// bounds, so their last bits may differ from the host's.
impl<T: Float> Exp<T> {
    unary_methods! {
        floor Unary::Floor, ceil Unary::Ceil, trunc Unary::Trunc, round Unary::Round,
        round_ties_even Unary::RoundEven, sqrt Unary::Sqrt, cbrt Unary::Math(Math::Cbrt),
        exp Unary::Math(Math::Exp), exp2 Unary::Math(Math::Exp2), exp_m1 Unary::Math(Math::ExpM1),
        ln Unary::Math(Math::Ln), ln_1p Unary::Math(Math::Ln1p),
        log2 Unary::Math(Math::Log2), log10 Unary::Math(Math::Log10),
        sin Unary::Math(Math::Sin), cos Unary::Math(Math::Cos), tan Unary::Math(Math::Tan),
        asin Unary::Math(Math::Asin), acos Unary::Math(Math::Acos), atan Unary::Math(Math::Atan),
        sinh Unary::Math(Math::Sinh), cosh Unary::Math(Math::Cosh), tanh Unary::Math(Math::Tanh),
        asinh Unary::Math(Math::Asinh), acosh Unary::Math(Math::Acosh), atanh Unary::Math(Math::Atanh),
    }

    like_std! { f32;
        fn fract(self) -> Self { self - self.trunc() }
        fn recip(self) -> Self { lit(T::ONE) / self }
        fn copysign(self, sign: Self) -> Self { self.binary(Binary::CopySign, sign) }
        fn powf(self, exponent: Self) -> Self { self.binary(Binary::Pow, exponent) }
        fn powi(self, exponent: Exp<i32>) -> Self {
            let power = self.power(exponent.unsigned_abs());
            select(exponent.is_negative(), power.recip(), power)
        }
        fn log(self, base: Self) -> Self { self.ln() / base.ln() }
        fn hypot(self, other: Self) -> Self { self.binary(Binary::Hypot, other) }
        fn atan2(self, other: Self) -> Self { self.binary(Binary::Atan2, other) }
        fn sin_cos(self) -> (Self, Self) { (self.sin(), self.cos()) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Exp::new(compute([self, factor, addend].map(Exp::word), Type::F64, |[a, b, c]| Expr::MulAdd(a, b, c)))
        }
        fn to_degrees(self) -> Self { self * float_literal((180.0 / PI) as f32, 180.0 / PI) }
        fn to_radians(self) -> Self { self * float_literal(std::f32::consts::PI / 180.0, PI / 180.0) }

        fn is_nan(self) -> Exp<bool> { !self.equals(self) }
        fn is_infinite(self) -> Exp<bool> { self.abs().equals(lit(T::INFINITY)) }
        fn is_finite(self) -> Exp<bool> { self.abs().below(lit(T::INFINITY)) }
        fn is_normal(self) -> Exp<bool> { lit(T::MIN_POSITIVE).at_most(self.abs()) & self.is_finite() }
        fn is_subnormal(self) -> Exp<bool> { self.abs().below(lit(T::MIN_POSITIVE)) & !self.is_zero() }
        fn is_sign_negative(self) -> Exp<bool> { self.to_bits().cast_signed().is_negative() }
        fn is_sign_positive(self) -> Exp<bool> { !self.is_sign_negative() }
        fn to_bits(self) -> Exp<T::Bits> { Exp::new(build(|builder| builder.to_bits(self.word(), T::TYPE.unsigned()))) }
    }

    /// Returns the float with these bits, like [`f32::from_bits`].
    pub fn from_bits(bits: Exp<T::Bits>) -> Self {
        Exp::new(build(|builder| builder.with_bits(bits.word(), T::TYPE)))
    }
}

macro_rules! conversions {
    ($($T:ident)*) => {$(
        impl Exp<$T> {
            /// Rounds an `f32` to the nearest value of this type.
            pub fn from_f32(x: Exp<f32>) -> Self {
                cast(x)
            }

            /// Rounds an `f64` to the nearest value of this type.
            pub fn from_f64(x: Exp<f64>) -> Self {
                cast(x)
            }

            /// Converts the value to an `f32`, exactly.
            pub fn to_f32(self) -> Exp<f32> {
                cast(self)
            }

            /// Converts the value to an `f64`, exactly.
            pub fn to_f64(self) -> Exp<f64> {
                cast(self)
            }
        }
    )*};
}

conversions!(f16 bf16);
