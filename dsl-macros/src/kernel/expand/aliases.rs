//! Replaces each use of an *alias*, a name for a `&mut` to an array element, with the place that it refers
//! to.
//!
//! With `p` as an alias of `a[i]`:
//!
//! ```text
//! *p = p.x + 1;   =>   a[i] = a[i].x + 1;
//! bump(p);        =>   bump(&mut a[i]);
//! ```

use std::collections::VecDeque;

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprMethodCall, Lit, Member, Pat, Stmt, UnOp};

use crate::kernel::parse::captures::is_replaced;
use crate::kernel::parse::format::captured_names;
use crate::kernel::parse::pattern::Pattern;
use crate::kernel::parse::place::Place;
use crate::kernel::parse::scoped::{self, Bound, Visitor};
use crate::kernel::parse::{block_of, identity, name, names_in};
use crate::paths::generated;

/// The span and the message of a compile error.
pub type Refusal = (Span, String);

/// Adds to `aliases` each name that `pattern` binds when it is matched against `&mut place`, with the part of
/// `place` that the name refers to. Returns `None` if the pattern is not made of plain names, tuples, arrays
/// and structs.
pub fn name_parts(pattern: &Pattern, place: Expr, aliases: &mut Vec<(Ident, Expr)>) -> Option<()> {
    let mut field = |member: Member, part| name_parts(part, syn::parse_quote!(#place.#member), aliases);
    match pattern {
        Pattern::Wild => Some(()),
        Pattern::Tuple(parts) => parts.iter().enumerate().try_for_each(|(n, part)| field(n.into(), part)),
        Pattern::Struct(_, fields) => {
            fields.iter().try_for_each(|(member, part)| field(member.clone().ok()?, part))
        }
        Pattern::Array(parts) => parts
            .iter()
            .enumerate()
            .try_for_each(|(n, part)| name_parts(part, syn::parse_quote!(#place[#n]), aliases)),
        Pattern::Binding(syn::PatIdent { ident, by_ref: None, mutability: None, .. }, None) => {
            aliases.push((ident.clone(), place));
            Some(())
        }
        _ => None,
    }
}

/// Returns `stmts` with each alias replaced by its place. The names that `pat` binds are in scope in `stmts`.
/// Fails if an alias is used where the name of its array may mean another array.
pub fn substituted(pat: &Pat, stmts: &[Stmt], aliases: Vec<(Ident, Expr)>) -> Result<Vec<Stmt>, Refusal> {
    let last_use = stmts.iter().rposition(|stmt| {
        names_in(stmt.to_token_stream()).iter().any(|name| aliases.iter().any(|alias| alias.0 == *name))
    });
    let meanwhile = &stmts[..last_use.map_or(0, |last| last + 1)];
    let is_root_reassigned = aliases
        .iter()
        .filter_map(|alias| name(Place::of(&alias.1).root))
        .any(|root| is_replaced(root, meanwhile));
    let mut substitute = Substitute { aliases, is_root_reassigned, refusal: None };
    // Wrapping the statements in a closure makes the walk bind the names of `pat`.
    let mut whole = syn::parse_quote!(|#pat| {});
    let Expr::Closure(closure) = &mut whole else { unreachable!("it was written as one") };
    *closure.body = block_of(stmts);
    scoped::walk(&mut substitute, &mut whole);
    match (substitute.refusal, &whole) {
        (Some(refusal), _) => Err(refusal),
        (None, Expr::Closure(closure)) => {
            let body = syn::parse2::<syn::Block>(closure.body.to_token_stream());
            body.map(|body| body.stmts).map_err(|error| (error.span(), error.to_string()))
        }
        _ => unreachable!("only names are replaced"),
    }
}

struct Substitute {
    aliases: Vec<(Ident, Expr)>,
    /// Whether a variable that an alias is rooted in is reassigned while an alias is still in use.
    is_root_reassigned: bool,
    refusal: Option<Refusal>,
}

impl Substitute {
    /// Returns the place that `expr` refers to, if `expr` is an alias.
    fn place(&mut self, expr: &Expr, bound: &Bound) -> Option<Expr> {
        let used = name(expr).filter(|name| !bound.has(name))?;
        let (_, place) = self.aliases.iter().find(|(alias, _)| identity(alias) == identity(used))?;
        if let Some(array) =
            name(Place::of(place).root).filter(|array| bound.has(array) || self.is_root_reassigned)
        {
            let message = format!(
                "`{used}` is an element of `{array}`, but `{array}` may mean another array here; rename one"
            );
            self.refusal.get_or_insert((used.span(), message));
        }
        // `Verbatim` keeps the walk out of the place, whose array may have the same name as an alias.
        Some(Expr::Verbatim(place.to_token_stream()))
    }

    /// Adds a named argument to a formatting macro for each alias that its format string captures, as in
    /// `{p}`.
    fn show(&mut self, call: &mut syn::Macro, bound: &Bound) {
        type Arguments = syn::punctuated::Punctuated<Expr, syn::Token![,]>;
        let Ok(mut arguments) = call.parse_body_with(Arguments::parse_terminated) else { return };
        let format = arguments.iter().find_map(|argument| match argument {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(format), .. }) => Some(format.clone()),
            _ => None,
        });
        if let Some(format) = format {
            for shown in captured_names(&format.value()).iter().map(|name| Ident::new(name, format.span())) {
                if self.place(&syn::parse_quote!(#shown), bound).is_some() {
                    let label = Ident::new(&shown.to_string(), generated(format.span()));
                    arguments.push(syn::parse_quote!(#label = *#shown));
                    call.tokens = arguments.to_token_stream();
                }
            }
        }
    }
}

impl Visitor for Substitute {
    fn stmt(&mut self, stmt: &mut Stmt, _: &mut VecDeque<Stmt>, bound: &Bound) -> Option<Vec<Stmt>> {
        if let Stmt::Macro(stmt) = stmt {
            self.show(&mut stmt.mac, bound);
        }
        None
    }

    fn expr(&mut self, expr: &mut Expr, bound: &Bound) -> bool {
        let span = generated(expr.span());
        match expr {
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr: inner, .. }) => {
                if let Some(place) = self.place(inner, bound) {
                    *expr = place;
                    return false;
                }
            }
            // Fields, indices and method calls dereference automatically.
            Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Index(syn::ExprIndex { expr: inner, .. })
            | Expr::MethodCall(ExprMethodCall { receiver: inner, .. }) => {
                self.place(inner, bound).into_iter().for_each(|place| **inner = place);
            }
            Expr::Macro(call) => self.show(&mut call.mac, bound),
            _ => {
                if let Some(place) = self.place(expr, bound) {
                    *expr = Expr::Verbatim(quote_spanned!(span=> (&mut #place)));
                    return false;
                }
            }
        }
        true
    }
}
