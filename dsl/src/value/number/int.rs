//! The methods of `std`'s integers. Those that give an `Option` are left out, since kernels have none.

use std::array;

use pitchstone_codegen::ir::{Binary, CheckKind, Unary};

use super::operators::require;
use super::{Exp, Int, cast, lit};
use crate::capture::recorder::{build, here};
use crate::value::select;

/// Methods that are short enough for one line, each documented as the method of `std`'s with its name.
macro_rules! like_std {
    ($Std:ident; $(fn $name:ident($this:ident $(, $arg:ident: $Arg:ty)*) -> $Result:ty $body:block)*) => {$(
        #[doc = concat!("As [`", stringify!($Std), "::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name($this $(, $arg: $Arg)*) -> $Result $body
    )*};
}

pub(super) use like_std;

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
            let powers = (1..20).map(|n| 10u64.pow(n)).take_while(|&power| power <= T::MAX.to_word());
            powers.fold(lit(0), |digits, power| digits + cast(Exp::of_bits(power).at_most(self)))
        }
        fn isqrt(self) -> Self {
            here();
            require(CheckKind::Domain, !self.is_below_zero(), "argument of integer square root cannot be negative");
            // A double's root is at most one too large, and never too small.
            let root = cast::<u64>(cast::<f64>(self).sqrt()).min(lit(u32::MAX.into()));
            cast(root - cast(cast::<u64>(self).below(root * root)))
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

    /// `div_ceil`, but zero for a zero divisor.
    pub(crate) fn ceiling(self, other: Self) -> Self {
        let (x, y) = build(|builder| (builder.bounds(self.word()), builder.bounds(other.word())));
        if x.low >= 0 && y.low >= 0 && x.high + y.high <= T::TYPE.limits().1 {
            return (self + (other - lit(T::ONE))).binary(Binary::Div, other);
        }
        let remainder: Self = self.binary(Binary::Rem, other);
        self.binary::<T>(Binary::Div, other)
            + cast(!remainder.is_zero() & !(remainder ^ other).is_below_zero())
    }

    #[track_caller]
    fn require_positive(self) {
        here();
        require(CheckKind::Domain, self.is_positive(), "argument of integer logarithm must be positive");
    }
}

/// The result of an overflowing operation, or else the least value if `downwards` and the greatest if not.
fn saturate<T: Int>((result, overflowed): (Exp<T>, Exp<bool>), downwards: Exp<bool>) -> Exp<T> {
    select(overflowed, select(downwards, lit(T::MIN), lit(T::MAX)), result)
}

macro_rules! bytes {
    ($($T:ident)*) => {$(
        impl Exp<$T> {
            like_std! { $T;
                fn to_le_bytes(self) -> [Exp<u8>; size_of::<$T>()] { array::from_fn(|n| cast(self >> lit(8 * n))) }
                fn to_be_bytes(self) -> [Exp<u8>; size_of::<$T>()] { self.swap_bytes().to_le_bytes() }
            }

            /// The integer with these bytes, the least significant first.
            pub fn from_le_bytes(bytes: [Exp<u8>; size_of::<$T>()]) -> Self {
                bytes.into_iter().enumerate().fold(lit(0), |whole, (n, byte)| whole | cast::<$T>(byte) << lit(8 * n))
            }

            /// The integer with these bytes, the most significant first.
            pub fn from_be_bytes(bytes: [Exp<u8>; size_of::<$T>()]) -> Self {
                Self::from_le_bytes(bytes).swap_bytes()
            }
        }
    )*};
}

bytes!(u16 u32 u64 i16 i32 i64);
