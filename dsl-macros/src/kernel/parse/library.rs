//! The names from `std` and from this library that the macro recognises by their spelling.
//!
//! ```text
//! Option::Some    =>   a variant of the prelude      x.is_negative()   =>   may hide a trait's method
//! std::cmp::min   =>   has a staged replacement      xs.len()          =>   never changes its receiver
//! ```

use proc_macro2::Ident;
use syn::{Macro, Path};

fn is_among(ident: &Ident, names: &str) -> bool {
    let ident = ident.to_string();
    names.split_whitespace().any(|name| name == ident)
}

pub fn is_comptime(call: &Macro) -> bool {
    call.path.segments.last().is_some_and(|last| last.ident == "comptime")
}

/// Returns whether `path` starts with `std::` or `core::`.
pub fn is_in_std(path: &Path) -> bool {
    path.segments.len() > 1 && is_among(&path.segments[0].ident, "std core")
}

/// Returns the function's name if `path` may name one of the space-separated `functions` in `std`'s `module`.
/// Unless the path [`is_in_std`], it may also be a user's function of that name.
pub fn std_function<'a>(path: &'a Path, module: &str, functions: &str) -> Option<&'a Ident> {
    let names: Vec<_> = path.segments.iter().map(|segment| &segment.ident).collect();
    let (function, owners) = names.split_last()?;
    let is_there = match owners {
        [] => module == "mem" || module == "any",
        [owner] => *owner == module,
        [_, owner] => *owner == module && is_in_std(path),
        _ => false,
    };
    (is_there && is_among(function, functions)).then_some(*function)
}

/// Returns the variant's name if `path` is `Some`, `None`, `Ok` or `Err`, with or without its enum.
pub fn prelude_variant(path: &Path) -> Option<&Ident> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let (last, owner) = (names.next()?, names.next());
    let of = |name, variants| is_among(last, variants) && owner.is_none_or(|owner| owner == name);
    (of("Option", "Some None") || of("Result", "Ok Err")).then_some(last)
}

/// Returns whether `name` is an associated function that constructs a number, such as `from_bits`.
pub fn is_conversion(name: &Ident) -> bool {
    is_among(name, "from from_bits from_le_bytes from_be_bytes from_ne_bytes from_f32 from_f64")
}

/// The inherent methods and functions of `Exp<T>` that `T` itself may lack. Each entry has the name of a
/// group in the library's `staging::group`, whether only a generic `T` can lack the group's methods, and the
/// methods.
const GROUPS: [(&str, bool, &str); 10] = [
    (
        "Signed",
        false,
        "wrapping_abs overflowing_abs saturating_neg saturating_abs unsigned_abs cast_unsigned is_negative is_positive",
    ),
    (
        "Unsigned",
        false,
        "cast_signed is_power_of_two next_power_of_two is_multiple_of next_multiple_of div_ceil",
    ),
    (
        "Integer",
        true,
        "wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_shl wrapping_shr \
         wrapping_pow pow unbounded_shl unbounded_shr overflowing_add overflowing_sub overflowing_mul overflowing_neg \
         saturating_add saturating_sub saturating_mul abs_diff count_ones count_zeros leading_zeros leading_ones \
         trailing_zeros trailing_ones reverse_bits rotate_left rotate_right swap_bytes ilog2 ilog10 isqrt",
    ),
    (
        "WideFloat",
        false,
        "floor ceil trunc round round_ties_even sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos \
         atan sinh cosh tanh asinh acosh atanh fract recip powf powi log hypot atan2 sin_cos mul_add to_degrees \
         to_radians is_subnormal",
    ),
    (
        "AnyFloat",
        true,
        "copysign is_nan is_infinite is_finite is_normal is_sign_negative is_sign_positive to_bits from_bits",
    ),
    ("Magnitude", false, "abs"),
    ("Sign", false, "signum"),
    ("Arithmetic", false, "div_euclid rem_euclid midpoint"),
    ("Ordered", true, "min max clamp"),
    ("OnlyStaged", false, "cast word"),
];

/// Describes an inherent method of `Exp<T>` that may hide a trait's method.
pub struct Clash {
    pub group: &'static str,
    /// Whether every concrete number has the method in plain Rust, so that only generic code needs a check.
    pub only_if_generic: bool,
}

/// Returns the group of `method`, if it is an inherent method of `Exp<T>`.
pub fn clash(method: &Ident) -> Option<Clash> {
    let (group, only_if_generic, _) = GROUPS.into_iter().find(|(.., names)| is_among(method, names))?;
    Some(Clash { group, only_if_generic })
}

/// The shape of a method's parameter list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// How many arguments the method takes after the receiver.
    pub arguments: usize,
    /// Whether the method takes the receiver and the arguments by reference.
    pub borrows: bool,
}

/// The operations that have `checked_`, `strict_`, `overflowing_`, `saturating_` or `wrapping_` forms,
/// indexed by how many arguments they take.
const OPERATIONS: [&str; 2] = [
    "neg abs ilog2 ilog10 isqrt next_power_of_two",
    "add sub mul div rem div_euclid rem_euclid pow shl shr ilog add_signed sub_signed add_unsigned sub_unsigned \
     signed_diff next_multiple_of",
];

