//! Tests of `char`, and of the ASCII methods of `u8`.

use super::*;

macro_rules! ascii {
    ($name:ident, $T:ident, $q:expr) => {
        mod $name {
            both! {
                pub fn all(x: $T) -> ([bool; 12], [$T; 4]) {
                    let (mut upper, mut lower) = (x, x);
                    upper.make_ascii_uppercase();
                    lower.make_ascii_lowercase();
                    let tests = [
                        x.is_ascii(), x.is_ascii_alphabetic(), x.is_ascii_uppercase(), x.is_ascii_lowercase(),
                        x.is_ascii_alphanumeric(), x.is_ascii_digit(), x.is_ascii_hexdigit(), x.is_ascii_punctuation(),
                        x.is_ascii_graphic(), x.is_ascii_whitespace(), $T::is_ascii_control(&x), x.eq_ignore_ascii_case(&$q),
                    ];
                    (tests, [x.to_ascii_uppercase(), x.to_ascii_lowercase(), upper, lower])
                }
            }

            pub use {device::all as on_device, host::all as on_host};
        }
    };
}

ascii!(of_bytes, u8, b'q');
ascii!(of_chars, char, 'q');

both! {
    pub fn properties(c: char) -> ([bool; 10], [usize; 2]) {
        let tests = [
            c.is_alphabetic(), c.is_alphanumeric(), c.is_lowercase(), c.is_uppercase(), c.is_numeric(), c.is_whitespace(),
            c.is_control(), c.is_digit(10), c.is_digit(c as u32 % 35 + 2), ('α'..='ω').contains(&c),
        ];
        (tests, [c.len_utf8(), c.len_utf16()])
    }

    pub fn conversions(c: char) -> (char, char, char, u8, i16, u64, bool) {
        const LAST: char = 'z';
        let next = if c < LAST { (c as u8 + 1) as char } else { 65 as char };
        (next, char::from(c as u8).max('5'), c.clamp('0', LAST), c as u8 - 'a' as u8, c as i16, u64::from(c), c == char::MAX)
    }
}

/// Returns every character below U+3100, where scripts are dense, and a sample of the rest.
fn characters() -> Vec<char> {
    ('\0'..'\u{3100}')
        .chain(('\u{3100}'..=char::MAX).step_by(211))
        .chain(['\u{FFFF}', '\u{10000}', char::MAX])
        .collect()
}

#[test]
fn ascii_methods_agree_with_rust() {
    agree(of_bytes::on_host, of_bytes::on_device, &(0..=255).collect::<Vec<u8>>());
    agree(of_chars::on_host, of_chars::on_device, &('\0'..'\u{200}').collect::<Vec<_>>());
}

#[test]
fn characters_have_their_properties_and_convert() {
    agree(host::properties, device::properties, &characters());
    agree(host::conversions, device::conversions, &characters());
}

#[test]
fn any_bits_from_the_device_are_a_valid_character() {
    let bytes = [0x41u32, 0xD800, 0x11_0000, u32::MAX].map(u32::to_le_bytes);
    let decoded = bytes.map(|bytes| pitchstone_dsl::element::decode::<char>(&bytes));
    assert_eq!(decoded, ['A', '\u{FFFD}', '\u{FFFD}', '\u{FFFD}']);
    assert!(<char as Element>::__bytes_mut(&mut ['a']).is_none());
}
