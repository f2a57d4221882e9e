//! Integers of 128 bits, as pairs of 64-bit words.
//!
//! The IR knows nothing of them. Its folding removes what a known word makes needless, so the product of two widened
//! `u64`s is one `mul.lo` and one `mul.hi`, and either goes if nothing reads it.

mod division;

use pitchstone_codegen::ir::{Binary, Unary};

use super::{Exp, Float, Prim, Words, cast, convert, lit};
use crate::value::select;

/// A `u128` or an `i128`.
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

/// Ones if the top bit is set, and otherwise zeros.
fn sign_of(word: Exp<u64>) -> Exp<u64> {
    cast(cast::<i64>(word) >> lit(63))
}

/// The same count for one word. A known one is reduced, so that a shift by 64 folds away.
fn in_word(count: Exp<u32>) -> Exp<u32> {
    count.known().map_or(count, |known| lit(known % 64))
}

impl Wide {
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

    /// The same bits as an `i128`, or as a `u128`.
    pub fn with_sign(self, signed: bool) -> Wide {
        Wide { signed, ..self }
    }

    fn with(self, high: Exp<u64>, low: Exp<u64>) -> Wide {
        Wide { high, low, ..self }
    }

    fn or_else(self, keep: Exp<bool>, other: Wide) -> Wide {
        self.with(select(keep, self.high, other.high), select(keep, self.low, other.low))
    }

    /// Whether it is known to be a widened `i64`. The builder gives equal expressions one value.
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
            Binary::Min => self.or_else(self.below(other), other),
            Binary::Max => other.or_else(self.below(other), self),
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

    /// Its absolute value, as a `u128`.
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
        self.neg().or_else(negate, self)
    }

    fn add(self, other: Wide) -> Wide {
        let low = self.low + other.low;
        self.with(self.high + other.high + cast(low.below(other.low)), low)
    }

    fn sub(self, other: Wide) -> Wide {
        self.with(self.high - other.high - cast(self.low.below(other.low)), self.low - other.low)
    }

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

    /// The high half of the product of 256 bits.
    fn mul_high(self, other: Wide) -> Wide {
        // A product of two words leaves room to add two more.
        let first =
            Wide::product(self.high, other.low).add(Wide::of_u64(Wide::product(self.low, other.low).high));
        let second = Wide::product(self.low, other.high).add(Wide::of_u64(first.low));
        let unsigned =
            Wide::product(self.high, other.high).add(Wide::of_u64(first.high)).add(Wide::of_u64(second.high));
        // Read as unsigned, a negative factor is 2^128 too great.
        let excess = |factor: Wide, other: Wide| other.or_else(factor.is_negative(), Wide::of_u64(lit(0)));
        unsigned.sub(excess(self, other)).sub(excess(other, self)).with_sign(self.signed)
    }

    // A word's shift takes its count modulo 64. The bits that change words move in two steps, so that none move for a
    // count of zero.
    fn shl(self, count: Exp<u32>) -> Wide {
        let (low, high) = (self.low << in_word(count), self.high << in_word(count));
        let within = self.with(high | self.low >> lit(1) >> !count, low);
        within.or_else((count & lit(64)).is_zero(), self.with(low, lit(0)))
    }

    fn shr(self, count: Exp<u32>) -> Wide {
        let (high, fill) = match self.signed {
            true => (cast(cast::<i64>(self.high) >> in_word(count)), sign_of(self.high)),
            false => (self.high >> in_word(count), lit(0)),
        };
        let within = self.with(high, self.low >> in_word(count) | self.high << lit(1) << !count);
        within.or_else((count & lit(64)).is_zero(), self.with(fill, high))
    }

    /// The nearest `f32` or `f64`.
    pub fn to_float<F: Float>(self) -> Exp<F> {
        let magnitude = self.magnitude();
        let dropped = lit(64) - magnitude.high.leading_zeros();
        // The lowest bit of the top 64 records whether any below them is set, which is all that rounding needs.
        let top = magnitude.shr(dropped).low;
        let is_exact = Wide::of_u64(top).shl(dropped).equals(magnitude);
        let scale = Exp::<f64>::from_bits(cast::<u64>(dropped + lit(1023)) << lit(52));
        let rounded = cast::<F>(top | cast(!is_exact)) * cast(scale);
        select(self.is_negative(), -rounded, rounded)
    }

    /// `x as i128` or `x as u128`, which saturate.
    pub fn of_float(x: Exp<f64>, signed: bool) -> Wide {
        let size = if signed { x.abs() } else { x };
        let high = cast::<u64>(size * lit(TWO_TO_64.recip()));
        let low = cast::<u64>(size - cast::<f64>(high) * lit(TWO_TO_64));
        let (magnitude, ones) = (Wide { high, low, signed }, lit(u64::MAX));
        if !signed {
            return magnitude.with(ones, ones).or_else(lit(TWO_TO_64 * TWO_TO_64).at_most(x), magnitude);
        }
        let negative = x.is_below_zero();
        let limit =
            magnitude.with(lit(1 << 63), lit(0)).or_else(negative, magnitude.with(ones >> lit(1), ones));
        limit.or_else(lit(TWO_TO_64 * TWO_TO_64 / 2.0).at_most(size), magnitude.negated_if(negative))
    }
}
