//! Generates literals, operands that may be references, and paths to the methods that `Exp` has through
//! `Deref`.
//!
//! ```text
//! 1.5                      =>   lit(1.5)
//! 1.5                      =>   inferred_float(1.5, 1.5)   // in a function that mentions `f16`
//! u32::checked_add(a, b)   =>   receiver::<u32, _>(a).checked_add(b)
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, ExprPath, Lit, UnOp};

use super::Stager;
use super::scope::LocalKind;
use crate::kernel::parse::library::{Signature, deref_method};
use crate::kernel::parse::place::Place;
use crate::kernel::parse::{literal, name, names_in, peeled};
use crate::kernel::types::bare_name;
use crate::paths::{generated, private};

/// Returns whether `code` mentions `f16` or `bf16`.
///
/// Only such code may use a float literal as a 16-bit float. Allowing that has a cost: rustc knows less about
/// the literal's type, and can no longer choose between a trait's implementations for `f32` and `i32`.
pub fn names_half(code: TokenStream) -> bool {
    names_in(code).iter().any(|name| name == "f16" || name == "bf16")
}

/// Returns the literals that alone determine the type of `expr`, or of a part of it.
fn deciding_literals(expr: &Expr) -> Vec<&Expr> {
    fn last(block: &syn::Block) -> Vec<&Expr> {
        match block.stmts.last() {
            Some(syn::Stmt::Expr(last, None)) => deciding_literals(last),
            _ => Vec::new(),
        }
    }
    match expr {
        _ if literal(expr).is_some() => vec![expr],
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Repeat(syn::ExprRepeat { expr, .. }) => {
            deciding_literals(expr)
        }
        Expr::Tuple(tuple) => tuple.elems.iter().flat_map(deciding_literals).collect(),
        Expr::Array(array) if array.elems.iter().all(|elem| literal(elem).is_some()) => {
            array.elems.iter().collect()
        }
        Expr::Block(block) => last(&block.block),
        Expr::If(syn::ExprIf { then_branch, else_branch: Some((_, otherwise)), .. }) => {
            let arms = [last(then_branch), deciding_literals(otherwise)];
            if arms.iter().any(Vec::is_empty) { Vec::new() } else { arms.concat() }
        }
        _ => Vec::new(),
    }
}

