//! The macro's model of a place expression: a root, followed by fields, indices and dereferences.
//!
//! ```text
//! f().rows[i].x   =>   Place { root: f(), steps: [Field(rows), Index(i), Field(x)] }
//! ```

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Expr, ExprField, ExprIndex, ExprUnary, UnOp};

use super::peeled;

/// An expression, viewed as a place. Any expression is one, with no steps at the least.
///
/// The place's *operands* are its root, unless that is a path, and then each index. Rust evaluates them from
/// left to right, before it accesses the place.
pub struct Place<'a> {
    /// A path, or an expression whose value is held in a temporary. That value may be a reference.
    pub root: &'a Expr,
    pub steps: Vec<Step<'a>>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Field(&'a ExprField),
    Index(&'a ExprIndex),
    Deref(Span),
}

impl<'a> Place<'a> {
    pub fn of(expr: &'a Expr) -> Place<'a> {
        let (mut root, mut steps) = (peeled(expr), Vec::new());
        loop {
            let (step, inner) = match root {
                Expr::Field(field) => (Step::Field(field), &field.base),
                Expr::Index(index) => (Step::Index(index), &index.expr),
                Expr::Unary(ExprUnary { op: UnOp::Deref(star), expr, .. }) => (Step::Deref(star.span), expr),
                _ => break,
            };
            steps.push(step);
            root = peeled(inner);
        }
        steps.reverse();
        Place { root, steps, span: expr.span() }
    }

    /// Returns whether the root is a variable, a constant or a static.
    pub fn is_named(&self) -> bool {
        matches!(self.root, Expr::Path(_))
    }

    pub fn indices(&self) -> impl Iterator<Item = &'a Expr> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Index(step) = step { Some(&*step.index) } else { None })
    }

    pub fn is_indexed(&self) -> bool {
        self.indices().next().is_some()
    }

    pub fn is_dereferenced(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Deref(_)))
    }

    pub fn operands(&self) -> impl Iterator<Item = &'a Expr> {
        (!self.is_named()).then_some(self.root).into_iter().chain(self.indices())
    }
}
