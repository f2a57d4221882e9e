//! The types of texels.

use crate::value::element::Element;

/// What a `Texture` can hold: one channel, or an array of two or four.
///
/// | Channel | A sample of it is |
/// |---|---|
/// | `f32`, `f16` | `f32` |
/// | `u8`, `u16` | `f32`, from 0 to 1 |
/// | `i8`, `i16` | `f32`, from -1 to 1 |
/// | `u32`, `i32` | itself, and cannot be filtered |
pub trait Texel: Element + sealed::Sealed {
    /// What sampling it gives.
    type Sample: Element;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! texels {
    ($($channel:ty => $sample:ty),*) => {$(
        texels!(@each $channel, $sample; [$channel; 2], [$sample; 2]; [$channel; 4], [$sample; 4]);
    )*};
    (@each $($texel:ty, $sample:ty);*) => {$(
        impl sealed::Sealed for $texel {}
        impl Texel for $texel {
            type Sample = $sample;
        }
    )*};
}

texels!(f32 => f32, half::f16 => f32, u8 => f32, u16 => f32, i8 => f32, i16 => f32, u32 => u32, i32 => i32);
