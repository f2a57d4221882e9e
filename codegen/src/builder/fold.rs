//! Constant folding and algebraic simplification. Floats have few rules, since almost no identity holds for
//! every float.
//!
//! Indices are normalised to the form `base + constant`. Neighbouring accesses then share their `base`, which
//! is how later passes recognise them: `(i + 1) * 4` becomes `i * 4 + 4`.

use super::Builder;
use crate::ir::{Binary, Expr, Scalar, Type, Unary, Value};

/// The base-2 logarithm of the longest run of neighbouring items that one thread takes.
const MOST_RUN_ZEROS: u32 = 6;

impl Builder {
    /// Returns a simpler value that equals `expr`, if a rule applies.
    pub(super) fn fold(&mut self, expr: Expr) -> Option<Value> {
        if expr.is_exact() && expr.operands().all(|operand| operand.known().is_some()) {
            return expr
                .eval(|operand| Scalar::new(operand.ty(), operand.known().unwrap_or(0)))
                .map(Value::Const);
        }
        match expr {
            Expr::Unary(Unary::Not, a) => self.fold_not(a),
            Expr::Binary(op, a, b) if !a.ty().is_float() => self.fold_binary(op, a, b),
            Expr::Binary(op @ (Binary::Add | Binary::Sub), a, b) if self.fuses => self.fuse(op, a, b),
            // `x + -0.0` is `x` for every `x`, and every float sum starts from -0.0. This rule must come
            // after fusing. Otherwise it could expose a product that then fuses with the next term in only
            // one of a sum's two layouts, and the layouts would round differently.
            Expr::Binary(Binary::Add, x, zero) | Expr::Binary(Binary::Add, zero, x)
                if zero.known() == Some(1 << (zero.ty().bits() - 1)) =>
            {
                Some(x)
            }
            Expr::Lookup(table, _, Value::Const(index)) => {
                self.kernel.tables[table.0 as usize].get(index.bits() as usize).copied().map(Value::Const)
            }
            Expr::Select(cond, a, b) => self.fold_select(cond, a, b),
            Expr::Cast(a, to) | Expr::Bitcast(a, to) if a.ty() == to => Some(a),
            Expr::Cast(a, to) => match self.def(a)? {
                Expr::Cast(inner, middle) if !inner.ty().is_float() && middle.is_int() && to.is_int() => {
                    (to.bits() <= middle.bits() || self.bounds(inner).fits(middle))
                        .then(|| self.cast(inner, to))
                }
                _ => None,
            },
            Expr::Bitcast(a, to) if a.ty().is_int() && to.is_int() => Some(self.cast(a, to)),
            Expr::Bitcast(a, to) => match self.def(a)? {
                Expr::Bitcast(inner, _) => Some(self.expr(Expr::Bitcast(inner, to))),
                _ => None,
            },
            _ => None,
        }
    }

    /// Contracts `a + b` or `a - b` into a fused multiply-add, if either operand is a product.
    fn fuse(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        let signed = |builder: &mut Builder, x| match op {
            Binary::Sub => builder.expr(Expr::Unary(Unary::Neg, x)),
            _ => x,
        };
        let fused = match (self.def(a), self.def(b)) {
            (_, Some(Expr::Binary(Binary::Mul, x, y))) => Expr::MulAdd(signed(self, x), y, a),
            (Some(Expr::Binary(Binary::Mul, x, y)), _) => Expr::MulAdd(x, y, signed(self, b)),
            _ => return None,
        };
        Some(self.expr(fused))
    }

    fn fold_not(&mut self, a: Value) -> Option<Value> {
        match self.def(a)? {
            Expr::Unary(Unary::Not, inner) => Some(inner),
            Expr::Binary(Binary::Eq, x, y) => Some(self.ne(x, y)),
            Expr::Binary(Binary::Ne, x, y) => Some(self.eq(x, y)),
            Expr::Binary(Binary::Lt, x, y) if !x.ty().is_float() => Some(self.le(y, x)),
            Expr::Binary(Binary::Le, x, y) if !x.ty().is_float() => Some(self.lt(y, x)),
            _ => None,
        }
    }

