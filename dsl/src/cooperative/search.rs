//! `any`, `all`, `position`, `min` and `max` on a [`Pull`], with the results that `std`'s iterators give.
//!
//! A single thread runs the iterator's loop, which stops early where it can. A warp or a block evaluates
//! every element, in a shuffle reduction whose memory ordering is that of `reduce`:
//!
//! ```text
//! any:       reduce(holds(x), |)
//! position:  reduce(wanted(x) ? i : SIZE_MAX, min)
//! min, max:  reduce(Some(x), keep the better operand, settling ties by order)
//! ```

use pitchstone_codegen::ir::Level;

use super::group_size;
use crate::array::{Pull, view};
use crate::capture::recorder::{context, here};
use crate::control::provided;
use crate::sequence::{Consumers, Iterate};
use crate::value::element::Element;
use crate::value::enums::{OptionExp, OrderingExp, none, some};
use crate::value::number::{Compare, Exp, lit, total_cmp};
use crate::value::{Stage, Value, select};

/// Returns whether a single thread runs the current code. Refuses the kernel at the grid level, naming the
/// operation `what`.
#[track_caller]
fn is_thread_level(what: &str) -> bool {
    here();
    group_size(what, ", or use `grid_reduce`");
    context().level == Level::Thread
}

impl<T: Stage> Pull<T> {
    /// Returns whether `holds` is true for at least one element.
    ///
    /// A block or a warp tests every element in parallel, and a single thread stops at the first match.
    /// Capture fails at the grid level.
    #[track_caller]
    pub fn any(self, holds: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> Exp<bool> {
        match is_thread_level("any` or `all") {
            true => self.__iter().any(|x| view(|| holds(x))),
            false => self.map(move |x| view(|| holds(x))).reduce_unordered(lit(false), |a, b| a | b),
        }
    }

    /// Returns whether `holds` is true for every element, which it is for an empty array.
    ///
    /// A block or a warp tests every element in parallel, and a single thread stops at the first failure.
    /// Capture fails at the grid level.
    #[track_caller]
    pub fn all(self, holds: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> Exp<bool> {
        !self.any(move |x| !holds(x))
    }

    /// Returns the index of the first element for which `wanted` is true, or `None`.
    ///
    /// A block or a warp tests every element in parallel, and a single thread stops at the first match.
    /// Capture fails at the grid level.
    #[track_caller]
    pub fn position(self, wanted: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> OptionExp<Exp<usize>> {
        if is_thread_level("position") {
            return self.__iter().position(|x| view(|| wanted(x)));
        }
        let indices = self.enumerate().map(move |(i, x)| select(view(|| wanted(x)), i, lit(usize::MAX)));
        let first = indices.reduce_unordered(lit(usize::MAX), Exp::min);
        OptionExp::when(first.below(lit(usize::MAX)), first)
    }
}

impl<T: Element> Pull<T> {
    /// Reduces the array to one of its elements, or `None` if it is empty. `takes_later(a, b)` says whether
    /// the later element `b` beats the earlier `a`.
    #[track_caller]
    fn extremum(self, takes_later: impl Fn(&T::Exp, &T::Exp) -> Exp<bool> + Sync) -> OptionExp<T::Exp> {
        if is_thread_level("min` or `max") {
            return self.visited().__iter().reduce(|a, b| select(view(|| takes_later(&a, &b)), b, a));
        }
        self.map(some).reduce(none(), |a, b| {
            let is_later = provided(a.is_some & b.is_some, || takes_later(&a.value, &b.value));
            select(b.is_some & (!a.is_some | is_later), b, a)
        })
    }

    /// Returns the least element according to `compare`, or `None` if the array is empty. Of equal elements
    /// it returns the first.
    ///
    /// All threads of the current block, warp or thread take part. Capture fails at the grid level.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn argmin(xs: Pull<f32>) -> Push<usize> {
    ///     xs.chunks(3).per_warp(|row| row.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0)
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[2.0, 1.0, 1.0, 0.0, 5.0])?;
    /// assert_eq!(cuda.capture(64, argmin)?.call((&xs,))?.copy_out()?, [1, 0]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    pub fn min_by(self, compare: impl Fn(&T::Exp, &T::Exp) -> OrderingExp + Sync) -> OptionExp<T::Exp> {
        self.extremum(|a, b| compare(a, b).is_gt())
    }

    /// Returns the greatest element according to `compare`, or `None` if the array is empty. Of equal
    /// elements it returns the last. It works in block, warp and thread code.
    #[track_caller]
    pub fn max_by(self, compare: impl Fn(&T::Exp, &T::Exp) -> OrderingExp + Sync) -> OptionExp<T::Exp> {
        self.extremum(|a, b| compare(a, b).is_le())
    }

    /// Returns the least element, or `None` if the array is empty. Floats are ordered as by `total_cmp`. It
    /// works in block, warp and thread code.
    #[track_caller]
    pub fn min(self) -> OptionExp<T::Exp>
    where
        T::Exp: Compare,
    {
        self.min_by(|a, b| total_cmp(*a, *b))
    }

    /// Returns the greatest element, or `None` if the array is empty. Floats are ordered as by `total_cmp`.
    /// It works in block, warp and thread code.
    #[track_caller]
    pub fn max(self) -> OptionExp<T::Exp>
    where
        T::Exp: Compare,
    {
        self.max_by(|a, b| total_cmp(*a, *b))
    }

    /// Returns the first element with the least key, or `None` if the array is empty. Float keys are ordered
    /// as by `total_cmp`. It works in block, warp and thread code.
    #[track_caller]
    pub fn min_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(&T::Exp) -> K + Sync + 'static,
    ) -> OptionExp<T::Exp> {
        self.map(move |x| (key(&x), x)).min_by(|a, b| total_cmp(a.0, b.0)).map(|(_, x)| x)
    }

    /// Returns the last element with the greatest key, or `None` if the array is empty. Float keys are
    /// ordered as by `total_cmp`. It works in block, warp and thread code.
    #[track_caller]
    pub fn max_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(&T::Exp) -> K + Sync + 'static,
    ) -> OptionExp<T::Exp> {
        self.map(move |x| (key(&x), x)).max_by(|a, b| total_cmp(a.0, b.0)).map(|(_, x)| x)
    }
}
