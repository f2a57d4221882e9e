//! The traits that classify scalar types: [`Prim`], and the bounds [`Num`], [`Int`] and [`Float`] for generic
//! kernels.

use std::fmt::{Debug, Display};
use std::ops;

use half::{bf16, f16};
use pitchstone_codegen::ir::Type;

mod sealed {
    pub trait Sealed {}
}

/// A primitive scalar type: `bool`, `char`, or a [`Num`].
// rustc also reports this bound for any type that is not `Stage`, so its message must suit those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a run-time value in a kernel",
    label = "not a number, an array or another element",
    note = "kernels have `bool`, `char`, integers, `f16`, `bf16`, `f32` and `f64`",
    note = "for a `Vec`, use a `Pull`, a `Mutable` or an array of a fixed size",
    note = "derive `Element` for a struct of plain data; mark a parameter `#[comptime]` for any other host value"
)]
pub trait Prim:
    sealed::Sealed + bytemuck::NoUninit + Default + PartialOrd + Debug + Display + Send + Sync
{
    /// The IR type that holds a value. For a 128-bit integer, it is the type of the high word.
    #[doc(hidden)]
    const TYPE: Type;

    /// Returns the value's bits, sign-extended for a signed integer.
    #[doc(hidden)]
    fn to_word(self) -> u128;

    /// Returns the value with the low bits of `word`. Any bits give a valid value.
    #[doc(hidden)]
    fn from_word(word: u128) -> Self;

    /// Returns the bytes of a slice for writing, or `None` for a type in which some bytes are not a valid
    /// value.
    #[doc(hidden)]
    fn bytes_mut(slice: &mut [Self]) -> Option<&mut [u8]>;
}

/// An integer or float type. As a bound, it gives a generic kernel arithmetic, comparisons, and `as` from any
/// number.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn halves<T: Num>(xs: Pull<T>) -> Push<T> {
///     xs.map(|x| x / 2 as T).push()
/// }
///
/// # let cuda = Cuda::new()?;
/// let xs = cuda.copy_in(&[6u8, 9])?;
/// assert_eq!(cuda.capture(64, halves::<u8>)?.call((&xs,))?.copy_out()?, [3, 4]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number that kernels have",
    note = "kernels have integers, `f16`, `bf16`, `f32` and `f64`; bound a generic type by `Num`"
)]
pub trait Num: Prim + Arithmetic {
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;
}

/// An integer type. As a bound, it adds bitwise operators, shifts and the methods of `std`'s integers to what
/// [`Num`] gives.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer",
    note = "bound a generic type by `Int`"
)]
pub trait Int: Num + Ord + Bitwise + BitOperators + ops::Not<Output = Self> {
    /// The unsigned integer of the same width.
    type Unsigned: Int;
    /// The signed integer of the same width.
    type Signed: Int;
    /// The width in bits.
    const BITS: u32;
}

/// A float type: `f16`, `bf16`, `f32` or `f64`. As a bound, it adds the methods of `std`'s floats to what
/// [`Num`] gives.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float", note = "bound a generic type by `Float`")]
pub trait Float: Num + ops::Neg<Output = Self> {
    /// The unsigned integer of the same width.
    type Bits: Int;
    /// Infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
    /// The distance from one to the next greater value.
    const EPSILON: Self;
    /// The least positive normal value.
    const MIN_POSITIVE: Self;
}

/// Defines a trait whose supertraits are some of `std`'s operators, so that generic `#[kernel(host)]` code
/// has those operators on the host too.
macro_rules! operators {
    ($(#[$doc:meta])* $Name:ident: $($Op:ident $Assign:ident $Rhs:ty),*) => {
        $(#[$doc])*
        pub trait $Name: Sized $(+ ops::$Op<$Rhs, Output = Self> + ops::$Assign<$Rhs>)* {}
    };
}

operators! {
    /// `+`, `-`, `*`, `/` and `%`.
    Arithmetic: Add AddAssign Self, Sub SubAssign Self, Mul MulAssign Self, Div DivAssign Self, Rem RemAssign Self
}

operators! {
    /// `&`, `|` and `^`, and shifts by a `u32`.
    BitOperators: BitAnd BitAndAssign Self, BitOr BitOrAssign Self, BitXor BitXorAssign Self, Shl ShlAssign u32, Shr ShrAssign u32
}

/// A type that has `&`, `|`, `^` and `!`: an integer or `bool`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or `bool`, so it has no bitwise operators"
)]
pub trait Bitwise: Prim {}

