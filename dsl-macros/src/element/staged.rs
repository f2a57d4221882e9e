//! Generates the staged type of a struct or an enum, and its trait implementations.
//!
//! The staged type is always a struct. For an enum it holds a tag and the fields of all variants side by
//! side:
//!
//! ```text
//! enum Shape { Circle(f32), Grid { n: u32 } }
//!
//! struct ShapeExp { __tag: Exp<u8>, __field0: Exp<f32>, __field1: Exp<u32> }
//! ```

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Fields, parse_quote};

use super::{Field, Record};
use crate::paths::{private, staged_name};

impl Record<'_> {
    /// Generates the staged type, with the traits that tie it to the host type and list its leaves.
    pub(super) fn staged_type(&self) -> TokenStream {
        let (p, fields) = (private(Span::call_site()), self.fields());
        let (name, staged_type, vis, generics) =
            (&self.input.ident, staged_name(&self.input.ident), &self.input.vis, &self.generics);
        let (for_impl, arguments, bounds) = generics.split_for_impl();
        let (tag, is_tuple) =
            (self.tag(), !self.is_enum() && matches!(self.variants[0].fields, Fields::Unnamed(_)));
        let declarations = fields.iter().map(|Field { staged, written, .. }| {
            let (vis, name, ty) = (&written.vis, (!is_tuple).then(|| quote!(#staged:)), &written.ty);
            quote_spanned!(ty.span()=> #vis #name #p::Staged<#ty>)
        });
        let tag_field = tag.iter().map(|tag| quote!(__tag: #p::Exp<#tag>,));
        let definition = match is_tuple {
            true => quote!((#(#declarations),*) #bounds;),
            false => quote!(#bounds { #(#tag_field)* #(#declarations),* }),
        };
        let staged = || fields.iter().map(|field| field.staged.to_token_stream());
        let members: Vec<_> = tag.iter().map(|_| quote!(__tag)).chain(staged()).collect();
        let normalise = fields.iter().map(|Field { variant, staged, .. }| match tag {
            Some(_) => quote!(#p::normalise_field(#p::is_tag(self.__tag, #variant), &mut self.#staged);),
            None => quote!(#p::Parts::__normalise(&mut self.#staged);),
        });
        let named = fields.iter().map(|Field { variant, member, staged, .. }| {
            let name = crate::paths::field_name(member);
            quote!((#variant, #name, &mut self.#staged))
        });
        let count = self.variants.len();
        let variants = tag.as_ref().map(|_| {
            quote! {
                fn __samples() -> ::std::vec::Vec<#name #arguments> {
                    #p::samples(#count)
                }

                fn __holds(&self, variant: usize) -> #p::Exp<bool> {
                    #p::is_tag(self.__tag, variant)
                }
            }
        });
        quote! {
            #[doc(hidden)]
            #[allow(dead_code, missing_debug_implementations)]
            #vis struct #staged_type #generics #definition

            #[automatically_derived]
            impl #for_impl ::core::clone::Clone for #staged_type #arguments #bounds {
                fn clone(&self) -> Self {
                    *self
                }
            }

            #[automatically_derived]
            impl #for_impl ::core::marker::Copy for #staged_type #arguments #bounds {}

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Stage for #name #arguments #bounds {
                type Exp = #staged_type #arguments;
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Value for #staged_type #arguments #bounds {
                type Host = #name #arguments;
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Parts for #staged_type #arguments #bounds {
                #p::written_as!(#name #arguments);

                fn __leaves(&mut self, _visit: &mut dyn ::core::ops::FnMut(&mut #p::Leaf)) {
                    #(#p::Parts::__leaves(&mut self.#members, _visit);)*
                }

                fn __blank() -> Self {
                    Self { #(#members: #p::blank()),* }
                }

                fn __normalise(&mut self) {
                    #(#normalise)*
                }
            }

            #[automatically_derived]
            impl #for_impl #p::Record for #staged_type #arguments #bounds {
                #variants

                fn __fields(&mut self) -> ::std::vec::Vec<#p::NamedField<'_>> {
                    ::std::vec![#(#named),*]
                }
            }
        }
    }

    /// Generates the traits that an element's staged type derives from its host type: `#[comptime]`
    /// arguments, `==`, `<`, `Default` and `as`.
    pub(super) fn conversions(&self) -> TokenStream {
        let (p, name, staged_type) =
            (private(Span::call_site()), &self.input.ident, staged_name(&self.input.ident));
        let (for_impl, arguments, bounds) = self.generics.split_for_impl();
        let [with_eq, with_order] = [quote!(PartialEq), quote!(PartialOrd)].map(|bound| {
            let mut clause = self.generics.clone().make_where_clause().clone();
            clause.predicates.push(parse_quote!(for<'any> #name #arguments: ::core::cmp::#bound));
            clause
        });
        // Autoref specialisation selects the `Default` to use, and it works only on a concrete type.
        let default = self.generics.params.is_empty().then(|| {
            quote! {
                #[automatically_derived]
                impl ::core::default::Default for #staged_type #bounds {
                    fn default() -> Self {
                        #[allow(unused_imports)]
                        use #p::methods::*;
                        (&&&#p::probe_type::<#name>()).__default()
                    }
                }
            }
        });
        let cast = (self.is_enum() && self.fields().is_empty() && self.generics.params.is_empty())
            .then(|| self.cast());
        quote! {
            #[automatically_derived]
            impl #for_impl #p::Comptime<#name #arguments> for #staged_type #arguments #bounds {
                fn __host(self) -> #name #arguments {
                    #p::AsStaged.known(&self)
                }
            }

            #[automatically_derived]
            impl #for_impl #p::Sided for #name #arguments #bounds {
                type Side = #p::OnHost;
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Equal for #staged_type #arguments #with_eq {
                fn __require_derived_eq() {
                    #p::require_derived_eq::<#name #arguments>();
                }
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #for_impl #p::Compare for #staged_type #arguments #with_order {
                fn __require_derived_order() {
                    #p::require_derived_order::<#name #arguments>();
                }
            }

            #default
            #cast
        }
    }

    /// Generates support for `as` on an enum, if all its variants are unit variants and its discriminants fit
    /// in 64 bits.
    fn cast(&self) -> Option<TokenStream> {
        let (p, name, staged_type) =
            (private(Span::call_site()), &self.input.ident, staged_name(&self.input.ident));
        let hints = || self.hints.iter().map(|hint| hint.path());
        if hints().any(|hint| hint.is_ident("u128") || hint.is_ident("i128"))
            || self.variants.iter().any(|variant| !matches!(variant.fields, Fields::Unit))
        {
            return None;
        }
        let ty = self.discriminant_type();
        let variants = self.variants.iter().map(|variant| variant.name);
        Some(quote! {
            #[automatically_derived]
            impl #p::Fieldless for #staged_type {
                type Discriminant = #ty;

                fn __discriminant(self) -> #p::Exp<#ty> {
                    #p::discriminant(self.__tag, &[#(#name::#variants as i64),*]).cast()
                }
            }
        })
    }
}
