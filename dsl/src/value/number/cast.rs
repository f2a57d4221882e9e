//! `as`, and literals whose type is decided later.

use half::{bf16, f16};
use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Type};

use super::{Exp, Float, Num, Prim, Wide, is_wide, lit};
use crate::capture::recorder::build;

/// The values of the IR that stand for a number. Only an integer of 128 bits has a high one.
#[derive(Clone, Copy)]
pub(crate) struct Words {
    pub high: Option<ir::Value>,
    pub low: ir::Value,
}

impl Words {
    /// From the scalars of a number, in their order.
    pub fn of(scalars: &[ir::Value]) -> Words {
        Words { high: (scalars.len() == 2).then(|| scalars[0]), low: scalars[scalars.len() - 1] }
    }

    /// As `Prim::TYPE`.
    pub fn ty(self) -> Type {
        self.high.unwrap_or(self.low).ty()
    }
}

/// `x as U`.
pub fn cast<U: Num>(x: Exp<impl Prim>) -> Exp<U> {
    convert(x.0.words)
}

/// `as`, from a number of any type.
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

/// The IR converts the 16-bit floats to and from the wider floats only.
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

/// An integer literal `as T`.
pub fn int_literal<T: Num>(x: i128) -> Exp<T> {
    i64::try_from(x).map_or_else(|_| cast(lit(x)), |x| cast(lit(x)))
}

/// A float literal `as T`, given as both widths so that it is rounded once.
pub fn float_literal<T: Num>(narrow: f32, wide: f64) -> Exp<T> {
    if T::TYPE == Type::F32 { cast(lit(narrow)) } else { cast(lit(wide)) }
}

/// The type that rustc gives a float literal that stands for a `T`.
///
/// Only `f64` stands for itself alone, so a literal that nothing else constrains falls back to `f64`, as in Rust.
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

/// A float literal that may also be a 16-bit float. It is given twice, so that it is rounded once.
pub fn inferred_float<T: Prim, L: Literal<T>>(x: L, wide: f64) -> Exp<T> {
    convert(if T::TYPE.is_half() { lit(wide).0.words } else { lit(x).0.words })
}
