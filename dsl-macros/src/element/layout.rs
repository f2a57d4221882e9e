//! Generates the `Element` implementation of a struct or an enum, which lists its scalars and their offsets
//! in device memory.
//!
//! ```text
//! struct Point { x: f32, y: f32 }
//!
//! impl Element for Point {
//!     fn __scalars(&self, at, put) {
//!         f32::__scalars(&self.x, at + offsets[0], put);
//!         f32::__scalars(&self.y, at + offsets[1], put);
//!     }
//!     fn __from_scalars(at, get) -> Self { Self { x: f32::__from_scalars(at + offsets[0], get), .. } }
//! }
//! ```

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Fields;
use syn::spanned::Spanned;

use super::{Field, Record};
use crate::paths::private;

impl Field<'_> {
    /// Generates `<Type as Element>`, with the span of the field's type.
    fn as_element(&self) -> TokenStream {
        let (p, ty) = (private(Span::call_site()), &self.written.ty);
        quote_spanned!(ty.span()=> <#ty as #p::Element>)
    }
}

impl Record<'_> {
    /// Generates the `Element` implementation.
    pub(super) fn layout(&self) -> TokenStream {
        let (p, name) = (private(Span::call_site()), &self.input.ident);
        let (for_impl, arguments, bounds) = self.generics.split_for_impl();
        let items = match self.tag() {
            Some(tag) => self.enum_layout(&tag),
            None => self.struct_layout(),
        };
        let is_tuple = |&variant: &usize| matches!(self.variants[variant].fields, Fields::Unnamed(_));
        let constructors = (0..self.variants.len()).filter(is_tuple).map(|variant| self.path(variant));
        quote! {
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Element for #name #arguments #bounds {
                #items

                fn __is_constructor(_function: ::core::any::TypeId) -> bool {
                    false #(|| _function == ::core::any::Any::type_id(&#constructors))*
                }
            }
        }
    }

    fn struct_layout(&self) -> TokenStream {
        let (p, fields) = (private(Span::call_site()), self.fields());
        let has_stable_layout =
            self.hints.iter().any(|hint| hint.path().is_ident("C") || hint.path().is_ident("transparent"));
        let (members, types): (Vec<_>, Vec<_>) =
            fields.iter().map(|field| (&field.member, field.as_element())).unzip();
        let positions: Vec<_> = (0..fields.len()).collect();
        let placement = quote! {
            #p::Placement::of_record(
                #p::Extent::native::<Self>(),
                [#((::core::mem::offset_of!(Self, #members), #types::__EXTENT)),*],
            )
        };
        quote! {
            const __EXTENT: #p::Extent = #placement.extent;

            #[inline]
            fn __scalars(&self, _at: u32, _put: &mut impl ::core::ops::FnMut(u32, #p::Scalar)) {
                let _offsets = const { #placement.offsets };
                #(#types::__scalars(&self.#members, _at + _offsets[#positions], _put);)*
            }

            #[inline]
            fn __from_scalars(_at: u32, _get: &mut impl ::core::ops::FnMut(#p::Field) -> u64) -> Self {
                let _offsets = const { #placement.offsets };
                Self { #(#members: #types::__from_scalars(_at + _offsets[#positions], _get)),* }
            }

            fn __shape() -> #p::Shape {
                #p::Shape::record::<Self>(#has_stable_layout, &[
                    #((::core::stringify!(#members), ::core::mem::offset_of!(Self, #members), #types::__shape())),*
                ])
            }
        }
    }

    /// Generates an enum's layout: the tag, and then the fields of every variant, without overlap. The tag is
    /// read modulo the number of variants, so any bits from the device give a valid value.
    fn enum_layout(&self, tag: &TokenStream) -> TokenStream {
        let (p, fields, count) = (private(Span::call_site()), self.fields(), self.variants.len());
        let types: Vec<_> = fields.iter().map(Field::as_element).collect();
        let placement =
            quote!(#p::Placement::in_order([<#tag as #p::Element>::__EXTENT #(, #types::__EXTENT)*]));
        let (numbers, paths): (Vec<_>, Vec<_>) =
            (0..count).map(|variant| (variant, self.path(variant))).unzip();
        let (positions, names): (Vec<_>, Vec<_>) =
            (1usize..).zip(fields.iter().map(|field| &field.staged)).unzip();
        let held = fields.iter().map(|Field { variant, member, .. }| {
            let path = self.path(*variant);
            quote!(match self {
                #path { #member: __field, .. } => ::core::option::Option::Some(__field),
                #[allow(unreachable_patterns)]
                _ => ::core::option::Option::None,
            })
        });
        let literals = (0..count).map(|variant| {
            let own = fields.iter().filter(|field| field.variant == variant);
            let (path, own) =
                (self.path(variant), own.map(|Field { member, staged, .. }| quote!(#member: #staged)));
            quote!(#path { #(#own),* })
        });
        let representation = self.discriminant_type();
        let discriminants = self.variants.iter().map(|variant| match variant.discriminant {
            Some(written) => quote!(::core::option::Option::Some(#written)),
            None => quote!(::core::option::Option::None),
        });
        quote! {
            const __EXTENT: #p::Extent = #placement.extent;

            #[inline]
            fn __scalars(&self, __at: u32, __put: &mut impl ::core::ops::FnMut(u32, #p::Scalar)) {
                let _offsets = const { #placement.offsets };
                let __tag: usize = match self { #(#paths { .. } => #numbers,)* };
                #p::Element::__scalars(&(__tag as #tag), __at, __put);
                #(#p::field_scalars(#held, __at + _offsets[#positions], __put);)*
            }

            #[inline]
            #[allow(clippy::modulo_one)]
            fn __from_scalars(__at: u32, __get: &mut impl ::core::ops::FnMut(#p::Field) -> u64) -> Self {
                let _offsets = const { #placement.offsets };
                let __tag = <#tag as #p::Element>::__from_scalars(__at, __get) as usize;
                #(let #names = #types::__from_scalars(__at + _offsets[#positions], __get);)*
                match __tag % #count {
                    #(#numbers => #literals,)*
                    _ => ::core::unreachable!(),
                }
            }

            fn __shape() -> #p::Shape {
                let __tag = #p::Shape::tag::<#tag, #representation>(&[#(#discriminants),*]);
                #p::Shape::of_enum::<Self>(&[__tag #(, #types::__shape())*])
            }
        }
    }
}
