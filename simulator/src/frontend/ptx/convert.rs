//! Translates moves and conversions: `mov`, `cvt`, `cvta` and `isspacep`.

use super::float::FloatModifiers;
use super::form::{Form, Refusal, require};
use super::operand::elements;
use super::real::{FloatFormat, Round};
use super::syntax::{Operand, Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::{Reg, Space};

fn to_integral(x: f64, round: Round) -> f64 {
    match round {
        Round::TowardZero => x.trunc(),
        Round::TowardNegative => x.floor(),
        Round::TowardPositive => x.ceil(),
        _ => x.round_ties_even(),
    }
}

fn float_to_int(form: &mut Form, to: Type, from: FloatFormat) -> Refusal<Compute> {
    let round = form.rounding("i").ok_or("it needs `.rni`, `.rzi`, `.rmi` or `.rpi`")?;
    let flushes = form.take("ftz") && from == FloatFormat::F32;
    form.ignore(&["sat"]);
    let of_nan = if from == FloatFormat::F64 || to.bits == 64 { to.extend(1 << (to.bits - 1)) } else { 0 };
    Ok(Compute::scalar(move |[a, ..]| match from.widen(if flushes { from.flush(a) } else { a }) {
        x if x.is_nan() => of_nan,
        x => to.saturate(to_integral(x, round) as i128),
    }))
}

/// Builds the conversion of one float to another format. `.ftz` affects only an operand or result that is
/// `f32`.
fn float_to_float(
    form: &mut Form,
    to: FloatFormat,
    from: FloatFormat,
) -> Refusal<impl Fn(u64) -> u64 + use<>> {
    let (integral, round) = (form.rounding("i"), form.rounding(""));
    let widens = to == from || to.bits() > from.bits();
    require(integral.is_none() || to == from, "only a conversion to the same type rounds to an integer")?;
    let round = round.or((widens || to.bits() == from.bits()).then_some(Round::NearestTiesToEven));
    let (round, modifiers, finite) =
        (round.ok_or("it needs a rounding mode")?, FloatModifiers::take(form), form.take("satfinite"));
    let (mut reads, mut writes) = (modifiers, modifiers);
    reads.flushes &= from == FloatFormat::F32;
    writes.flushes &= to == FloatFormat::F32;
    Ok(move |a: u64| {
        let x = from.widen(reads.input(from, a));
        let bits = to.narrow(integral.map_or(x, |round| to_integral(x, round)), round);
        writes.output(to, bits - u64::from(finite && bits & to.nan() == to.infinity()))
    })
}

impl<'u> Translator<'_, 'u> {
    pub fn mov(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let (lanes, ty, [to, from]) = (form.vector(), form.ty(|ty| ty.bits != 8)?, form.exactly()?);
        if lanes > 1 {
            // Copy through fresh registers, since the source and the destination may overlap.
            let from = self.sources(elements(from, lanes)?, ty)?;
            let held: Vec<Reg> = from.iter().map(|_| self.code.register()).collect();
            held.iter().zip(from).for_each(|(&held, from)| self.code.copy(held, from));
            return elements(to, lanes)?.iter().zip(held).try_for_each(|(to, held)| {
                let to = self.target(to)?;
                self.code.copy(to, held);
                Ok(())
            });
        }
        let part = |count: usize| {
            require(
                ty.kind == TypeKind::Bits && [2, 4].contains(&count) && ty.bits >= 8 * count as u32,
                "it cannot split so",
            )?;
            Ok::<_, String>(Type { bits: ty.bits / count as u32, ..ty })
        };
        match (to, from) {
            (Operand::Vector(parts), _) => {
                let (part, whole) = (part(parts.len())?, self.source(from, ty)?);
                let targets =
                    parts.iter().map(|operand| self.target(operand)).collect::<Refusal<Vec<_>>>()?;
                require(!targets.contains(&whole), "a register cannot be a part of itself")?;
                for (i, to) in (0..).zip(targets) {
                    let (shift, mask) = (i * part.bits, part.mask());
                    self.code.compute(
                        Compute::simd(move |[a, ..]| a >> shift & mask).bitwise(),
                        to,
                        &[whole],
                    );
                }
            }
            (_, Operand::Vector(parts)) => {
                let part = part(parts.len())?;
                let (from, to, mask) = (self.sources(parts, part)?, self.target(to)?, part.mask());
                // With two parts, the other two operands are zero, so their shifts do not matter.
                let [b_at, c_at, d_at] = [1, 2, 3].map(|i| i * part.bits % 64);
                let pack = move |[a, b, c, d]: [u64; 4]| {
                    a & mask | (b & mask) << b_at | (c & mask) << c_at | (d & mask) << d_at
                };
                self.code.compute(Compute::simd(pack).bitwise(), to, &from);
            }
            _ => {
                let (from, to) = (self.source(from, ty)?, self.target(to)?);
                self.code.copy(to, from);
            }
        }
        Ok(())
    }

    /// Translates a `cvt` that rounds an `f32` to 10 fraction bits. `.rna` rounds ties away from zero.
    fn convert_to_tf32(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        const DROPPED: u32 = 0x1fff;
        let (bias, ties_to_even) = form.need(&[("rna", (0x1000, 0)), ("rn", (0xfff, 1)), ("rz", (0, 0))])?;
        let (from, finite, relu) =
            (form.ty(|ty| ty == Type::F32)?, form.take("satfinite"), form.take("relu"));
        let round = move |[a, ..]: [u64; 4]| {
            let (bits, x) = (a as u32, f32::from_bits(a as u32));
            let rounded = bits.wrapping_add(bias + (bits >> 13 & ties_to_even)) & !DROPPED;
            u64::from(match f32::from_bits(rounded) {
                _ if x.is_nan() => u32::MAX >> 1,
                _ if relu && x.is_sign_negative() => 0,
                y if y.is_infinite() && finite => rounded - (DROPPED + 1),
                _ => rounded,
            })
        };
        self.emit_pure(form, &[from], Compute::scalar(round))
    }

    pub fn convert(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        if form.take("pack") {
            return self.pack_integers(form);
        }
        if form.take("tf32") {
            return self.convert_to_tf32(form);
        }
        if let Some(fp8) = form.fp8() {
            return self.convert_fp8(form, fp8);
        }
        let (to, from) = (
            form.ty(|ty| ty != Type::PREDICATE)?,
            form.ty(|ty| ty.is_int() || matches!(ty.kind, TypeKind::Float(_)))?,
        );
        let f = match (to.kind, from.real()) {
            (TypeKind::Pair(real), Some(FloatFormat::F32)) => {
                let convert = float_to_float(form, real, FloatFormat::F32)?;
                return self.emit_pure(
                    form,
                    &[from, from],
                    Compute::scalar(move |[a, b, ..]| convert(a) << 16 | convert(b)),
                );
            }
            (TypeKind::Pair(_), _) => return Err("only two `.f32` make a pair".into()),
            (TypeKind::Float(real), Some(from)) => {
                let convert = float_to_float(form, real, from)?;
                Compute::scalar(move |[a, ..]| convert(a))
            }
            (TypeKind::Float(real), None) => {
                let (round, modifiers) =
                    (form.rounding("").ok_or("it needs a rounding mode")?, FloatModifiers::take(form));
                Compute::scalar(move |[a, ..]| modifiers.output(real, real.of_int(from.int(a), round)))
            }
            (_, Some(real)) => float_to_int(form, to, real)?,
            (_, None) if form.take("sat") => Compute::scalar(move |[a, ..]| to.saturate(from.int(a))),
            (_, None) => {
                // PTX extends the result again, to the width of the destination register.
                let (_, register) = self.sized_target(form.operands.first().ok_or("it has no operands")?)?;
                let kept = if to.is_signed() { u64::MAX >> (64 - register) } else { to.mask() };
                let narrower = if to.bits <= from.bits { to } else { from };
                Compute::extend(narrower.bits, narrower.is_signed(), kept)
            }
        };
        self.emit_pure(form, &[from], f)
    }

    pub fn convert_address(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let space = form.space().ok_or("it needs a state space")?;
        if form.name == "isspacep" {
            return self.emit_pure(
                form,
                &[Type::U64],
                Compute::scalar(move |[a, ..]| (Space::of(a) == space).into()),
            );
        }
        let (ty, window) = (form.int(&[64])?, space.window());
        let step = if form.take("to") { window.wrapping_neg() } else { window };
        let (to, from): (Reg, _) = self.signature(form, &[ty])?;
        match step {
            0 => self.code.copy(to, from[0]),
            _ => self.code.compute(Compute::simd(move |[a, ..]| a.wrapping_add(step)), to, &from),
        }
        Ok(())
    }
}
