//! The `conditions` pass: rewrites each chain of `&&` or `||` into the form that is cheapest to test.
//!
//! The two comparisons of a signed range test become one unsigned comparison. The chain is also reassociated
//! with its oldest operands first, so that the loop-invariant ones form a subexpression that nvcc can hoist.
//!
//! ```text
//! // before                   // after
//! %1: bool = le 0, %x         %1: i32 = max %end, 0
//! %2: bool = lt %x, %end      %2: u32 = cast %x
//! %3: bool = and %1, %2       %3: u32 = cast %1
//!                             %4: bool = lt %2, %3
//! ```
//!
//! # Soundness
//!
//! A negative `%x`, read as unsigned, exceeds every non-negative signed value, so it fails the one
//! comparison. The `max` handles a negative end. The operands of `and` and `or` are values that have already
//! been computed, with no short-circuiting, so their order does not matter.

use crate::analysis::facts::comparison;
use crate::builder::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Type, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    Conditions(&mut cx.b).run(&body)
}

struct Conditions<'a>(&'a mut Builder);

impl Conditions<'_> {
    /// Emits one unsigned comparison for `low && high`, if `low` is `0 <= x` and `high` is `x < end`. If
    /// `holds` is false, it does so for the negated form, `x < 0 || end <= x`.
    fn within(&mut self, low: Value, high: Value, holds: bool) -> Option<Value> {
        let b = &mut *self.0;
        let ((Binary::Le, zero, x), (Binary::Lt, same, end)) =
            (comparison(b, (low, holds))?, comparison(b, (high, holds))?)
        else {
            return None;
        };
        // The `max` must fold away or be invariant, or else nothing is saved.
        let is_cheap = b.bounds(end).low >= 0 || b.age(end) < b.age(x);
        (x == same && x.ty().is_signed() && zero.known() == Some(0) && is_cheap).then_some(())?;
        let end = b.max(end, zero);
        let [x, end] = [x, end].map(|value| b.cast(value, x.ty().unsigned()));
        Some(if holds { b.lt(x, end) } else { b.le(end, x) })
    }

    /// Emits `x op y`, where `op` is `And` or `Or`, with its range tests merged and its operands sorted by
    /// age.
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
