//! Comparisons, which Rust's own traits cannot stage because they give a host `bool`.

use pitchstone_codegen::ir::{self, Binary, Expr, Type};

use super::{Exp, Prim, binary_words, lit};
use crate::capture::recorder::build;
use crate::value::{Value, words};

/// Numbers, `bool`, and tuples and arrays of them, which compare part by part.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be compared in a kernel",
    note = "numbers, `bool`, and tuples and arrays of them can; compare a struct's fields, and host values \
            inside `comptime!`"
)]
pub trait Compare: Value {}

#[diagnostic::do_not_recommend]
impl<T: Prim> Compare for Exp<T> {}
#[diagnostic::do_not_recommend]
impl<V: Compare, const N: usize> Compare for [V; N] {}

macro_rules! tuple_compare {
    ($($T:ident $i:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($T: Compare),*> Compare for ($($T,)*) {}
    };
}

for_tuples!(tuple_compare);

fn test(op: Binary, (a, b): (ir::Value, ir::Value)) -> Exp<bool> {
    Exp::new(binary_words(op, a, b))
}

/// The first parts that differ decide, and `last` compares the last parts.
fn lexicographic(a: Vec<ir::Value>, b: Vec<ir::Value>, last: Binary) -> Exp<bool> {
    let mut pairs = a.into_iter().zip(b).rev();
    let rest = pairs.next().map_or(lit(last == Binary::Le), |pair| test(last, pair));
    pairs.fold(rest, |rest, pair| test(Binary::Lt, pair) | test(Binary::Eq, pair) & rest)
}

pub(crate) fn equal<V: Compare>(a: V, b: V) -> Exp<bool> {
    same_parts(a, b)
}

/// Whether each scalar of `a` equals that of `b`.
pub(crate) fn same_parts(a: impl Value, b: impl Value) -> Exp<bool> {
    words(a).into_iter().zip(words(b)).fold(lit(true), |all, pair| all & test(Binary::Eq, pair))
}

/// `a < b`.
pub fn lt<V: Compare>(a: V, b: V) -> Exp<bool> {
    lexicographic(words(a), words(b), Binary::Lt)
}

/// `a <= b`.
pub fn le<V: Compare>(a: V, b: V) -> Exp<bool> {
    lexicographic(words(a), words(b), Binary::Le)
}

/// `a > b`.
pub fn gt<V: Compare>(a: V, b: V) -> Exp<bool> {
    lt(b, a)
}

/// `a >= b`.
pub fn ge<V: Compare>(a: V, b: V) -> Exp<bool> {
    le(b, a)
}

/// `a < b`, with floats ordered as by `total_cmp`.
pub(crate) fn sorts_before<V: Compare>(a: V, b: V) -> Exp<bool> {
    let [a, b] = [a, b].map(|value| words(value).into_iter().map(total_order).collect());
    lexicographic(a, b, Binary::Lt)
}

/// An integer that orders as `total_cmp` orders this scalar.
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
