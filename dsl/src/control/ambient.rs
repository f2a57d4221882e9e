//! Ambient variables: state that control flow carries although the macro cannot name it.
//!
//! The macro passes each `if` and loop the locals that its source mentions. That is not enough for
//! `xs.iter().for_each(|x| total += x)`, where the loop is in the library and `total` belongs to the caller.
//! So for the duration of that call, `total` is registered with the recorder as an [`Ambient`] variable, and
//! every `if` or loop that starts meanwhile adds it to its state. The counter of `filter(..).enumerate()` and
//! an array behind a `&mut [T]` are ambient variables too.
//!
//! Code that does not run exactly once and in program order is *sealed*: the closure of a view, the body of a
//! parallel loop, or predicated code. It may read the ambient variables from outside it, but may not change
//! them.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use crate::capture::recorder::{context, fail, with, within};
use crate::value::{Leaf, Parts, from_leaves, leaves};

/// The current value of an ambient variable.
pub(crate) struct Variable {
    parts: RefCell<Vec<Leaf>>,
    /// How many sealed regions were open when the variable was created.
    seals: u32,
}

/// The recorder's table of ambient variables.
#[derive(Default)]
pub(crate) struct AmbientRegistry {
    variables: Vec<Weak<Variable>>,
    /// Whether a dry run (`recorder::trial`) has tried to change an ambient variable from outside it.
    pub changed_in_trial: bool,
}

/// A handle to an ambient variable. Control flow carries the variable for as long as any clone of the handle
/// lives.
#[derive(Clone)]
pub(crate) struct Ambient(Rc<Variable>);

/// A handle that does not keep its variable alive.
#[derive(Clone)]
pub(crate) struct WeakAmbient(Weak<Variable>);

/// Runs `f` as a sealed region, in which the ambient variables that already exist cannot change.
pub(crate) fn sealed<R>(f: impl FnOnce() -> R) -> R {
    within(|context| context.seals += 1, f)
}

/// Refuses the kernel for changing a variable from a sealed region. In a dry run, only notes the attempt.
pub(crate) fn refuse_change() {
    if !with(|recorder| recorder.grid.paused) {
        fail(
            "this changes a variable from outside its closure, but the closure runs in many threads, or after the \
             statement that it is written in; return the value, use `fold` or `reduce`, write to a `Mutable`, or give \
             the closure to an iterator that the same statement consumes",
        );
    }
    with(|recorder| recorder.ambient.changed_in_trial = true);
}

impl Ambient {
    pub fn new(value: impl Parts) -> Ambient {
        Ambient::of_parts(leaves(value))
    }

    pub fn of_parts(parts: Vec<Leaf>) -> Ambient {
        let variable = Rc::new(Variable { parts: RefCell::new(parts), seals: context().seals });
        with(|recorder| recorder.ambient.variables.push(Rc::downgrade(&variable)));
        Ambient(variable)
    }

    pub fn parts(&self) -> Vec<Leaf> {
        self.0.parts.borrow().clone()
    }

    pub fn get<V: Parts>(&self) -> V {
        from_leaves(self.parts())
    }

    /// Returns whether a sealed region lies between the variable's creation and the current point.
    pub fn is_sealed(&self) -> bool {
        self.0.seals != context().seals
    }

    pub fn set_parts(&self, parts: Vec<Leaf>) {
        if self.is_sealed() { refuse_change() } else { *self.0.parts.borrow_mut() = parts }
    }

    pub fn set(&self, value: impl Parts) {
        self.set_parts(leaves(value));
    }

    pub fn downgrade(&self) -> WeakAmbient {
        WeakAmbient(Rc::downgrade(&self.0))
    }
}

impl WeakAmbient {
    pub fn upgrade(&self) -> Option<Ambient> {
        self.0.upgrade().map(Ambient)
    }
}

/// The ambient variables that one `if`, loop or join carries.
#[derive(Clone, Default)]
pub(super) struct Ambients(Vec<Rc<Variable>>);

impl Ambients {
    /// Returns the live ambient variables that may change at the current point.
    pub fn here() -> Ambients {
        with(|recorder| {
            let (all, seals) = (&mut recorder.ambient.variables, recorder.context.seals);
            all.retain(|variable| variable.strong_count() > 0);
            Ambients(
                all.iter().filter_map(Weak::upgrade).filter(|variable| variable.seals == seals).collect(),
            )
        })
    }

    pub fn visit(&self, f: &mut dyn FnMut(&mut Leaf)) {
        self.0.iter().for_each(|variable| variable.parts.borrow_mut().iter_mut().for_each(&mut *f));
    }
}
