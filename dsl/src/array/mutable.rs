//! [`Mutable`]: an array that a kernel reads and writes in place.

use std::marker::PhantomData;

use pitchstone_codegen::ir::{Contents, Level};

use super::grid::{Extent, reaching};
use super::slice::chosen;
use super::storage::{Stored, insist_on_registers};
use super::{Entry, Pull, Slice, Storage, handle, note_write};
use crate::capture::recorder::{context, fail, here};
use crate::capture::staging::{Slot, Trail, in_bounds};
use crate::control::{par, predicated};
use crate::value::element::{Element, encode, known};
use crate::value::number::{Exp, Int, OfThisThread};
use crate::value::{Value, staged};

/// An array that can be changed in place: `m[i]`, `m[i] = x`, `m[i] += x`, and atomics.
///
/// As a parameter it is a vector in global memory. Made inside a kernel, it belongs to the block, warp or thread
/// that made it. An index out of range panics.
///
/// ```
/// # use pitchstone::prelude::*;
/// #[kernel]
/// fn tally(counts: Mutable<u32>, keys: Pull<usize>) {
///     keys.for_each(|key| {
///         counts.atomic_add(key, 1);
///     });
/// }
///
/// # let cuda = Cuda::new()?;
/// let (mut counts, keys) = (cuda.vector(3)?, cuda.copy_in(&[2, 0, 2])?);
/// exec!(cuda.capture(64, tally)? <:> counts <> keys)?;
/// assert_eq!(counts.copy_out()?, [1, 0, 2]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub struct Mutable<T>(Option<u32>, OfThisThread<T>);

handle!(Mutable<T: Element>);

/// Never implemented; it only gives `&mut m[i]` its error.
#[diagnostic::on_unimplemented(
    message = "an element of a `Mutable` cannot be borrowed",
    label = "other threads would see the change only when the borrow ends",
    note = "copy it to a `let mut`, change that, and assign it back"
)]
pub trait Borrowable {}

/// The memory behind a [`Mutable`].
pub(super) struct Memory<T> {
    /// Each storage that it may be in, with the condition under which it is.
    choices: Vec<(Exp<bool>, Storage<T>)>,
    start: Exp<usize>,
    extent: Option<Extent>,
    /// Unless this holds, it must not be touched.
    pub guard: Exp<bool>,
}

impl<T: Element> Memory<T> {
    /// Gives `f` the storage and the position there of an element that exists.
    pub fn access<V: Value>(&self, index: Exp<usize>, f: impl Fn(Storage<T>, Exp<usize>) -> V) -> V {
        let index = self.start + index;
        reaching(self.extent, || chosen(&self.choices, |storage| f(storage, index)))
    }

    pub fn store(&self, index: Exp<usize>, x: T::Exp) {
        self.access(index, |storage, index| storage.store(index, x));
    }

    /// Reads an element if `guard` holds, and tells `trail` where its words are.
    fn follow(&self, index: Exp<usize>, guard: Exp<bool>, trail: &Trail) -> T::Exp {
        let element = predicated(guard, || self.access(index, Storage::load));
        for &(cond, storage) in &self.choices {
            let places = storage.places(self.start + index).into_iter().map(|(place, _)| place);
            trail.start(element, places, guard & cond);
        }
        element
    }
}

/// A `Mutable` has the same entry as the `Pull` that reads it. Each of its bases is stored.
impl<T: Element> Mutable<T> {
    pub(crate) fn over(storage: Storage<T>, len: Exp<usize>) -> Mutable<T> {
        let mut entry = storage.pull(len).entry();
        entry.stored.iter_mut().for_each(|stored| stored.mutable = Some(context()));
        Mutable::of(entry)
    }

    /// The `Mutable` that a slice of one is.
    pub(super) fn part(slice: Pull<T>) -> Mutable<T> {
        Mutable(slice.0, PhantomData)
    }

    fn parts(rows: Pull<Pull<T>>) -> Pull<Mutable<T>> {
        Pull::make(rows.len(), rows.run(), move |i| Mutable::part(rows.at(i)))
    }

    /// Its memory. `visit` sees each base.
    fn memory(self, visit: impl Fn(u32, Stored)) -> Memory<T> {
        let slice = Slice::of(self.0);
        let choice = |(cond, base)| {
            let stored = Entry::of(Some(base)).stored.expect("the bases of a `Mutable` are stored");
            visit(base, stored);
            (cond, stored.storage())
        };
        Memory {
            choices: slice.choices().into_iter().map(choice).collect(),
            start: slice.start,
            extent: slice.extent,
            guard: slice.guard,
        }
    }

    /// Its memory, after making sure that this is a place where it may be written.
    pub(super) fn writable(self) -> Memory<T> {
        self.memory(|base, stored| {
            let made = stored.mutable.expect("the bases of a `Mutable` are mutable");
            note_write(Some(base), made.views);
            let is_its_thread = (context().level, context().running) == (Level::Thread, made.running);
            if stored.storage::<T>().is_private() && !is_its_thread {
                fail(
                    "this `Mutable` was made in one thread, so other threads cannot write to it; make it in \
                     their block or warp",
                );
            }
        })
    }

