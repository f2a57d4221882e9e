//! Rust's names and texts in C.

use std::collections::BTreeSet;
use std::fmt::Write;

/// The keywords of C and C++, and the lower-case macros and types that a header may meet.
const RESERVED: &str = "\
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return \
    co_yield compl complex concept const const_cast consteval constexpr constinit continue decltype default delete do \
    double dynamic_cast else enum errno explicit export extern false far float for friend goto i386 if inline int \
    linux long mutable namespace near new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast stderr \
    stdin stdout struct switch template this thread_local throw true try typedef typeid typename typeof union unix \
    unsigned using virtual void volatile while xor xor_eq";

pub fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The names of one scope.
#[derive(Clone, Default)]
pub struct Scope(BTreeSet<String>);

impl Scope {
    /// A name that is as like `wish` as C and the earlier names allow.
    pub fn fresh(&mut self, wish: &str) -> String {
        let wish = wish.strip_prefix("r#").unwrap_or(wish);
        let mut name: String =
            wish.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            name.insert(0, '_');
        }
        while RESERVED.split_whitespace().any(|word| word == name)
            || name.ends_with("_t")
            || self.0.contains(&name)
        {
            name.push('_');
        }
        self.0.insert(name.clone());
        name
    }
}

/// `text` as a string literal.
pub fn literal(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        let _ = match byte {
            // Two question marks could start a trigraph.
            b'"' | b'\\' | b'?' => write!(quoted, "\\{}", char::from(byte)),
            b' '..=b'~' => write!(quoted, "{}", char::from(byte)),
            _ => write!(quoted, "\\{byte:03o}"),
        };
    }
    quoted + "\""
}
