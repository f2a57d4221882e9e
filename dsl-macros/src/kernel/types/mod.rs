//! Types and bounds as the user writes them, and what they are at capture.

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
use crate::paths::{generated, private, twin};

const PRIMITIVES: &str = "bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64";

/// Generic types that are the same at capture. They stay as they are written, so that rustc can infer their
/// arguments, and so that an `impl` can name them.
const UNCHANGED: &str = "Pull Push Mutable Writer Exp";

/// Types of `std`'s that a user may also have. The library tells them apart.
const NAMESAKES: &str = "Ordering Vec";

/// Bounds that speak of the type as written.
const HOST_BOUNDS: &str = "Element Num Int Float Copy Clone Send Sync Sized Debug Display Default";

const COMPARISONS: &str = "PartialEq Eq PartialOrd Ord";
const FUNCTIONS: &str = "Fn FnMut FnOnce";
const ITERATORS: &str = "Iterator DoubleEndedIterator ExactSizeIterator IntoIterator";

/// The other traits of `std`'s that kernels use as bounds.
const OF_STD: &str = "Add Sub Mul Div Rem Neg Not BitAnd BitOr BitXor Shl Shr AddAssign SubAssign MulAssign DivAssign \
                      RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign From Into";

fn is_among(ident: &Ident, names: &str) -> bool {
    names.split(' ').any(|name| ident == name)
}

pub fn is_primitive(ident: &Ident) -> bool {
    is_among(ident, PRIMITIVES)
}

/// Whether a bound is a trait with one of these names.
fn bound_is(bound: &TypeParamBound, names: &str) -> bool {
    matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| is_among(&last.ident, names)))
}

/// The name that is all of a type.
pub fn bare_name(ty: &Type) -> Option<&Ident> {
    match ty {
        Type::Path(path) if path.qself.is_none() => path.path.get_ident(),
        Type::Group(inner) => bare_name(&inner.elem),
        Type::Paren(inner) => bare_name(&inner.elem),
        _ => None,
    }
}

/// The payload, if a type is an `Option`.
pub fn option_payload(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(payload) = arguments.args.first()? { Some(payload) } else { None }
}

/// The element of `&[T]` or `&mut [T]`, and whether it is the second.
pub fn slice_element(ty: &Type) -> Option<(&Type, bool)> {
    match ty {
        Type::Group(inner) => slice_element(&inner.elem),
        Type::Reference(reference) if let Type::Slice(slice) = &*reference.elem => {
            Some((&slice.elem, reference.mutability.is_some()))
        }
        _ => None,
    }
}

/// The function pointer with the signature of an `Fn` among these bounds.
pub fn function_pointer<'a>(bounds: impl IntoIterator<Item = &'a TypeParamBound>) -> Option<Type> {
    let TypeParamBound::Trait(bound) = bounds.into_iter().find(|bound| bound_is(bound, FUNCTIONS))? else {
        return None;
    };
    let (lifetimes, signature) = (&bound.lifetimes, &bound.path.segments.last()?.arguments);
    Some(parse_quote!(#lifetimes fn #signature))
}

/// The error for a type that is common in Rust, but that no run-time value can have.
pub fn refusal(ty: &Type) -> Option<TokenStream> {
    let message = match ty {
        Type::Slice(_) => "in a kernel a slice must stand behind a `&` or a `&mut`",
        Type::Ptr(_) => "a kernel has no pointers; use a `Mutable` and an index",

        _ => return None,
    };
    Some(refuse_all(ty, message))
}

/// The element of `Pull<Name>`, `Push<Name>` or `Mutable<Name>`.
pub fn named_element(ty: &Type) -> Option<&Ident> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| is_among(&last.ident, "Pull Push Mutable"))?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(element) = arguments.args.first()? { bare_name(element) } else { None }
}

type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// Takes the bounds on types out of `generics`, wherever they are written.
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Param {
    Number,
    Function,
    Iterator,
    /// Any other run-time type.
    Value,
    /// One that only `#[comptime]` parameters use.
    Host,
    /// A trait's own, which is staged where the trait is used.
    Staged,
}

/// What is known about the generic parameters in scope.
#[derive(Clone, Default)]
pub struct Types {
    params: Vec<(Ident, Param)>,
    /// The parameters that have just one bound that moves, which must then be where their associated types
    /// are.
    only_bounds: Vec<(Ident, Path)>,
    /// The parameters that are closures, each with a function pointer of its signature.
    pointers: Vec<(Ident, Type)>,
    /// The parameters that a trait of the user's bounds.
    with_own_trait: Vec<Ident>,
    /// The parameters whose `Default` the body calls.
    pub defaults: Vec<Ident>,
    /// What `Self` is as written. In the generated item it is the twin.
    pub host_self: Option<Type>,
    /// Whether `Self`'s constants are those of `host_self`.
    pub constants_on_host: bool,
}

