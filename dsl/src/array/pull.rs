//! [`Pull`]: making one, and reading it.

use pitchstone_codegen::ir::Binary;

use super::home::Untyped;
use super::once::Once;
use super::storage::insist_on_registers;
use super::{Entry, Slice, handle};
use crate::capture::recorder::{check_shape, descend, here};
use crate::capture::staging::{Get, Trail, in_bounds};
use crate::control::{predicated, repeat};
use crate::value::number::{Exp, OfThisThread, lit};
use crate::value::{Stage, Value, select, staged};

/// A length and a way to read element `i`.
///
/// A `Pull` stores nothing: views of it fuse into whatever finally reads them, until [`compute`](Pull::compute)
/// stores one. `xs[i]` reads an element, and panics if there is none. `for x in xs` reads each in turn.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn differences(xs: Pull<i32>) -> Push<i32> {
///     // Three views, and one pass over memory.
///     xs.skip(1).zip_with(xs.take(xs.len() - 1), |next, x| next - x).push()
/// }
///
/// # let cuda = Cuda::new()?;
/// let xs = cuda.copy_in(&[1, 4, 9, 16])?;
/// assert_eq!(cuda.capture(64, differences)?.call((&xs,))?.copy_out()?, [3, 5, 7]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[must_use = "a `Pull` does nothing until it is read"]
#[doc(alias = "SPull", alias = "DPull")]
pub struct Pull<T>(pub(super) Option<u32>, pub(super) OfThisThread<T>);

handle!(Pull<T: Stage>);

type Reader<V> = Box<dyn Fn(Exp<usize>) -> V>;

/// `a * b`, and whether that is exact. If not, the kernel panics.
pub(super) fn area(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let (product, overflows) = a.overflowing_mul(b);
    check_shape(!overflows, [a, b], "{0} times {1} elements are more than a `usize` can count");
    (product, !overflows)
}

impl<T: Stage> Pull<T> {
    /// `read` is only called with an index below `len`.
    pub(crate) fn make(
        len: Exp<usize>,
        run: Option<usize>,
        read: impl Fn(Exp<usize>) -> T::Exp + 'static,
    ) -> Pull<T> {
        Pull::of(Pull::<T>::entry_for(len, run, read))
    }

    pub(super) fn entry_for(
        len: Exp<usize>,
        run: Option<usize>,
        read: impl Fn(Exp<usize>) -> T::Exp + 'static,
    ) -> Entry {
        let entry = Entry::new(len, Box::new(read) as Reader<T::Exp>);
        Entry { run, of_slice: Some(Pull::<T>::of_slice), untyped: Some(Untyped::of::<T>()), ..entry }
    }

    /// An element that is known to exist.
    pub(crate) fn at(self, index: Exp<usize>) -> T::Exp {
        descend();
        let entry = self.entry();
        predicated(entry.guard, || entry.body::<Reader<T::Exp>>()(index))
    }

    /// The same array, whose last element is known to equal `last`. Reading that then needs no other thread.
    pub(crate) fn ending_in(self, last: T::Exp) -> Pull<T> {
        let end = self.len() - lit(1);
        let read = move |i: Exp<usize>| if i.word() == end.word() { last } else { self.at(i) };
        Pull::of(Entry {
            buffers: self.entry().buffers,
            slice: Some(Slice::of(self.0)),
            ..Pull::<T>::entry_for(self.len(), self.run(), read)
        })
    }

    pub(crate) fn run(self) -> Option<usize> {
        self.entry().run
    }

    /// The array whose element `i` is `f(i)`.
    #[track_caller]
    #[doc(alias = "mkPull", alias = "generate")]
    pub fn from_fn<V: Value<Host = T>>(
        len: Exp<usize>,
        f: impl Fn(Exp<usize>) -> V + Sync + 'static,
    ) -> Pull<T> {
        here();
        let once = Once::new();
        Pull::make(len, None, move |i| staged(once.read(i, len, || f(i))))
    }

    /// `len` copies of `x`.
    #[doc(alias = "replicate")]
    pub fn repeat<V: Value<Host = T>>(x: V, len: Exp<usize>) -> Pull<T> {
        Pull::make(len, None, move |_| staged(x))
    }

    /// One element.
    #[doc(alias = "singleton")]
    pub fn once<V: Value<Host = T>>(x: V) -> Pull<T> {
        Pull::repeat(x, lit(1))
    }

    /// The elements of an array.
    #[allow(clippy::should_implement_trait)]
    pub fn from<V: Value<Host = T>, const N: usize>(array: [V; N]) -> Pull<T> {
        Pull::make(lit(N), None, move |i| staged(array.__get(i)))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __get(self, index: Exp<usize>) -> T::Exp {
        predicated(in_bounds(index, self.len()), || self.at(index))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __follow(self, index: Exp<usize>, _: &Trail) -> T::Exp {
        self.__get(index)
    }

    /// The first element. It panics if there is none.
    #[track_caller]
    #[doc(alias = "head")]
    pub fn first(self) -> T::Exp {
        self.__get(lit(0))
    }

    /// The last element. It panics if there is none.
    #[track_caller]
    pub fn last(self) -> T::Exp {
        predicated(in_bounds(lit(0), self.len()), || self.at(self.len() - lit(1)))
    }

    /// Element `index`, or `default` if there is none.
    #[track_caller]
    pub fn get_or(self, index: Exp<usize>, default: T::Exp) -> T::Exp {
        here();
        match index.below(self.len()) {
            inside if inside.known() == Some(false) => default,
            inside => select(inside, predicated(inside, || self.at(index)), default),
        }
    }

    /// Combines the elements one after another, from the first. `f` runs at the current level.
    #[track_caller]
    #[doc(alias = "seqReduce", alias = "fold1")]
    pub fn fold<S: Value>(self, init: S, f: impl Fn(S, T::Exp) -> S + Sync) -> S {
        here();
        let xs = self.visited();
        repeat(xs.len(), init, |i, state| f(state, xs.at(i)))
    }

    /// Insists that a stored array stays in registers. Capture fails if one thread uses another's element.
    #[track_caller]
    pub fn in_registers(self) -> Pull<T> {
        here();
        insist_on_registers(&self.entry());
        self
    }
}

impl Pull<usize> {
    /// The numbers below `len`.
    #[doc(alias = "iota")]
    pub fn indices(len: Exp<usize>) -> Pull<usize> {
        Pull::make(len, None, |i| i)
    }
}

impl Pull<(usize, usize)> {
    /// Every `(row, col)`, row by row.
    #[track_caller]
    pub fn indices_2d(rows: Exp<usize>, cols: Exp<usize>) -> Pull<(usize, usize)> {
        here();
        Pull::make(area(rows, cols).0, None, move |i| {
            (i.binary(Binary::Div, cols), i.binary(Binary::Rem, cols))
        })
    }
}

impl Pull<(usize, usize, usize)> {
    /// Every `(layer, row, col)`, layer by layer and row by row.
    #[track_caller]
    pub fn indices_3d(depth: Exp<usize>, rows: Exp<usize>, cols: Exp<usize>) -> Pull<(usize, usize, usize)> {
        here();
        let (lines, _) = area(depth, rows);
        Pull::make(area(lines, cols).0, None, move |i| {
            let line: Exp<usize> = i.binary(Binary::Div, cols);
            (line.binary(Binary::Div, rows), line.binary(Binary::Rem, rows), i.binary(Binary::Rem, cols))
        })
    }
}