    fn fold_select(&mut self, cond: Value, a: Value, b: Value) -> Option<Value> {
        Some(match (cond.known(), a, b) {
            (Some(0), ..) => b,
            (Some(_), ..) => a,
            _ if a == b => a,
            (_, Value::TRUE, _) => self.or(cond, b),
            (_, _, Value::FALSE) => self.and(cond, a),
            (_, Value::FALSE, _) | (_, _, Value::TRUE) => {
                let opposite = self.not(cond);
                self.select(opposite, b, a)
            }
            _ => return None,
        })
    }

    /// Simplifies a binary operation on integers or `Bool`s. A constant operand of a commutative one moves to
    /// the right.
    fn fold_binary(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let ty = a.ty();
        if a.known().is_some() && matches!(op, Add | Mul | And | Or | Xor | Min | Max | Eq | Ne) {
            return Some(self.binary(op, b, a));
        }
        let (x, y) = (self.bounds(a), self.bounds(b));
        Some(match (op, b.known()) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | Div, Some(1)) => a,
            (Mul | And, Some(0)) => b,
            (And, Some(bits)) if bits == ty.mask() => a,
            (Or, Some(bits)) if bits == ty.mask() => b,
            (And | Or | Min | Max, _) if a == b => a,
            (Sub | Xor, _) if a == b => Value::int(ty, 0),
            (Eq | Le, _) if a == b => Value::TRUE,
            (Ne | Lt, _) if a == b => Value::FALSE,
            (Min, _) if x.high <= y.low => a,
            (Min, _) if y.high <= x.low => b,
            (Max, _) if x.high <= y.low => b,
            (Max, _) if y.high <= x.low => a,
            (And, Some(bits)) if u128::from(bits) < 1 << x.zeros => Value::int(ty, 0),
            (Rem, _) if x.low >= 0 && x.high < y.low => a,
            (Sub, Some(bits)) => self.add(a, Value::int(ty, bits.wrapping_neg())),
            (Add | Mul, Some(bits)) if let Some((inner, first)) = self.with_constant(op, a) => {
                let both = op.eval(Scalar::new(ty, first), Scalar::new(ty, bits));
                self.binary(op, inner, Value::Const(both))
            }
            _ if ty == Type::U64 => return self.fold_index(op, a, b),
            _ => return None,
        })
    }

    /// Matches `value` against `op(x, constant)`, and returns `x` and the constant.
    fn with_constant(&self, op: Binary, value: Value) -> Option<(Value, u64)> {
        match self.def(value)? {
            Expr::Binary(found, inner, Value::Const(constant)) if found == op => {
                Some((inner, constant.bits()))
            }
            _ => None,
        }
    }

    /// Matches `value` against `x + offset` with a positive constant offset. A negative offset is not
    /// matched, since moving it outwards could make the inner expression wrap.
    fn with_offset(&self, value: Value) -> Option<(Value, u64)> {
        self.with_constant(Binary::Add, value).filter(|&(_, offset)| (offset as i64) > 0)
    }

    /// Emits `op(a, b) + offset`.
    fn then_offset(&mut self, op: Binary, a: Value, b: Value, offset: u64) -> Value {
        let inner = self.binary(op, a, b);
        self.add(inner, Value::u64(offset))
    }

    /// Simplifies `U64` index arithmetic, chiefly by moving constant offsets outwards.
    fn fold_index(&mut self, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        Some(match (op, b.known()) {
            (Add, None) if let Some((x, offset)) = self.with_offset(a) => self.then_offset(Add, x, b, offset),
            (Add, None) if let Some((y, offset)) = self.with_offset(b) => self.then_offset(Add, a, y, offset),
            (Add, None) => {
                // `x / n * n + x % n` is `x`.
                let (Expr::Binary(Mul, quotient, n), Expr::Binary(Rem, x, m)) = (self.def(a)?, self.def(b)?)
                else {
                    return None;
                };
                (n == m && self.def(quotient)? == Expr::Binary(Div, x, n) && self.bounds(n).low > 0)
                    .then_some(x)?
            }
            (Sub, None) if let Some((y, offset)) = self.with_offset(b) => {
                self.then_offset(Sub, a, y, offset.wrapping_neg())
            }
            (Sub, None) if let Some((first, within)) = self.start_of_run(a, b) => {
                self.then_offset(Sub, first, b, within)
            }
            // `255 - 4 * i` becomes `(256 - 4 * i) - 1`, whose base is as aligned as `4 * i`.
            (Sub, None)
                if let Some(last) = a.known()
                    && let Some(end) = last.checked_next_multiple_of(1 << self.bounds(b).zeros.min(4))
                    && end != last =>
            {
                self.then_offset(Sub, Value::u64(end), b, last.wrapping_sub(end))
            }
            (Sub, None) => match self.def(a)? {
                Expr::Binary(Add, x, y) if x == b => y,
                Expr::Binary(Add, x, y) if y == b => x,
                _ => return None,
            },
            (Mul, Some(factor)) => {
                let (x, offset) = self.with_offset(a)?;
                self.then_offset(Mul, x, b, offset.wrapping_mul(factor))
            }
            (Div | Rem, Some(divisor @ 1..)) => return self.fold_division(op, a, divisor),
            (Div | Rem, None) => return self.fold_aligned_division(op, a, b),
            (Lt, _) => {
                let (first, _) = self.start_of_run(a, b)?;
                self.lt(first, b)
            }
            (Le, _) => {
                let (first, _) = self.start_of_run(b, a)?;
                self.le(a, first)
            }
            _ => return None,
        })
    }

    /// Splits `index = x + c` into `(first, within)`, where `x` and `n` are multiples of some power of two,
    /// `first` is a multiple of it too, and `within` is below it.
    ///
    /// Adding `within` cannot cross a multiple of `n`. So `index / n` is `first / n`, and `index < n` is
    /// `first < n`, and all the items of one run can share one division and one comparison.
    fn start_of_run(&mut self, index: Value, n: Value) -> Option<(Value, u64)> {
        let (x, offset) = self.with_offset(index)?;
        let (left, right) = (self.bounds(x), self.bounds(n));
        let within = offset % (1 << left.zeros.min(right.zeros).min(MOST_RUN_ZEROS));
        let fits = left.high + i128::from(offset) <= u64::MAX.into();
        (within > 0 && fits).then(|| (self.add(x, Value::u64(offset - within)), within))
    }

    /// Simplifies `a / n` or `a % n` for a run-time divisor, by dividing the first index of `a`'s run
    /// instead.
    fn fold_aligned_division(&mut self, op: Binary, a: Value, n: Value) -> Option<Value> {
        (self.bounds(n).low > 0).then_some(())?;
        let (first, within) = self.start_of_run(a, n)?;
        Some(self.then_offset(op, first, n, if op == Binary::Div { 0 } else { within }))
    }

    /// Simplifies `a / divisor` or `a % divisor`, where `a` is a sum or a product that cannot wrap.
    fn fold_division(&mut self, op: Binary, a: Value, divisor: u64) -> Option<Value> {
        let Expr::Binary(outer, x, y) = self.def(a)? else { return None };
        let (n, quotient) = (Value::u64(divisor), op == Binary::Div);
        let (left, right) = (self.bounds(x), self.bounds(y));
        let largest = match outer {
            Binary::Add => left.high + right.high,
            Binary::Mul => left.high.checked_mul(right.high)?,
            _ => return None,
        };
        if largest > u64::MAX.into() {
            return None;
        }
        // `x % divisor` is a multiple of `grain`, so adding less than `grain` cannot change the quotient.
        let grain = 1i128 << left.zeros.min(divisor.trailing_zeros());
        Some(match (outer, y.known()) {
            (Binary::Add, Some(offset)) if offset >= divisor => {
                let reduced = self.add(x, Value::u64(offset % divisor));
                self.then_offset(op, reduced, n, if quotient { offset / divisor } else { 0 })
            }
            (Binary::Add, _) if right.high < grain => {
                let without = self.binary(op, x, n);
                if quotient { without } else { self.add(without, y) }
            }
            // Two small terms after a multiple, as in the index `row * 32 + col + 16`.
            (Binary::Add, Some(_))
                if quotient
                    && let Some(Expr::Binary(Binary::Add, multiple, small)) = self.def(x)
                    && let grain = 1i128 << self.bounds(multiple).zeros.min(divisor.trailing_zeros())
                    && self.bounds(small).high + right.high < grain =>
            {
                self.div(multiple, n)
            }
            (Binary::Mul, Some(factor)) if factor % divisor == 0 => {
                self.mul(x, Value::u64(if quotient { factor / divisor } else { 0 }))
            }
            (Binary::Mul, Some(factor)) if quotient && divisor.is_multiple_of(factor) => {
                self.div(x, Value::u64(divisor / factor))
            }
            _ => return None,
        })
    }
}
