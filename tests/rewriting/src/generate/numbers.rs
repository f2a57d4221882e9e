//! Generates the operators and methods of integers, `char` and `bool`. The tables hold templates, grouped by
//! result type; see [`template`](super::template).

use super::Generator;
use super::types::{INTEGERS, Type};

const INTEGER: &[&str] = &[
    "$T.$(min max wrapping_sub saturating_add)($T)",
    "$T.$(min max saturating_mul saturating_sub midpoint)($T)",
    "$T.$(overflowing_add overflowing_sub overflowing_mul)($T).0",
    "$T.$(rotate_left wrapping_shr unbounded_shl)($U32)",
    "($T $(<< >>) $U32)",
    "$~T.$(strict_add strict_mul strict_sub)($~T)",
    "$~T.$(strict_pow saturating_pow strict_shl)($~U32)",
    "$#T::$(from_be_bytes from_le_bytes)($T.$(to_le_bytes to_be_bytes)())",
    "$#T::$(max wrapping_mul)($T, $T)",
    "($T $(+ - * ^) &$T)",
    "(&$=T $(+ - * &) $T)",
    "(&{ $T } $(+ - |) &$T)",
    "(size_of::<$(u128 char Slot Shape Option<u32> Ordering)>() as $#T)",
    "($Suit as $#T)",
    "($Order as $#T)",
    "($Char as $#T)",
    "$T.$(checked_add checked_sub checked_mul checked_div checked_rem)($T).unwrap_or($T)",
    "$T.$(checked_shl checked_pow)($U32).unwrap_or_default()",
    "$#T::try_from($I64 - 2).unwrap_or($T)",
    "$#T::try_from($U128).map_or($T, $[T > T])",
];

const WORD: &[&str] = &[
    "$U32.carrying_mul($U32, $U32).$(0 1)",
    "$U8.carrying_mul_add($U8, $U8, $U8).1.$(count_ones leading_zeros)()",
    "$U128.$(count_ones leading_zeros trailing_zeros)()",
    "((($U32 as u128 * 0x1_0000_0001_0000_0001) * $U128 >> 64) as u32)",
    "u32::from_le_bytes([$U8, $U8, 0, 1])",
    "u32::from($Char)",
    "$U32.$(wrapping_add_signed saturating_add_signed)($I64 as i32 - 2)",
    "triangle($U32)",
];

const BYTE: &[&str] = &[
    "($U8 + b'Y').$(to_ascii_lowercase to_ascii_uppercase)()",
    "$U32.$(to_le_bytes to_be_bytes)()[$~Usize]",
    "($Char.len_utf8() as u8)",
];

pub(super) const CHAR: &[&str] = &[
    "($U8 as char)",
    "char::from($U8 * 16 + b'1')",
    "$Char.$(to_ascii_uppercase to_ascii_lowercase)()",
    "$Char.$(min max)($Char)",
    "char::from_u32($U32 * 0x6C00).unwrap_or($Char)",
    "char::from_digit($U32, 16).unwrap_or('é')",
];

pub(super) const FLAGGED: &[&str] = &[
    "$U32.$(overflowing_add overflowing_sub overflowing_mul overflowing_shl)($U32)",
    "$U32.$(carrying_add borrowing_sub)($U32, $Bool)",
];

const CONDITION: &[&str] = &[
    "$Char.$(is_ascii_digit is_ascii_lowercase is_ascii_alphabetic is_whitespace)()",
    "($U8 * 24).$(is_ascii_digit is_ascii_uppercase is_ascii_punctuation)()",
    "($Char $(== < >=) $Char)",
    "$T.$(overflowing_sub overflowing_mul)($T).1",
    "$T.$(eq lt ge)($!&$T)",
    "(&$=T $(== < >=) &$T)",
    "$U32.$(carrying_add borrowing_sub)($U32, $Bool).1",
    "$T.$(checked_sub checked_div)($T).is_some()",
    "u8::try_from($T * 100).is_ok()",
];

impl Generator {
    pub(super) fn arithmetic(&mut self, ty: Type) -> Option<String> {
        let name = ty.name();
        Some(match self.dice.below(20) {
            0 => format!("(!{})", self.expr(ty)),
            1 | 2 => {
                let from = if self.dice.chance(20) { Type::Bool } else { self.dice.pick(INTEGERS) };
                format!("({} as {name})", self.expr(from))
            }
            3 => {
                let operand = [
                    "!0x7F",
                    "{ !1 }",
                    "Mode::DOWN",
                    "Mode::flat",
                    "'a'",
                    "!0",
                    "{ let _ = 1; !2 }",
                    "Hearts",
                ];
                format!("({} as {name})", self.dice.pick(&operand))
            }
            4 => format!("({} {} ({} | 1))", self.expr(ty), self.dice.pick(&["/", "%"]), self.expr(ty)),
            5 if self.dice.chance(20) => format!("({} / {})", self.expr(ty), self.expr(ty)),
            5..12 => self.one_of(INTEGER, ty)?,
            12 | 13 if ty == Type::U32 => self.one_of(WORD, ty)?,
            12..15 if ty == Type::U8 => self.one_of(BYTE, ty)?,
            _ => self.one_of(&["($T $(+ - * ^ & |) $T)"], ty)?,
        })
    }

    pub(super) fn test_of_numbers(&mut self) -> Option<String> {
        let ty = self.dice.pick(INTEGERS);
        let templates = if self.dice.chance(30) { CONDITION } else { &["($T $(== != < <= > >=) $T)"] };
        self.one_of(templates, ty)
    }

    /// Generates an operator applied directly to a variable that holds a shared reference, with no `*`.
    pub(super) fn on_reference(&mut self, ty: Type) -> Option<String> {
        let mut found = self.usable(super::Right::Read);
        found.retain(|&at| self.variables[at].is_shared && self.variables[at].ty == ty);
        let name = self.variables[self.dice.pick_any(&found)?].name.clone();
        let (op, other) = (self.dice.pick(&["+", "-", "*", "^"]), self.expr(ty));
        Some(match self.dice.below(3) {
            0 => format!("({name} {op} {other})"),
            1 => format!("({other} {op} {name})"),
            _ => format!("({name} * {name} {op} {other})"),
        })
    }
}
