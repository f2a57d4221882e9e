//! The arrays of kernels: [`Pull`], [`Push`] and [`Mutable`].
//!
//! Each is a `Copy` handle that holds an *id*: the index of an [`Entry`] in the recorder's table of arrays.
//! The entry has the length and a closure. A `Pull`'s closure records the code that reads element `i`, and a
//! `Push`'s records the code that writes every element. A *view*, such as `map` or `rev`, is a new entry
//! whose closure calls its source's. So views fuse, and only a *stored* array (a parameter, or the result of
//! `compute`) has memory. An id of `None` stands for an array on a path that produced no value, such as the
//! payload of a `None`.
//!
//! Other terms that these modules use:
//!
//! - A *base* is an array that is not a slice of another. See [`Slice`].
//! - A *sink* is the callback to which a `Push` hands each index and element.
//! - A *run* is a group of consecutive elements that one thread reads with vectorised loads.
//! - A *launch constant* is a value that depends only on scalar arguments and lengths, so that the host can
//!   compute it before the launch.
//! - A *trial* records code only to inspect it, and then throws it away.
//!
//! # Memory safety
//!
//! Inside this crate an array is only read or written at an index below its length, and every view keeps that
//! promise to its source. An index from the user is checked, and the access is predicated on the check. So is
//! every access that relies on a checked shape, because a failed check only records the panic, and the kernel
//! may keep running.

mod allocation;
mod atomic;
mod borrowed;
mod carried;
mod chain;
mod effects;
mod grid;
mod levels;
mod mutable;
mod nested;
mod outputs;
mod pull;
mod push;
mod refused;
mod rows;
mod slice;
mod storage;
mod views;
mod yields;

use std::any::Any;
use std::rc::Rc;

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, BufferId, Level};
use rustc_hash::FxHashMap;

pub(crate) use allocation::capacity;
pub use atomic::Cells;
pub(crate) use atomic::ordering;
pub(crate) use borrowed::BorrowedArray;
pub(crate) use carried::{Home, Shape};
pub(crate) use effects::{Effects, Visit, note_write};
pub(crate) use grid::{GridUses, UseId, statement};
pub use mutable::Mutable;
pub use nested::Storable;
pub(crate) use outputs::{Together, together};
pub use pull::Pull;
pub use push::{Push, Writer};
pub(crate) use rows::Chunk;
pub(crate) use slice::{Slice, either, inert, is_new_on_some, one_array};
use storage::Stored;
pub(crate) use storage::{Storage, hoist_lengths};
pub use yields::Yield;

use crate::capture::recorder::{build, fail, line, with, within};
use crate::control::{WeakAmbient, sealed};
use crate::value::number::{Exp, Prim, lit};
use crate::value::select;

/// The recorder's description of one array.
#[derive(Clone)]
pub(crate) struct Entry {
    len: Exp<usize>,
    /// A predicate on every access. It is false if the array came from an out-of-bounds index, as `rows[i]`
    /// may.
    guard: Exp<bool>,
    /// The run length: how many consecutive elements one thread should read so that its loads of the source
    /// are vectorised. `None` if the array reads no memory.
    run: Option<usize>,
    /// The buffers that hold the array, if it is the whole of them. `in_registers` and [`name`] apply to
    /// these.
    buffers: Vec<BufferId>,
    /// The ids of the two operands, if the array is the result of `chain`.
    halves: Option<[Option<u32>; 2]>,
    /// The array's memory, if it is a whole parameter or a whole stored array.
    stored: Option<Stored>,
    /// The base and range of the array, if it is a slice. `None` if it is a base.
    slice: Option<Slice>,
    /// The variables that hold the elements, if the array is a local `[T; N]` that is borrowed as a slice.
    borrowed: Option<WeakAmbient>,
    /// Makes an entry of the same handle and element type from a [`Slice`]. `None` for a `Writer`.
    of_slice: Option<fn(Slice) -> Entry>,
    /// Type-erased operations on the array, if it is a `Pull`.
    erased: Option<carried::ErasedPull>,
    /// Whether the array is a `Push` that only forwards an output of a multi-output pass. See [`outputs`].
    shares_pass: bool,
    /// Whether the array was made by a recording of a loop's body that has been thrown away.
    is_discarded: bool,
    /// The source line that made the array.
    at: ir::Location,
    /// The typed part: a `Pull`'s reader, a `Push`'s producer, or a `Writer`'s sink.
    body: Rc<dyn Any>,
}

/// The id of an array that an earlier iteration of a loop made, and that could not be carried to this one. A
/// variable may hold it, and the kernel is refused only if the array is used.
pub(crate) const LOST: u32 = u32::MAX;

/// Refuses the kernel for using an array that a loop could not carry.
pub(crate) fn refuse_lost() -> ! {
    fail(
        "this array changes in a loop, so the next iteration needs it stored; end it with `compute()` in a block, warp \
         or thread, keep the data in a `Mutable`, or mark the loop `#[unroll]`",
    )
}

impl Entry {
    fn new(len: Exp<usize>, body: impl Any) -> Entry {
        Entry {
            len,
            guard: lit(true),
            run: None,
            buffers: Vec::new(),
            halves: None,
            stored: None,
            slice: None,
            borrowed: None,
            of_slice: None,
            erased: None,
            shares_pass: false,
            is_discarded: false,
            at: line(),
            body: Rc::new(body),
        }
    }

    /// Adds the entry to the recorder's table, and returns its id, which is never `None`.
    fn register(self) -> Option<u32> {
        with(|recorder| {
            recorder.arrays.push(self);
            Some(recorder.arrays.len() as u32 - 1)
        })
    }

