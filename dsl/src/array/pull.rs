//! The [`Pull`] type, its constructors, and reads of single elements. Its views are in `views`, `nested` and
//! `slice`.

use pitchstone_codegen::ir::Binary;

use super::carried::ErasedPull;
use super::effects::RunOnce;
use super::storage::require_registers;
use super::{Entry, Slice, handle};
use crate::capture::recorder::{check_shape, descend, here};
use crate::capture::staging::{Get, Trail, in_bounds};
use crate::control::{predicated, repeat};
use crate::value::number::{Exp, OfThisThread, lit};
use crate::value::{Stage, Value, select, staged};

/// A read-only array in a kernel, defined by a length and a function from an index to an element.
///
/// As a kernel parameter, it reads a vector in global memory. `xs[i]` reads an element and `xs[a..b]` is a
/// slice; both panic if out of bounds. `for x in xs` reads the elements in order.
///
/// Methods such as [`map`](Pull::map), [`zip`](Pull::zip) and [`rev`](Pull::rev) return *views*. A view
/// stores nothing and works at any level: it is fused into the code that finally reads it, and is evaluated
/// again at each read. [`compute`](Pull::compute) stores an array, and [`push`](Pull::push) makes it a
/// kernel's output.
///
/// Where a method is said to panic, the kernel panics and the host gets an `Err`. If the lengths are known to
/// be wrong at capture, `capture` returns the error instead.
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

/// Records the code that reads the element at an in-bounds index.
type Reader<V> = Box<dyn Fn(Exp<usize>) -> V>;

/// Returns `a * b` and a flag that the product did not overflow. Records a check that panics on overflow.
pub(super) fn checked_area(a: Exp<usize>, b: Exp<usize>) -> (Exp<usize>, Exp<bool>) {
    let (product, overflows) = a.overflowing_mul(b);
    check_shape(!overflows, [a, b], "{0} times {1} elements are more than a `usize` can count");
    (product, !overflows)
}

impl<T: Stage> Pull<T> {
    /// Returns an array of `len` elements with the run length `run`. `read` is only called with an index
    /// below `len`.
    pub(crate) fn make(
        len: Exp<usize>,
        run: Option<usize>,
        read: impl Fn(Exp<usize>) -> T::Exp + 'static,
    ) -> Pull<T> {
        Pull::of(Pull::<T>::entry_for(len, run, read))
    }

    /// Returns the entry that [`Pull::make`] would register, for a caller that sets more of its fields.
    pub(super) fn entry_for(
        len: Exp<usize>,
        run: Option<usize>,
        read: impl Fn(Exp<usize>) -> T::Exp + 'static,
    ) -> Entry {
        let entry = Entry::new(len, Box::new(read) as Reader<T::Exp>);
        Entry { run, of_slice: Some(Pull::<T>::of_slice), erased: Some(ErasedPull::of::<T>()), ..entry }
    }

    /// Reads element `index` without a bounds check. The caller must know that it is in bounds.
    pub(crate) fn at(self, index: Exp<usize>) -> T::Exp {
        descend();
        let entry = self.entry();
        predicated(entry.guard, || entry.body::<Reader<T::Exp>>()(index))
    }

    /// Returns this array, with its last element known to equal `last`. A read at `len - 1` then uses that
    /// value, and needs no exchange between threads.
    pub(crate) fn ending_in(self, last: T::Exp) -> Pull<T> {
        let end = self.len() - lit(1);
        let read = move |i: Exp<usize>| if i.word() == end.word() { last } else { self.at(i) };
        Pull::of(Entry {
            buffers: self.entry().buffers,
            slice: Some(Slice::of(self.0)),
            ..Pull::<T>::entry_for(self.len(), self.run_len(), read)
        })
    }

    /// Returns the run length. See [`Entry::run`].
    pub(crate) fn run_len(self) -> Option<usize> {
        self.entry().run
    }

    /// Returns a view of `len` elements, in which element `i` is `f(i)`.
    ///
    /// `f` runs in one thread, each time that an element is read. It may have side effects only where the
    /// closure of [`map`](Pull::map) may.
    #[track_caller]
    #[doc(alias = "mkPull", alias = "generate")]
    pub fn from_fn<V: Value<Host = T>>(
        len: Exp<usize>,
        f: impl Fn(Exp<usize>) -> V + Sync + 'static,
    ) -> Pull<T> {
        here();
        let once = RunOnce::new();
        Pull::make(len, None, move |i| staged(once.read(i, len, || f(i))))
    }

