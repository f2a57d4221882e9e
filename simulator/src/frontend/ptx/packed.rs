//! Translates conversions that pack several narrow numbers in one register: pairs of 8-bit floats, and
//! `cvt.pack`.

use rustc_apfloat::ieee::{Double, Float8E4M3FN, Float8E5M2};
use rustc_apfloat::{Float, FloatConvert};

use super::float::FloatModifiers;
use super::form::{Form, Refusal};
use super::real::FloatFormat;
use super::syntax::{Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;

const HALVES: Type = Type { kind: TypeKind::Pair(FloatFormat::F16), bits: 32 };

/// An 8-bit float format, and whether it is the result or the source of a `cvt`.
#[derive(Clone, Copy)]
pub struct Fp8 {
    widen: fn(u64) -> f64,
    narrow: fn(f64) -> u64,
    is_result: bool,
}

fn widen<F: Float + FloatConvert<Double>>(bits: u64) -> f64 {
    f64::from_bits(F::from_bits((bits & 0xff).into()).convert(&mut false).value.to_bits() as u64)
}

/// Rounds to the nearest 8-bit float, saturating at the largest finite value.
fn narrow<F: Float + FloatConvert<Double>>(x: f64) -> u64
where
    Double: FloatConvert<F>,
{
    const NAN: u64 = 0x7f;
    let largest = widen::<F>(F::largest().to_bits() as u64);
    let finite = Double::from_bits(x.clamp(-largest, largest).to_bits().into());
    if x.is_nan() { NAN } else { FloatConvert::<F>::convert(finite, &mut false).value.to_bits() as u64 }
}

impl Form<'_, '_> {
    /// Takes `.e4m3x2` or `.e5m2x2`.
    pub fn fp8(&mut self) -> Option<Fp8> {
        let is_result = self.precedes_types(|word| matches!(word, "e4m3x2" | "e5m2x2"));
        self.choose(&[
            ("e4m3x2", Fp8 { widen: widen::<Float8E4M3FN>, narrow: narrow::<Float8E4M3FN>, is_result }),
            ("e5m2x2", Fp8 { widen: widen::<Float8E5M2>, narrow: narrow::<Float8E5M2>, is_result }),
        ])
    }
}

impl<'u> Translator<'_, 'u> {
    pub fn convert_fp8(&mut self, form: &mut Form<'u, 'u>, fp8: Fp8) -> Refusal {
        let Fp8 { widen, narrow, is_result } = fp8;
        form.need(&[("rn", ())])?;
        let modifiers = FloatModifiers::rectifying(form.take("relu"));
        if !is_result {
            form.ty(|ty| ty == HALVES)?;
            let half = move |bits| modifiers.output(FloatFormat::F16, FloatFormat::F16.nearest(widen(bits)));
            let pair = Type { kind: TypeKind::Bits, bits: 16 };
            return self.emit_pure(
                form,
                &[pair],
                Compute::scalar(move |[a, ..]| half(a >> 8) << 16 | half(a)),
            );
        }
        form.need(&[("satfinite", ())])?;
        let byte = move |real: FloatFormat, bits| narrow(real.widen(modifiers.output(real, bits)));
        match form.ty(|ty| ty == HALVES || ty == Type::F32)? {
            HALVES => {
                let pack =
                    move |[a, ..]: [u64; 4]| byte(FloatFormat::F16, a >> 16) << 8 | byte(FloatFormat::F16, a);
                self.emit_pure(form, &[HALVES], Compute::scalar(pack))
            }
            from => {
                let pack =
                    move |[a, b, ..]: [u64; 4]| byte(FloatFormat::F32, a) << 8 | byte(FloatFormat::F32, b);
                self.emit_pure(form, &[from, from], Compute::scalar(pack))
            }
        }
    }

    /// Translates `cvt.pack`. The second source goes in the lowest bits and the first above it. For types
    /// narrower than 16 bits, a third source fills the rest.
    pub fn pack_integers(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        form.need(&[("sat", ())])?;
        let narrow = |word: &str| match word.split_at_checked(1)? {
            (sign @ ("u" | "s"), bits @ ("2" | "4" | "8" | "16")) => Some(Type {
                kind: if sign == "s" { TypeKind::Signed } else { TypeKind::Unsigned },
                bits: bits.parse().ok()?,
            }),
            _ => None,
        };
        let to = form.take_if(narrow).ok_or("it needs an integer type of 2 to 16 bits")?;
        let from = form.ty(|ty| ty.is_signed() && ty.bits == 32)?;
        let mut types = vec![from; 2];
        if to.bits < 16 {
            types.push(form.ty(|ty| ty.kind == TypeKind::Bits && ty.bits == 32)?);
        }
        let field = move |bits| to.saturate(from.int(bits)) & to.mask();
        let pack =
            move |[a, b, c, _]: [u64; 4]| ((c << to.bits | field(a)) << to.bits | field(b)) & from.mask();
        self.emit_pure(form, &types, Compute::scalar(pack))
    }
}
