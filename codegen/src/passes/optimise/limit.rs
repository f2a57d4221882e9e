//! The `limit` pass: starts the version for *small* launches, by requiring lengths, widths and their products
//! to be below 2^31.
//!
//! The pass changes no statement. It traces each index and loop bound back to the launch constants that it is
//! made from, and adds a bound on each to the version's assumptions. Interval analysis then shows that index
//! arithmetic cannot wrap and fits 32 bits, which `hoist_checks`, `addresses` and `narrow` depend on. In this
//! example it requires `%n` and `%cols` to be small, after which `simplify` can drop the `min`:
//!
//! ```text
//! // before                              // after
//! par thread %i < %n {                   par thread %i < %n {
//!   %1: u64 = div %i, %cols                %1: u64 = div %i, %cols
//!   %2: u64 = min %1, 1099511627776        store %1 to @out[%i]
//!   store %2 to @out[%i]                 }
//! }
//! ```
//!
//! # Soundness
//!
//! Any requirement is sound, since a launch that breaks one runs the general version. The risk is to speed. A
//! constant that is not a size, such as a seed that is multiplied into a hash, is often large, and limiting
//! it would send ordinary launches to the slower version. The rules below are heuristics for telling sizes
//! from such constants.

use rustc_hash::FxHashSet;

use crate::builder::{Bounds, Builder};
use crate::ir::{self, Binary, Block, Expr, Level, Op, Stmt, Temp, Type, Value};
use crate::passes::Context;

/// The greatest size in a small launch. It is 2^23 short of 2^31, so that adding a tile or a constant offset
/// still fits an `i32`.
pub(crate) const SMALL: u64 = (1 << 31) - (1 << 23);

/// The bounds on a signed offset or loop bound in a small launch.
const SIGNED: Bounds = Bounds { low: -(SMALL as i128), high: SMALL as i128, zeros: 0 };

/// Returns whether a version for small launches is worth having: whether it would save work in each item or
/// iteration, and not just once for each tile.
pub(in crate::passes) fn is_worthwhile(b: &Builder, body: &[Stmt]) -> bool {
    let varies = |value: Value| !b.is_launch_constant(value);
    let mut nested = false;
    ir::walk(body, &mut |stmt| {
        let is_long = |op: &Op| matches!(*op, Op::Par { len, .. } if b.bounds(len).high > SMALL.into());
        nested |= matches!(&stmt.op, Op::Par { level: Level::Warp | Level::Block, body, .. } if ir::any(body, &is_long));
    });
    nested
        || ir::any(body, &|op| match *op {
            Op::Check { .. } => true,
            Op::For { index, end, .. } => index.ty.size() == 8 && end.known().is_none(),
            Op::Let(to, Expr::Binary(Binary::Div | Binary::Rem, _, divisor)) => {
                to.ty == Type::U64 && varies(to.into()) && !divisor.known().is_some_and(u64::is_power_of_two)
            }
            Op::Let(to, Expr::Binary(Binary::Mul, _, Value::Temp(_))) => {
                to.ty == Type::U64 && varies(to.into())
            }
            _ => false,
        })
}

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    let mut limits = Limits { b: &mut cx.b, seen: FxHashSet::default(), counted: FxHashSet::default() };
    for buffer in (0..limits.b.kernel.buffers.len() as u32).map(ir::BufferId) {
        limits.b.len_of(buffer).into_iter().for_each(|len| limits.visit(len, Usage::Size));
    }
    ir::walk(&body, &mut |stmt| limits.stmt(&stmt.op));
    body
}

/// The part that a value plays in an index, which decides whether and how it is limited.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Usage {
    /// A term of a sum. In a signed type it may well be negative.
    Term,
    /// A length, a stride or a loop's bound.
    Size,
    /// A divisor, which is also required not to be zero.
    Divisor,
    /// Part of the dividend of a `%`. A product there may well be a hash, so it is not limited.
    Reduced,
}

struct Limits<'a> {
    b: &'a mut Builder,
    seen: FxHashSet<(Temp, Usage)>,
    /// The values that are computed from loop indices and launch constants alone, by arithmetic and casts.
    counted: FxHashSet<Temp>,
}

