//! Facts about the rows and columns that a kernel divides a flat index into.
//!
//! From `i < rows * cols` it follows that `i / cols < rows`, and that `i` is `cols·(i / cols) + i % cols`. So a test for an
//! edge, which speaks of the row or the column, can settle a check of `xs[i - cols]`, which speaks of `i`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::affine::Poly;
use crate::analysis::facts::Facts;
use crate::analysis::prove::at_most;
use crate::builder::Builder;
use crate::ir::{self, Binary, Expr, Op, Stmt, Temp, Type, Value};

/// How many divisors of one dividend are compared, and how deep an expression is followed.
const MOST_DIVISORS: usize = 4;
const MOST_DEPTH: u32 = 6;

#[derive(Default)]
pub(super) struct Digits {
    /// The divisors of each dividend in the old body.
    divisors: FxHashMap<Value, Vec<Value>>,
    /// A value that each loop index and each digit is below.
    ends: FxHashMap<Temp, Value>,
    /// The quotients that have been learnt about.
    seen: FxHashSet<Temp>,
    /// The loop indices, and the digits that the prover can put in their place.
    plain: FxHashSet<Temp>,
}

impl Digits {
    pub fn survey(&mut self, body: &[Stmt]) {
        ir::walk(body, &mut |stmt| {
            if let Op::Let(_, Expr::Binary(Binary::Div | Binary::Rem, x, n)) = stmt.op
                && let known = self.divisors.entry(x).or_default()
                && known.len() < MOST_DIVISORS
                && !known.contains(&n)
            {
                known.push(n);
            }
        });
    }

    /// Notes a loop's index.
    pub fn counts(&mut self, index: Temp, end: Value) {
        self.ends.insert(index, end);
        self.plain.insert(index);
    }

    /// Whether `value` is made by sums, products and clamps from indices, their digits and values of a lower age. The
    /// prover makes full use of a comparison of such values.
    pub fn is_plain(&self, b: &Builder, value: Value, older_than: u32) -> bool {
        self.is_plain_within(b, value, older_than, MOST_DEPTH)
    }

    fn is_plain_within(&self, b: &Builder, value: Value, older_than: u32, depth: u32) -> bool {
        use Binary::{Add, Max, Min, Mul, Rem, Sub};
        match b.def(value) {
            _ if b.age(value) < older_than || value.temp().is_some_and(|temp| self.plain.contains(&temp)) => {
                true
            }
            // The rank of a lane.
            Some(Expr::Binary(Rem, x, Value::Const(n))) if n.bits() % u64::from(ir::WARP) == 0 => {
                b.def(x).is_none()
            }
            Some(def @ (Expr::Binary(Add | Sub | Mul | Min | Max, ..) | Expr::Cast(..)))
                if def.ty().is_int() =>
            {
                depth > 0
                    && def.operands().all(|operand| self.is_plain_within(b, operand, older_than, depth - 1))
            }
            _ => false,
        }
    }

    /// Emits `x / n` or `x % n` of the old body, and learns about both.
    pub fn divide(
        &mut self,
        b: &mut Builder,
        facts: &mut Facts,
        op: Binary,
        old_x: Value,
        old_n: Value,
    ) -> Value {
        let (mut x, mut n) = (b.renamed(old_x), b.renamed(old_n));
        if b.is_launch_constant(x) || !b.is_launch_constant(n) || b.bounds(x).low < 0 || b.bounds(n).low < 0 {
            return b.binary(op, x, n);
        }
        // Beside `i % w`, `i / (h * w)` becomes `i / w / h`, so that all digits belong to one decomposition of `i`.
        for other in self.divisors.get(&old_x).filter(|_| op == Binary::Div).cloned().unwrap_or_default() {
            if b.is_launch_constant(other)
                && let factor = b.renamed(other)
                && b.bounds(factor).low > 0
                && let Some(rest) = Poly::exact(b, n).divided(&Poly::exact(b, factor))
                && rest.known() != Some(1)
            {
                self.learn(b, facts, x, factor);
                (x, n) = (b.div(x, factor), rest.emit(b, n.ty()));
                break;
            }
        }
        self.learn(b, facts, x, n);
        b.binary(op, x, n)
    }

    fn learn(&mut self, b: &mut Builder, facts: &mut Facts, x: Value, n: Value) -> Option<()> {
        let atom = Poly::exact(b, x).as_atom()?;
        let end = self.ends.get(&atom).copied().filter(|&end| b.is_visible(end) && b.bounds(end).low >= 0)?;
        let (quotient, remainder) = (b.div(x, n), b.rem(x, n));
        let (Value::Temp(q), Value::Temp(r)) = (quotient, remainder) else { return None };
        if b.def(quotient) != Some(Expr::Binary(Binary::Div, x, n)) || r == atom || !self.seen.insert(q) {
            return None;
        }
        // `x` is below `end`, which is therefore not zero. So if `end` is a product, nor are its factors.
        let quotient_end = match b.def(end) {
            Some(Expr::Binary(Binary::Mul, rows, cols) | Expr::Binary(Binary::Mul, cols, rows))
                if cols == n =>
            {
                facts.learn(b, Value::int(n.ty(), 0), 1, n);
                rows
            }
            _ if !at_most(b, facts, Value::int(n.ty(), 0), 1, n) => return None,
            _ if let Some(rows) = Poly::exact(b, end).divided(&Poly::exact(b, n)) => rows.emit(b, Type::U64),
            _ => {
                let (end, n) = (b.cast(end, Type::U64), b.cast(n, Type::U64));
                let end = b.max(end, Value::u64(1));
                let last = b.sub(end, Value::u64(1));
                let last_row = b.div(last, n);
                b.add(last_row, Value::u64(1))
            }
        };
        for (digit, end) in [(q, quotient_end), (r, n)] {
            facts.learn(b, digit.into(), 1, end);
            self.ends.insert(digit, end);
        }
        if facts.digits_of(atom).is_none() {
            facts.learn_digits(atom, Poly::exact(b, n).times(&Poly::atom(q))?.plus(1, &Poly::atom(r))?);
            self.plain.extend(if self.plain.contains(&atom) { vec![q, r] } else { Vec::new() });
        }
        Some(())
    }
}
