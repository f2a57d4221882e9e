//! Fast math for kernels: the hardware's approximations of `f32` functions, and its dot product of bytes.
//!
//! Each takes a few instructions, and works at any level. The approximations have the errors that CUDA
//! documents for its intrinsics, such as `__expf`, and may flush subnormals to zero.

use pitchstone_codegen::ir::{Binary, Expr, Math, Unary};

use crate::capture::recorder::build;
use crate::value::number::Exp;

macro_rules! approximations {
    ($($name:ident $function:ident $what:literal,)*) => {$(
        #[doc = concat!("Returns a fast approximation of ", $what, ".")]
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
    tanh Tanh "`x.tanh()`, with a relative error of up to 2^-11",
}

/// Returns a fast approximation of `x / y`, which is valid while the magnitude of `y` is below 2^126.
pub fn div(x: Exp<f32>, y: Exp<f32>) -> Exp<f32> {
    x.binary(Binary::FastDiv, y)
}

/// Returns `sum` plus the dot product of `a` and `b`, in one `dp4a` instruction. The products are exact, and
/// the sum wraps.
pub fn dot4(a: [Exp<i8>; 4], b: [Exp<i8>; 4], sum: Exp<i32>) -> Exp<i32> {
    let [a, b] = [a, b].map(|bytes| Exp::<i32>::from_le_bytes(bytes.map(Exp::cast)).word());
    Exp::new(build(|builder| builder.expr(Expr::Dot4(a, b, sum.word()))))
}
