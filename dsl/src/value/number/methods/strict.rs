//! The `strict_` methods of integers, which panic on overflow with `std`'s messages, and `ilog`.

use pitchstone_codegen::ir::CheckKind;

use super::Methods;
use crate::capture::recorder::here;
use crate::value::number::operators::require;
use crate::value::number::{Exp, Int};

/// Returns the result of an `overflowing_` operation, and records a check that panics if it overflowed.
#[track_caller]
fn strict<T>((result, overflowed): (Exp<T>, Exp<bool>), verb: &str) -> Exp<T> {
    here();
    require(CheckKind::Overflow, !overflowed, &format!("attempt to {verb} with overflow"));
    result
}

impl<T: Int> Methods<T> {
    methods! { i32;
        fn strict_add(x, y: Exp<T>) -> Exp<T> { strict(x.overflowing_add(y), "add") }
        fn strict_sub(x, y: Exp<T>) -> Exp<T> { strict(x.overflowing_sub(y), "subtract") }
        fn strict_mul(x, y: Exp<T>) -> Exp<T> { strict(x.overflowing_mul(y), "multiply") }
        fn strict_div(x, y: Exp<T>) -> Exp<T> { x / y }
        fn strict_rem(x, y: Exp<T>) -> Exp<T> { x % y }
        fn strict_div_euclid(x, y: Exp<T>) -> Exp<T> { x.div_euclid(y) }
        fn strict_rem_euclid(x, y: Exp<T>) -> Exp<T> { x.rem_euclid(y) }
        fn strict_neg(x) -> Exp<T> { strict(x.overflowing_neg(), "negate") }
        fn strict_shl(x, count: Exp<u32>) -> Exp<T> { strict(x.overflowing_shl(count), "shift left") }
        fn strict_shr(x, count: Exp<u32>) -> Exp<T> { strict(x.overflowing_shr(count), "shift right") }
        fn strict_pow(x, exponent: Exp<u32>) -> Exp<T> { strict(x.overflowing_pow(exponent), "multiply") }

        fn ilog(x, base: Exp<T>) -> Exp<u32> {
            here();
            require(CheckKind::Domain, Exp::of_bits(2).at_most(base), "base of integer logarithm must be at least 2");
            x.require_positive();
            x.logarithm(base)
        }
    }
}

impl<T: Int<Unsigned = T>> Methods<T> {
    methods! { u32;
        fn strict_add_signed(x, y: Exp<T::Signed>) -> Exp<T> { strict(x.overflowing_add_signed(y), "add") }
        fn strict_sub_signed(x, y: Exp<T::Signed>) -> Exp<T> { strict(x.overflowing_sub_signed(y), "subtract") }
    }
}

impl<T: Int<Signed = T>> Methods<T> {
    methods! { i32;
        fn strict_add_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { strict(x.overflowing_add_unsigned(y), "add") }
        fn strict_sub_unsigned(x, y: Exp<T::Unsigned>) -> Exp<T> { strict(x.overflowing_sub_unsigned(y), "subtract") }
        fn strict_abs(x) -> Exp<T> { strict(x.overflowing_abs(), "negate") }
    }
}
