//! The part of `narrow` that turns a division by a launch constant into a multiplication by its reciprocal.
//!
//! A GPU has no instruction for integer division: a 32-bit one takes about 20 others, and a 64-bit one about
//! 100. The reciprocal is a launch constant too, so `precompute` later moves its computation to the host.

use crate::builder::{Bounds, Builder};
use crate::ir::{Binary, Expr, Type, Unary, Value};

/// Emits the quotient and the remainder of `x` by `divisor`, as [`Binary::eval`] defines them. `dividend`
/// gives the bounds of `x`.
pub(super) fn divide(b: &mut Builder, x: Value, dividend: Bounds, divisor: Value) -> [Value; 2] {
    let (ty, by) = (x.ty(), b.bounds(divisor));
    if dividend.low >= 0 && dividend.high < 1 << 31 && by.low > 0 && by.high <= 1 << 31 {
        let [x, divisor] = [x, divisor].map(|value| b.cast(value, Type::U32));
        return by_rounded_up(b, x, divisor).map(|result| b.cast(result, ty));
    }
    let fits = |bounds: Bounds| bounds.low.abs().max(bounds.high) <= u32::MAX.into();
    let word = if fits(dividend) && fits(by) { Type::U32 } else { Type::U64 };
    let zero = Value::int(ty, 0);
    let x_is_negative = if dividend.low < 0 { b.lt(x, zero) } else { Value::FALSE };
    let divisor_is_negative = b.lt(divisor, zero);
    let [x, divisor] = [(x, x_is_negative), (divisor, divisor_is_negative)].map(|(value, negative)| {
        let magnitude = negated_if(b, negative, value);
        let magnitude = b.cast(magnitude, ty.unsigned());
        b.cast(magnitude, word)
    });
    let signs_differ = b.binary(Binary::Xor, x_is_negative, divisor_is_negative);
    let [quotient, remainder] = by_rounded_down(b, x, divisor).map(|result| b.cast(result, ty));
    [negated_if(b, signs_differ, quotient), negated_if(b, x_is_negative, remainder)]
}

fn negated_if(b: &mut Builder, negative: Value, value: Value) -> Value {
    let negated = b.expr(Expr::Unary(Unary::Neg, value));
    b.select(negative, negated, value)
}

/// Emits the quotient and remainder for `x < 2^31` and `1 <= d <= 2^31`, with no correction step.
///
/// With `l = ceil(log2 d)` and `m = ceil(2^(32 + l) / d)`, the quotient is `x * m >> (32 + l)` (Granlund and
/// Montgomery, 1994). `m` is 2^32 plus its low word, so `x * m >> 32` is `x` plus the high half of one
/// product.
fn by_rounded_up(b: &mut Builder, x: Value, d: Value) -> [Value; 2] {
    let below = b.sub(d, Value::u32(1));
    let zeros = b.expr(Expr::Unary(Unary::LeadingZeros, below));
    let (shift, whole_shift) = (b.sub(Value::u32(32), zeros), b.sub(Value::u32(64), zeros));
    let power = b.binary(Binary::Shl, Value::u64(1), whole_shift);
    let [below, wide_d] = [below, d].map(|value| b.cast(value, Type::U64));
    let rounded = b.add(power, below);
    let multiplier = b.div(rounded, wide_d);
    let multiplier = b.cast(multiplier, Type::U32);
    let high = b.binary(Binary::MulHigh, x, multiplier);
    let scaled = b.add(high, x);
    let quotient = b.binary(Binary::Shr, scaled, shift);
    let minus_d = b.expr(Expr::Unary(Unary::Neg, d));
    let less = b.mul(quotient, minus_d);
    [quotient, b.add(less, x)]
}

/// Emits the quotient and remainder for any unsigned operands, by Barrett reduction. With
/// `m = floor(MAX / d)`, the high half of `x * m` is the quotient or one less, and one comparison corrects
/// it.
fn by_rounded_down(b: &mut Builder, x: Value, d: Value) -> [Value; 2] {
    let ty = x.ty();
    let zero = Value::int(ty, 0);
    let multiplier = b.div(Value::int(ty, u64::MAX), d);
    let estimate = b.binary(Binary::MulHigh, x, multiplier);
    let taken = b.mul(estimate, d);
    let rest = b.sub(x, taken);
    let short = b.le(d, rest);
    let (next, less) = (b.add(estimate, Value::int(ty, 1)), b.sub(rest, d));
    let by_zero = b.eq(d, zero);
    [(next, estimate), (less, rest)].map(|(corrected, plain)| {
        let result = b.select(short, corrected, plain);
        b.select(by_zero, zero, result)
    })
}
