//! `#[kernel(host)]` on a trait. One trait serves both the host type and the staged type, so that a bound
//! means the same in host code and in any kernel.
//!
//! Each type in a method's signature is chosen by the *side* of `Self`. It is `f32` for `Circle`, and
//! `Exp<f32>` for `CircleExp`:
//!
//! ```text
//! trait Shape { fn area(&self) -> f32; }
//!
//! trait Shape: Copy + Sided + __DefaultsOfShape<Self::Side> {
//!     fn area(&self) -> <Self::Side as Side>::Of<f32>;
//! }
//! ```
//!
//! One default body cannot serve both sides. So it forwards to a hidden supertrait, which has a blanket
//! implementation for each side.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    FnArg, GenericArgument, ItemTrait, PathArguments, ReturnType, Signature, TraitItem, Type, parse_quote,
};

use super::both_sides::ForHost;
use super::function::{self, allowed_lints};
use super::items::{is_cfg, witness_method};
use crate::kernel::types::Types;
use crate::kernel::{refuse, refuse_all};
use crate::paths::private;

/// Rewrites `ty` to the type that it is on the side `side`.
fn on_side(ty: &mut Type, side: &TokenStream) {
    match ty {
        Type::Reference(syn::TypeReference { elem, .. })
        | Type::Array(syn::TypeArray { elem, .. })
        | Type::Paren(syn::TypeParen { elem, .. })
        | Type::Group(syn::TypeGroup { elem, .. }) => on_side(elem, side),
        Type::Tuple(tuple) => tuple.elems.iter_mut().for_each(|elem| on_side(elem, side)),
        Type::Path(path) if path.path.segments[0].ident == "Self" => {}
        Type::Path(path) => {
            let last = path.path.segments.last_mut().filter(|last| last.ident == "Option");
            if let Some(PathArguments::AngleBracketed(arguments)) = last.map(|last| &mut last.arguments)
                && let Some(GenericArgument::Type(payload)) = arguments.args.first_mut()
            {
                on_side(payload, side);
                return *ty = parse_quote!(#side::Option<#payload>);
            }
            *ty = parse_quote!(#side::Of<#ty>);
        }
        _ => {
            let message = "a method of a `#[kernel(host)]` trait takes and gives elements, and references to them; \
                           write a `#[kernel(host)]` function for this";
            *ty = Type::Verbatim(refuse_all(&*ty, message));
        }
    }
}

/// Returns `sig` with its types on the side `side`, and with plain names in place of its parameters'
/// patterns. Also returns those names.
fn signature(sig: &Signature, side: &TokenStream) -> (Signature, Vec<TokenStream>) {
    let (mut sig, mut names) = (sig.clone(), Vec::new());
    for input in &mut sig.inputs {
        match input {
            FnArg::Receiver(receiver) => {
                receiver.mutability = receiver.mutability.filter(|_| receiver.reference.is_some());
                names.push(receiver.self_token.to_token_stream());
            }
            FnArg::Typed(input) => {
                let name = format_ident!("argument{}", names.len());
                *input.pat = parse_quote!(#name);
                on_side(&mut input.ty, side);
                names.push(name.into_token_stream());
            }
        }
    }
    if let ReturnType::Type(_, ty) = &mut sig.output {
        on_side(ty, side);
    }
    (sig, names)
}

/// A visitor that rewrites `Self::Part` as `<Self as Trait>::Part`, for a default body that is moved out of
/// its trait.
struct Qualify<'a>(&'a syn::Ident);

impl VisitMut for Qualify<'_> {
    fn visit_type_path_mut(&mut self, ty: &mut syn::TypePath) {
        match ty.path.segments.iter().collect::<Vec<_>>()[..] {
            [owner, name] if ty.qself.is_none() && owner.ident == "Self" => {
                let own = self.0;
                *ty = parse_quote!(<Self as #own>::#name);
            }
            _ => syn::visit_mut::visit_type_path_mut(self, ty),
        }
    }
}

/// Expands `#[kernel(host)]` on a trait.
pub fn definition(mut item: ItemTrait) -> TokenStream {
    if let Some(param) = item.generics.params.first() {
        let error =
            refuse(param.span(), "a `#[kernel(host)]` trait cannot have parameters; use an associated type");
        return quote!(#error; #item);
    }
    let (p, defaults) = (private(Span::mixed_site()), format_ident!("__DefaultsOf{}", item.ident));
    let (own_side, mut types) = (quote!(<Self as #p::Sided>::Side), Types::default());
    types.host_self = Some(parse_quote!(<Self as #p::Value>::Host));
    let own_name = item.ident.clone();
    let (mut declared, mut on_host, mut staged) = (Vec::new(), Vec::new(), Vec::new());
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else { continue };
        let (sig, arguments) = signature(&method.sig, &quote!(<#own_side as #p::Side>));
        let (mut body, cfgs) = (quote!(;), method.attrs.iter().filter(is_cfg).collect::<Vec<_>>());
        if method.default.is_some() {
            let mut default = method.clone();
            let name = format_ident!("__default_{}", method.sig.ident, span = method.sig.ident.span());
            (default.sig.ident, default.attrs) = (name.clone(), cfgs.iter().copied().cloned().collect());
            let declaration = signature(&default.sig, &quote!(__Side)).0;
            declared.push(quote!(#(#cfgs)* #declaration;));
            Qualify(&own_name).visit_trait_item_fn_mut(&mut default);
            let mut sig = default.sig.clone();
            let staged_body = function::stage(&types, &[], &mut sig, default.default.as_ref());
            staged.push(quote!(#(#cfgs)* #sig #staged_body));
            ForHost.visit_trait_item_fn_mut(&mut default);
            on_host.push(default);
            let params = method.sig.generics.type_params().map(|param| &param.ident);
            let params = params.chain(method.sig.generics.const_params().map(|param| &param.ident));
            body = quote!({ <Self as #defaults<#own_side>>::#name::<#(#params),*>(#(#arguments),*) });
        }
        let (attrs, witness) = (&method.attrs, witness_method(method));
        *member = TraitItem::Verbatim(quote!(#(#attrs)* #sig #body #witness));
    }
    item.colon_token.get_or_insert_default();
    item.supertraits.push(parse_quote!(::core::marker::Copy));
    item.supertraits.push(parse_quote!(#p::Sided));
    item.supertraits.push(parse_quote!(#defaults<#own_side>));
    let (lints, name, vis) = (allowed_lints(Span::mixed_site()), &item.ident, &item.vis);
    let cfgs: Vec<_> = item.attrs.iter().filter(is_cfg).collect();
    quote! {
        #lints
        #item

        #(#cfgs)*
        #[doc(hidden)]
        #vis trait #defaults<__Side: #p::Side>: ::core::marker::Copy {
            #(#declared)*
        }

        #(#cfgs)*
        impl<__Type: #name + #p::Sided<Side = #p::OnHost>> #defaults<#p::OnHost> for __Type {
            #(#on_host)*
        }

        #(#cfgs)*
        #lints
        impl<__Type: #name + #p::Value> #defaults<#p::InKernel> for __Type {
            #(#staged)*
        }
    }
}
