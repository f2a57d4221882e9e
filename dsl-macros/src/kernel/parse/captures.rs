//! Finds what a closure does with the variables that it captures, as far as its syntax shows.
//!
//! ```text
//! |x| { n += x * k; a[0] = x; p.bump(); }
//! =>   n: Changed, k: Read, a: ChangedElement, p: CalledOn
//! ```

use std::collections::VecDeque;

use proc_macro2::Ident;
use quote::ToTokens;
use syn::{Expr, ExprClosure};

use super::library::{changes_slice, only_reads};
use super::pattern::has_ref_mut;
use super::place::Place;
use super::scoped::{self, Bound, Visitor};
use super::{assigns, block_of, identity, name, names_in, peeled};

/// What a closure does with a captured variable, ordered from the weakest use to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capture {
    Read,
    /// The closure calls a method on the variable that may take `&mut self`.
    CalledOn,
    /// The closure assigns to an element of the variable, or borrows one mutably. If the variable is a
    /// `Mutable`, this does not change the variable itself.
    ChangedElement,
    /// The closure assigns to the variable or to one of its fields, or borrows either mutably.
    Changed,
}

#[derive(Default)]
struct Captures {
    found: Vec<(Ident, Capture)>,
    /// The free variables that are assigned as a whole.
    replaced: Vec<Ident>,
}

impl Captures {
    /// Notes a use of the variable that `place` is rooted in, unless the closure itself binds that variable.
    fn note(&mut self, place: &Expr, capture: Capture, bound: &Bound) {
        match peeled(place) {
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })
                if capture == Capture::Changed =>
            {
                elems.iter().for_each(|elem| self.note(elem, capture, bound))
            }
            place => {
                let Some(root) = name(Place::of(place).root).filter(|root| !bound.has(root)) else { return };
                let capture = if Place::of(place).is_indexed() {
                    capture.min(Capture::ChangedElement)
                } else {
                    capture
                };

                match self.found.iter_mut().find(|(other, _)| identity(other) == identity(root)) {
                    Some((_, most)) => *most = capture.max(*most),
                    None => self.found.push((root.clone(), capture)),
                }
            }
        }
    }
}

impl Visitor for Captures {
    fn stmt(
        &mut self,
        stmt: &mut syn::Stmt,
        _: &mut VecDeque<syn::Stmt>,
        bound: &Bound,
    ) -> Option<Vec<syn::Stmt>> {
        if let syn::Stmt::Local(syn::Local { pat, init: Some(init), .. }) = stmt
            && has_ref_mut(pat)
        {
            self.note(&init.expr, Capture::Changed, bound);
        }
        None
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        let (place, capture) = match &*expr {
            Expr::Assign(assign) => {
                let free =
                    names_in(assign.left.to_token_stream()).into_iter().filter(|name| !bound.has(name));
                self.replaced.extend(free.filter(|_| Place::of(&assign.left).steps.is_empty()));
                (&*assign.left, Capture::Changed)
            }
            Expr::Binary(binary) if assigns(&binary.op) => (&*binary.left, Capture::Changed),
            Expr::Reference(borrow) if borrow.mutability.is_some() => (&*borrow.expr, Capture::Changed),
            Expr::Let(test) if has_ref_mut(&test.pat) => (&*test.expr, Capture::Changed),
            Expr::Match(choice) if choice.arms.iter().any(|arm| has_ref_mut(&arm.pat)) => {
                (&*choice.expr, Capture::Changed)
            }
            Expr::MethodCall(call) if changes_slice(&call.method) || !only_reads(&call.method) => {
                (&*call.receiver, Capture::CalledOn)
            }
            Expr::Path(_) => (&*expr, Capture::Read),
            _ => return true,
        };
        self.note(place, capture, bound);
        true
    }
}

/// Returns the free names of a closure, each with its strongest use.
pub fn captures(closure: &ExprClosure) -> Vec<(Ident, Capture)> {
    let mut captures = Captures::default();
    scoped::walk(&mut captures, &mut Expr::Closure(closure.clone()));
    captures.found
}

/// Returns whether `stmts` assign to `variable` as a whole. `variable` is declared before them.
pub fn is_replaced(variable: &Ident, stmts: &[syn::Stmt]) -> bool {
    let mut captures = Captures::default();
    scoped::walk(&mut captures, &mut block_of(stmts));
    captures.replaced.iter().any(|name| identity(name) == identity(variable))
}
