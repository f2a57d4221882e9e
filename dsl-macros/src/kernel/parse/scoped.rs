//! A walk over an expression that tracks which names are bound at each point.
//!
//! A visitor uses it to tell a free variable from one that shadows it:
//!
//! ```text
//! { f(x); let x = 1; |y| g(x, y) }   =>   at `f(x)`: []    at `g(x, y)`: [x, y]
//! ```

use std::collections::VecDeque;

use proc_macro2::Ident;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{Arm, Block, Expr, Item, Local, Macro, Pat, PatIdent, Stmt, Token};

use super::identity;
use super::subject::matches_parts;

/// The names that the walked code has bound at the current point, innermost last.
#[derive(Default)]
pub struct Bound(Vec<String>);

impl Bound {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Returns the position of the innermost binding of `name`.
    pub fn position(&self, name: &Ident) -> Option<usize> {
        let name = identity(name);
        self.0.iter().rposition(|bound| *bound == name)
    }

    pub fn has(&self, name: &Ident) -> bool {
        self.position(name).is_some()
    }
}

/// The callbacks of [`walk`]. Each sees a node before the node's children.
pub trait Visitor {
    /// Visits an expression. Returns whether to walk into its children.
    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool;

    /// Visits a statement. Returning `Some` replaces it with other statements, which are visited in turn. The
    /// visitor may also change `later`, the rest of the block.
    fn stmt(&mut self, _stmt: &mut Stmt, _later: &mut VecDeque<Stmt>, _bound: &Bound) -> Option<Vec<Stmt>> {
        None
    }

    /// Visits a pattern, before its names are bound.
    fn pat(&mut self, _pat: &mut Pat) {}

    fn block_starts(&mut self) {}

    fn block_ends(&mut self) {}
}

/// Walks `expr`, including the arguments of macros that take expressions. It skips nested items and types.
pub fn walk(visitor: &mut impl Visitor, expr: &mut Expr) {
    Walk { visitor, bound: Bound::default() }.visit_expr_mut(expr);
}

struct Walk<'a, V> {
    visitor: &'a mut V,
    bound: Bound,
}

impl<V: Visitor> Walk<'_, V> {
    fn bind(&mut self, pat: &mut Pat) {
        struct Names<'a>(&'a mut Bound);
        impl VisitMut for Names<'_> {
            fn visit_pat_ident_mut(&mut self, name: &mut PatIdent) {
                self.0.0.push(identity(&name.ident));
                visit_mut::visit_pat_ident_mut(self, name);
            }
        }
        self.visitor.pat(pat);
        Names(&mut self.bound).visit_pat_mut(pat);
    }

    /// Runs `f`, and then unbinds the names that `f` bound.
    fn scoped(&mut self, f: impl FnOnce(&mut Self)) {
        let depth = self.bound.depth();
        f(self);
        self.bound.0.truncate(depth);
    }
}

impl<V: Visitor> VisitMut for Walk<'_, V> {
    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.visitor.block_starts();
        self.scoped(|walk| {
            let mut later = VecDeque::from(std::mem::take(&mut block.stmts));
            while let Some(mut stmt) = later.pop_front() {
                match walk.visitor.stmt(&mut stmt, &mut later, &walk.bound) {
                    Some(others) => others.into_iter().rev().for_each(|other| later.push_front(other)),
                    None => walk.visit_stmt_mut(block.stmts.push_mut(stmt)),
                }
            }
        });
        self.visitor.block_ends();
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        self.bind(&mut local.pat);
    }

    fn visit_arm_mut(&mut self, arm: &mut Arm) {
        self.scoped(|walk| {
            walk.bind(&mut arm.pat);
            arm.guard.iter_mut().for_each(|(_, guard)| walk.visit_expr_mut(guard));
            walk.visit_expr_mut(&mut arm.body);
        });
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        let before = field.expr.to_token_stream().to_string();
        self.visit_expr_mut(&mut field.expr);
        // If the visitor has replaced the `x` of the shorthand `S { x }`, the field must be written out.
        if field.colon_token.is_none() && before != field.expr.to_token_stream().to_string() {
            field.colon_token = Some(Default::default());
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if let Some(Ok((mut subject, mut pat, mut guard))) = matches_parts(call) {
            self.visit_expr_mut(&mut subject);
            self.scoped(|walk| {
                walk.bind(&mut pat);
                guard.iter_mut().for_each(|guard| walk.visit_expr_mut(guard));
            });
            let guard = guard.into_iter();
            call.tokens = quote::quote!(#subject, #pat #(if #guard)*);
        } else if let Ok(mut arguments) =
            call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            let before = arguments.to_token_stream().to_string();
            arguments.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            if before != arguments.to_token_stream().to_string() {
                call.tokens = arguments.into_token_stream();
            }
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if !self.visitor.expr(expr, &self.bound) {
            return;
        }
        match expr {
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&mut test.pat);
            }
            Expr::If(branch) => {
                self.scoped(|walk| {
                    walk.visit_expr_mut(&mut branch.cond);
                    walk.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Expr::While(_) => self.scoped(|walk| visit_mut::visit_expr_mut(walk, expr)),
            Expr::ForLoop(looping) => {
                self.visit_expr_mut(&mut looping.expr);
                self.scoped(|walk| {
                    walk.bind(&mut looping.pat);
                    walk.visit_block_mut(&mut looping.body);
                });
            }
            Expr::Closure(closure) => self.scoped(|walk| {
                closure.inputs.iter_mut().for_each(|input| walk.bind(input));
                walk.visit_expr_mut(&mut closure.body);
            }),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}
