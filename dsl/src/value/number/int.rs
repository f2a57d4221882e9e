//! The methods of `std`'s integers that are inherent in `Exp`. The others are in `methods`.

use pitchstone_codegen::ir::{Binary, CheckKind, Unary};

use super::operators::require;
use super::{Exp, Int, cast, is_wide, lit};
use crate::capture::recorder::{build, here};
use crate::control::until;
use crate::value::select;

/// Defines inherent methods of `Exp`, each documented by a link to the method of `$Std` with the same name.
macro_rules! like_std {
    ($Std:ident; $(fn $name:ident($this:ident $(, $arg:ident: $Arg:ty)*) -> $Result:ty $body:block)*) => {$(
        #[doc = concat!("Computes [`", stringify!($Std), "::", stringify!($name), "`] in a kernel.")]
        #[track_caller]
        pub fn $name($this $(, $arg: $Arg)*) -> $Result $body
    )*};
}

pub(super) use like_std;

/// The methods of integers. Each has the result and the panics of `std`'s method in a release build, at this
/// type's width.
impl<T: Int> Exp<T> {
    like_std! { i32;
        fn wrapping_add(self, other: Self) -> Self { self + other }
        fn wrapping_sub(self, other: Self) -> Self { self - other }
        fn wrapping_mul(self, other: Self) -> Self { self * other }
        fn wrapping_div(self, other: Self) -> Self { self.divide(Binary::Div, other, true) }
        fn wrapping_rem(self, other: Self) -> Self { self.divide(Binary::Rem, other, true) }
        fn wrapping_neg(self) -> Self { -self }
        fn wrapping_abs(self) -> Self { self.abs() }
        fn wrapping_shl(self, count: Exp<u32>) -> Self { self << count }
        fn wrapping_shr(self, count: Exp<u32>) -> Self { self >> count }
        fn wrapping_pow(self, exponent: Exp<u32>) -> Self { self.power(exponent) }
        fn pow(self, exponent: Exp<u32>) -> Self { self.power(exponent) }
        fn unbounded_shl(self, count: Exp<u32>) -> Self { select(count.below(lit(T::BITS)), self << count, lit(T::ZERO)) }
        fn unbounded_shr(self, count: Exp<u32>) -> Self {
            select(count.below(lit(T::BITS)), self >> count, -cast::<T>(self.is_below_zero()))
        }

        fn overflowing_add(self, other: Self) -> (Self, Exp<bool>) {
            let sum = self + other;
            (sum, sum.below(self) ^ other.is_below_zero())
        }
        fn overflowing_sub(self, other: Self) -> (Self, Exp<bool>) {
            let difference = self - other;
            (difference, self.below(difference) ^ other.is_below_zero())
        }
        fn overflowing_mul(self, other: Self) -> (Self, Exp<bool>) {
            let (low, high): (Self, Self) = (self * other, self.binary(Binary::MulHigh, other));
            (low, !high.equals(-cast::<T>(low.is_below_zero())))
        }
        fn overflowing_neg(self) -> (Self, Exp<bool>) { lit(T::ZERO).overflowing_sub(self) }
        fn overflowing_abs(self) -> (Self, Exp<bool>) { (self.abs(), self.abs().is_below_zero()) }

        fn saturating_add(self, other: Self) -> Self { saturate(self.overflowing_add(other), other.is_below_zero()) }
        fn saturating_sub(self, other: Self) -> Self {
            match T::TYPE.is_signed() {
                true => saturate(self.overflowing_sub(other), !other.is_below_zero()),
                false => self - self.min(other),
            }
        }
        fn saturating_mul(self, other: Self) -> Self {
            saturate(self.overflowing_mul(other), (self ^ other).is_below_zero())
        }
        fn saturating_neg(self) -> Self { lit(T::ZERO).saturating_sub(self) }
        fn saturating_abs(self) -> Self { saturate(self.overflowing_abs(), lit(false)) }

        fn abs_diff(self, other: Self) -> Exp<T::Unsigned> { cast(self.max(other) - self.min(other)) }
        fn unsigned_abs(self) -> Exp<T::Unsigned> { cast(self.abs()) }
        fn cast_unsigned(self) -> Exp<T::Unsigned> { cast(self) }
        fn is_negative(self) -> Exp<bool> { self.is_below_zero() }
        fn is_positive(self) -> Exp<bool> { lit(T::ZERO).below(self) }

        fn count_ones(self) -> Exp<u32> { self.unary(Unary::CountOnes) }
        fn count_zeros(self) -> Exp<u32> { (!self).count_ones() }
        fn leading_zeros(self) -> Exp<u32> { self.unary(Unary::LeadingZeros) }
        fn leading_ones(self) -> Exp<u32> { (!self).leading_zeros() }
        fn trailing_zeros(self) -> Exp<u32> { self.unary(Unary::TrailingZeros) }
        fn trailing_ones(self) -> Exp<u32> { (!self).trailing_zeros() }
        fn reverse_bits(self) -> Self { self.unary(Unary::ReverseBits) }
        fn rotate_left(self, count: Exp<u32>) -> Self {
            let bits = self.cast_unsigned();
            cast(bits << count | bits >> -count)
        }
        fn rotate_right(self, count: Exp<u32>) -> Self { self.rotate_left(-count) }
        fn swap_bytes(self) -> Self {
            let byte = |at: u32| cast::<T>(cast::<u8>(self >> lit(at))) << lit(T::BITS - 8 - at);
            (0..T::BITS).step_by(8).fold(lit(T::ZERO), |swapped, at| swapped | byte(at))
        }

        fn ilog2(self) -> Exp<u32> {
            self.require_positive();
            lit(T::BITS - 1) - self.leading_zeros()
        }
        fn ilog10(self) -> Exp<u32> {
            self.require_positive();
            self.logarithm(Exp::of_bits(10))
        }
        fn isqrt(self) -> Self {
            here();
            require(CheckKind::Domain, !self.is_below_zero(), "argument of integer square root cannot be negative");
            self.root()
        }
    }

