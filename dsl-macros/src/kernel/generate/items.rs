//! Expands `#[kernel]` on each kind of item: functions, `impl`s, traits and structs.
//!
//! An `impl` moves to the staged type. Its constructors and constants also appear on the host type, so that
//! the path `Point::new` needs no rewriting in a kernel:
//!
//! ```text
//! impl Point { fn new(x: f32) -> Self { .. }  fn norm(self) -> f32 { .. } }
//!
//! impl PointExp { fn new(x: Exp<f32>) -> Self { .. }  fn norm(self) -> Exp<f32> { .. } }
//! impl Point { fn new(x: Exp<f32>) -> PointExp { PointExp::new(x) } }
//! ```

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Expr, FnArg, ImplItem, Item, ItemFn, ItemImpl, ItemTrait, Signature, TraitItem, parse_quote,
};

use super::function::{self, allowed_lints};
use super::methods::witness;
use super::{both_sides, host_trait};
use crate::element;
use crate::kernel::parse::library::clash;
use crate::kernel::parse::sugar;
use crate::kernel::refuse;
use crate::kernel::types::{Types, bare_name, replace_self};
use crate::options::Options;
use crate::paths::private;

/// Expands `#[kernel]` on `item`.
pub fn item(item: Item, options: Options) -> TokenStream {
    match item {
        // A `const fn` is kept for the host too, since it would otherwise have no reason to be `const`.
        Item::Fn(item) if options.host || item.sig.constness.is_some() => both_sides::function(item, options),
        Item::Fn(mut item) => staged_function(&mut item, options),
        Item::Impl(item) if options.host => both_sides::implementation(item),
        Item::Impl(item) => {
            let (staged, on_host) = implementation(item);
            quote!(#staged #on_host)
        }
        Item::Trait(item) if options.host => host_trait::definition(item),
        Item::Trait(item) => definition(item),
        Item::Struct(item) => {
            let staged_type =
                element::of_arrays(&item.clone().into()).unwrap_or_else(syn::Error::into_compile_error);
            quote!(#[allow(dead_code)] #item #staged_type)
        }
        other => {
            let error = refuse(
                other.span(),
                "`#[kernel]` goes on a function, an `impl`, a trait or a struct; an enum needs `#[derive(Element)]`",
            );
            quote!(#error; #other)
        }
    }
}

/// Generates the staged version of a function, and leaves the staged signature in `item`.
pub fn staged_function(item: &mut ItemFn, options: Options) -> TokenStream {
    let mut body = function::stage(&Types::default(), &[], &mut item.sig, Some(&item.block));
    if let Some(at) = options.fused {
        let p = private(at);
        body = quote_spanned!(at=> { #p::fuse(); #body });
    }
    let (lints, ItemFn { attrs, vis, sig, .. }) = (allowed_lints(Span::mixed_site()), item);
    quote!(#(#attrs)* #lints #vis #sig #body)
}

/// Expands an item that is nested in a kernel's body. A function is staged, unless it is `const` or has its
/// own `#[kernel]`. Other items are left unchanged.
pub fn nested(inner: &Item) -> TokenStream {
    let is_mark = |attr: &Attribute| attr.path().segments.last().is_some_and(|last| last.ident == "kernel");
    match inner {
        Item::Fn(function) if function.sig.constness.is_none() && !function.attrs.iter().any(is_mark) => {
            item(inner.clone(), Options::default())
        }
        other => other.to_token_stream(),
    }
}

pub fn is_cfg(attr: &&Attribute) -> bool {
    attr.path().is_ident("cfg")
}

/// Stages an `impl`. Returns the `impl` for the staged type, and an `impl` for the host type with its
/// constants and constructors, if it has any.
pub fn implementation(mut item: ItemImpl) -> (TokenStream, Option<TokenStream>) {
    let mut types = Types::default().with(&item.generics);
    let host = (*item.self_ty).clone();
    *item.self_ty = types.stage_self(&host, item.trait_.is_some());
    types.constants_on_host = item.trait_.as_ref().is_none_or(|(_, path, _)| Types::has_no_constants(path))
        || bare_name(&host).is_some_and(|name| types.is_number(name));
    types.host_self = Some(host.clone());
    let trait_name = item.trait_.as_ref().and_then(|(_, path, _)| path.segments.last());
    let trait_name = trait_name.map(|last| last.ident.to_string()).unwrap_or_default();
    let (assigns, iterates) = (trait_name == "IndexMut", trait_name == "Iterator");
    if let Err(error) = stage_implemented_trait(&mut item, &trait_name, &host, &types) {
        return (quote!(#error;), None);
    }
    types.stage_generics(&mut item.generics);

    // Paths such as `Complex::new` and `Complex::ZERO` name the host type, so those members go there too.
    let (mut on_host, staged_type) = (Vec::new(), item.self_ty.clone());
    let params: Vec<_> = item.generics.type_params().map(|param| param.ident.clone()).collect();
    item.items.retain(|member| {
        !iterates || !matches!(member, ImplItem::Fn(method) if method.sig.ident == "size_hint")
    });
    for member in &mut item.items {
        match member {
            ImplItem::Fn(method) => {
                if assigns {
                    sugar::index_mut_as_assignment(method);
                }
                let is_constructor = item.trait_.is_none() && method.sig.receiver().is_none();
                let of_impl = if is_constructor { &params[..] } else { &[] };
                let body = function::stage(&types, of_impl, &mut method.sig, Some(&method.block));
                if is_constructor {
                    let (attrs, vis, forwarder) =
                        (&method.attrs, &method.vis, forwarder(&method.sig, &staged_type));
                    on_host.push(
                        quote!(#(#attrs)* #[allow(dead_code, clippy::new_ret_no_self)] #vis #forwarder),
                    );
                }
                let (attrs, vis, sig) = (&method.attrs, &method.vis, &method.sig);
                *member = ImplItem::Verbatim(quote!(#(#attrs)* #vis #sig #body));
            }
            ImplItem::Type(alias) => alias.ty = types.stage(&alias.ty),
            ImplItem::Const(constant) if item.trait_.is_none() => {
                on_host.push(constant.to_token_stream());
                // Keep the constant on the staged type as well, which is `Self` in the `impl` of a trait.
                let (cfgs, vis, name, mut ty) = (
                    constant.attrs.iter().filter(is_cfg),
                    &constant.vis,
                    &constant.ident,
                    constant.ty.clone(),
                );
                types.as_written().visit_type_mut(&mut ty);
                *member = ImplItem::Verbatim(
                    quote!(#(#cfgs)* #[allow(dead_code)] #[doc(hidden)] #vis const #name: #ty = <#host>::#name;),
                );
            }
            ImplItem::Const(constant) => {
                types.as_written().visit_type_mut(&mut constant.ty);
                constant.expr = Expr::Verbatim(types.host_code(&constant.expr.to_token_stream()));
            }
            _ => {}
        }
    }
    let (lints, (generics, _, bounds)) = (allowed_lints(Span::mixed_site()), item.generics.split_for_impl());
    let cfgs = item.attrs.iter().filter(is_cfg);
    let on_host =
        (!on_host.is_empty()).then(|| quote!(#(#cfgs)* #lints impl #generics #host #bounds { #(#on_host)* }));
    let item = if iterates { iterator(&item) } else { item.to_token_stream() };
    (quote!(#lints #item), on_host)
}

/// Stages the trait that `item` implements, if any, whose last segment is `name`. Some traits of `std` are
/// replaced by the library's, and some are a compile error. `host` is the type that the `impl` was written
/// for.
fn stage_implemented_trait(
    item: &mut ItemImpl,
    name: &str,
    host: &syn::Type,
    types: &Types,
) -> Result<(), TokenStream> {
    let Some((_, path, _)) = &mut item.trait_ else { return Ok(()) };
    if ["PartialEq", "PartialOrd", "Drop"].contains(&name) {
        let error = refuse(
            path.span(),
            &format!("a kernel cannot use its own `{name}`; write an ordinary method instead"),
        );
        return Err(error);
    }
    // The staged type has a `Default` already, which calls `OwnDefault` if that is implemented.
    if name == "Default" && item.generics.params.is_empty() && bare_name(host).is_some() {
        let p = private(path.span());
        *path = parse_quote!(#p::OwnDefault);
    }
    let own = [("IndexMut", "AssignIndexed"), ("Sum", "Sum"), ("Product", "Product")]
        .into_iter()
        .find(|it| it.0 == name);
    let is_of_std = own.is_some_and(|(name, _)| {
        name == "IndexMut" || item.items.iter().any(|member| takes_iterator(member, &name.to_lowercase()))
    });
    if let (Some((_, own)), Some(last), true) = (own, path.segments.last(), is_of_std) {
        let (p, own, arguments) = (private(path.span()), Ident::new(own, path.span()), &last.arguments);
        *path = parse_quote!(#p::#own #arguments);
    }
    types.stage_trait(path, true);
    Ok(())
}

/// Returns whether `member` is `fn name<I: Iterator<..>>(items: I)`. This tells `std`'s `Sum` and `Product`
/// from a user's traits of those names.
fn takes_iterator(member: &ImplItem, name: &str) -> bool {
    matches!(member, ImplItem::Fn(method) if method.sig.ident == name && method.sig.receiver().is_none()
        && method.sig.generics.to_token_stream().to_string().contains("Iterator"))
}

/// Turns a staged `impl Iterator` into implementations of the library's iterator traits, which drive the
/// user's `next`.
fn iterator(staged: &ItemImpl) -> TokenStream {
    let (p, staged_type, (generics, _, bounds)) =
        (private(Span::mixed_site()), &staged.self_ty, staged.generics.split_for_impl());
    let lints = allowed_lints(Span::mixed_site());
    let is_item = |member: &&ImplItem| matches!(member, ImplItem::Type(_));
    let item = staged.items.iter().filter(is_item);

    let next = staged.items.iter().filter(|member| !is_item(member));
    quote! {
        impl #generics #p::Iterate for #staged_type #bounds {
            #(#item)*

            fn __iter<'__a>(self) -> #p::Iter<'__a, Self::Item> where Self: '__a {
                #p::iter::stepped_by(self, <Self as #p::OwnIterator>::next).0
            }
        }

        impl #generics #p::Sequence for #staged_type #bounds {
            fn __resume<__R>(&mut self, f: impl FnOnce(&mut #p::Iter<'_, Self::Item>) -> __R) -> __R {
                let (mut items, state) = #p::iter::stepped_by(*self, <Self as #p::OwnIterator>::next);
                let result = f(&mut items);
                *self = state();
                result
            }

            fn __rest(&self) -> #p::Iter<'_, Self::Item> {
                #p::Iterate::__iter(*self)
            }
        }

        #lints
        impl #generics #p::OwnIterator for #staged_type #bounds {
            #(#next)*
        }
    }
}

/// Generates a function with the staged signature `sig` that calls the function of the same name on
/// `staged_type`.
fn forwarder(sig: &Signature, staged_type: &syn::Type) -> TokenStream {
    let mut sig = sig.clone();
    replace_self(staged_type).visit_signature_mut(&mut sig);
    let mut arguments = Vec::new();
    for (position, input) in sig.inputs.iter_mut().enumerate() {
        if let FnArg::Typed(input) = input {
            let name = quote::format_ident!("argument{position}", span = Span::mixed_site());
            *input.pat = parse_quote!(#name);
            arguments.push(name);
        }
    }
    let generics = sig.generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(param) => Some(&param.ident),
        syn::GenericParam::Const(param) => Some(&param.ident),
        syn::GenericParam::Lifetime(_) => None,
    });
    let name = &sig.ident;
    quote!(#sig { <#staged_type>::#name::<#(#generics),*>(#(#arguments),*) })
}

/// Generates the witness for a trait's method, if an inherent method of `Exp` may hide that method. See the
/// library's `staging::clashes`.
pub fn witness_method(method: &syn::TraitItemFn) -> Option<TokenStream> {
    let (p, name, cfgs) =
        (private(Span::mixed_site()), witness(&method.sig.ident), method.attrs.iter().filter(is_cfg));
    clash(&method.sig.ident)
        .map(|_| quote!(#(#cfgs)* #[doc(hidden)] fn #name(&self) -> #p::InTrait { #p::InTrait }))
}

/// Expands `#[kernel]` on a trait. The trait will be implemented by staged types.
fn definition(mut item: ItemTrait) -> TokenStream {
    let p = private(Span::mixed_site());
    let mut types = Types::default().with(&item.generics);
    types.host_self = Some(parse_quote!(<Self as #p::Value>::Host));
    types.stage_anonymous(&mut item.supertraits);
    item.colon_token.get_or_insert_default();
    // The arguments for a trait's parameters are staged wherever the trait is named.
    let params: Vec<_> = item.generics.type_params().map(|param| param.ident.clone()).collect();
    params.iter().for_each(|param| types.already_staged(param));
    for member in &mut item.items {
        match member {
            TraitItem::Fn(method) => {
                let body = function::stage(&types, &[], &mut method.sig, method.default.as_ref());
                let (attrs, sig) = (&method.attrs, &method.sig);
                let witness = witness_method(method);
                *member = TraitItem::Verbatim(quote!(#(#attrs)* #sig #body #witness));
            }
            TraitItem::Const(syn::TraitItemConst { default: Some((_, value)), .. }) => {
                *value = Expr::Verbatim(types.host_code(&value.to_token_stream()));
            }
            TraitItem::Type(alias) => {
                types.stage_anonymous(&mut alias.bounds);
                alias.colon_token.get_or_insert_default();
            }
            _ => {}
        }
    }
    let lints = allowed_lints(Span::mixed_site());
    quote!(#lints #item)
}
