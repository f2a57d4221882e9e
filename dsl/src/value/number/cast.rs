//! Numeric conversions with `as`, and literals whose type is generic or inferred.

use half::{bf16, f16};
use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Type};

use super::{Exp, Float, Num, Prim, Wide, is_wide, lit};
use crate::capture::recorder::build;

/// The IR values that hold a number. Only a 128-bit integer has a `high` word.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    pub high: Option<ir::Value>,
    pub low: ir::Value,
}

impl Words {
    /// Returns the words of a number, given its scalar leaves: one, or the high word and then the low.
    pub fn of(scalars: &[ir::Value]) -> Words {
        Words { high: (scalars.len() == 2).then(|| scalars[0]), low: scalars[scalars.len() - 1] }
    }

    /// Returns the IR type of the most significant word, which is the number's `Prim::TYPE`.
    pub fn ty(self) -> Type {
        self.high.unwrap_or(self.low).ty()
    }
}

/// Implements `x as U`.
pub fn cast<U: Num>(x: Exp<impl Prim>) -> Exp<U> {
    convert(x.0.words)
}

/// Converts a number of any type to `U`, with the semantics of `as`.
pub(crate) fn convert<U: Prim>(x: Words) -> Exp<U> {
    let narrow = |word| build(|builder| convert_word(builder, word, U::TYPE));
    let signed = U::TYPE.is_signed();
    match Wide::of(x) {
        Some(wide) if is_wide::<U>() => Exp::of_words(wide.with_sign(signed).words()),
        Some(wide) if U::TYPE == Type::F32 => Exp::new(wide.to_float::<f32>().word()),
        Some(wide) if U::TYPE.is_float() => Exp::new(narrow(wide.to_float::<f64>().word())),
        None if is_wide::<U>() && x.ty().is_float() => {
            Exp::of_words(Wide::of_float(convert(x), signed).words())
        }
        None if is_wide::<U>() => {
            let wide = if x.ty().is_signed() { Wide::of_i64(convert(x)) } else { Wide::of_u64(convert(x)) };
            Exp::of_words(wide.with_sign(signed).words())
        }
        _ => Exp::new(narrow(x.low)),
    }
}

/// Converts one word to the type `to`. The IR converts 16-bit floats only to and from wider floats, so other
/// conversions go through `f32` or `f64`.
fn convert_word(builder: &mut Builder, x: ir::Value, to: Type) -> ir::Value {
    let x = match x.ty() {
        from if from == to => x,
        from if from.is_half() => builder.cast(x, Type::F32),
        Type::Bool if to.is_float() => {
            let bit = builder.cast(x, Type::U32);
            builder.cast(bit, Type::F32)
        }
        from if to.is_half() && from.is_int() => {
            builder.cast(x, if from.size() < 4 { Type::F32 } else { Type::F64 })
        }
        _ => x,
    };
    builder.cast(x, to)
}

/// Implements an integer literal `as T`.
pub fn int_literal<T: Num>(x: i128) -> Exp<T> {
    i64::try_from(x).map_or_else(|_| cast(lit(x)), |x| cast(lit(x)))
}

/// Implements a float literal `as T`. The literal is passed both as an `f32` and as an `f64`, so that an
/// `f32` is not rounded twice.
pub fn float_literal<T: Num>(narrow: f32, wide: f64) -> Exp<T> {
    if T::TYPE == Type::F32 { cast(lit(narrow)) } else { cast(lit(wide)) }
}

/// Relates a float literal's Rust type, `Self`, to the type `T` that it has in the kernel. An `f32` literal
/// can also be an `f16` or a `bf16`.
///
/// An `f64` literal can only be an `f64`, so a literal that nothing constrains falls back to `f64`, as in
/// Rust.
#[diagnostic::on_unimplemented(
    message = "a float literal cannot be a `{T}`",
    note = "cast it, as in `0.5 as {T}`, if this is a generic type"
)]
pub trait Literal<T>: Float {}

#[diagnostic::do_not_recommend]
impl Literal<f64> for f64 {}
#[diagnostic::do_not_recommend]
impl Literal<f32> for f32 {}
#[diagnostic::do_not_recommend]
impl Literal<f16> for f32 {}
#[diagnostic::do_not_recommend]
impl Literal<bf16> for f32 {}

/// Implements a float literal whose inferred type may be a 16-bit float. The literal is also passed as an
/// `f64`, so that a 16-bit float is not rounded twice.
pub fn inferred_float<T: Prim, L: Literal<T>>(x: L, wide: f64) -> Exp<T> {
    convert(if T::TYPE.is_half() { lit(wide).0.words } else { lit(x).0.words })
}
