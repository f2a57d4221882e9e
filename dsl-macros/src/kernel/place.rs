//! Places: what is indexed, called on, borrowed or assigned to.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprIndex};

use super::scope::Kind;
use super::{Stager, peeled, refuse};
use crate::paths::{generated, private};

/// What a chain of fields and indices starts from.
fn root(expr: &Expr) -> &Expr {
    match peeled(expr) {
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) => root(&index.expr),
        other => other,
    }
}

impl Stager {
    /// What kind of local an expression is, if it is one.
    pub(super) fn local_kind(&mut self, expr: &Expr) -> Option<Kind> {
        match peeled(expr) {
            Expr::Path(path) if path.qself.is_none() => self.scope.mention(path.path.get_ident()?),
            _ => None,
        }
    }

    /// A place that is only read, as it is: neither moved nor made a constant.
    pub(super) fn base(&mut self, expr: &Expr) -> TokenStream {
        match peeled(expr) {
            Expr::Path(path) => {
                self.local_kind(expr);
                self.host_path(path)
            }
            Expr::Field(syn::ExprField { base, member, dot_token, .. }) => {
                let base = self.base(base);
                quote!(#base #dot_token #member)
            }
            other => {
                let value = self.expr(other);
                quote_spanned!(generated(other.span())=> (#value))
            }
        }
    }

    /// What a method is called on. A host value becomes a constant, which nothing may change.
    pub(super) fn receiver(&mut self, expr: &Expr) -> TokenStream {
        let of_host = matches!(root(expr), Expr::Path(_))
            && matches!(self.local_kind(root(expr)), None | Some(Kind::Host));
        let (span, place) = (generated(expr.span()), self.base(expr));
        if !of_host || matches!(peeled(expr), Expr::Index(_)) {
            return place;
        }
        let p = private(span);
        quote_spanned!(span=> (*&match &#place { __place => (&&&#p::probe(__place)).__lifter().lift_place(__place) }))
    }

    fn index_of(&mut self, index: &Expr) -> TokenStream {
        match peeled(index) {
            Expr::Range(_) => {
                refuse(index.span(), "a kernel has no slices; use `skip` and `take` on a `Pull`")
            }
            _ => self.expr(index),
        }
    }

    /// `a[i]` as a value. The `*&` makes rustc refuse `a[i].bump()`, which would change a copy.
    pub(super) fn index(&mut self, ExprIndex { expr, index, bracket_token, .. }: &ExprIndex) -> TokenStream {
        let (at, array, index) = (bracket_token.span.open(), self.receiver(expr), self.index_of(index));
        let get = quote_spanned!(at=> .__get(#index));
        quote_spanned!(generated(at)=> (*&#array #get))
    }

    /// A place that changes. Its indices are evaluated into `before`, and `method` opens each element.
    fn place(&mut self, expr: &Expr, method: &str, before: &mut TokenStream) -> TokenStream {
        match peeled(expr) {
            Expr::Field(syn::ExprField { base, member, dot_token, .. }) => {
                let base = self.place(base, method, before);
                quote!(#base #dot_token #member)
            }
            Expr::Index(element) => {
                let (array, index, at) = self.element(element, method, before);
                let method = syn::Ident::new(method, at);
                let open = quote_spanned!(at=> .#method(#index));
                quote_spanned!(generated(at)=> (*#array #open))
            }
            deref @ Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), .. }) => {
                let place = self.unlifted(deref);
                quote_spanned!(generated(deref.span())=> (#place))
            }
            other => other.to_token_stream(),
        }
    }

    fn element(
        &mut self,
        element: &ExprIndex,
        method: &str,
        before: &mut TokenStream,
    ) -> (TokenStream, TokenStream, Span) {
        let at = element.bracket_token.span.open();
        let (array, index, name) = (
            self.place(&element.expr, method, before),
            self.index_of(&element.index),
            self.fresh("index", at),
        );
        // A borrow must outlive any block that could hold the index.
        if method == "__borrow" {
            return (array, index, at);
        }
        before.extend(quote_spanned!(generated(at)=> let #name = #index;));
        (array, name.into_token_stream(), at)
    }

    /// The error, if a change to this place would not do what it does in Rust.
    fn unchangeable(&mut self, place: &Expr) -> Option<TokenStream> {
        let root = root(place);
        let message = match (self.local_kind(root), root) {
            (_, Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), .. })) => return None,
            (Some(Kind::Mutable), Expr::Path(path))
                if self.scope.is_captured(&path.path.segments[0].ident) =>
            {
                "a closure in a kernel cannot change a variable that it captures, since it may run in many threads; \
                 return the value, use `fold` or `reduce`, or write to a `Mutable`"
            }
            (None | Some(Kind::Host), _) => {
                "a kernel can only change its own variables and `Mutable`s; copy this into a `let mut` first, or pass a `Mutable`"
            }
            _ => return None,
        };
        Some(refuse(root.span(), message))
    }

    /// `&mut place`.
    pub(super) fn borrow_mut(&mut self, at: Span, place: &Expr) -> TokenStream {
        if !matches!(root(place), Expr::Path(_) | Expr::Unary(_)) {
            let value = self.expr(place);
            return quote_spanned!(generated(at)=> &mut #value);
        }
        if let Some(error) = self.unchangeable(place) {
            return error;
        }
        let staged = self.place(place, "__borrow", &mut TokenStream::new());
        quote_spanned!(generated(at)=> &mut #staged)
    }

    /// `target = value`, or `target op= value`. The value comes first, then the indices, as in Rust.
    pub(super) fn assign(&mut self, target: &Expr, op: Option<&BinOp>, value: &Expr) -> TokenStream {
        let span = generated(target.span());
        let (value, name) = (self.expr(value), self.fresh("value", span));
        let assignment = self.assign_to(target, op, &name);
        quote_spanned!(span=> { let #name = #value; #assignment })
    }

    fn assign_to(&mut self, target: &Expr, op: Option<&BinOp>, value: &syn::Ident) -> TokenStream {
        let (span, mut before) = (generated(target.span()), TokenStream::new());
        let assignment = match (peeled(target), op) {
            (Expr::Infer(_), None) => TokenStream::new(),
            (Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }), None) => {
                let names: Vec<_> = elems.iter().map(|elem| self.fresh("part", elem.span())).collect();
                let parts: Vec<_> =
                    elems.iter().zip(&names).map(|(elem, name)| self.assign_to(elem, None, name)).collect();
                let pat = if let Expr::Tuple(_) = peeled(target) {
                    quote!((#(#names,)*))
                } else {
                    quote!([#(#names),*])
                };
                return quote_spanned!(span=> let #pat = #value; #(#parts)*);
            }
            _ if let Some(error) = self.unchangeable(target) => error,
            (Expr::Index(element), None) => {
                let (array, index, at) = self.element(element, "__slot", &mut before);
                let set = quote_spanned!(at=> .__set(#index, #value));
                quote_spanned!(span=> #array #set)
            }
            (_, op) => {
                let place = self.place(target, "__slot", &mut before);
                match op {
                    // These can panic, and a call gives that the line of its own tokens.
                    Some(BinOp::DivAssign(op)) => {
                        quote_spanned!(op.span()=> ::core::ops::DivAssign::div_assign(&mut #place, #value))
                    }
                    Some(BinOp::RemAssign(op)) => {
                        quote_spanned!(op.span()=> ::core::ops::RemAssign::rem_assign(&mut #place, #value))
                    }
                    Some(op) => quote_spanned!(span=> #place #op #value),
                    None => quote_spanned!(span=> #place = #value),
                }
            }
        };
        quote_spanned!(span=> #before #assignment;)
    }
}
