//! [`Push`], and the [`Writer`] through which the closure of [`Push::from_fn`] writes.
//!
//! A `Push` holds a closure that takes a [`Sink`], and records the loops that hand every index and element to
//! it. An adapter such as `map` or `rev` wraps the sink. A consumer such as `write_to` supplies the final
//! sink, which stores.

use std::marker::PhantomData;
use std::rc::Rc;

use pitchstone_codegen::ir::Level;

use super::effects::RunOnce;
use super::views::interleaved_len;
use super::{Entry, Mutable, Pull, Slice, Storage, handle, note_write, statement, view};
use crate::capture::recorder::{at_line, build, check_shape, context, descend, here, line, within};
use crate::capture::staging::in_bounds;
use crate::control::{par, predicated, when};
use crate::value::Value;
use crate::value::element::Element;
use crate::value::number::{Exp, OfThisThread, lit};

/// An array that is being produced, defined by a length and the code that writes every element. Kernels
/// return their outputs as `Push`es.
///
/// A `Push` cannot be indexed. In return it can choose where each element goes, so concatenating and
/// scattering need no test for each element. Make one with [`Pull::push`], [`Pull::per_block`] or
/// [`Push::from_fn`].
///
/// Nothing runs until it is used: returned from the kernel, stored with [`compute`](Push::compute), or passed
/// to [`write_to`](Push::write_to) or [`for_each`](Push::for_each). It then runs at the level of that use,
/// once for each use. If it writes to a `Mutable` or uses an atomic, capture fails on a second use.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn mirror(xs: Pull<u8>) -> Push<u8> {
///     // Each half has its own loop, so no element tests which half it is in.
///     xs.push().chain(xs.push().rev())
/// }
///
/// # let cuda = Cuda::new()?;
/// let xs = cuda.copy_in(&[1, 2])?;
/// assert_eq!(cuda.capture(64, mirror)?.call((&xs,))?.copy_out()?, [1, 2, 2, 1]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[must_use = "a `Push` does nothing until it is returned, stored or written somewhere"]
#[doc(alias = "SPush", alias = "DPush")]
pub struct Push<T>(pub(super) Option<u32>, pub(super) OfThisThread<T>);

/// The write-only destination that the closure of [`Push::from_fn`] receives.
pub struct Writer<T>(Option<u32>, OfThisThread<T>);

handle!(Push<T: Element>);
handle!(Writer<T: Element>);

/// The callback to which a `Push` hands each element, with an index that is below its length.
pub(crate) type Sink<V> = Rc<dyn Fn(Exp<usize>, V)>;

/// The typed part of a `Push`'s entry.
struct Producer<V> {
    /// Records the code that hands every element to a sink.
    write: Box<dyn Fn(Sink<V>)>,
    /// Whether the user's code chooses the indices, so that some element may never be written.
    may_have_holes: bool,
    once: RunOnce,
}

impl<T: Element> Writer<T> {
    /// Writes `x` as element `index`. Panics if `index` is out of bounds.
    #[track_caller]
    pub fn write(self, index: Exp<usize>, x: T::Exp) {
        let (ok, entry) = (in_bounds(index, self.len()), self.entry());
        let (sink, views): &(Sink<T::Exp>, u32) = entry.body();
        note_write(self.0, *views);
        predicated(ok & entry.guard, || sink(index, x));
    }
}

impl<T: Element> Push<T> {
    /// Returns a `Push` of `len` elements. `write` must call its sink only with indices below `len`.
    pub(crate) fn make(
        len: Exp<usize>,
        may_have_holes: bool,
        write: impl Fn(Sink<T::Exp>) + 'static,
    ) -> Push<T> {
        Push::of(Push::<T>::entry_for(len, may_have_holes, write))
    }

    fn entry_for(len: Exp<usize>, may_have_holes: bool, write: impl Fn(Sink<T::Exp>) + 'static) -> Entry {
        let producer = Producer { write: Box::new(write), may_have_holes, once: RunOnce::new() };
        Entry { of_slice: Some(Push::<T>::of_slice), ..Entry::new(len, producer) }
    }

    /// Returns the entry of a `Push` that is one of the slice's bases, selected at run time. A `Push` cannot
    /// be cut, so the slice covers a whole base.
    fn of_slice(slice: Slice) -> Entry {
        let base = |id| Push::<T>(Some(id), PhantomData);
        let may_have_holes = slice.bases.iter().any(|&id| base(id).may_have_holes());
        Push::<T>::entry_for(slice.len, may_have_holes, move |sink| {
            for (is_chosen, id) in slice.choices() {
                let sink = sink.clone();
                when(is_chosen, || base(id).run(move |i, x| sink(i, x)));
            }
        })
    }

