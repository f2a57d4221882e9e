//! Converts elements to and from `u128` bit patterns, so that arguments and results of every type can be
//! stored and compared in one way.

use pitchstone::prelude::{Element, bf16, f16};

use crate::dice::Dice;

/// An element of up to 16 bytes.
pub trait Bits: Element + Copy + Send + Sync + 'static {
    /// Builds an element from the low bits of `bits`.
    fn from_bits(bits: u128) -> Self;

    /// Returns the element's bits. Every NaN maps to one pattern, since a NaN's sign and payload are
    /// unspecified.
    fn to_bits(self) -> u128;

    fn random(dice: &mut Dice) -> Self {
        Self::from_bits(u128::from(dice.word()) << 64 | u128::from(dice.word()))
    }
}

pub fn from_bits<T: Bits>(bits: &[u128]) -> Vec<T> {
    bits.iter().map(|&bits| T::from_bits(bits)).collect()
}

pub fn to_bits<T: Bits>(elements: &[T]) -> Vec<u128> {
    elements.iter().map(|element| element.to_bits()).collect()
}

/// Returns the bits of `len` random elements.
pub fn random<T: Bits>(dice: &mut Dice, len: usize) -> Vec<u128> {
    (0..len).map(|_| T::random(dice).to_bits()).collect()
}

macro_rules! integers {
    ($($T:ident)*) => {$(
        impl Bits for $T {
            fn from_bits(bits: u128) -> $T {
                bits as $T
            }

            fn to_bits(self) -> u128 {
                self as u128 & u128::MAX >> (128 - $T::BITS)
            }
        }
    )*};
}

integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize);

macro_rules! floats {
    ($($T:ident $from_f32:expr;)*) => {$(
        impl Bits for $T {
            fn from_bits(bits: u128) -> $T {
                $T::from_bits(bits as _)
            }

            fn to_bits(self) -> u128 {
                $T::to_bits(if self.is_nan() { $T::NAN } else { self }).into()
            }

            /// Returns mostly values of similar magnitude, so that their sums round. One in eight has random
            /// bits, and so may be subnormal, infinite or NaN.
            fn random(dice: &mut Dice) -> $T {
                let word = dice.word();
                if word % 8 == 0 { $T::from_bits((word >> 3) as _) } else { $from_f32(word as i32 as f32 / 2e8) }
            }
        }
    )*};
}

floats! {
    f16 f16::from_f32;
    bf16 bf16::from_f32;
    f32 f32::from;
    f64 f64::from;
}

impl<T: Bits, const N: usize> Bits for [T; N] {
    fn from_bits(bits: u128) -> [T; N] {
        const { assert!(size_of::<Self>() <= 16) };
        std::array::from_fn(|n| T::from_bits(bits >> (8 * size_of::<T>() * n)))
    }

    fn to_bits(self) -> u128 {
        (0..N).map(|n| self[n].to_bits() << (8 * size_of::<T>() * n)).sum()
    }

    fn random(dice: &mut Dice) -> [T; N] {
        std::array::from_fn(|_| T::random(dice))
    }
}
