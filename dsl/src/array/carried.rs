//! Storage for loop-carried arrays: arrays that one iteration of a loop makes and the next one reads.
//!
//! In `for _ in 0..n { now = step(now).compute();
//! }` each iteration runs the same `compute`, which would overwrite the memory that `now` is being read from.
//! So at the end of an iteration the new array is copied to a [`Home`]: buffers that were allocated before
//! the loop. `control::arrays` decides when to copy, and this module sizes, allocates and fills the buffers.
//!
//! The loop's state is type-erased, so this module handles an element as a list of [`Leaf`]s.

use std::any::TypeId;
use std::marker::PhantomData;

use pitchstone_codegen::ir::{self, AccessKind, Binary, BufferId, Level, Place, Space, Target, Type};

use super::allocation::{allocate, capacity};
use super::storage::Stored;
use super::{Entry, Pull, Slice, hoisted};
use crate::capture::recorder::{Context, build, context, trial, with, within};
use crate::control::par;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Stage, from_leaves, leaves};

/// A type-erased function from an index to an element.
type Reader = Box<dyn Fn(Exp<usize>) -> Vec<Leaf>>;

/// The operations on a `Pull<T>` that code which does not know `T` needs.
#[derive(Clone, Copy)]
pub(super) struct ErasedPull {
    element: TypeId,
    /// Reads an element, given the array's id and an in-bounds index.
    read: fn(u32, Exp<usize>) -> Vec<Leaf>,
    /// Makes an entry from a length, a run length and a reader.
    make: fn(Exp<usize>, Option<usize>, Reader) -> Entry,
}

impl ErasedPull {
    pub fn of<T: Stage>() -> ErasedPull {
        ErasedPull {
            element: TypeId::of::<T>(),
            read: |id, i| leaves(Pull::<T>(Some(id), PhantomData).at(i)),
            make: |len, run, read| Pull::<T>::entry_for(len, run, move |i| from_leaves(read(i))),
        }
    }
}

/// The layout of the storage that a copy of an array needs.
#[derive(Clone)]
pub(crate) struct Shape {
    /// Whether the copy belongs to a block, a warp or a thread.
    level: Level,
    /// One entry for each level of nesting, outermost first. The first holds the array's capacity, and each
    /// later one the length of a row. All are launch constants.
    dimensions: Vec<(ErasedPull, Exp<usize>)>,
    /// The types of the scalars of an innermost element. Each gets its own buffer.
    scalars: Vec<Type>,
    /// The context in which the array was made, if it is a `Mutable`.
    mutable: Option<Context>,
    run: Option<usize>,
    /// The buffers that are read to make the copy.
    reads: Vec<BufferId>,
}

impl Shape {
    /// Returns the shape of the array `base`, or `None` if a copy could behave differently from the original.
    ///
    /// A copy is equivalent if the array is stored for a block, warp or thread. It is also equivalent if the
    /// array is a view that reads only such arrays, reads no `Mutable`, and cannot panic.
    pub fn of(base: u32) -> Option<Shape> {
        let entry = Entry::of(Some(base));
        let (erased, level, run) = (entry.erased?, context().level, entry.run);
        let Some(stored) = entry.stored else { return Shape::of_view(base) };
        let buffers: Vec<ir::Buffer> =
            build(|builder| entry.buffers.iter().map(|&id| builder.kernel.buffer(id).clone()).collect());
        let (level, capacity) = match buffers.first().map(|buffer| &buffer.space) {
            Some(&Space::Group { level, len, launch_len, .. }) => {
                (level, launch_len.map_or(lit(len as usize), Exp::new))
            }
            None => (level, lit(0)),
            Some(_) => return None,
        };
        Some(Shape {
            level,
            dimensions: vec![(erased, hoisted(capacity)?)],
            scalars: buffers.iter().map(|buffer| buffer.layout.fields[0].ty).collect(),
            mutable: stored.mutable,
            run,
            reads: entry.buffers,
        })
    }

    /// Returns the shape of a view, or `None` if it cannot be copied. It finds out what the view does by
    /// recording a read of one element as a trial.
    fn of_view(base: u32) -> Option<Shape> {
        let level = Some(context().level).filter(|&level| level < Level::Grid)?;
        // The copy must not read past the view's length, so that length must be in scope or recomputable.
        let len = Entry::of(Some(base)).len;
        (build(|builder| builder.is_visible(len.word())) || hoisted(len).is_some()).then_some(())?;
        let (mut dimensions, mut run) = (Vec::new(), None);
        let (element, statements) = trial(|| {
            let mut element = vec![Leaf::Array(Some(base))];
            while let [Leaf::Array(Some(id))] = element[..] {
                let entry = Entry::of(Some(id));
                let (erased, [zero, one]) = (entry.erased?, [0, 1].map(ir::Value::u64));
                let index = build(|builder| builder.index(zero, entry.len.word(), one));
                dimensions.push((erased, entry.len));
                (element, run) = ((erased.read)(id, Exp::new(index.into())), entry.run);
            }
            Some(element)
        });
        let scalar = |leaf| if let Leaf::Scalar(word) = leaf { Some(word.ty()) } else { None };
        let scalars: Vec<Type> = element?.into_iter().map(scalar).collect::<Option<_>>()?;
        let reads = immutable_reads(&statements)?;
        for (_, len) in &mut dimensions[1..] {
            *len = hoisted(*len)?;
        }
        let size = scalars.iter().map(|ty| ty.size() as usize).sum();
        dimensions[0].1 = capacity(dimensions[0].1, size, "compute");
        Some(Shape { level, dimensions, scalars, mutable: None, run, reads })
    }

