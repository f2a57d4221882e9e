//! Generates bounds tests on `xs`, which the compiler may use to eliminate a bounds check. Several families
//! use them.

use crate::dice::Dice;
use crate::program::*;

/// Returns a test that `index` is within `xs`. The test is correct, or off by one, or correct only if its
/// arithmetic, which may involve `margin`, does not wrap.
pub fn guard(dice: &mut Dice, index: Expr, margin: Expr) -> Cond {
    let len = XS_LEN;
    let right = [index.lt(len), len.gt(index), index.ge(len).negated(), index.ge(0).and(index.lt(len))];
    let unless_it_wraps = [
        (index + 1).le(len),
        index.le(len - 1),
        (index + margin).lt(len),
        index.lt(len - margin),
        index.lt(len - margin),
        index.lt(margin).and(margin.le(len)),
        (index * 2).lt(len),
    ];
    let off_by_one = [index.le(len), index.gt(len).negated(), (index - 1).lt(len), index.differs(len)];
    let kind = dice.pick(&[&right[..], &unless_it_wraps, &unless_it_wraps, &off_by_one]);
    dice.pick(kind)
}
