//! Rewrites a body as plainer Rust, before it is staged.

mod definitions;
mod elements;
mod hygiene;
mod macros;
mod matcher;

use proc_macro2::{Ident, TokenStream};
use syn::{Expr, FnArg, Pat, Type};

/// The name of a parameter that is a `&mut` to an array or a slice.
pub fn exclusive_parameter(input: &FnArg) -> Option<Ident> {
    let FnArg::Typed(input) = input else { return None };
    let (Pat::Ident(name), Type::Reference(reference)) = (&*input.pat, &*input.ty) else { return None };
    (reference.mutability.is_some() && matches!(*reference.elem, Type::Array(_) | Type::Slice(_)))
        .then(|| name.ident.clone())
}

/// A function's or a closure's body without users' macros and loops over `iter_mut`. It also gives the items that tell
/// rustc that those macros are used.
pub fn body(mut body: Expr, exclusive: &[Ident]) -> (Expr, TokenStream) {
    let uses = macros::expand(&mut body);
    elements::rewrite(&mut body, exclusive);
    (body, uses)
}
