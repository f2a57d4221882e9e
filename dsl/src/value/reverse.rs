//! The staged type of `cmp::Reverse`, for use as a sort key.

use std::cmp::Reverse;

use pitchstone_codegen::ir::{self, Binary, Field, Scalar, Type};

use super::element::Element;
use super::element::declared::Shape;
use super::element::placement::{Extent, Placement};
use super::number::{Compare, Equal};
use super::{Leaf, Parts, Stage, Value, map_words};
use crate::capture::recorder::build;

/// The staged type of `Reverse`. It holds each integer complemented and each float negated, so that the usual
/// scalar-by-scalar comparison gives the reverse order.
#[derive(Clone, Copy)]
pub struct ReverseExp<V>(V);

/// Implements `Reverse(value)`.
pub(crate) fn reversed<V: Compare>(mut value: V) -> ReverseExp<V> {
    value.__normalise();
    let flip = |word: ir::Value| {
        build(|builder| {
            let (ty, bits) = (word.ty(), builder.to_bits(word, word.ty().unsigned()));
            let mask = ir::Value::int(bits.ty(), mask(ty));
            let flipped = builder.binary(Binary::Xor, bits, mask);
            builder.with_bits(flipped, ty)
        })
    };
    ReverseExp(map_words(value, flip))
}

/// Returns the bits to flip to reverse the order of a scalar: a float's sign bit, or all bits of anything
/// else.
fn mask(ty: Type) -> u64 {
    if ty.is_float() { 1 << (ty.bits() - 1) } else { ty.mask() }
}

#[diagnostic::do_not_recommend]
impl<V: Equal> Equal for ReverseExp<V> {
    fn __require_derived_eq() {
        V::__require_derived_eq();
    }
}

#[diagnostic::do_not_recommend]
impl<V: Compare> Compare for ReverseExp<V> {
    fn __require_derived_order() {
        V::__require_derived_order();
    }
}

#[diagnostic::do_not_recommend]
impl<V: Parts> Parts for ReverseExp<V> {
    crate::__written_as!(Reverse<V::Written>);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.__leaves(f);
    }

    fn __blank() -> Self {
        ReverseExp(V::__blank())
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value> Value for ReverseExp<V> {
    type Host = Reverse<V::Host>;
}

#[diagnostic::do_not_recommend]
impl<T: Stage> Stage for Reverse<T> {
    type Exp = ReverseExp<T::Exp>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Element for Reverse<T> {
    const __EXTENT: Extent = Placement::in_order([T::__EXTENT]).extent;

    fn __scalars(&self, at: u32, put: &mut impl FnMut(u32, Scalar)) {
        self.0.__scalars(at, &mut |at, scalar| {
            put(at, Scalar::new(scalar.ty(), scalar.bits() ^ mask(scalar.ty())))
        });
    }

    fn __from_scalars(at: u32, get: &mut impl FnMut(Field) -> u64) -> Self {
        Reverse(T::__from_scalars(at, &mut |field| get(field) ^ mask(field.ty)))
    }

    fn __shape() -> Shape {
        Shape::record::<Self>(false, &[("0", 0, T::__shape())])
    }
}
