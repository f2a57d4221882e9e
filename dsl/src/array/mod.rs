//! Pull, push and mutable arrays. Each is a `Copy` handle to an entry in the recorder.
//!
//! # Memory safety
//!
//! Inside this crate an array is only read or written at an index below its length, and every view keeps that
//! promise to its source. An index of the user's is checked, and the access is predicated on the check. So is every
//! access that relies on a checked shape, since a kernel goes on after a panic.

mod atomic;
mod chain;
mod grid;
mod home;
mod lent;
mod levels;
mod mutable;
mod nested;
mod once;
mod outputs;
mod pull;
mod push;
mod refused;
mod room;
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

pub use atomic::Cells;
pub(crate) use atomic::ordering;
pub(crate) use grid::{GridUses, UseId, statement};
pub(crate) use home::{Home, Shape};
pub(crate) use lent::LentArray;
pub use mutable::Mutable;
pub(crate) use once::{Effects, Visit, note_write};
pub(crate) use outputs::{Together, together};
pub use pull::Pull;
pub use push::{Push, Writer};
pub(crate) use room::capacity;
pub(crate) use rows::Chunk;
pub(crate) use slice::{Slice, either, inert, is_new_on_some, one_array};
use storage::Stored;
pub(crate) use storage::{Storage, hoist_lengths};

use crate::capture::recorder::{build, fail, line, with, within};
use crate::control::{WeakAmbient, sealed};
use crate::value::number::{Exp, Prim, lit};
use crate::value::select;

/// What the recorder keeps of an array.
#[derive(Clone)]
pub(crate) struct Entry {
    len: Exp<usize>,
    /// Unless this holds, the array came from an index out of range, and must touch no memory.
    guard: Exp<bool>,
    /// How many neighbouring elements fill one wide access to its source; `None` if it reads no memory.
    run: Option<usize>,
    /// The buffers that it is the whole of.
    buffers: Vec<BufferId>,
    /// If it is a chain, the entries of its two parts.
    halves: Option<[Option<u32>; 2]>,
    /// Its memory, if it is the whole of a parameter or of a stored array.
    stored: Option<Stored>,
    /// What it is a slice of, unless it is a base itself.
    slice: Option<Slice>,
    /// Its variables, if it is a `[T; N]` that is lent out as a slice.
    lent: Option<WeakAmbient>,
    /// Makes the array of its kind that a slice describes.
    of_slice: Option<fn(Slice) -> Entry>,
    /// For a `Pull`, how to use it without its type.
    untyped: Option<home::Untyped>,
    /// For a `Push`, whether it only passes on what a pass with several outputs gives it.
    shares_pass: bool,
    /// Whether the code that made it has been thrown away.
    is_discarded: bool,
    /// The line that made it.
    at: ir::Location,
    /// Whatever its kind needs.
    body: Rc<dyn Any>,
}

/// Stands for an array that an earlier iteration of a loop made, and that could not be kept. Only using it is refused.
pub(crate) const LOST: u32 = u32::MAX;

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
            lent: None,
            of_slice: None,
            untyped: None,
            shares_pass: false,
            is_discarded: false,
            at: line(),
            body: Rc::new(body),
        }
    }

    fn register(self) -> Option<u32> {
        with(|recorder| {
            recorder.arrays.push(self);
            Some(recorder.arrays.len() as u32 - 1)
        })
    }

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

/// How many arrays have been made, which is the number of the next.
pub(crate) fn count() -> u32 {
    with(|recorder| recorder.arrays.len() as u32)
}

/// Notes that the code which made the arrays from `first` on has been thrown away.
pub(crate) fn discard_from(first: u32) {
    with(|recorder| recorder.arrays[first as usize..].iter_mut().for_each(|entry| entry.is_discarded = true));
}

pub(crate) fn is_discarded(id: u32) -> bool {
    id != LOST && with(|recorder| recorder.arrays[id as usize].is_discarded)
}

/// Whether an array may need a value that was computed after the array `first` was made, besides those of its slice.
pub(crate) fn has_view_from(id: Option<u32>, first: u32) -> bool {
    let is_new_view = |&base: &u32| base >= first && Entry::of(Some(base)).stored.is_none();
    id.is_some_and(|id| id != LOST) && Slice::of(id).bases.iter().any(is_new_view)
}

/// A launch constant, computed again if the code that computed it has ended.
fn hoisted<T: Prim>(value: Exp<T>) -> Option<Exp<T>> {
    build(|builder| {
        builder.is_launch_constant(value.word()).then_some(())?;
        builder.recompute(value.word(), &mut FxHashMap::default(), Builder::is_visible).map(Exp::new)
    })
}

/// The same array, but inert unless `cond`.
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

/// The length of an array that exists only if `cond`.
///
/// An arbitrary length could keep a loop running for ever, so it becomes zero otherwise. But one that is known at capture
/// or at the launch must stay so, since outputs and stored arrays are sized by it.
fn guarded_len(len: Exp<usize>, cond: Exp<bool>) -> Exp<usize> {
    let [fixed_len, fixed_cond] =
        build(|builder| [len.word(), cond.word()].map(|x| builder.is_launch_constant(x)));
    if len.known().is_some() || fixed_len && !fixed_cond { len } else { select(cond, len, lit(0)) }
}

/// Gives an array's memory the user's name.
pub(crate) fn name(id: u32, name: &'static str) {
    for buffer in (id != LOST).then(|| Entry::of(Some(id)).buffers).into_iter().flatten() {
        with(|recorder| _ = recorder.builder.kernel.buffers[buffer.0 as usize].name.get_or_insert(name));
    }
}

/// Runs the closure of a view. It may run any number of times for one element, so it must have no effect.
pub(crate) fn view<R>(f: impl FnOnce() -> R) -> R {
    within(
        |context| (context.level, context.views, context.visit) = (Level::Thread, context.views + 1, None),
        || sealed(f),
    )
}

/// Makes `$Handle<T>` a `Copy` value of kernels.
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
            /// How many elements it has.
            pub fn len(self) -> Exp<usize> {
                self.entry().len
            }

            /// Whether it has no elements.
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
