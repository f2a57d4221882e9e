//! Typed loads and stores of elements in IR buffers.
//!
//! In global memory, an array is one buffer of whole elements (an array of structs). An array that is stored
//! for a block, warp or thread has one buffer for each scalar of an element (a struct of arrays), so that the
//! compiler can place and pad each buffer separately.

use std::marker::PhantomData;

use pitchstone_codegen::builder::Builder;
use pitchstone_codegen::ir::{self, Buffer, BufferId, Contents, Level, Param, Place, Role, Space};
use rustc_hash::FxHashMap;

use super::allocation::{allocate, capacity};
use super::grid::{self, UseKind};
use super::{Entry, Pull};
use crate::capture::recorder::{Context, build, context, fail, line, with};
use crate::value::element::{Element, layout};
use crate::value::number::Exp;
use crate::value::{Leaf, from_leaves, words};

/// The most bytes in one run. A run is long enough to be a multiple of 16 bytes, for the sake of aligned
/// vector accesses; if that takes more than this, a thread reads single elements.
const MOST_RUN_BYTES: usize = 64;

/// The buffers that hold an array of `T`. Accesses through it are not bounds-checked.
pub(crate) struct Storage<T> {
    /// The only buffer if `global`. Otherwise the first of consecutive buffers, one for each scalar of `T`.
    first: BufferId,
    global: bool,
    element: PhantomData<fn() -> T>,
}

/// A [`Storage`] without its element type, as an [`Entry`] holds it.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    first: BufferId,
    global: bool,
    /// The context in which the array was made, if it is a [`Mutable`](super::Mutable).
    pub mutable: Option<Context>,
}

impl Stored {
    /// Describes consecutive buffers that belong to a block, warp or thread.
    pub fn of_group(first: BufferId, mutable: Option<Context>) -> Stored {
        Stored { first, global: false, mutable }
    }

    /// Returns whether this is a `Mutable` in global memory.
    pub fn is_mutable_vector(self) -> bool {
        self.global && self.mutable.is_some()
    }

    pub fn storage<T>(self) -> Storage<T> {
        Storage { first: self.first, global: self.global, element: PhantomData }
    }
}

impl<T> Clone for Storage<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Storage<T> {}

impl<T: Element> Storage<T> {
    pub fn global(buffer: BufferId) -> Self {
        Storage { first: buffer, global: true, element: PhantomData }
    }

    /// Adds a global buffer of `len` elements, which the runtime allocates for the launch. Returns `None`
    /// unless `len` is a launch constant.
    pub fn allocate(role: Role, len: Exp<usize>) -> Option<Self> {
        build(|builder| {
            builder.is_launch_constant(len.word()).then(|| {
                let buffer = builder.kernel.new_buffer(Buffer {
                    name: None,
                    layout: layout::<T>(),
                    space: Space::Global(role),
                });
                builder.param(Param::Pointer(buffer));
                builder.kernel.lens.push((buffer, len.word()));
                Storage::global(buffer)
            })
        })
    }

    /// Adds a global scratch buffer that starts each launch with `contents`. Refuses the kernel inside a
    /// grid-level loop, or unless `len` is a launch constant.
    pub fn scratch(contents: Contents, len: Exp<usize>) -> Self {
        if with(|recorder| recorder.grid.loops > 0) {
            fail(
                "the iterations of a loop at the grid run in no order, so they cannot share scratch memory; \
                 mark the loop `#[unroll]`",
            );
        }
        Storage::allocate(Role::Scratch(contents), len).unwrap_or_else(|| {
            fail(
                "this length depends on data or on a loop, but the host must know it before the launch; \
                  compute it from scalar arguments and lengths",
            )
        })
    }

    /// Allocates storage for `len` elements that belongs to the current block, warp or thread. `what` names
    /// the operation in errors.
    pub fn here(len: Exp<usize>, what: &str) -> Self {
        let capacity = capacity(len, T::__SIZE, what);
        let first =
            allocate(context().level, capacity, layout::<T>().fields.into_iter().map(|field| field.ty));
        Storage { first, global: false, element: PhantomData }
    }

    /// Sets the name that the buffers have in the generated code.
    pub fn named(self, name: &'static str) -> Self {
        let buffers = self.buffers();
        build(|builder| {
            buffers.iter().for_each(|id| builder.kernel.buffers[id.0 as usize].name = Some(name))
        });
        self
    }