    /// Records the code that produces the elements, with `sink` called on each index and element.
    pub(crate) fn run(self, sink: impl Fn(Exp<usize>, T::Exp) + 'static) {
        descend();
        let entry = self.entry();
        let Producer { write, once, .. } = entry.body::<Producer<T::Exp>>();
        let run =
            || once.write(vec![Some(Rc::new(sink))], |sinks| sinks.into_iter().flatten().for_each(write));
        within(
            |context| context.may_defer &= entry.shares_pass,
            || at_line(entry.at, || predicated(entry.guard, run)),
        );
    }

    pub(super) fn shares_pass(self) -> bool {
        self.entry().shares_pass
    }

    /// Returns this array, marked if `shares_pass` as one that only forwards an output of a multi-output
    /// pass.
    pub(super) fn sharing_pass(self, shares_pass: bool) -> Push<T> {
        if shares_pass { Push::of(Entry { shares_pass, ..self.entry() }) } else { self }
    }

    /// Returns whether some element may never be written.
    pub(crate) fn may_have_holes(self) -> bool {
        self.entry().body::<Producer<T::Exp>>().may_have_holes
    }

    /// Makes the source line that created this array the current line, so that later errors point at it.
    pub(crate) fn blame(self) {
        let at = self.entry().at;
        build(|builder| builder.at = at);
    }

    /// Returns an array of `len` elements that `f` writes, in any order, with
    /// [`out.write(i, x)`](Writer::write).
    ///
    /// `f` runs at the level where the `Push` is used. It should write each element exactly once. An element
    /// that is missed, or written by two threads, has an unspecified value on a GPU, and is an error on the
    /// simulator.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn with_negatives(xs: Pull<i32>) -> Push<i32> {
    ///     Push::from_fn(2 * xs.len(), |out| {
    ///         xs.enumerate().for_each(|(i, x)| {
    ///             out.write(2 * i, x);
    ///             out.write(2 * i + 1, -x);
    ///         })
    ///     })
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2])?;
    /// assert_eq!(cuda.capture(64, with_negatives)?.call((&xs,))?.copy_out()?, [1, -1, 2, -2]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    #[doc(alias = "mkPush")]
    pub fn from_fn(len: Exp<usize>, f: impl Fn(Writer<T>) + Sync + 'static) -> Push<T> {
        here();
        Push::make(len, true, move |sink| f(Writer::of(Entry::new(len, (sink, context().views)))))
    }

    /// Returns a `Push` that applies `f` to each element just before it is written. `f` runs in one thread,
    /// and capture fails if it has side effects.
    #[track_caller]
    #[doc(alias = "fmap")]
    pub fn map<V: Value<Host: Element>>(self, f: impl Fn(T::Exp) -> V + Sync + 'static) -> Push<V::Host> {
        here();
        let f = Rc::new(f);
        Push::make(self.len(), self.may_have_holes(), move |sink| {
            let f = f.clone();
            self.run(move |i, x| sink(i, view(|| f(x))));
        })
        .sharing_pass(self.shares_pass())
    }

    /// Returns a `Push` that writes element `i` at index `f(i)`.
    ///
    /// `f` should be a permutation of the indices. Panics if `f(i)` is out of bounds.
    #[track_caller]
    #[doc(alias = "ixMap")]
    pub fn permute(self, f: impl Fn(Exp<usize>) -> Exp<usize> + Sync + 'static) -> Push<T> {
        here();
        self.route(self.len(), move |i, _| f(i))
    }

    /// Returns a `Push` of `len` elements that writes element `x`, from index `i`, at the bounds-checked
    /// index `f(i, x)`.
    pub(super) fn route(
        self,
        len: Exp<usize>,
        f: impl Fn(Exp<usize>, T::Exp) -> Exp<usize> + 'static,
    ) -> Push<T> {
        let (f, at) = (Rc::new(f), line());
        Push::make(len, true, move |sink| {
            let f = f.clone();
            self.run(move |i, x| {
                let index = view(|| f(i, x));
                at_line(at, || predicated(in_bounds(index, len), || sink(index, x)));
            });
        })
        .sharing_pass(self.shares_pass())
    }

    /// Returns a `Push` of the elements in reverse order.
    #[track_caller]
    #[doc(alias = "reverse")]
    pub fn rev(self) -> Push<T> {
        here();
        let last = self.len() - lit(1);
        Push::make(self.len(), self.may_have_holes(), move |sink| self.run(move |i, x| sink(last - i, x)))
            .sharing_pass(self.shares_pass())
    }

    /// Returns a `Push` with this array's elements at the even indices, and those of `other` at the odd ones.
    /// Panics unless `other` has as many elements, or one fewer.
    #[track_caller]
    #[doc(alias = "zipP", alias = "unpairP")]
    pub fn interleave(self, other: Push<T>) -> Push<T> {
        here();
        let (len, ok) = interleaved_len(self.len(), other.len());
        Push::make(len, self.may_have_holes() || other.may_have_holes(), move |sink| {
            for (which, part) in [self, other].into_iter().enumerate() {
                let sink = sink.clone();
                predicated(ok, || part.run(move |i, x| sink(i * lit(2) + lit(which), x)));
            }
        })
        .sharing_pass(self.shares_pass() || other.shares_pass())
    }

    /// Returns a `Push` of the first `n` elements, or of all if there are fewer. The other elements are still
    /// computed, but not written.
    #[track_caller]
    pub fn take(self, n: Exp<usize>) -> Push<T> {
        here();
        let len = self.len().min(n);
        Push::make(len, self.may_have_holes(), move |sink| {
            self.run(move |i, x| predicated(i.below(len), || sink(i, x)))
        })
        .sharing_pass(self.shares_pass())
    }

    /// Runs this `Push` at the current level, and writes its elements to `target`. Panics unless the lengths
    /// are equal.
    #[track_caller]
    #[doc(alias = "writeTo", alias = "forceTo")]
    pub fn write_to(self, target: Mutable<T>) {
        here();
        let equal = self.len().equals(target.len());
        check_shape(
            equal,
            [self.len(), target.len()],
            "`write_to` needs equal lengths, but the `Push` has {0} elements and the `Mutable` {1}",
        );
        let memory = target.writable();
        // A multi-output pass must run for its other outputs even if this check fails, so there the predicate
        // goes on each store and not round the whole loop.
        let ok = equal & memory.guard;
        let (outer, inner) = if self.shares_pass() { (lit(true), ok) } else { (ok, lit(true)) };
        statement(|| predicated(outer, || self.run(move |i, x| predicated(inner, || memory.store(i, x)))));
    }

    /// Runs this `Push` at the current level, and calls `f(i, x)` for each index and element in place of
    /// writing it. Each call runs in one thread, in no particular order.
    #[track_caller]
    pub fn for_each(self, f: impl Fn(Exp<usize>, T::Exp) + Sync + 'static) {
        here();
        statement(|| self.run(move |i, x| within(|context| context.level = Level::Thread, || f(i, x))));
    }

    /// Allocates storage for the current block, warp or thread, and writes the elements to it. `what` names
    /// the operation in errors.
    pub(super) fn store(self, what: &str) -> Storage<T> {
        let storage = Storage::here(self.len(), what);
        self.run(move |i, x| storage.store(i, x));
        storage
    }

    /// Runs this `Push`, stores its elements for the current block, warp or thread, and returns a [`Pull`]
    /// that reads them. The compiler places the barriers.
    ///
    /// Capture fails at the grid level, or if the length has no upper bound that is known at the launch.
    #[track_caller]
    #[doc(alias = "computePush", alias = "force")]
    pub fn compute(self) -> Pull<T> {
        here();
        self.store("compute").pull(self.len())
    }

    /// Runs this `Push`, stores its elements for the current block, warp or thread, and returns them as a
    /// [`Mutable`]. It has the limits of [`compute`](Push::compute).
    #[track_caller]
    #[doc(alias = "newS")]
    pub fn compute_mut(self) -> Mutable<T> {
        here();
        Mutable::over(self.store("compute_mut"), self.len())
    }
}

