//! Places: what is indexed, called on, borrowed or assigned to.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprIndex};

use super::scope::{Kind, Link, name};
use super::{Stager, peeled, refuse_all};
use crate::paths::{generated, private};

/// What a chain of fields and indices starts from.
fn root(expr: &Expr) -> &Expr {
    match peeled(expr) {
        Expr::Field(field) => root(&field.base),
        Expr::Index(index) => root(&index.expr),
        other => other,
    }
}

/// The same, through dereferences too.
fn owner(expr: &Expr) -> &Expr {
    match root(expr) {
        Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => owner(expr),
        other => other,
    }
}

fn has_index(expr: &Expr) -> bool {
    match peeled(expr) {
        Expr::Field(field) => has_index(&field.base),
        other => matches!(other, Expr::Index(_)),
    }
}

impl Stager {
    /// What kind of local an expression is, if it is one.
    pub(super) fn local_kind(&mut self, expr: &Expr) -> Option<Kind> {
        self.scope.mention(name(expr)?)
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

    /// A place that is indexed, borrowed or called on. A host value becomes a constant, which nothing may
    /// change.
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

    /// What a method is called on, with the reason, if there is one, why the method must not change it.
    pub(super) fn method_receiver(&mut self, expr: &Expr) -> TokenStream {
        let (span, place) = (generated(expr.span()), self.receiver(expr));
        let why = match (self.local_kind(root(expr)), root(expr)) {
            (None | Some(Kind::Host), Expr::Path(_)) => "HostValue",
            _ if self.is_captured_variable(root(expr)) => "CapturedVariable",
            _ if has_index(expr) => "ArrayElement",
            _ => {
                self.scope.may_change(owner(expr));
                return place;
            }
        };
        let (p, why) = (private(span), syn::Ident::new(why, span));
        quote_spanned!(span=> (**#p::unchanged(&#place, #p::#why, 0)))
    }

    fn is_captured_variable(&mut self, expr: &Expr) -> bool {
        self.local_kind(expr) == Some(Kind::Mutable)
            && name(expr).is_some_and(|name| self.scope.is_captured(name))
    }

    /// `a[i]` as a value. The `*&` makes rustc refuse `a[i].bump()`, which would change a copy.
    pub(super) fn index(&mut self, ExprIndex { expr, index, bracket_token, .. }: &ExprIndex) -> TokenStream {
        if let Expr::Range(_) = peeled(index) {
            return refuse_all(index, "a kernel has no slices; use `skip` and `take` on a `Pull`");
        }
        let (at, array, index) = (bracket_token.span.open(), self.receiver(expr), self.expr(index));
        let get = quote_spanned!(at=> .__get(#index));
        quote_spanned!(generated(at)=> (*&#array #get))
    }

    /// A place that changes. An assignment evaluates its indices into `before`; a borrow has none.
    fn place(&mut self, expr: &Expr, before: Option<&mut TokenStream>) -> TokenStream {
        match peeled(expr) {
            Expr::Field(syn::ExprField { base, member, dot_token, .. }) => {
                let base = self.place(base, before);
                quote!(#base #dot_token #member)
            }
            Expr::Index(element) => {
                let at = element.bracket_token.span.open();
                let method = syn::Ident::new(if before.is_some() { "__slot" } else { "__borrow" }, at);
                let (array, index) = self.element(element, before);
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

    /// The array and the index of a place.
    fn element(
        &mut self,
        element: &ExprIndex,
        mut before: Option<&mut TokenStream>,
    ) -> (TokenStream, TokenStream) {
        let (array, index) = (self.place(&element.expr, before.as_deref_mut()), self.expr(&element.index));
        let Some(before) = before else { return (array, index) };
        let name = self.fresh("index", element.index.span());
        before.extend(quote_spanned!(name.span()=> let #name = #index;));
        (array, name.into_token_stream())
    }

    /// The error, if a change to this place would not do what it does in Rust.
    fn unchangeable(&mut self, place: &Expr) -> Option<TokenStream> {
        let root = root(place);
        self.scope.may_change(owner(root));
        let message = match (self.local_kind(root), root) {
            (_, Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. })) => {
                match self.scope.link(expr) {
                    Link::Copied => {
                        "in a kernel, a `match` or the pattern of a struct copies what it binds, so this \
                         change would be lost; assign to the field itself, as in `self.x = ..`"
                    }
                    _ => return None,
                }
            }
            _ if self.is_captured_variable(root) => {
                "a closure in a kernel cannot change a variable that it captures, since it may run in many \
                 threads; return the value, use `fold` or `reduce`, or write to a `Mutable`"
            }
            (_, Expr::Struct(_)) => {
                "a kernel cannot assign to the pattern of a struct; assign field by field"
            }
            (None | Some(Kind::Host), _) => {
                "a kernel can only change its own variables and `Mutable`s; copy this into a `let mut` \
                 first, or pass a `Mutable`"
            }
            _ => return None,
        };
        Some(refuse_all(root, message))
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
        // A block around this would end the life of the element's `Slot`.
        let staged = self.place(place, None);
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
                let (array, index) = self.element(element, Some(&mut before));
                let set = quote_spanned!(element.bracket_token.span.open()=> .__set(#index, #value));
                quote_spanned!(span=> #array #set)
            }
            (_, op) => {
                let place = self.place(target, Some(&mut before));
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
