//! Maps a type to its staged form.
//!
//! Tuples, arrays and references keep their structure. For any other type that the macro does not recognise,
//! it writes the projection `Staged<T>`, and rustc finds the staged type:
//!
//! ```text
//! [f32; 4]        =>   [Exp<f32>; 4]
//! Option<Point>   =>   OptionExp<Staged<Point>>
//! &mut [u8]       =>   SliceMutExp<u8>
//! ```

use quote::quote;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Path, PathArguments, ReturnType, Type, parse_quote, parse_quote_spanned};

use super::syntax::{bare_name, is_among, option_payload, refusal, slice_element};
use super::{Param, Types};
use crate::paths::{generated, private, staged_name};

/// The library's generic types that are their own staged types. They are left as written, so that rustc can
/// infer their arguments and an `impl` can name them.
const UNCHANGED: &str = "Pull Push Mutable Writer Exp";

/// Names that may be a type of `std` or the user's own. The library's `Namesake` trait tells which.
const NAMESAKES: &str = "Ordering Vec";

impl Types {
    /// Returns the staged form of `ty`.
    pub fn stage(&self, ty: &Type) -> Type {
        self.staged(ty, false)
    }

    /// Returns the staged form of the type that an `impl` is for.
    ///
    /// An inherent `impl` cannot be for a projection such as `Staged<Point>`, so it names `PointExp`
    /// directly. The type is then always the user's own, even if it is called `Lane` or `Ordering`. In a
    /// trait `impl`, those names may be the library's or `std`'s.
    pub fn stage_self(&self, ty: &Type, of_trait: bool) -> Type {
        match ty {
            Type::Path(path)
                if !of_trait
                    && path.path.segments.last().is_some_and(|last| !self.is_number(&last.ident)) =>
            {
                let mut path = path.clone();
                path.path
                    .segments
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.ident = staged_name(&last.ident));
                Type::Path(path)
            }
            _ => self.staged(ty, true),
        }
    }

    /// Returns the staged form of `ty`. In the `header` of an `impl`, a user's type is named directly, as
    /// `PointExp`, and not by a projection.
    fn staged(&self, ty: &Type, header: bool) -> Type {
        if let Some(error) = refusal(ty) {
            return Type::Verbatim(error);
        }
        let (mut ty, span) = (ty.clone(), generated(ty.span()));
        let p = private(span);
        if let Some(payload) = option_payload(&ty).map(|payload| self.staged(payload, header)) {
            return parse_quote_spanned!(span=> #p::OptionExp<#payload>);
        }
        if let Some((element, is_mutable)) = slice_element(&ty) {
            let (mut element, name) =
                (element.clone(), if is_mutable { quote!(SliceMutExp) } else { quote!(SliceExp) });
            self.as_written().visit_type_mut(&mut element);
            return parse_quote_spanned!(span=> #p::#name<#element>);
        }
        if let (true, Type::Reference(reference)) = (self.is_closure(&ty), &mut ty) {
            reference.mutability = None;
        }
        match &mut ty {
            Type::Tuple(tuple) => tuple.elems.iter_mut().for_each(|elem| *elem = self.staged(elem, header)),
            // Staging adds bounds, and `&impl A + B` does not parse without parentheses.
            Type::Reference(syn::TypeReference { elem, .. })
                if matches!(**elem, Type::ImplTrait(_) | Type::TraitObject(_)) =>
            {
                let anonymous = self.staged(elem, header);
                **elem = parse_quote_spanned!(span=> (#anonymous));
            }
            Type::Array(syn::TypeArray { elem, len, .. }) => {
                **elem = self.staged(elem, header);
                self.as_written().visit_expr_mut(len);
            }
            Type::Reference(syn::TypeReference { elem, .. })
            | Type::Paren(syn::TypeParen { elem, .. })
            | Type::Group(syn::TypeGroup { elem, .. }) => **elem = self.staged(elem, header),
            Type::ImplTrait(anonymous) => self.stage_anonymous(&mut anonymous.bounds),
            Type::TraitObject(object) => {
                self.stage_traits(&mut object.bounds);
                object.bounds.push(parse_quote!(::core::marker::Sync));
            }
            Type::BareFn(function) => {
                function.inputs.iter_mut().for_each(|input| input.ty = self.stage(&input.ty));
                self.stage_output(&mut function.output);
            }

            Type::Path(path) if path.path.segments[0].ident == "Self" => {}
            Type::Path(path) if let Some(staged) = self.associated_type(path) => return staged,
            Type::Path(path) => {
                self.as_written().visit_type_path_mut(path);
                let kind = path.path.get_ident().and_then(|name| self.param(name));
                let Some(last) = path.path.segments.last_mut() else { return ty };
                match kind {
                    _ if self.is_number(&last.ident) => return parse_quote_spanned!(span=> #p::Exp<#ty>),
                    Some(Param::Function | Param::Iterator | Param::Host | Param::Staged) => {}
                    None if is_among(&last.ident, UNCHANGED) && !last.arguments.is_empty() => {}
                    None if is_among(&last.ident, NAMESAKES) && (!header || last.arguments.is_empty()) => {
                        return parse_quote_spanned!(span=> <#ty as #p::Namesake>::Staged);
                    }
                    None if header && last.ident == "Result" && !last.arguments.is_empty() => {
                        let mut arguments = last.arguments.clone();
                        self.stage_arguments(&mut arguments, header);
                        return parse_quote_spanned!(span=> #p::ResultExp #arguments);
                    }
                    None if header && last.ident != "Lane" => last.ident = staged_name(&last.ident),
                    _ => return parse_quote_spanned!(span=> #p::Staged<#ty>),
                }
            }
            _ => {}
        }
        ty
    }

    /// Stages `T::Name` or `<T as Trait>::Name` as `<Staged<T> as Trait>::Name`, since the bound has moved to
    /// the staged type. Returns `None` for any other path, or if the trait is not known.
    pub(super) fn associated_type(&self, ty: &syn::TypePath) -> Option<Type> {
        let (mut path, name) = (ty.path.clone(), ty.path.segments.last()?);
        path.segments.pop();
        path.segments.pop_punct();
        let (owner, mut bound) = match &ty.qself {
            Some(qself) if qself.position > 0 => (bare_name(&qself.ty)?, path.clone()),
            Some(_) => return None,
            None => {
                let owner = path.get_ident()?;
                (owner, self.only_bounds.iter().rfind(|(param, _)| param == owner)?.1.clone())
            }
        };
        if !self.is_value_param(owner) {
            return None;
        }
        if let PathArguments::AngleBracketed(arguments) = &mut bound.segments.last_mut()?.arguments {
            let is_parameter =
                |argument: &GenericArgument| !matches!(argument, GenericArgument::AssocType(_));
            arguments.args = std::mem::take(&mut arguments.args).into_iter().filter(is_parameter).collect();
        }
        self.stage_trait(&mut bound, false);
        let p = private(generated(owner.span()));
        Some(parse_quote!(<#p::Staged<#owner> as #bound>::#name))
    }

    /// Stages the generic arguments of a trait's path, in place.
    pub fn stage_trait(&self, path: &mut Path, header: bool) {
        path.segments
            .last_mut()
            .into_iter()
            .for_each(|last| self.stage_arguments(&mut last.arguments, header));
    }

    pub fn stage_arguments(&self, arguments: &mut PathArguments, header: bool) {
        match arguments {
            PathArguments::AngleBracketed(arguments) => {
                for argument in &mut arguments.args {
                    if let GenericArgument::Type(ty) | GenericArgument::AssocType(syn::AssocType { ty, .. }) =
                        argument
                    {
                        *ty = self.staged(ty, header);
                    }
                }
            }
            PathArguments::Parenthesized(arguments) => {
                arguments.inputs.iter_mut().for_each(|input| *input = self.stage(input));
                self.stage_output(&mut arguments.output);
            }
            PathArguments::None => {}
        }
    }

    pub fn stage_output(&self, output: &mut ReturnType) {
        if let ReturnType::Type(_, ty) = output {
            **ty = self.stage(ty);
        }
    }
}
