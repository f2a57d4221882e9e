//! Desugars Rust into simpler Rust, which is then staged.
//!
//! ```text
//! if let P = x { a } else { b }   =>   match x { P => a, _ => b }
//! while let P = x { a }           =>   loop { if let P = x { a } else { break } }
//! ```

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    BinOp, Block, Expr, ExprBinary, ExprIf, ExprLet, Lifetime, Pat, PatIdent, Stmt, parse_quote_spanned,
};

use super::effects::Effects;
use super::pattern::{Arm, Pattern, has_ref_mut};
use super::peeled;
use super::place::Place;
use crate::paths::{generated, private};

/// Splits a condition at its top-level `&&`s.
fn conjuncts(cond: &Expr) -> Vec<&Expr> {
    match cond {
        Expr::Binary(ExprBinary { left, op: BinOp::And(_), right, .. }) => {
            [conjuncts(left), conjuncts(right)].concat()
        }
        other => vec![other],
    }
}

/// Desugars an `if` whose condition has a `let`, and returns `None` for any other `if`. A single `let`
/// becomes a `match`. A let chain becomes nested `if`s, for which `label` may be called to make a fresh name.
pub fn if_let(branch: &ExprIf, label: impl FnOnce() -> Ident) -> Option<Expr> {
    let (span, then) = (generated(branch.if_token.span), &branch.then_branch);
    let otherwise =
        branch.else_branch.as_ref().map_or_else(|| quote!({}), |(_, expr)| expr.to_token_stream());
    match &conjuncts(&branch.cond)[..] {
        [Expr::Let(ExprLet { pat, expr, .. })] => {
            Some(parse_quote_spanned!(span=> match (#expr) { #pat => #then, _ => #otherwise }))
        }
        // The rest of the chain can be a guard if it has no side effects and is tried only once. A guard
        // needs no jump, which would conflict with the `&mut` that the pattern binds.
        [Expr::Let(ExprLet { pat, expr, .. }), rest @ ..]
            if matches!(&**expr, Expr::Reference(borrow) if borrow.mutability.is_some())
                && !rest.iter().any(|cond| matches!(cond, Expr::Let(_)))
                && !Effects::of(rest.iter().copied()).acts
                && !Arm::new(pat, None).pattern.any(|node| matches!(node, Pattern::Or(_))) =>
        {
            Some(parse_quote_spanned!(span=> match (#expr) { #pat if #(#rest)&&* => #then, _ => #otherwise }))
        }
        chain if chain.iter().any(|cond| matches!(cond, Expr::Let(_))) => {
            let nest =
                |body| chain.iter().rfold(body, |inner, cond| quote_spanned!(span=> { if #cond #inner }));
            if branch.else_branch.is_none() {
                let tests = nest(then.to_token_stream());
                return Some(parse_quote_spanned!(span=> #tests));
            }
            // A jump borrows the whole state, which conflicts with any `&mut` that the chain binds. So such a
            // chain passes its result out in a variable.
            let lends = |cond: &&Expr| {
                matches!(cond, Expr::Let(test) if has_ref_mut(&test.pat)
                    || matches!(peeled(&test.expr), Expr::Reference(borrow) if borrow.mutability.is_some()))
            };
            if chain.iter().any(lends) {
                let result = label();
                let tests = nest(quote_spanned!(span=> { #result = Some(#then); }));
                return Some(parse_quote_spanned!(span=> {
                    let mut #result = None;
                    #tests;
                    match #result { Some(__value) => __value, None => #otherwise }
                }));
            }
            let label = Lifetime { apostrophe: span, ident: label() };
            let tests = nest(quote_spanned!(span=> { break #label (#then); }));
            Some(parse_quote_spanned!(span=> #label: { #tests; #otherwise }))
        }
        _ => None,
    }
}

/// Returns the body of the `loop` that a `while` desugars to, if its condition has a `let`.
pub fn while_let(at: Span, cond: &Expr, body: &Block) -> Option<Block> {
    let has_let = conjuncts(cond).iter().any(|cond| matches!(cond, Expr::Let(_)));
    has_let.then(|| parse_quote_spanned!(generated(at)=> { if #cond #body else { break; } }))
}

/// Returns `pat` with every binding made `mut`, for a `let` without an initialiser.
pub fn all_mutable(pat: &Pat) -> Pat {
    struct AddMut;

    impl VisitMut for AddMut {
        fn visit_pat_ident_mut(&mut self, name: &mut PatIdent) {
            name.mutability.get_or_insert(syn::Token![mut](generated(name.ident.span())));
            visit_mut::visit_pat_ident_mut(self, name);
        }
    }

    let mut pat = pat.clone();
    AddMut.visit_pat_mut(&mut pat);
    pat
}

/// Rewrites `fn index_mut(&mut self, i: I) -> &mut T` to take a value as its last parameter, and to assign
/// that value to the place that it would have returned.
pub fn index_mut_as_assignment(method: &mut syn::ImplItemFn) {
    /// The rewriting visitor. It holds the name of the new parameter, and `self`.
    struct Assign(Ident, Ident);

    impl Assign {
        fn block(&self, block: &mut Block) {
            if let Some(Stmt::Expr(last, None)) = block.stmts.last_mut() {
                self.result(last);
            }
        }

        fn result(&self, expr: &mut Expr) {
            let value = &self.0;
            match expr {
                Expr::Block(block) if block.label.is_none() => self.block(&mut block.block),
                Expr::Match(choice) => choice.arms.iter_mut().for_each(|arm| self.result(&mut arm.body)),
                Expr::If(branch) => {
                    self.block(&mut branch.then_branch);
                    branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.result(otherwise));
                }
                Expr::Macro(_) | Expr::Return(_) => {}
                place => {
                    let (span, p) = (value.span(), private(value.span()));
                    let this = &self.1;
                    let check = quote_spanned!(span=> #p::require_same_for_index(__before, *#this););
                    // The check that `self` is unchanged must follow any indices, which may have side
                    // effects. A `&mut` without an index borrows `self` itself, so there the check must come
                    // first.
                    let is_indexed = matches!(peeled(place), Expr::Reference(borrow) if Place::of(&borrow.expr).is_indexed());
                    let (early, late) = if is_indexed { (None, Some(check)) } else { (Some(check), None) };
                    *place = parse_quote_spanned!(span=> { #early let __place = #place; #late *__place = #value; });
                }
            }
        }
    }

    impl VisitMut for Assign {
        fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {}

        fn visit_expr_return_mut(&mut self, jump: &mut syn::ExprReturn) {
            jump.expr.iter_mut().for_each(|place| self.result(place));
        }
    }

    let this =
        Ident::new("self", method.sig.receiver().map_or_else(Span::call_site, |it| it.self_token.span));
    let mut assign = Assign(Ident::new("__assigned", generated(method.sig.ident.span())), this.clone());
    let value = &assign.0;
    method.sig.inputs.push(syn::parse_quote!(#value: Self::Output));
    method.sig.output = syn::ReturnType::Default;
    assign.visit_block_mut(&mut method.block);
    assign.block(&mut method.block);
    method.block.stmts.insert(0, parse_quote_spanned!(assign.0.span()=> let __before = *#this;));
}
