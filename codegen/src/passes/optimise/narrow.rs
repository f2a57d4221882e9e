//! Makes 64-bit arithmetic 32-bit wherever that gives the same bits, and divides by launch constants without a division.
//!
//! The low half of a sum or a product depends only on the low halves of its operands. So a value whose interval fits 32
//! bits, or of which only the low half is used, is computed in 32 bits all the way down. A comparison is narrowed if both
//! sides fit, as unsigned or as signed numbers: `i - 1` may be -1, and extending by the sign keeps the unsigned order.
//!
//! ```text
//! %row: u64 = div %i, %cols          %row: u32 = cast (shr (mul %i, %multiplier), %shift)
//! %ok = lt (add %row, -1), %rows     %ok = lt (add %row, -1), (cast %rows)
//! ```

use rustc_hash::FxHashMap;

use super::division;
use crate::analysis::affine::Poly;
use crate::builder::{Bounds, Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Temp, Type, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let multiplies = super::precompute::has_room(&cx.b.kernel);
    Narrow { b: &mut cx.b, multiplies, lows: FxHashMap::default() }.run(&body)
}

struct Narrow<'a> {
    b: &'a mut Builder,
    /// Whether there is room among the parameters for reciprocals.
    multiplies: bool,
    /// The low half of each new value for which it has been computed.
    lows: FxHashMap<Temp, Value>,
}

