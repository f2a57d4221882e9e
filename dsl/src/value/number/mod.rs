//! Numbers and `bool`, with the operators and methods that `std` gives them.

mod compare;
mod float;
mod int;
mod operators;
mod types;

use std::marker::PhantomData;
use std::sync::MutexGuard;

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Binary, Expr, Scalar, Type, Unary};

pub use compare::{Compare, Equal, ge, gt, le, lt};
pub(crate) use compare::{equal, matches_constant, sorts_before};
pub use types::{Float, Int, Num, Prim};

use crate::capture::recorder::build;
use crate::value::{Leaf, Parts, Stage, Value};

/// Makes a handle `Sync` but not `Send`: it means something only to the thread that is capturing.
pub(crate) type OfThisThread<T> = PhantomData<(fn() -> T, MutexGuard<'static, ()>)>;

/// A number or `bool` of a kernel, as it is at capture.
///
/// In a kernel you write `f32`, and `#[kernel]` turns that into `Exp<f32>`, so the name appears only in
/// compiler messages and here. Its methods are those of `std`, and compute what they do in a release build.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn brightness(x: f32) -> u8 {
///     (x.sqrt() * 255.0).round() as u8 // saturates, as on the host
/// }
///
/// # let cuda = Cuda::new()?;
/// let kernel = cuda.capture(64, kernel_fn!(|xs: Pull<f32>| xs.map(brightness).push()))?;
/// assert_eq!(kernel.call((&cuda.copy_in(&[0.25, 4.0])?,))?.copy_out()?, [128, 255]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub struct Exp<T>(ir::Value, OfThisThread<T>);

impl<T> Clone for Exp<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Exp<T> {}

impl<T: Prim> Default for Exp<T> {
    fn default() -> Self {
        Exp::new(ir::Value::int(T::TYPE, 0))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Prim> Stage for T {
    type Exp = Exp<T>;
}

#[diagnostic::do_not_recommend]
impl<T: Prim> Value for Exp<T> {
    type Host = T;
}

#[diagnostic::do_not_recommend]
impl<T: Prim> Parts for Exp<T> {
    crate::__written_as!(T);

    fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        let mut leaf = Leaf::Scalar(self.0);
        f(&mut leaf);
        if let Leaf::Scalar(word) = leaf {
            self.0 = word;
        }
    }

    fn __blank() -> Self {
        Exp::default()
    }
}

/// A constant.
pub fn lit<T: Prim>(x: T) -> Exp<T> {
    Exp::new(ir::Value::int(T::TYPE, x.to_word()))
}

/// `x as U`.
pub fn cast<U: Num>(x: Exp<impl Prim>) -> Exp<U> {
    Exp::new(build(|builder| convert(builder, x.0, U::TYPE)))
}

/// An integer literal `as T`.
pub fn int_literal<T: Num>(x: i128) -> Exp<T> {
    let ty = if x < 0 { Type::I64 } else { Type::U64 };
    Exp::new(build(|builder| convert(builder, ir::Value::int(ty, x as u64), T::TYPE)))
}

/// A float literal `as T`, given as both widths so that it is rounded once.
pub fn float_literal<T: Num>(narrow: f32, wide: f64) -> Exp<T> {
    if T::TYPE == Type::F32 { cast(lit(narrow)) } else { cast(lit(wide)) }
}

/// The IR converts the 16-bit floats to and from the wider floats only.
pub(crate) fn convert(builder: &mut Builder, x: ir::Value, to: Type) -> ir::Value {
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

/// `make`'s expression, with 16-bit floats computed as `via` and rounded back.
fn compute<const N: usize>(
    operands: [ir::Value; N],
    via: Type,
    make: impl FnOnce([ir::Value; N]) -> Expr,
) -> ir::Value {
    build(|builder| {
        let ty = operands[0].ty();
        let expr = make(operands.map(|x| if x.ty().is_half() { builder.cast(x, via) } else { x }));
        let result = builder.expr(expr);
        if ty.is_half() && result.ty().is_float() { builder.cast(result, ty) } else { result }
    })
}

pub(crate) fn binary_words(op: Binary, a: ir::Value, b: ir::Value) -> ir::Value {
    compute([a, b], Type::F32, |[a, b]| Expr::Binary(op, a, b))
}

impl<T: Prim> Exp<T> {
    #[doc(hidden)]
    pub fn new(word: ir::Value) -> Exp<T> {
        assert_eq!(word.ty(), T::TYPE, "an `Exp` holds a value of its own type");
        Exp(word, PhantomData)
    }

    #[doc(hidden)]
    pub fn word(self) -> ir::Value {
        self.0
    }

    /// `self as U`.
    pub fn cast<U: Num>(self) -> Exp<U> {
        cast(self)
    }

    /// A conversion that loses nothing, as in `u64::from(x)`.
    #[allow(clippy::should_implement_trait)]
    pub fn from<U: Prim>(x: Exp<U>) -> Exp<T>
    where
        T: From<U>,
    {
        Exp::new(build(|builder| convert(builder, x.0, T::TYPE)))
    }

    /// A conversion that loses nothing.
    #[allow(clippy::should_implement_trait)]
    pub fn into<U: Prim + From<T>>(self) -> Exp<U> {
        Exp::<U>::from(self)
    }

    pub(crate) fn known(self) -> Option<T> {
        self.0.known().map(T::from_word)
    }

    /// The constant with the low bits of `bits`.
    pub(crate) fn of_bits(bits: u64) -> Exp<T> {
        Exp::new(ir::Value::Const(Scalar::new(T::TYPE, bits)))
    }

    pub(crate) fn unary<U: Prim>(self, op: Unary) -> Exp<U> {
        Exp::new(compute([self.0], Type::F32, |[a]| Expr::Unary(op, a)))
    }

    pub(crate) fn binary<U: Prim>(self, op: Binary, other: Exp<impl Prim>) -> Exp<U> {
        Exp::new(binary_words(op, self.0, other.0))
    }

    pub(crate) fn equals(self, other: Self) -> Exp<bool> {
        self.binary(Binary::Eq, other)
    }

    pub(crate) fn below(self, other: Self) -> Exp<bool> {
        self.binary(Binary::Lt, other)
    }

    pub(crate) fn at_most(self, other: Self) -> Exp<bool> {
        self.binary(Binary::Le, other)
    }

    pub(crate) fn is_zero(self) -> Exp<bool> {
        self.equals(Exp::default())
    }

    pub(crate) fn is_below_zero(self) -> Exp<bool> {
        self.below(Exp::default())
    }
}
