//! Views of a [`Pull`] that rearrange or transform its elements.

use std::array;

use pitchstone_codegen::ir::Binary;

use super::Pull;
use super::once::Once;
use crate::capture::recorder::{self, check_shape, fail, here};
use crate::control::predicated;
use crate::value::number::{Exp, Int, lit};
use crate::value::{Stage, Value, select};

/// The run that suits reading two arrays side by side.
pub(super) fn common_run(a: Option<usize>, b: Option<usize>) -> Option<usize> {
    a.into_iter().chain(b).min()
}

/// `a + b`, and whether that is exact. If not, the kernel panics.
pub(super) fn joined_len(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let fits = a.at_most(lit(usize::MAX) - b);
    check_shape(fits, [a, b], "{0} and {1} elements are more than a `usize` can count");
    (a + b, fits)
}

/// The same for arrays that take turns, of which the first may have one more element.
pub(super) fn interleaved_len(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let ((len, fits), even) = (joined_len(a, b), (a - b).at_most(lit(1)));
    check_shape(
        even,
        [a, b],
        "`interleave` needs equal lengths, or one more element in the first array, but they are {0} and {1}",
    );
    (len, fits & even)
}

/// Element `i` of `a` if `first`, else element `j` of `b`.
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
    /// Applies `f` to each element, whenever that is read. `f` runs in one thread.
    ///
    /// It may write or use an atomic only if the result is used once, and whole: by `push`, `compute`, `for_each`,
    /// `per_thread` and their kin, or by a reduction or a scan. Other `map`s, `zip` and `enumerate` may stand between.
    #[track_caller]
    #[doc(alias = "fmap", alias = "aMap")]
    pub fn map<V: Value>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> Pull<V::Host> {
        here();
        let (len, once) = (self.len(), Once::new());
        Pull::make(len, self.run(), move |i| {
            let x = self.at(i);
            once.read(i, len, || f(x))
        })
    }

    /// Pairs the elements of two arrays. It panics unless their lengths are equal.
    #[track_caller]
    pub fn zip<U: Stage>(self, other: Pull<U>) -> Pull<(T, U)> {
        here();
        let (mine, theirs) = (self.len(), other.len());
        let equal = mine.equals(theirs);
        check_shape(equal, [mine, theirs], "`zip` needs equal lengths, but they are {0} and {1}");
        let run = common_run(self.run(), other.run());
        match (mine.known(), theirs.known()) {
            (None, Some(_)) => {
                Pull::make(theirs, run, move |i| (predicated(equal, || self.at(i)), other.at(i)))
            }
            _ => Pull::make(mine, run, move |i| (self.at(i), predicated(equal, || other.at(i)))),
        }
    }

    /// Combines the elements of two arrays. It panics unless their lengths are equal.
    #[track_caller]
    #[doc(alias = "zipWith")]
    pub fn zip_with<U: Stage, V: Value>(
        self,
        other: Pull<U>,
        f: impl Fn(T::Exp, U::Exp) -> V + Sync + 'static,
    ) -> Pull<V::Host> {
        self.zip(other).map(move |(a, b)| f(a, b))
    }

    /// Each element with its index.
    pub fn enumerate(self) -> Pull<(usize, T)> {
        Pull::make(self.len(), self.run(), move |i| (i, self.at(i)))
    }

    /// The elements from the last to the first.
    #[doc(alias = "reverse")]
    pub fn rev(self) -> Pull<T> {
        let last = self.len() - lit(1);
        Pull::make(self.len(), self.run(), move |i| self.at(last - i))
    }

    /// The first `n` elements, or all if there are fewer.
    pub fn take(self, n: Exp<usize>) -> Pull<T> {
        self.window(lit(0), self.len().min(n))
    }

    /// All but the first `n` elements, or none if there are fewer.
    #[doc(alias = "drop", alias = "shiftLeft")]
    pub fn skip(self, n: Exp<usize>) -> Pull<T> {
        let start = self.len().min(n);
        self.window(start, self.len() - start)
    }

    /// Every `step`th element, from the first. It panics if `step` is zero.
    #[track_caller]
    #[doc(alias = "everyNth")]
    pub fn step_by(self, step: Exp<usize>) -> Pull<T> {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        Pull::make(self.len().ceiling(step), Some(1), move |i| self.at(i * step))
    }

    /// The first `mid` elements, and the rest. It panics if there are fewer.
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

    /// The two halves. With an odd length the second is the longer.
    pub fn halve(self) -> (Pull<T>, Pull<T>) {
        let half = self.len() / lit(2);
        (self.window(lit(0), half), self.window(half, self.len() - half))
    }

    /// The elements at even indices.
    pub fn evens(self) -> Pull<T> {
        self.step_by(lit(2))
    }

    /// The elements at odd indices.
    pub fn odds(self) -> Pull<T> {
        Pull::make(self.len() / lit(2), Some(1), move |i| self.at(i * lit(2) + lit(1)))
    }

    /// [`evens`](Pull::evens) and [`odds`](Pull::odds).
    #[doc(alias = "evenOdds")]
    pub fn even_odds(self) -> (Pull<T>, Pull<T>) {
        (self.evens(), self.odds())
    }

    /// Elements from this array and from `other` in turn: the inverse of [`even_odds`](Pull::even_odds).
    /// It panics unless `other` has as many elements, or one fewer.
    #[track_caller]
    #[doc(alias = "unpair")]
    pub fn interleave(self, other: Pull<T>) -> Pull<T> {
        here();
        let (len, ok) = interleaved_len(self.len(), other.len());
        Pull::make(len, common_run(self.run(), other.run()), move |i| {
            let half = i / lit(2);
            predicated(ok, || either((i % lit(2)).is_zero(), (self, half), (other, half)))
        })
    }

    /// The elements at `indices`. Reading one that does not exist panics.
    #[track_caller]
    #[doc(alias = "ixMap")]
    pub fn gather<I: Int>(self, indices: Pull<I>) -> Pull<T> {
        here();
        let at = recorder::line();
        Pull::make(indices.len(), indices.run(), move |i| {
            let index = indices.at(i).to_index();
            recorder::at_line(at, || self.__get(index))
        })
    }

    /// Each `N` neighbours as an array. As in `std`, a remainder of fewer than `N` is left out.
    #[track_caller]
    #[doc(alias = "pair")]
    pub fn array_chunks<const N: usize>(self) -> Pull<[T; N]> {
        here();
        if N == 0 {
            fail("`array_chunks` needs a size of at least 1");
        }
        let run = self.run().map(|run| (run / N).max(1));
        Pull::make(self.len().binary(Binary::Div, lit(N)), run, move |i| {
            array::from_fn(|n| self.at(i * lit(N) + lit(n)))
        })
    }

    /// Exactly `len` elements: these, cut short or followed by copies of `pad`.
    #[doc(alias = "setSize")]
    pub fn resize(self, len: Exp<usize>, pad: T::Exp) -> Pull<T> {
        Pull::make(len, self.run(), move |i| self.get_or(i, pad))
    }
}

macro_rules! unzip {
    () => {};
    ($A:ident $a:tt) => {};
    ($($T:ident $i:tt),*) => {
        impl<$($T: Stage),*> Pull<($($T,)*)> {
            /// A view of each part of the tuples.
            pub fn unzip(self) -> ($(Pull<$T>,)*) {
                ($(Pull::make(self.len(), self.run(), move |i| self.at(i).$i),)*)
            }
        }
    };
}

for_tuples!(unzip);
