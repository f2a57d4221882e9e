//! [`Mutable`]: an array that a kernel reads and writes in place.
//!
//! A `Mutable` shares its entry with the `Pull` that reads it. A write cannot go through the entry's closure,
//! so it finds the memory from the array's [`Slice`].

use std::marker::PhantomData;

use pitchstone_codegen::ir::{Contents, Level};

use super::grid::{IndexRange, with_extent};
use super::slice::chosen;
use super::storage::{Stored, require_registers};
use super::{Entry, Pull, Slice, Storage, handle, note_write};
use crate::capture::recorder::{context, fail, here};
use crate::capture::staging::{Slot, Trail, in_bounds};
use crate::control::{par, predicated};
use crate::value::element::{Element, encode, known};
use crate::value::number::{Exp, Int, OfThisThread};
use crate::value::{Value, staged};

/// An array that a kernel can change in place, with `m[i] = x`, `m[i] += x` and atomics. `m[i]` reads an
/// element. An index that is out of bounds panics.
///
/// As a kernel parameter, it is a vector in global memory. One that is made inside a kernel, by
/// [`filled`](Mutable::filled) or [`compute_mut`](Pull::compute_mut), belongs to the current block, warp or
/// thread, and the compiler places the barriers that it needs.
///
/// Statements at the grid level run in no order. So capture fails if two of them use the same `Mutable`,
/// unless both only read it, both only use atomics, or each has its own part of it.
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

/// A bound that no type meets. It exists to give an unsupported `&mut m[i]` a clear compile error.
#[diagnostic::on_unimplemented(
    message = "an element of a `Mutable` cannot be borrowed here",
    label = "other threads would see the change only when the borrow ends",
    note = "make the call a statement of its own, or copy the element to a `let mut`, change that, and assign it back"
)]
pub trait Borrowable {}

/// The memory that a [`Mutable`] refers to.
pub(super) struct Memory<T> {
    /// Each storage that the array may be in, with the run-time condition under which it is that one.
    choices: Vec<(Exp<bool>, Storage<T>)>,
    /// The index of the array's first element within the storage.
    start: Exp<usize>,
    /// The range of the storage that the array lies in, if the launch knows it.
    extent: Option<IndexRange>,
    /// The predicate that callers must put on every access.
    pub guard: Exp<bool>,
}

impl<T: Element> Memory<T> {
    /// Calls `f` with the storage and the storage index of element `index`, which must be in bounds. If there
    /// are several possible storages, `f` is recorded for each, under its condition.
    pub fn access<V: Value>(&self, index: Exp<usize>, f: impl Fn(Storage<T>, Exp<usize>) -> V) -> V {
        let index = self.start + index;
        with_extent(self.extent, || chosen(&self.choices, |storage| f(storage, index)))
    }

    /// Writes element `index`, which must be in bounds.
    pub fn store(&self, index: Exp<usize>, x: T::Exp) {
        self.access(index, |storage, index| storage.store(index, x));
    }

    /// Reads element `index` under the predicate `guard`, and records in `trail` the address that each of its
    /// scalars came from.
    fn follow(&self, index: Exp<usize>, guard: Exp<bool>, trail: &Trail) -> T::Exp {
        let element = predicated(guard, || self.access(index, Storage::load));
        for &(cond, storage) in &self.choices {
            let places = storage.places(self.start + index).into_iter().map(|(place, _)| place);
            trail.start(element, places, guard & cond);
        }
        element
    }
}

impl<T: Element> Mutable<T> {
    /// Returns a `Mutable` of the first `len` elements of `storage`, owned by the current context.
    pub(crate) fn over(storage: Storage<T>, len: Exp<usize>) -> Mutable<T> {
        let mut entry = storage.pull(len).entry();
        entry.stored.iter_mut().for_each(|stored| stored.mutable = Some(context()));
        Mutable::of(entry)
    }

    /// Converts a slice of a `Mutable`'s `pull()` back to a `Mutable`.
    pub(super) fn part(slice: Pull<T>) -> Mutable<T> {
        Mutable(slice.0, PhantomData)
    }

    /// Converts each row, which must be a slice of a `Mutable`, back to a `Mutable`.
    fn parts(rows: Pull<Pull<T>>) -> Pull<Mutable<T>> {
        Pull::make(rows.len(), rows.run_len(), move |i| Mutable::part(rows.at(i)))
    }

    /// Returns the array's memory, and calls `visit` with each base that it may be in.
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

    /// Returns the array's memory for a write. Refuses the kernel if the current code may not write to it:
    /// inside a view's closure, or in another thread than the one that owns it.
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

    /// Returns a new array of `len` copies of `x`.
    ///
    /// In block, warp or thread code, the array belongs to that block, warp or thread. Capture fails unless
    /// `len` has an upper bound that is known at the launch.
    ///
    /// At the grid level, it is scratch space in global memory, which is filled afresh for each launch. There
    /// capture fails unless `x` is known at capture, and `len` depends only on scalar arguments and lengths.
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

