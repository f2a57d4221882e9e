//! Several `Push`es that one pass writes: the parts of a tuple that `per_block` and its kin give, and those of `unzip`.
//!
//! Each part is an ordinary `Push`, and by itself it runs the whole pass and keeps only its own elements. But where parts
//! are used [`together`], each only hands in its sink, and the pass then runs once for all of them. The results of a
//! kernel and its statements at the grid are used together, and so are the parts of one item's result.

use std::rc::Rc;

use pitchstone_codegen::ir::{self, Level};

use super::Push;
use super::once::Once;
use super::push::Sink;
use crate::capture::recorder::{at_line, context, here, line, with, within};
use crate::value::element::Element;
use crate::value::number::Exp;
use crate::value::{Leaf, from_leaves, leaves};

pub(super) type AnySink = Sink<Vec<Leaf>>;

/// A `Push` without its type.
pub struct Part {
    pub(super) len: Exp<usize>,
    pub(super) may_have_holes: bool,
    shares_pass: bool,
    pub(super) write: Box<dyn Fn(AnySink)>,
}

impl Part {
    pub(super) fn of<T: Element>(push: Push<T>) -> Part {
        Part {
            len: push.len(),
            may_have_holes: push.may_have_holes(),
            shares_pass: push.shares_pass(),
            write: Box::new(move |sink| push.run(move |i, x| sink(i, leaves(x)))),
        }
    }

    pub(super) fn typed<T: Element>(self) -> Push<T> {
        let write = move |sink: Sink<T::Exp>| (self.write)(Rc::new(move |i, x| sink(i, from_leaves(x))));
        Push::make(self.len, self.may_have_holes, write).sharing_pass(self.shares_pass)
    }
}

/// Sinks, each with the position of its part.
type Wanted = Vec<(usize, AnySink)>;

struct Pass {
    parts: usize,
    /// Takes the sink of each part that is wanted.
    write: Box<dyn Fn(Vec<Option<AnySink>>)>,
    /// Whether all that it does is to run another `Push`.
    forwards: bool,
    once: Once,
    at: ir::Location,
}

impl Pass {
    fn run(&self, wanted: Wanted) {
        let joined = |part| {
            let sinks: Vec<AnySink> =
                wanted.iter().filter(|it| it.0 == part).map(|it| it.1.clone()).collect();
            let is_wanted = !sinks.is_empty();
            is_wanted.then(|| {
                Rc::new(move |i, x: Vec<Leaf>| sinks.iter().for_each(|sink| sink(i, x.clone()))) as AnySink
            })
        };
        let run = || self.once.write((0..self.parts).map(joined).collect(), &self.write);
        within(|context| context.may_defer &= self.forwards, || at_line(self.at, run));
    }
}

/// The parts that have been used together so far, and where.
pub(crate) struct Together {
    place: (Level, u32, usize, bool),
    waiting: Vec<(Rc<Pass>, usize, AnySink)>,
}

/// Changes inside any condition, loop or trial, and after a jump that may skip the code that follows.
fn place() -> (Level, u32, usize, bool) {
    with(|recorder| (recorder.context.level, recorder.nesting, recorder.awaited.len(), recorder.grid.paused))
}

/// Runs `f`, and then each pass of which it used a part. `f` must not rely on the order of those uses.
pub(crate) fn together(f: impl FnOnce()) {
    let own = Together { place: place(), waiting: Vec::new() };
    let outer = with(|recorder| recorder.together.replace(own));
    within(
        |context| context.may_defer = true,
        || {
            f();
            while let Some((pass, wanted)) = with(|recorder| recorder.together.as_mut()?.take_newest()) {
                pass.run(wanted);
            }
        },
    );
    with(|recorder| recorder.together = outer);
}

impl Together {
    /// A pass may use the parts of an older one, which must therefore wait for it.
    fn take_newest(&mut self) -> Option<(Rc<Pass>, Wanted)> {
        let pass = self.waiting.iter().map(|it| &it.0).max_by_key(|pass| pass.once.first_inner)?.clone();
        let wanted =
            self.waiting.extract_if(.., |it| Rc::ptr_eq(&it.0, &pass)).map(|it| (it.1, it.2)).collect();
        Some((pass, wanted))
    }
}

/// The parts of one pass, from their lengths and whether they may have holes.
pub(super) fn parts(
    shapes: Vec<(Exp<usize>, bool)>,
    forwards: bool,
    write: impl Fn(Vec<Option<AnySink>>) + 'static,
) -> Vec<Part> {
    if let [(len, may_have_holes)] = shapes[..] {
        let write = Box::new(move |sink| write(vec![Some(sink)]));
        return vec![Part { len, may_have_holes, shares_pass: false, write }];
    }
    let pass = Rc::new(Pass {
        parts: shapes.len(),
        write: Box::new(write),
        forwards,
        once: Once::new(),
        at: line(),
    });
    let part = |(position, (len, may_have_holes))| {
        let pass = pass.clone();
        let write = move |sink| {
            let (here, may_defer) = (place(), context().may_defer);
            let mut wanted = Some((pass.clone(), position, sink));
            with(|recorder| {
                if let Some(group) =
                    recorder.together.as_mut().filter(|group| may_defer && group.place == here)
                {
                    group.waiting.extend(wanted.take());
                }
            });
            wanted.into_iter().for_each(|(pass, position, sink)| pass.run(vec![(position, sink)]));
        };
        Part { len, may_have_holes, shares_pass: true, write: Box::new(write) }
    };
    shapes.into_iter().enumerate().map(part).collect()
}

macro_rules! unzip {
    () => {};
    ($A:ident $a:tt) => {};
    ($($T:ident $i:tt),*) => {
        impl<$($T: Element),*> Push<($($T,)*)> {
            /// An array for each part of the tuples. One pass writes all those that a kernel returns, or uses in its
            /// statements at the grid.
            #[track_caller]
            pub fn unzip(self) -> ($(Push<$T>,)*) {
                here();
                let shapes = [$($i),*].map(|_| (self.len(), self.may_have_holes())).to_vec();
                let write = move |sinks: Vec<Option<AnySink>>| {
                    self.run(move |i, x| {
                        $(sinks[$i].iter().for_each(|sink| sink(i, leaves(x.$i)));)*
                    })
                };
                let mut parts = parts(shapes, true, write).into_iter();
                ($(parts.next().expect("there is a part for each type").typed::<$T>(),)*)
            }
        }
    };
}

for_tuples!(unzip);
