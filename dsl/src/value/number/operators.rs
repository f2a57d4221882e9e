//! The arithmetic and bitwise operators of `Exp`, and the methods that integers and floats share.

use std::ops;

use pitchstone_codegen::ir::{Binary, CheckKind, Unary};

use super::types::Bitwise;
use super::{Exp, Int, Num, Prim, cast, lit};
use crate::capture::recorder::{check, here};
use crate::control::until;
use crate::value::{Value, select};

/// Records a check that panics with the constant `message` unless `ok` holds.
pub(super) fn require(kind: CheckKind, ok: Exp<bool>, message: &str) {
    check(kind, ok, [lit(0); 2], message);
}

/// Returns `base` to the power of `exponent`, by repeated squaring with the product `times`. The loop is
/// unrolled if the exponent is known at capture.
pub(super) fn by_squaring<V: Value>(base: V, exponent: Exp<u32>, one: V, times: impl Fn(V, V) -> V) -> V {
    let step = |(result, base, rest): (V, V, Exp<u32>)| {
        (select((rest & lit(1)).is_zero(), result, times(result, base)), times(base, base), rest >> lit(1))
    };
    let mut state = (one, base, exponent);
    if exponent.known().is_none() {
        return until(state, |state| {
            let next = step(state);
            (next, next.2.is_zero())
        })
        .0;
    }
    while state.2.known() != Some(0) {
        state = step(state);
    }
    state.0
}

