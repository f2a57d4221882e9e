//! Analyses of the user's syntax, which use no type information and generate no staged code.
//!
//! They reduce `syn`'s trees to the small models that `generate` works from. For example:
//!
//! ```text
//! (*p).rows[i]        =>   Place { root: p, steps: [Deref, Field(rows), Index(i)] }
//! Some(1 | 2) | None  =>   Or([Variant(Some, [Or([Literal(1), Literal(2)])]), Variant(None, [])])
//! ```

pub mod captures;
pub mod convention;
pub mod effects;
pub mod format;
pub mod library;
pub mod pattern;
pub mod place;
pub mod scoped;
pub mod subject;
pub mod sugar;
pub mod writes;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::{BinOp, Expr, ExprUnary, Lit, Stmt, UnOp};

/// Returns `expr` without the parentheses and invisible groups around it.
pub fn peeled(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => peeled(&inner.expr),
        Expr::Group(inner) => peeled(&inner.expr),
        other => other,
    }
}

/// Returns the identifier if `expr` is a single identifier.
pub fn name(expr: &Expr) -> Option<&Ident> {
    match peeled(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// Returns a key that is equal for two identifiers only if they have the same spelling and the same hygiene
/// context. On stable Rust, only a span's `Debug` text shows its context.
pub fn identity(ident: &Ident) -> String {
    format!("{ident} {:?}", ident.span().located_at(Span::call_site()))
}

/// Returns the identifiers in `tokens`, except for the names of fields and methods.
pub fn names_in(tokens: TokenStream) -> Vec<Ident> {
    let (mut names, mut dots) = (Vec::new(), 0);
    for token in tokens {
        let is_dot = matches!(&token, TokenTree::Punct(dot) if dot.as_char() == '.');
        match token {
            TokenTree::Ident(ident) if dots != 1 => names.push(ident),
            TokenTree::Group(group) => names.extend(names_in(group.stream())),
            _ => {}
        }
        dots = if is_dot { dots + 1 } else { 0 };
    }
    names
}

/// Returns the literal if `expr` is a literal, with or without a minus sign.
pub fn literal(expr: &Expr) -> Option<&Lit> {
    match peeled(expr) {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => literal(expr),
        _ => None,
    }
}

/// Returns the literal that would take its type from a cast of `expr`, as in `!0xFFFF_FFFF as u64`.
pub fn literal_under_cast(expr: &Expr) -> Option<&Lit> {
    match peeled(expr) {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_) | UnOp::Not(_), expr, .. }) => literal_under_cast(expr),
        Expr::Block(block)
            if let ([Stmt::Expr(only, None)], None) = (&block.block.stmts[..], &block.label) =>
        {
            literal_under_cast(only)
        }
        _ => None,
    }
}

/// Returns whether `op` is a compound assignment, such as `+=`.
pub fn assigns(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

/// Wraps `stmts` in a block expression.
pub fn block_of(stmts: &[Stmt]) -> Expr {
    let block = syn::Block { brace_token: Default::default(), stmts: stmts.to_vec() };
    Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block })
}
