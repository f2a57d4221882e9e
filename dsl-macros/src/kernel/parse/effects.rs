//! Whether the order in which two expressions are evaluated can matter.

use proc_macro2::Ident;
use syn::visit::{self, Visit};
use syn::{Expr, UnOp};

use super::place::Place;
use super::{assigns, name, names_in};

/// What some expressions may do and read. It errs on the side of more.
#[derive(Default)]
pub struct Effects {
    /// Whether they may change or print something, or jump.
    pub acts: bool,
    /// Whether they hold a `&mut a[i]`.
    pub borrows_element: bool,
    /// Whether they read through a field, an index or a `*`, behind which something else may change.
    indirect: bool,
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

    /// Whether evaluating these first may change what `other` gives or does.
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
