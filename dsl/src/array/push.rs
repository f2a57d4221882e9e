//! [`Push`], and the [`Writer`] that its closure writes through.

use std::marker::PhantomData;
use std::rc::Rc;

use pitchstone_codegen::ir::Level;

use super::once::Once;
use super::views::interleaved_len;
use super::{Entry, Mutable, Pull, Slice, Storage, handle, note_write, statement, view};
use crate::capture::recorder::{at_line, build, check_shape, context, descend, here, line, within};
use crate::capture::staging::in_bounds;
use crate::control::{par, predicated, when};
use crate::value::Value;
use crate::value::element::Element;
use crate::value::number::{Exp, OfThisThread, lit};

/// A length and a way to write every element.
///
/// Nothing happens until it is returned from the kernel, stored, or written somewhere. Then it runs at the level
/// where that happens, once for each such use. One that writes to a `Mutable` or uses an atomic may be used only once.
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

/// Where the closure of [`Push::from_fn`] puts the elements.
pub struct Writer<T>(Option<u32>, OfThisThread<T>);

handle!(Push<T: Element>);
handle!(Writer<T: Element>);

/// Takes an element at an index below the length.
pub(crate) type Sink<V> = Rc<dyn Fn(Exp<usize>, V)>;

struct Source<V> {
    write: Box<dyn Fn(Sink<V>)>,
    may_have_holes: bool,
    once: Once,
}

impl<T: Element> Writer<T> {
    /// Writes element `index`. It panics if there is none.
    #[track_caller]
    pub fn write(self, index: Exp<usize>, x: T::Exp) {
        let (ok, entry) = (in_bounds(index, self.len()), self.entry());
        let (sink, views): &(Sink<T::Exp>, u32) = entry.body();
        note_write(self.0, *views);
        predicated(ok & entry.guard, || sink(index, x));
    }
}

impl<T: Element> Push<T> {
    pub(crate) fn make(
        len: Exp<usize>,
        may_have_holes: bool,
        write: impl Fn(Sink<T::Exp>) + 'static,
    ) -> Push<T> {
        Push::of(Push::<T>::entry_for(len, may_have_holes, write))
    }

    fn entry_for(len: Exp<usize>, may_have_holes: bool, write: impl Fn(Sink<T::Exp>) + 'static) -> Entry {
        let source = Source { write: Box::new(write), may_have_holes, once: Once::new() };
        Entry { of_slice: Some(Push::<T>::of_slice), ..Entry::new(len, source) }
    }

    /// The entry of a choice among whole arrays.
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

    /// Gives `sink` every element.
    pub(crate) fn run(self, sink: impl Fn(Exp<usize>, T::Exp) + 'static) {
        descend();
        let entry = self.entry();
        let Source { write, once, .. } = entry.body::<Source<T::Exp>>();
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

    /// The same array, which if `shares_pass` does nothing but pass on a part of a pass with several outputs.
    pub(super) fn sharing_pass(self, shares_pass: bool) -> Push<T> {
        if shares_pass { Push::of(Entry { shares_pass, ..self.entry() }) } else { self }
    }

    pub(crate) fn may_have_holes(self) -> bool {
        self.entry().body::<Source<T::Exp>>().may_have_holes
    }

    /// Makes the line that made it the current one.
    pub(crate) fn blame(self) {
        let at = self.entry().at;
        build(|builder| builder.at = at);
    }

    /// An array that `f` writes, in any order, with [`out.write(i, x)`](Writer::write). It should write each
    /// element once.
    #[track_caller]
    #[doc(alias = "mkPush")]
    pub fn from_fn(len: Exp<usize>, f: impl Fn(Writer<T>) + Sync + 'static) -> Push<T> {
        here();
        Push::make(len, true, move |sink| f(Writer::of(Entry::new(len, (sink, context().views)))))
    }

    /// Applies `f` to each element on its way.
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

    /// Sends element `i` to index `f(i)`. It panics if there is no such index.
    #[track_caller]
    #[doc(alias = "ixMap")]
    pub fn permute(self, f: impl Fn(Exp<usize>) -> Exp<usize> + Sync + 'static) -> Push<T> {
        here();
        self.route(self.len(), move |i, _| f(i))
    }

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

    /// The elements from the last to the first.
    #[track_caller]
    #[doc(alias = "reverse")]
    pub fn rev(self) -> Push<T> {
        here();
        let last = self.len() - lit(1);
        Push::make(self.len(), self.may_have_holes(), move |sink| self.run(move |i, x| sink(last - i, x)))
            .sharing_pass(self.shares_pass())
    }

    /// Elements from this array and from `other` in turn. It panics unless `other` has as many, or one fewer.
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

    /// The first `n` elements, or all if there are fewer. The others are still computed.
    #[track_caller]
    pub fn take(self, n: Exp<usize>) -> Push<T> {
        here();
        let len = self.len().min(n);
        Push::make(len, self.may_have_holes(), move |sink| {
            self.run(move |i, x| predicated(i.below(len), || sink(i, x)))
        })
        .sharing_pass(self.shares_pass())
    }

    /// Writes the elements to `target`. It panics unless the lengths are equal.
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
        // A pass with several outputs runs whatever becomes of this one.
        let ok = equal & memory.guard;
        let (outer, inner) = if self.shares_pass() { (lit(true), ok) } else { (ok, lit(true)) };
        statement(|| predicated(outer, || self.run(move |i, x| predicated(inner, || memory.store(i, x)))));
    }

    /// Runs `f` in one thread for each index and element, in no order.
    #[track_caller]
    pub fn for_each(self, f: impl Fn(Exp<usize>, T::Exp) + Sync + 'static) {
        here();
        statement(|| self.run(move |i, x| within(|context| context.level = Level::Thread, || f(i, x))));
    }

    pub(super) fn store(self, what: &str) -> Storage<T> {
        let storage = Storage::here(self.len(), what);
        self.run(move |i, x| storage.store(i, x));
        storage
    }

    /// Stores the elements for the current block, warp or thread. The length must have a bound that is known at the
    /// launch.
    #[track_caller]
    #[doc(alias = "computePush", alias = "force")]
    pub fn compute(self) -> Pull<T> {
        here();
        self.store("compute").pull(self.len())
    }

    /// [`compute`](Push::compute), for an array that will change.
    #[track_caller]
    #[doc(alias = "newS")]
    pub fn compute_mut(self) -> Mutable<T> {
        here();
        Mutable::over(self.store("compute_mut"), self.len())
    }
}

impl<T: Element> Pull<T> {
    /// The same elements, each written by one thread.
    #[track_caller]
    #[doc(alias = "pushGrid", alias = "pushBlock", alias = "pushWarp", alias = "pushThread")]
    pub fn push(self) -> Push<T> {
        here();
        Push::make(self.len(), false, move |sink| {
            let xs = self.visited();
            par(Level::Thread, xs.len(), |i| sink(i, xs.at(i)))
        })
    }

    /// An array of `len` elements, in which element `i` of this one goes to index `f(i, x)`. It panics if there is
    /// no such index. Each index should get one element.
    #[track_caller]
    pub fn scatter(
        self,
        len: Exp<usize>,
        f: impl Fn(Exp<usize>, T::Exp) -> Exp<usize> + Sync + 'static,
    ) -> Push<T> {
        self.push().route(len, f)
    }

    /// [`compute`](Pull::compute), for an array that will change.
    #[track_caller]
    pub fn compute_mut(self) -> Mutable<T> {
        self.push().compute_mut()
    }
}
