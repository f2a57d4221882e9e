//! How a tensor core rounds a sum of products.
//!
//! The model is that of Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores". The hardware adds
//! several products and the running sum in one *step*:
//!
//! 1. Each product is exact and is not normalised, so its exponent is the sum of its factors' exponents.
//! 2. All terms are aligned to the greatest exponent among them, and truncated to a fixed number of fraction
//!    bits.
//! 3. The terms are added exactly.
//! 4. The total is truncated to an `f32`, or rounded to the nearest `f16`.

use half::{bf16, f16};

use crate::program::{Generation, MatrixFormat};

/// The exponent given to zero. It is so low that a zero never sets the alignment.
const OF_ZERO: i32 = -1 << 12;
/// The exponent given to infinities and NaNs. It is so high that any product with one can be recognised.
const NOT_FINITE: i32 = 1 << 16;

/// A factor or a running sum.
#[derive(Clone, Copy, Default)]
pub struct Number {
    pub value: f64,
    /// The unbiased exponent. A subnormal has the minimum exponent of its format.
    exponent: i32,
}

impl Number {
    /// Decodes the number in the low bits of `bits`.
    #[inline]
    pub fn decode(format: MatrixFormat, bits: u32) -> Number {
        let (value, least) = match format {
            MatrixFormat::F16 => (f16::from_bits(bits as u16).to_f32_const().into(), -14),
            MatrixFormat::BF16 => (bf16::from_bits(bits as u16).to_f32().into(), -126),
            MatrixFormat::TF32 => (f32::from_bits(bits & !0x1fff).into(), -126),
            MatrixFormat::F32 => (f32::from_bits(bits).into(), -126),
            MatrixFormat::S8 => ((bits as i8).into(), 0),
            MatrixFormat::U8 => ((bits as u8).into(), 0),
            MatrixFormat::S32 => ((bits as i32).into(), 0),
        };
        let exponent = match f64::to_bits(value) >> 52 & 0x7ff {
            0 => OF_ZERO,
            0x7ff => NOT_FINITE,
            biased => (biased as i32 - 1023).max(least),
        };
        Number { value, exponent }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Converts a step's total to `format`, which is `F16` or `F32`, and returns the bits.
fn rounded(total: f64, format: MatrixFormat) -> u32 {
    if format == MatrixFormat::F16 {
        return if total.is_nan() { 0x7fff } else { f16::from_f64_const(total).to_bits().into() };
    }
    let nearest = total as f32;
    let went_outwards = f64::from(nearest).abs() > total.abs() && total.abs() < power_of_two(128);
    if total.is_nan() { 0x7fff_ffff } else { nearest.to_bits() - u32::from(went_outwards) }
}

impl Generation {
    /// Computes `sum` plus the dot product of `a` and `b`, whose float format is `factors`, and returns the
    /// bits of the total in the format `result`.
    pub fn dot(
        self,
        factors: MatrixFormat,
        a: &[Number],
        b: &[Number],
        mut sum: Number,
        result: MatrixFormat,
    ) -> u32 {
        let (step_bytes, fraction_bits, least_exponent) = match self {
            Generation::Ampere => (16, 24, -132),
            Generation::Hopper => (32, 25, -133),
        };
        let (products, mut bits) = (step_bytes / factors.bytes(), 0);
        for (a, b) in a.chunks(products).zip(b.chunks(products)) {
            let exponents = a.iter().zip(b).map(|(a, b)| a.exponent + b.exponent);
            let exponent = exponents.fold(sum.exponent.max(least_exponent), i32::max);
            let terms = a.iter().zip(b).map(|(a, b)| a.value * b.value);
            let total = if exponent > NOT_FINITE / 2 {
                terms.fold(sum.value, |total, term| total + term)
            } else {
                let scale = power_of_two(fraction_bits - exponent);
                let units =
                    terms.fold((sum.value * scale) as i64, |units, term| units + (term * scale) as i64);
                units as f64 * power_of_two(exponent - fraction_bits)
            };
            bits = rounded(total, result);
            sum = Number::decode(result, bits);
        }
        bits
    }
}
