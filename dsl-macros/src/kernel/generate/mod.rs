//! Generates the staged code: Rust that records IR when it runs.
//!
//! Staged types overload the arithmetic operators and have methods of the usual names, so much of a body
//! stays as it is. [`Stager`] rewrites what Rust cannot overload, such as literals, comparisons, casts,
//! indexing, patterns and control flow:
//!
//! ```text
//! (a[i] * 2.0).sqrt() < limit   =>   lt((a.__get(i) * lit(2.0)).sqrt(), limit)
//! ```
//!
//! The examples in these modules are simplified. They leave out the path `::pitchstone::__private` (`#p` in
//! the templates), most probes, and the `__` and the number in generated names.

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
mod inference;
mod items;
mod loans;
mod macros;
mod matching;
mod methods;
mod numbers;
mod place;
mod scope;
mod variants;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime};

pub use items::item;

use super::parse::peeled;
use super::parse::writes::WrittenNames;
use super::{Types, refuse};
use crate::paths::{generated, private};
use scope::Scope;

/// The state for staging one function, with the closures inside it.
struct Stager {
    types: Types,
    scope: Scope,
    /// The names that the function may write through.
    written_names: WrittenNames,
    /// The regions around the current point, innermost last, within the current function or closure.
    regions: Vec<Region>,
    /// Whether the syntax shows that the current point is unreachable.
    diverged: bool,
    /// How many fresh names have been made.
    names: u32,
    /// The name of the function, unless this is a `kernel_fn!`.
    function: Option<syn::Ident>,
    /// Whether the function mentions `f16` or `bf16`, so that a float literal may have one of those types.
    names_half: bool,
    /// The float literals that must be `f32` or `f64` even so, identified by their addresses in the syntax
    /// tree.
    wide_literals: Vec<*const Expr>,
    /// Whether a call at this point may be to a host function, which is then passed the host values of its
    /// arguments.
    may_call_host: bool,
    /// Whether this point is the receiver or an argument of a call, which can lend variables to a closure.
    is_in_call: bool,
    /// The arguments of the calls that are whole statements, identified by their addresses. A `&mut` among
    /// them ends before anything else happens, so it may point to an element of a `Mutable`.
    statement_arguments: Vec<*const Expr>,
    /// The loans that the calls around this point keep open.
    open_loans: Vec<loans::OpenLoan>,
}

/// A labelled block of generated code that holds one path: an arm, a loop's body, or the body of a function
/// or a labelled block. A jump records an edge to its target, and then breaks out of the innermost region,
/// since nothing more may be recorded on that path.
struct Region {
    label: Lifetime,
    target: Option<Target>,
}

/// A construct that `return`, `break` or `continue` can jump to.
struct Target {
    kind: TargetKind,
    user_label: Option<Lifetime>,
    /// The generated local that holds the construct's `Join` or `Loop`.
    handle: syn::Ident,
    /// The name of a local `macro_rules!` that lists the construct's state. The list is not known yet when a
    /// jump is staged, and hygiene makes the macro name the right variables even where they are shadowed.
    state: syn::Ident,
    /// Whether any `break` or `return` jumps to this target.
    left: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TargetKind {
    Function,
    Loop,
    Block,
}

impl Stager {
    fn new(types: Types, written_names: WrittenNames) -> Stager {
        Stager {
            types,
            scope: Scope::default(),
            written_names,
            regions: Vec::new(),
            diverged: false,
            names: 0,
            function: None,
            names_half: false,
            wide_literals: Vec::new(),
            may_call_host: false,
            is_in_call: false,
            statement_arguments: Vec::new(),
            open_loans: Vec::new(),
        }
    }

    /// Returns a new hygienic name, such as `__value3`.
    fn fresh(&mut self, stem: &str, at: Span) -> syn::Ident {
        self.names += 1;
        syn::Ident::new(&format!("__{stem}{}", self.names), generated(at))
    }

    fn fresh_label(&mut self, stem: &str, at: Span) -> Lifetime {
        Lifetime { apostrophe: generated(at), ident: self.fresh(stem, at) }
    }
}

/// Generates an expression that is the tag `AsStaged` if `place` holds a staged value, and otherwise
/// `AsHost`.
fn side_of(at: Span, place: &TokenStream) -> TokenStream {
    let p = private(generated(at));
    quote_spanned!(generated(at)=> (&&#p::probe(&#place)).__kind())
}

/// Expands `kernel_fn!(|..| ..)`.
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
    let mut stager = Stager::new(Types::default(), WrittenNames::in_body(expr));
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
