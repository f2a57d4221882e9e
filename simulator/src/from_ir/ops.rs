//! The IR's scalar operations on whole warps.
//!
//! All of them evaluate through the IR's own table. The common ones name their operation and type as constants,
//! which lets the compiler reduce that table to a vector instruction. Registers hold a [`Scalar`]'s bits.

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Scalar, Type, Unary};

use crate::lanes::Compute;
use crate::program::{Update, UpdateKind};

pub fn unary(op: Unary, ty: Type) -> Compute {
    match op {
        Unary::Not => Compute::wide(move |[a, ..]| !a & ty.mask()).bitwise(),
        _ => Compute::active(move |[a, ..]| op.eval(Scalar::new(ty, a)).bits()),
    }
}

#[inline(always)]
fn eval(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let second = if matches!(op, Binary::Shl | Binary::Shr) { Type::U32 } else { ty };
    op.eval(Scalar::new(ty, a), Scalar::new(second, b)).bits()
}

pub fn binary(op: Binary, ty: Type) -> Compute {
    let mask = ty.mask();
    macro_rules! common {
        ($($op:ident: $($ty:ident)*;)*) => {
            match (op, ty) {
                (Binary::And, _) => Compute::wide(move |[a, b, ..]| a & b & mask),
                (Binary::Or, _) => Compute::wide(move |[a, b, ..]| (a | b) & mask),
                (Binary::Xor, _) => Compute::wide(move |[a, b, ..]| (a ^ b) & mask),
                // With no bits above the type's, the widest unsigned type serves for the narrower ones.
                (Binary::Eq | Binary::Ne, _) if !ty.is_float() && ty != Type::U64 => return binary(op, Type::U64),
                (Binary::Lt | Binary::Le | Binary::Min | Binary::Max, Type::U8 | Type::U16 | Type::U32) => {
                    return binary(op, Type::U64);
                }
                $($((Binary::$op, Type::$ty) => Compute::wide(|[a, b, ..]| eval(Binary::$op, Type::$ty, a, b)),)*)*
                _ => Compute::active(move |[a, b, ..]| eval(op, ty, a, b)),
            }
        };
    }
    let f = common! {
        Add: U32 I32 U64 I64 F32 F64;
        Sub: U32 I32 U64 F32 F64;
        Mul: U32 I32 U64 F32 F64;
        Shl: U32 U64;
        Shr: U32 U64;
        Min: U64;
        Max: U64;
        Eq: U64;
        Ne: U64;
        Lt: I32 U64 F32;
        Le: I32 U64 F32;
    };
    let bitwise = matches!(op, Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr);
    if bitwise { f.bitwise() } else { f }
}

pub fn mul_add(ty: Type) -> Compute {
    #[inline(always)]
    fn eval(ty: Type, [a, b, c, _]: [u64; 4]) -> u64 {
        ir::mul_add(Scalar::new(ty, a), Scalar::new(ty, b), Scalar::new(ty, c)).bits()
    }
    match ty {
        Type::F32 => Compute::wide(|operands| eval(Type::F32, operands)),
        _ => Compute::wide(|operands| eval(Type::F64, operands)),
    }
}

pub fn cast(from: Type, to: Type) -> Compute {
    if from.is_float() || to.is_float() {
        Compute::active(move |[a, ..]| ir::cast(Scalar::new(from, a), to).bits())
    } else {
        Compute::extend(from.bits(), from.is_signed(), to.mask())
    }
}

/// The update of an atomic, or `None` for a load or a store. A comparand is the second operand.
pub fn update(op: AtomicOp, ty: Type) -> Option<Update> {
    let op = match op {
        AtomicOp::Load | AtomicOp::Store => return None,
        AtomicOp::Swap => return Some(Update::new(UpdateKind::Swap, |_, [new, _], _| new)),
        AtomicOp::CompareExchange(_) => {
            let exchange = |old, [new, expected]: [u64; 2], _| if old == expected { new } else { old };
            return Some(Update::new(UpdateKind::CompareAndSwap, exchange));
        }
        AtomicOp::Add => Binary::Add,
        AtomicOp::Min => Binary::Min,
        AtomicOp::Max => Binary::Max,
        AtomicOp::And => Binary::And,
        AtomicOp::Or => Binary::Or,
        AtomicOp::Xor => Binary::Xor,
    };
    Some(Update::new(UpdateKind::Arithmetic, move |old, [operand, _], _| eval(op, ty, old, operand)))
}
