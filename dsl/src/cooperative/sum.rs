//! `sum` and `grid_sum`, for numbers, and field by field for tuples and arrays of numbers.
//!
//! A sum is an unordered reduction with `+`, and has that reduction's memory ordering. 16-bit floats are
//! accumulated as `f32`, and rounded once:
//!
//! ```text
//! (half) reduce_unordered((float) xs[i], -0.0f, +)
//! ```

use std::array;

use crate::array::{Cells, Pull, Push};
use crate::capture::recorder::here;
use crate::value::element::Element;
use crate::value::number::{Exp, Num, lit};
use crate::value::{Staged, blank};

/// An element that can be summed and atomically added: a number, or a tuple or an array of such elements.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be added up",
    note = "numbers can, and tuples and arrays of them; for anything else use `reduce`"
)]
pub trait Summand: Element {
    /// The accumulator type that is used when `HAS_HALVES` is true. It has an `f32` for each 16-bit float.
    #[doc(hidden)]
    type Wide: Summand;

    /// Whether some field is an `f16` or a `bf16`.
    #[doc(hidden)]
    const HAS_HALVES: bool;

    #[doc(hidden)]
    fn __zero() -> Self::Exp;

    #[doc(hidden)]
    fn __add(a: Self::Exp, b: Self::Exp) -> Self::Exp;

    #[doc(hidden)]
    fn __widen(x: Self::Exp) -> Staged<Self::Wide>;

    #[doc(hidden)]
    fn __narrow(total: Staged<Self::Wide>) -> Self::Exp;

    /// Atomically adds each scalar of `x` to the next of `cells`, and returns the old values.
    #[doc(hidden)]
    fn __atomic_add(cells: &mut Cells, x: Self::Exp) -> Self::Exp;

    #[doc(hidden)]
    fn __sum(xs: Pull<Self>) -> Self::Exp {
        match Self::HAS_HALVES {
            true => Self::__narrow(total(xs.map(Self::__widen))),
            false => total(xs),
        }
    }

    #[doc(hidden)]
    fn __grid_sum(xs: Pull<Self>) -> Push<Self> {
        match Self::HAS_HALVES {
            true => grid_total(xs.map(Self::__widen)).map(Self::__narrow),
            false => grid_total(xs),
        }
    }
}

fn total<T: Summand>(xs: Pull<T>) -> T::Exp {
    xs.reduce_unordered(T::__zero(), T::__add)
}

fn grid_total<T: Summand>(xs: Pull<T>) -> Push<T> {
    xs.grid_reduce_unordered(T::__zero(), T::__add)
}

#[diagnostic::do_not_recommend]
impl<T: Num> Summand for T {
    /// A blanket implementation cannot choose a type for each number, so this has both candidates. A 16-bit
    /// float uses the `f32`, any other number uses the `T`, and the unused field is dead code.
    type Wide = (T, f32);
    const HAS_HALVES: bool = T::TYPE.is_half();

    /// For floats the identity of addition is -0.0, which `std` also starts from.
    fn __zero() -> Exp<T> {
        lit(-0.0f32).cast()
    }

    fn __add(a: Exp<T>, b: Exp<T>) -> Exp<T> {
        a + b
    }

    fn __widen(x: Exp<T>) -> (Exp<T>, Exp<f32>) {
        if Self::HAS_HALVES { (blank(), x.cast()) } else { (x, blank()) }
    }

    fn __narrow(total: (Exp<T>, Exp<f32>)) -> Exp<T> {
        if Self::HAS_HALVES { total.1.cast() } else { total.0 }
    }

    fn __atomic_add(cells: &mut Cells, x: Exp<T>) -> Exp<T> {
        cells.add(x)
    }

    fn __sum(xs: Pull<T>) -> Exp<T> {
        if Self::HAS_HALVES { total(xs.map(Exp::cast::<f32>)).cast() } else { total(xs) }
    }

