//! Maps the types and bounds that the user writes to their staged forms.
//!
//! ```text
//! f32              =>   Exp<f32>
//! (Point, &[u8])   =>   (Staged<Point>, SliceExp<u8>)
//! Pull<f32>        =>   Pull<f32>
//! T: Copy + Shape  =>   T: Copy + Stage, Staged<T>: Shape
//! ```
//!
//! How a type is staged depends on the generic parameters in scope, which [`Types`] classifies. [`syntax`]
//! recognises types and bounds by their spelling, [`stage`] maps types, [`bounds`] maps bounds, and
//! [`written`] maps staged types back to host types.

mod bounds;
mod stage;
mod syntax;
mod written;

use proc_macro2::Ident;
use syn::{Generics, Path, Type, TypeParamBound, WherePredicate};

use syntax::{COMPARISONS, FUNCTIONS, HOST_BOUNDS, ITERATORS, OF_STD, bound_is, is_among};
pub use syntax::{
    bare_name, function_pointer, is_primitive, named_element, option_payload, refusal, slice_element,
};
pub use written::replace_self;

/// How a type parameter is staged, as far as its bounds and uses show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Param {
    /// Bounded by `Num`, `Int` or `Float`. It is staged as `Exp<T>`.
    Number,
    /// A closure. The parameter stays, and the signature in its bound is staged.
    Function,
    /// An iterator. The parameter stays, and its bound becomes the library's iterator trait.
    Iterator,
    /// Any other run-time type. It is staged as `Staged<T>`.
    Value,
    /// Used only by `#[comptime]` parameters, and left as written.
    Host,
    /// A parameter of a trait. Its argument is staged where the trait is named, so it is a staged type
    /// already.
    Staged,
}

/// What the macro knows about the generic parameters and the `Self` type in scope.
#[derive(Clone, Default)]
pub struct Types {
    /// The type parameters, innermost last.
    params: Vec<(Ident, Param)>,
    /// The type parameters with exactly one bound that moves to the staged type, each with that trait.
    /// `T::Assoc` is resolved through it.
    only_bounds: Vec<(Ident, Path)>,
    /// The type parameters that are closures, each with the function pointer type of its signature.
    pointers: Vec<(Ident, Type)>,
    /// The type parameters that are bounded by a user's trait.
    with_own_trait: Vec<Ident>,
    /// The type parameters for which the body calls `T::default()`.
    pub defaults: Vec<Ident>,
    /// The host type of `Self`. In the generated item, `Self` is the staged type.
    pub host_self: Option<Type>,
    /// Whether `Self::CONSTANT` is looked up on `host_self`, and not on the staged type.
    pub constants_on_host: bool,
}

impl Types {
    /// Returns a copy of `self` with the type parameters of `generics` added.
    pub fn with(&self, generics: &Generics) -> Types {
        let mut types = self.clone();
        for param in generics.type_params() {
            let clauses = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
            let later = clauses.filter_map(|predicate| match predicate {
                WherePredicate::Type(predicate) if bare_name(&predicate.bounded_ty) == Some(&param.ident) => {
                    Some(&predicate.bounds)
                }
                _ => None,
            });
            let bounds: Vec<_> = later.flatten().chain(&param.bounds).collect();
            let has = |names| bounds.iter().any(|bound| bound_is(bound, names));
            let kind = match () {
                () if has("Num Int Float") => Param::Number,
                () if has(FUNCTIONS) => Param::Function,
                () if has(ITERATORS) => Param::Iterator,
                () => Param::Value,
            };
            types.params.push((param.ident.clone(), kind));
            types
                .pointers
                .extend(function_pointer(bounds.iter().copied()).map(|ty| (param.ident.clone(), ty)));
            types
                .with_own_trait
                .extend(bounds.iter().copied().any(Types::is_own_trait).then(|| param.ident.clone()));
            let moves =
                |bound: &&&TypeParamBound| !bound_is(bound, HOST_BOUNDS) && !bound_is(bound, COMPARISONS);
            if let [TypeParamBound::Trait(only)] = bounds.iter().filter(moves).collect::<Vec<_>>()[..] {
                types.only_bounds.push((param.ident.clone(), only.path.clone()));
            }
        }
        types
    }

    /// Marks a type parameter as a host type, so that it and its bounds are left as written.
    pub fn keep_on_host(&mut self, ident: &Ident) {
        self.params.push((ident.clone(), Param::Host));
    }

    /// Marks a type parameter as a staged type already, so that it and its bounds are left as written.
    pub fn already_staged(&mut self, ident: &Ident) {
        self.params.push((ident.clone(), Param::Staged));
    }

    /// Returns whether `bound` may be a user's trait, because its name is none that the macro knows.
    pub fn is_own_trait(bound: &TypeParamBound) -> bool {
        let is_known = [HOST_BOUNDS, COMPARISONS, FUNCTIONS, ITERATORS, OF_STD]
            .iter()
            .any(|names| bound_is(bound, names));
        matches!(bound, TypeParamBound::Trait(_)) && !is_known
    }

    /// Returns whether `path` is a trait of `std` without constants. In an `impl` of such a trait,
    /// `Self::NAME` must be an inherent constant.
    pub fn has_no_constants(path: &Path) -> bool {
        let names = [OF_STD, ITERATORS, "Default Index IndexMut Sum Product"];
        path.segments.last().is_some_and(|last| names.iter().any(|names| is_among(&last.ident, names)))
    }

    pub fn has_own_trait(&self, param: &Ident) -> bool {
        self.with_own_trait.contains(param)
    }

    /// Returns the function pointer type with the signature of `param`, if `param` is a closure.
    pub fn as_pointer(&self, param: &Ident) -> Option<Type> {
        self.pointers.iter().rfind(|(name, _)| name == param).map(|(_, pointer)| pointer.clone())
    }

    /// Returns whether `ty` is a closure, or a reference to one.
    pub fn is_closure(&self, ty: &Type) -> bool {
        match ty {
            Type::Reference(syn::TypeReference { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => {
                self.is_closure(elem)
            }
            Type::ImplTrait(syn::TypeImplTrait { bounds, .. })
            | Type::TraitObject(syn::TypeTraitObject { bounds, .. }) => {
                bounds.iter().any(|bound| bound_is(bound, FUNCTIONS))
            }
            _ => bare_name(ty).is_some_and(|name| self.param(name) == Some(Param::Function)),
        }
    }

    pub fn has_generic_number(&self) -> bool {
        self.params.iter().any(|(_, kind)| *kind == Param::Number)
    }

    /// Returns whether the type in a path such as `Real::from_bits` may be an alias of a number.
    pub fn may_be_alias(&self, function: &syn::ExprPath) -> bool {
        let owner = function.path.segments.iter().rev().nth(1).map(|owner| &owner.ident);
        function.qself.is_none()
            && owner.is_some_and(|owner| {
                !is_among(owner, "Self From Pull Exp") && !self.is_number(owner) && !self.is_param(owner)
            })
    }

    fn param(&self, ident: &Ident) -> Option<Param> {
        self.params.iter().rev().find(|(name, _)| name == ident).map(|&(_, kind)| kind)
    }

    /// Returns whether `ident` is a primitive, or a type parameter that is bounded to be a number.
    pub fn is_number(&self, ident: &Ident) -> bool {
        self.param(ident).map_or(is_primitive(ident), |kind| kind == Param::Number)
    }

    pub fn is_param(&self, ident: &Ident) -> bool {
        self.param(ident).is_some()
    }

    pub fn is_value_param(&self, ident: &Ident) -> bool {
        self.param(ident) == Some(Param::Value)
    }
}