    like_std! { u32;
        fn cast_signed(self) -> Exp<T::Signed> { cast(self) }
        fn is_power_of_two(self) -> Exp<bool> { self.count_ones().equals(lit(1)) & !self.is_below_zero() }
        fn next_power_of_two(self) -> Self {
            let below = (!lit(T::ZERO)).cast_unsigned() >> (self - lit(T::ONE)).leading_zeros();
            select(self.at_most(lit(T::ONE)), lit(T::ONE), cast::<T>(below) + lit(T::ONE))
        }
        fn is_multiple_of(self, other: Self) -> Exp<bool> {
            select(other.is_zero(), self, self.binary(Binary::Rem, other)).is_zero()
        }
        fn next_multiple_of(self, other: Self) -> Self { self.div_ceil(other) * other }
        fn div_ceil(self, other: Self) -> Self {
            here();
            require(CheckKind::Division, !other.is_zero(), "attempt to divide by zero");
            self.ceiling(other)
        }
    }

    /// Returns `self / other` rounded up, like `div_ceil` but without a check. The result is zero for a zero
    /// divisor.
    pub(crate) fn ceiling(self, other: Self) -> Self {
        let cannot_wrap = || {
            let (x, y) = build(|builder| (builder.bounds(self.word()), builder.bounds(other.word())));
            x.low >= 0 && y.low >= 0 && x.high + y.high <= T::TYPE.limits().1
        };
        if !is_wide::<T>() && cannot_wrap() {
            return (self + (other - lit(T::ONE))).binary(Binary::Div, other);
        }
        let remainder: Self = self.binary(Binary::Rem, other);
        self.binary::<T>(Binary::Div, other)
            + cast(!remainder.is_zero() & !(remainder ^ other).is_below_zero())
    }

    /// Converts an index to `usize`. A 128-bit integer that does not fit saturates, so that it fails any
    /// bounds check and does not wrap into range.
    pub(crate) fn to_index(self) -> Exp<usize> {
        if is_wide::<T>() { cast(cast::<u128>(self).min(lit(u64::MAX.into()))) } else { cast(self) }
    }

    /// Returns the integer square root, without a check. The result is arbitrary for a negative number.
    pub(super) fn root(self) -> Self {
        let estimate = cast::<u64>(cast::<f64>(self).sqrt());
        if is_wide::<T>() {
            // After one step of Newton's method, the estimate is at most one too large, and never too small.
            let (x, estimate) = (cast::<u128>(self), cast::<u128>(estimate.max(lit(1))));
            let closer = (estimate + x.binary(Binary::Div, estimate)) >> lit(1);
            let root = cast::<u128>(cast::<u64>(closer.min(lit(u64::MAX.into()))));
            return cast(root - cast(x.below(root * root)));
        }
        // The `f64` square root is at most one too large, and never too small.
        let root = estimate.min(lit(u32::MAX.into()));
        cast(root - cast(cast::<u64>(self).below(root * root)))
    }

    /// Returns the integer logarithm, without checks. The result is arbitrary unless `self` is positive and
    /// `base` is at least 2.
    pub(super) fn logarithm(self, base: Self) -> Exp<u32> {
        match base.known().map(T::to_word) {
            Some(base @ 2..) if base.is_power_of_two() => {
                (lit(T::BITS - 1) - self.leading_zeros()).binary(Binary::Div, lit(base.ilog2()))
            }
            Some(base @ 2..) => {
                let powers =
                    (1..).map_while(|n| base.checked_pow(n)).take_while(|&power| power <= T::MAX.to_word());
                powers.fold(lit(0), |count, power| count + cast(Exp::of_bits(power).at_most(self)))
            }
            _ => {
                let base = base.max(Exp::of_bits(2));
                let step = |(count, power): (Exp<u32>, Self)| {
                    let (next, overflowed) = power.overflowing_mul(base);
                    let done = overflowed | self.below(next);
                    ((count + cast(!done), next), done)
                };
                until((lit(0), lit(T::ONE)), step).0
            }
        }
    }

    /// Records the check that the argument of an integer logarithm is positive.
    #[track_caller]
    pub(super) fn require_positive(self) {
        here();
        require(CheckKind::Domain, self.is_positive(), "argument of integer logarithm must be positive");
    }
}

/// Turns the result of an `overflowing_` operation into that of a `saturating_` one. On overflow it returns
/// `T::MIN` if `downwards`, and otherwise `T::MAX`.
pub(super) fn saturate<T: Int>((result, overflowed): (Exp<T>, Exp<bool>), downwards: Exp<bool>) -> Exp<T> {
    select(overflowed, select(downwards, lit(T::MIN), lit(T::MAX)), result)
}
