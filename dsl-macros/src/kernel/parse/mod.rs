//! What the user's syntax says, as far as that shows without types. Nothing here writes code that records.

pub mod captures;
pub mod convention;
pub mod effects;
pub mod format;
pub mod lending;
pub mod library;
pub mod pattern;
pub mod place;
pub mod scoped;
pub mod subject;
pub mod sugar;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::{BinOp, Expr, ExprUnary, Lit, Stmt, UnOp};

/// The expression inside any brackets.
pub fn peeled(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => peeled(&inner.expr),
        Expr::Group(inner) => peeled(&inner.expr),
        other => other,
    }
}

/// The name that is all of an expression.
pub fn name(expr: &Expr) -> Option<&Ident> {
    match peeled(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// Tells apart names that `macro_rules!` hygiene keeps apart. Only `Debug` shows a span's hygiene.
pub fn identity(ident: &Ident) -> String {
    format!("{ident} {:?}", ident.span().located_at(Span::call_site()))
}

/// The names in some tokens, apart from those of fields and methods.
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

/// The literal, if this is one, with or without a minus sign.
pub fn literal(expr: &Expr) -> Option<&Lit> {
    match peeled(expr) {
        Expr::Lit(literal) => Some(&literal.lit),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => literal(expr),
        _ => None,
    }
}

/// The literal that gets its type from a cast of this expression, as in `!0xFFFF_FFFF as u64`.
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

/// Whether an operator is `+=` or one of its kin.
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

/// Statements as one expression.
pub fn block_of(stmts: &[Stmt]) -> Expr {
    let block = syn::Block { brace_token: Default::default(), stmts: stmts.to_vec() };
    Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block })
}