impl Limits<'_> {
    /// Limits the launch constants behind the indices, loop bounds and bounds checks of one operation.
    fn stmt(&mut self, op: &Op) {
        op.places().for_each(|(place, _)| self.visit(place.index, Usage::Term));
        match *op {
            Op::Par { index, len, .. } => {
                self.counted.insert(index);
                self.visit(len, Usage::Size);
            }
            Op::For { index, start, end, .. } => {
                self.counted.insert(index);
                let usage = if index.ty.is_signed() { Usage::Term } else { Usage::Size };
                [start, end].into_iter().for_each(|bound| self.visit(bound, usage));
            }
            Op::Check { ok, .. } => {
                for part in
                    self.b.parts(ok, Binary::Or).pop().map(|last| self.b.conjuncts(last)).unwrap_or_default()
                {
                    if let Some(Expr::Binary(Binary::Lt, index, len)) = self.b.def(part)
                        && self.is_counted(index)
                    {
                        [index, len].into_iter().for_each(|side| self.visit(side, Usage::Term));
                    }
                }
            }
            Op::Let(to, expr) if to.ty.is_int() && !self.b.is_launch_constant(to.into()) => {
                use Binary::{Add, Div, Mul, Rem, Sub};
                if matches!(expr, Expr::Binary(Add | Sub | Mul | Div | Rem, ..) | Expr::Cast(..))
                    && expr.operands().all(|operand| self.is_counted(operand))
                {
                    self.counted.insert(to);
                    // A quotient or remainder of an index is a row or a column, even if it never indexes
                    // memory.
                    if let Expr::Binary(Div | Rem, x, _) = expr
                        && !matches!(self.b.def(x), Some(Expr::Binary(Add | Sub | Mul, ..)))
                    {
                        self.visit(to.into(), Usage::Term);
                    }
                }
            }
            _ => {}
        }
    }

    fn is_counted(&self, value: Value) -> bool {
        self.b.is_launch_constant(value) || value.temp().is_some_and(|temp| self.counted.contains(&temp))
    }

    /// Limits the launch constants that `value` is computed from, and `value` itself if it is a launch
    /// constant and a size.
    fn visit(&mut self, value: Value, usage: Usage) {
        let Some(temp) = value.temp().filter(|&temp| temp.ty.is_int() && self.seen.insert((temp, usage)))
        else {
            return;
        };
        let (def, constant) = (self.b.def(value), self.b.is_launch_constant(value));
        let term = if usage == Usage::Reduced { usage } else { Usage::Term };
        let mut visit = |operand, usage| self.visit(operand, usage);
        match def {
            Some(Expr::Binary(Binary::Add | Binary::Sub, x, y) | Expr::Select(_, x, y)) => {
                [x, y].into_iter().for_each(|operand| visit(operand, term))
            }
            // `take(usize::MAX)` must not make a launch large, so only the minimum is limited, and not its
            // operands.
            Some(Expr::Binary(Binary::Min, ..)) if constant && usage != Usage::Term => {}
            Some(Expr::Binary(Binary::Min | Binary::Max, x, y)) => {
                [x, y].into_iter().for_each(|x| visit(x, term))
            }
            Some(Expr::Binary(Binary::Mul, ..)) if usage == Usage::Reduced => return,
            Some(Expr::Binary(Binary::Mul, x, y)) => {
                let usage = if usage == Usage::Divisor { usage } else { Usage::Size };
                [x, y].into_iter().for_each(|factor| visit(factor, usage))
            }
            Some(Expr::Binary(op @ (Binary::Div | Binary::Rem), x, n)) => {
                visit(x, if op == Binary::Rem { Usage::Reduced } else { term });
                visit(n, Usage::Divisor);
            }
            Some(Expr::Cast(x, _)) => visit(x, usage),
            Some(Expr::Unary(ir::Unary::Neg, x)) => visit(x, term),
            _ => {}
        }
        let is_size = match (usage, def) {
            (Usage::Size | Usage::Divisor, _) => true,
            // A sum or difference of small operands needs no limit of its own, and may legitimately be
            // negative.
            (_, Some(Expr::Binary(Binary::Add | Binary::Sub, ..) | Expr::Cast(..) | Expr::Select(..))) => {
                false
            }
            _ => temp.ty == Type::U64,
        };
        if constant && is_size && temp.ty.size() >= 4 {
            let low = (usage == Usage::Divisor).into();
            self.b.require_bounds(value, Bounds { low, high: SMALL.into(), zeros: 0 });
        } else if constant && usage == Usage::Term && temp.ty == Type::I64 {
            self.b.require_bounds(value, SIGNED);
        }
    }
}
