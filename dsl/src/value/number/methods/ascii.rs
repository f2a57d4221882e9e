//! The ASCII methods of `u8` and `char`.

use super::Methods;
use crate::value::number::{Exp, Prim, cast, convert, lit};
use crate::value::select;

/// A type with `std`'s ASCII methods: `u8` or `char`.
pub trait Ascii: Prim {}

impl Ascii for u8 {}
impl Ascii for char {}

impl<T: Ascii> Exp<T> {
    fn lies_in(self, first: u8, last: u8) -> Exp<bool> {
        (cast::<u32>(self) - lit(first.into())).at_most(lit((last - first).into()))
    }

    fn with_case_flipped_if(self, flip: Exp<bool>) -> Self {
        select(flip, convert((cast::<u32>(self) ^ lit(0x20)).words), self)
    }
}

impl<T: Ascii> Methods<T> {
    methods! { u8;
        fn is_ascii(x) -> Exp<bool> { x.lies_in(0, 0x7F) }
        fn is_ascii_uppercase(x) -> Exp<bool> { x.lies_in(b'A', b'Z') }
        fn is_ascii_lowercase(x) -> Exp<bool> { x.lies_in(b'a', b'z') }
        fn is_ascii_alphabetic(x) -> Exp<bool> { x.is_ascii_uppercase() | x.is_ascii_lowercase() }
        fn is_ascii_digit(x) -> Exp<bool> { x.lies_in(b'0', b'9') }
        fn is_ascii_alphanumeric(x) -> Exp<bool> { x.is_ascii_alphabetic() | x.is_ascii_digit() }
        fn is_ascii_hexdigit(x) -> Exp<bool> { x.is_ascii_digit() | x.lies_in(b'A', b'F') | x.lies_in(b'a', b'f') }
        fn is_ascii_graphic(x) -> Exp<bool> { x.lies_in(b'!', b'~') }
        fn is_ascii_punctuation(x) -> Exp<bool> { x.is_ascii_graphic() & !x.is_ascii_alphanumeric() }
        fn is_ascii_whitespace(x) -> Exp<bool> { x.lies_in(b' ', b' ') | x.lies_in(b'\t', b'\n') | x.lies_in(0x0C, b'\r') }
        fn is_ascii_control(x) -> Exp<bool> { x.lies_in(0, 0x1F) | x.lies_in(0x7F, 0x7F) }
        fn to_ascii_uppercase(x) -> Exp<T> { x.with_case_flipped_if(x.is_ascii_lowercase()) }
        fn to_ascii_lowercase(x) -> Exp<T> { x.with_case_flipped_if(x.is_ascii_uppercase()) }
        fn eq_ignore_ascii_case(x, y: &Exp<T>) -> Exp<bool> { x.to_ascii_lowercase().equals(y.to_ascii_lowercase()) }
    }

    /// Converts an ASCII letter to upper case in place, like [`u8::make_ascii_uppercase`].
    pub fn make_ascii_uppercase(&mut self) {
        *self = *self.to_ascii_uppercase();
    }

    /// Converts an ASCII letter to lower case in place, like [`u8::make_ascii_lowercase`].
    pub fn make_ascii_lowercase(&mut self) {
        *self = *self.to_ascii_lowercase();
    }
}