/// Generates `value` as the right operand of `left`, copied out of its reference if it is a borrowed number.
pub fn right_operand(at: Span, left: &TokenStream, value: &Ident) -> TokenStream {
    let p = private(generated(at));
    quote_spanned!(generated(at)=> (&&&#p::probe_pair(&#left, &#value)).__operand().of(#value))
}

impl Stager {
    /// Stages a literal number, `bool` or `char`, with or without a minus sign.
    pub(super) fn constant(&self, expr: &Expr) -> TokenStream {
        let (span, p) = (generated(expr.span()), private(generated(expr.span())));
        match literal(expr) {
            Some(Lit::Float(number))
                if self.names_half
                    && number.suffix().is_empty()
                    && !self.wide_literals.contains(&std::ptr::from_ref(expr)) =>
            {
                quote_spanned!(span=> #p::inferred_float(#expr, #expr))
            }
            _ => quote_spanned!(span=> #p::lit(#expr)),
        }
    }

    /// Notes that `expr` is the element of a new array, so that the float literals that determine its type
    /// stay `f32` or `f64`. rustc must know the element type at once, to resolve the array's methods.
    pub(super) fn note_element_literals(&mut self, expr: &Expr) {
        self.wide_literals.extend(deciding_literals(expr).into_iter().map(std::ptr::from_ref));
    }

    /// Returns whether `operand` may be a reference to a number, as far as its syntax and its declaration
    /// show.
    pub(super) fn may_be_borrowed_number(&self, operand: &Expr) -> bool {
        match peeled(operand) {
            Expr::Lit(_) | Expr::Binary(_) | Expr::Cast(_) => false,
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => false,
            Expr::Path(_) => name(operand)
                .and_then(|name| self.scope.find(name))
                .is_some_and(|local| local.kind != LocalKind::Host && !local.is_plain_operand),
            _ => true,
        }
    }

    /// Splits a path such as `u32::checked_add` into the number type, the method and its signature. Returns
    /// `None` unless `Exp` has the method through `Deref`.
    fn number_method<'a>(&self, path: &'a ExprPath) -> Option<(TokenStream, &'a Ident, Signature)> {
        let segments: Vec<_> = path.path.segments.iter().map(|segment| &segment.ident).collect();
        let (owner, method) = match (&path.qself, &segments[..]) {
            (None, [.., owner, method]) => (*owner, *method),
            (Some(qself), [method]) => (bare_name(&qself.ty)?, *method),
            _ => return None,
        };
        let owner = if owner == "Self" { bare_name(self.types.host_self.as_ref()?)? } else { owner };
        let signature = deref_method(method).filter(|_| self.types.is_number(owner))?;
        let written = match &path.qself {
            None if segments.len() > 2 => {
                let modules = path.path.segments.iter().take(segments.len() - 1);
                quote!(#(#modules)::*)
            }
            _ => owner.to_token_stream(),
        };
        Some((written, method, signature))
    }

    /// Returns whether the function being staged implements a trait's `method` for `number`. Inside it, the
    /// same name means the method of `std`, as in plain Rust. Calling the trait's method would recurse
    /// forever.
    fn implements(&self, method: &Ident, number: &TokenStream) -> bool {
        let own = self.types.host_self.as_ref().and_then(bare_name).filter(|own| self.types.is_number(own));
        self.function.as_ref() == Some(method)
            && own.is_some_and(|own| *own == number.to_string() || number.to_string() == "Self")
    }

    /// Generates a call of `method` on the first of `arguments`, which has the type `number`.
    fn call_on(&self, number: &TokenStream, method: &Ident, arguments: &[TokenStream]) -> TokenStream {
        let (span, p) = (generated(method.span()), private(generated(method.span())));
        let (first, rest) = (&arguments[0], &arguments[1..]);
        let mut receiver = quote_spanned!(span=> #p::receiver::<#number, _>(#first));
        if self.implements(method, number) {
            receiver = quote_spanned!(span=> #receiver.__methods());
        }
        quote_spanned!(method.span()=> #receiver.#method(#(#rest),*))
    }

    /// Stages a call such as `u32::checked_add(a, b)` as `a.checked_add(b)`. Returns `None` for other calls.
    pub(super) fn number_call(&mut self, path: &ExprPath, call: &ExprCall) -> Option<TokenStream> {
        let (number, method, _) = self.number_method(path).filter(|_| !call.args.is_empty())?;
        let arguments = self.arguments(&call.args);
        Some(self.call_on(&number, method, &arguments))
    }

    /// Stages a path such as `u32::checked_add` as `|a: u32, b| a.checked_add(b)`. Returns `None` for other
    /// paths.
    pub(super) fn number_function(&self, path: &ExprPath) -> Option<TokenStream> {
        let (number, method, Signature { arguments, borrows }) = self.number_method(path)?;
        let (span, p) = (generated(path.span()), private(generated(path.span())));
        let names: Vec<_> = (0..=arguments)
            .map(|n| format_ident!("__argument{n}", span = span).into_token_stream())
            .collect();
        let call = self.call_on(&number, method, &names);
        Some(match borrows {
            true => quote_spanned!(span=> (|#(#names: &#p::Exp<#number>),*| #call)),
            false => {
                let (first, rest) = (&names[0], &names[1..]);
                quote_spanned!(span=> (|#first: #p::Exp<#number> #(, #rest)*| #call))
            }
        })
    }

    /// Returns the receiver for a method call. Inside a number's implementation of a trait's `checked_add`,
    /// it redirects `self.checked_add(..)` to the library's method.
    pub(super) fn delegate(&self, call: &ExprMethodCall, receiver: TokenStream) -> TokenStream {
        let is_on_self = name(Place::of(&call.receiver).root).is_some_and(|root| root == "self");
        match is_on_self
            && deref_method(&call.method).is_some()
            && self.implements(&call.method, &quote!(Self))
        {
            true => quote_spanned!(generated(call.method.span())=> #receiver.__methods()),
            false => receiver,
        }
    }
}