/// The other methods of the library's `Methods` type: the number of arguments, whether they are borrowed, and
/// the names.
const DEREF_METHODS: [(usize, bool, &str); 6] = [
    (0, false, "to_le to_be to_le_bytes to_be_bytes to_ne_bytes next_up next_down erf classify"),
    (1, false, "ilog then then_some"),
    (2, false, "carrying_add borrowing_sub carrying_mul"),
    (3, false, "carrying_mul_add"),
    (
        0,
        true,
        "is_ascii is_ascii_uppercase is_ascii_lowercase is_ascii_alphabetic is_ascii_digit is_ascii_alphanumeric \
         is_ascii_hexdigit is_ascii_graphic is_ascii_punctuation is_ascii_whitespace is_ascii_control \
         to_ascii_uppercase to_ascii_lowercase make_ascii_uppercase make_ascii_lowercase",
    ),
    (1, true, "eq ne lt le gt ge cmp partial_cmp total_cmp eq_ignore_ascii_case"),
];

/// Returns the signature of `method` if `Exp<T>` has it through `Deref`. A trait's method of the same name
/// takes precedence over such a method, and a path such as `Exp::<u32>::checked_add` does not find it.
pub fn deref_method(method: &Ident) -> Option<Signature> {
    let name = method.to_string();
    let in_family = name.split_once('_').and_then(|(family, operation)| {
        ["checked", "strict", "overflowing", "saturating", "wrapping"].contains(&family).then_some(())?;
        OPERATIONS.iter().position(|names| names.split_whitespace().any(|name| name == operation))
    });
    let listed = DEREF_METHODS.into_iter().find(|(.., names)| is_among(method, names));
    let (arguments, borrows, _) = listed.or(in_family.map(|arguments| (arguments, false, "")))?;
    clash(method).is_none().then_some(Signature { arguments, borrows })
}

/// Common methods of `Pull`s, slices, `Option`s and `char`s that do not take `&mut self`.
const READING: &str = "len is_empty iter into_iter map zip zip_with enumerate rev skip sum reduce fold first last get get_or \
    contains windows chunks split_up is_some is_none is_some_and unwrap unwrap_or map_or as_ref clone into try_into to_f32 \
    to_digit pull push compute for_each update atomic_add";

/// Returns whether `method` is assumed not to change its receiver. If a user's method of the same name takes
/// `&mut self`, calling it on an element or a captured variable is a compile error.
pub fn only_reads(method: &Ident) -> bool {
    let is_of_number = clash(method).is_some() || deref_method(method).is_some();
    is_of_number && !method.to_string().starts_with("make_") || is_among(method, READING)
}

/// Returns whether `method` is a slice method that takes or returns staged values, so that a constant
/// receiver must become a staged slice.
pub fn takes_slice(method: &Ident) -> bool {
    is_among(method, "iter get contains windows chunks chunks_exact split_at binary_search partition_point")
}

/// Returns whether `method` is a slice method that takes `&mut self`.
pub fn changes_slice(method: &Ident) -> bool {
    let names = "fill swap reverse copy_from_slice copy_within rotate_left rotate_right split_at_mut chunks_mut \
        chunks_exact_mut sort sort_by sort_by_key sort_unstable sort_unstable_by sort_unstable_by_key";
    is_among(method, names)
}

#[cfg(test)]
mod tests {
    use proc_macro2::Span;

    use super::*;

    /// Returns the names of the methods that `public-api.txt` lists for a type that starts with `ty`.
    fn methods_of(ty: &str) -> Vec<Ident> {
        let api = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../public-api.txt")).unwrap();
        let name = |line: &str| {
            let (_, rest) = line.trim_start().strip_prefix("pub fn ")?.strip_prefix(ty)?.split_once("::")?;
            Some(Ident::new(rest.split(['(', '<']).next()?, Span::call_site()))
        };
        let methods: Vec<Ident> = api.lines().filter_map(name).collect();
        assert!(methods.len() > 50, "{methods:?}");
        methods
    }

    /// The conversions need no group: they belong to traits of `std`, so a user's trait with the same names
    /// is ambiguous in plain Rust too.
    #[test]
    fn every_generic_method_of_exp_has_a_group() {
        let mut methods = methods_of("Exp<T>");
        methods.retain(|name| clash(name).is_none());
        methods.sort();
        assert_eq!(methods, ["from", "into", "try_from", "try_into"]);
    }

    /// Without a signature, a call by path such as `f64::erf(x)` would not find the method.
    #[test]
    fn every_method_behind_the_deref_has_a_signature() {
        let mut methods = methods_of("Methods<");
        methods.retain(|name| deref_method(name).is_none());
        assert_eq!(
            methods, ["clamp"; 2],
            "these are inherent for other numbers, or are missing from a table"
        );
    }
}
