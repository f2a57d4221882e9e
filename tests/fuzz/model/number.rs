//! The traits `Num` and `Int` in plain Rust. Arithmetic wraps, as it does in a kernel, because this package
//! is built without overflow checks.

use std::ops::{Add, AddAssign, BitAnd, BitOr, BitXor, Mul, Shl, Shr, Sub};

use pitchstone::prelude::{bf16, f16};

use super::pull::Element;
use super::trace::passes;
use crate::bits::Bits;

/// The exact value of a number of any type. Casts go through it.
pub enum Exact {
    Int(i128),
    Float(f64),
}

pub trait Num: Bits + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn exact(self) -> Exact;

    fn from_exact(exact: Exact) -> Self;

    /// Converts as `self as U` would.
    fn cast<U: Num>(self) -> U {
        U::from_exact(self.exact())
    }
}

pub trait Int:
    Num
    + AddAssign
    + Ord
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    fn widen(self) -> i128;
    fn checked_div(self, other: Self) -> Option<Self>;
    fn checked_rem(self, other: Self) -> Option<Self>;
    fn saturating_add(self, other: Self) -> Self;
    fn saturating_sub(self, other: Self) -> Self;
    fn saturating_mul(self, other: Self) -> Self;
}

pub fn quotient<T: Int>(a: T, b: T) -> T {
    or_panic(a.checked_div(b))
}

pub fn remainder<T: Int>(a: T, b: T) -> T {
    or_panic(a.checked_rem(b))
}

fn or_panic<T: Int>(result: Option<T>) -> T {
    passes(result.is_some());
    result.unwrap_or_else(T::zero)
}

macro_rules! numbers {
    ($Kind:ident: $($T:ident)*) => {$(
        impl Num for $T {
            fn exact(self) -> Exact {
                Exact::$Kind(self as _)
            }

            fn from_exact(exact: Exact) -> $T {
                match exact {
                    Exact::Int(x) => x as $T,
                    Exact::Float(x) => x as $T,
                }
            }
        }
    )*};
}

macro_rules! integers {
    ($($T:ident)*) => {$(
        numbers!(Int: $T);

        impl Int for $T {
            fn widen(self) -> i128 { self as i128 }
            fn checked_div(self, other: $T) -> Option<$T> { $T::checked_div(self, other) }
            fn checked_rem(self, other: $T) -> Option<$T> { $T::checked_rem(self, other) }
            fn saturating_add(self, other: $T) -> $T { $T::saturating_add(self, other) }
            fn saturating_sub(self, other: $T) -> $T { $T::saturating_sub(self, other) }
            fn saturating_mul(self, other: $T) -> $T { $T::saturating_mul(self, other) }
        }
    )*};
}

macro_rules! halves {
    ($($T:ident)*) => {$(
        impl Num for $T {
            fn exact(self) -> Exact {
                Exact::Float(self.to_f64())
            }

            /// Converts through `f32`. That would round twice for a number that `f32` cannot hold exactly,
            /// but the programs convert no such number.
            fn from_exact(exact: Exact) -> $T {
                $T::from_f32(f32::from_exact(exact))
            }
        }
    )*};
}

integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize);
numbers!(Float: f32 f64);
halves!(f16 bf16);
