//! Sums of numbers, and of tuples and arrays of them, part by part.

use std::array;

use crate::array::{Cells, Pull, Push};
use crate::capture::recorder::here;
use crate::value::element::Element;
use crate::value::number::{Exp, Num, lit};
use crate::value::{Staged, blank};

/// A number, or a tuple or an array of such.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be added up",
    note = "numbers can, and tuples and arrays of them; for anything else use `reduce`"
)]
pub trait Summand: Element {
    /// What a running total is kept as if some part has 16 bits and is a float.
    #[doc(hidden)]
    type Wide: Summand;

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

    /// Adds each part of `x` to the next of `cells`, and gives what those held.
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
    /// A 16-bit float uses the second, and any other number the first.
    type Wide = (T, f32);
    const HAS_HALVES: bool = T::TYPE.is_half();

    /// For floats that is -0.0, which `std` also sums from.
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
    /// The sum, by [`reduce_unordered`](Pull::reduce_unordered). In a kernel, a `Pull` of tuples or arrays has this
    /// method too, and adds them part by part.
    ///
    /// The sum of nothing is zero, for floats -0.0 as in `std`. 16-bit floats are added as `f32`, and the sum is rounded
    /// once.
    #[track_caller]
    pub fn sum(self) -> Exp<T> {
        here();
        T::__sum(self)
    }
}

/// `sum` for tuples and arrays. It is apart from that of numbers so that rustc knows a number's sum to be an `Exp` before
/// it knows which number, as it must for `xs.map(|x| x.cast()).sum()`.
#[allow(missing_docs)]
pub trait SumOfParts {
    /// The element, as a kernel has it.
    type Sum;

    /// See [`Pull::sum`].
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
    /// [`sum`](Pull::sum) by the whole grid, in one launch. The result has one element.
    #[track_caller]
    pub fn grid_sum(self) -> Push<T> {
        here();
        T::__grid_sum(self)
    }
}
