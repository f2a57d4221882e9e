//! Asks rustc: is this `[a, b, ..]` pattern matched against an array or a slice?
//!
//! A staged array is a Rust array, so the pattern applies to it directly. A staged slice has a run-time
//! length, so the match must test the length and then copy the named elements into an array. Autoref
//! specialisation selects between the two:
//!
//! ```text
//! let lister = (&&&probe(&xs)).__lister();
//! let matches = lister.fits(&xs, 2, Some(2));
//! let [a, b, ..] = lister.list::<_, 2>(xs, Some(2));
//! ```

use super::probe::{Probe, candidate};
use super::sides::AsHost;
use crate::control::provided;
use crate::sequence::{AsSlice, SliceExp};
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Stage, Staged};

// A type that rustc has not inferred yet matches the first candidate, so the candidate for arrays comes
// first.
candidate!(ListedArray::__lister -> AsHost for<T> &&Probe<T> where T: IsArray);
candidate!(ListedSlice::__lister -> AsList for<T> &Probe<T> where T: Parts<Peeled: IsSlice>);
candidate!(ListedOther::__lister -> AsHost for<T> Probe<T>);

pub trait IsArray {}

impl<T, const N: usize> IsArray for [T; N] {}
impl<T: IsArray> IsArray for &T {}
impl<T: IsArray> IsArray for &mut T {}

pub trait IsSlice: AsSlice {}

impl<T: Stage> IsSlice for SliceExp<T> {}

/// The tag for a staged slice. In its methods, `named` or `N` is how many elements the pattern names, and
/// `rest` is the position of the pattern's `..`, if it has one.
pub struct AsList;

type ElementOf<S> = <<S as Parts>::Peeled as AsSlice>::Element;

impl AsList {
    /// Returns whether the slice's length fits the pattern.
    pub fn fits<S: Parts<Peeled: IsSlice>>(&self, slice: &S, named: usize, rest: Option<usize>) -> Exp<bool> {
        let len = slice.__peeled().__pull().len();
        if rest.is_some() { lit(named).at_most(len) } else { len.equals(lit(named)) }
    }

    /// Returns the elements that the pattern names. They are arbitrary unless the slice fits.
    pub fn list<S: Parts<Peeled: IsSlice>, const N: usize>(
        &self,
        slice: S,
        rest: Option<usize>,
    ) -> [Staged<ElementOf<S>>; N] {
        let xs = slice.__peeled().__pull();
        let index = |n| if rest.is_some_and(|rest| n >= rest) { xs.len() - lit(N - n) } else { lit(n) };
        provided(self.fits(&slice, N, rest), || std::array::from_fn(|n| xs.at(index(n))))
    }

    /// Returns a copy of the slice's handle, to pass to [`AsList::rest`] later.
    pub fn whole<S: Parts>(&self, slice: &S) -> S::Peeled {
        slice.__peeled()
    }

    /// Returns the part of `whole` that `name @ ..` binds.
    pub fn rest<T: Stage, Empty>(
        &self,
        _: Empty,
        whole: SliceExp<T>,
        named: usize,
        rest: usize,
    ) -> SliceExp<T> {
        let xs = whole.__pull();
        xs.skip(lit(rest)).take(xs.len().saturating_sub(lit(named))).__as_slice()
    }
}

/// For an array or a host value, rustc does the matching, so these methods change nothing.
impl AsHost {
    pub fn fits<T>(&self, _: &T, _: usize, _: Option<usize>) -> Exp<bool> {
        lit(true)
    }

    pub fn list<T, const N: usize>(&self, array: T, _: Option<usize>) -> T {
        array
    }

    pub fn whole<T>(&self, _: &T) {}

    pub fn rest<T>(&self, rest: T, (): (), _: usize, _: usize) -> T {
        rest
    }
}