    /// Returns the entry for `id`. Refuses the kernel if the array has no value or is [`LOST`].
    fn of(id: Option<u32>) -> Entry {
        let Some(id) = id else {
            fail(
                "this array has no value: it came from a `panic!`, or from a `None` that only a later iteration fills; \
                 start the loop with an array, or keep the array's index in the `Option`",
            )
        };
        if id == LOST {
            refuse_lost();
        }
        with(|recorder| recorder.arrays[id as usize].clone())
    }

    fn body<T: Any>(&self) -> &T {
        self.body.downcast_ref().expect("a handle's type is its entry's")
    }
}

/// Returns how many arrays have been made, which is also the id that the next one gets.
pub(crate) fn count() -> u32 {
    with(|recorder| recorder.arrays.len() as u32)
}

/// Marks the arrays with ids from `first` on as discarded, because the code that made them has been thrown
/// away.
pub(crate) fn discard_from(first: u32) {
    with(|recorder| recorder.arrays[first as usize..].iter_mut().for_each(|entry| entry.is_discarded = true));
}

/// Returns whether [`discard_from`] has marked the array `id`.
pub(crate) fn is_discarded(id: u32) -> bool {
    id != LOST && with(|recorder| recorder.arrays[id as usize].is_discarded)
}

/// Returns whether some base of the array `id` is a view with an id of `first` or later. The closure of such
/// a view may refer to IR values that were defined after that point, which a [`Slice`] does not carry.
pub(crate) fn has_view_from(id: Option<u32>, first: u32) -> bool {
    let is_new_view = |&base: &u32| base >= first && Entry::of(Some(base)).stored.is_none();
    id.is_some_and(|id| id != LOST) && Slice::of(id).bases.iter().any(is_new_view)
}

/// Returns a launch constant as a value that is in scope here, recomputing it if the block that defined it
/// has ended. Returns `None` if `value` is not a launch constant.
fn hoisted<T: Prim>(value: Exp<T>) -> Option<Exp<T>> {
    build(|builder| {
        builder.is_launch_constant(value.word()).then_some(())?;
        builder.recompute(value.word(), &mut FxHashMap::default(), Builder::is_visible).map(Exp::new)
    })
}

/// Returns the id of a new handle to the array `id`, whose accesses are all predicated on `cond`.
pub(crate) fn guarded(id: u32, cond: Exp<bool>) -> u32 {
    if id == LOST {
        return id;
    }
    let (entry, whole) = (Entry::of(Some(id)), Slice::of(Some(id)));
    let len = guarded_len(entry.len, cond);
    let slice = Some(Slice { len, guard: whole.guard & cond, ..whole });
    Entry { len, guard: entry.guard & cond, halves: None, stored: None, slice, ..entry }
        .register()
        .unwrap_or(id)
}

/// Returns the length to use for an array that is valid only if `cond` holds.
///
/// Where `cond` is false, `len` is arbitrary and could keep a loop running almost for ever, so it is replaced
/// by zero. But a length that is known at capture or at the launch must stay so, because outputs and stored
/// arrays are sized by it.
fn guarded_len(len: Exp<usize>, cond: Exp<bool>) -> Exp<usize> {
    let [is_constant_len, is_constant_cond] =
        build(|builder| [len.word(), cond.word()].map(|x| builder.is_launch_constant(x)));
    if len.known().is_some() || is_constant_len && !is_constant_cond {
        len
    } else {
        select(cond, len, lit(0))
    }
}

/// Names the buffers of the array `id` after the user's variable, unless they have a name already.
pub(crate) fn name(id: u32, name: &'static str) {
    for buffer in (id != LOST).then(|| Entry::of(Some(id)).buffers).into_iter().flatten() {
        with(|recorder| _ = recorder.builder.kernel.buffers[buffer.0 as usize].name.get_or_insert(name));
    }
}

/// Records `f` as the closure of a view: at the thread level, and with side effects refused, because it may
/// run any number of times for one element.
pub(crate) fn view<R>(f: impl FnOnce() -> R) -> R {
    within(
        |context| (context.level, context.views, context.visit) = (Level::Thread, context.views + 1, None),
        || sealed(f),
    )
}

/// Implements `Copy`, the staging traits, `len` and `is_empty` for the array handle `$Handle<T>`.
macro_rules! handle {
    ($Handle:ident<T: $Bound:path>) => {
        impl<T> Clone for $Handle<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $Handle<T> {}

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> $crate::value::Stage for $Handle<T> {
            type Exp = Self;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> $crate::value::Value for $Handle<T> {
            type Host = Self;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> $crate::value::Parts for $Handle<T> {
            $crate::__written_as!(Self);

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut $crate::value::Leaf)) {
                let mut leaf = $crate::value::Leaf::Array(self.0);
                f(&mut leaf);
                if let $crate::value::Leaf::Array(id) = leaf {
                    self.0 = id;
                }
            }

            fn __blank() -> Self {
                $Handle(None, std::marker::PhantomData)
            }
        }

        impl<T: $Bound> $Handle<T> {
            /// Returns the number of elements.
            pub fn len(self) -> Exp<usize> {
                self.entry().len
            }

            /// Returns whether the length is zero.
            pub fn is_empty(self) -> Exp<bool> {
                self.len().is_zero()
            }

            pub(super) fn entry(self) -> Entry {
                Entry::of(self.0)
            }

            pub(super) fn of(entry: Entry) -> Self {
                $Handle(entry.register(), std::marker::PhantomData)
            }
        }
    };
}

use handle;
