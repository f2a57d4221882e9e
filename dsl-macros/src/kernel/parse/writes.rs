//! Finds the names that a function may write through.
//!
//! In Rust, a pattern on a reference binds references. In a kernel it binds copies wherever the difference
//! cannot be observed, because a copy can be captured by a view's closure or chosen by an `if`, and a
//! reference cannot. Only a `&mut` that may be written through has to be a real reference:
//!
//! ```text
//! let Point { x, y } = p;   // p: &mut Point
//! *x += *y;                 =>   `x` is bound to `&mut p.x`, and `y` to a copy of `p.y`
//! ```

use std::collections::BTreeSet;

use proc_macro2::Ident;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, Macro, Token};

use super::pattern::has_ref_mut;
use super::place::Place;
use super::{assigns, library, name, names_in};

/// The names that are assigned through, borrowed mutably, used as a receiver, or passed on. Scopes are
/// ignored, since binding a real `&mut` is always correct.
#[derive(Default)]
pub struct WrittenNames(BTreeSet<Ident>);

impl WrittenNames {
    pub fn in_body(body: &Expr) -> WrittenNames {
        let mut written_names = WrittenNames::default();
        written_names.visit_expr(body);
        written_names
    }

    pub fn contains(&self, name: &Ident) -> bool {
        self.0.contains(name)
    }

    /// Notes that the place `expr` may be written.
    fn change(&mut self, expr: &Expr) {
        match super::peeled(expr) {
            // A destructuring assignment writes each of its parts.
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter().for_each(|elem| self.change(elem))
            }
            place => {
                self.0.extend(name(Place::of(place).root).cloned());
                self.read(place);
            }
        }
    }

    /// Visits a place that is only read: its root variable is not noted, but its operands are visited.
    fn read(&mut self, expr: &Expr) {
        Place::of(expr).operands().for_each(|operand| self.visit_expr(operand));
    }
}

impl Visit<'_> for WrittenNames {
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
