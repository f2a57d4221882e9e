//! Whether a `match` is host code.
//!
//! Most are written so that the subject's type decides. That cannot work where the subject or a guard must itself be
//! host code, as in `match table.get(i) { Some(..) => .. }`, or where a pattern takes a host enum apart.

use proc_macro2::Ident;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Lit};

use super::convention::{is_camel, is_variant};
use super::library::{is_comptime, is_prelude_variant};
use super::pattern::{Arm, Pattern};
use super::place::Place;
use super::{name, peeled};

/// What is known of a name from its declaration.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A `#[comptime]` parameter or its kin, a constant, or a variable of the host.
    Host,
    /// A parameter that has a run-time type.
    Parameter,
    Unknown,
}

pub fn is_on_host(subject: &Expr, arms: &[Arm<'_>], origin: &dyn Fn(&Ident) -> Origin) -> bool {
    let any = |test: &dyn Fn(&Pattern) -> bool| arms.iter().any(|arm| arm.pattern.any(test));
    if matches!(peeled(subject), Expr::Macro(call) if is_comptime(&call.mac)) || any(&is_only_for_host) {
        return true;
    }
    let guards = || arms.iter().filter_map(|arm| arm.guard);
    match origin_of(subject, origin) {
        Origin::Parameter => false,
        Origin::Host if any(&looks_like_variant) => true,
        // A struct's pattern may be a variant's, whatever its name. Host code is right for both.
        Origin::Host => {
            any(&|node| matches!(node, Pattern::Struct(..)))
                && guards().next().is_none()
                && !arms.iter().any(|arm| arm.pattern.has_mut())
                && !matches!(peeled(subject), Expr::Reference(_))
        }
        Origin::Unknown => {
            any(&|node| matches!(node, Pattern::Struct(..)) && looks_like_variant(node))
                || any(&looks_like_variant)
                    && guards().chain([subject]).any(|expr| may_be_host_code(expr, origin))
        }
    }
}

fn is_only_for_host(node: &Pattern) -> bool {
    match node {
        Pattern::Literal(ExprLit { lit, .. }) => matches!(lit, Lit::Str(_) | Lit::Char(_)),
        Pattern::Range(range) => [&range.start, &range.end]
            .into_iter()
            .flatten()
            .any(|bound| matches!(peeled(bound), Expr::Lit(ExprLit { lit: Lit::Char(_), .. }))),
        Pattern::Constant(syn::ExprPath { path, .. }) | Pattern::Struct(path, _) => is_prelude_variant(path),
        _ => false,
    }
}

fn looks_like_variant(node: &Pattern) -> bool {
    match node {
        Pattern::Name(name) => is_camel(name),
        Pattern::Constant(constant) => {
            is_variant(&constant.path) || constant.path.get_ident().is_some_and(is_camel)
        }
        Pattern::Struct(path, _) => is_variant(path),
        _ => false,
    }
}

/// The origin of all the places that the subject consists of, if they have the same one.
fn origin_of(subject: &Expr, origin: &dyn Fn(&Ident) -> Origin) -> Origin {
    match peeled(subject) {
        Expr::Reference(borrow) => origin_of(&borrow.expr, origin),
        Expr::Tuple(tuple) => {
            let origins = tuple.elems.iter().map(|elem| origin_of(elem, origin));
            origins.reduce(|a, b| if a == b { a } else { Origin::Unknown }).unwrap_or(Origin::Unknown)
        }
        other => {
            let place = Place::of(other);
            match name(place.root).map_or(Origin::Host, origin) {
                _ if !place.is_named() => Origin::Unknown,
                Origin::Host if place.is_indexed() => Origin::Unknown,
                found => found,
            }
        }
    }
}

/// Whether an expression has a part that may compile only as host code.
fn may_be_host_code(expr: &Expr, origin: &dyn Fn(&Ident) -> Origin) -> bool {
    struct Finder<'a>(bool, &'a dyn Fn(&Ident) -> Origin);

    impl Visit<'_> for Finder<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Path(_) | Expr::Field(_) | Expr::Paren(_) | Expr::Group(_) | Expr::Tuple(_) => {}
                Expr::Unary(_) | Expr::Binary(_) | Expr::Reference(_) | Expr::Cast(_) | Expr::Array(_) => {}
                Expr::Struct(literal) if !is_variant(&literal.path) => {}
                Expr::Lit(literal) => self.0 |= matches!(literal.lit, Lit::Str(_) | Lit::Char(_)),
                Expr::Index(_) => self.0 |= origin_of(expr, self.1) != Origin::Parameter,
                _ => self.0 = true,
            }
            visit::visit_expr(self, expr);
        }
    }

    let mut finder = Finder(false, origin);
    finder.visit_expr(expr);
    finder.0
}