impl<T: Element> Pull<T> {
    /// Converts this array to a [`Push`], in which each element is evaluated and written by one thread. The
    /// threads are those of the level where the `Push` is used.
    #[track_caller]
    #[doc(alias = "pushGrid", alias = "pushBlock", alias = "pushWarp", alias = "pushThread")]
    pub fn push(self) -> Push<T> {
        here();
        Push::make(self.len(), false, move |sink| {
            let xs = self.visited();
            par(Level::Thread, xs.len(), |i| sink(i, xs.at(i)))
        })
    }

    /// Returns a [`Push`] of `len` elements, in which element `x` at index `i` of this array is written at
    /// index `f(i, x)`.
    ///
    /// Panics if that index is out of bounds. Each index should receive exactly one element. One that
    /// receives none, or several, has an unspecified value on a GPU, and is an error on the simulator.
    #[track_caller]
    pub fn scatter(
        self,
        len: Exp<usize>,
        f: impl Fn(Exp<usize>, T::Exp) -> Exp<usize> + Sync + 'static,
    ) -> Push<T> {
        self.push().route(len, f)
    }

    /// Evaluates each element once, stores the results for the current block, warp or thread, and returns
    /// them as a [`Mutable`]. It has the limits of [`compute`](Pull::compute).
    #[track_caller]
    pub fn compute_mut(self) -> Mutable<T> {
        self.push().compute_mut()
    }
}
