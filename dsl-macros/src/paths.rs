//! Names and spans for generated code.

use std::cell::RefCell;

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

/// A span that points at the user's token, but marks code as generated: its locals cannot meet the user's, and
/// lints leave it alone. A call that can panic needs the user's own span on its name and its brackets instead, or
/// `#[track_caller]` reports the line of `#[kernel]`.
pub fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

const PACKAGE: &str = "pitchstone";

thread_local!(static LIBRARY: RefCell<String> = RefCell::new(PACKAGE.into()));

/// Reads what the user's `Cargo.toml` calls Pitchstone. Every macro starts with this, since an editor expands the
/// macros of many crates in one process. Where that file does not say, as under another build system, the usual
/// name is taken.
pub fn find_library() {
    LIBRARY.set(match crate_name(PACKAGE) {
        Ok(FoundCrate::Name(name)) => name,
        Ok(FoundCrate::Itself) | Err(_) => PACKAGE.into(),
    });
}

/// The module that generated code calls.
pub fn private(span: Span) -> TokenStream {
    let library = LIBRARY.with_borrow(|name| Ident::new(name, span));
    quote_spanned!(span=> ::#library::__private)
}

/// The type that `derive(Element)` makes to stand for a struct at capture.
pub fn twin(name: &Ident) -> Ident {
    quote::format_ident!("{}Exp", name, span = name.span())
}

/// The name by which a pattern and a twin agree on a field.
pub fn field_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => syn::ext::IdentExt::unraw(name).to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// The hash by which the twin of a `#[kernel(host)]` function is found. It is the library's `name_key`, FNV-1a.
pub fn name_key(name: &Ident) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
