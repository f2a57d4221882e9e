//! Translates integer arithmetic. The bits of a register above the result's width are left unspecified.

use super::form::{Form, Refusal, require};
use super::syntax::Operand;
use super::syntax::{Type, TypeKind};
use super::translate::Translator;
use crate::lanes::Compute;
use crate::program::Reg;

/// Which part of a product an instruction keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Low,
    High,
    Wide,
}

const PARTS: [(&str, Part); 3] = [("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)];

fn product(ty: Type, part: Part, a: u64, b: u64) -> u64 {
    (ty.int(a).wrapping_mul(ty.int(b)) >> if part == Part::High { ty.bits } else { 0 }) as u64
}

impl<'u> Translator<'_, 'u> {
    pub fn integer(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        if form.name.starts_with("dp") {
            return self.dot_product(form);
        }
        let (ty, sets_carry) =
            (form.int(&[16, 32, 64])?, matches!(form.name, "add" | "sub" | "mad") && form.take("cc"));
        if sets_carry || form.name.ends_with('c') {
            let sets_carry = sets_carry || form.take("cc");
            return self.with_carry(form, ty, sets_carry);
        }
        let saturates =
            ty.is_signed() && ty.bits == 32 && matches!(form.name, "add" | "sub") && form.take("sat");
        let (mask, sign) = (ty.mask(), ty.sign());
        let (arity, f) = match form.name {
            "add" if saturates => (2, Compute::scalar(move |[a, b, ..]| ty.saturate(ty.int(a) + ty.int(b)))),
            "sub" if saturates => (2, Compute::scalar(move |[a, b, ..]| ty.saturate(ty.int(a) - ty.int(b)))),
            "add" => (2, Compute::simd(|[a, b, ..]| a.wrapping_add(b))),
            "sub" => (2, Compute::simd(|[a, b, ..]| a.wrapping_sub(b))),
            "neg" => (1, Compute::simd(|[a, ..]| a.wrapping_neg())),
            "abs" => (1, Compute::scalar(move |[a, ..]| ty.int(a).unsigned_abs() as u64)),
            "sad" => {
                (3, Compute::scalar(move |[a, b, c, _]| c.wrapping_add(ty.int(a).abs_diff(ty.int(b)) as u64)))
            }
            "min" | "max" => {
                let greatest = form.name == "max";
                let floor = if ty.is_signed() && form.take("relu") { sign } else { 0 };
                let choose = move |[a, b, ..]: [u64; 4]| {
                    let (a, b) = ((a & mask) ^ sign, (b & mask) ^ sign);
                    (if (a > b) == greatest { a } else { b }).max(floor) ^ sign
                };
                (2, Compute::simd(choose))
            }
            // PTX leaves the result of division by zero unspecified, so it gets a value that nobody would
            // rely on.
            "div" | "rem" => {
                let remainder = form.name == "rem";
                self.code.divides = !matches!(form.operands.last(), Some(Operand::Literal(_)));
                let divide = move |[a, b, ..]: [u64; 4]| match (ty.extend(a), ty.extend(b), ty.is_signed()) {
                    (_, 0, _) => u64::MAX,
                    (a, b, false) => {
                        if remainder {
                            a % b
                        } else {
                            a / b
                        }
                    }
                    (a, b, true) if remainder => (a as i64).wrapping_rem(b as i64) as u64,
                    (a, b, true) => (a as i64).wrapping_div(b as i64) as u64,
                };
                (2, Compute::scalar(divide))
            }
            _ => return self.multiply(form, ty),
        };
        self.emit_pure(form, &[ty; 3][..arity], f)
    }

    /// Translates `mul`, `mad` and their 24-bit forms. `mul` is `mad` with no third operand, which reads as
    /// zero.
    fn multiply(&mut self, form: &mut Form<'u, 'u>, ty: Type) -> Refusal {
        let part = form.need(&PARTS)?;
        require(part != Part::Wide || ty.bits < 64, "no register is wide enough for its result")?;
        let result = Type { bits: if part == Part::Wide { 2 * ty.bits } else { ty.bits }, ..ty };
        let saturates =
            form.name.starts_with("mad") && part == Part::High && ty.is_signed() && form.take("sat");
        let add = move |product: u64, c: u64| match saturates {
            true => ty.saturate(ty.int(product) + ty.int(c)),
            false => product.wrapping_add(c),
        };
        let f = match part {
            _ if form.name.ends_with("24") => {
                require(ty.bits == 32 && part != Part::Wide, "it has 32-bit operands and results")?;
                let (narrow, shift) = (Type { bits: 24, ..ty }, if part == Part::High { 16 } else { 0 });
                Compute::scalar(move |[a, b, c, _]| add(product(narrow, Part::Low, a, b) >> shift, c))
            }
            Part::High => Compute::scalar(move |[a, b, c, _]| add(product(ty, part, a, b), c)),
            Part::Low if ty.bits == 64 => Compute::simd(|[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c)),
            Part::Wide if ty.is_signed() => {
                let factor = move |x: u64| i64::from(ty.extend(x) as i32);
                Compute::simd(move |[a, b, c, _]| ((factor(a) * factor(b)) as u64).wrapping_add(c))
            }
            _ => {
                let mask = ty.mask() as u32;
                Compute::simd(move |[a, b, c, _]| {
                    (u64::from(a as u32 & mask) * u64::from(b as u32 & mask)).wrapping_add(c)
                })
            }
        };
        self.emit_pure(form, &[ty, ty, result][..if form.name.starts_with("mad") { 3 } else { 2 }], f)
    }

    /// Translates the forms that read or set the carry flag.
    ///
    /// The hardware subtracts by adding the complement, so after a subtraction the flag means "no borrow".
    /// Only code that mixes `subc` with `addc` can tell, as nvcc's 128-bit division does.
    fn with_carry(&mut self, form: &mut Form<'u, 'u>, ty: Type, sets_carry: bool) -> Refusal {
        let part = if form.name.starts_with("mad") { Some(form.need(&PARTS[..2])?) } else { None };
        let (subtracts, reads_carry) = (form.name.starts_with("sub"), form.name.ends_with('c'));
        let (to, mut from) = self.signature(form, &[ty; 3][..if part.is_some() { 3 } else { 2 }])?;
        from.resize(3, Reg::ZERO);
        from.push(if reads_carry { self.carry } else { self.code.constant(subtracts.into()) });
        let total = move |[a, b, c, carry]: [u64; 4]| {
            let (a, b) =
                part.map_or((a, if subtracts { !b } else { b }), |part| (product(ty, part, a, b), c));
            u128::from(a & ty.mask()) + u128::from(b & ty.mask()) + u128::from(carry & 1)
        };
        let result = self.code.value(Compute::scalar(move |operands| total(operands) as u64), &from);
        if sets_carry {
            let carry = Compute::scalar(move |operands| (total(operands) >> ty.bits) as u64 & 1);
            self.code.compute(carry, self.carry, &from);
        }
        self.code.copy(to, result);
        Ok(())
    }

    fn dot_product(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let (a_type, b_type) = (form.int(&[32])?, form.int(&[32])?);
        require(a_type.kind != TypeKind::Bits && b_type.kind != TypeKind::Bits, "its operands need a sign")?;
        let (terms, skipped) =
            if form.name == "dp4a" { (4, 0) } else { (2, form.need(&[("lo", 0), ("hi", 2)])?) };
        let (a_type, b_type) = (Type { bits: 32 / terms, ..a_type }, Type { bits: 8, ..b_type });
        let f = Compute::scalar(move |[a, b, c, _]| {
            let term = |i: u32| {
                a_type.extend(a >> (i * a_type.bits)).wrapping_mul(b_type.extend(b >> (8 * (i + skipped))))
            };
            (0..terms).map(term).fold(c, u64::wrapping_add)
        });
        self.emit_pure(form, &[Type::U32; 3], f)
    }
}
