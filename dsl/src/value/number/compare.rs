//! Comparisons of staged values.
//!
//! `PartialEq` and `PartialOrd` must return a host `bool`, so they cannot record. The macro calls this
//! module's functions in their place. Values compare scalar by scalar, in declaration order, as derived
//! implementations do.

use pitchstone_codegen::ir::{self, Binary, CheckKind, Expr, Type};

use super::operators::require;
use super::{Exp, Prim, binary_words, lit};
use crate::capture::recorder::{build, here};
use crate::value::element::{Element, lift};
use crate::value::enums::{OptionExp, OrderingExp, Record, ResultExp};
use crate::value::{Parts, Referent, map_words, normal_words, select, words};

/// A staged type that supports `==`, which compares it scalar by scalar.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared in a kernel",
    note = "derive `PartialEq` for a struct or an enum; compare host values inside `comptime!`"
)]
pub trait Equal: Parts {
    /// Refuses the kernel if the user's `PartialEq` for this type behaves differently from the derived one.
    #[doc(hidden)]
    fn __require_derived_eq() {}
}

/// A staged type that supports `<`, which compares its scalars lexicographically.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be ordered in a kernel",
    note = "derive `PartialOrd` for a struct or an enum; compare host values inside `comptime!`"
)]
pub trait Compare: Equal {
    /// Refuses the kernel if the user's `PartialOrd` for this type behaves differently from the derived one.
    #[doc(hidden)]
    fn __require_derived_order() {}
}

