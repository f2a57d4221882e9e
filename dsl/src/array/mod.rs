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
mod levels;
mod mutable;
mod nested;
mod pull;
mod push;
mod refused;
mod rows;
mod storage;
mod views;

use std::any::Any;
use std::rc::Rc;

use pitchstone_codegen::ir::{self, BufferId, Level};

pub(crate) use atomic::ordering;
pub(crate) use grid::{GridUses, UseId, statement};
pub use mutable::Mutable;
pub use pull::Pull;
pub use push::{Push, Writer};
pub(crate) use rows::Chunk;
pub(crate) use storage::{Storage, hoist_lengths};

use crate::capture::recorder::{context, fail, line, with, within};
use crate::value::number::{Exp, lit};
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
    /// The line that made it.
    at: ir::Location,
    /// Whatever its kind needs.
    body: Rc<dyn Any>,
}

impl Entry {
    fn new(len: Exp<usize>, body: impl Any) -> Entry {
        let (guard, body) = (lit(true), Rc::new(body));
        Entry { len, guard, run: None, buffers: Vec::new(), halves: None, at: line(), body }
    }

    fn register(self) -> Option<u32> {
        with(|recorder| {
            recorder.arrays.push(self);
            Some(recorder.arrays.len() as u32 - 1)
        })
    }

    fn of(id: Option<u32>) -> Entry {
        let Some(id) = id else {
            fail("this array has no value: it was never assigned, or it came from a `panic!`")
        };
        with(|recorder| recorder.arrays[id as usize].clone())
    }

    fn body<T: Any>(&self) -> &T {
        self.body.downcast_ref().expect("a handle's type is its entry's")
    }
}

/// The same array, but inert unless `cond`.
pub(crate) fn guarded(id: u32, cond: Exp<bool>) -> u32 {
    let entry = Entry::of(Some(id));
    // An arbitrary length could keep a loop running for ever.
    let len = if entry.len.known().is_some() { entry.len } else { select(cond, entry.len, lit(0)) };
    Entry { len, guard: entry.guard & cond, halves: None, ..entry }.register().unwrap_or(id)
}

/// Gives an array's memory the user's name.
pub(crate) fn name(id: u32, name: &'static str) {
    for buffer in Entry::of(Some(id)).buffers {
        with(|recorder| _ = recorder.builder.kernel.buffers[buffer.0 as usize].name.get_or_insert(name));
    }
}

/// Runs the closure of a view. It may run any number of times for one element, so it must have no effect.
pub(crate) fn view<R>(f: impl FnOnce() -> R) -> R {
    within(|context| (context.level, context.views) = (Level::Thread, context.views + 1), f)
}

/// Refuses a write from inside a view to something that was made when only `views` were open.
pub(crate) fn forbid_in_view(views: u32) {
    if context().views > views {
        fail(
            "the closure of a view such as `map` runs again each time that an element is read, so it cannot write \
             or use an atomic; use `per_thread` or `for_each`, which run once for each element",
        );
    }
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
