//! Writes the code that records. It rewrites only what Rust cannot overload, and leaves most calls alone.

mod assign;
mod binding;
mod both_sides;
mod call;
mod conditions;
mod expr;
mod flow;
mod function;
mod host;
mod host_trait;
mod items;
mod loans;
mod macros;
mod matching;
mod numbers;
mod place;
mod scope;
mod variants;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime};

pub use items::item;

use super::parse::lending::Lent;
use super::parse::peeled;
use super::{Types, refuse};
use crate::paths::{generated, private};
use scope::Scope;

/// Stages one function, with the closures inside it.
struct Stager {
    types: Types,
    scope: Scope,
    lent: Lent,
    /// The constructs around the current point that control can leave, within the current function or
    /// closure.
    regions: Vec<Region>,
    /// Whether control cannot reach the current point.
    diverged: bool,
    /// How many names have been made.
    names: u32,
    /// The name of the function, unless this is a `kernel_fn!`.
    function: Option<syn::Ident>,
    /// Whether a float literal may be an `f16` or a `bf16`.
    names_half: bool,
    /// The float literals that may not, by their addresses.
    wide_literals: Vec<*const Expr>,
    /// Whether a call here may be of a host function, which is then given the known values of its arguments.
    may_call_host: bool,
    /// Whether this is the receiver or an argument of a call, which can then lend variables to a closure.
    is_in_call: bool,
    /// The loans that the calls around this point keep open.
    lendings: Vec<loans::Lending>,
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
    fn new(types: Types, lent: Lent) -> Stager {
        Stager {
            types,
            scope: Scope::default(),
            lent,
            regions: Vec::new(),
            diverged: false,
            names: 0,
            function: None,
            names_half: false,
            wide_literals: Vec::new(),
            may_call_host: false,
            is_in_call: false,
            lendings: Vec::new(),
        }
    }

    fn fresh(&mut self, stem: &str, at: Span) -> syn::Ident {
        self.names += 1;
        syn::Ident::new(&format!("__{stem}{}", self.names), generated(at))
    }

    fn fresh_label(&mut self, stem: &str, at: Span) -> Lifetime {
        Lifetime { apostrophe: generated(at), ident: self.fresh(stem, at) }
    }
}

/// `AsStaged` if the place holds a run-time value, and else `AsHost`.
fn kind_of(at: Span, place: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    quote_spanned!(generated(at)=> (&&#p::probe(&#place)).__kind())
}

/// `kernel_fn!(|..| ..)`.
pub fn closure(expr: &Expr) -> TokenStream {
    let (expr, uses) = super::expand::body(expr.clone(), &[]);
    let expr = &expr;
    let Expr::Closure(closure) = peeled(expr) else {
        return refuse(
            expr.span(),
            "`kernel_fn!` takes a closure, as in `kernel_fn!(|xs: Pull<f32>| xs.push())`",
        );
    };
    let span = generated(closure.span());
    let (p, lints) = (private(span), function::allowed_lints(span));
    let mut stager = Stager::new(Types::default(), Lent::in_body(expr));
    stager.names_half = numbers::names_half(expr.to_token_stream());
    let staged = stager.closure(closure, function::Parameters::Known);
    quote_spanned!(span=> {
            #[allow(unused_imports)]
            use #p::methods::*;
    #uses
    #lints
            { #staged }
        })
}
