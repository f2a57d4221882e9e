//! Which names a function may write through.
//!
//! In Rust a pattern on a reference binds references. In a kernel it binds copies wherever nobody could tell, since
//! a copy can be used in a view's closure and be chosen by an `if`, and a reference cannot. That is so for every
//! shared reference, and for a `&mut` that is only read.

use std::collections::BTreeSet;

use proc_macro2::Ident;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, Macro, Token};

use super::pattern::has_ref_mut;
use super::place::Place;
use super::{assigns, library, name, names_in};

/// The names that are assigned through, borrowed mutably, called on or handed on. Scopes are ignored, since a real
/// `&mut` is never wrong.
#[derive(Default)]
pub struct Lent(BTreeSet<Ident>);

impl Lent {
    pub fn in_body(body: &Expr) -> Lent {
        let mut lent = Lent::default();
        lent.visit_expr(body);
        lent
    }

    pub fn contains(&self, name: &Ident) -> bool {
        self.0.contains(name)
    }

    fn change(&mut self, expr: &Expr) {
        match super::peeled(expr) {
            // The target of an assignment may be a pattern.
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter().for_each(|elem| self.change(elem))
            }
            place => {
                self.0.extend(name(Place::of(place).root).cloned());
                self.read(place);
            }
        }
    }

    /// A place whose value is copied or only looked at.
    fn read(&mut self, expr: &Expr) {
        Place::of(expr).operands().for_each(|operand| self.visit_expr(operand));
    }
}

impl Visit<'_> for Lent {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_local(&mut self, local: &syn::Local) {
        local.init.iter().filter(|_| has_ref_mut(&local.pat)).for_each(|init| self.change(&init.expr));
        visit::visit_local(self, local);
    }

    fn visit_macro(&mut self, call: &Macro) {
        match call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            _ if library::is_comptime(call) => {}
            Ok(arguments) if !call.path.is_ident("matches") => {
                arguments.iter().for_each(|expr| self.read(expr))
            }
            _ => self.0.extend(names_in(call.tokens.clone())),
        }
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(_) => self.0.extend(name(expr).cloned()),
            Expr::Field(_) | Expr::Index(_) => self.read(expr),
            Expr::Unary(syn::ExprUnary { expr, .. }) | Expr::Cast(syn::ExprCast { expr, .. }) => {
                self.read(expr)
            }
            Expr::Binary(binary) if assigns(&binary.op) => {
                self.change(&binary.left);
                self.visit_expr(&binary.right);
            }
            Expr::Binary(binary) => {
                [&binary.left, &binary.right].into_iter().for_each(|side| self.read(side))
            }
            Expr::Assign(assign) => {
                self.change(&assign.left);
                self.visit_expr(&assign.right);
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => self.change(&borrow.expr),
            Expr::Reference(borrow) => self.read(&borrow.expr),
            Expr::MethodCall(call) => {
                self.change(&call.receiver);
                call.args.iter().for_each(|argument| self.visit_expr(argument));
            }
            Expr::Let(test) if has_ref_mut(&test.pat) => self.change(&test.expr),
            Expr::Match(choice) if choice.arms.iter().any(|arm| has_ref_mut(&arm.pat)) => {
                self.change(&choice.expr);
                visit::visit_expr(self, expr);
            }
            _ => visit::visit_expr(self, expr),
        }
    }
}
