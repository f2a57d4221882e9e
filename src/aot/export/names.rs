//! Turns the user's names into C identifiers, and text into C string literals.

use std::collections::BTreeSet;
use std::fmt::Write;

use pitchstone_codegen::is_reserved_in_c;

/// Returns whether `name` may mean something else in a C project that includes the exported header.
fn is_reserved(name: &str) -> bool {
    is_reserved_in_c(name) || name.ends_with("_t") || ["assert", "complex"].contains(&name)
}

/// Returns whether `name` is a C identifier that starts with a letter.
pub fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The names that are taken in one C scope.
#[derive(Clone, Default)]
pub struct Scope(BTreeSet<String>);

impl Scope {
    /// Returns an unused identifier that is as close to `preferred` as C allows.
    pub fn fresh(&mut self, preferred: &str) -> String {
        let preferred = preferred.strip_prefix("r#").unwrap_or(preferred);
        let mut name: String =
            preferred.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            name.insert(0, '_');
        }
        while is_reserved(&name) || self.0.contains(&name) {
            name.push('_');
        }
        self.0.insert(name.clone());
        name
    }
}

/// Returns `text` as a C string literal.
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
