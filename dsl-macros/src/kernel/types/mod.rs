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

mod written;

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{
    GenericArgument, Generics, Path, PathArguments, ReturnType, Token, Type, TypeParamBound, WherePredicate,
    parse_quote, parse_quote_spanned,
};

pub use written::replace_self;

use super::refuse_all;
use crate::paths::{generated, private, staged_name};

const PRIMITIVES: &str = "bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64";

/// The library's generic types that are their own staged types. They are left as written, so that rustc can
/// infer their arguments and an `impl` can name them.
const UNCHANGED: &str = "Pull Push Mutable Writer Exp";

/// Names that may be a type of `std` or the user's own. The library's `Namesake` trait tells which.
const NAMESAKES: &str = "Ordering Vec";

/// The bounds that stay on the host type. Any other bound moves to the staged type.
const HOST_BOUNDS: &str = "Element Num Int Float Copy Clone Send Sync Sized Debug Display Default";

const COMPARISONS: &str = "PartialEq Eq PartialOrd Ord";
const FUNCTIONS: &str = "Fn FnMut FnOnce";
const ITERATORS: &str = "Iterator DoubleEndedIterator ExactSizeIterator IntoIterator";

/// The operator and conversion traits of `std`.
const OF_STD: &str = "Add Sub Mul Div Rem Neg Not BitAnd BitOr BitXor Shl Shr AddAssign SubAssign MulAssign DivAssign \
                      RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign From Into";

/// Returns whether `ident` is one of the space-separated `names`.
fn is_among(ident: &Ident, names: &str) -> bool {
    names.split(' ').any(|name| ident == name)
}

pub fn is_primitive(ident: &Ident) -> bool {
    is_among(ident, PRIMITIVES)
}

/// Returns whether `bound` is a trait with one of the space-separated `names`.
fn bound_is(bound: &TypeParamBound, names: &str) -> bool {
    matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| is_among(&last.ident, names)))
}

/// Returns the identifier if `ty` is a single identifier, such as `T` or `f32`.
pub fn bare_name(ty: &Type) -> Option<&Ident> {
    match ty {
        Type::Path(path) if path.qself.is_none() => path.path.get_ident(),
        Type::Group(inner) => bare_name(&inner.elem),
        Type::Paren(inner) => bare_name(&inner.elem),
        _ => None,
    }
}

/// Returns `T` if `ty` is `Option<T>`.
pub fn option_payload(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(payload) = arguments.args.first()? { Some(payload) } else { None }
}

/// Returns `T` if `ty` is `&[T]` or `&mut [T]`, and whether the reference is mutable.
pub fn slice_element(ty: &Type) -> Option<(&Type, bool)> {
    match ty {
        Type::Group(inner) => slice_element(&inner.elem),
        Type::Reference(reference) if let Type::Slice(slice) = &*reference.elem => {
            Some((&slice.elem, reference.mutability.is_some()))
        }
        _ => None,
    }
}

/// Returns the function pointer type `fn(A) -> R` if `bounds` include `Fn(A) -> R`, `FnMut` or `FnOnce`.
pub fn function_pointer<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<Type> {
    let TypeParamBound::Trait(bound) = bounds.into_iter().find(|bound| bound_is(bound, FUNCTIONS))? else {
        return None;
    };
    let (lifetimes, signature) = (&bound.lifetimes, &bound.path.segments.last()?.arguments);
    Some(parse_quote!(#lifetimes fn #signature))
}

/// Returns a compile error if `ty` is a bare slice or a raw pointer, which have no staged form.
pub fn refusal(ty: &Type) -> Option<TokenStream> {
    let message = match ty {
        Type::Slice(_) => "in a kernel a slice must stand behind a `&` or a `&mut`",
        Type::Ptr(_) => "a kernel has no pointers; use a `Mutable` and an index",

        _ => return None,
    };
    Some(refuse_all(ty, message))
}

/// Returns `Name` if `ty` is `Pull<Name>`, `Push<Name>` or `Mutable<Name>`.
pub fn named_element(ty: &Type) -> Option<&Ident> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| is_among(&last.ident, "Pull Push Mutable"))?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(element) = arguments.args.first()? { bare_name(element) } else { None }
}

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
    fn associated_type(&self, ty: &syn::TypePath) -> Option<Type> {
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

    /// Stages the arguments of each trait in `bounds`, and replaces `FnMut` and the iterator traits.
    fn stage_traits(&self, bounds: &mut Bounds) {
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
