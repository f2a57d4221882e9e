//! [`Mutable`]: an array that a kernel reads and writes in place.

use pitchstone_codegen::ir::{Contents, Level};

use super::storage::insist_on_registers;
use super::{Entry, Pull, Storage, forbid_in_view, handle};
use crate::capture::recorder::{Context, context, fail, here};
use crate::capture::staging::{Slot, Trail, in_bounds};
use crate::control::{par, predicated};
use crate::value::element::{Element, encode, known};
use crate::value::number::{Exp, OfThisThread};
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

impl<T: Element> Mutable<T> {
    pub(crate) fn over(storage: Storage<T>, len: Exp<usize>) -> Mutable<T> {
        Mutable::of(Entry { buffers: storage.buffers(), ..Entry::new(len, (storage, context())) })
    }

    /// Its memory, and the condition under which that may be touched.
    pub(super) fn readable(self) -> (Storage<T>, Exp<bool>) {
        let entry = self.entry();
        (entry.body::<(Storage<T>, Context)>().0, entry.guard)
    }

    /// The same, after making sure that this is a place where it may be written.
    pub(super) fn writable(self) -> (Storage<T>, Exp<bool>) {
        let (storage, made) = *self.entry().body::<(Storage<T>, Context)>();
        forbid_in_view(made.views);
        if storage.is_private() && (context().level, context().running) != (Level::Thread, made.running) {
            fail(
                "this `Mutable` was made in one thread, so other threads cannot write to it; make it in \
                 their block or warp",
            );
        }
        self.readable()
    }

    /// `len` copies of `x`, for the current block, warp or thread; there `len` must be known at capture.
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
        let (storage, guard) = self.readable();
        Pull::of(Entry { guard, ..storage.pull(self.len()).entry() })
    }

    /// Replaces each element `x` with `f(i, x)`, each in one thread. `f` may have effects.
    #[track_caller]
    pub fn update(self, f: impl Fn(Exp<usize>, T::Exp) -> T::Exp + Sync) {
        here();
        let (storage, guard) = self.writable();
        predicated(guard, || par(Level::Thread, self.len(), |i| storage.store(i, f(i, storage.load(i)))));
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
        let (ok, (storage, guard)) = (in_bounds(index, self.len()), self.readable());
        Self::load(storage, index, ok & guard, trail)
    }

    fn load(storage: Storage<T>, index: Exp<usize>, guard: Exp<bool>, trail: &Trail) -> T::Exp {
        let element = predicated(guard, || storage.load(index));
        trail.start(element, storage.places(index).into_iter().map(|(place, _)| place), guard);
        element
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __set(self, index: Exp<usize>, x: T::Exp, _: &Trail) {
        let (ok, (storage, guard)) = (in_bounds(index, self.len()), self.writable());
        predicated(ok & guard, || storage.store(index, x));
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __slot(self, index: Exp<usize>, trail: &Trail) -> Slot<'static, T::Exp> {
        let (ok, (storage, guard)) = (in_bounds(index, self.len()), self.writable());
        let old = Self::load(storage, index, ok & guard, trail);
        Slot::new(old, move |new| predicated(ok & guard, || storage.store_changes(index, Some(old), new)))
    }

    #[doc(hidden)]
    pub fn __borrow(self, index: Exp<usize>) -> Slot<'static, T::Exp>
    where
        T: Borrowable,
    {
        self.__slot(index, &Trail::default())
    }
}
