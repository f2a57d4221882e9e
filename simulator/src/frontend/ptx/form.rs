//! Decodes the modifiers of one instruction.
//!
//! An opcode such as `ld.global.v4.f32` is a name and a list of modifiers. The code that translates it
//! *takes* each modifier that it understands out of the [`Form`]. Any modifier left at the end refuses the
//! instruction, so none is ever ignored by accident.

use super::real::Round;
use super::syntax::{Operand, Type};

/// A result whose error says why an instruction cannot be translated.
pub type Refusal<T = ()> = Result<T, String>;

/// An instruction that is being translated: its name, its operands, and the modifiers that have not been
/// taken.
pub struct Form<'i, 'a> {
    pub name: &'i str,
    modifiers: Vec<&'i str>,
    pub operands: &'i [Operand<'a>],
}

impl<'i, 'a> Form<'i, 'a> {
    pub fn new(opcode: &'i str, operands: &'i [Operand<'a>]) -> Form<'i, 'a> {
        let mut parts = opcode.split('.');
        Form { name: parts.next().unwrap_or(opcode), modifiers: parts.collect(), operands }
    }

    /// Takes the first modifier for which `read` returns `Some`, and returns that value.
    pub fn take_if<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (at, value) = self.modifiers.iter().enumerate().find_map(|(at, word)| Some((at, read(word)?)))?;
        self.modifiers.remove(at);
        Some(value)
    }

    /// Takes `modifier`, and returns whether it was present.
    pub fn take(&mut self, modifier: &str) -> bool {
        self.choose(&[(modifier, ())]).is_some()
    }

    /// Takes the first modifier that is among `choices`, and returns its value.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_if(|word| choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value))
    }

    /// Takes the first modifier that is among `choices`, and fails if there is none.
    pub fn need<T: Copy>(&mut self, choices: &[(&str, T)]) -> Refusal<T> {
        self.choose(choices).ok_or_else(|| {
            let names: Vec<String> = choices.iter().map(|(name, _)| format!(".{name}")).collect();
            format!("the simulator knows it only with {}", names.join(", "))
        })
    }

    /// Takes modifiers that have no effect in the simulator.
    pub fn ignore(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|word| !modifiers.contains(word));
    }

    /// Returns the first remaining type, without taking it.
    pub fn peek_type(&self) -> Option<Type> {
        self.modifiers.iter().find_map(|word| Type::named(word))
    }

    /// Returns whether a modifier that satisfies `is_wanted` comes before every remaining type.
    pub fn precedes_types(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.modifiers.iter().take_while(|word| Type::named(word).is_none()).any(|word| is_wanted(word))
    }

    /// Takes the first type, which must be `allowed`.
    pub fn ty(&mut self, allowed: impl FnOnce(Type) -> bool) -> Refusal<Type> {
        let ty = self.take_if(Type::named).filter(|&ty| allowed(ty));
        ty.ok_or_else(|| "the simulator does not know it for this type".into())
    }

    /// Takes an integer type with one of these widths.
    pub fn int(&mut self, widths: &[u32]) -> Refusal<Type> {
        self.ty(|ty| ty.is_int() && widths.contains(&ty.bits))
    }

    /// Takes a rounding mode. `suffix` is `"i"` for the modes that round to an integer, such as `.rni`, else
    /// empty.
    pub fn rounding(&mut self, suffix: &str) -> Option<Round> {
        self.take_if(|word| match word.strip_suffix(suffix)? {
            "rn" => Some(Round::NearestTiesToEven),
            "rz" => Some(Round::TowardZero),
            "rm" => Some(Round::TowardNegative),
            "rp" => Some(Round::TowardPositive),
            _ => None,
        })
    }

    /// Takes `.v2` or `.v4`, and returns the number of elements, which is 1 without either.
    pub fn vector(&mut self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1)
    }

    /// Returns the operands, and fails unless there are exactly `N`.
    pub fn exactly<const N: usize>(&self) -> Refusal<&'i [Operand<'a>; N]> {
        self.operands.as_array().ok_or_else(|| format!("it takes {N} operands, not {}", self.operands.len()))
    }

    /// Fails if any modifier has not been taken.
    pub fn finish(self) -> Refusal {
        self.modifiers
            .first()
            .map_or(Ok(()), |word| Err(format!("the simulator does not know `.{word}` here")))
    }
}

pub fn require(holds: bool, why: &str) -> Refusal {
    if holds { Ok(()) } else { Err(why.into()) }
}
