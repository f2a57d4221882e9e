//! Names and spans for generated code.
//!
//! Generated code refers to the library by an absolute path, under the name that the user's `Cargo.toml`
//! gives it:
//!
//! ```text
//! gpu = { package = "pitchstone", .. }   =>   ::gpu::__private::lit(1)
//! ```

use std::cell::RefCell;

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

/// Returns a span for generated code that points at the user's token. The span has mixed-site hygiene, so
/// generated locals cannot collide with the user's, and most lints skip the code.
///
/// A call that can panic needs the user's own span on its name and its parentheses instead. Otherwise
/// `#[track_caller]` reports the line of the `#[kernel]` attribute.
pub fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

const PACKAGE: &str = "pitchstone";

thread_local!(static LIBRARY: RefCell<String> = RefCell::new(PACKAGE.into()));

/// Reads the name that the user's `Cargo.toml` gives Pitchstone. Every macro calls this first, because an
/// editor expands the macros of many crates in one process. If the manifest does not say, as under another
/// build system, the name is `pitchstone`.
pub fn find_library() {
    LIBRARY.set(match crate_name(PACKAGE) {
        Ok(FoundCrate::Name(name)) => name,
        Ok(FoundCrate::Itself) | Err(_) => PACKAGE.into(),
    });
}

/// Returns the path of `__private`, the module that generated code calls. By convention it is held in a
/// variable `p`.
pub fn private(span: Span) -> TokenStream {
    let library = LIBRARY.with_borrow(|name| Ident::new(name, span));
    quote_spanned!(span=> ::#library::__private)
}

/// Returns the name of the staged type for a struct or an enum: `PointExp` for `Point`.
pub fn staged_name(name: &Ident) -> Ident {
    quote::format_ident!("{}Exp", name, span = name.span())
}

/// Returns the string that identifies a field at capture. Patterns and `derive(Element)` must agree on it.
pub fn field_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => syn::ext::IdentExt::unraw(name).to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// Returns the FNV-1a hash of a name, by which a call finds the staged version of a `#[kernel(host)]`
/// function. The library's `name_key` must compute the same hash.
pub fn name_key(name: &Ident) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
