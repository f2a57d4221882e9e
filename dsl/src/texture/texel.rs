//! [`Texel`]: the element types of textures.

use crate::value::element::Element;

/// An element type of a `Texture`: one channel, or an array of two or four channels.
///
/// | Channel | Sampling it returns |
/// |---|---|
/// | `f32`, `f16` | an `f32` |
/// | `u8`, `u16` | an `f32`, normalised to the range 0 to 1 |
/// | `i8`, `i16` | an `f32`, normalised to the range -1 to 1 |
/// | `u32`, `i32` | the same type; it cannot be filtered |
pub trait Texel: Element + sealed::Sealed {
    /// The type that sampling returns, with as many channels as the texel.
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
