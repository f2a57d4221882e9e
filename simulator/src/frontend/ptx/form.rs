//! One instruction while it is translated: its modifiers are taken one by one, and any left over refuse it.

use super::real::Round;
use super::syntax::{Operand, Type};

/// Why an instruction cannot be translated.
pub type Refusal<T = ()> = Result<T, String>;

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

    /// Takes the first modifier that `read` makes something of.
    pub fn take_if<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (at, value) = self.modifiers.iter().enumerate().find_map(|(at, word)| Some((at, read(word)?)))?;
        self.modifiers.remove(at);
        Some(value)
    }

    pub fn take(&mut self, modifier: &str) -> bool {
        self.choose(&[(modifier, ())]).is_some()
    }

    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take_if(|word| choices.iter().find(|(name, _)| *name == word).map(|&(_, value)| value))
    }

    /// As [`Form::choose`], where one of them must be there.
    pub fn need<T: Copy>(&mut self, choices: &[(&str, T)]) -> Refusal<T> {
        self.choose(choices).ok_or_else(|| {
            let names: Vec<String> = choices.iter().map(|(name, _)| format!(".{name}")).collect();
            format!("the simulator knows it only with {}", names.join(", "))
        })
    }

    /// Takes modifiers that make no difference here.
    pub fn ignore(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|word| !modifiers.contains(word));
    }

    /// The first type that has not been taken.
    pub fn peek_type(&self) -> Option<Type> {
        self.modifiers.iter().find_map(|word| Type::named(word))
    }

    /// Whether a modifier of this kind comes before every type that has not been taken.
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

    /// Takes a rounding mode, whose name ends in `suffix`.
    pub fn rounding(&mut self, suffix: &str) -> Option<Round> {
        self.take_if(|word| match word.strip_suffix(suffix)? {
            "rn" => Some(Round::NearestTiesToEven),
            "rz" => Some(Round::TowardZero),
            "rm" => Some(Round::TowardNegative),
            "rp" => Some(Round::TowardPositive),
            _ => None,
        })
    }

    /// Takes `.v2` or `.v4`, and gives the number of elements.
    pub fn vector(&mut self) -> usize {
        self.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1)
    }

    pub fn exactly<const N: usize>(&self) -> Refusal<&'i [Operand<'a>; N]> {
        self.operands.as_array().ok_or_else(|| format!("it takes {N} operands, not {}", self.operands.len()))
    }

    pub fn finish(self) -> Refusal {
        self.modifiers
            .first()
            .map_or(Ok(()), |word| Err(format!("the simulator does not know `.{word}` here")))
    }
}

pub fn require(holds: bool, why: &str) -> Refusal {
    if holds { Ok(()) } else { Err(why.into()) }
}
