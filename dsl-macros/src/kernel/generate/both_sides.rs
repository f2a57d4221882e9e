//! `#[kernel(host)]` on a function or an `impl`: keeps the item for the host, and adds a staged version.
//!
//! ```text
//! #[kernel(host)] fn sq(x: f32) -> f32 { x * x }
//!
//! fn sq(x: f32) -> f32 { x * x }
//! impl<F: Fn(f32) -> f32> StagedVersion<Marker, F> for Key<0, hash("sq")> {
//!     fn staged_version() -> fn(Exp<f32>) -> Exp<f32> { fn sq(x: Exp<f32>) -> Exp<f32> { x * x } sq }
//! }
//! ```
//!
//! A method call needs no such registration, since the receiver's type selects the version. The library's
//! `staging::both_sides` explains how a call by path finds the `StagedVersion`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, FnArg, GenericParam, Generics, ImplItem, ItemFn, ItemImpl, ReturnType, Signature, Type,
    Visibility, parse_quote,
};

use super::function;
use super::items::{self, is_cfg};
use crate::kernel::types::{Types, bare_name, function_pointer};
use crate::options::Options;
use crate::paths::{name_key, private};

/// A visitor that makes an item plain Rust. It drops the attributes that only kernels have, and adds the
/// `Sided` bounds that generic code needs to call the methods of `#[kernel(host)]` traits.
pub struct ForHost;

