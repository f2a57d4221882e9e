//! [`Exp`], the staged type of numbers, `bool` and `char`, with the operators and methods that `std` gives
//! them.
//!
//! An `Exp` holds one IR value, or two for a 128-bit integer. An operation adds an expression to the IR
//! builder, which folds constants, so an `Exp` may be *known* at capture. The IR has few operations, and most
//! methods are written here in terms of them.

mod cast;
mod character;
mod compare;
mod float;
mod int;
mod methods;
mod on_host;
mod operators;
mod types;
mod wide;

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::MutexGuard;

use pitchstone_codegen::ir::{self, Binary, Expr, Scalar, Type, Unary};

pub(crate) use cast::{Words, convert};
pub use cast::{cast, float_literal, inferred_float, int_literal};
pub use compare::{Compare, Equal, PartiallyOrdered, TotallyOrdered, ge, gt, le, lt};
pub(crate) use compare::{
    equal, greatest, least, matches_constant, partial_cmp, sort_words, sorts_before, total_cmp,
};
pub use methods::{Methods, receiver};
pub use on_host::{HostFloat, HostInt};
pub(crate) use types::is_wide;
pub use types::{Float, Int, Num, Prim};
use wide::Wide;

use crate::capture::recorder::{build, fail};
use crate::value::enums::ResultExp;
use crate::value::{Leaf, Parts, Stage, Value};

