//! Views of a [`Pull`] that transform or rearrange its elements. Each is a new closure round its source's,
//! and records nothing but its shape checks until it is read.

use std::array;

use pitchstone_codegen::ir::Binary;

use super::Pull;
use super::effects::RunOnce;
use crate::capture::recorder::{self, check_shape, fail, here};
use crate::control::predicated;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Stage, Value, select};

/// Returns the run length for reading two arrays in step: the shorter of the two.
pub(super) fn common_run_len(a: Option<usize>, b: Option<usize>) -> Option<usize> {
    a.into_iter().chain(b).min()
}

/// Returns `a + b` and a flag that the sum did not overflow. Records a check that panics on overflow.
pub(super) fn joined_len(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let fits = a.at_most(lit(usize::MAX) - b);
    check_shape(fits, [a, b], "{0} and {1} elements are more than a `usize` can count");
    (a + b, fits)
}

/// Returns the length of the interleaving of arrays of `a` and `b` elements, and a flag that it is valid.
/// Records a check that panics unless `a` is `b` or `b + 1`.
pub(super) fn interleaved_len(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let ((len, fits), even) = (joined_len(a, b), (a - b).at_most(lit(1)));
    check_shape(
        even,
        [a, b],
        "`interleave` needs equal lengths, or one more element in the first array, but they are {0} and {1}",
    );
    (len, fits & even)
}

/// Reads element `i` of `a` if `first` holds, and otherwise element `j` of `b`. Only the selected index needs
/// to be in bounds.
fn either<T: Stage>(
    first: Exp<bool>,
    (a, i): (Pull<T>, Exp<usize>),
    (b, j): (Pull<T>, Exp<usize>),
) -> T::Exp {
    match first.known() {
        Some(first) => {
            if first {
                a.at(i)
            } else {
                b.at(j)
            }
        }
        None => select(first, predicated(first, || a.at(i)), predicated(!first, || b.at(j))),
    }
}

impl<T: Stage> Pull<T> {
    /// Returns a view that applies `f` to each element. `f` runs in one thread, each time that an element is
    /// read.
    ///
    /// `f` may write to a `Mutable` or use an atomic only if the view has one use, which reads each element
    /// exactly once: `push`, `compute`, `fold`, a `for_each` or `per_` method, a reduction, a scan or a sort.
    /// Other `map`s, `zip` and `enumerate` may come between. Otherwise capture fails.
    #[track_caller]
    #[doc(alias = "fmap", alias = "aMap")]
    pub fn map<V: Value>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> Pull<V::Host> {
        here();
        let (len, once) = (self.len(), RunOnce::new());
        Pull::make(len, self.run_len(), move |i| {
            let x = self.at(i);
            once.read(i, len, || f(x))
        })
    }

    /// Returns a view that pairs each element with the one at the same index of `other`. Unlike
    /// `Iterator::zip`, it panics unless the lengths are equal.
    #[track_caller]
    pub fn zip<U: Stage>(self, other: Pull<U>) -> Pull<(T, U)> {
        here();
        let (mine, theirs) = (self.len(), other.len());
        let equal = mine.equals(theirs);
        check_shape(equal, [mine, theirs], "`zip` needs equal lengths, but they are {0} and {1}");
        let run = common_run_len(self.run_len(), other.run_len());
        match (mine.known(), theirs.known()) {
            (None, Some(_)) => {
                Pull::make(theirs, run, move |i| (predicated(equal, || self.at(i)), other.at(i)))
            }
            _ => Pull::make(mine, run, move |i| (self.at(i), predicated(equal, || other.at(i)))),
        }
    }

    /// Returns a view in which element `i` is `f(self[i], other[i])`. It is [`zip`](Pull::zip) followed by
    /// [`map`](Pull::map), and panics unless the lengths are equal.
    #[track_caller]
    #[doc(alias = "zipWith")]
    pub fn zip_with<U: Stage, V: Value>(
        self,
        other: Pull<U>,
        f: impl Fn(T::Exp, U::Exp) -> V + Sync + 'static,
    ) -> Pull<V::Host> {
        self.zip(other).map(move |(a, b)| f(a, b))
    }

    /// Returns a view of `(index, element)` pairs.
    pub fn enumerate(self) -> Pull<(usize, T)> {
        Pull::make(self.len(), self.run_len(), move |i| (i, self.at(i)))
    }

    /// Returns a view of the elements in reverse order.
    #[doc(alias = "reverse")]
    pub fn rev(self) -> Pull<T> {
        let last = self.len() - lit(1);
        Pull::make(self.len(), self.run_len(), move |i| self.at(last - i))
    }

