//! The `overflowing_`, `wrapping_` and `saturating_` methods of integers that are not inherent in `Exp`, and
//! arithmetic with a carry.

use pitchstone_codegen::ir::Binary;

use super::Methods;
use crate::value::number::int::saturate;
use crate::value::number::operators::by_squaring;
use crate::value::number::{Exp, Int, cast, lit};
use crate::value::select;

type Overflowing<T> = (Exp<T>, Exp<bool>);

impl<T: Int> Exp<T> {
    /// Returns whether `self / divisor` is `MIN / -1`, the one division that overflows.
    pub(super) fn quotient_overflows(self, divisor: Self) -> Exp<bool> {
        lit(T::TYPE.is_signed()) & self.equals(lit(T::MIN)) & divisor.equals(!lit(T::ZERO))
    }

    /// Returns `self.div_euclid(divisor)`, given the truncated `quotient`.
    pub(super) fn euclidean_quotient(self, divisor: Self, quotient: Self) -> Self {
        let is_short = self.binary::<T>(Binary::Rem, divisor).is_below_zero();
        select(is_short, quotient - divisor.signum(), quotient)
    }

    /// Returns the Euclidean remainder, where `self` is the result of `%`, which has the dividend's sign.
    pub(super) fn euclidean_remainder(self, divisor: Self) -> Self {
        select(self.is_below_zero(), self + divisor.abs(), self)
    }
}

impl<T: Int> Methods<T> {
    methods! { i32;
        fn wrapping_div_euclid(x, y: Exp<T>) -> Exp<T> { x.euclidean_quotient(y, x.wrapping_div(y)) }
        fn wrapping_rem_euclid(x, y: Exp<T>) -> Exp<T> { x.wrapping_rem(y).euclidean_remainder(y) }

        fn overflowing_div(x, y: Exp<T>) -> Overflowing<T> { (x.wrapping_div(y), x.quotient_overflows(y)) }
        fn overflowing_rem(x, y: Exp<T>) -> Overflowing<T> { (x.wrapping_rem(y), x.quotient_overflows(y)) }
        fn overflowing_div_euclid(x, y: Exp<T>) -> Overflowing<T> { (x.wrapping_div_euclid(y), x.quotient_overflows(y)) }
        fn overflowing_rem_euclid(x, y: Exp<T>) -> Overflowing<T> { (x.wrapping_rem_euclid(y), x.quotient_overflows(y)) }
        fn overflowing_shl(x, count: Exp<u32>) -> Overflowing<T> { (x << count, lit(T::BITS).at_most(count)) }
        fn overflowing_shr(x, count: Exp<u32>) -> Overflowing<T> { (x >> count, lit(T::BITS).at_most(count)) }
        fn overflowing_pow(x, exponent: Exp<u32>) -> Overflowing<T> {
            // An overflow in a square counts only if that square becomes a factor of the result.
            by_squaring((x, lit(false)), exponent, (lit(T::ONE), lit(false)), |(a, a_wrapped), (b, b_wrapped)| {
                let (product, wraps) = a.overflowing_mul(b);
                (product, a_wrapped | b_wrapped | wraps)
            })
        }

        fn saturating_div(x, y: Exp<T>) -> Exp<T> { saturate(x.overflowing_div(y), lit(false)) }
        fn saturating_pow(x, exponent: Exp<u32>) -> Exp<T> {
            saturate(x.overflowing_pow(exponent), x.is_below_zero() & !(exponent & lit(1)).is_zero())
        }
    }
}

impl<T: Int<Unsigned = T>> Methods<T> {
    methods! { u32;
        fn wrapping_add_signed(x, y: Exp<T::Signed>) -> Exp<T> { x + cast(y) }
        fn wrapping_sub_signed(x, y: Exp<T::Signed>) -> Exp<T> { x - cast(y) }
        fn overflowing_add_signed(x, y: Exp<T::Signed>) -> Overflowing<T> {
            let (sum, carry) = x.overflowing_add(cast(y));
            (sum, carry ^ y.is_below_zero())
        }
        fn overflowing_sub_signed(x, y: Exp<T::Signed>) -> Overflowing<T> {
            let (difference, borrow) = x.overflowing_sub(cast(y));
            (difference, borrow ^ y.is_below_zero())
        }
        fn saturating_add_signed(x, y: Exp<T::Signed>) -> Exp<T> { saturate(x.overflowing_add_signed(y), y.is_below_zero()) }
        fn saturating_sub_signed(x, y: Exp<T::Signed>) -> Exp<T> { saturate(x.overflowing_sub_signed(y), !y.is_below_zero()) }

        fn carrying_add(x, y: Exp<T>, carry: Exp<bool>) -> Overflowing<T> {
            let (sum, first) = x.overflowing_add(y);
            let (sum, second) = sum.overflowing_add(cast(carry));
            (sum, first | second)
        }
        fn borrowing_sub(x, y: Exp<T>, borrow: Exp<bool>) -> Overflowing<T> {
            let (difference, first) = x.overflowing_sub(y);
            let (difference, second) = difference.overflowing_sub(cast(borrow));
            (difference, first | second)
        }
        fn carrying_mul(x, y: Exp<T>, carry: Exp<T>) -> (Exp<T>, Exp<T>) { x.carrying_mul_add(y, carry, lit(T::ZERO)) }
        fn carrying_mul_add(x, y: Exp<T>, carry: Exp<T>, addend: Exp<T>) -> (Exp<T>, Exp<T>) {
            if T::BITS <= 32 {
                let whole = cast::<u64>(x) * cast(y) + cast(carry) + cast(addend);
                return (cast(whole), cast(whole >> lit(T::BITS)));
            }
            let (low, first) = (x * y).overflowing_add(carry);
            let (low, second) = low.overflowing_add(addend);
            (low, x.binary::<T>(Binary::MulHigh, y) + cast(first) + cast(second))
        }
    }
}

impl<T: Int<Signed = T>> Methods<T> {
    methods! { i32;
        fn wrapping_add_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { x + cast(y) }
        fn wrapping_sub_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { x - cast(y) }
        fn overflowing_add_unsigned(x, y: Exp<T::Unsigned>) -> Overflowing<T> { (x + cast(y), (x + cast(y)).below(x)) }
        fn overflowing_sub_unsigned(x, y: Exp<T::Unsigned>) -> Overflowing<T> { (x - cast(y), x.below(x - cast(y))) }
        fn saturating_add_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { saturate(x.overflowing_add_unsigned(y), lit(false)) }
        fn saturating_sub_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { saturate(x.overflowing_sub_unsigned(y), lit(true)) }
    }
}
