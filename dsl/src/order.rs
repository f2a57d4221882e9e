//! The order in which the algorithms sort, for generic kernels.
//!
//! Elements compare part by part, as derived `PartialOrd` does, except that floats are ordered as by `total_cmp`.

use pitchstone_codegen::ir::{self, Binary, Type};

use crate::capture::recorder::{build, fail};
use crate::value::Value;
use crate::value::element::{Element, fields};
use crate::value::number::{Compare, Equal, Exp, sort_words, sorts_before};

/// An element that a kernel can order: a number, `bool` or `char`; a tuple, array, `Option` or `Reverse` of such; or a struct or
/// an enum that derives `PartialOrd`.
pub trait Ordered: Element<Exp: Compare> {}

impl<T: Element<Exp: Compare>> Ordered for T {}

/// An element that has `==` in a kernel: an [`Ordered`] one, or a struct or an enum that derives `PartialEq`.
pub trait Equatable: Element<Exp: Equal> {}

impl<T: Element<Exp: Equal>> Equatable for T {}

/// What stands for an [`Ordered`] element at capture, and so what a key function gives. `Self::Host` is that element.
pub trait SortKey: Compare + Value<Host: Ordered> {}

impl<V: Compare + Value<Host: Element>> SortKey for V {}

/// In a kernel: whether `a` sorts before `b`.
pub fn precedes<V: Compare>(a: V, b: V) -> Exp<bool> {
    sorts_before(a, b)
}

/// On the host: the size in bytes of each of a key's parts, from the most significant. None has more than 8.
pub fn part_sizes<K: Ordered>() -> Vec<usize> {
    let mut sizes = Vec::new();
    fields::<K>(|field| sizes.push(field.ty.size() as usize));
    sizes
}

/// In a kernel: an unsigned number that orders as one part of `key` does, and has that part's size. A radix sort takes its digits
/// from these. `part` must be known at capture.
pub fn part_bits<V: Compare>(key: V, part: Exp<usize>) -> Exp<u64> {
    let Some(word) = part.known().and_then(|part| sort_words(key).get(part).copied()) else {
        fail("`part_bits` takes the position of one of the key's parts, which must be known at capture")
    };
    Exp::new(build(|builder| {
        let (ty, unsigned) = (word.ty(), word.ty().unsigned());
        let bits = builder.to_bits(word, unsigned);
        let sign = ir::Value::int(unsigned, u64::from(ty.is_signed()) << (unsigned.bits() - 1));
        let flipped = builder.binary(Binary::Xor, bits, sign);
        builder.cast(flipped, Type::U64)
    }))
}
