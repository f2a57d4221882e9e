//! The `checked_` methods of integers, which return `None` on overflow or for an invalid argument.

use pitchstone_codegen::ir::Binary;

use super::Methods;
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, Int, cast, lit};
use crate::value::select;

type Checked<T> = OptionExp<Exp<T>>;

/// Turns the result of an `overflowing_` operation into that of a `checked_` one.
fn checked<T>((result, overflowed): (Exp<T>, Exp<bool>)) -> Checked<T> {
    OptionExp::when(!overflowed, result)
}

impl<T: Int> Exp<T> {
    /// Returns `Some(result)`, unless dividing by `divisor` is a division by zero or overflows.
    fn divided(self, divisor: Self, result: Self) -> Checked<T> {
        checked((result, divisor.is_zero() | self.quotient_overflows(divisor)))
    }
}

impl<T: Int> Methods<T> {
    methods! { i32;
        fn checked_add(x, y: Exp<T>) -> Checked<T> { checked(x.overflowing_add(y)) }
        fn checked_sub(x, y: Exp<T>) -> Checked<T> {
            checked(if T::TYPE.is_signed() { x.overflowing_sub(y) } else { (x - y, x.below(y)) })
        }
        fn checked_mul(x, y: Exp<T>) -> Checked<T> { checked(x.overflowing_mul(y)) }
        fn checked_div(x, y: Exp<T>) -> Checked<T> { x.divided(y, x.binary(Binary::Div, y)) }
        fn checked_rem(x, y: Exp<T>) -> Checked<T> { x.divided(y, x.binary(Binary::Rem, y)) }
        fn checked_div_euclid(x, y: Exp<T>) -> Checked<T> { x.divided(y, x.euclidean_quotient(y, x.binary(Binary::Div, y))) }
        fn checked_rem_euclid(x, y: Exp<T>) -> Checked<T> { x.divided(y, x.binary::<T>(Binary::Rem, y).euclidean_remainder(y)) }
        fn checked_neg(x) -> Checked<T> { checked(x.overflowing_neg()) }
        fn checked_shl(x, count: Exp<u32>) -> Checked<T> { checked(x.overflowing_shl(count)) }
        fn checked_shr(x, count: Exp<u32>) -> Checked<T> { checked(x.overflowing_shr(count)) }
        fn checked_pow(x, exponent: Exp<u32>) -> Checked<T> { checked(x.overflowing_pow(exponent)) }
        fn checked_ilog(x, base: Exp<T>) -> Checked<u32> {
            OptionExp::when(x.is_positive() & Exp::of_bits(2).at_most(base), x.logarithm(base))
        }
        fn checked_ilog2(x) -> Checked<u32> { x.checked_ilog(Exp::of_bits(2)) }
        fn checked_ilog10(x) -> Checked<u32> { x.checked_ilog(Exp::of_bits(10)) }
    }
}

impl<T: Int<Unsigned = T>> Methods<T> {
    methods! { u32;
        fn checked_add_signed(x, y: Exp<T::Signed>) -> Checked<T> { checked(x.overflowing_add_signed(y)) }
        fn checked_sub_signed(x, y: Exp<T::Signed>) -> Checked<T> { checked(x.overflowing_sub_signed(y)) }
        fn checked_signed_diff(x, y: Exp<T>) -> Checked<T::Signed> {
            let difference = cast::<T::Signed>(x - y);
            checked((difference, x.below(y) ^ difference.is_below_zero()))
        }
        fn checked_next_power_of_two(x) -> Checked<T> { checked((x.next_power_of_two(), x.next_power_of_two().is_zero())) }
        fn checked_next_multiple_of(x, y: Exp<T>) -> Checked<T> {
            let remainder: Exp<T> = x.binary(Binary::Rem, y);
            let (multiple, overflowed) = x.overflowing_add(select(remainder.is_zero(), lit(T::ZERO), y - remainder));
            checked((multiple, overflowed | y.is_zero()))
        }
    }
}

impl<T: Int<Signed = T>> Methods<T> {
    methods! { i32;
        fn checked_add_unsigned(x, y: Exp<T::Unsigned>) -> Checked<T> { checked(x.overflowing_add_unsigned(y)) }
        fn checked_sub_unsigned(x, y: Exp<T::Unsigned>) -> Checked<T> { checked(x.overflowing_sub_unsigned(y)) }
        fn checked_abs(x) -> Checked<T> { checked(x.overflowing_abs()) }
        fn checked_isqrt(x) -> Checked<T> { checked((x.root(), x.is_below_zero())) }
    }
}
