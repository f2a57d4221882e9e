//! Generates assignments and compound assignments, in Rust's order of evaluation.
//!
//! ```text
//! a[i] = f()        =>   let value = f(); a.__set(i, value, &trail);
//! (x, y) = (y, x)   =>   let value = (y, x); let (p, q) = value; x = p; y = q;
//! a[i] += f()       =>   let value = f(); *a.__slot(i, &trail) += value;
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr};

use super::Stager;
use super::numbers::right_operand;
use super::place::IndexAccess;
use super::scope::LocalKind;
use crate::kernel::parse::effects::Effects;
use crate::kernel::parse::peeled;
use crate::kernel::parse::place::{Place, Step};
use crate::kernel::refuse_all;
use crate::paths::{generated, private};

impl Stager {
    /// Stages `target = value`. The value is evaluated first, and then the target's operands.
    pub(super) fn assign(&mut self, target: &Expr, value: &Expr) -> TokenStream {
        let span = generated(target.span());
        let (value, name) = (self.expr(value), self.fresh("value", span));
        let assignment = self.assign_to(target, &name);
        quote_spanned!(span=> { let #name = #value; #assignment })
    }

    /// Generates the assignment of the variable `value` to `target`, which may be a tuple or an array of
    /// places.
    fn assign_to(&mut self, target: &Expr, value: &Ident) -> TokenStream {
        let span = generated(target.span());
        let assignment = match peeled(target) {
            Expr::Infer(_) => return TokenStream::new(),
            whole @ (Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. })) => {
                let (mut pats, mut parts) = (Vec::new(), TokenStream::new());
                for elem in elems {
                    if let Expr::Range(syn::ExprRange { start: None, end: None, .. }) = elem {
                        pats.push(quote!(..));
                        continue;
                    }
                    let name = self.fresh("part", elem.span());
                    parts.extend(self.assign_to(elem, &name));
                    pats.push(quote!(#name));
                }
                let pat =
                    if let Expr::Tuple(_) = whole { quote!((#(#pats,)*)) } else { quote!([#(#pats),*]) };
                return quote_spanned!(span=> let #pat = #value; #parts);
            }
            Expr::Struct(_) | Expr::Call(_) => {
                refuse_all(target, "a kernel cannot assign to the pattern of a struct; assign field by field")
            }
            target => self.store(&Place::of(target), value).unwrap_or_else(|error| error),
        };
        quote_spanned!(span=> #assignment;)
    }

    /// Generates the assignment of the variable `value` to one place, or the error if the place cannot
    /// change.
    fn store(&mut self, place: &Place<'_>, value: &Ident) -> Result<TokenStream, TokenStream> {
        self.change(place)?;
        let (span, mut staged_place) = (generated(place.span), self.staged_place(place));
        let operands = self.hoist(&mut staged_place);
        let assignment = match place.steps.last() {
            Some(Step::Index(_)) => staged_place.emit(IndexAccess::Set(value)),
            _ => {
                let target = staged_place.emit(IndexAccess::Update);
                quote_spanned!(span=> #target = #value)
            }
        };
        Ok(operands.around(span, &quote_spanned!(span=> { #assignment; })))
    }

    /// Stages `target op= value`.
    ///
    /// Rust evaluates the value first for primitive types, and the target's operands first for others. If the
    /// order can matter, both are generated, and the library's `staging::order` selects one.
    pub(super) fn update(&mut self, target: &Expr, op: &BinOp, value: &Expr) -> TokenStream {
        let place = Place::of(target);
        let (span, staged, name) = (generated(place.span), self.expr(value), self.fresh("value", place.span));
        if let Err(error) = self.change(&place) {
            return quote_spanned!(span=> { let #name = #staged; #error; });
        }
        let mut staged_place = self.staged_place(&place);
        let (operands, target) = (self.hoist(&mut staged_place), staged_place.emit(IndexAccess::Update));
        let evaluation = quote_spanned!(span=> let #name = #staged;);
        let (borrowed, may_lend) = (quote_spanned!(span=> (*__target)), self.may_be_borrowed_number(value));
        let copy = may_lend.then(|| {
            let operand = right_operand(value.span(), &borrowed, &name);
            quote_spanned!(span=> let #name = #operand;)
        });
        let update = match &copy {
            Some(copy) => {
                let update = apply(span, &borrowed, op, &name);
                quote_spanned!(span=> match &mut #target { __target => { #copy #update } })
            }
            None => apply(span, &target, op, &name),
        };
        let value_first = operands.around(span, &quote_spanned!(span=> { #update; }));

        let (early, late) = (Effects::of(place.operands()), Effects::of([value]));
        let is_mutable = |name: &Ident| self.scope.is(name, LocalKind::Mutable);
        if !early.disturb(&late, is_mutable) && !late.disturb(&early, is_mutable) {
            return quote_spanned!(span=> { #evaluation #value_first; });
        }
        let (p, update) = (private(span), apply(span, &borrowed, op, &name));
        let place_first = quote_spanned!(span=> {
            #evaluation
            match &mut #target {
                __target => {
                    __order.is((&&#p::probe_pair(&*__target, &#name)).__order());
                    #copy
                    #update;
                }
            };
        });
        let place_first = operands.around(span, &place_first);
        quote_spanned!(span=> {
            let __order = #p::Order::new();
            if __order.is_place_first() {
                __order.if_place_first();
                #place_first;
            } else {
                __order.if_value_first();
                #evaluation
                #value_first;
            }
        })
    }
}

/// Generates `target op= value` on operands that are staged already.
fn apply(span: Span, target: &TokenStream, op: &BinOp, value: &Ident) -> TokenStream {
    match op {
        // Division can panic. As a call with the operator's span, it reports the operator's line.
        BinOp::DivAssign(op) => {
            quote_spanned!(op.span()=> ::core::ops::DivAssign::div_assign(&mut #target, #value))
        }
        BinOp::RemAssign(op) => {
            quote_spanned!(op.span()=> ::core::ops::RemAssign::rem_assign(&mut #target, #value))
        }
        _ => quote_spanned!(span=> #target #op #value),
    }
}
