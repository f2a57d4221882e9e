//! The `safe_division` pass: guards each integer division against the divisors for which C's division is
//! undefined.
//!
//! In the IR every division has a result: `x / 0` is 0, and `MIN / -1` wraps. Earlier passes rely on that
//! when they execute a division speculatively, and so does a thread that runs on after a failed check. In C
//! both cases are undefined behaviour.
//!
//! ```text
//! // before                  // after
//! %q: u32 = div 100, %x      %1: bool = eq %x, 0
//!                            %2: u32 = select %1, 1, %x
//!                            %3: u32 = div 100, %2
//!                            %q: u32 = select %1, 0, %3
//! ```
//!
//! A signed division also tests for -1. It then divides by 1 and negates the quotient, which wraps for `MIN`.
//! A remainder needs no correction, since `x % 1` is 0.
//!
//! # Soundness
//!
//! The new code divides by 1 in place of 0 or -1, and then corrects the result to what [`Binary::eval`]
//! defines. Where the divisor's interval excludes those values, the builder folds the selects away. The panic
//! for a division by zero comes from a separate check, which this pass does not touch.

use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Unary, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    SafeDivision(&mut cx.b).run(&body)
}

struct SafeDivision<'a>(&'a mut Builder);

/// Emits `x / y` or `x % y` so that the divisor is never 0 or -1.
fn divide(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let ty = x.ty();
    let (zero, one) = (Value::int(ty, 0), Value::int(ty, 1));
    let by_zero = b.eq(y, zero);
    let by_minus_one = if ty.is_signed() { b.eq(y, Value::int(ty, u64::MAX)) } else { Value::FALSE };
    let replaced = b.or(by_zero, by_minus_one);
    let divisor = b.select(replaced, one, y);
    let result = b.binary(op, x, divisor);
    // `x % 1` is zero, which is the right remainder in both cases.
    if op == Binary::Rem {
        return result;
    }
    let negated = b.expr(Expr::Unary(Unary::Neg, result));
    let result = b.select(by_minus_one, negated, result);
    b.select(by_zero, zero, result)
}

impl Rewrite for SafeDivision<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.0
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(to, Expr::Binary(op @ (Binary::Div | Binary::Rem), x, y)) if to.ty.is_int() => {
                let (x, y) = (self.0.renamed(x), self.0.renamed(y));
                let result = divide(self.0, op, x, y);
                self.0.bind(to, result);
            }
            _ => self.copy(stmt),
        }
    }
}
