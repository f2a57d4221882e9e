//! Division of 128-bit integers, with no loop and no branch.
//!
//! It multiplies by a reciprocal of the divisor, as in Möller and Granlund, "Improved division by invariant
//! integers" (2011). The reciprocal is folded if the divisor is a constant, and the host computes it if the
//! divisor is a kernel argument.

use pitchstone_codegen::ir::Binary;

use super::Wide;
use crate::value::number::{Exp, cast, lit};
use crate::value::select;

/// A normalised 64-bit divisor, whose top bit is set, with its reciprocal `(2^128 - 1) / word - 2^64`.
#[derive(Clone, Copy)]
struct Divisor {
    word: Exp<u64>,
    reciprocal: Exp<u64>,
}

impl Divisor {
    /// Computes the reciprocal of `word` by Newton's method, from a first guess of 11 bits. This is the
    /// paper's algorithm 2.
    fn new(word: Exp<u64>) -> Divisor {
        let (odd, top9, top40) = (word & lit(1), cast::<u32>(word >> lit(55)), (word >> lit(24)) + lit(1));
        let v0 = cast::<u64>(lit((1u32 << 19) - (3 << 8)).binary::<u32>(Binary::Div, top9.max(lit(256))));
        let v1 = (v0 << lit(11)) - ((v0 * v0 * top40) >> lit(40)) - lit(1);
        let v2 = (v1 << lit(13)) + ((v1 * (lit(1 << 60) - v1 * top40)) >> lit(47));
        let error = (v2 >> lit(1)) * odd - v2 * ((word >> lit(1)) + odd);
        let v3 = (v2 << lit(31)) + (Wide::product(v2, error).high >> lit(1));
        Divisor { word, reciprocal: v3 - Wide::product(v3, word).add(Wide::of_u64(word)).high - word }
    }

    /// Divides the two-word number `high:low`, and returns the quotient and the remainder. `high` must be
    /// less than the divisor. This is the paper's algorithm 4.
    fn divide(self, high: Exp<u64>, low: Exp<u64>) -> (Exp<u64>, Exp<u64>) {
        let estimate = Wide::product(self.reciprocal, high).add(Wide { high, low, signed: false });
        let quotient = estimate.high + lit(1);
        let remainder = low - quotient * self.word;
        let (quotient, remainder) = select(
            estimate.low.below(remainder),
            (estimate.high, remainder + self.word),
            (quotient, remainder),
        );
        select(remainder.below(self.word), (quotient, remainder), (quotient + lit(1), remainder - self.word))
    }
}

impl Wide {
    /// Returns the quotient and the remainder. They wrap on overflow, and are arbitrary if the divisor is
    /// zero.
    pub(super) fn divide(self, divisor: Wide) -> (Wide, Wide) {
        let (quotient, remainder) = self.magnitude().divide_unsigned(divisor.magnitude());
        let quotient = quotient.negated_if(self.is_negative() ^ divisor.is_negative());
        (quotient.with_sign(self.signed), remainder.negated_if(self.is_negative()).with_sign(self.signed))
    }

    /// Returns the unsigned quotient and remainder. It computes them both for a divisor of one word and for
    /// one of two, and selects.
    fn divide_unsigned(self, divisor: Wide) -> (Wide, Wide) {
        if let Some(known) = Exp::<u128>::of_words(divisor.words()).known()
            && known.is_power_of_two()
        {
            let mask = divisor.sub(Wide::of_u64(lit(1)));
            return (self.shr(lit(known.ilog2())), self.with(self.high & mask.high, self.low & mask.low));
        }
        let is_short = divisor.high.is_zero();
        let shift = select(is_short, divisor.low, divisor.high).leading_zeros() & lit(63);
        let shifted = divisor.shl(shift);
        let top = Divisor::new(select(is_short, shifted.low, shifted.high));

        // For a one-word divisor: long division of the shifted dividend, which has three words.
        let dividend = self.shl(shift);
        let (high, rest) = top.divide(self.high >> lit(1) >> !shift, dividend.high);
        let (low, rest) = top.divide(rest, dividend.low);
        let short = (self.with(high, low), Wide::of_u64(rest >> shift));

        // For a two-word divisor: dividing by its top word gives the quotient or one more, as in section 9-5
        // of Warren's "Hacker's Delight".
        let half = self.shr(lit(1));
        let guess = Wide::of_u64((top.divide(half.high, half.low).0 >> !shift).saturating_sub(lit(1)));
        let rest = self.sub(guess.mul(divisor));
        let is_right = rest.below(divisor);
        let long = (Wide::of_u64(guess.low + cast(!is_right)), rest.if_else(is_right, rest.sub(divisor)));

        (short.0.if_else(is_short, long.0), short.1.if_else(is_short, long.1))
    }
}
