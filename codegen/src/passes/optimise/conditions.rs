//! Rewrites a chain of `&&` or `||` into the form that is cheapest to test.
//!
//! Two signed comparisons with the ends of a range become one unsigned comparison, since a negative number is then too
//! great. The oldest parts are joined first, so that what is invariant in a loop can be computed ahead of it.
//!
//! ```text
//! (%x < 0 || %y < 0) || (%cols <= %x || %rows <= %y)        (%rows <= u32 %y) || (%cols <= u32 %x)
//! ```

use crate::analysis::facts::comparison;
use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Type, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    Conditions(&mut cx.b).run(&body)
}

struct Conditions<'a>(&'a mut Builder);

impl Conditions<'_> {
    /// `0 <= x && x < end` as one comparison, if `low` and `high` say so when each has the value `holds`.
    fn within(&mut self, low: Value, high: Value, holds: bool) -> Option<Value> {
        let b = &mut *self.0;
        let ((Binary::Le, zero, x), (Binary::Lt, same, end)) =
            (comparison(b, (low, holds))?, comparison(b, (high, holds))?)
        else {
            return None;
        };
        let is_cheap = b.bounds(end).low >= 0 || b.age(end) < b.age(x);
        (x == same && x.ty().is_signed() && zero.known() == Some(0) && is_cheap).then_some(())?;
        let end = b.max(end, zero);
        let [x, end] = [x, end].map(|value| b.cast(value, x.ty().unsigned()));
        Some(if holds { b.lt(x, end) } else { b.le(end, x) })
    }

    fn chain(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let mut parts = self.0.parts(x, op);
        for part in self.0.parts(y, op) {
            let holds = op == Binary::And;
            let merged = parts.iter().enumerate().find_map(|(at, &other)| {
                Some((at, self.within(other, part, holds).or_else(|| self.within(part, other, holds))?))
            });
            match merged {
                Some((at, both)) => parts[at] = both,
                None => parts.push(part),
            }
        }
        parts.sort_by_key(|&part| self.0.age(part));
        parts
            .into_iter()
            .fold(Value::Const((op == Binary::And).into()), |all, part| self.0.binary(op, all, part))
    }
}

impl Rewrite for Conditions<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.0
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(to, Expr::Binary(op @ (Binary::And | Binary::Or), x, y)) if to.ty == Type::Bool => {
                let (x, y) = (self.0.renamed(x), self.0.renamed(y));
                let chain = self.chain(op, x, y);
                self.0.bind(to, chain);
            }
            _ => self.copy(stmt),
        }
    }
}
