//! `#[derive(Element)]`: a struct's layout, and the twin that stands for it at capture.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Meta, Result, Token, parse_quote};

use crate::kernel::{Types, bare_name};
use crate::paths::{private, twin};

/// The hints in all the `#[repr(..)]`s.
fn representation(attrs: &[Attribute]) -> Result<Vec<Meta>> {
    let mut hints = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("repr")) {
        hints.extend(attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    Ok(hints)
}

pub fn derive(input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        let message = "only a struct can be an `Element`; store a tag as an integer, or pass an enum as a \
                       `#[comptime]` parameter";
        return Err(Error::new(input.ident.span(), message));
    };
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new(lifetime.span(), "an `Element` is plain data, so it cannot borrow"));
    }
    let hints = representation(&input.attrs)?;
    if let Some(packed) = hints.iter().find(|hint| hint.path().is_ident("packed")) {
        return Err(Error::new_spanned(packed, "a GPU cannot read a misaligned field; remove `packed`"));
    }
    let is_fixed = hints.iter().any(|hint| hint.path().is_ident("C") || hint.path().is_ident("transparent"));

    let p = private(Span::call_site());
    let (name, twin, vis) = (&input.ident, twin(&input.ident), &input.vis);
    let mut generics = input.generics.clone();
    let types = Types::default().with(&generics);
    for param in generics.type_params_mut().filter(|param| !types.is_number(&param.ident)) {
        param.bounds.push(parse_quote!(#p::Element));
    }
    // A field that is no element would fail every item below. They assume that it is one, by a bound that
    // rustc does not check ahead because of its `for`, and one constant checks it.
    let is_plain = |ty: &&syn::Type| {
        input.generics.params.is_empty() && !bare_name(ty).is_some_and(|name| types.is_number(name))
    };
    let assumed: Vec<_> = data.fields.iter().map(|field| &field.ty).filter(is_plain).collect();
    generics
        .make_where_clause()
        .predicates
        .extend(assumed.iter().map(|ty| -> syn::WherePredicate { parse_quote!(for<'any> #ty: #p::Element) }));
    let (for_impl, arguments, bounds) = generics.split_for_impl();
    let members: Vec<_> = data.fields.members().collect();
    let as_element: Vec<_> = data
        .fields
        .iter()
        .map(|field| &field.ty)
        .map(|ty| quote_spanned!(ty.span()=> <#ty as #p::Element>))
        .collect();
    let fields = data.fields.iter().map(|field| {
        let (vis, name, colon, ty) = (&field.vis, &field.ident, &field.colon_token, &field.ty);
        quote_spanned!(ty.span()=> #vis #name #colon #p::Staged<#ty>)
    });
    let definition = match data.fields {
        Fields::Unnamed(_) => quote!((#(#fields),*) #bounds;),
        _ => quote!(#bounds { #(#fields),* }),
    };

    let constructor = matches!(data.fields, Fields::Unnamed(_)).then(|| {
        quote! {
            fn __constructor() -> ::core::option::Option<::core::any::TypeId> {
                ::core::option::Option::Some(::core::any::Any::type_id(&Self))
            }
        }
    });

    Ok(quote! {
        const _: () = {
            const fn is_element<T: #p::Element>() {}
            #(is_element::<#assumed>();)*
        };

        #[doc(hidden)]
        #[allow(dead_code, missing_debug_implementations)]
        #vis struct #twin #generics #definition

        #[automatically_derived]
        impl #for_impl ::core::clone::Clone for #twin #arguments #bounds {
            fn clone(&self) -> Self {
                *self
            }
        }

        #[automatically_derived]
        impl #for_impl ::core::marker::Copy for #twin #arguments #bounds {}

        #[automatically_derived]
        impl #for_impl #p::Stage for #name #arguments #bounds {
            type Exp = #twin #arguments;
        }

        #[automatically_derived]
        impl #for_impl #p::Value for #twin #arguments #bounds {
            type Host = #name #arguments;

            fn __leaves(&mut self, _visit: &mut dyn ::core::ops::FnMut(&mut #p::Leaf)) {
                #(#p::Value::__leaves(&mut self.#members, _visit);)*
            }

            fn __blank() -> Self {
                Self { #(#members: #p::blank()),* }
            }
        }

        #[automatically_derived]
        impl #for_impl #p::Element for #name #arguments #bounds {
            #[inline]
            fn __scalars(&self, _at: u32, _put: &mut impl ::core::ops::FnMut(u32, #p::Scalar)) {
                #(#as_element::__scalars(&self.#members, _at + ::core::mem::offset_of!(Self, #members) as u32, _put);)*
            }

            #[inline]
            fn __from_scalars(_at: u32, _get: &mut impl ::core::ops::FnMut(#p::Field) -> u64) -> Self {
                Self { #(#members: #as_element::__from_scalars(_at + ::core::mem::offset_of!(Self, #members) as u32, _get)),* }
            }

            #constructor

            fn __shape() -> #p::Shape {
                #p::Shape::record::<Self>(#is_fixed, &[
                    #((::core::stringify!(#members), ::core::mem::offset_of!(Self, #members), #as_element::__shape())),*
                ])
            }
        }

        #[automatically_derived]
        impl #for_impl #p::Comptime<#name #arguments> for #twin #arguments #bounds {
            fn __host(self) -> #name #arguments {
                #p::AsStaged.known(&self)
            }
        }
    })
}