/// Implements [`Equal`] and [`Compare`] for the type `$Whole`, whose fields have the types `$V`.
macro_rules! part_by_part {
    ([$($V:ident $(: $Bound:path)?),*] [$($extra:tt)*] $Whole:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($V: Equal $(+ $Bound)?,)* $($extra)*> Equal for $Whole {
            fn __require_derived_eq() {
                $($V::__require_derived_eq();)*
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($V: Compare $(+ $Bound)?,)* $($extra)*> Compare for $Whole {
            fn __require_derived_order() {
                $($V::__require_derived_order();)*
            }
        }
    };
}

part_by_part!([] [T: Prim] Exp<T>);
part_by_part!([] [] OrderingExp);
part_by_part!([V] [const N: usize] [V; N]);
part_by_part!([V: Referent<<V as Parts>::Kind>] [] &V);
part_by_part!([V] [] OptionExp<V>);
part_by_part!([V, E] [] ResultExp<V, E>);

macro_rules! tuple_compare {
    ($($T:ident $i:tt),*) => {
        part_by_part!([$($T),*] [] ($($T,)*));

        impl<$($T),*> Composite for ($($T,)*) {}
    };
}
for_tuples!(tuple_compare);

/// Returns the scalars by which `value` is ordered, most significant first.
fn key<V: Compare>(value: V) -> Vec<ir::Value> {
    V::__require_derived_order();
    normal_words(value)
}

fn test(op: Binary, (a, b): (ir::Value, ir::Value)) -> Exp<bool> {
    Exp::new(binary_words(op, a, b))
}

/// Compares two lists of scalars lexicographically. `last` is `Lt` or `Le`, and so decides the result for
/// equal lists.
fn lexicographic(a: Vec<ir::Value>, b: Vec<ir::Value>, last: Binary) -> Exp<bool> {
    let mut pairs = a.into_iter().zip(b).rev();
    let rest = pairs.next().map_or(lit(last == Binary::Le), |pair| test(last, pair));
    pairs.fold(rest, |rest, pair| test(Binary::Lt, pair) | test(Binary::Eq, pair) & rest)
}

/// Implements `a == b`.
pub(crate) fn equal<V: Equal>(a: V, b: V) -> Exp<bool> {
    V::__require_derived_eq();
    all_equal(normal_words(a).into_iter().zip(normal_words(b)))
}

fn all_equal(pairs: impl Iterator<Item = (ir::Value, ir::Value)>) -> Exp<bool> {
    pairs.fold(lit(true), |all, pair| all & test(Binary::Eq, pair))
}

/// Returns whether the element with these `scalars` matches the constant pattern `constant`.
///
/// The fields of variants that are inactive in `constant` are not tested. Such a scalar is recognised by
/// flipping a bit of it, and finding that the decoded value is unchanged.
pub(crate) fn matches_constant<T: Element>(scalars: Vec<ir::Value>, constant: T) -> Exp<bool> {
    let wanted = words(lift(constant));
    let matters = |&position: &usize| {
        T::__EXTENT.is_native || {
            let mut bits = wanted
                .iter()
                .enumerate()
                .map(|(n, word)| word.known().unwrap_or(0) ^ u64::from(n == position));
            words(lift(T::__from_scalars(0, &mut |_| bits.next().unwrap_or(0)))) != wanted
        }
    };
    all_equal((0..wanted.len()).filter(matters).map(|position| (scalars[position], wanted[position])))
}

/// Implements `a < b`.
pub fn lt<V: Compare>(a: V, b: V) -> Exp<bool> {
    lexicographic(key(a), key(b), Binary::Lt)
}

/// Implements `a <= b`.
pub fn le<V: Compare>(a: V, b: V) -> Exp<bool> {
    lexicographic(key(a), key(b), Binary::Le)
}

/// Implements `a > b`.
pub fn gt<V: Compare>(a: V, b: V) -> Exp<bool> {
    lt(b, a)
}

/// Implements `a >= b`.
pub fn ge<V: Compare>(a: V, b: V) -> Exp<bool> {
    le(b, a)
}

/// Returns `a < b`, with floats ordered as by `total_cmp`.
pub(crate) fn sorts_before<V: Compare>(a: V, b: V) -> Exp<bool> {
    lexicographic(sort_words(a), sort_words(b), Binary::Lt)
}

/// Returns the sort key of `value` as integers and `bool`s, most significant first.
pub(crate) fn sort_words<V: Compare>(value: V) -> Vec<ir::Value> {
    key(value).into_iter().map(total_order).collect()
}

/// Returns `a.cmp(&b)`, with floats ordered as by `total_cmp`.
pub(crate) fn total_cmp<V: Compare>(a: V, b: V) -> OrderingExp {
    OrderingExp::of(sorts_before(a, b), sorts_before(b, a))
}

/// Returns `a.partial_cmp(&b)`, which is `None` if a NaN makes the values unordered.
pub(crate) fn partial_cmp<V: Compare>(a: V, b: V) -> OptionExp<OrderingExp> {
    let has_floats = words(a).iter().any(|word| word.ty().is_float());
    OptionExp::when(lit(!has_floats) | le(a, b) | gt(a, b), OrderingExp::of(lt(a, b), gt(a, b)))
}

/// Returns the lesser value, or `a` if they are equal, as `Ord::min` does.
pub(crate) fn least<V: Compare>(a: V, b: V) -> V {
    of_integers(Binary::Min, a, b).unwrap_or_else(|| select(sorts_before(b, a), b, a))
}

/// Returns the greater value, or `b` if they are equal, as `Ord::max` does.
pub(crate) fn greatest<V: Compare>(a: V, b: V) -> V {
    of_integers(Binary::Max, a, b).unwrap_or_else(|| select(sorts_before(b, a), a, b))
}

/// Returns the minimum or maximum `op` as one instruction, or `None` unless each value is a single integer.
fn of_integers<V: Compare>(op: Binary, a: V, b: V) -> Option<V> {
    let (&[x], &[y]) = (&key(a)[..], &key(b)[..]) else { return None };
    x.ty().is_int().then(|| map_words(a, |_| binary_words(op, x, y)))
}

/// Provides `PartialOrd::partial_cmp` for staged tuples, arrays, structs and enums.
pub trait PartiallyOrdered: Compare {
    #[allow(missing_docs)]
    fn partial_cmp(&self, other: &Self) -> OptionExp<OrderingExp> {
        partial_cmp(*self, *other)
    }
}

/// Provides the methods of `Ord` for staged tuples, arrays, structs and enums.
#[allow(missing_docs)]
pub trait TotallyOrdered: Compare {
    fn cmp(&self, other: &Self) -> OrderingExp {
        total_cmp(*self, *other)
    }

    fn min(self, other: Self) -> Self {
        least(self, other)
    }

    fn max(self, other: Self) -> Self {
        greatest(self, other)
    }

    #[track_caller]
    fn clamp(self, min: Self, max: Self) -> Self {
        here();
        require(CheckKind::Domain, !sorts_before(max, min), "`clamp` needs min <= max");
        select(sorts_before(self, min), min, select(sorts_before(max, self), max, self))
    }
}

/// A staged type other than a number. Numbers have their comparison methods already, in `Methods`.
pub trait Composite {}

impl<V: Record> Composite for V {}
impl<V, const N: usize> Composite for [V; N] {}
impl<V> Composite for OptionExp<V> {}
impl<V, E> Composite for ResultExp<V, E> {}
impl Composite for OrderingExp {}

impl<V: Composite + Compare> PartiallyOrdered for V {}
impl<V: Composite + Compare<Written: Ord>> TotallyOrdered for V {}

/// Maps a float to a signed integer with the order of `total_cmp`, by flipping the magnitude bits of a
/// negative one. Any other scalar is returned unchanged.
fn total_order(word: ir::Value) -> ir::Value {
    let signed = match word.ty() {
        Type::F16 | Type::BF16 => Type::I16,
        Type::F32 => Type::I32,
        Type::F64 => Type::I64,
        _ => return word,
    };
    build(|builder| {
        let bits = builder.expr(Expr::Bitcast(word, signed));
        let sign = builder.binary(Binary::Shr, bits, ir::Value::u32(signed.bits() - 1));
        let magnitude = builder.and(sign, ir::Value::int(signed, signed.mask() >> 1));
        builder.binary(Binary::Xor, bits, magnitude)
    })
}
