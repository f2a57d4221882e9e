//! `#[kernel]` and `kernel_fn!`: Rust in, Rust that records out.
//!
//! The macro sees no types. It rewrites only what Rust cannot overload, and leaves calls alone. A refusal
//! becomes a `compile_error!` in the place of the expression, so that the rest of the item is still checked.

mod expr;
mod flow;
mod function;
mod items;
mod macros;
mod pattern;
mod place;
mod scope;
mod sugar;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime};

pub use items::item;
pub use types::{Types, bare_name};

use crate::paths::{generated, private};
use scope::Scope;

/// Stages one function, with the closures inside it.
struct Stager {
    types: Types,
    scope: Scope,
    /// The constructs around the current point that control can leave, within the current function or
    /// closure.
    regions: Vec<Region>,
    /// Whether control cannot reach the current point.
    diverged: bool,
    /// How many names have been made.
    names: u32,
}

/// A labelled block of generated code. Leaving the user's construct is an edge to its target, then a `break`
/// of the innermost such block, since nothing more must be recorded on that path.
struct Region {
    label: Lifetime,
    target: Option<Target>,
}

/// Where `return`, `break` or `continue` goes.
struct Target {
    kind: TargetKind,
    user_label: Option<Lifetime>,
    /// The local that holds its `Join` or `Loop`.
    handle: syn::Ident,
    /// The local macro that lists its state, and finds the right variables however they are shadowed later.
    state: syn::Ident,
    left: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TargetKind {
    Function,
    Loop,
    Block,
}

impl Stager {
    fn new(types: Types) -> Stager {
        Stager { types, scope: Scope::default(), regions: Vec::new(), diverged: false, names: 0 }
    }

    fn fresh(&mut self, stem: &str, at: Span) -> syn::Ident {
        self.names += 1;
        syn::Ident::new(&format!("__{stem}{}", self.names), generated(at))
    }
}

fn refuse(at: Span, message: &str) -> TokenStream {
    quote_spanned!(at=> ::core::compile_error!(#message))
}

/// The same, underlining all of `tokens`.
fn refuse_all(tokens: impl ToTokens, message: &str) -> TokenStream {
    let (start, end) = (tokens.to_token_stream().span(), last_span(tokens));
    let (name, text) = (quote_spanned!(start=> ::core::compile_error!), quote_spanned!(end=> (#message)));
    quote::quote!(#name #text)
}

fn last_span(tokens: impl ToTokens) -> Span {
    tokens.into_token_stream().into_iter().last().map_or_else(Span::call_site, |token| token.span())
}

/// The expression inside any brackets.
fn peeled(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => peeled(&inner.expr),
        Expr::Group(inner) => peeled(&inner.expr),
        other => other,
    }
}

/// `kernel_fn!(|..| ..)`.
pub fn closure(expr: &Expr) -> TokenStream {
    let Expr::Closure(closure) = peeled(expr) else {
        return refuse(
            expr.span(),
            "`kernel_fn!` takes a closure, as in `kernel_fn!(|xs: Pull<f32>| xs.push())`",
        );
    };
    let span = generated(closure.span());
    let (p, lints) = (private(span), function::allowed_lints(span));
    let staged = Stager::new(Types::default()).closure(closure, function::Parameters::Known);
    quote_spanned!(span=> {
        #[allow(unused_imports)]
        use #p::methods::*;
        #lints
        { #staged }
    })
}
