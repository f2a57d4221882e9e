//! 8-bit floats, and `cvt.pack`.

use half::f16;

use super::*;

/// What a byte stands for, by the definitions in "FP8 Formats for Deep Learning" (Micikevicius and others,
/// 2022).
fn value(mantissa_bits: u32, byte: u64) -> f64 {
    let (exponent, mantissa) = ((byte as i32 & 0x7f) >> mantissa_bits, byte as u32 % (1 << mantissa_bits));
    let (bias, fraction) =
        ((1 << (6 - mantissa_bits)) - 1, f64::from(mantissa) / f64::from(1 << mantissa_bits));
    let size = match (mantissa_bits, exponent, mantissa) {
        (2, 31, 0) => f64::INFINITY,
        (2, 31, _) | (3, 15, 7) => f64::NAN,
        (_, 0, _) => fraction * 2f64.powi(1 - bias),
        _ => (1.0 + fraction) * 2f64.powi(exponent - bias),
    };
    if byte & 0x80 == 0 { size } else { -size }
}

/// The finite byte that is nearest, and of two the even one.
fn nearest(mantissa_bits: u32, x: f64) -> u64 {
    let distance = |byte: u64| (value(mantissa_bits, byte) - x.abs().min(1e6)).abs();
    let finite = (0..0x80).filter(|&byte| value(mantissa_bits, byte).is_finite());
    let best = finite.min_by(|&a, &b| distance(a).total_cmp(&distance(b)).then((a % 2).cmp(&(b % 2))));
    if x.is_nan() { 0x7f } else { best.unwrap() | u64::from(x.is_sign_negative()) << 7 }
}

#[test]
fn narrow_numbers_are_packed_and_unpacked() {
    let mut cases = Cases::default();
    let half = |bits: u64| f16::from_bits(bits as u16).to_f64();
    let single = |bits: u64| f64::from(f32::from_bits(bits as u32));
    for (format, bits, relu) in [("e4m3x2", 3, ""), ("e5m2x2", 2, ""), ("e4m3x2", 3, ".relu")] {
        let trim = move |x: f64| if !relu.is_empty() && x <= 0.0 { 0.0 } else { x };
        let pair = move |high, low| Some(nearest(bits, trim(high)) << 8 | nearest(bits, trim(low)));
        let narrowing = format!("cvt.rn.satfinite{relu}.{format}");
        let code = Cases::asm("u16", "f32", &format!("{narrowing}.f32 %0, %1, %2"));
        cases.exact("f32", &code, move |[a, b, _]| pair(single(a), single(b)));
        let code = Cases::asm("u16", "u32", &format!("{narrowing}.f16x2 %0, %1"));
        cases.exact("u32", &code, move |[a, ..]| pair(half(a >> 16), half(a)));
        let code = Cases::asm("u32", "u16", &format!("cvt.rn{relu}.f16x2.{format} %0, %1"));
        cases.expect_report("u16", &format!("return {code};"), move |[a, ..], got| {
            [(a >> 8, got >> 16), (a, got)].into_iter().all(|(byte, got)| match trim(value(bits, byte)) {
                x if x.is_nan() => half(got).is_nan(),
                x => half(got).to_bits() == x.to_bits(),
            })
        });
    }
    for (to, bits, least, most) in [
        ("u16", 16, 0, 65535),
        ("s16", 16, -32768, 32767),
        ("u8", 8, 0, 255),
        ("s4", 4, -8, 7),
        ("u2", 2, 0, 3),
    ] {
        let rest = if bits == 16 { " %0, %1, %2" } else { ".b32 %0, %1, %2, %3" };
        let code = Cases::asm("u32", "u32", &format!("cvt.pack.sat.{to}.s32{rest}"));
        let field = move |x: u64| (x as i32).clamp(least, most) as u64 % (1 << bits);
        cases.exact("u32", &code, move |[a, b, c]| {
            Some((c << (2 * bits) | field(a) << bits | field(b)) % (1 << 32))
        });
    }
    cases.check("packed");
}
