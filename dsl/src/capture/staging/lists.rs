//! Patterns in square brackets, which match an array as it is and a slice by its length.

use super::tiers::{AsHost, Probe, tier};
use crate::control::provided;
use crate::sequence::{AsSlice, SliceExp};
use crate::value::number::{Exp, lit};
use crate::value::{Parts, Stage, Staged};

// The first tier takes a type that rustc does not know yet.
tier!(ListedArray::__lister -> AsHost for<T> &&Probe<T> where T: IsArray);
tier!(ListedSlice::__lister -> AsList for<T> &Probe<T> where T: Parts<Peeled: IsSlice>);
tier!(ListedOther::__lister -> AsHost for<T> Probe<T>);

pub trait IsArray {}

impl<T, const N: usize> IsArray for [T; N] {}
impl<T: IsArray> IsArray for &T {}
impl<T: IsArray> IsArray for &mut T {}

pub trait IsSlice: AsSlice {}

impl<T: Stage> IsSlice for SliceExp<T> {}

/// Lets a slice be matched as an array of the `N` elements that the pattern names. `rest` is the position of its `..`.
pub struct AsList;

type ElementOf<S> = <<S as Parts>::Peeled as AsSlice>::Element;

impl AsList {
    pub fn fits<S: Parts<Peeled: IsSlice>>(&self, slice: &S, named: usize, rest: Option<usize>) -> Exp<bool> {
        let len = slice.__peeled().__pull().len();
        if rest.is_some() { lit(named).at_most(len) } else { len.equals(lit(named)) }
    }

    pub fn list<S: Parts<Peeled: IsSlice>, const N: usize>(
        &self,
        slice: S,
        rest: Option<usize>,
    ) -> [Staged<ElementOf<S>>; N] {
        let xs = slice.__peeled().__pull();
        let index = |n| if rest.is_some_and(|rest| n >= rest) { xs.len() - lit(N - n) } else { lit(n) };
        provided(self.fits(&slice, N, rest), || std::array::from_fn(|n| xs.at(index(n))))
    }

    /// The slice, for [`AsList::rest`].
    pub fn whole<S: Parts>(&self, slice: &S) -> S::Peeled {
        slice.__peeled()
    }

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
