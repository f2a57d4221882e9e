//! The names of `std` and of this library that a kernel treats specially.

use proc_macro2::Ident;
use syn::{Macro, Path};

fn is_among(ident: &Ident, names: &str) -> bool {
    let ident = ident.to_string();
    names.split_whitespace().any(|name| name == ident)
}

pub fn is_comptime(call: &Macro) -> bool {
    call.path.segments.last().is_some_and(|last| last.ident == "comptime")
}

/// Whether a path starts with `std::` or `core::`.
pub fn is_in_std(path: &Path) -> bool {
    path.segments.len() > 1 && is_among(&path.segments[0].ident, "std core")
}

/// The function, if a path may name one of these in a module of `std`. Unless it [`is_in_std`], it may also be the
/// user's own.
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

/// The name, if a path is a variant of `Option` or `Result`.
pub fn prelude_variant(path: &Path) -> Option<&Ident> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let (last, owner) = (names.next()?, names.next());
    let of = |name, variants| is_among(last, variants) && owner.is_none_or(|owner| owner == name);
    (of("Option", "Some None") || of("Result", "Ok Err")).then_some(last)
}

/// Whether `std`'s numbers have a function of this name that makes one.
pub fn is_conversion(name: &Ident) -> bool {
    is_among(name, "from from_bits from_le_bytes from_be_bytes from_ne_bytes from_f32 from_f64")
}

/// The methods and functions of `Exp<T>` that `T` may lack. Each group is named as in `staging::group`, and says
/// whether every concrete `T` has it, so that only a generic one can lack it.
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

/// A method of `Exp<T>` that may hide a trait's.
pub struct Clash {
    pub group: &'static str,
    pub only_if_generic: bool,
}

pub fn clash(method: &Ident) -> Option<Clash> {
    let (group, only_if_generic, _) = GROUPS.into_iter().find(|(.., names)| is_among(method, names))?;
    Some(Clash { group, only_if_generic })
}

/// How a method is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// How many it takes after the receiver.
    pub arguments: usize,
    /// Whether it takes them and the receiver by reference.
    pub borrows: bool,
}

/// The operations that have `checked_`, `strict_`, `overflowing_`, `saturating_` or `wrapping_` forms, by how many
/// arguments they take.
const OPERATIONS: [&str; 2] = [
    "neg abs ilog2 ilog10 isqrt next_power_of_two",
    "add sub mul div rem div_euclid rem_euclid pow shl shr ilog add_signed sub_signed add_unsigned sub_unsigned \
     signed_diff next_multiple_of",
];

/// The other methods of the library's `Methods`, with their arguments and whether they borrow.
const YIELDING: [(usize, bool, &str); 6] = [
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

/// The signature of a method that `Exp<T>` has by way of `Deref`, and that therefore yields to a trait's.
pub fn yielding_method(method: &Ident) -> Option<Signature> {
    let name = method.to_string();
    let in_family = name.split_once('_').and_then(|(family, operation)| {
        ["checked", "strict", "overflowing", "saturating", "wrapping"].contains(&family).then_some(())?;
        OPERATIONS.iter().position(|names| names.split_whitespace().any(|name| name == operation))
    });
    let listed = YIELDING.into_iter().find(|(.., names)| is_among(method, names));
    let (arguments, borrows, _) = listed.or(in_family.map(|arguments| (arguments, false, "")))?;
    clash(method).is_none().then_some(Signature { arguments, borrows })
}

/// The methods of `Pull`s, slices, `Option`s and `char`s that are most often called on an element or a captured variable.
const READING: &str = "len is_empty iter into_iter map zip zip_with enumerate rev skip sum reduce fold first last get get_or \
    contains windows chunks split_up is_some is_none is_some_and unwrap unwrap_or map_or as_ref clone into try_into to_f32 \
    to_digit pull push compute for_each update atomic_add";

/// Whether a method surely leaves its receiver as it is. If a user's method of this name changes it, that is an error.
pub fn only_reads(method: &Ident) -> bool {
    let is_of_number = clash(method).is_some() || yielding_method(method).is_some();
    is_of_number && !method.to_string().starts_with("make_") || is_among(method, READING)
}

/// Whether a method of slices takes or gives run-time values.
pub fn takes_slice(method: &Ident) -> bool {
    is_among(method, "iter get contains windows chunks chunks_exact split_at binary_search partition_point")
}

/// Whether a method of slices takes `&mut self`.
pub fn changes_slice(method: &Ident) -> bool {
    let names = "fill swap reverse copy_from_slice copy_within rotate_left rotate_right split_at_mut chunks_mut \
        chunks_exact_mut sort sort_by sort_by_key sort_unstable sort_unstable_by sort_unstable_by_key";
    is_among(method, names)
}

#[cfg(test)]
mod tests {
    use proc_macro2::Span;

    use super::*;

    /// These conversions are `std`'s traits', so a user's trait with those names is ambiguous in plain Rust too.
    #[test]
    fn every_generic_method_of_exp_has_a_group() {
        let api = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../public-api.txt")).unwrap();
        let (mut generic, mut methods) = (false, Vec::new());
        for line in api.lines() {
            match line.trim_start().strip_prefix("pub fn ") {
                Some(rest) if generic => methods.extend(rest.split(['(', '<']).next()),
                Some(_) => {}
                None => generic = line.starts_with("impl<T> Exp<T>"),
            }
        }
        assert!(methods.len() > 100, "{methods:?}");
        methods.retain(|name| clash(&Ident::new(name, Span::call_site())).is_none());
        assert_eq!(methods, ["from", "into", "try_from", "try_into"]);
    }
}
