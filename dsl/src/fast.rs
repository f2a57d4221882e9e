//! The hardware's approximations of `f32` functions, for use in kernels.
//!
//! They take a few instructions each. Their errors are those that CUDA documents for its intrinsics, such as
//! `__expf`, and they may flush subnormals to zero.

use pitchstone_codegen::ir::{Binary, Math, Unary};

use crate::value::number::Exp;

macro_rules! approximations {
    ($($name:ident $function:ident $what:literal,)*) => {$(
        #[doc = concat!("About ", $what, ".")]
        pub fn $name(x: Exp<f32>) -> Exp<f32> {
            x.unary(Unary::Fast(Math::$function))
        }
    )*};
}

approximations! {
    rsqrt Rsqrt "`1.0 / x.sqrt()`",
    exp Exp "`x.exp()`",
    exp2 Exp2 "`x.exp2()`",
    ln Ln "`x.ln()`",
    log2 Log2 "`x.log2()`",
    log10 Log10 "`x.log10()`",
    sin Sin "`x.sin()`; the error grows outside `-PI..=PI`",
    cos Cos "`x.cos()`; the error grows outside `-PI..=PI`",
    tan Tan "`x.tan()`; the error grows outside `-PI..=PI`",
}

/// About `x / y`, as long as the magnitude of `y` is below 2^126.
pub fn div(x: Exp<f32>, y: Exp<f32>) -> Exp<f32> {
    x.binary(Binary::FastDiv, y)
}