    /// Returns whether storage that was allocated for this shape can also hold `other`.
    pub fn matches(&self, other: &Shape) -> bool {
        let key = |shape: &Shape| {
            let dimensions = shape.dimensions.iter().map(|(erased, len)| (erased.element, len.word()));
            (shape.level, dimensions.collect::<Vec<_>>(), shape.mutable.is_some())
        };
        key(self) == key(other)
    }

    pub fn is_mutable(&self) -> bool {
        self.mutable.is_some()
    }

    /// Returns whether copying the array reads any buffer of `home`.
    pub fn reads(&self, home: &Home) -> bool {
        self.reads
            .iter()
            .any(|buffer| (home.first.0..home.first.0 + home.shape.scalars.len() as u32).contains(&buffer.0))
    }
}

/// Returns the buffers that `statements` read. Returns `None` if they have any other effect than on
/// variables, or read a buffer that is global or may change.
fn immutable_reads(statements: &ir::Block) -> Option<Vec<BufferId>> {
    let (mut reads, mut only_reads) = (Vec::new(), true);
    ir::walk(statements, &mut |stmt| {
        for access in stmt.op.effects().accesses {
            match (access.target, access.kind) {
                (Target::Memory(place), AccessKind::Read) => reads.push(place.buffer),
                (target, _) => only_reads &= matches!(target, Target::Variable(_)),
            }
        }
    });
    (only_reads && reads.iter().all(|&buffer| is_immutable_group_buffer(buffer))).then_some(reads)
}

/// Returns whether `buffer` belongs to a block, warp or thread, and no `Mutable` is stored in it.
fn is_immutable_group_buffer(buffer: BufferId) -> bool {
    with(|recorder| {
        let changes = |entry: &Entry| {
            entry.stored.is_some_and(|it| it.mutable.is_some()) && entry.buffers.contains(&buffer)
        };
        matches!(recorder.builder.kernel.buffer(buffer).space, Space::Group { .. })
            && !recorder.arrays.iter().any(changes)
    })
}

/// Buffers that outlive a loop's iterations, and hold a copy of a loop-carried array.
pub(crate) struct Home {
    pub shape: Shape,
    /// The id of the array that reads the buffers.
    pub base: u32,
    /// The first of the consecutive buffers, one for each scalar of an element.
    first: BufferId,
}

/// Returns the address of one scalar of element `index`, in the consecutive buffers from `first` on.
fn place(first: BufferId, scalar: usize, index: Exp<usize>) -> Place {
    Place { buffer: BufferId(first.0 + scalar as u32), index: index.word(), offset: 0 }
}

impl Home {
    /// Allocates buffers for `shape` at the current point of the kernel.
    pub fn new(mut shape: Shape) -> Home {
        let (mut counts, mut count) = (Vec::new(), lit(1));
        for (_, len) in &mut shape.dimensions {
            *len = hoisted(*len).expect("a shape has only launch constants");
            count = count.saturating_mul(*len);
            counts.push(count);
        }
        let (first, scalars) =
            (allocate(shape.level, count, shape.scalars.iter().copied()), shape.scalars.clone());
        let buffers: Vec<BufferId> = (first.0..).take(scalars.len()).map(BufferId).collect();
        let load = move |i| {
            let load = |(n, &ty)| build(|builder| builder.load(ty, place(first, n, i), ir::Value::TRUE));
            scalars.iter().enumerate().map(load).map(Leaf::Scalar).collect()
        };
        let flat = (shape.dimensions[counts.len() - 1].0.make)(count, shape.run, Box::new(load));
        let mut base =
            Entry { buffers, stored: Some(Stored::of_group(first, shape.mutable)), ..flat }.register();
        // The buffers are flat. Wrap them in one level of rows for each outer dimension, innermost first.
        for (pair, &count) in shape.dimensions.windows(2).zip(&counts).rev() {
            let (whole, len) = (Slice::of(base), pair[1].1);
            let row = move |i| vec![Leaf::Array(Slice { start: i * len, len, ..whole.clone() }.array())];
            base = (pair[0].0.make)(count, None, Box::new(row)).register();
        }
        Home { shape, base: base.unwrap_or_default(), first }
    }

    /// Records a parallel copy of the array `base`, which must have this shape, into the buffers.
    pub fn fill(&self, base: u32) {
        let (dimensions, len) = (&self.shape.dimensions, Entry::of(Some(base)).len);
        let is_visible = build(|builder| builder.is_visible(len.word()));
        let len = if is_visible { len } else { hoisted(len).unwrap_or(dimensions[0].1) };
        let count = dimensions[1..].iter().fold(len, |count, &(_, len)| count * len);
        let copy = |index: Exp<usize>| {
            let (mut indices, mut outer) = (Vec::new(), index);
            for &(_, len) in dimensions[1..].iter().rev() {
                indices.push(outer.binary(Binary::Rem, len));
                outer = outer.binary(Binary::Div, len);
            }
            let mut element = vec![Leaf::Array(Some(base))];
            for ((erased, _), i) in
                dimensions.iter().zip([outer].into_iter().chain(indices.into_iter().rev()))
            {
                let [Leaf::Array(Some(id))] = element[..] else { unreachable!("it has this shape") };
                element = (erased.read)(id, i);
            }
            for (n, leaf) in element.into_iter().enumerate() {
                let Leaf::Scalar(word) = leaf else { unreachable!("it has this shape") };
                build(|builder| builder.store(place(self.first, n, index), word, ir::Value::TRUE));
            }
        };
        within(|context| context.level = self.shape.level, || par(Level::Thread, count, copy));
    }
}