    /// `len` copies of `x`, for the current block, warp or thread; there `len` must have a bound that is known at the
    /// launch.
    ///
    /// At the grid it is scratch memory that each launch finds freshly filled. There `x` must be known at capture,
    /// and `len` may depend on scalar arguments and lengths.
    #[track_caller]
    #[doc(alias = "newS")]
    pub fn filled<V: Value<Host = T>>(len: Exp<usize>, x: V) -> Mutable<T> {
        here();
        if context().level < Level::Grid {
            return Mutable::over(Pull::repeat(x, len).push().store("Mutable::filled"), len);
        }
        let Some(x) = known::<T>(staged(x)) else {
            fail(
                "at the grid, `Mutable::filled` needs a value that is known at capture; use a constant, or \
                 pass in a vector that the host has filled",
            )
        };
        let mut bytes = vec![0; T::__SIZE];
        encode(&x, &mut bytes);
        Mutable::over(Storage::scratch(Contents::Filled(bytes), len), len)
    }

    /// A live view: reading it gives what the array holds at that moment.
    #[doc(alias = "toPull", alias = "pullFrom")]
    pub fn pull(self) -> Pull<T> {
        Pull(self.0, PhantomData)
    }

    /// Replaces each element `x` with `f(i, x)`, each in one thread. `f` may have effects.
    #[track_caller]
    pub fn update(self, f: impl Fn(Exp<usize>, T::Exp) -> T::Exp + Sync) {
        here();
        let memory = self.writable();
        predicated(memory.guard, || {
            par(Level::Thread, self.len(), |i| memory.store(i, f(i, memory.access(i, Storage::load))))
        });
    }

    /// Exchanges two elements. It panics if either does not exist.
    #[track_caller]
    pub fn swap(self, a: Exp<usize>, b: Exp<usize>) {
        let (ok, memory) = (in_bounds(a, self.len()) & in_bounds(b, self.len()), self.writable());
        predicated(ok & memory.guard, || {
            let [first, second] = [a, b].map(|index| memory.access(index, Storage::load));
            memory.store(a, second);
            memory.store(b, first);
        });
    }

    /// `m[start..end]`. It panics as a slice does.
    #[track_caller]
    pub(crate) fn slice_range(self, start: Exp<usize>, end: Exp<usize>) -> Mutable<T> {
        Mutable::part(self.pull().slice_range(start, end))
    }

    /// The first `mid` elements, and the rest. It panics if there are fewer.
    #[track_caller]
    pub fn split_at(self, mid: Exp<usize>) -> (Mutable<T>, Mutable<T>) {
        let (first, rest) = self.pull().split_at(mid);
        (Mutable::part(first), Mutable::part(rest))
    }

    /// Runs of `n` neighbours, of which the last may be short. It panics if `n` is zero.
    #[track_caller]
    pub fn chunks(self, n: Exp<usize>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().chunks(n))
    }

    /// Runs of exactly `n` neighbours. It panics unless `n` divides the length.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn normalise(matrix: Mutable<f32>, width: usize) {
    ///     matrix.split_up(width).for_each_block(|row| {
    ///         let total = row.pull().sum();
    ///         row.update(|_, x| x / total);
    ///     });
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let mut matrix = cuda.copy_in(&[1.0, 3.0, 2.0, 2.0])?;
    /// cuda.capture(64, normalise)?.exec((&mut matrix, 2))?;
    /// assert_eq!(matrix.copy_out()?, [0.25, 0.75, 0.5, 0.5]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    #[track_caller]
    pub fn split_up(self, n: Exp<usize>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().split_up(n))
    }

    /// A matrix, row by row, so that `m[row][col] = x` writes to it. It panics unless the length is `rows * cols`.
    #[track_caller]
    pub fn reshape(self, rows: Exp<usize>, cols: Exp<usize>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().reshape(rows, cols))
    }

    /// The rows between neighbouring offsets. See [`Pull::segments`].
    #[track_caller]
    pub fn segments<I: Int>(self, offsets: Pull<I>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().segments(offsets))
    }

    /// Insists that it stays in registers. Capture fails if one thread uses another's element.
    #[track_caller]
    pub fn in_registers(self) -> Mutable<T> {
        here();
        insist_on_registers(&self.entry());
        self
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __get(self, index: Exp<usize>) -> T::Exp {
        self.pull().__get(index)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __follow(self, index: Exp<usize>, trail: &Trail) -> T::Exp {
        let (ok, memory) = (in_bounds(index, self.len()), self.memory(|_, _| {}));
        memory.follow(index, ok & memory.guard, trail)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __set(self, index: Exp<usize>, x: T::Exp, _: &Trail) {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & memory.guard, || memory.store(index, x));
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __slot(self, index: Exp<usize>, trail: &Trail) -> Slot<'static, T::Exp> {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        let guard = ok & memory.guard;
        let old = memory.follow(index, guard, trail);
        Slot::new(old, move |new| {
            predicated(guard, || {
                memory.access(index, |storage, at| storage.store_changes(at, Some(old), new))
            })
        })
    }

    #[doc(hidden)]
    pub fn __borrow(self, index: Exp<usize>) -> Slot<'static, T::Exp>
    where
        T: Borrowable,
    {
        self.__slot(index, &Trail::default())
    }
}
