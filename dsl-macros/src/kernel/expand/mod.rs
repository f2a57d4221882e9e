//! Rewrites a body as plainer Rust, before it is staged.

mod aliases;
mod definitions;
mod elements;
mod hygiene;
mod macros;
mod matcher;

use proc_macro2::{Ident, TokenStream};
use syn::{Expr, FnArg, Pat, Type};

pub use hygiene::require_variables;

/// A parameter that is a `&mut` to an array or a slice.
pub struct Exclusive {
    name: Ident,
    is_slice: bool,
}

pub fn exclusive_parameter(input: &FnArg) -> Option<Exclusive> {
    let FnArg::Typed(input) = input else { return None };
    let (Pat::Ident(name), Type::Reference(reference)) = (&*input.pat, &*input.ty) else { return None };
    let is_slice = matches!(*reference.elem, Type::Slice(_));
    (reference.mutability.is_some() && (is_slice || matches!(*reference.elem, Type::Array(_))))
        .then(|| Exclusive { name: name.ident.clone(), is_slice })
}

/// A function's or a closure's body without users' macros and loops over `iter_mut`. It also gives items that check
/// that those macros are in scope.
pub fn body(mut body: Expr, exclusive: &[Exclusive]) -> (Expr, TokenStream) {
    let uses = macros::expand(&mut body);
    elements::rewrite(&mut body, exclusive);
    (body, uses)
}