/// A marker that makes a handle `Sync` but not `Send`. A handle refers to the recorder of the thread that is
/// capturing, and means nothing on another.
pub(crate) type OfThisThread<T> = PhantomData<(fn() -> T, MutexGuard<'static, ()>)>;

/// A number, `bool` or `char` in a kernel.
///
/// You write `f32` in a kernel, and `#[kernel]` replaces that with `Exp<f32>`, whose operations record code
/// for the GPU. So you meet this name only in compiler messages and in these pages: read `Exp<T>` in a
/// signature as `T`.
///
/// Its operators and methods are those of `std`, with the results of a release build: integers wrap, and
/// division by zero panics. All work at any level. The methods are listed here and under [`Methods`].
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
pub struct Exp<T>(Methods<T>);

impl<T> Clone for Exp<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Exp<T> {}

impl<T: Prim> Default for Exp<T> {
    fn default() -> Self {
        Exp::of_bits(0)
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
        // The high word comes first, so that comparing leaves lexicographically orders 128-bit integers.
        let Words { high, low } = &mut self.0.words;
        for word in high.iter_mut().chain([low]) {
            let mut leaf = Leaf::Scalar(*word);
            f(&mut leaf);
            if let Leaf::Scalar(changed) = leaf {
                *word = changed;
            }
        }
    }

    fn __blank() -> Self {
        Exp::default()
    }
}

/// Returns the host value `x` as a constant of the kernel.
pub fn lit<T: Prim>(x: T) -> Exp<T> {
    Exp::of_bits(x.to_word())
}

/// Records the expression that `make` builds from `operands`. 16-bit float operands are widened to `via`
/// first, and a float result is rounded back.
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

/// Records a binary operation on two IR values. 16-bit floats are computed as `f32`.
pub(crate) fn binary_words(op: Binary, a: ir::Value, b: ir::Value) -> ir::Value {
    compute([a, b], Type::F32, |[a, b]| Expr::Binary(op, a, b))
}

/// Refuses the kernel for using a 128-bit integer in an operation that takes a single IR value.
fn not_for_wide() -> ! {
    fail(
        "this operation takes numbers of up to 64 bits; keep the halves of a `u128` or an `i128` in two `u64`s",
    )
}

impl<T: Prim> Exp<T> {
    /// Wraps an IR value of type `T`. Refuses the kernel if `T` has 128 bits.
    #[doc(hidden)]
    pub fn new(word: ir::Value) -> Exp<T> {
        if is_wide::<T>() {
            not_for_wide();
        }
        Exp::of_words(Words { high: None, low: word })
    }

    /// Returns the IR value. Refuses the kernel if `T` has 128 bits.
    #[doc(hidden)]
    pub fn word(self) -> ir::Value {
        if is_wide::<T>() {
            not_for_wide();
        }
        self.0.words.low
    }

    pub(crate) fn of_words(words: Words) -> Exp<T> {
        assert_eq!(
            (words.ty(), words.high.is_some()),
            (T::TYPE, is_wide::<T>()),
            "an `Exp` holds its own type"
        );
        Exp(Methods::new(words))
    }

    /// Converts the value to `U`, as `self as U` does. Unlike `as`, it can infer `U`.
    pub fn cast<U: Num>(self) -> Exp<U> {
        cast(self)
    }

    /// Converts `x` without loss, as in `u64::from(x)`.
    #[allow(clippy::should_implement_trait)]
    pub fn from<U: Prim>(x: Exp<U>) -> Exp<T>
    where
        T: From<U>,
    {
        convert(x.0.words)
    }

    /// Converts the value without loss, as in `let y: u64 = x.into()`.
    #[allow(clippy::should_implement_trait)]
    pub fn into<U: Prim + From<T>>(self) -> Exp<U> {
        Exp::<U>::from(self)
    }

    /// Converts `x`, or returns `Err(())` if it does not fit, as in `u8::try_from(x)`. Unlike in `std`, the
    /// error type is `()`.
    pub fn try_from<U: Prim>(x: Exp<U>) -> ResultExp<Exp<T>, ()>
    where
        T: TryFrom<U>,
    {
        let result: Exp<T> = convert(x.0.words);
        let fits = match () {
            () if TypeId::of::<T>() == TypeId::of::<char>() => convert::<u32>(x.0.words).is_char(),
            () if T::TYPE.is_float() => lit(true),
            () if T::TYPE == Type::Bool => {
                lit(U::TYPE == Type::Bool) | convert::<u128>(x.0.words).at_most(lit(1))
            }
            () if U::TYPE == Type::Bool => lit(true),
            () => convert::<U>(result.0.words).equals(x) & result.is_below_zero().equals(x.is_below_zero()),
        };
        ResultExp::when(fits, result, ())
    }

    /// Converts the value to `U`, or returns `Err(())` if it does not fit. Unlike in `std`, the error type is
    /// `()`.
    pub fn try_into<U: Prim + TryFrom<T>>(self) -> ResultExp<Exp<U>, ()> {
        Exp::<U>::try_from(self)
    }

    /// Returns the host value, if it is known at capture.
    pub(crate) fn known(self) -> Option<T> {
        let Words { high, low } = self.0.words;
        let high = high.map_or(Some(0), ir::Value::known)?;
        Some(T::from_word(u128::from(high) << 64 | u128::from(low.known()?)))
    }

    /// Returns the constant whose bits are the low bits of `bits`.
    pub(crate) fn of_bits(bits: u128) -> Exp<T> {
        let word = |ty, bits: u128| ir::Value::Const(Scalar::new(ty, bits as u64));
        Exp::of_words(match is_wide::<T>() {
            true => Words { high: Some(word(T::TYPE, bits >> 64)), low: word(Type::U64, bits) },
            false => Words { high: None, low: word(T::TYPE, bits) },
        })
    }

    pub(crate) fn unary<U: Prim>(self, op: Unary) -> Exp<U> {
        match Wide::of(self.0.words) {
            Some(wide) => Exp::of_words(wide.unary(op)),
            None => Exp::new(compute([self.word()], Type::F32, |[a]| Expr::Unary(op, a))),
        }
    }

    /// Records the IR operation `op`, without any of the checks that Rust's operator would add.
    pub(crate) fn binary<U: Prim>(self, op: Binary, other: Exp<impl Prim>) -> Exp<U> {
        match Wide::of(self.0.words) {
            Some(wide) => Exp::of_words(wide.binary(op, other.0.words)),
            None => Exp::new(binary_words(op, self.word(), other.word())),
        }
    }

    /// Returns `self == other`.
    pub(crate) fn equals(self, other: Self) -> Exp<bool> {
        self.binary(Binary::Eq, other)
    }

    /// Returns `self < other`.
    pub(crate) fn below(self, other: Self) -> Exp<bool> {
        self.binary(Binary::Lt, other)
    }

    /// Returns `self <= other`.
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
