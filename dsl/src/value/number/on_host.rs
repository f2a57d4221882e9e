//! The methods of a generic number in the host's version of a `#[kernel(host)]` function.
//!
//! In a kernel, `x.sqrt()` works for any `T: Float`, since `Exp<T>` has the method. Plain Rust has it only on `f32` and
//! `f64`. Making it a method of [`Float`] would clash with users' own traits, so the macro imports the traits below into
//! the body of each generic function instead. A method from one of the user's bounds still takes precedence.
//!
//! Each method converts the value to its concrete type, and calls `std`'s method there.

use std::any::TypeId;
use std::cmp::Ordering;

use half::{bf16, f16};
use pitchstone_codegen::ir::Type;

use super::{Float, Int, Prim};

/// Converts between two types that have the same bits.
fn same<From: Prim, To: Prim>(x: From) -> To {
    To::from_word(x.to_word())
}

/// Converts a 16- or 32-bit float to `f32`, exactly.
fn widen<T: Float>(x: T) -> f32 {
    match T::TYPE {
        Type::F16 => same::<T, f16>(x).to_f32(),
        Type::BF16 => same::<T, bf16>(x).to_f32(),
        _ => same(x),
    }
}

/// Rounds an `f32` to a 16- or 32-bit float. A kernel also computes those in `f32` and rounds the result.
fn narrow<T: Float>(x: f32) -> T {
    match T::TYPE {
        Type::F16 => same(f16::from_f32(x)),
        Type::BF16 => same(bf16::from_f32(x)),
        _ => same(x),
    }
}

/// Defines methods whose operands and result are all floats.
macro_rules! float_methods {
    ($($name:ident($($arg:ident),*))*) => {$(
        #[track_caller]
        fn $name(self $(, $arg: Self)*) -> Self {
            match Self::TYPE {
                Type::F64 => same(f64::$name(same(self) $(, same($arg))*)),
                _ => narrow(f32::$name(widen(self) $(, widen($arg))*)),
            }
        }
    )*};
}

/// Defines tests of a float whose answer does not depend on its width.
macro_rules! float_tests {
    ($($name:ident)*) => {$(
        fn $name(self) -> bool {
            if Self::TYPE == Type::F64 { f64::$name(same(self)) } else { f32::$name(widen(self)) }
        }
    )*};
}

/// The common methods of `std`'s floats, for a generic [`Float`] on the host.
#[allow(missing_docs, clippy::wrong_self_convention)]
pub trait HostFloat: Float {
    float_methods! {
        abs() signum() floor() ceil() trunc() round() round_ties_even() fract() recip() sqrt() cbrt()
        exp() exp2() exp_m1() ln() ln_1p() log2() log10() powf(exponent) hypot(other) atan2(other)
        sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh()
        min(other) max(other) clamp(min, max) copysign(sign) to_degrees() to_radians()
    }
    float_tests!(is_nan is_infinite is_finite is_sign_negative is_sign_positive);

    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    fn powi(self, exponent: i32) -> Self {
        match Self::TYPE {
            Type::F64 => same(f64::powi(same(self), exponent)),
            _ => narrow(widen(self).powi(exponent)),
        }
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // A 16-bit result comes from `f64`, in which the product is exact, as it does in a kernel.
        let wide = || f64::from(widen(self)).mul_add(widen(factor).into(), widen(addend).into());
        match Self::TYPE {
            Type::F64 => same(f64::mul_add(same(self), same(factor), same(addend))),
            Type::F16 => same(f16::from_f64(wide())),
            Type::BF16 => same(bf16::from_f64(wide())),
            _ => same(f32::mul_add(same(self), same(factor), same(addend))),
        }
    }

    fn total_cmp(&self, other: &Self) -> Ordering {
        match Self::TYPE {
            Type::F64 => f64::total_cmp(&same(*self), &same(*other)),
            Type::F16 => f16::total_cmp(&same(*self), &same(*other)),
            Type::BF16 => bf16::total_cmp(&same(*self), &same(*other)),
            _ => f32::total_cmp(&same(*self), &same(*other)),
        }
    }
}

impl<T: Float> HostFloat for T {}

/// Evaluates `$result` with `$T` as the concrete integer type that `Self` is.
macro_rules! concretely {
    ($T:ident => $result:expr) => {
        concretely!($T in u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize => $result)
    };
    ($T:ident in $($Int:ident)* => $result:expr) => {
        match TypeId::of::<Self>() {
            $(id if id == TypeId::of::<$Int>() => {
                type $T = $Int;
                $result
            })*
            _ => unreachable!("`Int` is sealed"),
        }
    };
}

/// Defines methods of integers. Each group has one signature.
macro_rules! int_methods {
    (unary: $($unary:ident)*; counts: $($count:ident)*; by_u32: $($by:ident)*; binary: $($binary:ident)*;
     checked: $($checked:ident)*; overflowing: $($overflowing:ident)*;) => {
        $(#[track_caller] fn $unary(self) -> Self { concretely!(T => same(T::$unary(same(self)))) })*
        $(#[track_caller] fn $count(self) -> u32 { concretely!(T => T::$count(same(self))) })*
        $(#[track_caller] fn $by(self, n: u32) -> Self { concretely!(T => same(T::$by(same(self), n))) })*
        $(#[track_caller] fn $binary(self, other: Self) -> Self {
            concretely!(T => same(T::$binary(same(self), same(other))))
        })*
        $(fn $checked(self, other: Self) -> Option<Self> {
            concretely!(T => T::$checked(same(self), same(other)).map(same))
        })*
        $(fn $overflowing(self, other: Self) -> (Self, bool) {
            concretely!(T => {
                let (result, overflowed) = T::$overflowing(same(self), same(other));
                (same(result), overflowed)
            })
        })*
    };
}

/// The common methods of `std`'s integers, for a generic [`Int`] on the host.
#[allow(missing_docs)]
pub trait HostInt: Int {
    int_methods! {
        unary: wrapping_neg reverse_bits swap_bytes isqrt;
        counts: count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones ilog2 ilog10;
        by_u32: pow wrapping_pow wrapping_shl wrapping_shr rotate_left rotate_right;
        binary: wrapping_add wrapping_sub wrapping_mul saturating_add saturating_sub saturating_mul div_euclid rem_euclid;
        checked: checked_add checked_sub checked_mul checked_div checked_rem;
        overflowing: overflowing_add overflowing_sub overflowing_mul;
    }
}

impl<T: Int> HostInt for T {}
