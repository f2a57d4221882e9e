//! Multi-output passes: several `Push`es that one loop writes. They come from `unzip`, and from a `per_*`
//! closure that returns a tuple.
//!
//! Each output is an ordinary `Push`. Used alone, it runs the whole pass and keeps only its own elements.
//! Inside [`together`], using an output only queues its sink, and the pass runs once at the end with all the
//! queued sinks:
//!
//! ```text
//! let (a, b) = pairs.unzip();
//! together(|| { a.write_to(x); b.write_to(y); })     // one loop stores to both x and y
//! ```
//!
//! A kernel's results and its grid-level statements are recorded inside one `together`, and so are the parts
//! of one item's result.

use std::rc::Rc;

use pitchstone_codegen::ir::{self, Level};

use super::Push;
use super::effects::RunOnce;
use super::push::Sink;
use crate::capture::recorder::{at_line, context, here, line, with, within};
use crate::value::element::Element;
use crate::value::number::Exp;
use crate::value::{Leaf, from_leaves, leaves};

/// A sink that takes a type-erased element.
pub(super) type AnySink = Sink<Vec<Leaf>>;

/// A type-erased `Push`.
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

/// The sinks of the outputs that are in use, each with its output's position in the pass.
type Wanted = Vec<(usize, AnySink)>;

/// A loop that writes several outputs.
struct Pass {
    /// The number of outputs.
    parts: usize,
    /// Records the loop, given a sink for each output that is in use.
    write: Box<dyn Fn(Vec<Option<AnySink>>)>,
    /// Whether the pass only runs another `Push`, as `unzip` does. That `Push` may then be queued in its
    /// turn.
    forwards: bool,
    once: RunOnce,
    at: ir::Location,
}

impl Pass {
    /// Records the pass once. An output with several sinks hands each element to all of them.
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

/// The state of the innermost [`together`].
pub(crate) struct Together {
    /// Where it started. An output can be queued only from the same point, since its write must not move out
    /// of a condition or a loop.
    start: ControlPoint,
    waiting: Vec<QueuedUse>,
}

/// A use of one output, which waits for its pass to run.
struct QueuedUse {
    pass: Rc<Pass>,
    position: usize,
    sink: AnySink,
}

/// A position in the control flow. It differs inside any condition, loop or trial, and after a jump that may
/// skip the code that follows.
#[derive(PartialEq)]
struct ControlPoint {
    level: Level,
    nesting: u32,
    pending_jumps: usize,
    is_trial: bool,
}

impl ControlPoint {
    fn here() -> ControlPoint {
        with(|recorder| ControlPoint {
            level: recorder.context.level,
            nesting: recorder.nesting,
            pending_jumps: recorder.awaited.len(),
            is_trial: recorder.grid.paused,
        })
    }
}

/// Runs `f` with uses of multi-output passes queued, and then records each of those passes once. `f` must not
/// depend on the order in which its uses run.
pub(crate) fn together(f: impl FnOnce()) {
    let own = Together { start: ControlPoint::here(), waiting: Vec::new() };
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
    /// Removes the most recently made pass from the queue, and returns it with its sinks. The newest goes
    /// first because running it may queue more outputs of an older pass.
    fn take_newest(&mut self) -> Option<(Rc<Pass>, Wanted)> {
        let pass = self.waiting.iter().map(|it| &it.pass).max_by_key(|pass| pass.once.first_inner)?.clone();
        let wanted = self
            .waiting
            .extract_if(.., |it| Rc::ptr_eq(&it.pass, &pass))
            .map(|it| (it.position, it.sink))
            .collect();
        Some((pass, wanted))
    }
}

/// Makes a pass from the function `write`, and returns its outputs. `shapes` has each output's length, and
/// whether it may leave elements unwritten. For `forwards`, see [`Pass::forwards`].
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
        once: RunOnce::new(),
        at: line(),
    });
    let part = |(position, (len, may_have_holes))| {
        let pass = pass.clone();
        let write = move |sink| {
            let (here, may_defer) = (ControlPoint::here(), context().may_defer);
            let mut wanted = Some(QueuedUse { pass: pass.clone(), position, sink });
            with(|recorder| {
                if let Some(group) =
                    recorder.together.as_mut().filter(|group| may_defer && group.start == here)
                {
                    group.waiting.extend(wanted.take());
                }
            });
            wanted
                .into_iter()
                .for_each(|QueuedUse { pass, position, sink }| pass.run(vec![(position, sink)]));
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
            /// Splits a `Push` of tuples into a tuple of `Push`es.
            ///
            /// One pass writes all the parts that a kernel returns or uses in grid-level statements. Parts
            /// that are stored one by one each run the pass again.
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
