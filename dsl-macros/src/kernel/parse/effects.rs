//! A conservative, syntactic analysis of side effects, which tells whether the order of two expressions can
//! matter.
//!
//! ```text
//! a[i] += x * 2          =>   either order will do
//! a[i] += next(&mut i)   =>   the order matters, so the macro must reproduce Rust's
//! ```

use proc_macro2::Ident;
use syn::visit::{self, Visit};
use syn::{Expr, UnOp};

use super::place::Place;
use super::{assigns, name, names_in};

/// What some expressions may do and read. It is an over-approximation.
#[derive(Default)]
pub struct Effects {
    /// Whether the expressions may have a side effect: a call, a macro, an assignment or a jump.
    pub acts: bool,
    /// Whether the expressions contain a borrow such as `&mut a[i]`.
    pub borrows_element: bool,
    /// Whether the expressions read through a field, an index or a `*`, and so may see changes made under
    /// another name.
    indirect: bool,
    /// The variables that the expressions mention.
    names: Vec<Ident>,
}

impl Effects {
    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Effects {
        let mut effects = Effects::default();
        exprs.into_iter().for_each(|expr| effects.visit_expr(expr));
        effects
    }

    pub fn may_change(&self, name: &Ident) -> bool {
        self.acts && self.names.contains(name)
    }

    /// Returns whether evaluating these expressions first may change the value or the effects of `other`.
    pub fn disturb(&self, other: &Effects, is_mutable: impl Fn(&Ident) -> bool) -> bool {
        let shares_variable = || other.names.iter().any(|name| self.names.contains(name) && is_mutable(name));
        self.acts && (other.acts || other.indirect || shares_variable())
    }
}

impl Visit<'_> for Effects {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.acts = true;
        self.names.extend(names_in(call.tokens.clone()));
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(_) => self.names.extend(name(expr).cloned()),
            Expr::Field(_) | Expr::Index(_) => self.indirect = true,
            Expr::Unary(unary) => self.indirect |= matches!(unary.op, UnOp::Deref(_)),
            Expr::Reference(borrow) => {
                self.borrows_element |= borrow.mutability.is_some() && Place::of(&borrow.expr).is_indexed()
            }
            Expr::Binary(binary) => self.acts |= assigns(&binary.op),
            Expr::Call(_) | Expr::MethodCall(_) | Expr::Assign(_) => self.acts = true,
            Expr::Try(_) | Expr::Return(_) | Expr::Break(_) | Expr::Continue(_) => self.acts = true,
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
