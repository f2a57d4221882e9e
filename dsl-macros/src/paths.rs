//! Names and spans for generated code.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

/// A span that points at the user's token, but marks code as generated: its locals cannot meet the user's, and
/// lints leave it alone. A call that can panic needs the user's own span on its name and its brackets instead, or
/// `#[track_caller]` reports the line of `#[kernel]`.
pub fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

/// The module that generated code calls.
pub fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::pitchstone::__private)
}

/// The type that `derive(Element)` makes to stand for a struct at capture.
pub fn twin(name: &Ident) -> Ident {
    quote::format_ident!("{}Exp", name, span = name.span())
}
