//! Arithmetic in PTX's four float formats, in every rounding mode. Values are passed as their bits.
//!
//! The host's arithmetic is used where it gives the exact result, and `rustc_apfloat` otherwise.

use half::{bf16, f16};
pub use rustc_apfloat::Round;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatFormat {
    F16,
    BF16,
    F32,
    F64,
}

/// A correctly rounded operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoundedOp {
    Add,
    Sub,
    Mul,
    MulAdd,
    Div,
    Reciprocal,
    Sqrt,
}

/// Evaluates `body` as the `rustc_apfloat` type for the format `real`, and returns the result's bits.
macro_rules! in_software {
    ($real:expr, $body:expr) => {
        in_software!($real, $body, F16 Half, BF16 BFloat, F32 Single, F64 Double)
    };
    ($real:expr, $body:expr, $($name:ident $ty:ty),*) => {
        match $real {
            $(FloatFormat::$name => {
                let result: $ty = $body;
                result.to_bits() as u64
            })*
        }
    };
}

/// Returns the step (-1, 0 or 1 ulp) that turns a result rounded to nearest into one rounded in the mode
/// `round`. `excess` is the rounded result minus the exact one.
fn correction(negative: bool, excess: f64, round: Round) -> i32 {
    let down = round == Round::TowardNegative || (round == Round::TowardZero && !negative);
    let up = round == Round::TowardPositive || (round == Round::TowardZero && negative);
    i32::from(up && excess < 0.0) - i32::from(down && excess > 0.0)
}

impl FloatFormat {
    pub fn bits(self) -> u32 {
        match self {
            FloatFormat::F16 | FloatFormat::BF16 => 16,
            FloatFormat::F32 => 32,
            FloatFormat::F64 => 64,
        }
    }

    /// Returns the mask of the sign bit.
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// Returns the canonical NaN that the hardware produces, which is also the mask of all bits but the sign.
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    /// Returns the bits of infinity, which are also the mask of the exponent.
    pub fn infinity(self) -> u64 {
        match self {
            FloatFormat::F16 => 0x7c00,
            FloatFormat::BF16 => 0x7f80,
            FloatFormat::F32 => 0x7f80_0000,
            FloatFormat::F64 => 0x7ff0 << 48,
        }
    }

    /// Converts `bits` to an `f64`, which is exact for every format.
    #[inline]
    pub fn widen(self, bits: u64) -> f64 {
        match self {
            FloatFormat::F16 => f16::from_bits(bits as u16).to_f64(),
            FloatFormat::BF16 => bf16::from_bits(bits as u16).to_f64(),
            FloatFormat::F32 => f32::from_bits(bits as u32).into(),
            FloatFormat::F64 => f64::from_bits(bits),
        }
    }

    /// Flushes a subnormal to a zero of the same sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// Replaces any NaN by the canonical one, except in `f64`, which keeps a NaN's payload.
    #[inline]
    fn canonical(self, bits: u64) -> u64 {
        if self != FloatFormat::F64 && bits & self.nan() > self.infinity() { self.nan() } else { bits }
    }

    #[inline]
    pub fn nearest(self, x: f64) -> u64 {
        self.narrow(x, Round::NearestTiesToEven)
    }

    /// Rounds `x` to this format.
    #[inline]
    pub fn narrow(self, x: f64, round: Round) -> u64 {
        let (single, nearest) = (x as f32, round == Round::NearestTiesToEven);
        self.canonical(match self {
            FloatFormat::F64 => x.to_bits(),
            FloatFormat::F32 if nearest => single.to_bits().into(),
            FloatFormat::F16 if nearest && f64::from(single) == x => f16::from_f32(single).to_bits().into(),
            FloatFormat::BF16 if nearest && f64::from(single) == x => bf16::from_f32(single).to_bits().into(),
            _ => in_software!(self, Double::from_bits(x.to_bits().into()).convert_r(round, &mut false).value),
        })
    }

    #[inline]
    pub fn of_int(self, x: i128, round: Round) -> u64 {
        match i32::try_from(x) {
            Ok(small) => self.narrow(small.into(), round),
            Err(_) => in_software!(self, Float::from_i128_r(x, round).value),
        }
    }

    /// Computes `op`, correctly rounded in the mode `round`.
    pub fn apply(self, op: RoundedOp, round: Round, operands: [u64; 3]) -> u64 {
        fn software<F: Float>(op: RoundedOp, round: Round, operands: [u64; 3]) -> F {
            let [a, b, c] = operands.map(|bits| F::from_bits((bits & u64::MAX >> (64 - F::BITS)).into()));
            match op {
                RoundedOp::Add => a.add_r(b, round).value,
                RoundedOp::Sub => a.sub_r(b, round).value,
                RoundedOp::Mul => a.mul_r(b, round).value,
                RoundedOp::MulAdd => a.mul_add_r(b, c, round).value,
                _ => a.div_r(b, round).value,
            }
        }
        let [a, b, c] = operands.map(|bits| self.widen(bits));
        match (self, op) {
            (_, RoundedOp::Reciprocal) => {
                self.apply(RoundedOp::Div, round, [self.nearest(1.0), operands[0], 0])
            }
            (FloatFormat::F64, RoundedOp::Sqrt) => directed_sqrt(a, round).to_bits(),
            // An inexact root is never so near a narrower float that `f64` would round to it, so rounding
            // twice is safe.
            (_, RoundedOp::Sqrt) => self.narrow(a.sqrt(), round),
            // CUDA's `expf` uses an FMA that rounds down, which makes this case worth a fast path.
            (FloatFormat::F32, RoundedOp::MulAdd)
                if round != Round::NearestTiesToEven && (a * b + c).is_normal() =>
            {
                directed_sum(a * b, c, round).to_bits().into()
            }
            _ => self.canonical(in_software!(self, software(op, round, operands))),
        }
    }
}

/// Computes an `f64` square root in any rounding mode.
fn directed_sqrt(x: f64, round: Round) -> f64 {
    // Scaling keeps the residual from underflowing.
    let (root, scale) = (x.sqrt(), if x < 1e-200 { 2f64.powi(200) } else { 1.0 });
    match correction(false, (root * scale).mul_add(root * scale, -x * scale * scale), round) {
        1 => root.next_up(),
        -1 => root.next_down(),
        _ => root,
    }
}

/// Computes `a + b` as an `f32`, in a directed rounding mode. The sum must be finite and nonzero.
fn directed_sum(a: f64, b: f64, round: Round) -> f32 {
    let sum = a + b;
    let lost = (a - (sum - (sum - a))) + (b - (sum - a));
    let near = sum as f32;
    match correction(sum < 0.0, (f64::from(near) - sum) - lost, round) {
        1 => near.next_up(),
        -1 => near.next_down(),
        _ => near,
    }
}
