//! Decides from the syntax whether a `match`, or the construction of a variant, is left as host code.
//!
//! Most are generated so that the types decide. That cannot work for an expression that compiles only as host
//! code. So a `match` whose *subject* (its scrutinee) depends on no run-time variable is left to the host:
//!
//! ```text
//! match names.iter().position(|name| *name == "x") { Some(..) => .. }   =>   host code
//! match xs.get(i) { Some(..) => .. }   // `xs` is a parameter            =>   staged
//! ```

use proc_macro2::Ident;
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Lit, Macro, Pat, Token};

use super::convention::{is_camel, is_capitalised, is_variant};
use super::library::is_comptime;
use super::pattern::{Arm, Pattern};
use super::place::Place;
use super::{name, names_in, peeled};

/// Whether a name's value is known at capture, as far as its declaration shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A host value: a `#[comptime]` parameter, a constant, or a variable from outside the kernel.
    Host,
    /// The variable of an `#[unroll]` loop, which is staged but has a known value.
    Counter,
    /// Any other variable of the kernel.
    Kernel,
}

/// Returns whether any pattern looks like a variant of an enum.
pub fn has_variants(arms: &[Arm<'_>]) -> bool {
    arms.iter().any(|arm| arm.pattern.any(looks_like_variant))
}

/// Returns whether a `match` of `subject` against `arms` is left as host code.
pub fn is_on_host(subject: &Expr, arms: &[Arm<'_>], origin: &dyn Fn(&Ident) -> Origin) -> bool {
    let any = |test: &dyn Fn(&Pattern) -> bool| arms.iter().any(|arm| arm.pattern.any(test));
    if matches!(peeled(subject), Expr::Macro(call) if is_comptime(&call.mac)) || any(&is_only_for_host) {
        return true;
    }
    if arms.iter().any(|arm| arm.pattern.has_mut()) {
        return false;
    }
    let has_host_guard = |arm: &Arm<'_>| {
        let bound = arm.pattern.names();
        let origin = |name: &Ident| if bound.contains(&name) { Origin::Host } else { origin(name) };
        // A guard that mentions no run-time variable may call any function.
        arm.guard.is_none_or(|guard| is_known(guard, &origin))
    };
    if has_variants(arms) {
        return is_host_code(subject, origin) && arms.iter().all(has_host_guard);
    }
    // What looks like a struct pattern may be a variant. Host code is correct for both.
    is_host_place(subject, origin)
        && any(&|node| matches!(node, Pattern::Struct(..)))
        && arms.iter().all(|arm| arm.guard.is_none())
}

fn is_only_for_host(node: &Pattern) -> bool {
    matches!(node, Pattern::Literal(ExprLit { lit: Lit::Str(_), .. }))
}

fn looks_like_variant(node: &Pattern) -> bool {
    match node {
        Pattern::Name(name) => is_camel(name),
        Pattern::Constant(constant) => {
            is_variant(&constant.path) || constant.path.get_ident().is_some_and(is_camel)
        }
        Pattern::Variant(..) => true,
        _ => false,
    }
}

/// Returns whether `subject` is an unindexed place in a host value, or a tuple of such places.
fn is_host_place(subject: &Expr, origin: &dyn Fn(&Ident) -> Origin) -> bool {
    match peeled(subject) {
        Expr::Tuple(tuple) => {
            !tuple.elems.is_empty() && tuple.elems.iter().all(|elem| is_host_place(elem, origin))
        }
        other => {
            let place = Place::of(other);
            place.is_named()
                && !place.is_indexed()
                && name(place.root).is_none_or(|root| origin(root) == Origin::Host)
        }
    }
}

/// Returns whether every variable in `expr` is known at capture, as far as the declarations show.
fn is_known(expr: &Expr, origin: &dyn Fn(&Ident) -> Origin) -> bool {
    names_in(expr.to_token_stream()).iter().all(|name| name != "Self" && origin(name) != Origin::Kernel)
}

/// Returns the expression that a chain of method calls, fields and indices starts from.
pub fn chain_root(expr: &Expr) -> &Expr {
    match Place::of(expr).root {
        Expr::MethodCall(call) => chain_root(&call.receiver),
        root => root,
    }
}

/// Returns whether `expr` is known at capture, and calls nothing that is likely to be a `#[kernel]` function.
pub fn is_host_code(expr: &Expr, origin: &dyn Fn(&Ident) -> Origin) -> bool {
    #[derive(Default)]
    struct HostCodeScan {
        /// Whether the expression has a string literal or a macro, which suggest host code.
        only_for_host: bool,
        calls_function: bool,
        has_closure: bool,
    }
    impl Visit<'_> for HostCodeScan {
        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) | Expr::Macro(_) => self.only_for_host = true,
                Expr::Closure(_) => self.has_closure = true,
                Expr::Call(call) => {
                    let last = if let Expr::Path(path) = peeled(&call.func) {
                        path.path.segments.last()
                    } else {
                        None
                    };
                    self.calls_function |= last.is_none_or(|last| !is_capitalised(&last.ident));
                }
                _ => {}
            }
            visit::visit_expr(self, expr);
        }
    }
    let mut scan = HostCodeScan::default();
    scan.visit_expr(expr);
    // A constant or a range has the library's iterators. A host variable, such as a `Vec`, has only `std`'s.
    let has_host_methods = match chain_root(expr) {
        Expr::Call(_) | Expr::Struct(_) => true,
        root => name(root).is_some_and(|root| !is_capitalised(root)),
    };
    is_known(expr, origin)
        && (scan.only_for_host || !scan.calls_function && (!scan.has_closure || has_host_methods))
}

/// Parses the subject, the pattern and the guard of a `matches!`. Returns `None` for any other macro.
pub fn matches_parts(call: &Macro) -> Option<syn::Result<(Expr, Pat, Option<Expr>)>> {
    call.path.segments.last().filter(|last| last.ident == "matches")?;
    Some(call.parse_body_with(|input: ParseStream<'_>| {
        let (subject, _, pat) =
            (input.parse()?, input.parse::<Token![,]>()?, Pat::parse_multi_with_leading_vert(input)?);
        let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((subject, pat, guard))
    }))
}
