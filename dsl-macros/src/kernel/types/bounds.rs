//! Maps bounds to their staged forms.
//!
//! A kernel's code operates on staged values, so a bound that provides operations must move to the staged
//! type. A bound that describes the data, such as `Copy` or `Element`, stays:
//!
//! ```text
//! T: Copy + Add<Output = T>   =>   T: Copy + Stage, Staged<T>: Add<Output = Staged<T>>
//! T: PartialOrd               =>   T: Stage, Staged<T>: Compare
//! F: Fn(f32) -> f32           =>   F: Fn(Exp<f32>) -> Exp<f32> + Copy + Sync + 'static
//! ```

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Generics, Token, Type, TypeParamBound, WherePredicate, parse_quote};

use super::syntax::{COMPARISONS, FUNCTIONS, HOST_BOUNDS, ITERATORS, bare_name, bound_is, is_among};
use super::{Param, Types};
use crate::paths::{generated, private};

type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// Removes the bounds on types from `generics`, both inline and in the `where` clause, and returns them.
/// Higher-ranked predicates stay.
fn take_predicates(generics: &mut Generics) -> Vec<(Type, Bounds)> {
    let mut predicates: Vec<(Type, Bounds)> = Vec::new();
    for param in generics.type_params_mut() {
        let name = &param.ident;
        predicates.push((parse_quote!(#name), std::mem::take(&mut param.bounds)));
    }
    let clause = generics.make_where_clause();
    for predicate in std::mem::take(&mut clause.predicates) {
        match predicate {
            WherePredicate::Type(predicate) if predicate.lifetimes.is_none() => {
                predicates.push((predicate.bounded_ty, predicate.bounds))
            }
            other => clause.predicates.push(other),
        }
    }
    predicates
}

impl Types {
    /// Returns the bounds of `generics` as unstaged `where` predicates, leaving out those on closures.
    pub fn host_predicates(&self, generics: &Generics) -> Vec<TokenStream> {
        let mut generics = generics.clone();
        let mut predicates = take_predicates(&mut generics);
        predicates.retain(|(ty, _)| bare_name(ty).is_none_or(|name| self.as_pointer(name).is_none()));
        let others = generics.where_clause.into_iter().flat_map(|clause| clause.predicates);
        let lifetimes = generics.params.into_iter().filter_map(|param| match param {
            syn::GenericParam::Lifetime(param) if !param.bounds.is_empty() => Some(quote!(#param)),
            _ => None,
        });
        let written = predicates.into_iter().map(|(ty, bounds)| {
            // `Num` implies `Element`. Repeating it would hide from rustc that the staged type is `Exp<T>`.
            let is_number = bare_name(&ty).is_some_and(|name| self.is_number(name));
            let bounds = bounds.into_iter().filter(|bound| !(is_number && bound_is(bound, "Element")));
            quote!(#ty: #(#bounds)+*)
        });
        written.chain(others.map(|other| quote!(#other))).chain(lifetimes).collect()
    }

    /// Stages the arguments of each trait in `bounds`, and replaces `FnMut` and the iterator traits.
    pub(super) fn stage_traits(&self, bounds: &mut Bounds) {
        for bound in bounds {
            if let TypeParamBound::Trait(bound) = bound {
                self.stage_trait(&mut bound.path, false);
                let (p, Some(last)) = (private(generated(bound.span())), bound.path.segments.last()) else {
                    continue;
                };
                let arguments = last.arguments.clone();
                bound.path = match () {
                    // A staged closure changes its captured variables through loans, so it is always `Fn`.
                    () if last.ident == "FnMut" => parse_quote!(::core::ops::Fn),
                    () if last.ident == "IntoIterator" => parse_quote!(#p::Iterate),
                    () if is_among(&last.ident, ITERATORS) => parse_quote!(#p::Sequence),
                    () => continue,
                };
                bound
                    .path
                    .segments
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.arguments = arguments.clone());
            }
        }
    }

    /// Stages the bounds on a type that is a staged type itself: a closure, an `impl Trait`, or a trait's
    /// `Self`.
    pub fn stage_anonymous(&self, bounds: &mut Bounds) {
        let [is_function, may_borrow, is_iterator] =
            [FUNCTIONS, "FnMut", ITERATORS].map(|names| bounds.iter().any(|bound| bound_is(bound, names)));
        self.stage_traits(bounds);
        let p = private(generated(bounds.span()));
        let extra: Bounds = match is_function {
            _ if is_iterator => return,
            true if may_borrow => parse_quote!(::core::marker::Copy + ::core::marker::Sync),
            true => parse_quote!(::core::marker::Copy + ::core::marker::Sync + 'static),
            false => parse_quote!(#p::Value),
        };
        bounds.extend(extra);
    }

    /// Stages the bounds of `generics`, in place. A bound that provides operations moves from `T` to the
    /// staged type of `T`.
    pub fn stage_generics(&self, generics: &mut Generics) {
        let predicates = take_predicates(generics);
        let clause = generics.make_where_clause();
        for (ty, mut bounds) in predicates {
            let (p, kind) = (private(generated(ty.span())), bare_name(&ty).and_then(|name| self.param(name)));
            match kind {
                Some(Param::Function | Param::Iterator) if !bounds.is_empty() => {
                    self.stage_anonymous(&mut bounds)
                }
                Some(Param::Function | Param::Iterator | Param::Host | Param::Staged) => {}
                _ => {
                    let number = kind == Some(Param::Number);
                    let (mut host, mut moved) = (Bounds::new(), Bounds::new());
                    for mut bound in bounds {
                        let [element, comparison, orders, stays] =
                            ["Element", COMPARISONS, "PartialOrd Ord", HOST_BOUNDS]
                                .map(|names| bound_is(&bound, names));
                        match &mut bound {
                            // `Num` implies `Element`. Repeating it would hide from rustc that the staged
                            // type is `Exp<T>`.
                            _ if number && element => {}
                            TypeParamBound::Trait(_) if comparison && !orders => {
                                moved.push(parse_quote!(#p::Equal))
                            }
                            _ if comparison => moved.push(parse_quote!(#p::Compare)),
                            TypeParamBound::Trait(found) if !stays => {
                                self.stage_trait(&mut found.path, false);
                                moved.push(bound);
                            }
                            _ => host.push(bound),
                        }
                    }
                    if kind == Some(Param::Value) {
                        host.push(parse_quote!(#p::Stage));
                    }
                    let staged = self.stage(&ty);
                    clause.predicates.extend::<Option<WherePredicate>>(
                        (!moved.is_empty()).then(|| parse_quote!(#staged: #moved)),
                    );
                    bounds = host;
                }
            }
            clause
                .predicates
                .extend::<Option<WherePredicate>>((!bounds.is_empty()).then(|| parse_quote!(#ty: #bounds)));
        }
    }
}
