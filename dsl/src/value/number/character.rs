//! The methods of `char`. The ASCII methods, which `char` shares with `u8`, are in `methods::ascii`.

use std::sync::LazyLock;

use pitchstone_codegen::ir::{self, CheckKind};

use super::int::like_std;
use super::operators::require;
use super::{Exp, cast, lit};
use crate::capture::recorder::{build, here};
use crate::value::enums::OptionExp;
use crate::value::select;

/// A Unicode property such as `is_alphabetic`, as the host's `std` defines it.
struct Property {
    holds: fn(char) -> bool,
    /// The code points at which the property changes, in ascending order. It is false before the first.
    changes: LazyLock<Vec<u32>>,
}

/// Defines a method for each of `char`'s Unicode properties, with a table that is built on first use.
macro_rules! properties {
    ($($name:ident)*) => {
        like_std! { char; $(fn $name(self) -> Exp<bool> {
            static PROPERTY: Property = Property { holds: char::$name, changes: LazyLock::new(|| changes(char::$name)) };
            self.has(&PROPERTY)
        })* }
    };
}

/// Returns the code points at which `holds` changes its result.
fn changes(holds: fn(char) -> bool) -> Vec<u32> {
    let mut changes = Vec::new();
    for c in char::MIN..=char::MAX {
        if holds(c) != (changes.len() % 2 == 1) {
            changes.push(c.into());
        }
    }
    changes
}

impl Exp<u32> {
    /// Returns whether this is a Unicode scalar value, and so a valid `char`.
    pub(super) fn is_char(self) -> Exp<bool> {
        self.below(lit(0xD800)) | lit(0xE000).at_most(self) & self.at_most(lit(char::MAX.into()))
    }
}

impl Exp<char> {
    properties!(is_alphabetic is_alphanumeric is_lowercase is_uppercase is_numeric);

    like_std! { char;
        fn is_control(self) -> Exp<bool> { self.is_between('\0', '\x1F') | self.is_between('\x7F', '\u{9F}') }
        fn is_whitespace(self) -> Exp<bool> {
            let alone = [' ', '\u{85}', '\u{A0}', '\u{1680}', '\u{202F}', '\u{205F}', '\u{3000}'].map(|c| (c, c));
            let ranges = [('\t', '\r'), ('\u{2000}', '\u{200A}'), ('\u{2028}', '\u{2029}')].into_iter().chain(alone);
            ranges.fold(lit(false), |any, (first, last)| any | self.is_between(first, last))
        }
        fn is_digit(self, radix: Exp<u32>) -> Exp<bool> { self.digit(radix).below(radix) }
        fn to_digit(self, radix: Exp<u32>) -> OptionExp<Exp<u32>> {
            let digit = self.digit(radix);
            OptionExp::when(digit.below(radix), digit)
        }
        fn len_utf8(self) -> Exp<usize> {
            ['\u{80}', '\u{800}', '\u{10000}'].into_iter().fold(lit(1), |len, first| len + cast(lit(first).at_most(self)))
        }
        fn len_utf16(self) -> Exp<usize> { lit(1) + cast(lit('\u{10000}').at_most(self)) }
    }

    /// Returns the `char` with this code point, or `None` if there is none, like [`char::from_u32`].
    pub fn from_u32(code: Exp<u32>) -> OptionExp<Exp<char>> {
        Exp::<char>::try_from(code).ok()
    }

    /// Returns the `char` for a digit in base `radix`, or `None` if `digit` is too large, like
    /// [`char::from_digit`]. Panics if `radix` exceeds 36.
    #[track_caller]
    pub fn from_digit(digit: Exp<u32>, radix: Exp<u32>) -> OptionExp<Exp<char>> {
        here();
        require(CheckKind::Domain, radix.at_most(lit(36)), "from_digit: radix is too high (maximum 36)");
        let code = digit + select(digit.below(lit(10)), lit('0'.into()), lit('a' as u32 - 10));
        OptionExp::when(digit.below(radix), Exp::new(code.word()))
    }

    fn is_between(self, first: char, last: char) -> Exp<bool> {
        (cast::<u32>(self) - lit(first.into())).at_most(lit(last as u32 - first as u32))
    }

    /// Returns the character's value as a digit, or a number of at least `radix` if it is not one. Panics
    /// unless `radix` is from 2 to 36.
    #[track_caller]
    fn digit(self, radix: Exp<u32>) -> Exp<u32> {
        here();
        let message = "to_digit: invalid radix -- radix must be in the range 2 to 36 inclusive";
        require(CheckKind::Domain, (radix - lit(2)).at_most(lit(34)), message);
        let letter = cast::<u32>(self.to_ascii_lowercase()) - lit('a' as u32 - 10);
        let other = select(self.is_ascii_alphabetic(), letter, lit(u32::MAX));
        select(self.is_ascii_digit(), cast::<u32>(self) - lit('0'.into()), other)
    }

    /// Returns whether the character has `property`. A branch-free binary search of a constant table counts
    /// the changes up to this code point, and an odd count means true.
    fn has(self, property: &Property) -> Exp<bool> {
        if let Some(known) = self.known() {
            return lit((property.holds)(known));
        }
        let mut table: Vec<_> = property.changes.iter().map(|&code| ir::Value::u32(code)).collect();
        table.resize((table.len() + 1).next_power_of_two(), ir::Value::u32(u32::MAX));
        let passed = (0..table.len().ilog2()).rev().fold(lit(0usize), |passed, level| {
            let next = passed + lit(1 << level);
            let last = (next - lit(1)).word();
            let change = Exp::<u32>::new(build(|builder| builder.pick(table.clone(), last)));
            select(change.at_most(cast(self)), next, passed)
        });
        !(passed & lit(1)).is_zero()
    }
}
