//! `std`'s searches and extremes, by one thread, warp or block. One thread runs the iterator's loop, and stops early.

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

/// Whether one thread runs the current code. It refuses the kernel at the grid.
#[track_caller]
fn is_alone(what: &str) -> bool {
    here();
    group_size(what, ", or use `grid_reduce`");
    context().level == Level::Thread
}

impl<T: Stage> Pull<T> {
    /// Whether `holds` is true of some element, by the threads of the current block, warp or thread.
    ///
    /// A block or a warp tests every element. A thread stops at the first that decides.
    #[track_caller]
    pub fn any(self, holds: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> Exp<bool> {
        match is_alone("any` or `all") {
            true => self.__iter().any(|x| view(|| holds(x))),
            false => self.map(move |x| view(|| holds(x))).reduce_unordered(lit(false), |a, b| a | b),
        }
    }

    /// Whether `holds` is true of every element. See [`any`](Pull::any).
    #[track_caller]
    pub fn all(self, holds: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> Exp<bool> {
        !self.any(move |x| !holds(x))
    }

    /// The index of the first element that is `wanted`. See [`any`](Pull::any).
    #[track_caller]
    pub fn position(self, wanted: impl Fn(T::Exp) -> Exp<bool> + Sync + 'static) -> OptionExp<Exp<usize>> {
        if is_alone("position") {
            return self.__iter().position(|x| view(|| wanted(x)));
        }
        let indices = self.enumerate().map(move |(i, x)| select(view(|| wanted(x)), i, lit(usize::MAX)));
        let first = indices.reduce_unordered(lit(usize::MAX), Exp::min);
        OptionExp::when(first.below(lit(usize::MAX)), first)
    }
}

impl<T: Element> Pull<T> {
    /// The element that remains if each is dropped when `takes_later` holds of it and a later one.
    #[track_caller]
    fn best(self, takes_later: impl Fn(&T::Exp, &T::Exp) -> Exp<bool> + Sync) -> OptionExp<T::Exp> {
        if is_alone("min` or `max") {
            return self.visited().__iter().reduce(|a, b| select(view(|| takes_later(&a, &b)), b, a));
        }
        self.map(some).reduce(none(), |a, b| {
            let is_later = provided(a.is_some & b.is_some, || takes_later(&a.value, &b.value));
            select(b.is_some & (!a.is_some | is_later), b, a)
        })
    }

    /// The least element by `compare`, and the first among equals, by the threads of the current block, warp or thread.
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
        self.best(|a, b| compare(a, b).is_gt())
    }

    /// The greatest element by `compare`, and the last among equals. See [`min_by`](Pull::min_by).
    #[track_caller]
    pub fn max_by(self, compare: impl Fn(&T::Exp, &T::Exp) -> OrderingExp + Sync) -> OptionExp<T::Exp> {
        self.best(|a, b| compare(a, b).is_le())
    }

    /// The least element. Floats are ordered as by `total_cmp`. See [`min_by`](Pull::min_by).
    #[track_caller]
    pub fn min(self) -> OptionExp<T::Exp>
    where
        T::Exp: Compare,
    {
        self.min_by(|a, b| total_cmp(*a, *b))
    }

    /// The greatest element. Floats are ordered as by `total_cmp`. See [`min_by`](Pull::min_by).
    #[track_caller]
    pub fn max(self) -> OptionExp<T::Exp>
    where
        T::Exp: Compare,
    {
        self.max_by(|a, b| total_cmp(*a, *b))
    }

    /// The first element with the least key. See [`min_by`](Pull::min_by).
    #[track_caller]
    pub fn min_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(&T::Exp) -> K + Sync + 'static,
    ) -> OptionExp<T::Exp> {
        self.map(move |x| (key(&x), x)).min_by(|a, b| total_cmp(a.0, b.0)).map(|(_, x)| x)
    }

    /// The last element with the greatest key. See [`min_by`](Pull::min_by).
    #[track_caller]
    pub fn max_by_key<K: Compare + Value<Host: Element>>(
        self,
        key: impl Fn(&T::Exp) -> K + Sync + 'static,
    ) -> OptionExp<T::Exp> {
        self.map(move |x| (key(&x), x)).max_by(|a, b| total_cmp(a.0, b.0)).map(|(_, x)| x)
    }
}