macro_rules! operators {
    ($($Op:ident $op:ident $Assign:ident $assign:ident <T: $Bound:ident $(, $U:ident)?> $Rhs:ty, |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<T: $Bound $(, $U: Int)?> ops::$Op<$Rhs> for Exp<T> {
            type Output = Exp<T>;

            #[track_caller]
            fn $op(self, $b: $Rhs) -> Exp<T> {
                let $a = self;
                $body
            }
        }

        // There is no implementation with a reference on the right, because a second one for `Exp<T>` would
        // stop rustc from inferring the right operand's type. `#[kernel]` dereferences that operand instead.
        impl<T: $Bound $(, $U: Int)?> ops::$Op<$Rhs> for &Exp<T> {
            type Output = Exp<T>;

            #[track_caller]
            fn $op(self, other: $Rhs) -> Exp<T> {
                ops::$Op::$op(*self, other)
            }
        }

        impl<T: $Bound $(, $U: Int)?> ops::$Assign<$Rhs> for Exp<T> {
            #[track_caller]
            fn $assign(&mut self, other: $Rhs) {
                *self = ops::$Op::$op(*self, other);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign <T: Num> Exp<T>, |a, b| a.binary(Binary::Add, b);
    Sub sub SubAssign sub_assign <T: Num> Exp<T>, |a, b| a.binary(Binary::Sub, b);
    Mul mul MulAssign mul_assign <T: Num> Exp<T>, |a, b| a.binary(Binary::Mul, b);
    Div div DivAssign div_assign <T: Num> Exp<T>, |a, b| a.divide(Binary::Div, b, false);
    Rem rem RemAssign rem_assign <T: Num> Exp<T>, |a, b| a.divide(Binary::Rem, b, false);
    BitAnd bitand BitAndAssign bitand_assign <T: Bitwise> Exp<T>, |a, b| a.binary(Binary::And, b);
    BitOr bitor BitOrAssign bitor_assign <T: Bitwise> Exp<T>, |a, b| a.binary(Binary::Or, b);
    BitXor bitxor BitXorAssign bitxor_assign <T: Bitwise> Exp<T>, |a, b| a.binary(Binary::Xor, b);
    Shl shl ShlAssign shl_assign <T: Int, U> Exp<U>, |a, b| a.binary(Binary::Shl, cast::<u32>(b));
    Shr shr ShrAssign shr_assign <T: Int, U> Exp<U>, |a, b| a.binary(Binary::Shr, cast::<u32>(b));
}

impl<T: Num> ops::Neg for Exp<T> {
    type Output = Exp<T>;

    fn neg(self) -> Exp<T> {
        self.unary(Unary::Neg)
    }
}

impl<T: Num> ops::Neg for &Exp<T> {
    type Output = Exp<T>;

    fn neg(self) -> Exp<T> {
        -*self
    }
}

impl<T: Bitwise> ops::Not for &Exp<T> {
    type Output = Exp<T>;

    fn not(self) -> Exp<T> {
        !*self
    }
}

impl<T: Bitwise> ops::Not for Exp<T> {
    type Output = Exp<T>;

    fn not(self) -> Exp<T> {
        self.unary(Unary::Not)
    }
}

impl<T: Prim> Exp<T> {
    /// Returns the lesser of the two values. If one is a NaN, it returns the other.
    pub fn min(self, other: Self) -> Self {
        self.binary(if T::TYPE.bits() == 1 { Binary::And } else { Binary::Min }, other)
    }

    /// Returns the greater of the two values. If one is a NaN, it returns the other.
    pub fn max(self, other: Self) -> Self {
        self.binary(if T::TYPE.bits() == 1 { Binary::Or } else { Binary::Max }, other)
    }
}

impl<T: Num> Exp<T> {
    /// Records `op`, which is `Div` or `Rem`, with Rust's checks on integers: for a zero divisor, and unless
    /// `wrapping`, for `MIN / -1`.
    #[track_caller]
    pub(super) fn divide(self, op: Binary, divisor: Self, wrapping: bool) -> Self {
        here();
        let (by_zero, overflow) = match op {
            Binary::Div => ("attempt to divide by zero", "attempt to divide with overflow"),
            _ => (
                "attempt to calculate the remainder with a divisor of zero",
                "attempt to calculate the remainder with overflow",
            ),
        };
        if T::TYPE.is_int() {
            require(CheckKind::Division, !divisor.is_zero(), by_zero);
        }
        if T::TYPE.is_signed() && !wrapping {
            require(
                CheckKind::Overflow,
                !(self.equals(lit(T::MIN)) & divisor.equals(Exp::of_bits(u128::MAX))),
                overflow,
            );
        }
        self.binary(op, divisor)
    }

    pub(super) fn power(self, exponent: Exp<u32>) -> Self {
        by_squaring(self, exponent, lit(T::ONE), |a, b| a * b)
    }

    /// Returns the absolute value. `MIN` of a signed integer wraps, and is returned unchanged.
    pub fn abs(self) -> Self {
        if T::TYPE.is_float() { self.unary(Unary::Abs) } else { select(self.is_below_zero(), -self, self) }
    }

    /// Returns the sign. For an integer that is -1, 0 or 1. For a float it is 1.0 with the value's sign, or
    /// NaN for a NaN.
    pub fn signum(self) -> Self {
        let one = lit(T::ONE);
        match T::TYPE.is_float() {
            true => select(self.equals(self), one.binary(Binary::CopySign, self), self),
            false => select(self.is_below_zero(), -one, self.min(one)),
        }
    }

    /// Returns the value restricted to the range from `min` to `max`. Panics unless `min <= max`.
    #[track_caller]
    pub fn clamp(self, min: Self, max: Self) -> Self {
        here();
        require(CheckKind::Domain, min.at_most(max), "`clamp` needs min <= max");
        if T::TYPE.is_int() {
            return self.max(min).min(max);
        }
        select(self.below(min), min, select(max.below(self), max, self))
    }

    /// Returns the quotient of Euclidean division, which leaves a remainder that is not negative. For
    /// integers, it panics if `divisor` is zero or the division overflows.
    #[track_caller]
    pub fn div_euclid(self, divisor: Self) -> Self {
        let (quotient, one) = (self / divisor, lit(T::ONE));
        let quotient = if T::TYPE.is_float() { quotient.unary(Unary::Trunc) } else { quotient };
        let adjusted = select(Exp::default().below(divisor), quotient - one, quotient + one);
        select(self.binary::<T>(Binary::Rem, divisor).is_below_zero(), adjusted, quotient)
    }

    /// Returns the remainder of Euclidean division, which is never negative. For integers, it panics if
    /// `divisor` is zero or the division overflows.
    #[track_caller]
    pub fn rem_euclid(self, divisor: Self) -> Self {
        let remainder = self % divisor;
        select(remainder.is_below_zero(), remainder + divisor.abs(), remainder)
    }

    /// Returns the mean of the two values, without overflow. An integer mean is rounded towards zero.
    pub fn midpoint(self, other: Self) -> Self {
        let (one, two) = (lit(T::ONE), lit(T::ONE) + lit(T::ONE));
        if T::TYPE.is_int() {
            let differing: Self = self.binary(Binary::Xor, other);
            let floor = self.binary::<T>(Binary::And, other) + differing.binary(Binary::Shr, lit(1u32));
            return floor + select(floor.is_below_zero(), differing.binary(Binary::And, one), Exp::default());
        }
        if T::TYPE.size() < 8 {
            return cast((cast::<f64>(self) + cast(other)) / lit(2.0));
        }
        let small = self.abs().max(other.abs()).at_most(lit(T::MAX) / two);
        select(small, (self + other) / two, self / two + other / two)
    }
}
