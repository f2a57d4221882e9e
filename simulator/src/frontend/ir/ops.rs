//! The IR's scalar operations, as functions of whole rows.
//!
//! Registers hold the bits of a [`Scalar`]. The IR's own evaluator defines every operation, and most go
//! through it. The commonest are written out here so that they compile to SIMD instructions, and tests check
//! that they agree with the evaluator.

use pitchstone_codegen::ir::{self, AtomicOp, Binary, Scalar, Type, Unary};

use crate::lanes::Compute;
use crate::program::{Update, UpdateKind};

pub fn unary(op: Unary, ty: Type) -> Compute {
    let mask = ty.mask();
    match op {
        Unary::Not => Compute::simd(move |[a, ..]| !a & mask).bitwise(),
        Unary::CountOnes => Compute::simd(|[a, ..]| a.count_ones().into()),
        _ => Compute::scalar(move |[a, ..]| op.eval(Scalar::new(ty, a)).bits()),
    }
}

/// Computes a binary operation with the IR's own evaluator.
fn evaluate(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let second = if matches!(op, Binary::Shl | Binary::Shr) { Type::U32 } else { ty };
    op.eval(Scalar::new(ty, a), Scalar::new(second, b)).bits()
}

/// Returns the fast form of an integer operation, if it has one. Comparisons flip the sign bit, which maps
/// signed order to unsigned order.
fn on_integers(op: Binary, ty: Type) -> Option<Compute> {
    let (mask, count) = (ty.mask(), u64::from(ty.bits() - 1));
    let sign = u64::from(ty.is_signed()) << count;
    Some(match op {
        Binary::Add => Compute::simd(move |[a, b, ..]| a.wrapping_add(b) & mask),
        Binary::Sub => Compute::simd(move |[a, b, ..]| a.wrapping_sub(b) & mask),
        Binary::Mul => Compute::simd(move |[a, b, ..]| a.wrapping_mul(b) & mask),
        Binary::Div if sign == 0 => Compute::scalar(|[a, b, ..]| a.checked_div(b).unwrap_or(0)),
        Binary::Rem if sign == 0 => Compute::scalar(|[a, b, ..]| a.checked_rem(b).unwrap_or(0)),
        Binary::And => Compute::simd(move |[a, b, ..]| a & b & mask).bitwise(),
        Binary::Or => Compute::simd(move |[a, b, ..]| (a | b) & mask).bitwise(),
        Binary::Xor => Compute::simd(move |[a, b, ..]| (a ^ b) & mask).bitwise(),
        Binary::Shl => Compute::simd(move |[a, b, ..]| a.wrapping_shl((b & count) as u32) & mask).bitwise(),
        Binary::Shr => Compute::shift_right(mask, sign, count).bitwise(),
        Binary::Min => Compute::simd(move |[a, b, ..]| (a ^ sign).min(b ^ sign) ^ sign),
        Binary::Max => Compute::simd(move |[a, b, ..]| (a ^ sign).max(b ^ sign) ^ sign),
        Binary::Eq => Compute::simd(|[a, b, ..]| (a == b).into()),
        Binary::Ne => Compute::simd(|[a, b, ..]| (a != b).into()),
        Binary::Lt => Compute::simd(move |[a, b, ..]| (a ^ sign < b ^ sign).into()),
        Binary::Le => Compute::simd(move |[a, b, ..]| (a ^ sign <= b ^ sign).into()),
        _ => return None,
    })
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub fn binary(op: Binary, ty: Type) -> Compute {
    macro_rules! on_floats {
        ($read:expr) => {
            match op {
                Binary::Add => Some(Compute::simd(|[a, b, ..]| ($read(a) + $read(b)).to_bits().into())),
                Binary::Sub => Some(Compute::simd(|[a, b, ..]| ($read(a) - $read(b)).to_bits().into())),
                Binary::Mul => Some(Compute::simd(|[a, b, ..]| ($read(a) * $read(b)).to_bits().into())),
                Binary::Div => Some(Compute::simd(|[a, b, ..]| ($read(a) / $read(b)).to_bits().into())),
                Binary::Lt => Some(Compute::simd(|[a, b, ..]| ($read(a) < $read(b)).into())),
                Binary::Le => Some(Compute::simd(|[a, b, ..]| ($read(a) <= $read(b)).into())),
                _ => None,
            }
        };
    }
    let common = match ty {
        Type::F32 => on_floats!(single),
        Type::F64 => on_floats!(f64::from_bits),
        Type::F16 | Type::BF16 => None,
        _ => on_integers(op, ty),
    };
    common.unwrap_or_else(|| Compute::scalar(move |[a, b, ..]| evaluate(op, ty, a, b)))
}

pub fn mul_add(ty: Type) -> Compute {
    let double = f64::from_bits;
    match ty {
        Type::F32 => Compute::simd(|[a, b, c, _]| single(a).mul_add(single(b), single(c)).to_bits().into()),
        _ => Compute::simd(move |[a, b, c, _]| double(a).mul_add(double(b), double(c)).to_bits()),
    }
}

pub fn cast(from: Type, to: Type) -> Compute {
    if from.is_float() || to.is_float() {
        Compute::scalar(move |[a, ..]| ir::cast(Scalar::new(from, a), to).bits())
    } else {
        Compute::extend(from.bits(), from.is_signed(), to.mask())
    }
}

/// Returns the read-modify-write of an atomic, or `None` for a load or a store. A compare-exchange takes the
/// new value first and the expected value second.
pub fn update(op: AtomicOp, ty: Type) -> Option<Update> {
    let op = match op {
        AtomicOp::Load | AtomicOp::Store => return None,
        AtomicOp::Swap => return Some(Update::new(UpdateKind::Swap, |_, [new, _], _| new)),
        AtomicOp::CompareExchange(_) => {
            let exchange = |old, [new, expected]: [u64; 2], _| if old == expected { new } else { old };
            return Some(Update::new(UpdateKind::CompareAndSwap, exchange));
        }
        AtomicOp::Add if ty.is_int() => {
            return Some(Update::new(UpdateKind::Arithmetic, |old, [operand, _], _| {
                old.wrapping_add(operand)
            }));
        }
        AtomicOp::Add => Binary::Add,
        AtomicOp::Min => Binary::Min,
        AtomicOp::Max => Binary::Max,
        AtomicOp::And => Binary::And,
        AtomicOp::Or => Binary::Or,
        AtomicOp::Xor => Binary::Xor,
    };
    Some(Update::new(UpdateKind::Arithmetic, move |old, [operand, _], _| evaluate(op, ty, old, operand)))
}
