//! Rust's naming convention, for the few choices that cannot be left to rustc.
//!
//! Code for the host and code for the kernel are written differently, so the macro must choose one before any name
//! is resolved: for the arguments of `Mode::Scale(f(n))`, for the subject of `match f(n) { Mode::Flat => .. }`, and
//! for `T::ZERO` against `T::zero` where neither is called. A wrong guess is always an error, never another result.

use proc_macro2::Ident;
use syn::Path;

pub fn is_capitalised(ident: &Ident) -> bool {
    ident.to_string().starts_with(char::is_uppercase)
}

/// Whether a name is in `CamelCase`, as a type or variant is and a constant is not.
pub fn is_camel(ident: &Ident) -> bool {
    is_capitalised(ident) && ident.to_string().contains(char::is_lowercase)
}

/// Whether a path looks like `Enum::Variant`.
pub fn is_variant(path: &Path) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    match (names.next(), names.next()) {
        (Some(last), Some(owner)) => {
            is_camel(owner) && (is_camel(last) || last.to_string().len() == 1 && is_capitalised(last))
        }
        _ => false,
    }
}