    /// Returns a [`Pull`] that reads this array. It is not a snapshot: each read sees what the array holds at
    /// that moment.
    #[doc(alias = "toPull", alias = "pullFrom")]
    pub fn pull(self) -> Pull<T> {
        Pull(self.0, PhantomData)
    }

    /// Replaces each element `x`, at index `i`, with `f(i, x)`.
    ///
    /// It works at any level. Each element is updated by one thread, in no particular order, and `f` may have
    /// side effects.
    #[track_caller]
    pub fn update(self, f: impl Fn(Exp<usize>, T::Exp) -> T::Exp + Sync) {
        here();
        let memory = self.writable();
        predicated(memory.guard, || {
            par(Level::Thread, self.len(), |i| memory.store(i, f(i, memory.access(i, Storage::load))))
        });
    }

    /// Exchanges elements `a` and `b`, not atomically. Panics if either index is out of bounds.
    #[track_caller]
    pub fn swap(self, a: Exp<usize>, b: Exp<usize>) {
        let (ok, memory) = (in_bounds(a, self.len()) & in_bounds(b, self.len()), self.writable());
        predicated(ok & memory.guard, || {
            let [first, second] = [a, b].map(|index| memory.access(index, Storage::load));
            memory.store(a, second);
            memory.store(b, first);
        });
    }

    /// Implements `m[start..end]`, which panics as it does on a `std` slice.
    #[track_caller]
    pub(crate) fn slice_range(self, start: Exp<usize>, end: Exp<usize>) -> Mutable<T> {
        Mutable::part(self.pull().slice_range(start, end))
    }

    /// Returns the first `mid` elements and the rest, as two `Mutable`s. Panics if `mid` exceeds the length.
    #[track_caller]
    pub fn split_at(self, mid: Exp<usize>) -> (Mutable<T>, Mutable<T>) {
        let (first, rest) = self.pull().split_at(mid);
        (Mutable::part(first), Mutable::part(rest))
    }

    /// Splits the array into chunks of `n` consecutive elements, each a `Mutable`. The last may be shorter.
    /// Panics if `n` is zero.
    #[track_caller]
    pub fn chunks(self, n: Exp<usize>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().chunks(n))
    }

    /// Splits the array into chunks of exactly `n` consecutive elements, each a `Mutable`. Panics if `n` is
    /// zero or does not divide the length.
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

    /// Returns the rows of a row-major matrix, so that `m[row][col] = x` writes an element. Panics unless the
    /// length is `rows * cols`.
    #[track_caller]
    pub fn reshape(self, rows: Exp<usize>, cols: Exp<usize>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().reshape(rows, cols))
    }

    /// Splits the array at `offsets`, as in a CSR matrix: row `i` is the `Mutable`
    /// `self[offsets[i]..offsets[i + 1]]`. Using a row panics if its offsets decrease or are out of bounds.
    #[track_caller]
    pub fn segments<I: Int>(self, offsets: Pull<I>) -> Pull<Mutable<T>> {
        Mutable::parts(self.pull().segments(offsets))
    }

    /// Requires the array to be kept in registers, and returns it.
    ///
    /// Call it directly on the result of `filled` or `compute_mut` in block, warp or thread code. Capture
    /// fails if one thread uses an element that another holds, which would need shared memory.
    #[track_caller]
    pub fn in_registers(self) -> Mutable<T> {
        here();
        require_registers(&self.entry());
        self
    }

    /// Implements the read `m[index]`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __get(self, index: Exp<usize>) -> T::Exp {
        self.pull().__get(index)
    }

    /// Reads `m[index]` as the start of a longer place, such as `m[index][j]`, and records its addresses in
    /// `trail`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __follow(self, index: Exp<usize>, trail: &Trail) -> T::Exp {
        let (ok, memory) = (in_bounds(index, self.len()), self.memory(|_, _| {}));
        memory.follow(index, ok & memory.guard, trail)
    }

    /// Implements the assignment `m[index] = x`.
    #[doc(hidden)]
    #[track_caller]
    pub fn __set(self, index: Exp<usize>, x: T::Exp, _: &Trail) {
        let (ok, memory) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & memory.guard, || memory.store(index, x));
    }

    /// Implements a partial or compound assignment to `m[index]`. The slot writes back only the scalars that
    /// changed.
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

    /// Makes an unsupported `&mut m[index]` a compile error. See [`Borrowable`].
    #[doc(hidden)]
    pub fn __borrow(self, index: Exp<usize>) -> Slot<'static, T::Exp>
    where
        T: Borrowable,
    {
        self.__slot(index, &Trail::default())
    }
}
