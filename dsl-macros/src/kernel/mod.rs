//! `#[kernel]` and `kernel_fn!`: Rust in, Rust that records out.
//!
//! [`expand`] writes out users' macros and mutable iteration as plainer Rust. [`parse`] reads the user's syntax into small models, and [`generate`] writes the code for them. The macro sees no
//! types and resolves no names, so where the meaning depends on either, it writes code that lets rustc choose. A
//! refusal becomes a `compile_error!` in the place of the expression, so that the rest of the item is still checked.

mod expand;
mod generate;
mod parse;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

pub use generate::{closure, item};
pub use types::{Types, bare_name};

fn refuse(at: Span, message: &str) -> TokenStream {
    quote_spanned!(at=> ::core::compile_error!(#message))
}

/// A refusal that underlines all of `tokens`.
fn refuse_all(tokens: impl ToTokens, message: &str) -> TokenStream {
    let (start, end) = (tokens.to_token_stream().span(), last_span(tokens));
    let (name, text) = (quote_spanned!(start=> ::core::compile_error!), quote_spanned!(end=> (#message)));
    quote!(#name #text)
}

fn last_span(tokens: impl ToTokens) -> Span {
    tokens.into_token_stream().into_iter().last().map_or_else(Span::call_site, |token| token.span())
}
