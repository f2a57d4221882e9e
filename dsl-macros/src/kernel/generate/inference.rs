//! Finds the type parameters that rustc could not infer from a call of a staged function.
//!
//! A parameter `x: T` becomes `x: Staged<T>`. That is a projection, and rustc cannot infer `T` from one. It can from
//! `Pull<T>`, and from `Exp<T>`, which is what a number becomes. For any other type parameter, the function's parameters
//! are written in a form that ties the two types together (see the library's `staging::signature`):
//!
//! ```text
//! fn f<T>(x: T)            =>   fn f<T: Stage>(x: Argument<T, impl StandsFor<T>>)
//! fn f<T>(x: (T, usize))   =>   fn f<T: Stage>(x: Argument<(T, usize), impl StandsFor<(T, usize)>>)
//! ```

use proc_macro2::Ident;
use quote::ToTokens;
use syn::{FnArg, PatType, Signature, Type};

use super::function::{is_comptime, mentions};
use crate::kernel::types::{Types, bare_name, is_primitive, option_payload, slice_element};

/// Returns the parameters of `sig` whose types mention `name`.
fn uses<'a>(sig: &'a Signature, name: &'a Ident) -> impl Iterator<Item = &'a PatType> {
    let typed = sig
        .inputs
        .iter()
        .filter_map(|input| if let FnArg::Typed(input) = input { Some(input) } else { None });
    typed.filter(move |input| mentions(input.ty.to_token_stream(), name))
}

/// Marks in `types`, as host types, the type parameters of `sig` that only `#[comptime]` parameters use.
pub fn mark_host_params(types: &mut Types, sig: &Signature) {
    for name in sig.generics.type_params().map(|param| &param.ident) {
        if !mentions(sig.output.to_token_stream(), name)
            && uses(sig, name).next().is_some()
            && uses(sig, name).all(|input| input.attrs.iter().any(is_comptime))
        {
            types.keep_on_host(name);
        }
    }
}

/// The type parameters of one function that rustc could not infer from staged arguments.
#[derive(Default)]
pub struct Uninferable {
    /// Those that are the whole type of some parameter, as in `x: T` or `x: &T`.
    whole: Vec<Ident>,
    /// Those that occur only inside tuples, arrays and `Option`s.
    nested: Vec<Ident>,
}

impl Uninferable {
    /// Looks at the type parameters of `sig`, and at `of_impl`, which are those of the enclosing `impl`.
    pub fn find(types: &Types, sig: &Signature, of_impl: &[Ident]) -> Uninferable {
        let mut found = Uninferable::default();
        for name in sig.generics.type_params().map(|param| &param.ident).chain(of_impl) {
            let infers = |input: &PatType| {
                let ty = &*input.ty;
                slice_element(ty).is_some()
                    || matches!(ty, Type::Path(_)) && bare_name(ty).is_none() && !is_plain_data(types, ty)
            };
            let is_whole = |input: &PatType| match &*input.ty {
                Type::Reference(reference) => bare_name(&reference.elem).is_some(),
                ty => bare_name(ty).is_some(),
            };
            if types.is_value_param(name) && !uses(sig, name).any(infers) {
                let list = if uses(sig, name).any(is_whole) { &mut found.whole } else { &mut found.nested };
                list.push(name.clone());
            }
        }
        found
    }

    /// Returns whether a parameter of type `ty`, or of a reference to it, must tell rustc one of these type parameters.
    pub fn are_inferred_from(&self, types: &Types, ty: &Type) -> bool {
        match bare_name(ty) {
            Some(name) => self.whole.contains(name),
            None => {
                is_plain_data(types, ty)
                    && self.nested.iter().any(|name| mentions(ty.to_token_stream(), name))
            }
        }
    }
}

/// Returns whether `ty` is made only of tuples, arrays and `Option`s, over primitives and run-time type parameters. The
/// staged form of such a type is `Staged<ty>`, which is not so for one that holds a closure or a reference.
fn is_plain_data(types: &Types, ty: &Type) -> bool {
    match ty {
        Type::Tuple(tuple) => tuple.elems.iter().all(|part| is_plain_data(types, part)),
        Type::Array(array) => is_plain_data(types, &array.elem),
        _ if let Some(payload) = option_payload(ty) => is_plain_data(types, payload),
        _ => bare_name(ty)
            .is_some_and(|name| is_primitive(name) || types.is_number(name) || types.is_value_param(name)),
    }
}
