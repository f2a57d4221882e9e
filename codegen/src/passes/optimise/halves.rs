//! The `halves` pass: adds, subtracts and multiplies `f16` and `bf16` values with native instructions.
//!
//! The language records such arithmetic as a conversion to `f32`, the operation, and a conversion back:
//!
//! ```text
//! // before                 // after
//! %1: f32 = cast %x         %z: f16 = add %x, %y
//! %2: f32 = cast %y
//! %3: f32 = add %1, %2
//! %z: f16 = cast %3
//! ```
//!
//! `bf16` is rewritten only for targets that have its instructions. This module also has [`pack`], with which
//! later passes do two such operations in one instruction.
//!
//! # Soundness
//!
//! `f32` has at least twice the precision of either 16-bit type, plus two bits. For these operations,
//! rounding first to `f32` and then to 16 bits therefore gives the same bits as the native instruction, which
//! rounds once.

use crate::Target;
use crate::builder::{Builder, Rewrite};
use crate::ir::{self, Binary, Block, Expr, Op, Stmt, Type, Value};
use crate::passes::Context;

/// The depth to which an expression is packed. Operands may be shared, so the work could otherwise double at
/// each level.
const MOST_DEPTH: u32 = 6;

pub(in crate::passes) fn run(cx: &mut Context, body: Block) -> Block {
    if !ir::any(&body, &|op| matches!(op, Op::Let(to, _) if to.ty.is_half())) {
        return body;
    }
    Halves { b: &mut cx.b, target: cx.options.target }.run(&body)
}

struct Halves<'a> {
    b: &'a mut Builder,
    target: Target,
}

impl Halves<'_> {
    /// Returns the 16-bit value of type `ty` that equals the `F32` `wide`, if that is a widened value or an
    /// exactly representable constant.
    fn narrow(&self, wide: Value, ty: Type) -> Option<Value> {
        match (wide, self.b.def(wide)) {
            (Value::Const(x), _) => {
                Some(ir::cast(x, ty)).filter(|&half| ir::cast(half, Type::F32) == x).map(Value::Const)
            }
            (_, Some(Expr::Cast(half, _))) if half.ty() == ty => Some(half),
            _ => None,
        }
    }
}

impl Rewrite for Halves<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Op::Let(to, Expr::Cast(wide, ty)) = stmt.op
            && (ty == Type::F16 || ty == Type::BF16 && self.target.has(Target::BF16_ARITHMETIC))
            && let wide = self.b.renamed(wide)
            && let Some(Expr::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), x, y)) = self.b.def(wide)
            && let (Some(x), Some(y)) = (self.narrow(x, ty), self.narrow(y, ty))
        {
            let native = self.b.binary(op, x, y);
            return self.b.bind(to, native);
        }
        self.copy(stmt);
    }
}

/// Emits the `U32` that holds two 16-bit floats, with `low` in its low half.
///
/// If both come from the same operation, their operands are packed instead, and one two-wide instruction
/// computes both. If they were unpacked from one word, the result is that word.
pub(in crate::passes) fn pack(b: &mut Builder, low: Value, high: Value) -> Value {
    pack_within(b, low, high, MOST_DEPTH)
}

fn pack_within(b: &mut Builder, low: Value, high: Value, depth: u32) -> Value {
    let bits_of = |half| match b.def(half)? {
        Expr::Bitcast(bits, _) if let Expr::Cast(word, _) = b.def(bits)? => Some(word),
        _ => None,
    };
    if let (Some(word), Some(shifted)) = (bits_of(low), bits_of(high))
        && word.ty() == Type::U32
        && b.def(shifted) == Some(Expr::Binary(Binary::Shr, word, Value::u32(16)))
    {
        return word;
    }
    if let (Some(Expr::Binary(op, a, c)), Some(Expr::Binary(other, x, z))) = (b.def(low), b.def(high))
        && op == other
        && depth > 0
    {
        let (left, right) = (pack_within(b, a, x, depth - 1), pack_within(b, c, z, depth - 1));
        return b.expr(Expr::Packed(op, low.ty(), left, right));
    }
    if let (Some(Expr::Cast(x, ty)), Some(Expr::Cast(y, _))) = (b.def(low), b.def(high))
        && [x.ty(), y.ty()] == [Type::F32; 2]
        && ty.is_half()
    {
        return b.expr(Expr::NarrowPair(ty, x, y));
    }
    let (low, high) = (b.to_bits(low, Type::U32), b.to_bits(high, Type::U32));
    let high = b.binary(Binary::Shl, high, Value::u32(16));
    b.or(low, high)
}
