//! Memory that outlives a loop's iteration, for the arrays that the iteration makes and hands to the next.
//!
//! The recorder does not know the types of the arrays in a loop's state, so this works on the parts of their elements.

use std::any::TypeId;
use std::marker::PhantomData;

use pitchstone_codegen::ir::{self, AccessKind, Binary, BufferId, Level, Place, Space, Target, Type};

use super::room::{allocate, capacity};
use super::storage::Stored;
use super::{Entry, Pull, Slice, hoisted};
use crate::capture::recorder::{Context, build, context, trial, with, within};
use crate::control::par;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Stage, from_leaves, leaves};

type Reader = Box<dyn Fn(Exp<usize>) -> Vec<Leaf>>;

/// How to read and to make a `Pull` of some element type.
#[derive(Clone, Copy)]
pub(super) struct Untyped {
    element: TypeId,
    read: fn(u32, Exp<usize>) -> Vec<Leaf>,
    make: fn(Exp<usize>, Option<usize>, Reader) -> Entry,
}

impl Untyped {
    pub fn of<T: Stage>() -> Untyped {
        Untyped {
            element: TypeId::of::<T>(),
            read: |id, i| leaves(Pull::<T>(Some(id), PhantomData).at(i)),
            make: |len, run, read| Pull::<T>::entry_for(len, run, move |i| from_leaves(read(i))),
        }
    }
}

/// What it takes to hold a copy of an array.
#[derive(Clone)]
pub(crate) struct Shape {
    level: Level,
    /// The array itself, with its capacity; then its rows and theirs, with their lengths. All are launch constants.
    dimensions: Vec<(Untyped, Exp<usize>)>,
    scalars: Vec<Type>,
    /// Where it was made, if it is a `Mutable`.
    mutable: Option<Context>,
    run: Option<usize>,
    /// The buffers that copying it reads.
    reads: Vec<BufferId>,
}

impl Shape {
    /// The shape of a base, unless a copy could differ from it. So it must be stored for a block, warp or thread, or be a
    /// view that only reads such arrays, cannot panic, and sees no `Mutable`.
    pub fn of(base: u32) -> Option<Shape> {
        let entry = Entry::of(Some(base));
        let (untyped, level, run) = (entry.untyped?, context().level, entry.run);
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
            dimensions: vec![(untyped, hoisted(capacity)?)],
            scalars: buffers.iter().map(|buffer| buffer.layout.fields[0].ty).collect(),
            mutable: stored.mutable,
            run,
            reads: entry.buffers,
        })
    }

    fn of_view(base: u32) -> Option<Shape> {
        let level = Some(context().level).filter(|&level| level < Level::Grid)?;
        // Its elements exist only below its length, so the copy must know that.
        let len = Entry::of(Some(base)).len;
        (build(|builder| builder.is_visible(len.word())) || hoisted(len).is_some()).then_some(())?;
        let (mut dimensions, mut run) = (Vec::new(), None);
        let (element, statements) = trial(|| {
            let mut element = vec![Leaf::Array(Some(base))];
            while let [Leaf::Array(Some(id))] = element[..] {
                let entry = Entry::of(Some(id));
                let (untyped, [zero, one]) = (entry.untyped?, [0, 1].map(ir::Value::u64));
                let index = build(|builder| builder.index(zero, entry.len.word(), one));
                dimensions.push((untyped, entry.len));
                (element, run) = ((untyped.read)(id, Exp::new(index.into())), entry.run);
            }
            Some(element)
        });
        let scalar = |leaf| if let Leaf::Scalar(word) = leaf { Some(word.ty()) } else { None };
        let scalars: Vec<Type> = element?.into_iter().map(scalar).collect::<Option<_>>()?;

        let (mut reads, mut is_plain) = (Vec::new(), true);
        ir::walk(&statements, &mut |stmt| {
            for access in stmt.op.effects().accesses {
                match (access.target, access.kind) {
                    (Target::Memory(place), AccessKind::Read) => reads.push(place.buffer),
                    (target, _) => is_plain &= matches!(target, Target::Variable(_)),
                }
            }
        });
        if !is_plain || !reads.iter().all(|&buffer| is_settled(buffer)) {
            return None;
        }
        for (_, len) in &mut dimensions[1..] {
            *len = hoisted(*len)?;
        }
        let size = scalars.iter().map(|ty| ty.size() as usize).sum();
        dimensions[0].1 = capacity(dimensions[0].1, size, "compute");
        Some(Shape { level, dimensions, scalars, mutable: None, run, reads })
    }

    /// Whether memory for one serves the other.
    pub fn matches(&self, other: &Shape) -> bool {
        let key = |shape: &Shape| {
            let dimensions = shape.dimensions.iter().map(|(untyped, len)| (untyped.element, len.word()));
            (shape.level, dimensions.collect::<Vec<_>>(), shape.mutable.is_some())
        };
        key(self) == key(other)
    }

    pub fn is_mutable(&self) -> bool {
        self.mutable.is_some()
    }

    pub fn reads(&self, home: &Home) -> bool {
        self.reads
            .iter()
            .any(|buffer| (home.first.0..home.first.0 + home.shape.scalars.len() as u32).contains(&buffer.0))
    }
}

/// Whether a buffer belongs to a block, warp or thread, and is not a `Mutable`'s.
fn is_settled(buffer: BufferId) -> bool {
    with(|recorder| {
        let changes = |entry: &Entry| {
            entry.stored.is_some_and(|it| it.mutable.is_some()) && entry.buffers.contains(&buffer)
        };
        matches!(recorder.builder.kernel.buffer(buffer).space, Space::Group { .. })
            && !recorder.arrays.iter().any(changes)
    })
}

/// Memory of some shape, and the base that reads it.
pub(crate) struct Home {
    pub shape: Shape,
    pub base: u32,
    first: BufferId,
}

fn place(first: BufferId, scalar: usize, index: Exp<usize>) -> Place {
    Place { buffer: BufferId(first.0 + scalar as u32), index: index.word(), offset: 0 }
}

impl Home {
    /// Starts its life here.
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
        for (pair, &count) in shape.dimensions.windows(2).zip(&counts).rev() {
            let (whole, len) = (Slice::of(base), pair[1].1);
            let row = move |i| vec![Leaf::Array(Slice { start: i * len, len, ..whole.clone() }.array())];
            base = (pair[0].0.make)(count, None, Box::new(row)).register();
        }
        Home { shape, base: base.unwrap_or_default(), first }
    }

    /// Copies a base of its shape into it.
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
            for ((untyped, _), i) in
                dimensions.iter().zip([outer].into_iter().chain(indices.into_iter().rev()))
            {
                let [Leaf::Array(Some(id))] = element[..] else { unreachable!("it has this shape") };
                element = (untyped.read)(id, i);
            }
            for (n, leaf) in element.into_iter().enumerate() {
                let Leaf::Scalar(word) = leaf else { unreachable!("it has this shape") };
                build(|builder| builder.store(place(self.first, n, index), word, ir::Value::TRUE));
            }
        };
        within(|context| context.level = self.shape.level, || par(Level::Thread, count, copy));
    }
}
