//! 128-bit integers, as pairs of 64-bit words.
//!
//! The IR has no 128-bit type, so every operation is expanded here. Constant folding then removes the terms
//! with a known word. For example, the product of two widened `u64`s is one `mul.lo` and one `mul.hi`, and
//! either is dropped if nothing reads it.

mod division;

use pitchstone_codegen::ir::{Binary, Unary};

use super::{Exp, Float, Prim, Words, cast, convert, lit};
use crate::value::select;

/// A staged `u128` or `i128`, according to `signed`.
#[derive(Clone, Copy)]
pub(super) struct Wide {
    high: Exp<u64>,
    low: Exp<u64>,
    signed: bool,
}

const TWO_TO_64: f64 = (1u128 << 64) as f64;

fn words(x: Exp<impl Prim>) -> Words {
    x.0.words
}

/// Returns all ones if the top bit of `word` is set, and otherwise zero.
fn sign_of(word: Exp<u64>) -> Exp<u64> {
    cast(cast::<i64>(word) >> lit(63))
}

/// Returns the shift count to use within one word. A known count is reduced modulo 64, so that a shift by 64
/// folds away; the IR masks any other at run time.
fn in_word(count: Exp<u32>) -> Exp<u32> {
    count.known().map_or(count, |known| lit(known % 64))
}

impl Wide {
    /// Returns the number in these words, or `None` if it has only one.
    pub fn of(Words { high, low }: Words) -> Option<Wide> {
        let high = Words { high: None, low: high? };
        Some(Wide { high: convert(high), low: Exp::new(low), signed: high.ty().is_signed() })
    }

    pub fn words(self) -> Words {
        let high = if self.signed { cast::<i64>(self.high).word() } else { self.high.word() };
        Words { high: Some(high), low: self.low.word() }
    }

    pub fn of_u64(x: Exp<u64>) -> Wide {
        Wide { high: lit(0), low: x, signed: false }
    }

    pub fn of_i64(x: Exp<i64>) -> Wide {
        Wide { high: sign_of(cast(x)), low: cast(x), signed: true }
    }

    /// Reinterprets the bits as an `i128` if `signed`, and otherwise as a `u128`.
    pub fn with_sign(self, signed: bool) -> Wide {
        Wide { signed, ..self }
    }

    fn with(self, high: Exp<u64>, low: Exp<u64>) -> Wide {
        Wide { high, low, ..self }
    }

    /// Returns `if keep { self } else { other }`, without a branch.
    fn if_else(self, keep: Exp<bool>, other: Wide) -> Wide {
        self.with(select(keep, self.high, other.high), select(keep, self.low, other.low))
    }

    /// Returns whether the value is known at capture to be a sign-extended `i64`. Comparing IR values is
    /// enough, because the builder gives equal expressions the same value.
    fn is_extended(self) -> bool {
        self.high.word() == sign_of(self.low).word()
    }

    pub fn unary(self, op: Unary) -> Words {
        let Wide { high, low, .. } = self;
        match op {
            Unary::Neg => self.neg().words(),
            Unary::Not => self.with(!high, !low).words(),
            Unary::ReverseBits => self.with(low.reverse_bits(), high.reverse_bits()).words(),
            Unary::CountOnes => words(high.count_ones() + low.count_ones()),
            Unary::LeadingZeros => {
                words(select(high.is_zero(), low.leading_zeros() + lit(64), high.leading_zeros()))
            }
            Unary::TrailingZeros => {
                words(select(low.is_zero(), high.trailing_zeros() + lit(64), low.trailing_zeros()))
            }
            _ => unreachable!("{op:?} is not an integer operation"),
        }
    }

    /// Records a binary operation. `other` has two words, except for a shift, where it is the count.
    pub fn binary(self, op: Binary, other: Words) -> Words {
        let Some(other) = Wide::of(other) else {
            let count = Exp::new(other.low);
            return if op == Binary::Shl { self.shl(count) } else { self.shr(count) }.words();
        };
        let result = match op {
            Binary::Add => self.add(other),
            Binary::Sub => self.sub(other),
            Binary::Mul => self.mul(other),
            Binary::MulHigh => self.mul_high(other),
            Binary::Div => self.divide(other).0,
            Binary::Rem => self.divide(other).1,
            Binary::And | Binary::Or | Binary::Xor => {
                self.with(self.high.binary(op, other.high), self.low.binary(op, other.low))
            }
            Binary::Min => self.if_else(self.below(other), other),
            Binary::Max => other.if_else(self.below(other), self),
            Binary::Eq => return words(self.equals(other)),
            Binary::Ne => return words(!self.equals(other)),
            Binary::Lt => return words(self.below(other)),
            Binary::Le => return words(!other.below(self)),
            _ => unreachable!("{op:?} is not an integer operation"),
        };
        result.words()
    }

    fn equals(self, other: Wide) -> Exp<bool> {
        self.high.equals(other.high) & self.low.equals(other.low)
    }

    fn below(self, other: Wide) -> Exp<bool> {
        let by_high = match self.signed {
            true => cast::<i64>(self.high).below(cast(other.high)),
            false => self.high.below(other.high),
        };
        by_high | self.high.equals(other.high) & self.low.below(other.low)
    }

