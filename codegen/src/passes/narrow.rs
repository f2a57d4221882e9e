//! The last touches: 64-bit arithmetic becomes 32-bit where its bounds allow, constant indices move into the
//! address, and each division that might trap gets a harmless divisor.

use crate::Options;
use crate::build::{Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Place, Stmt, Type, Unary, Value};

/// The most bytes that an instruction can add to an address.
const MOST_OFFSET: i64 = 1 << 22;

pub(super) fn run(b: &mut Builder, body: &[Stmt], options: &Options) -> Block {
    Narrow { b, optimise: options.optimise }.run(body)
}

struct Narrow<'a> {
    b: &'a mut Builder,
    optimise: bool,
}

impl Narrow<'_> {
    fn fits(&self, value: Value) -> bool {
        self.optimise && value.ty() == Type::U64 && self.b.bounds(value).fits(Type::U32)
    }

    fn low(&mut self, value: Value) -> Value {
        if value.ty() == Type::U64 { self.b.cast(value, Type::U32) } else { value }
    }

    /// `old` is the result before this pass, whose bounds are at least as tight as any that follow from `expr`.
    fn expr(&mut self, old: Value, expr: Expr) -> Value {
        use Binary::*;
        let narrow = match expr {
            Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..) | Expr::Select(..) => self.fits(old),
            Expr::Binary(Div | Rem | Min | Max | Eq | Ne | Lt | Le, x, y) => self.fits(x) && self.fits(y),
            _ => false,
        };
        let inner = if narrow { expr.map(|operand| self.low(operand)) } else { expr };
        let value = match inner {
            Expr::Binary(op @ (Div | Rem), x, y) if x.ty().is_int() => self.divide(op, x, y),
            _ => self.b.expr(inner),
        };
        self.b.name(value, old.temp().and_then(|old| self.b.kernel.temps[old.id as usize]));
        self.b.cast(value, old.ty())
    }

    /// Agrees with [`Binary::eval`] on every operand, since passes compute divisions whose result nobody uses.
    fn divide(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let (b, ty) = (&mut *self.b, x.ty());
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

    fn place(&mut self, old: Place) -> Place {
        let (base, elements) = self.b.split(old.index);
        let bytes = elements.saturating_mul(self.b.kernel.buffer(old.buffer).layout.size.into());
        let moves = self.optimise && base.known().is_none() && (1..MOST_OFFSET).contains(&bytes);
        let place = match moves && self.b.bounds(base).high < i64::MAX.into() {
            true => Place { index: base, offset: old.offset + bytes as u32, ..old },
            false => old,
        };
        let index = self.b.renamed(place.index);
        Place { index: if self.fits(place.index) { self.low(index) } else { index }, ..place }
    }
}

impl Rewrite for Narrow<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(old, expr) => {
                let expr = expr.map(|operand| self.b.renamed(operand));
                let value = self.expr(old.into(), expr);
                self.b.bind(old, value);
            }
            Op::For { label, index: old, start, end, step, ref body }
                if self.fits(start)
                    && self.b.bounds(end).high + self.b.bounds(step).high <= u32::MAX.into() =>
            {
                let [start, end, step] = [start, end, step].map(|value| {
                    let value = self.b.renamed(value);
                    self.low(value)
                });
                let (label, mark) = (self.b.relabel(label), self.b.mark());
                let index = self.b.index(start, end, step);
                self.b.bind(old, index.into());
                let wide = self.b.cast(index.into(), Type::U64);
                self.b.renames.values.insert(old, wide);
                self.stmts(body);
                let body = self.b.close(mark);
                self.b.at = stmt.at;
                self.b.push(Op::For { label, index, start, end, step, body });
            }
            ref op => match op.access() {
                Some((place, _)) => {
                    let (place, mut op) = (self.place(place), self.b.renamed_op(op));
                    op.place_mut().into_iter().for_each(|slot| *slot = place);
                    self.b.push(op);
                }
                None => self.copy(stmt),
            },
        }
    }
}
