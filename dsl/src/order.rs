//! The sort order of elements, for writing generic kernels that sort.
//!
//! Elements compare lexicographically, field by field, as with a derived `PartialOrd`, except that floats are
//! ordered as by `total_cmp`. A *part* of a key is one of the scalars that it is made of.

use pitchstone_codegen::ir::{self, Binary, Type};

use crate::capture::recorder::{build, fail};
use crate::value::Value;
use crate::value::element::{Element, fields};
use crate::value::number::{Compare, Equal, Exp, sort_words, sorts_before};

/// An element that kernels can order with `<`: a number, `bool` or `char`; a tuple, array, `Option` or
/// `Reverse` of ordered elements; or a struct or an enum that derives `PartialOrd`. Use it as a bound in host
/// code.
pub trait Ordered: Element<Exp: Compare> {}

impl<T: Element<Exp: Compare>> Ordered for T {}

/// An element that kernels can compare with `==`: an [`Ordered`] element, or a struct or an enum that derives
/// `PartialEq`. Use it as a bound in host code.
pub trait Equatable: Element<Exp: Equal> {}

impl<T: Element<Exp: Equal>> Equatable for T {}

/// The staged type of an [`Ordered`] element, such as `Exp<f32>` for `f32`. A key function in a kernel
/// returns one, and `Self::Host` is the element's own type.
pub trait SortKey: Compare + Value<Host: Ordered> {}

impl<V: Compare + Value<Host: Element>> SortKey for V {}

/// Returns whether `a` sorts strictly before `b`. Call it in a kernel.
pub fn precedes<V: Compare>(a: V, b: V) -> Exp<bool> {
    sorts_before(a, b)
}

/// Returns the size in bytes of each part of the key type `K`, most significant first. No part has more than
/// 8 bytes. Call it on the host.
pub fn part_sizes<K: Ordered>() -> Vec<usize> {
    let mut sizes = Vec::new();
    fields::<K>(|field| sizes.push(field.ty.size() as usize));
    sizes
}

/// Returns part number `part` of `key` as an unsigned number with the same order, which fits in that part's
/// size. A radix sort takes its digits from these numbers.
///
/// Call it in a kernel. Capture fails unless `part` is known at capture and is less than the number of parts.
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
