//! Rust's naming convention, for the few choices that cannot be left to rustc.
//!
//! The macro must choose before any name is resolved whether `Mode::Scale { by }` makes a variant or a struct, and
//! whether `T::ZERO` or `T::zero` is a constant or a function where neither is called. A wrong guess is always an error, never another result.

use proc_macro2::Ident;
use syn::Path;

pub fn is_capitalised(ident: &Ident) -> bool {
    ident.to_string().starts_with(char::is_uppercase)
}

/// Whether a name is in `CamelCase`, as a type or variant is and a constant is not.
pub fn is_camel(ident: &Ident) -> bool {
    is_capitalised(ident) && ident.to_string().contains(char::is_lowercase)
}

/// Whether the name before a path's last is capitalised, as that of an enum is and that of a module is not.
pub fn is_owned_by_type(path: &Path) -> bool {
    path.segments.iter().rev().nth(1).is_some_and(|owner| is_capitalised(&owner.ident))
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
