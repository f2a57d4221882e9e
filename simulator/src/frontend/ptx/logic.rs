//! Translates logic, shifts and bit-field instructions. Shift counts clamp to the width, unlike Rust's.

use super::form::{Form, Refusal};
use super::syntax::{Literal, Operand, Type};
use super::translate::Translator;
use crate::lanes::Compute;

const U32: Type = Type::U32;

/// Returns a mask of the low `count` bits.
fn ones(count: u64) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// Takes `.clamp` or `.wrap`, and returns the function that limits a bit count accordingly.
fn count_mode(form: &mut Form) -> Refusal<impl Fn(u64) -> u64 + Copy + use<>> {
    let kept = form.need(&[("clamp", u32::MAX), ("wrap", 31)])?;
    Ok(move |count: u64| u64::from((count as u32 & kept).min(32)))
}

/// For each of `prmt`'s special modes, the equivalent generic selector for each value of the operand `c`.
const PERMUTE_MODES: [(&str, [u64; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

fn permute(a: u64, b: u64, selector: u64) -> u64 {
    let bytes = (b << 32 | u64::from(a as u32)).to_le_bytes();
    let pick = |i: usize| {
        let (byte, sign_only) = (bytes[(selector >> (4 * i)) as usize & 7], selector >> (4 * i) & 8 != 0);
        if sign_only { (byte as i8 >> 7) as u8 } else { byte }
    };
    u32::from_le_bytes(std::array::from_fn(pick)).into()
}

/// Implements `fns`: returns the position of set bit number `offset`, counting up from `base`, or down if
/// `offset` is negative.
fn find_nth_set(mask: u32, base: u32, offset: i32) -> u32 {
    let (base, nth) = (base % 32, offset.unsigned_abs().saturating_sub(1) as usize);
    let set = |bit: &u32| mask >> bit & 1 != 0;
    let found = match offset {
        0 => Some(base).filter(set),
        1.. => (base..32).filter(set).nth(nth),
        _ => (0..=base).rev().filter(set).nth(nth),
    };
    found.unwrap_or(u32::MAX)
}

impl<'u> Translator<'_, 'u> {
    pub fn logic(&mut self, form: &mut Form<'u, 'u>) -> Refusal {
        let ty = match form.name {
            "and" | "or" | "xor" | "not" => {
                form.ty(|ty| ty == Type::PREDICATE || (ty.is_int() && ty.bits > 8))?
            }
            "cnot" | "shl" | "shr" => form.int(&[16, 32, 64])?,
            "popc" | "clz" | "brev" | "bfind" | "bfe" | "bfi" => form.int(&[32, 64])?,
            _ => form.int(&[32])?,
        };
        let (mask, bits) = (ty.mask(), u64::from(ty.bits));
        let (types, f): (&[Type], Compute) = match form.name {
            "and" => (&[ty, ty], Compute::simd(move |[a, b, ..]| a & b & mask)),
            "or" => (&[ty, ty], Compute::simd(move |[a, b, ..]| (a | b) & mask)),
            "xor" => (&[ty, ty], Compute::simd(move |[a, b, ..]| (a ^ b) & mask)),
            "not" => (&[ty], Compute::simd(move |[a, ..]| !a & mask)),
            "shl" => (&[ty, U32], Compute::simd(move |[a, n, ..]| a.unbounded_shl(n as u32) & mask)),
            "shr" => (&[ty, U32], Compute::shift_right(mask, ty.sign(), u32::MAX.into())),
            "shf" => {
                let (left, count) = (form.need(&[("l", true), ("r", false)])?, count_mode(form)?);
                let shift = move |[a, b, n, _]: [u64; 4]| {
                    (b << 32 | a & mask) >> (if left { 32 - count(n) } else { count(n) }) & mask
                };
                (&[U32; 3], Compute::simd(shift))
            }
            "lop3" => {
                let [.., Operand::Literal(Literal::Int(table))] = *form.operands else {
                    return Err("its table must be a number".into());
                };
                let lookup = move |[a, b, c, _]: [u64; 4]| {
                    let term = |row: u64, bit: u64, x: u64| if row & bit != 0 { x } else { !x };
                    let rows = (0..8).filter(|row| table >> row & 1 != 0);
                    rows.fold(0, |all, row| all | term(row, 4, a) & term(row, 2, b) & term(row, 1, c)) & mask
                };
                (&[U32; 4], Compute::scalar(lookup))
            }
            "prmt" => {
                let mode = form.choose(&PERMUTE_MODES);
                (
                    &[U32; 3],
                    Compute::scalar(move |[a, b, c, _]| permute(a, b, mode.map_or(c, |m| m[c as usize % 4]))),
                )
            }
            "brev" => (&[ty], Compute::scalar(move |[a, ..]| a.reverse_bits() >> (64 - bits))),
            "bfe" => {
                let extract = move |[a, start, len, _]: [u64; 4]| {
                    let (start, len) = (start & 0xff, len & 0xff);
                    let kept = ones(len.min(bits.saturating_sub(start)));
                    let negative =
                        ty.is_signed() && len != 0 && a >> (start + len - 1).min(bits - 1) & 1 != 0;
                    (a.unbounded_shr(start as u32) & kept | if negative { !kept } else { 0 }) & mask
                };
                (&[ty, U32, U32], Compute::scalar(extract))
            }
            "bfi" => {
                let insert = move |[a, b, start, len]: [u64; 4]| {
                    let field = ones(len & 0xff).unbounded_shl(start as u32 & 0xff);
                    (a.unbounded_shl(start as u32 & 0xff) & field | b & !field) & mask
                };
                (&[ty, ty, U32, U32], Compute::scalar(insert))
            }
            "szext" => {
                let count = count_mode(form)?;
                let extend = move |[a, n, ..]: [u64; 4]| match count(n) {
                    0 => 0,
                    bits => Type { bits: bits as u32, ..ty }.extend(a) & mask,
                };
                (&[ty, U32], Compute::scalar(extend))
            }
            _ => return self.count_bits(form, ty),
        };
        self.emit_pure(form, types, f.bitwise())
    }

    fn count_bits(&mut self, form: &mut Form<'u, 'u>, ty: Type) -> Refusal {
        let (mask, spare) = (ty.mask(), 64 - ty.bits);
        let (arity, f) = match form.name {
            "cnot" => (1, Compute::scalar(move |[a, ..]| (a & mask == 0).into())),
            "popc" => (1, Compute::simd(move |[a, ..]| (a & mask).count_ones().into())),
            "clz" => (1, Compute::scalar(move |[a, ..]| ((a & mask).leading_zeros() - spare).into())),
            "bfind" => {
                let as_shift = form.take("shiftamt");
                let find = move |[a, ..]: [u64; 4]| {
                    let highest = ((if a & ty.sign() != 0 { !a } else { a }) & mask).checked_ilog2();
                    highest.map_or(u32::MAX, |bit| if as_shift { ty.bits - 1 - bit } else { bit }).into()
                };
                (1, Compute::scalar(find))
            }
            "bmsk" => {
                let count = count_mode(form)?;
                (2, Compute::simd(move |[start, len, ..]| ((1 << count(len)) - 1) << count(start) & mask))
            }
            _ => (3, Compute::scalar(|[a, b, c, _]| find_nth_set(a as u32, b as u32, c as i32).into())),
        };
        self.emit_pure(form, &[ty; 3][..arity], f)
    }
}