impl sealed::Sealed for bool {}
impl Bitwise for bool {}

#[diagnostic::do_not_recommend]
impl Prim for bool {
    const TYPE: Type = Type::Bool;

    #[inline]
    fn to_word(self) -> u128 {
        self.into()
    }

    #[inline]
    fn from_word(word: u128) -> bool {
        word as u8 != 0
    }

    fn bytes_mut(_: &mut [bool]) -> Option<&mut [u8]> {
        None
    }
}

impl sealed::Sealed for char {}

#[diagnostic::do_not_recommend]
impl Prim for char {
    const TYPE: Type = Type::U32;

    #[inline]
    fn to_word(self) -> u128 {
        self.into()
    }

    #[inline]
    fn from_word(word: u128) -> char {
        char::from_u32(word as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    fn bytes_mut(_: &mut [char]) -> Option<&mut [u8]> {
        None
    }
}

/// Returns whether `T` is a 128-bit integer, which takes two IR values.
pub(crate) const fn is_wide<T: Prim>() -> bool {
    size_of::<T>() == 16
}

macro_rules! number {
    ($T:ident $ty:ident, $zero:expr, $one:expr, |$x:ident| $to_word:expr, |$word:ident| $from_word:expr) => {
        impl sealed::Sealed for $T {}
        impl Arithmetic for $T {}

        #[diagnostic::do_not_recommend]
        impl Prim for $T {
            const TYPE: Type = Type::$ty;

            #[inline]
            fn to_word(self) -> u128 {
                let $x = self;
                $to_word
            }

            #[inline]
            fn from_word($word: u128) -> $T {
                $from_word
            }

            fn bytes_mut(slice: &mut [$T]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut(slice))
            }
        }

        #[diagnostic::do_not_recommend]
        impl Num for $T {
            const ZERO: $T = $zero;
            const ONE: $T = $one;
            const MIN: $T = $T::MIN;
            const MAX: $T = $T::MAX;
        }
    };
}

macro_rules! integers {
    ($($U:ident $unsigned:ident $I:ident $signed:ident),*) => {
        $(integers!(@one $U $unsigned $U $I); integers!(@one $I $signed $U $I);)*
    };
    (@one $T:ident $ty:ident $U:ident $I:ident) => {
        number!($T $ty, 0, 1, |x| x as u128, |word| word as $T);

        impl Bitwise for $T {}
        impl BitOperators for $T {}

        #[diagnostic::do_not_recommend]
        impl Int for $T {
            type Unsigned = $U;
            type Signed = $I;
            const BITS: u32 = $T::BITS;
        }
    };
}

macro_rules! floats {
    ($($T:ident $ty:ident $Bits:ident $zero:expr, $one:expr;)*) => {$(
        number!($T $ty, $zero, $one, |x| x.to_bits().into(), |word| $T::from_bits(word as $Bits));

        impl Float for $T {
            type Bits = $Bits;
            const INFINITY: $T = $T::INFINITY;
            const NEG_INFINITY: $T = $T::NEG_INFINITY;
            const NAN: $T = $T::NAN;
            const EPSILON: $T = $T::EPSILON;
            const MIN_POSITIVE: $T = $T::MIN_POSITIVE;
        }
    )*};
}

const _: () =
    assert!(usize::BITS == 64, "CUDA needs a 64-bit host, and so do the layouts that kernels share with it");

integers!(u8 U8 i8 I8, u16 U16 i16 I16, u32 U32 i32 I32, u64 U64 i64 I64, usize U64 isize I64, u128 U64 i128 I64);

floats! {
    f16 F16 u16 f16::ZERO, f16::ONE;
    bf16 BF16 u16 bf16::ZERO, bf16::ONE;
    f32 F32 u32 0.0, 1.0;
    f64 F64 u64 0.0, 1.0;
}
