//! Finds a launch constant that bounds a run-time length from above. The host allocates that many elements
//! for an array of that length.

use super::Builder;
use crate::ir::{Binary, Expr, Type, Value};

/// The depth to which an expression is followed in search of a bound.
const MOST_NESTED: u32 = 8;

/// The depth to which `is_at_most` compares two expressions. Each level has up to four branches.
const MOST_COMPARED: u32 = 4;

const MAX: Value = Value::u64(u64::MAX);

impl Builder {
    /// Emits a launch constant that is at least the `U64` `value`. For `min(total - start, n)`, the length of
    /// a chunk, the result is at most `n`. At worst it is the upper end of the value's interval.
    pub fn upper_bound(&mut self, value: Value) -> Value {
        self.bound_within(value, MOST_NESTED)
    }

    /// Declares that `value`, which was read from a variable, is at most the launch constant `bound`.
    /// [`Builder::upper_bound`] cannot look through a variable by itself.
    pub fn declare_upper_bound(&mut self, value: Value, bound: Value) {
        self.upper_bounds.extend(value.temp().map(|temp| (temp, bound)));
    }

    fn bound_within(&mut self, value: Value, depth: u32) -> Value {
        if self.is_launch_constant(value) {
            return self.in_scope(value);
        }
        if let Some(&bound) = value.temp().and_then(|temp| self.upper_bounds.get(&temp)) {
            return self.in_scope(bound);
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
        // Sums and products of bounds saturate, since a bound that wrapped would be too small.
        match op {
            Binary::Add => {
                let headroom = self.sub(MAX, x);
                let added = self.min(y, headroom);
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

    /// Returns whether the definitions of two `U64`s show that `low <= high`, so that `high - low` cannot
    /// wrap.
    pub fn is_at_most(&self, low: Value, high: Value) -> bool {
        self.is_at_most_within(low, high, MOST_COMPARED)
    }

    fn is_at_most_within(&self, low: Value, high: Value, depth: u32) -> bool {
        if low == high || self.bounds(low).high <= self.bounds(high).low {
            return true;
        }
        let holds = |low, high| depth > 0 && self.is_at_most_within(low, high, depth - 1);
        let by_low = match self.def(low) {
            Some(Expr::Binary(Binary::Min, x, y)) => holds(x, high) || holds(y, high),
            Some(Expr::Binary(Binary::Max, x, y) | Expr::Select(_, x, y)) => holds(x, high) && holds(y, high),
            Some(Expr::Binary(Binary::Div, x, _)) => holds(x, high),
            Some(Expr::Binary(Binary::Sub, x, y)) => holds(y, x) && holds(x, high),
            _ => false,
        };
        by_low
            || match self.def(high) {
                Some(Expr::Binary(Binary::Max, x, y)) => holds(low, x) || holds(low, y),
                Some(Expr::Binary(Binary::Min, x, y)) => holds(low, x) && holds(low, y),
                _ => false,
            }
    }
}
