//! Adds facts about the quotients and remainders into which a kernel splits a flat index. They are called
//! *digits*, since a row and a column are the index's digits in a mixed radix.
//!
//! From `i < rows * cols` it follows that `i / cols < rows`, and that `i` equals
//! `cols·(i / cols) + i % cols`. With these facts a stencil's test for an edge, such as `row > 0`, can prove
//! the check of `xs[i - cols]`, although the test mentions only the row and the check only `i`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::affine::Poly;
use crate::analysis::facts::Facts;
use crate::analysis::prove::at_most;
use crate::builder::Builder;
use crate::ir::{self, Binary, Expr, Op, Stmt, Temp, Type, Value};

/// The most divisors of one dividend that are compared with each other.
const MOST_DIVISORS: usize = 4;
/// The depth to which an expression is followed.
const MOST_DEPTH: u32 = 6;

/// The state for relating indices to their digits.
#[derive(Default)]
pub(super) struct Digits {
    /// The divisors of each dividend in the old body.
    divisors: FxHashMap<Value, Vec<Value>>,
    /// An exclusive upper bound on each loop index and each digit.
    ends: FxHashMap<Temp, Value>,
    /// The quotients whose facts have been added.
    seen: FxHashSet<Temp>,
    /// The loop indices, and the digits that the prover can substitute for them.
    plain: FxHashSet<Temp>,
}

impl Digits {
    /// Collects the divisors of each dividend in the old body.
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

    /// Records a loop's new index, which is below `end`.
    pub fn counts(&mut self, index: Temp, end: Value) {
        self.ends.insert(index, end);
        self.plain.insert(index);
    }

    /// Returns whether the prover can make full use of a comparison of `value`. It can if the value is built
    /// by sums, products, `min` and `max` from loop indices, their digits, and values whose age is below
    /// `older_than`.
    pub fn is_plain(&self, b: &Builder, value: Value, older_than: u32) -> bool {
        self.is_plain_within(b, value, older_than, MOST_DEPTH)
    }

    fn is_plain_within(&self, b: &Builder, value: Value, older_than: u32, depth: u32) -> bool {
        use Binary::{Add, Max, Min, Mul, Rem, Sub};
        match b.def(value) {
            _ if b.age(value) < older_than || value.temp().is_some_and(|temp| self.plain.contains(&temp)) => {
                true
            }
            // A thread's rank in `Lanes` is recorded as `index % size`, and counts as an index.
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

    /// Emits `old_x / old_n` or `old_x % old_n`, and adds the facts about both the quotient and the
    /// remainder.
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
        // If the kernel also computes `i % w`, rewrite `i / (h * w)` as `i / w / h`, so that all the digits
        // belong to one decomposition of `i`.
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

    /// Adds the bounds of `x / n` and `x % n`, and the decomposition of `x` into them. Does nothing unless
    /// `x` is a loop index or a digit, and `n` is known to be positive.
    fn learn(&mut self, b: &mut Builder, facts: &mut Facts, x: Value, n: Value) -> Option<()> {
        let atom = Poly::exact(b, x).as_atom()?;
        let end = self.ends.get(&atom).copied().filter(|&end| b.is_visible(end) && b.bounds(end).low >= 0)?;
        let (quotient, remainder) = (b.div(x, n), b.rem(x, n));
        let (Value::Temp(q), Value::Temp(r)) = (quotient, remainder) else { return None };
        if b.def(quotient) != Some(Expr::Binary(Binary::Div, x, n)) || r == atom || !self.seen.insert(q) {
            return None;
        }
        // `x` is below `end`, so `end` is not zero. If `end` is a product, its factors are not zero either.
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
