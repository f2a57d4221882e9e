//! Keeps the effects in a `Push` or a view from running twice.
//!
//! Both are recipes that run at each use. One that writes to a `Mutable` from outside itself may have only one use, and
//! not in a loop. A view must also be read by something that takes each of its elements exactly once, which is what
//! [`Pull::visited`] announces.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pitchstone_codegen::ir::{self, Level};

use super::push::Sink;
use super::{Pull, count, view};
use crate::capture::recorder::{at_line, context, fail, line, with, within};
use crate::value::Stage;
use crate::value::number::Exp;

/// What the recorder keeps for this module.
#[derive(Default)]
pub(crate) struct Effects {
    /// The oldest array that the innermost recipe has written to. A surface is older than all.
    oldest_written: Option<i64>,
    /// How many loops are open, parallel ones included.
    pub loops: u32,
    uses: u32,
}

fn older(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).min()
}

/// Notes a write to an array, or else to a surface. It is refused inside a view that was opened after the first `views`.
pub(crate) fn note_write(array: Option<u32>, views: u32) {
    if context().views > views {
        fail(
            "the closure of a view runs again each time that an element is read, so here it cannot write or use an \
             atomic; use `per_thread` or `for_each`, or give the whole `map` straight to `push`, `compute` or a \
             reduction, which all run once for each element",
        );
    }
    also_written(Some(array.map_or(-1, i64::from)));
}

fn also_written(written: Option<i64>) {
    with(|recorder| recorder.effects.oldest_written = older(recorder.effects.oldest_written, written));
}

/// Runs `f`, and gives the oldest array that it wrote to. The enclosing recipe does not learn of that.
fn watched<R>(f: impl FnOnce() -> R) -> (R, Option<i64>) {
    let outer = with(|recorder| recorder.effects.oldest_written.take());
    let result = f();
    (result, with(|recorder| std::mem::replace(&mut recorder.effects.oldest_written, outer)))
}

/// One use of a recipe.
#[derive(Clone, Copy)]
struct Use {
    number: u32,
    loops: u32,
}

impl Use {
    fn here() -> Use {
        with(|recorder| {
            recorder.effects.uses += 1;
            Use { number: recorder.effects.uses, loops: recorder.effects.loops }
        })
    }
}

/// The reading of one element, by something that reads all `len` of them once.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    index: ir::Value,
    len: ir::Value,
    reader: Use,
    /// Tells this read from the reader's others.
    number: u32,
}

/// A use that had effects.
struct Spent {
    by: u32,
    last_read: u32,
    arms: Vec<(ir::Value, usize)>,
}

/// Watches the uses of one recipe.
pub(super) struct Once {
    /// The arrays from this one on were made after it.
    pub first_inner: u32,
    loops: u32,
    at: ir::Location,
    spent: RefCell<Vec<Spent>>,
}

impl Once {
    pub fn new() -> Once {
        let loops = with(|recorder| recorder.effects.loops);
        Once { first_inner: count(), loops, at: line(), spent: RefCell::default() }
    }

    /// Runs a `Push`. What its `sinks` write is their own affair.
    pub fn write<V: 'static>(&self, sinks: Vec<Option<Sink<V>>>, write: impl FnOnce(Vec<Option<Sink<V>>>)) {
        let (by, by_sinks) = (Use::here(), Rc::new(Cell::new(None)));
        let apart = |sink: Sink<V>| -> Sink<V> {
            let by_sinks = by_sinks.clone();
            Rc::new(move |i, x| {
                let ((), written) = watched(|| sink(i, x));
                by_sinks.set(older(by_sinks.get(), written));
            })
        };
        self.run(by, by.number, || write(sinks.into_iter().map(|sink| sink.map(apart)).collect()));
        also_written(by_sinks.get());
    }

    /// Runs the closure of a view of `len` elements, for element `index`.
    pub fn read<R>(&self, index: Exp<usize>, len: Exp<usize>, f: impl FnOnce() -> R) -> R {
        match context().visit.filter(|visit| (visit.index, visit.len) == (index.word(), len.word())) {
            Some(visit) => self.run(visit.reader, visit.number, || {
                within(|context| (context.level, context.visit) = (Level::Thread, None), f)
            }),
            None => view(f),
        }
    }

    fn run<R>(&self, by: Use, read: u32, f: impl FnOnce() -> R) -> R {
        let (result, written) = watched(f);
        also_written(written);
        if written.is_none_or(|array| array >= self.first_inner.into())
            || with(|recorder| recorder.grid.paused)
        {
            return result;
        }
        let mut spent = self.spent.borrow_mut();
        let clashes = |earlier: &Spent| match earlier.by == by.number {
            true => earlier.last_read == read,
            false => with(|recorder| recorder.grid.may_follow(&earlier.arms)),
        };
        if by.loops > self.loops || spent.iter().any(clashes) {
            at_line(self.at, || {
                fail(
                    "this writes or uses an atomic, and it is used twice or in a loop, so that would happen again; store \
                     it with `compute()`, return all parts of one pass together, or make it anew for each use",
                )
            });
        }
        spent.retain(|earlier| earlier.by != by.number);
        spent.push(Spent {
            by: by.number,
            last_read: read,
            arms: with(|recorder| recorder.grid.arms().to_vec()),
        });
        result
    }
}

impl<T: Stage> Pull<T> {
    /// The same array, for a caller that reads each element exactly once. A `map` in it may then have effects.
    pub(crate) fn visited(self) -> Pull<T> {
        let (reader, len) = (Use::here(), self.len());
        Pull::make(len, self.run(), move |i| {
            let visit = Visit { index: i.word(), len: len.word(), reader, number: Use::here().number };
            within(|context| context.visit = Some(visit), || self.at(i))
        })
    }
}
