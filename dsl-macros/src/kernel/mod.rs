//! `#[kernel]` and `kernel_fn!`, which turn Rust into Rust that records IR when it runs.
//!
//! ```text
//! fn clip(x: f32) -> f32 {          fn clip(x: Exp<f32>) -> Exp<f32> {
//!     if x < 0.0 { 0.0 }       =>       let mut branch = Branch::new(lt(x, lit(0.0)), state);
//!     else { x }                        if branch.then() { branch.edge(lit(0.0), state) }
//! }                                     if branch.otherwise(state) { branch.edge(x, state) }
//!                                       branch.finish(state)
//!                                   }
//! ```
//!
//! - [`expand`] rewrites users' macros and mutable iteration as plainer Rust.
//! - [`parse`] analyses the user's syntax.
//! - [`types`] maps types and bounds to their staged forms.
//! - [`generate`] writes the output.
//!
//! The macro sees no types and resolves no names. Where the meaning depends on either, it writes code that
//! lets rustc choose, with the help of the library's `capture::staging`. Unsupported code is replaced by a
//! `compile_error!` in place, so that rustc still checks the rest of the item.

mod expand;
mod generate;
mod parse;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

pub use generate::{closure, item};
pub use types::{Types, bare_name};

/// Generates a `compile_error!` that points at `at`.
fn refuse(at: Span, message: &str) -> TokenStream {
    quote_spanned!(at=> ::core::compile_error!(#message))
}

/// Generates a `compile_error!` that underlines all of `tokens`. Stable Rust cannot join spans, so the
/// macro's name gets the first token's span and its argument gets the last's.
fn refuse_all(tokens: impl ToTokens, message: &str) -> TokenStream {
    let (start, end) = (tokens.to_token_stream().span(), last_span(tokens));
    let (name, text) = (quote_spanned!(start=> ::core::compile_error!), quote_spanned!(end=> (#message)));
    quote!(#name #text)
}

fn last_span(tokens: impl ToTokens) -> Span {
    tokens.into_token_stream().into_iter().last().map_or_else(Span::call_site, |token| token.span())
}
