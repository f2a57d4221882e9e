//! Asks rustc: does `place += value` evaluate the place or the value first?
//!
//! Rust evaluates the value first if both sides are primitive, and otherwise the place first. A kernel must
//! follow the types as the user wrote them, although `Exp<u32>` is not primitive. Where the order can matter,
//! the macro writes both orders behind gates. Autoref specialisation on the operands' types fixes the type of
//! the [`Order`], and inference carries that type back to the gates:
//!
//! ```text
//! let order = Order::new();
//! if order.is_place_first() {
//!     order.if_place_first();
//!     /* the place's indices, then the value */
//!     order.is((&&probe_pair(&place, &value)).__order());
//!     place += value;
//! } else {
//!     order.if_value_first();
//!     /* the value, then the place's indices */
//!     place += value;
//! }
//! ```

use std::convert::Infallible;
use std::marker::PhantomData;

use super::probe::{Probe, candidate};
use crate::value::number::Exp;

/// A type whose operators are built into Rust. `f16` and `bf16` are not such types: their operators are
/// overloaded.
pub trait Primitive {}

macro_rules! primitive {
    ($($T:ty)*) => {$(impl Primitive for $T {})*};
}

primitive!(bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

candidate!(BuiltIn::__order -> ValueFirst for<A, B> &Probe<(Exp<A>, Exp<B>)> where A: Primitive, B: Primitive);
candidate!(Overloaded::__order -> PlaceFirst for<T> Probe<T>);

pub struct ValueFirst;
pub struct PlaceFirst;

/// An order of evaluation. The associated types are the results of the two gates: `()` for this order's, and
/// `Infallible` for the other's.
pub trait EvaluationOrder {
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

impl EvaluationOrder for ValueFirst {
    const PLACE_FIRST: bool = false;
    type IfPlaceFirst = Infallible;
    type IfValueFirst = ();

    fn if_value_first() {}
}

impl EvaluationOrder for PlaceFirst {
    const PLACE_FIRST: bool = true;
    type IfPlaceFirst = ();
    type IfValueFirst = Infallible;

    fn if_place_first() {}
}

/// The order of one compound assignment. It is used before the operands are evaluated, and rustc infers `S`
/// from a later call of [`Order::is`].
pub struct Order<S>(PhantomData<S>);

impl<S: EvaluationOrder> Order<S> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Order(PhantomData)
    }

    /// Makes rustc infer `S` from the tag.
    pub fn is(&self, _: S) {}

    pub fn is_place_first(&self) -> bool {
        S::PLACE_FIRST
    }

    /// A gate that is open if the place is evaluated first.
    pub fn if_place_first(&self) -> S::IfPlaceFirst {
        S::if_place_first()
    }

    /// A gate that is open if the value is evaluated first.
    pub fn if_value_first(&self) -> S::IfValueFirst {
        S::if_value_first()
    }
}
