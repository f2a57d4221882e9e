//! The lexer, which splits PTX text into tokens.

use super::refuse;
use crate::Result;

/// A word, a string with its quotes, or one punctuation mark.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%.".contains(&byte)
}

/// Returns the length of the word that starts `rest`. An opcode includes its dotted modifiers, but a
/// directive ends at the next dot.
fn word(rest: &[u8]) -> usize {
    let decimal = rest[0].is_ascii_digit() && !rest.get(1).is_some_and(|b| b"xXfFdD".contains(b));
    let mut len = 1;
    loop {
        len += match &rest[len..] {
            [b':', b':', ..] => 2,
            [b'.', ..] if rest[0] == b'.' => return len,
            [b'+' | b'-', ..] if decimal && b"eE".contains(&rest[len - 1]) => 1,
            [byte, ..] if is_word(*byte) && *byte != b'%' => 1,
            _ => return len,
        };
    }
}

pub fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1u32);
    while let Some(next) = rest.chars().next() {
        let until = |from: usize, end: &str| rest[from..].find(end).map(|at| from + at + end.len());
        let (len, kept) = match rest.as_bytes() {
            [b'/', b'/', ..] => (until(2, "\n").unwrap_or(rest.len()), false),
            [b'/', b'*', ..] => (until(2, "*/").ok_or_else(|| refuse(line, "a comment has no end"))?, false),
            [b'"', ..] => (until(1, "\"").ok_or_else(|| refuse(line, "a string has no end"))?, true),
            [byte, ..] if byte.is_ascii_whitespace() => (1, false),
            [byte, ..] if is_word(*byte) => (word(rest.as_bytes()), true),
            [byte, ..] if byte.is_ascii_punctuation() => (1, true),
            _ => return Err(refuse(line, format!("{next:?} has no place in PTX"))),
        };
        let (text, after) = rest.split_at(len);
        if kept {
            tokens.push(Token { text, line });
        }
        (rest, line) =
            (after, line.saturating_add(text.bytes().filter(|&byte| byte == b'\n').count() as u32));
    }
    Ok(tokens)
}