    fn __grid_sum(xs: Pull<T>) -> Push<T> {
        if Self::HAS_HALVES {
            grid_total(xs.map(Exp::cast::<f32>)).map(Exp::cast::<T>)
        } else {
            grid_total(xs)
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Summand, const N: usize> Summand for [T; N] {
    type Wide = [T::Wide; N];
    const HAS_HALVES: bool = T::HAS_HALVES;

    fn __zero() -> Self::Exp {
        [T::__zero(); N]
    }

    fn __add(a: Self::Exp, b: Self::Exp) -> Self::Exp {
        array::from_fn(|n| T::__add(a[n], b[n]))
    }

    fn __widen(x: Self::Exp) -> Staged<Self::Wide> {
        x.map(T::__widen)
    }

    fn __narrow(total: Staged<Self::Wide>) -> Self::Exp {
        total.map(T::__narrow)
    }

    fn __atomic_add(cells: &mut Cells, x: Self::Exp) -> Self::Exp {
        x.map(|part| T::__atomic_add(cells, part))
    }
}

macro_rules! tuple_summand {
    () => {};
    ($($T:ident $i:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($T: Summand),*> Summand for ($($T,)*) {
            type Wide = ($($T::Wide,)*);
            const HAS_HALVES: bool = $($T::HAS_HALVES)||*;

            fn __zero() -> Self::Exp {
                ($($T::__zero(),)*)
            }

            fn __add(a: Self::Exp, b: Self::Exp) -> Self::Exp {
                ($($T::__add(a.$i, b.$i),)*)
            }

            fn __widen(x: Self::Exp) -> Staged<Self::Wide> {
                ($($T::__widen(x.$i),)*)
            }

            fn __narrow(total: Staged<Self::Wide>) -> Self::Exp {
                ($($T::__narrow(total.$i),)*)
            }

            fn __atomic_add(cells: &mut Cells, x: Self::Exp) -> Self::Exp {
                ($($T::__atomic_add(cells, x.$i),)*)
            }
        }
    };
}

for_tuples!(tuple_summand);

impl<T: Num> Pull<T> {
    /// Returns the sum of the elements to every thread of the current block, warp or thread. In a kernel, a
    /// `Pull` of tuples or arrays has this method too, and adds them field by field.
    ///
    /// Integers wrap. Floats are added in the order of [`reduce_unordered`](Pull::reduce_unordered), so the
    /// result may differ from a sequential sum by rounding, but is the same in every run. 16-bit floats are
    /// added as `f32`, and the sum is rounded once. An empty array sums to zero, which for floats is -0.0, as
    /// in `std`.
    ///
    /// Capture fails at the grid level; use [`grid_sum`](Pull::grid_sum) there.
    #[track_caller]
    pub fn sum(self) -> Exp<T> {
        here();
        T::__sum(self)
    }
}

/// Provides `sum` for a `Pull` of tuples or arrays.
///
/// It is separate from [`Pull::sum`] so that rustc knows that a sum of numbers is an `Exp` before it knows
/// the number's type. Inference needs that for `xs.map(|x| x.cast()).sum()`.
#[allow(missing_docs)]
pub trait SumOfParts {
    /// The staged type of the element.
    type Sum;

    /// Returns the sum of the elements, field by field. It has the levels and rounding of [`Pull::sum`].
    #[track_caller]
    fn sum(self) -> Self::Sum;
}

impl<T: Summand> SumOfParts for Pull<T> {
    type Sum = T::Exp;

    fn sum(self) -> T::Exp {
        here();
        T::__sum(self)
    }
}

impl<T: Summand> Pull<T> {
    /// Sums the whole array with all blocks, in one launch, and returns a [`Push`] of one element.
    ///
    /// It adds as [`sum`](Pull::sum) does, and works only at the grid level.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn dot(xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    ///     xs.zip_with(ys, |x, y| x * y).grid_sum()
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let (xs, ys) = (cuda.copy_in(&[1.0, 2.0])?, cuda.copy_in(&[3.0, 4.0])?);
    /// assert_eq!(cuda.capture(64, dot)?.call((&xs, &ys))?.copy_out()?, [11.0]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    pub fn grid_sum(self) -> Push<T> {
        here();
        T::__grid_sum(self)
    }
}