    /// Returns a view of the first `n` elements, or of all if there are fewer.
    pub fn take(self, n: Exp<usize>) -> Pull<T> {
        self.window(lit(0), self.len().min(n))
    }

    /// Returns a view without the first `n` elements, which is empty if there are fewer.
    #[doc(alias = "drop", alias = "shiftLeft")]
    pub fn skip(self, n: Exp<usize>) -> Pull<T> {
        let start = self.len().min(n);
        self.window(start, self.len() - start)
    }

    /// Returns a view of the elements at 0, `step`, `2 * step` and so on. Panics if `step` is zero.
    #[track_caller]
    #[doc(alias = "everyNth")]
    pub fn step_by(self, step: Exp<usize>) -> Pull<T> {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        Pull::make(self.len().ceiling(step), Some(1), move |i| self.at(i * step))
    }

    /// Returns views of the first `mid` elements and of the rest. Panics if `mid` exceeds the length.
    #[track_caller]
    #[doc(alias = "splitAt")]
    pub fn split_at(self, mid: Exp<usize>) -> (Pull<T>, Pull<T>) {
        here();
        check_shape(
            mid.at_most(self.len()),
            [self.len(), mid],
            "`split_at` cannot split {0} elements after {1}",
        );
        (self.take(mid), self.skip(mid))
    }

    /// Returns views of the first and second halves. If the length is odd, the second is the longer.
    pub fn halve(self) -> (Pull<T>, Pull<T>) {
        let half = self.len() / lit(2);
        (self.window(lit(0), half), self.window(half, self.len() - half))
    }

    /// Returns a view of the elements at even indices.
    pub fn evens(self) -> Pull<T> {
        self.step_by(lit(2))
    }

    /// Returns a view of the elements at odd indices.
    pub fn odds(self) -> Pull<T> {
        Pull::make(self.len() / lit(2), Some(1), move |i| self.at(i * lit(2) + lit(1)))
    }

    /// Returns views of the elements at even indices and of those at odd indices.
    #[doc(alias = "evenOdds")]
    pub fn even_odds(self) -> (Pull<T>, Pull<T>) {
        (self.evens(), self.odds())
    }

    /// Returns a view with this array's elements at the even indices, and those of `other` at the odd ones.
    /// It is the inverse of [`even_odds`](Pull::even_odds).
    ///
    /// Panics unless `other` has as many elements, or one fewer.
    #[track_caller]
    #[doc(alias = "unpair")]
    pub fn interleave(self, other: Pull<T>) -> Pull<T> {
        here();
        let (len, ok) = interleaved_len(self.len(), other.len());
        Pull::make(len, common_run_len(self.run_len(), other.run_len()), move |i| {
            let half = i / lit(2);
            predicated(ok, || either((i % lit(2)).is_zero(), (self, half), (other, half)))
        })
    }

    /// Returns a view in which element `i` is `self[indices[i]]`. Reading an element panics if its index is
    /// out of bounds.
    #[track_caller]
    #[doc(alias = "ixMap")]
    pub fn gather<I: Int>(self, indices: Pull<I>) -> Pull<T> {
        here();
        let at = recorder::line();
        Pull::make(indices.len(), indices.run_len(), move |i| {
            let index = indices.at(i).to_index();
            recorder::at_line(at, || self.__get(index))
        })
    }

    /// Returns a view of each `N` consecutive elements as a fixed-size array. As in `std`, a remainder of
    /// fewer than `N` is left out. Capture fails if `N` is zero.
    #[track_caller]
    #[doc(alias = "pair")]
    pub fn array_chunks<const N: usize>(self) -> Pull<[T; N]> {
        here();
        if N == 0 {
            fail("`array_chunks` needs a size of at least 1");
        }
        let run = self.run_len().map(|run| (run / N).max(1));
        Pull::make(self.len().binary(Binary::Div, lit(N)), run, move |i| {
            array::from_fn(|n| self.at(i * lit(N) + lit(n)))
        })
    }

    /// Returns a view of exactly `len` elements: this array, truncated or extended with copies of `pad`.
    #[doc(alias = "setSize")]
    pub fn resize(self, len: Exp<usize>, pad: T::Exp) -> Pull<T> {
        Pull::make(len, self.run_len(), move |i| self.get_or(i, pad))
    }
}

macro_rules! unzip {
    () => {};
    ($A:ident $a:tt) => {};
    ($($T:ident $i:tt),*) => {
        impl<$($T: Stage),*> Pull<($($T,)*)> {
            /// Splits an array of tuples into a tuple of views, one for each field.
            pub fn unzip(self) -> ($(Pull<$T>,)*) {
                ($(Pull::make(self.len(), self.run_len(), move |i| self.at(i).$i),)*)
            }
        }
    };
}

for_tuples!(unzip);
