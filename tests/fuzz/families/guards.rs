//! Tests that an index is inside `xs`, from which a compiler may prove a check away.

use crate::dice::Dice;
use crate::program::*;

/// A test that is right, or off by one, or right only as long as `margin` makes nothing wrap.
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