impl Narrow<'_> {
    fn fits(&self, old: Value) -> bool {
        old.ty().size() == 8 && self.b.bounds(old).fits(Type::U32)
    }

    /// Whether an old 64-bit value is its low half, extended by the sign.
    fn fits_signed(&self, old: Value) -> bool {
        self.b.bounds(old).fits(Type::I32) || {
            let (low, high) = Poly::modular(self.b, old).interval(self.b);
            Bounds { low, high, zeros: 0 }.fits(Type::I32)
        }
    }

    /// The low half of a new integer, as a `U32`.
    fn low(&mut self, value: Value) -> Value {
        use Binary::{Add, And, Mul, Or, Shl, Sub, Xor};
        let Some(temp) = value.temp().filter(|temp| temp.ty.size() == 8 && !self.b.is_launch_constant(value))
        else {
            return self.b.cast(value, Type::U32);
        };
        if let Some(&known) = self.lows.get(&temp).filter(|&&known| self.b.is_visible(known)) {
            return known;
        }
        let low = match self.b.def(value) {
            Some(Expr::Binary(op @ (Add | Sub | Mul | And | Or | Xor), x, y)) => {
                let (x, y) = (self.low(x), self.low(y));
                self.b.binary(op, x, y)
            }
            Some(Expr::Binary(Shl, x, count)) if count.known().is_some_and(|count| count < 32) => {
                let x = self.low(x);
                self.b.binary(Shl, x, count)
            }
            Some(Expr::Select(cond, x, y)) => {
                let (x, y) = (self.low(x), self.low(y));
                self.b.select(cond, x, y)
            }
            Some(Expr::Cast(x, _)) if x.ty().is_int() => self.low(x),
            _ => self.b.cast(value, Type::U32),
        };
        self.b.name(low, self.b.kernel.temps[temp.id as usize]);
        self.lows.insert(temp, low);
        low
    }

    /// The new value of the old `to`. The bounds of old values are at least as tight as those of their copies.
    fn define(&mut self, to: Temp, old: Expr) -> Value {
        use Binary::{Div, Max, Min, Rem, Shr};
        let new = old.map(|operand| self.b.renamed(operand));
        if self.b.is_launch_constant(to.into()) || !old.operands().all(|operand| !operand.ty().is_float()) {
            return self.b.expr(new);
        }
        let value = match (old, new) {
            (Expr::Binary(op @ (Div | Rem), old_x, _), Expr::Binary(_, x, divisor @ Value::Temp(_)))
                if self.multiplies && self.b.is_launch_constant(divisor) =>
            {
                let x = if self.fits(old_x) { self.widened_low(x) } else { x };
                division::divide(self.b, x, self.b.bounds(old_x), divisor)[usize::from(op == Rem)]
            }
            (Expr::Binary(op, old_x, old_y), Expr::Binary(_, x, y))
                if (op.is_comparison() || matches!(op, Div | Rem | Min | Max)) && x.ty().size() == 8 =>
            {
                let signed =
                    || !matches!(op, Div | Rem) && self.fits_signed(old_x) && self.fits_signed(old_y);
                match (self.fits(old_x) && self.fits(old_y), x.ty()) {
                    (true, _) => self.in_halves(op, [x, y], Type::U32, Type::U32),
                    (false, Type::U64) if signed() => self.in_halves(op, [x, y], Type::U32, Type::I32),
                    (false, _) if signed() => self.in_halves(op, [x, y], Type::I32, Type::I32),
                    (false, _) => self.b.expr(new),
                }
            }
            (Expr::Binary(Shr, old_x, Value::Const(count)), Expr::Binary(_, x, _))
                if self.fits(old_x) && count.bits() < 32 =>
            {
                let low = self.low(x);
                self.b.binary(Shr, low, Value::Const(count))
            }
            (Expr::Cast(_, ty), Expr::Cast(x, _)) if ty.is_int() && ty.size() < 8 && x.ty().size() == 8 => {
                self.low(x)
            }
            (Expr::Cast(old_x, ty), Expr::Cast(x, _)) if self.fits(old_x) => {
                let low = self.low(x);
                self.b.cast(low, ty)
            }
            (Expr::Lookup(table, ty, _), Expr::Lookup(.., index)) => {
                let index = self.low(index);
                self.b.expr(Expr::Lookup(table, ty, index))
            }
            _ => self.b.expr(new),
        };
        self.b.cast(value, to.ty)
    }

    /// The 32-bit type in which a loop over this old range can count. A signed one is better: C says that it cannot
    /// overflow, so nvcc turns an index that follows it into a pointer that steps.
    fn counter_type(&self, [start, end, step]: [Value; 3]) -> Option<Type> {
        let past_end =
            Bounds { high: self.b.bounds(end).high + self.b.bounds(step).high, ..self.b.bounds(end) };
        let all = self.b.bounds(start).hull(past_end).hull(self.b.bounds(step));
        [Type::I32, Type::U32].into_iter().find(|&ty| all.fits(ty) && start.ty().size() >= 4)
    }

    fn widened_low(&mut self, value: Value) -> Value {
        let low = self.low(value);
        self.b.cast(low, value.ty())
    }

    /// `op` on the low halves, read as `operands`. An integer result is then read as `result`, which says how it extends.
    fn in_halves(&mut self, op: Binary, sides: [Value; 2], operands: Type, result: Type) -> Value {
        let [x, y] = sides.map(|side| {
            let low = self.low(side);
            self.b.cast(low, operands)
        });
        let value = self.b.binary(op, x, y);
        if op.is_comparison() { value } else { self.b.cast(value, result) }
    }
}

impl Rewrite for Narrow<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.op {
            Op::Let(old, expr) => {
                let value = self.define(old, expr);
                self.b.bind(old, value);
            }
            Op::For { label, index: old, start, end, step, hint, ref body }
                if let Some(ty) = self.counter_type([start, end, step]) =>
            {
                let [start, end, step] = [start, end, step].map(|value| {
                    let value = self.b.renamed(value);
                    let low = self.low(value);
                    self.b.cast(low, ty)
                });
                let (label, mark) = (self.b.relabel(label), self.b.mark());
                let index = self.b.index(start, end, step);
                self.b.bind(old, index.into());
                let wide = self.b.cast(index.into(), old.ty);
                self.b.renames.values.insert(old, wide);
                self.stmts(body);
                let body = self.b.close(mark);
                self.b.at = stmt.at;
                self.b.push(Op::For { label, index, start, end, step, hint, body });
            }
            _ => self.copy(stmt),
        }
    }
}
