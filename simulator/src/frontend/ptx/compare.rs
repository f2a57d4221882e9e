//! Translates comparisons and selections: `setp`, `set`, `selp` and `slct`.

use super::form::{Form, Refusal, require};
use super::real::FloatFormat;
use super::syntax::{Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::Reg;

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each comparison operator, with the set of outcomes for which it is true.
const ORDERED: [(&str, u8); 6] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
];
const UNSIGNED: [(&str, u8); 4] =
    [("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];

/// Takes the comparison operator from the modifiers, and returns the set of outcomes for which it is true.
fn outcomes(form: &mut Form, ty: Type) -> Refusal<u8> {
    let special = match ty.kind {
        TypeKind::Unsigned => form.choose(&UNSIGNED),
        TypeKind::Float(_) | TypeKind::Pair(_) => form.take_if(|word| match word {
            "num" => Some(LESS | EQUAL | GREATER),
            "nan" => Some(UNORDERED),
            _ => Some(ORDERED.iter().find(|(name, _)| Some(*name) == word.strip_suffix('u'))?.1 | UNORDERED),
        }),
        _ => None,
    };
    special.map_or_else(|| form.need(&ORDERED), Ok)
}

/// Returns 1 if comparing `a` with `b` has one of these `outcomes`, else 0.
#[inline(always)]
fn holds<T: PartialOrd>(outcomes: u8, a: T, b: T) -> u64 {
    let (less, equal, greater) = (a < b, a == b, a > b);
    let when = |outcome: u8, happened: bool| (outcomes & outcome != 0) & happened;
    (when(LESS, less)
        | when(EQUAL, equal)
        | when(GREATER, greater)
        | when(UNORDERED, !(less | equal | greater)))
    .into()
}

/// Builds a comparison of two values of `ty`. A `shift` of 16 selects the upper halves of packed pairs.
fn comparison(ty: Type, outcomes: u8, flushes: bool, shift: u32) -> Compute {
    match ty.real() {
        None => {
            let (spare, flip) = (64 - ty.bits, u64::from(!ty.is_signed()) << 63);
            Compute::simd(move |[a, b, ..]| {
                holds(outcomes, (a << spare ^ flip) as i64, (b << spare ^ flip) as i64)
            })
        }
        Some(FloatFormat::F32) if !flushes => Compute::simd(move |[a, b, ..]| {
            holds(outcomes, f32::from_bits(a as u32), f32::from_bits(b as u32))
        }),
        Some(real) => {
            let value =
                move |bits: u64| real.widen(if flushes { real.flush(bits >> shift) } else { bits >> shift });
            Compute::scalar(move |[a, b, ..]| holds(outcomes, value(a), value(b)))
        }
    }
}

impl<'u> Translator<'_, 'u> {
    pub fn compare(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let value = |ty: Type| ty.bits > 8;
        match form.name {
            "selp" => {
                let ty = form.ty(value)?;
                let (to, from) = self.signature(form, &[ty, ty, Type::PREDICATE])?;
                self.code.compute(Compute::select(), to, &[from[2], from[0], from[1]]);
            }
            "slct" => {
                let (ty, of) =
                    (form.ty(value)?, form.ty(|ty| ty == Type::F32 || (ty.is_signed() && ty.bits == 32))?);
                let (to, from) = self.signature(form, &[ty, ty, of])?;
                let test = self.code.value(comparison(of, GREATER | EQUAL, form.take("ftz"), 0), &[from[2]]);
                self.code.compute(Compute::select(), to, &[test, from[0], from[1]]);
            }
            "setp" => {
                let ty = form.ty(value)?;
                let to = self.targets(form.operands.first().ok_or("it has no operands")?)?;
                self.test(form, ty, to)?;
            }
            _ => {
                let (result, ty) = (form.ty(value)?, form.ty(value)?);
                let paired = matches!(ty.kind, TypeKind::Pair(_));
                require(paired || !matches!(result.kind, TypeKind::Pair(_)), "a pair needs two comparisons")?;
                let to = self.target(form.operands.first().ok_or("it has no operands")?)?;
                let tests = [self.code.register(), if paired { self.code.register() } else { Reg::SINK }];
                self.test(form, ty, tests)?;
                let truth = result
                    .real()
                    .map_or(if paired { 0xffff } else { result.mask() }, |real| real.nearest(1.0));
                let f =
                    Compute::scalar(move |[low, high, ..]| ((low & 1) * truth) | ((high & 1) * truth) << 16);
                self.code.compute(f, to, &tests[..1 + usize::from(paired)]);
            }
        }
        Ok(())
    }

    /// Emits a comparison into two predicates: the result and its negation, or for a packed pair, the results
    /// for its two halves.
    fn test(&mut self, form: &mut Form<'u, 'u>, ty: Type, to: [Reg; 2]) -> Refusal {
        let (outcomes, flushes) = (outcomes(form, ty)?, ty.real().is_some() && form.take("ftz"));
        let combine = form.choose(&[("and", 0b1000), ("or", 0b1110), ("xor", 0b0110)]);
        let (a, b, c) = match combine {
            Some(_) => form.exactly().map(|[_, a, b, c]| (a, b, Some(c)))?,
            None => form.exactly().map(|[_, a, b]| (a, b, None))?,
        };
        let from = [self.source(a, ty)?, self.source(b, ty)?];
        let first = comparison(ty, outcomes, flushes, 0);
        if (c.is_none(), to[1]) == (true, Reg::SINK) {
            self.code.compute(first, to[0], &from);
            return Ok(());
        }
        let second = match ty.kind {
            TypeKind::Pair(_) => comparison(ty, outcomes, flushes, 16),
            _ => comparison(ty, !outcomes, flushes, 0),
        };
        // Both results are computed before either is written, since a destination may also be the third
        // operand.
        let c = c.map_or(Ok(Reg::ZERO), |c| self.source(c, Type::PREDICATE))?;
        let results = [first, second].map(|f| {
            let (test, table) = (self.code.value(f, &from), combine.unwrap_or(0b1110u64));
            self.code.value(
                Compute::scalar(move |[t, c, ..]| table >> (2 * (t & 1) + (c & 1)) & 1).bitwise(),
                &[test, c],
            )
        });
        let guard = self.code.guard.map(|(reg, _)| reg);
        for i in if guard == Some(to[0]) { [1, 0] } else { [0, 1] } {
            self.code.copy(to[i], results[i]);
        }
        Ok(())
    }
}
