//! A launch constant that a length cannot exceed, which is what an array of that length needs room for.

use super::Builder;
use crate::ir::{Binary, Expr, Type, Value};

/// How many operations, one inside another, are looked into.
const MOST_NESTED: u32 = 8;

const MAX: Value = Value::u64(u64::MAX);

impl Builder {
    /// A launch constant that is at least the `U64` `value`. A short last chunk's length, `min(total - start, n)`, gives `n`.
    /// At worst it is the greatest value that intervals allow.
    pub fn upper_bound(&mut self, value: Value) -> Value {
        self.bound_within(value, MOST_NESTED)
    }

    fn bound_within(&mut self, value: Value, depth: u32) -> Value {
        if self.is_launch_constant(value) {
            return self.in_scope(value);
        }
        let greatest = Value::u64(self.bounds(value).high as u64);
        let Some(def) = self.def(value).filter(|_| depth > 0) else { return greatest };
        let (op, x, y) = match def {
            Expr::Select(_, x, y) => (Binary::Max, x, y),
            Expr::Binary(Binary::Sub, x, y) if self.is_at_most(y, x) => (Binary::Min, x, MAX),
            Expr::Binary(Binary::Div, x, y) if y.known().is_none() => (Binary::Min, x, MAX),
            Expr::Binary(Binary::Rem, x, y) if self.bounds(y).low > 0 => (Binary::Min, x, y),
            Expr::Binary(
                op @ (Binary::Min | Binary::Max | Binary::Add | Binary::Mul | Binary::Div),
                x,
                y,
            ) => (op, x, y),
            _ => return greatest,
        };
        let [x, y] = [x, y].map(|operand| self.bound_within(operand, depth - 1));
        match op {
            Binary::Add => {
                let room = self.sub(MAX, x);
                let added = self.min(y, room);
                self.add(x, added)
            }
            Binary::Mul => {
                let (low, high) = (self.mul(x, y), self.binary(Binary::MulHigh, x, y));
                let fits = self.eq(high, Value::int(Type::U64, 0));
                self.select(fits, low, MAX)
            }
            _ => self.binary(op, x, y),
        }
    }

    /// Whether `low <= high` is plain from how they are computed, so that their difference does not wrap.
    fn is_at_most(&self, low: Value, high: Value) -> bool {
        match (self.def(low), self.def(high)) {
            (Some(Expr::Binary(Binary::Min, x, y)), _) if x == high || y == high => true,
            (Some(Expr::Binary(Binary::Div, x, _)), _) if x == high => true,
            (_, Some(Expr::Binary(Binary::Max, x, y))) if x == low || y == low => true,
            _ => self.bounds(low).high <= self.bounds(high).low,
        }
    }
}
