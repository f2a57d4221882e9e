//! The check that a user's `PartialEq` or `PartialOrd` behaves like the derived one.
//!
//! A kernel compares structs and enums scalar by scalar, so a hand-written comparison would silently be
//! ignored. Stable Rust cannot ask whether an implementation is derived, and a derive macro does not see the
//! other derives beside it. So this module tests the host's implementation on many pairs of values, and
//! refuses the kernel if it ever disagrees with the derived one.
//!
//! Pairs that differ in one bit expose an ignored field or a tolerance. Pairs of small numbers expose a
//! comparison of normal forms, such as that of fractions.

use std::any::{TypeId, type_name};
use std::cmp::Ordering;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{LazyLock, Mutex, PoisonError};

use half::{bf16, f16};
use pitchstone_codegen::ir::{Scalar, Type};
use rustc_hash::FxHashSet;

use super::Element;
use super::declared::{Meaning, meanings};
use crate::capture::recorder::fail;

/// The most scalars in an element for which every bit is flipped. In a larger element, only the lowest and
/// the highest bit of each scalar are.
const MOST_TRIED_FULLY: usize = 64;
/// How many random pairs of small numbers are tested.
const SMALL_PAIRS: usize = 1024;

/// Refuses the kernel unless `T`'s `==` compares field by field.
pub fn require_derived_eq<T: Element + PartialEq>() {
    require::<T>("PartialEq", |a, b, order| (a == b) == (order == Some(Ordering::Equal)));
}

/// Refuses the kernel unless `T`'s `<` compares field by field.
pub fn require_derived_order<T: Element + PartialOrd>() {
    if meanings::<T>()
        .iter()
        .any(|(_, meaning)| matches!(meaning, Meaning::Tag(variants) if !variants.ascend))
    {
        fail(format!(
            "a kernel orders an enum's variants as they are listed, but `{}` has discriminants that do not ascend; list \
             the variants in their order, or compare `a as isize` with `b as isize`",
            type_name::<T>()
        ));
    }
    require::<T>("PartialOrd", |a, b, order| a.partial_cmp(b) == order);
}

/// Refuses the kernel unless `agrees` holds for all test pairs. It receives two values, and the order that
/// the derived comparison gives them. `name` is the trait's name, and a pass is cached for the process.
fn require<T: Element>(name: &'static str, agrees: impl Fn(&T, &T, Option<Ordering>) -> bool) {
    static PASSED: LazyLock<Mutex<FxHashSet<(TypeId, &str)>>> = LazyLock::new(Mutex::default);
    let passed = || PASSED.lock().unwrap_or_else(PoisonError::into_inner);
    if passed().contains(&(TypeId::of::<T>(), name)) {
        return;
    }
    let (types, meanings): (Vec<Type>, Vec<Meaning>) =
        meanings::<T>().into_iter().map(|(field, meaning)| (field.ty, meaning)).unzip();
    let try_pair = |pair: [Vec<u64>; 2]| {
        let [a, b] = pair.map(|bits| {
            let mut bits = bits.into_iter();
            T::__from_scalars(0, &mut |_| bits.next().unwrap_or(0))
        });
        agrees(&a, &b, derived_order(&a, &b)) && agrees(&b, &a, derived_order(&b, &a))
    };
    // A derived comparison never panics, so a panic counts as a disagreement.
    if !panic::catch_unwind(AssertUnwindSafe(|| pairs(&types, &meanings).all(try_pair))).unwrap_or(false) {
        fail(format!(
            "a kernel compares `{}` field by field, but its `{name}` does something else; derive `{name}`, or write \
             the comparison as a method in a `#[kernel] impl`",
            type_name::<T>()
        ));
    }
    passed().insert((TypeId::of::<T>(), name));
}

/// Compares two values scalar by scalar, as a derived `PartialOrd` would.
fn derived_order<T: Element>(a: &T, b: &T) -> Option<Ordering> {
    let [a, b] = [a, b].map(|value| {
        let mut scalars = Vec::new();
        value.__scalars(0, &mut |_, scalar| scalars.push(scalar));
        scalars
    });
    let order = |(x, y): (Scalar, Scalar)| match x.ty().is_float() {
        true => x.float().partial_cmp(&y.float()),
        false => Some(x.int().cmp(&y.int())),
    };
    a.into_iter()
        .zip(b)
        .map(order)
        .find(|order| *order != Some(Ordering::Equal))
        .unwrap_or(Some(Ordering::Equal))
}

/// Returns the bits of the small integer `n` as a scalar of type `ty`.
fn small(ty: Type, n: i64) -> u64 {
    match ty {
        Type::F16 => f16::from_f64(n as f64).to_bits().into(),
        Type::BF16 => bf16::from_f64(n as f64).to_bits().into(),
        Type::F32 => (n as f32).to_bits().into(),
        Type::F64 => (n as f64).to_bits(),
        _ => n as u64 & ty.mask(),
    }
}

/// Returns the test pairs for an element with these scalars. Each value is the bits of its scalars.
fn pairs(types: &[Type], meanings: &[Meaning]) -> impl Iterator<Item = [Vec<u64>; 2]> {
    let all = move |n: i64| types.iter().map(|&ty| small(ty, n)).collect::<Vec<_>>();
    // Every scalar is set to `n`, tags included. So counting up to the number of variants tests the fields of
    // each.
    let count =
        |meaning: &Meaning| if let Meaning::Tag(variants) = meaning { variants.count as i64 } else { 0 };
    let one_bit = (-1..meanings.iter().map(count).fold(4, i64::max)).flat_map(move |n| {
        types.iter().enumerate().flat_map(move |(position, ty)| {
            let step = if types.len() <= MOST_TRIED_FULLY { 1 } else { (ty.bits() as usize - 1).max(1) };
            (0..ty.bits()).step_by(step).map(move |bit| {
                let mut other = all(n);
                other[position] ^= 1 << bit;
                [all(n), other]
            })
        })
    });
    // A linear congruential generator, with Knuth's multiplier.
    let mut state = 0u64;
    let mut draw = move |&ty: &Type| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        small(ty, (state >> 33) as i64 % 6 - 1)
    };
    let small_pairs = (0..SMALL_PAIRS).flat_map(move |_| {
        let [a, b] = [(); 2].map(|()| types.iter().map(&mut draw).collect::<Vec<_>>());
        [[a.clone(), a.clone()], [a, b]]
    });
    one_bit.chain(small_pairs)
}
