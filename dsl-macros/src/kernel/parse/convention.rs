//! Guesses what a path names from Rust's naming conventions, for the few choices that cannot be left to
//! rustc.
//!
//! ```text
//! Mode::Scale { by }   =>   a variant       shapes::Scale { by }   =>   a struct
//! T::ZERO              =>   a constant      T::zero                =>   a function
//! ```
//!
//! A wrong guess always causes an error, and never a different result.

use proc_macro2::Ident;
use syn::Path;

pub fn is_capitalised(ident: &Ident) -> bool {
    ident.to_string().starts_with(char::is_uppercase)
}

/// Returns whether a name is in `CamelCase`, as a type or a variant is and a constant is not.
pub fn is_camel(ident: &Ident) -> bool {
    is_capitalised(ident) && ident.to_string().contains(char::is_lowercase)
}

/// Returns whether the second-last segment of `path` is capitalised, as an enum is and a module is not.
pub fn is_owned_by_type(path: &Path) -> bool {
    path.segments.iter().rev().nth(1).is_some_and(|owner| is_capitalised(&owner.ident))
}

/// Returns whether `path` looks like `Enum::Variant`.
pub fn is_variant(path: &Path) -> bool {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    match (names.next(), names.next()) {
        (Some(last), Some(owner)) => {
            is_camel(owner) && (is_camel(last) || last.to_string().len() == 1 && is_capitalised(last))
        }
        _ => false,
    }
}