/// Imports the methods of generic numbers into `body`, if one of `generics` has a number as a parameter.
fn import_number_methods(generics: &[&Generics], body: &mut Block) {
    let has_number = |generics: &&Generics| {
        let types = Types::default().with(generics);
        generics.type_params().any(|param| types.is_number(&param.ident))
    };
    if generics.iter().any(has_number) {
        let p = private(Span::mixed_site());
        body.stmts.insert(0, parse_quote!(#[allow(unused_imports)] use #p::{HostFloat as _, HostInt as _};));
    }
}

impl VisitMut for ForHost {
    fn visit_item_fn_mut(&mut self, item: &mut ItemFn) {
        import_number_methods(&[&item.sig.generics], &mut item.block);
        visit_mut::visit_item_fn_mut(self, item);
    }

    fn visit_item_impl_mut(&mut self, item: &mut ItemImpl) {
        for member in &mut item.items {
            if let ImplItem::Fn(method) = member {
                import_number_methods(&[&item.generics, &method.sig.generics], &mut method.block);
            }
        }
        visit_mut::visit_item_impl_mut(self, item);
    }

    fn visit_attributes_mut(&mut self, attrs: &mut Vec<Attribute>) {
        attrs.retain(|attr| {
            !["unroll", "pipeline", "comptime", "kernel"].iter().any(|name| attr.path().is_ident(name))
        });
    }

    fn visit_generics_mut(&mut self, generics: &mut Generics) {
        let (p, types) = (private(Span::mixed_site()), Types::default().with(generics));
        let sided: Vec<_> =
            generics.type_params().filter(|param| types.has_own_trait(&param.ident)).cloned().collect();
        for name in sided.iter().map(|param| &param.ident) {
            generics.make_where_clause().predicates.push(parse_quote!(#name: #p::Sided<Side = #p::OnHost>));
        }
    }

    fn visit_fn_arg_mut(&mut self, input: &mut FnArg) {
        struct AddSide;
        impl VisitMut for AddSide {
            fn visit_type_mut(&mut self, ty: &mut Type) {
                let p = private(Span::mixed_site());
                match ty {
                    Type::ImplTrait(anonymous) if anonymous.bounds.iter().any(Types::is_own_trait) => {
                        *ty = parse_quote!((#anonymous + #p::Sided<Side = #p::OnHost>))
                    }
                    _ => visit_mut::visit_type_mut(self, ty),
                }
            }
        }
        AddSide.visit_fn_arg_mut(input);
        visit_mut::visit_fn_arg_mut(self, input);
    }
}

/// Expands `#[kernel(host)]` on a function.
pub fn function(mut item: ItemFn, options: Options) -> TokenStream {
    let mut host = item.clone();
    ForHost.visit_item_fn_mut(&mut host);
    let cfgs: Vec<_> = host.attrs.iter().filter(is_cfg).collect();
    item.attrs.retain(|attr| attr.path().is_ident("allow") || attr.path().is_ident("track_caller"));
    let (p, vis, name) = (private(Span::mixed_site()), &host.vis, &host.sig.ident);
    let definition = items::staged_function(&mut item, options);
    let (marker, scoped) =
        (format_ident!("__marker_of_{}", name), format_ident!("__staged_version_of_{}", name));
    let both = BothSides {
        marker: &marker,
        vis,
        cfgs: &cfgs,
        owner: quote!({ #p::name_key(::core::module_path!()) }),
        host: Version { path: name.to_token_stream(), sig: host.sig.clone(), of_impl: &Generics::default() },
        staged: Version { path: quote!(#definition #name), sig: item.sig, of_impl: &Generics::default() },
    };
    let (implementation, declared) = both.register();
    let (marker, declared, key) =
        (marker_type(&marker, &declared, &quote!(__Signature)), &declared.params, name_key(name));
    let (declared, of_key) = (declared.iter(), quote!(#p::StagedVersion<#marker, __F>));
    let function = quote!(<#p::Key<0, #key> as #of_key>::Function);
    quote! {
        #[allow(unused_parens)]
        #host

        #implementation

        // Where this trait is in scope, the function takes precedence over others with its name.
        #(#cfgs)*
        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code)]
        #vis trait #scoped<Marker, Function> {
            fn __resolve<G>(&self, _: G) -> Function;
        }

        #(#cfgs)*
        impl<#(#declared,)* __F, __First, __Signature> #scoped<#marker, #function>
            for &&&&&#p::Callee<__F, __First, 0, #key>
        where
            #p::Key<0, #key>: #of_key,
        {
            fn __resolve<__G>(&self, _: __G) -> #function {
                <#p::Key<0, #key> as #of_key>::staged_version()
            }
        }
    }
}

/// Expands `#[kernel(host)]` on an `impl`.
pub fn implementation(item: ItemImpl) -> TokenStream {
    let mut host = item.clone();
    ForHost.visit_item_impl_mut(&mut host);
    let (staged, _) = items::implementation(item.clone());
    let (mut types, written_trait) =
        (Types::default().with(&item.generics), item.trait_.as_ref().map(|each| &each.1));
    let staged_type = types.stage_self(&item.self_ty, written_trait.is_some());
    types.host_self = Some((*item.self_ty).clone());
    let (mut staged_generics, mut staged_trait) = (item.generics.clone(), written_trait.cloned());
    types.stage_generics(&mut staged_generics);
    staged_trait.iter_mut().for_each(|path| types.stage_trait(path, true));
    let owner = match &*item.self_ty {
        Type::Path(path) => path.path.segments.last().map_or(1, |last| name_key(&last.ident)),
        _ => 1,
    };
    let params: Vec<_> = item.generics.type_params().map(|param| param.ident.clone()).collect();
    let registrations = item.items.iter().zip(&host.items).filter_map(|members| {
        let (ImplItem::Fn(method), ImplItem::Fn(on_host)) = members else { return None };
        let (name, mut sig, is_method) =
            (&method.sig.ident, method.sig.clone(), method.sig.receiver().is_some());
        // A trait's method is found through its receiver, even as `Trait::method(x)`. The host's `default`
        // can simply run at capture.
        if written_trait.is_some() && (is_method || name == "default") {
            return None;
        }
        function::stage(
            &types,
            if is_method || written_trait.is_some() { &[] } else { &params },
            &mut sig,
            None,
        );
        let side = |ty: &Type, path: Option<&syn::Path>, mut sig: Signature| {
            let path = path.into_iter();
            let qualified = quote!(<#ty #(as #path)*>);
            WithoutSelf { ty, qualified: &qualified }.visit_signature_mut(&mut sig);
            (quote!(#qualified::#name), sig)
        };
        let (host_path, host_sig) = side(&host.self_ty, written_trait, on_host.sig.clone());
        let (staged_path, staged_sig) = side(&staged_type, staged_trait.as_ref(), sig);
        let both = BothSides {
            marker: &Ident::new("Marker", Span::mixed_site()),
            vis: &if written_trait.is_some() { parse_quote!(pub) } else { method.vis.clone() },
            cfgs: &item.attrs.iter().chain(&method.attrs).filter(is_cfg).collect::<Vec<_>>(),
            owner: quote!(#owner),
            host: Version { path: host_path, sig: host_sig, of_impl: &host.generics },
            staged: Version { path: staged_path, sig: staged_sig, of_impl: &staged_generics },
        };
        let registered = both.register().0;
        Some(quote!(const _: () = { #registered };))
    });
    let registrations: TokenStream = registrations.collect();

    quote!(#[allow(dead_code, unused_parens)] #host #[allow(dead_code)] #staged #registrations)
}

/// A visitor that replaces `Self`, so that a signature can be used outside its `impl`.
struct WithoutSelf<'a> {
    ty: &'a Type,
    /// `<Type as Trait>`, for the paths of associated types.
    qualified: &'a TokenStream,
}

impl VisitMut for WithoutSelf<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::Path(path) if path.qself.is_none() && path.path.segments[0].ident == "Self" => {
                let (qualified, rest) = (self.qualified, path.path.segments.iter().skip(1));
                *ty = if path.path.segments.len() == 1 {
                    self.ty.clone()
                } else {
                    parse_quote!(#qualified #(::#rest)*)
                };
            }
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

/// A function that exists on both sides, with what is needed to register its staged version.
struct BothSides<'a> {
    /// The name of the marker type to define for the function.
    marker: &'a Ident,
    vis: &'a Visibility,
    cfgs: &'a [&'a Attribute],
    /// An expression for the hash of the name of the function's module or type.
    owner: TokenStream,
    host: Version<'a>,
    staged: Version<'a>,
}

/// The host version or the staged version of a function.
struct Version<'a> {
    /// An expression that names the function.
    path: TokenStream,
    sig: Signature,
    /// The generics of the function's `impl`, which are empty for a free function.
    of_impl: &'a Generics,
}

/// The parameter types of both versions of a function, without any `impl Trait`, so that they can be written
/// in an `impl`'s header.
struct NamedInputs {
    host: Vec<Type>,
    staged: Vec<Type>,
    /// The generic parameters that the types need, and the `where` predicates on them.
    params: Vec<GenericParam>,
    bounds: Vec<TokenStream>,
}

fn input_types(sig: &Signature) -> Vec<Type> {
    let ty = |input: &FnArg| match input {
        FnArg::Receiver(receiver) => (*receiver.ty).clone(),
        FnArg::Typed(input) => (*input.ty).clone(),
    };
    sig.inputs.iter().map(ty).collect()
}

/// A visitor that calls a closure on each type, outermost first. If the closure returns a type, that type
/// replaces the visited one.
struct Replace<F>(F);

impl<F: FnMut(&Type) -> Option<Type>> VisitMut for Replace<F> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match self.0(ty) {
            Some(other) => *ty = other,
            None => visit_mut::visit_type_mut(self, ty),
        }
    }
}

/// Returns `params` without bounds or defaults, and with the lifetimes first.
fn unbounded<'a>(params: impl Iterator<Item = &'a GenericParam>) -> Generics {
    let mut params: Vec<GenericParam> = params
        .map(|param| match param {
            GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => parse_quote!(#lifetime),
            GenericParam::Type(syn::TypeParam { ident, .. }) => parse_quote!(#ident),
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => parse_quote!(const #ident: #ty),
        })
        .collect();
    params.sort_by_key(|param| !matches!(param, GenericParam::Lifetime(_)));
    parse_quote!(<#(#params),*>)
}

/// Generates the marker type, applied to the `declared` parameters and then to `signature`.
fn marker_type(marker: &Ident, declared: &Generics, signature: &TokenStream) -> TokenStream {
    let arguments = declared.params.iter().map(|param| match param {
        GenericParam::Lifetime(param) => param.lifetime.to_token_stream(),
        GenericParam::Type(syn::TypeParam { ident, .. })
        | GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
    });
    quote!(#marker<#(#arguments,)* #signature>)
}

impl BothSides<'_> {
    /// Returns the parameter types of both versions, with a new type parameter in place of each `impl Trait`.
    /// `types` describes the host version's generics.
    fn named_inputs(&self, types: &Types) -> NamedInputs {
        let Version { sig: host, of_impl: of_host, .. } = &self.host;
        let Version { sig: staged, of_impl: of_staged, .. } = &self.staged;
        let p = private(Span::mixed_site());
        let mut params: Vec<GenericParam> =
            of_staged.params.iter().chain(&staged.generics.params).cloned().collect();
        let clauses = [*of_staged, &staged.generics].into_iter().flat_map(|generics| &generics.where_clause);
        let mut bounds: Vec<_> =
            clauses.flat_map(|clause| &clause.predicates).map(ToTokens::to_token_stream).collect();
        bounds.extend(
            [*of_host, &host.generics].into_iter().flat_map(|generics| types.host_predicates(generics)),
        );
        // The host function is only named and never called, so a function pointer can stand for each closure
        // type.
        let pointer = |ty: &Type| bare_name(ty).and_then(|name| types.as_pointer(name));
        let (mut host_inputs, mut staged_inputs) = (input_types(host), input_types(staged));
        for (host_input, staged_input) in host_inputs.iter_mut().zip(&mut staged_inputs) {
            let mut names = Vec::new();
            Replace(|ty: &Type| {
                let Type::ImplTrait(syn::TypeImplTrait { bounds: own, .. }) = ty else { return None };
                let name = format_ident!("__Anonymous{}", params.len());
                params.push(parse_quote!(#name));
                bounds.push(quote!(#name: #own));
                names.push(name.clone());
                Some(parse_quote!(#name))
            })
            .visit_type_mut(staged_input);

            let mut names = names.into_iter();
            Replace(|ty: &Type| {
                let Type::ImplTrait(anonymous) = ty else { return pointer(ty) };
                let (name, own) = (names.next(), &anonymous.bounds);
                function_pointer(own).or_else(|| {
                    bounds.push(quote!(<#name as #p::Value>::Host: #own));
                    Some(parse_quote!(<#name as #p::Value>::Host))
                })
            })
            .visit_type_mut(host_input);
        }
        NamedInputs { host: host_inputs, staged: staged_inputs, params, bounds }
    }

    /// Generates the marker type and the implementations of `StagedVersion`. Also returns the marker's
    /// generic parameters.
    fn register(&self) -> (TokenStream, Generics) {
        let BothSides {
            marker,
            vis,
            cfgs,
            owner,
            host: Version { path: host_path, sig: host, of_impl: of_host },
            staged: Version { path: staged_path, sig: staged, .. },
        } = self;
        let p = private(Span::mixed_site());
        // A function pointer cannot return `impl Trait`, so such a function is not registered, and only the
        // host can call it.
        let mut is_anonymous = false;
        Replace(|ty: &Type| {
            is_anonymous |= matches!(ty, Type::ImplTrait(_));
            None
        })
        .visit_return_type_mut(&mut staged.output.clone());
        let types = Types::default().with(of_host).with(&host.generics);
        let NamedInputs { host: host_inputs, staged: staged_inputs, params, bounds } =
            self.named_inputs(&types);
        let declared = unbounded(params.iter());
        let (declarations, params) = (&declared.params, declared.params.iter());
        let mentions = declared.params.iter().filter_map(|param| match param {
            GenericParam::Lifetime(param) => Some(quote!(&#param ())),
            GenericParam::Type(param) => Some(quote!(#param)),
            GenericParam::Const(_) => None,
        });
        let definition = quote! {
            #(#cfgs)*
            #[doc(hidden)]
            #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
            #vis struct #marker<#(#params,)* __Signature>(::core::marker::PhantomData<(#(#mentions,)* __Signature,)>);
        };
        if is_anonymous {
            return (definition, declared.clone());
        }
        let own_params = || {
            staged.generics.params.iter().filter_map(|param| match param {
                GenericParam::Type(syn::TypeParam { ident, .. })
                | GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
                GenericParam::Lifetime(_) => None,
            })
        };
        let for_host =
            own_params().map(|name| types.as_pointer(name).map_or(quote!(#name), |ty| quote!(#ty)));
        let (for_staged, declarations) = (own_params(), declarations.iter().collect::<Vec<_>>());
        let (host_output, staged_output): (&ReturnType, &ReturnType) = (&host.output, &staged.output);
        let (key, function) = (name_key(&host.ident), quote!(fn(#(#staged_inputs),*) #staged_output));
        let marked = marker_type(marker, &declared, &quote!(fn(#(#host_inputs),*) #host_output));
        // The signature is among the trait's arguments, so the implementation is no more public than the
        // signature's types.
        let (lints, of_key) =
            (function::allowed_lints(Span::mixed_site()), quote!(#p::StagedVersion<#marked, __F>));
        let bounds = quote!(where __F: ::core::ops::Fn(#(#host_inputs),*) #host_output, #(#bounds,)*);
        let registered = quote! {
            #definition

            #(#cfgs)*
            #lints
            impl<#(#declarations,)* __F> #of_key for #p::Key<0, #key> #bounds {
                type Function = #function;

                fn staged_version() -> Self::Function {
                    let marked = #host_path::<#(#for_host),*>;
                    let _: fn(#(#host_inputs),*) #host_output = marked;
                    #p::require_marked::<__F, _>(marked);
                    { #staged_path::<#(#for_staged),*> }
                }
            }

            #(#cfgs)*
            #lints
            impl<#(#declarations,)* __F> #of_key for #p::Key<#owner, #key> #bounds {
                type Function = #function;

                fn staged_version() -> Self::Function {
                    <#p::Key<0, #key> as #of_key>::staged_version()
                }
            }
        };
        (registered, declared.clone())
    }
}
