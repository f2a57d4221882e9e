//! Rewrites a kernel's body as plainer Rust, before it is staged.
//!
//! [`macros`] expands the user's `macro_rules!`, and [`elements`] then turns `&mut`s to array elements into
//! indices:
//!
//! ```text
//! for x in &mut a { *x = sq!(*x); }
//! =>   for x in &mut a { *x = (*x) * (*x); }
//! =>   for e in numbered(&a, 0) { a[e.__index] = a[e.__index] * a[e.__index]; }
//! ```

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

/// Describes `input` if it is a `&mut` to an array or a slice.
pub fn exclusive_parameter(input: &FnArg) -> Option<Exclusive> {
    let FnArg::Typed(input) = input else { return None };
    let (Pat::Ident(name), Type::Reference(reference)) = (&*input.pat, &*input.ty) else { return None };
    let is_slice = matches!(*reference.elem, Type::Slice(_));
    (reference.mutability.is_some() && (is_slice || matches!(*reference.elem, Type::Array(_))))
        .then(|| Exclusive { name: name.ident.clone(), is_slice })
}

/// Returns the body of a function or a closure, with the user's macros expanded and `&mut`s to elements
/// rewritten. Also returns `use` items that make rustc check that those macros are in scope.
pub fn body(mut body: Expr, exclusive: &[Exclusive]) -> (Expr, TokenStream) {
    let uses = macros::expand(&mut body);
    elements::rewrite(&mut body, exclusive);
    (body, uses)
}