impl Types {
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

    /// Leaves a parameter and its bounds as they are written.
    pub fn keep_on_host(&mut self, ident: &Ident) {
        self.params.push((ident.clone(), Param::Host));
    }

    /// The same, for a parameter whose arguments are staged types.
    pub fn already_staged(&mut self, ident: &Ident) {
        self.params.push((ident.clone(), Param::Staged));
    }

    /// Whether a bound may be a trait of the user's.
    pub fn is_own_trait(bound: &TypeParamBound) -> bool {
        let is_known = [HOST_BOUNDS, COMPARISONS, FUNCTIONS, ITERATORS, OF_STD]
            .iter()
            .any(|names| bound_is(bound, names));
        matches!(bound, TypeParamBound::Trait(_)) && !is_known
    }

    /// Whether a trait is one of `std`'s, so that `Self::NAME` in its `impl` is a constant of the type.
    pub fn has_no_constants(path: &Path) -> bool {
        let names = [OF_STD, ITERATORS, "Default Index IndexMut Sum Product"];
        path.segments.last().is_some_and(|last| names.iter().any(|names| is_among(&last.ident, names)))
    }

    pub fn has_own_trait(&self, param: &Ident) -> bool {
        self.with_own_trait.contains(param)
    }

    /// A function pointer that can stand for a parameter, if that is a closure.
    pub fn as_pointer(&self, param: &Ident) -> Option<Type> {
        self.pointers.iter().rfind(|(name, _)| name == param).map(|(_, pointer)| pointer.clone())
    }

    /// The bounds of these generics as they are written, but for those of closures.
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
            // Said twice, it would hide that a number's twin is `Exp`.
            let is_number = bare_name(&ty).is_some_and(|name| self.is_number(name));
            let bounds = bounds.into_iter().filter(|bound| !(is_number && bound_is(bound, "Element")));
            quote!(#ty: #(#bounds)+*)
        });
        written.chain(others.map(|other| quote!(#other))).chain(lifetimes).collect()
    }

    /// Whether a type is a closure, or a reference to one.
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

    /// Whether a function's path may start with an alias of a number.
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

    pub fn is_number(&self, ident: &Ident) -> bool {
        self.param(ident).map_or(is_primitive(ident), |kind| kind == Param::Number)
    }

    pub fn is_param(&self, ident: &Ident) -> bool {
        self.param(ident).is_some()
    }

    pub fn is_value_param(&self, ident: &Ident) -> bool {
        self.param(ident) == Some(Param::Value)
    }

    pub fn stage(&self, ty: &Type) -> Type {
        self.staged(ty, false)
    }

    /// [`Types::stage`] for the type that an `impl` is for. A struct's twin must be named outright there, but only a
    /// trait can be implemented for the library's `Lane` or `std`'s `Ordering`.
    pub fn stage_self(&self, ty: &Type, of_trait: bool) -> Type {
        match ty {
            Type::Path(path)
                if !of_trait
                    && path.path.segments.last().is_some_and(|last| !self.is_number(&last.ident)) =>
            {
                let mut path = path.clone();
                path.path.segments.last_mut().into_iter().for_each(|last| last.ident = twin(&last.ident));
                Type::Path(path)
            }
            _ => self.staged(ty, true),
        }
    }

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
            // It gains bounds, and `&impl A + B` does not parse.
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
                    None if header && last.ident != "Lane" => last.ident = twin(&last.ident),
                    _ => return parse_quote_spanned!(span=> #p::Staged<#ty>),
                }
            }
            _ => {}
        }
        ty
    }

    /// `T::Name` or `<T as Trait>::Name`, if the bound that gives it has moved to what stands for `T`.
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

    /// Stages the types among the arguments of a trait.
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

    fn stage_traits(&self, bounds: &mut Bounds) {
        for bound in bounds {
            if let TypeParamBound::Trait(bound) = bound {
                self.stage_trait(&mut bound.path, false);
                let (p, Some(last)) = (private(generated(bound.span())), bound.path.segments.last()) else {
                    continue;
                };
                let arguments = last.arguments.clone();
                bound.path = match () {
                    // A closure's changes go through its loans.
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

    /// Stages the bounds of a type that is itself staged: a closure, an `impl Trait`, or a trait's `Self`.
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

    /// Moves each bound that speaks of operations from a type to what stands for it.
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
                            // Said twice, it would hide that a number's twin is `Exp`.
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
