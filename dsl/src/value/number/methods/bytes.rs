//! Conversions between numbers and their bytes. GPUs are little-endian, and so is every host that CUDA runs
//! on.

use std::array;

use half::{bf16, f16};

use super::Methods;
use crate::capture::recorder::build;
use crate::value::number::{Exp, Int, Prim, cast, convert, lit};

impl<T: Prim> Exp<T> {
    /// Returns the number with these bytes, least significant first.
    pub(crate) fn of_bytes(bytes: impl Iterator<Item = Exp<u8>>) -> Self {
        fn join<U: Int>(bytes: impl Iterator<Item = Exp<u8>>) -> Exp<U> {
            bytes.zip(0u32..).fold(lit(U::ZERO), |whole, (byte, n)| whole | cast::<U>(byte) << lit(8 * n))
        }

        let bits = match size_of::<T>() {
            ..=4 => join::<u32>(bytes).0.words,
            8 => join::<u64>(bytes).0.words,
            _ => join::<u128>(bytes).0.words,
        };
        if T::TYPE.is_float() {
            Exp::new(build(|builder| builder.with_bits(bits.low, T::TYPE)))
        } else {
            convert(bits)
        }
    }
}

fn little_endian<T: Int, const N: usize>(bits: Exp<T>) -> [Exp<u8>; N] {
    array::from_fn(|n| cast(bits >> lit(8 * n)))
}

fn big_endian<T: Int, const N: usize>(bits: Exp<T>) -> [Exp<u8>; N] {
    array::from_fn(|n| cast(bits >> lit(8 * (N - 1 - n))))
}

/// Defines the byte conversions of each `$T`. `$Owner` is the type that gets `to_le_bytes` and `to_be_bytes`,
/// and `$bits` converts a number to the integer with the same bits.
macro_rules! bytes {
    ($Owner:ident, $bits:expr; $($T:ident)*) => {$(
        impl $Owner<$T> {
            /// Returns the number's bytes, least significant first.
            pub fn to_le_bytes(self) -> [Exp<u8>; size_of::<$T>()] {
                little_endian($bits(Exp::<$T>::of_words(self.words)))
            }

            /// Returns the number's bytes, most significant first.
            pub fn to_be_bytes(self) -> [Exp<u8>; size_of::<$T>()] {
                big_endian($bits(Exp::<$T>::of_words(self.words)))
            }
        }

        impl Methods<$T> {
            methods! { $T; fn to_ne_bytes(x) -> [Exp<u8>; size_of::<$T>()] { x.to_le_bytes() } }
        }

        impl Exp<$T> {
            /// Returns the number with these bytes, least significant first.
            pub fn from_le_bytes(bytes: [Exp<u8>; size_of::<$T>()]) -> Self {
                Self::of_bytes(bytes.into_iter())
            }

            /// Returns the number with these bytes, most significant first.
            pub fn from_be_bytes(bytes: [Exp<u8>; size_of::<$T>()]) -> Self {
                Self::of_bytes(bytes.into_iter().rev())
            }

            /// Returns the number with these bytes in the device's byte order, which is little-endian.
            pub fn from_ne_bytes(bytes: [Exp<u8>; size_of::<$T>()]) -> Self {
                Self::from_le_bytes(bytes)
            }
        }
    )*};
}

bytes!(Exp, std::convert::identity; u16 u32 u64 i16 i32 i64);
bytes!(Methods, std::convert::identity; u8 u128 usize i8 i128 isize);
bytes!(Methods, Exp::to_bits; f16 bf16 f32 f64);

impl<T: Int> Methods<T> {
    methods! { i32;
        fn to_le(x) -> Exp<T> { x }
        fn to_be(x) -> Exp<T> { x.swap_bytes() }
    }
}

// These are defined for each integer type and not for `T: Int`, so that in generic code they do not hide a
// user's trait functions with the same names.
macro_rules! from_either_order {
    ($($T:ident)*) => {$(
        impl Exp<$T> {
            /// Converts a little-endian integer to the device's byte order, which leaves it unchanged.
            pub fn from_le(x: Self) -> Self {
                x
            }

            /// Converts a big-endian integer to the device's byte order, which reverses its bytes.
            pub fn from_be(x: Self) -> Self {
                x.swap_bytes()
            }
        }
    )*};
}

from_either_order!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
