//! Recognises types and bounds by their spelling, which is all that a macro can see of them.
//!
//! ```text
//! &mut [Point]       =>   a mutable slice of `Point`
//! impl Fn(u8) -> u8  =>   a closure, with the signature `fn(u8) -> u8`
//! ```

use proc_macro2::{Ident, TokenStream};
use syn::{GenericArgument, PathArguments, Type, TypeParamBound, parse_quote};

use crate::kernel::refuse_all;

const PRIMITIVES: &str = "bool char u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64";

/// The bounds that stay on the host type. Any other trait bound moves to the staged type.
pub const HOST_BOUNDS: &str = "Element Num Int Float Copy Clone Send Sync Sized Debug Display Default";

pub const COMPARISONS: &str = "PartialEq Eq PartialOrd Ord";
pub const FUNCTIONS: &str = "Fn FnMut FnOnce";
pub const ITERATORS: &str = "Iterator DoubleEndedIterator ExactSizeIterator IntoIterator";

/// The operator and conversion traits of `std`.
pub const OF_STD: &str = "Add Sub Mul Div Rem Neg Not BitAnd BitOr BitXor Shl Shr AddAssign SubAssign MulAssign DivAssign \
                      RemAssign BitAndAssign BitOrAssign BitXorAssign ShlAssign ShrAssign From Into";

/// Returns whether `ident` is one of the space-separated `names`.
pub fn is_among(ident: &Ident, names: &str) -> bool {
    names.split(' ').any(|name| ident == name)
}

pub fn is_primitive(ident: &Ident) -> bool {
    is_among(ident, PRIMITIVES)
}

/// Returns whether `bound` is a trait with one of the space-separated `names`.
pub fn bound_is(bound: &TypeParamBound, names: &str) -> bool {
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
