//! Rust that is short for other Rust. It is written out before it is staged.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    BinOp, Block, Expr, ExprBinary, ExprIf, ExprLet, Lifetime, Pat, PatIdent, Stmt, parse_quote_spanned,
};

use super::effects::Effects;
use super::pattern::{Arm, Pattern, has_ref_mut};
use super::peeled;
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
            // A jump would have to end the `&mut`s that the chain binds.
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

/// Turns `fn index_mut(&mut self, i: I) -> &mut T` into a function that assigns its last parameter to that place, and
/// gives what was there.
pub fn index_mut_as_assignment(method: &mut syn::ImplItemFn) {
    struct Assign(Ident);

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
                    *place = parse_quote_spanned!(value.span()=> {
                        let __place = #place;
                        let __old = *__place;
                        *__place = #value;
                        __old
                    })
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

    let mut assign = Assign(Ident::new("__assigned", generated(method.sig.ident.span())));
    let value = &assign.0;
    method.sig.inputs.push(syn::parse_quote!(#value: Self::Output));
    method.sig.output = syn::parse_quote!(-> Self::Output);
    assign.visit_block_mut(&mut method.block);
    assign.block(&mut method.block);
}
