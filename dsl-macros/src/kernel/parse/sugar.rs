//! Rust that is short for other Rust. It is written out before it is staged.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, ExprBinary, ExprIf, ExprLet, Lifetime, Pat, PatIdent, parse_quote_spanned};

use super::effects::Effects;
use super::pattern::{Arm, Pattern};
use crate::paths::generated;

/// The conditions that `&&` joins.
fn conjuncts(cond: &Expr) -> Vec<&Expr> {
    match cond {
        Expr::Binary(ExprBinary { left, op: BinOp::And(_), right, .. }) => {
            [conjuncts(left), conjuncts(right)].concat()
        }
        other => vec![other],
    }
}

/// An `if` whose condition holds a `let`, as a `match`, or as nested `if`s in a block labelled `label()`.
pub fn if_let(branch: &ExprIf, label: impl FnOnce() -> Ident) -> Option<Expr> {
    let (span, then) = (generated(branch.if_token.span), &branch.then_branch);
    let otherwise =
        branch.else_branch.as_ref().map_or_else(|| quote!({}), |(_, expr)| expr.to_token_stream());
    match &conjuncts(&branch.cond)[..] {
        [Expr::Let(ExprLet { pat, expr, .. })] => {
            Some(parse_quote_spanned!(span=> match (#expr) { #pat => #then, _ => #otherwise }))
        }
        // A guard means the same if it only reads, and is tried once. It needs no jump, which would have to end a `&mut`.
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
            let label = Lifetime { apostrophe: span, ident: label() };
            let tests = nest(quote_spanned!(span=> { break #label (#then); }));
            Some(parse_quote_spanned!(span=> #label: { #tests; #otherwise }))
        }
        _ => None,
    }
}

/// The body of the `loop` that a `while` is, if its condition holds a `let`.
pub fn while_let(at: Span, cond: &Expr, body: &Block) -> Option<Block> {
    let has_let = conjuncts(cond).iter().any(|cond| matches!(cond, Expr::Let(_)));
    has_let.then(|| parse_quote_spanned!(generated(at)=> { if #cond #body else { break; } }))
}

/// The pattern of a `let` without a value, whose variables are all assigned later.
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
