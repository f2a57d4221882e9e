//! Maps staged types back to host types, where the user's code means the type as written.
//!
//! Inside a `#[kernel]` item, `Self`, associated types and a trait's parameters are all staged types. But
//! generic arguments, casts and patterns need the host types. In an `impl` for `Point`:
//!
//! ```text
//! size_of::<Self>()         =>   size_of::<Point>()
//! size_of::<Self::Part>()   =>   size_of::<<Self::Part as Value>::Host>()
//! ```

use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    AngleBracketedGenericArguments, Block, Expr, ExprPath, Generics, Path, PathArguments, Type, parse_quote,
};

use super::{Param, Types, bare_name};
use crate::kernel::parse::names_in;
use crate::paths::{generated, private};

fn is_self(ty: &Type) -> bool {
    bare_name(ty).is_some_and(|name| name == "Self")
}

/// Returns a visitor that replaces the type `Self` with `with`.
pub fn replace_self(with: &Type) -> impl VisitMut {
    struct Replace<'a>(&'a Type);

    impl VisitMut for Replace<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            if is_self(ty) { *ty = self.0.clone() } else { visit_mut::visit_type_mut(self, ty) }
        }
    }

    Replace(with)
}

/// A visitor that replaces each staged type with its host type.
struct AsWritten<'a> {
    types: &'a Types,
    /// Whether a trait's type parameters are replaced too. That needs a `Value` bound, which is added only to
    /// functions with a body.
    with_params: bool,
}

impl VisitMut for AsWritten<'_> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        let staged = match &*ty {
            _ if let Some(host) = self.types.host_self.as_ref().filter(|_| is_self(ty)) => {
                return *ty = host.clone();
            }
            Type::Path(path)
                if path.qself.is_none()
                    && path.path.segments.len() > 1
                    && path.path.segments[0].ident == "Self" =>
            {
                ty.clone()
            }
            Type::Path(path) if let Some(staged) = self.types.associated_type(path) => staged,
            _ if self.with_params
                && bare_name(ty).is_some_and(|name| self.types.param(name) == Some(Param::Staged)) =>
            {
                ty.clone()
            }
            _ => return visit_mut::visit_type_mut(self, ty),
        };
        let p = private(generated(ty.span()));
        *ty = parse_quote!(<#staged as #p::Value>::Host);
    }
}

/// A visitor for host code, which replaces staged types only in the generic arguments of functions and
/// methods. Elsewhere `Self` may be needed for its staged traits, as in `<Self as Shape>::CORNERS`.
struct HostCode<'a>(&'a Types);

impl VisitMut for HostCode<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_path_mut(&mut self, path: &mut ExprPath) {
        path.path
            .segments
            .last_mut()
            .into_iter()
            .for_each(|last| self.0.in_body().visit_path_segment_mut(last));
    }

    fn visit_expr_method_call_mut(&mut self, call: &mut syn::ExprMethodCall) {
        let turbofish = self.0.turbofish(call.turbofish.take().as_ref());
        visit_mut::visit_expr_method_call_mut(self, call);
        call.turbofish = turbofish;
    }
}

impl Types {
    /// Returns a visitor that replaces staged types with their host types.
    pub fn as_written(&self) -> impl VisitMut {
        AsWritten { types: self, with_params: false }
    }

    fn in_body(&self) -> AsWritten<'_> {
        AsWritten { types: self, with_params: true }
    }

    /// Returns an expression's path with host types as its generic arguments.
    pub fn expr_path(&self, path: &ExprPath) -> ExprPath {
        let mut path = path.clone();
        let last = path.path.segments.pop().map(|last| last.into_value());
        self.as_written().visit_expr_path_mut(&mut path);
        path.path.segments.extend(last.map(|mut last| {
            self.in_body().visit_path_segment_mut(&mut last);
            last
        }));
        path
    }

    /// Returns a method call's turbofish with host types as its arguments.
    pub fn turbofish(
        &self,
        written: Option<&AngleBracketedGenericArguments>,
    ) -> Option<AngleBracketedGenericArguments> {
        let mut arguments = written?.clone();
        self.in_body().visit_angle_bracketed_generic_arguments_mut(&mut arguments);
        Some(arguments)
    }

    /// Returns an expression that the host evaluates, with host types as the generic arguments of its calls.
    pub fn host_code(&self, tokens: &TokenStream) -> TokenStream {
        let is_staged = |name: &Ident| name == "Self" || self.is_param(name);
        match names_in(tokens.clone()).iter().any(is_staged).then(|| syn::parse2::<Expr>(tokens.clone())) {
            Some(Ok(mut expr)) => {
                HostCode(self).visit_expr_mut(&mut expr);
                expr.into_token_stream()
            }
            _ => tokens.clone(),
        }
    }

    /// Returns the path of a struct or a variant for a pattern or a literal, with a leading `Self` replaced
    /// by the host type.
    pub fn struct_path(&self, path: &Path) -> Path {
        let mut path = match &self.host_self {
            Some(Type::Path(host)) if path.segments[0].ident == "Self" && host.qself.is_none() => {
                let mut whole = host.path.clone();
                whole.segments.extend(path.segments.iter().skip(1).cloned());
                whole
            }
            _ => return path.clone(),
        };
        for segment in &mut path.segments {
            if let PathArguments::AngleBracketed(arguments) = &mut segment.arguments {
                arguments.colon2_token.get_or_insert_default();
            }
        }
        path
    }

    /// Adds `T: Value` to `generics` for each trait parameter `T` that `body` uses as a generic argument, so
    /// that its host type can be named.
    pub fn bound_measured_params(&self, body: &Block, generics: &mut Generics) {
        struct Arguments(Vec<Ident>);

        impl Visit<'_> for Arguments {
            fn visit_expr_path(&mut self, path: &ExprPath) {
                self.0.extend(names_in(
                    path.path.segments.last().map(|last| &last.arguments).into_token_stream(),
                ));
            }

            fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
                self.0.extend(names_in(call.turbofish.to_token_stream()));
                visit::visit_expr_method_call(self, call);
            }

            fn visit_macro(&mut self, call: &syn::Macro) {
                self.0.extend(names_in(call.tokens.clone()));
            }
        }

        for (param, _) in self.params.iter().filter(|(_, kind)| *kind == Param::Staged) {
            let (p, mut arguments) = (private(generated(param.span())), Arguments(Vec::new()));
            arguments.visit_block(body);
            if arguments.0.contains(param) {
                generics.make_where_clause().predicates.push(parse_quote!(#param: #p::Value));
            }
        }
    }
}
