//! The `narrow` pass: does 64-bit arithmetic in 32 bits wherever the result is the same, and replaces
//! division by a launch constant with a multiplication.
//!
//! A `usize` is 64 bits wide, but a GPU's registers have 32, so each 64-bit operation takes two or more
//! instructions. The pass narrows comparisons, divisions and loop counters whose operands fit 32 bits. Where
//! only the low half of a value is needed, it computes that half in 32 bits all the way down:
//!
//! ```text
//! // before                   // after
//! %i: u64 = cast %thread      %2: u32 = sub 255, %thread
//! %1: u64 = sub 255, %i       %4: u32 = cast %n
//! %2: u32 = cast %1           %3: bool = lt %thread, %4
//! %3: bool = lt %i, %n
//! ```
//!
//! See [`division`] for the multiplications.
//!
//! # Soundness
//!
//! The low half of a sum, difference, product or bitwise operation depends only on the low halves of its
//! operands. Any other operation is narrowed only if intervals show that both operands fit 32 bits. They may
//! also fit as signed numbers: the `u64` `i - 1` may be -1, and sign extension preserves the unsigned order.

use rustc_hash::FxHashMap;

use super::division;
use crate::analysis::affine::Poly;
use crate::builder::{Bounds, Builder, Rewrite};
use crate::ir::{Binary, Block, Expr, Op, Stmt, Temp, Type, Value};
use crate::passes::Context;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let multiplies = super::precompute::can_add_params(&cx.b.kernel);
    Narrow { b: &mut cx.b, multiplies, lows: FxHashMap::default() }.run(&body)
}

struct Narrow<'a> {
    b: &'a mut Builder,
    /// Whether to replace divisions, which needs space among the kernel's parameters for the reciprocals.
    multiplies: bool,
    /// The low half of each new value, where it has been computed.
    lows: FxHashMap<Temp, Value>,
}

impl Narrow<'_> {
    /// Returns whether an old 64-bit value equals its low half, zero-extended.
    fn fits(&self, old: Value) -> bool {
        old.ty().size() == 8 && self.b.bounds(old).fits(Type::U32)
    }

    /// Returns whether an old 64-bit value equals its low half, sign-extended.
    fn fits_signed(&self, old: Value) -> bool {
        self.b.bounds(old).fits(Type::I32) || {
            let (low, high) = Poly::modular(self.b, old).interval(self.b);
            Bounds { low, high, zeros: 0 }.fits(Type::I32)
        }
    }

    /// Emits the low half of a new integer as a `U32`, with 32-bit operations where possible.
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

    /// Emits the new value for `to = old`, narrowed if possible. It consults the bounds of the old operands,
    /// which are at least as tight as those of their copies.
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

    /// Returns a 32-bit type that can hold the counter of a loop over this old range, including its last step
    /// past the end.
    ///
    /// `I32` is preferred. Signed overflow is undefined in C, which lets nvcc strength-reduce an index that
    /// depends on the counter.
    fn counter_type(&self, [start, end, step]: [Value; 3]) -> Option<Type> {
        let past_end =
            Bounds { high: self.b.bounds(end).high + self.b.bounds(step).high, ..self.b.bounds(end) };
        let all = self.b.bounds(start).hull(past_end).hull(self.b.bounds(step));
        [Type::I32, Type::U32].into_iter().find(|&ty| all.fits(ty) && start.ty().size() >= 4)
    }

    /// Emits the low half of a new value, zero-extended back to its type.
    fn widened_low(&mut self, value: Value) -> Value {
        let low = self.low(value);
        self.b.cast(low, value.ty())
    }

    /// Emits `op` on the low halves of `sides`, read as the type `operands`. An integer result is cast to
    /// `result`, which decides whether the caller zero-extends or sign-extends it.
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