    /// Returns a view of `len` copies of `x`.
    #[doc(alias = "replicate")]
    pub fn repeat<V: Value<Host = T>>(x: V, len: Exp<usize>) -> Pull<T> {
        Pull::make(len, None, move |_| staged(x))
    }

    /// Returns a view whose only element is `x`. A kernel returns a single value as `Pull::once(x).push()`.
    #[doc(alias = "singleton")]
    pub fn once<V: Value<Host = T>>(x: V) -> Pull<T> {
        Pull::repeat(x, lit(1))
    }

    /// Returns a view of the elements of a fixed-size array.
    #[allow(clippy::should_implement_trait)]
    pub fn from<V: Value<Host = T>, const N: usize>(array: [V; N]) -> Pull<T> {
        Pull::make(lit(N), None, move |i| staged(array.__get(i)))
    }

    /// Implements the read `xs[index]`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __get(self, index: Exp<usize>) -> T::Exp {
        predicated(in_bounds(index, self.len()), || self.at(index))
    }

    /// Reads `xs[index]` as the start of a longer place, such as `xs[index][j]`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __follow(self, index: Exp<usize>, _: &Trail) -> T::Exp {
        self.__get(index)
    }

    /// Returns the first element, and not an `Option` as on a slice. Panics if the array is empty.
    #[track_caller]
    #[doc(alias = "head")]
    pub fn first(self) -> T::Exp {
        self.__get(lit(0))
    }

    /// Returns the last element, and not an `Option` as on a slice. Panics if the array is empty.
    #[track_caller]
    pub fn last(self) -> T::Exp {
        predicated(in_bounds(lit(0), self.len()), || self.at(self.len() - lit(1)))
    }

    /// Returns element `index`, or `default` if `index` is out of bounds. Index arithmetic wraps, so
    /// `xs.get_or(i - 1, 0)` is 0 when `i` is 0.
    #[track_caller]
    pub fn get_or(self, index: Exp<usize>, default: T::Exp) -> T::Exp {
        here();
        match index.below(self.len()) {
            inside if inside.known() == Some(false) => default,
            inside => select(inside, predicated(inside, || self.at(index)), default),
        }
    }

    /// Folds the elements into a state with a sequential loop, from the first to the last, and returns the
    /// final state.
    ///
    /// `f` runs at the current level, so in block code it can itself `reduce` a chunk. To combine the
    /// elements in parallel, use [`reduce`](Pull::reduce).
    #[track_caller]
    #[doc(alias = "seqReduce", alias = "fold1")]
    pub fn fold<S: Value>(self, init: S, f: impl Fn(S, T::Exp) -> S + Sync) -> S {
        here();
        let xs = self.visited();
        repeat(xs.len(), init, |i, state| f(state, xs.at(i)))
    }

    /// Requires a stored array to be kept in registers, and returns it.
    ///
    /// Call it directly on the result of `compute` or `scan` in block, warp or thread code. Capture fails if
    /// one thread uses an element that another holds, which would need shared memory.
    #[track_caller]
    pub fn in_registers(self) -> Pull<T> {
        here();
        require_registers(&self.entry());
        self
    }
}

impl Pull<usize> {
    /// Returns a view of the indices `0..len`. `Pull::indices(n).for_each(|i| ..)` is a parallel loop.
    #[doc(alias = "iota")]
    pub fn indices(len: Exp<usize>) -> Pull<usize> {
        Pull::make(len, None, |i| i)
    }
}

impl Pull<(usize, usize)> {
    /// Returns a flat view of every `(row, col)`, in row-major order. Panics if `rows * cols` overflows.
    #[track_caller]
    pub fn indices_2d(rows: Exp<usize>, cols: Exp<usize>) -> Pull<(usize, usize)> {
        here();
        Pull::make(checked_area(rows, cols).0, None, move |i| {
            (i.binary(Binary::Div, cols), i.binary(Binary::Rem, cols))
        })
    }
}

impl Pull<(usize, usize, usize)> {
    /// Returns a flat view of every `(layer, row, col)`, with `col` varying fastest. Panics if the number of
    /// elements overflows.
    #[track_caller]
    pub fn indices_3d(depth: Exp<usize>, rows: Exp<usize>, cols: Exp<usize>) -> Pull<(usize, usize, usize)> {
        here();
        let (lines, _) = checked_area(depth, rows);
        Pull::make(checked_area(lines, cols).0, None, move |i| {
            let line: Exp<usize> = i.binary(Binary::Div, cols);
            (line.binary(Binary::Div, rows), line.binary(Binary::Rem, rows), i.binary(Binary::Rem, cols))
        })
    }
}
