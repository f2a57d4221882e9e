//! The check that the side effects of a `Push` or a view run only once.
//!
//! Both are *lazy*: the closure is recorded again at each use. If the closure writes to a `Mutable` that was
//! made outside it, a second use would repeat the write:
//!
//! ```text
//! let tickets = xs.map(|_| counter.atomic_add(0, 1));
//! tickets.push().chain(tickets.push())     // refused: each atomic would run twice
//! ```
//!
//! So a lazy array with side effects may have only one use on any path, and that use may not be inside a loop
//! that the array was made outside. A view must also be read by a consumer that reads each element exactly
//! once. Such a consumer says so by calling [`Pull::visited`].
//!
//! Array ids increase, so a closure wrote to an array from outside itself exactly if the smallest id that it
//! wrote to is below the first id that was allocated after the closure was made.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pitchstone_codegen::ir::{self, Level};

use super::push::Sink;
use super::{Pull, count, view};
use crate::capture::recorder::{at_line, context, fail, line, with, within};
use crate::value::Stage;
use crate::value::number::Exp;

/// The recorder's state for tracking side effects.
#[derive(Default)]
pub(crate) struct Effects {
    /// The smallest id of an array that the innermost running closure has written to. A surface counts as -1.
    oldest_written: Option<i64>,
    /// How many loops are open, parallel ones included.
    pub loops: u32,
    /// A counter that numbers uses and reads.
    uses: u32,
}

/// Returns the smaller of two optional array ids.
fn older(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).min()
}

/// Notes a write to `array`, or to a surface if that is `None`.
///
/// `views` is how many view closures were open when the target was made. If more are open now, the write is a
/// side effect of a view, and the kernel is refused.
pub(crate) fn note_write(array: Option<u32>, views: u32) {
    if context().views > views {
        fail(
            "the closure of a view runs again each time that an element is read, so here it cannot write or use an \
             atomic; use `per_thread` or `for_each`, or give the whole `map` straight to `push`, `compute` or a \
             reduction, which all run once for each element",
        );
    }
    propagate_write(Some(array.map_or(-1, i64::from)));
}

/// Counts `written` as written by the innermost running closure.
fn propagate_write(written: Option<i64>) {
    with(|recorder| recorder.effects.oldest_written = older(recorder.effects.oldest_written, written));
}

/// Runs `f`, and returns its result and the smallest id of an array that it wrote to. The writes are hidden
/// from the enclosing closure until the caller passes them to [`propagate_write`].
fn track_writes<R>(f: impl FnOnce() -> R) -> (R, Option<i64>) {
    let outer = with(|recorder| recorder.effects.oldest_written.take());
    let result = f();
    (result, with(|recorder| std::mem::replace(&mut recorder.effects.oldest_written, outer)))
}

/// One use of a lazy array.
#[derive(Clone, Copy)]
struct UseSite {
    number: u32,
    /// How many loops were open at the use.
    loops: u32,
}

impl UseSite {
    fn here() -> UseSite {
        with(|recorder| {
            recorder.effects.uses += 1;
            UseSite { number: recorder.effects.uses, loops: recorder.effects.loops }
        })
    }
}

/// A read of element `index` by a consumer that reads each of `len` elements exactly once.
#[derive(Clone, Copy)]
pub(crate) struct Visit {
    index: ir::Value,
    len: ir::Value,
    reader: UseSite,
    /// Distinguishes this read from the consumer's other reads.
    number: u32,
}

/// An earlier use of a lazy array that had side effects.
struct EffectfulUse {
    /// The number of the [`UseSite`].
    by: u32,
    /// The number of that use's latest [`Visit`].
    last_read: u32,
    /// The `if` arms that enclosed the use.
    arms: Vec<(ir::Value, usize)>,
}

/// Tracks the uses of one lazy array, and refuses the kernel if its side effects would run twice.
pub(super) struct RunOnce {
    /// The first id that was allocated after the lazy array was made. Writes to arrays from this id on are
    /// local to one run of the closure, so they are not side effects.
    pub first_inner: u32,
    /// How many loops were open when the lazy array was made.
    loops: u32,
    at: ir::Location,
    effectful: RefCell<Vec<EffectfulUse>>,
}

impl RunOnce {
    pub fn new() -> RunOnce {
        let loops = with(|recorder| recorder.effects.loops);
        RunOnce { first_inner: count(), loops, at: line(), effectful: RefCell::default() }
    }

    /// Records one use of a `Push`, by calling `write` with `sinks`. Whatever the sinks write counts as an
    /// effect of the consumer, and not of the `Push`.
    pub fn write<V: 'static>(&self, sinks: Vec<Option<Sink<V>>>, write: impl FnOnce(Vec<Option<Sink<V>>>)) {
        let (by, by_sinks) = (UseSite::here(), Rc::new(Cell::new(None)));
        let tracked = |sink: Sink<V>| -> Sink<V> {
            let by_sinks = by_sinks.clone();
            Rc::new(move |i, x| {
                let ((), written) = track_writes(|| sink(i, x));
                by_sinks.set(older(by_sinks.get(), written));
            })
        };
        self.run(by, by.number, || write(sinks.into_iter().map(|sink| sink.map(tracked)).collect()));
        propagate_write(by_sinks.get());
    }

    /// Records the closure `f` of a view of `len` elements, for element `index`. `f` may have side effects
    /// only if this read is the current [`Visit`].
    pub fn read<R>(&self, index: Exp<usize>, len: Exp<usize>, f: impl FnOnce() -> R) -> R {
        match context().visit.filter(|visit| (visit.index, visit.len) == (index.word(), len.word())) {
            Some(visit) => self.run(visit.reader, visit.number, || {
                within(|context| (context.level, context.visit) = (Level::Thread, None), f)
            }),
            None => view(f),
        }
    }

    /// Records `f` for the use `by`. Refuses the kernel if `f` has side effects and may run more than once.
    fn run<R>(&self, by: UseSite, read: u32, f: impl FnOnce() -> R) -> R {
        let (result, written) = track_writes(f);
        propagate_write(written);
        if written.is_none_or(|array| array >= self.first_inner.into())
            || with(|recorder| recorder.grid.paused)
        {
            return result;
        }
        let mut effectful = self.effectful.borrow_mut();
        let repeats = |earlier: &EffectfulUse| match earlier.by == by.number {
            true => earlier.last_read == read,
            false => with(|recorder| recorder.grid.may_follow(&earlier.arms)),
        };
        if by.loops > self.loops || effectful.iter().any(repeats) {
            at_line(self.at, || {
                fail(
                    "this writes or uses an atomic, and it is used twice or in a loop, so that would happen again; store \
                     it with `compute()`, return all parts of one pass together, or make it anew for each use",
                )
            });
        }
        effectful.retain(|earlier| earlier.by != by.number);
        effectful.push(EffectfulUse {
            by: by.number,
            last_read: read,
            arms: with(|recorder| recorder.grid.arms().to_vec()),
        });
        result
    }
}

impl<T: Stage> Pull<T> {
    /// Returns this array, marked for a consumer that promises to read each element exactly once. The closure
    /// of a `map` or `from_fn` in it may then have side effects.
    pub(crate) fn visited(self) -> Pull<T> {
        let (reader, len) = (UseSite::here(), self.len());
        Pull::make(len, self.run_len(), move |i| {
            let visit = Visit { index: i.word(), len: len.word(), reader, number: UseSite::here().number };
            within(|context| context.visit = Some(visit), || self.at(i))
        })
    }
}