    /// Returns the address and type of each scalar of element `index`.
    pub fn places(self, index: Exp<usize>) -> Vec<(Place, ir::Type)> {
        let fields = layout::<T>().fields.into_iter().zip(0..);
        let place = |(field, n): (ir::Field, u32)| match self.global {
            true => {
                (Place { buffer: self.first, index: index.word(), offset: field.offset as i32 }, field.ty)
            }
            false => (Place { buffer: BufferId(self.first.0 + n), index: index.word(), offset: 0 }, field.ty),
        };
        fields.map(place).collect()
    }

    pub fn buffers(self) -> Vec<BufferId> {
        let count = if self.global { 1 } else { layout::<T>().fields.len() as u32 };
        (0..count).map(|n| BufferId(self.first.0 + n)).collect()
    }

    /// Returns whether the storage belongs to a single thread.
    pub fn is_private(self) -> bool {
        let private = |builder: &mut Builder, id| {
            matches!(builder.kernel.buffer(id).space, Space::Group { level: Level::Thread, .. })
        };
        self.buffers().first().is_some_and(|&id| build(|builder| private(builder, id)))
    }

    /// Logs an access for the grid's conflict check, if this is writable global memory.
    pub(super) fn note(self, access: UseKind) {
        let written = |builder: &mut Builder| {
            matches!(
                builder.kernel.buffer(self.first).space,
                Space::Global(Role::Mutable(_) | Role::Scratch(_))
            )
        };
        if self.global && build(written) {
            grid::note(self.first, access);
        }
    }

    pub fn load(self, index: Exp<usize>) -> T::Exp {
        self.note(UseKind::Read);
        let load = |(place, ty)| Leaf::Scalar(build(|builder| builder.load(ty, place, ir::Value::TRUE)));
        from_leaves(self.places(index).into_iter().map(load))
    }

    pub fn store(self, index: Exp<usize>, value: T::Exp) {
        self.store_changes(index, None, value);
    }

    /// Writes those scalars of `new` that are different IR values from the ones in `old`, or all if there is
    /// no `old`. So threads can update different fields of one element without a race.
    pub fn store_changes(self, index: Exp<usize>, old: Option<T::Exp>, new: T::Exp) {
        self.note(UseKind::Write);
        let old = old.map(words).unwrap_or_default();
        for (position, ((place, _), word)) in self.places(index).into_iter().zip(words(new)).enumerate() {
            if old.get(position) != Some(&word) {
                build(|builder| builder.store(place, word, ir::Value::TRUE));
            }
        }
    }

    /// Returns a `Pull` that loads the first `len` elements. Its run length is the fewest elements that make
    /// a multiple of 16 bytes.
    pub fn pull(self, len: Exp<usize>) -> Pull<T> {
        let run = 16 >> T::__SIZE.trailing_zeros().min(4);
        self.pull_in_runs(len, if run * T::__SIZE <= MOST_RUN_BYTES { run } else { 1 })
    }

    /// Returns a `Pull` that loads the first `len` elements, which were written as `run` consecutive elements
    /// by each thread.
    pub fn pull_in_runs(self, len: Exp<usize>, run: usize) -> Pull<T> {
        let stored = Some(Stored { first: self.first, global: self.global, mutable: None });
        let entry = Pull::<T>::entry_for(len, Some(run), move |i| self.load(i));
        Pull::of(Entry { buffers: self.buffers(), stored, ..entry })
    }
}

/// Marks the buffers of `entry` as required to stay in registers. Refuses the kernel unless the array is
/// stored for a block, warp or thread.
pub(super) fn require_registers(entry: &Entry) {
    let at = line();
    let stored = build(|builder| {
        entry.buffers.iter().all(|id| match &mut builder.kernel.buffers[id.0 as usize].space {
            Space::Group { in_registers, .. } => {
                *in_registers = Some(at);
                true
            }
            _ => false,
        })
    });
    if !stored || entry.buffers.is_empty() {
        fail(
            "`in_registers` applies to the result of `compute`, `scan` or `Mutable::filled` in a block, warp \
             or thread; call it directly on that",
        );
    }
}

/// Recomputes, at the top level of the kernel's body, every buffer length that the host must evaluate. Such a
/// length may have been defined inside a branch.
pub(crate) fn hoist_lengths() {
    build(|builder| {
        let hoisted = |builder: &mut Builder, len| {
            builder.recompute(len, &mut FxHashMap::default(), Builder::is_visible).unwrap_or(len)
        };
        for position in 0..builder.kernel.lens.len() {
            builder.kernel.lens[position].1 = hoisted(builder, builder.kernel.lens[position].1);
        }
        for position in 0..builder.kernel.buffers.len() {
            let mut space = builder.kernel.buffers[position].space.clone();
            if let Space::Group { launch_len: Some(len), .. } = &mut space {
                *len = hoisted(builder, *len);
                builder.kernel.buffers[position].space = space;
            }
        }
    });
}