    fn is_negative(self) -> Exp<bool> {
        if self.signed { cast::<i64>(self.high).is_below_zero() } else { lit(false) }
    }

    /// Returns the absolute value, as a `u128`.
    fn magnitude(self) -> Wide {
        match self.signed {
            false => self,
            true if self.is_extended() => Wide::of_u64(cast::<i64>(self.low).unsigned_abs()),
            true => self.negated_if(self.is_negative()).with_sign(false),
        }
    }

    fn neg(self) -> Wide {
        self.with(lit(0), lit(0)).sub(self)
    }

    fn negated_if(self, negate: Exp<bool>) -> Wide {
        self.neg().if_else(negate, self)
    }

    fn add(self, other: Wide) -> Wide {
        let low = self.low + other.low;
        self.with(self.high + other.high + cast(low.below(other.low)), low)
    }

    fn sub(self, other: Wide) -> Wide {
        self.with(self.high - other.high - cast(self.low.below(other.low)), self.low - other.low)
    }

    /// Returns the full 128-bit product of two words.
    fn product(a: Exp<u64>, b: Exp<u64>) -> Wide {
        Wide { high: a.binary(Binary::MulHigh, b), low: a * b, signed: false }
    }

    fn mul(self, other: Wide) -> Wide {
        if self.is_extended() && other.is_extended() {
            let high: Exp<i64> = cast::<i64>(self.low).binary(Binary::MulHigh, cast::<i64>(other.low));
            return self.with(cast(high), self.low * other.low);
        }
        let Wide { high, low, .. } = Wide::product(self.low, other.low);
        self.with(high + self.low * other.high + self.high * other.low, low)
    }

    /// Returns the high half of the 256-bit product.
    fn mul_high(self, other: Wide) -> Wide {
        // A product of two words plus two more words cannot overflow 128 bits.
        let first =
            Wide::product(self.high, other.low).add(Wide::of_u64(Wide::product(self.low, other.low).high));
        let second = Wide::product(self.low, other.high).add(Wide::of_u64(first.low));
        let unsigned =
            Wide::product(self.high, other.high).add(Wide::of_u64(first.high)).add(Wide::of_u64(second.high));
        // A negative factor, read as unsigned, is too great by 2^128.
        let excess = |factor: Wide, other: Wide| other.if_else(factor.is_negative(), Wide::of_u64(lit(0)));
        unsigned.sub(excess(self, other)).sub(excess(other, self)).with_sign(self.signed)
    }

    // A 64-bit shift takes its count modulo 64. The bits that cross between the words are shifted in two
    // steps, by 1 and by `63 - count`, so that none cross for a count of zero.
    fn shl(self, count: Exp<u32>) -> Wide {
        let (low, high) = (self.low << in_word(count), self.high << in_word(count));
        let within = self.with(high | self.low >> lit(1) >> !count, low);
        within.if_else((count & lit(64)).is_zero(), self.with(low, lit(0)))
    }

    fn shr(self, count: Exp<u32>) -> Wide {
        let (high, fill) = match self.signed {
            true => (cast(cast::<i64>(self.high) >> in_word(count)), sign_of(self.high)),
            false => (self.high >> in_word(count), lit(0)),
        };
        let within = self.with(high, self.low >> in_word(count) | self.high << lit(1) << !count);
        within.if_else((count & lit(64)).is_zero(), self.with(fill, high))
    }

    /// Returns the nearest `f32` or `f64`.
    pub fn to_float<F: Float>(self) -> Exp<F> {
        let magnitude = self.magnitude();
        let dropped = lit(64) - magnitude.high.leading_zeros();
        // Keep the top 64 bits. The lowest of them is a sticky bit, which records whether any dropped bit was
        // set; rounding needs no more.
        let top = magnitude.shr(dropped).low;
        let is_exact = Wide::of_u64(top).shl(dropped).equals(magnitude);
        let scale = Exp::<f64>::from_bits(cast::<u64>(dropped + lit(1023)) << lit(52));
        let rounded = cast::<F>(top | cast(!is_exact)) * cast(scale);
        select(self.is_negative(), -rounded, rounded)
    }

    /// Returns `x as i128` if `signed`, and otherwise `x as u128`. Both saturate.
    pub fn of_float(x: Exp<f64>, signed: bool) -> Wide {
        let size = if signed { x.abs() } else { x };
        let high = cast::<u64>(size * lit(TWO_TO_64.recip()));
        let low = cast::<u64>(size - cast::<f64>(high) * lit(TWO_TO_64));
        let (magnitude, ones) = (Wide { high, low, signed }, lit(u64::MAX));
        if !signed {
            return magnitude.with(ones, ones).if_else(lit(TWO_TO_64 * TWO_TO_64).at_most(x), magnitude);
        }
        let negative = x.is_below_zero();
        let limit =
            magnitude.with(lit(1 << 63), lit(0)).if_else(negative, magnitude.with(ones >> lit(1), ones));
        limit.if_else(lit(TWO_TO_64 * TWO_TO_64 / 2.0).at_most(size), magnitude.negated_if(negative))
    }
}
