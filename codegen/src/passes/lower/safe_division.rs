//! Gives each integer division that might trap a harmless divisor.
//!
//! Earlier passes compute divisions whose result nobody uses, and a kernel goes on after a failed check. C leaves a zero
//! divisor and `MIN / -1` undefined, so both are handled here as [`Binary::eval`] has them.
//!
//! ```text
//! %q = div %x, %d        %safe = select (%d == 0), 1, %d
//!                        %q = select (%d == 0), 0, (div %x, %safe)
//! ```

use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Unary, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    SafeDivision(&mut cx.b).run(&body)
}

struct SafeDivision<'a>(&'a mut Builder);

fn divide(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let ty = x.ty();
    let (zero, one) = (Value::int(ty, 0), Value::int(ty, 1));
    let by_zero = b.eq(y, zero);
    let by_minus_one = if ty.is_signed() { b.eq(y, Value::int(ty, u64::MAX)) } else { Value::FALSE };
    let replaced = b.or(by_zero, by_minus_one);
    let divisor = b.select(replaced, one, y);
    let result = b.binary(op, x, divisor);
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
