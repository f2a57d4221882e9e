//! The order of evaluation of `place += value`.
//!
//! Rust evaluates the value first if both sides are primitive, and otherwise the place. Where that can make a
//! difference, the macro writes both orders, and an [`Order`] leaves one of them alive.

use std::convert::Infallible;
use std::marker::PhantomData;

use super::tiers::{Probe, tier};
use crate::value::number::Exp;

/// The types whose operators are built into Rust. Those of `f16` and `bf16` are overloaded.
pub trait Primitive {}

macro_rules! primitive {
    ($($T:ty)*) => {$(impl Primitive for $T {})*};
}

primitive!(bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

tier!(BuiltIn::__order -> ValueFirst for<A, B> &Probe<(Exp<A>, Exp<B>)> where A: Primitive, B: Primitive);
tier!(Overloaded::__order -> PlaceFirst for<T> Probe<T>);

pub struct ValueFirst;
pub struct PlaceFirst;

pub trait Sequence {
    const PLACE_FIRST: bool;
    type IfPlaceFirst;
    type IfValueFirst;

    fn if_place_first() -> Self::IfPlaceFirst {
        unreachable!("the value is first")
    }

    fn if_value_first() -> Self::IfValueFirst {
        unreachable!("the place is first")
    }
}

impl Sequence for ValueFirst {
    const PLACE_FIRST: bool = false;
    type IfPlaceFirst = Infallible;
    type IfValueFirst = ();

    fn if_value_first() {}
}

impl Sequence for PlaceFirst {
    const PLACE_FIRST: bool = true;
    type IfPlaceFirst = ();
    type IfValueFirst = Infallible;

    fn if_place_first() {}
}

/// One of the two orders. It is used before the operands are evaluated, and rustc infers which it is afterwards.
pub struct Order<S>(PhantomData<S>);

impl<S: Sequence> Order<S> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Order(PhantomData)
    }

    pub fn is(&self, _: S) {}

    pub fn is_place_first(&self) -> bool {
        S::PLACE_FIRST
    }

    /// A gate.
    pub fn if_place_first(&self) -> S::IfPlaceFirst {
        S::if_place_first()
    }

    /// A gate.
    pub fn if_value_first(&self) -> S::IfValueFirst {
        S::if_value_first()
    }
}
