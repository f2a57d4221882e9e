//! Iterators and slices, with `std`'s sequential meaning.
//!
//! An [`Iter`] describes the loops that a person would write for it. It has one [`Leg`] for each counted loop, so a `chain`
//! is two loops. Each adapter adds to the code that gets from a loop's index to its item: `map` adds a call, `filter` a
//! `continue`, and `take_while` a `break`. So
//!
//! ```text
//! xs.iter().filter(|x| **x > 0).map(|x| x * x).sum()
//! ```
//!
//! records what `for i in 0..xs.len() { let x = xs[i]; if !(x > 0) { continue } sum += x * x }` does.
//!
//! While each index gives exactly one item, the iterator is *dense*, and `zip`, `enumerate`, `skip` and their kin are
//! arithmetic on indices. After a `filter` they need counters, which are ambient variables.

mod adapters;
mod consumers;
mod cursor;
mod driver;
mod lookup;
mod mutable_slices;
mod ranges;
mod slices;
mod sources;
mod totals;

use std::rc::Rc;

pub use adapters::Adapters;
pub use consumers::Consumers;
pub use driver::For;
use driver::{Jumps, NoJumps};
pub use lookup::array_from;
pub use mutable_slices::{ArrayMethods, AsMutSlice, SliceMutExp};
use pitchstone_codegen::ir::{self, Binary, Op, Type};
pub use ranges::{Bounds, RangeFull, range, range_from, range_inclusive, range_to, range_to_inclusive};
pub use slices::{AsSlice, SliceExp, SliceMethods};
pub use sources::{cells, empty, from_fn, numbered, once, repeat, repeat_with, stepped_by, successors};
pub use totals::{Product, Sum};

use crate::array::Pull;
use crate::capture::recorder::{build, fail, trial, with};
use crate::capture::staging::Tracked;
use crate::control::Ambient;
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, lit};
use crate::value::{Leaf, Leaves, Parts, leaves};

/// What `for` can run over, as `IntoIterator` is on the host.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot iterate over `{Self}`",
    note = "it iterates over ranges of integers, arrays, slices, `Pull`s, `Mutable`s and `Option`s, and their iterators",
    note = "to change the elements, write `for x in array.iter_mut()` or `for x in &mut array`"
)]
pub trait Iterate {
    type Item;

    fn __iter<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a;
}

/// What has the methods of an `Iterator`.
pub trait Sequence: Iterate + Tracked + Sized {
    /// Lets `f` take items, and keeps the rest.
    fn __resume<R>(&mut self, f: impl FnOnce(&mut Iter<'_, Self::Item>) -> R) -> R;

    /// The items that are left, without taking them.
    fn __rest(&self) -> Iter<'_, Self::Item>;
}

/// What `#[kernel] impl Iterator` implements.
pub trait OwnIterator: Iterate {
    fn next(&mut self) -> OptionExp<Self::Item>;
}

/// What a kernel's iterator is at capture.
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Iter<'a, V: 'a> {
    legs: Vec<Leg<'a, V>>,
    traits: Traits,
    /// An array that stands for it in the state of a loop or an `if`, to show if it is replaced there.
    identity: Option<Pull<()>>,
    /// What `chunks_exact` leaves out.
    remainder: Option<Rc<V>>,
}

/// What is known about an iterator as a whole.
#[derive(Clone, Copy, Default)]
struct Traits {
    /// It has one leg, and each index of that gives one item.
    is_dense: bool,
    /// It calls a closure of the user's.
    has_closure: bool,
    /// It has counters or flags, so it runs only forwards, and only once.
    has_state: bool,
    /// It leaves out items of a closure's that `std` would compute if it ran backwards.
    hides_items: bool,
    /// It has a `flat_map`.
    is_nested: bool,
    /// Its source is a `[T; N]`.
    is_array: bool,
    /// How many loops were open where it was made.
    loops: u32,
}

/// Gets from an index to what it gives. `None` means that control never gets that far.
type Step<'a, V> = Stage<'a, ir::Value, V>;

/// What one adapter makes of an item.
type Stage<'a, From, To> = Rc<dyn Fn(From, &mut dyn Jumps) -> Option<Next<'a, To>> + 'a>;

enum Next<'a, V: 'a> {
    Item(V),
    /// The items of an inner loop.
    Inner(Iter<'a, V>),
}

/// One counted loop.
struct Leg<'a, V: 'a> {
    start: ir::Value,
    end: ir::Value,
    step: Step<'a, V>,
    endings: Vec<Ending>,
}

/// A flag that is set once an adapter gives no more items.
#[derive(Clone)]
struct Ending {
    has_ended: Ambient,
    /// Whether it may be set without leaving this loop, so that each iteration must test it.
    is_polled: bool,
}

impl<V> Clone for Leg<'_, V> {
    fn clone(&self) -> Self {
        Leg { step: self.step.clone(), endings: self.endings.clone(), ..*self }
    }
}

fn widened(index: ir::Value) -> Exp<usize> {
    Exp::new(build(|builder| builder.cast(index, Type::U64)))
}

/// `index + count` or `index - count`, in the index's type.
fn moved(op: Binary, index: ir::Value, count: Exp<usize>) -> ir::Value {
    build(|builder| {
        let count = builder.cast(count.word(), index.ty());
        builder.binary(op, index, count)
    })
}

impl<V> Leg<'_, V> {
    fn is_open(&self) -> Exp<bool> {
        Exp::new(build(|builder| builder.lt(self.start, self.end)))
    }

    /// How many indices it has.
    fn len(&self) -> Exp<usize> {
        widened(self.end) - widened(build(|builder| builder.binary(Binary::Min, self.end, self.start)))
    }

    /// The item at an index of a dense iterator.
    fn item(&self, index: ir::Value) -> V {
        match (self.step)(index, &mut NoJumps) {
            Some(Next::Item(item)) => item,
            _ => unreachable!("each index of a dense iterator gives an item"),
        }
    }

    fn nth(&self, position: Exp<usize>) -> V {
        self.item(moved(Binary::Add, self.start, position))
    }
}

impl<'a, V: 'a> Iter<'a, V> {
    /// The dense iterator whose index goes from `start` to just before `end`.
    fn counting([start, end]: [ir::Value; 2], item: impl Fn(ir::Value) -> V + 'a) -> Iter<'a, V> {
        let step: Step<'a, V> = Rc::new(move |index, _| Some(Next::Item(item(index))));
        let traits =
            Traits { is_dense: true, loops: with(|recorder| recorder.effects.loops), ..Traits::default() };
        Iter {
            legs: vec![Leg { start, end, step, endings: Vec::new() }],
            traits,
            identity: None,
            remainder: None,
        }
    }

    pub(crate) fn indexed(len: Exp<usize>, item: impl Fn(Exp<usize>) -> V + 'a) -> Iter<'a, V> {
        Iter::counting([lit(0), len].map(Exp::word), move |index| item(Exp::new(index)))
    }

    /// The same items, with other traits.
    fn with(mut self, change: impl FnOnce(&mut Traits)) -> Self {
        change(&mut self.traits);
        self
    }

    fn dense(&self) -> Option<&Leg<'a, V>> {
        self.legs.first().filter(|_| self.traits.is_dense)
    }

    /// Its only leg. It refuses the kernel unless the iterator is dense, as `std` does unless it has an exact size.
    fn exact(&self, method: &str) -> &Leg<'a, V> {
        self.dense().unwrap_or_else(|| {
            fail(format!(
                "in a kernel `{method}` needs an iterator that reaches any item by its index, so it cannot follow \
                 `filter`, `chain` or their kin; call it earlier in the chain, or write a loop"
            ))
        })
    }

    /// Whether leaving out an item of a dense iterator could show: computing one may panic, write, print or change a
    /// variable.
    fn has_effects(&self) -> bool {
        let Some(leg) = self.dense().filter(|_| self.traits.has_closure) else {
            return self.traits.has_closure;
        };
        let outer = with(|recorder| std::mem::take(&mut recorder.ambient.changed_in_trial));
        let one = ir::Value::int(leg.start.ty(), 1);
        let (_, statements) =
            trial(|| leg.item(build(|builder| builder.index(leg.start, leg.end, one)).into()));
        let changed = with(|recorder| std::mem::replace(&mut recorder.ambient.changed_in_trial, outer));
        let acts = |op: &Op| {
            matches!(op, Op::Check { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::StoreTexel { .. })
        };
        changed || ir::any(&statements, &acts)
    }

    /// Passes each item through `f`, which may jump.
    fn then<U: 'a>(self, f: impl Fn(V, &mut dyn Jumps) -> Option<Next<'a, U>> + 'a) -> Iter<'a, U> {
        self.passed_to(Rc::new(f), None)
    }

    /// [`Iter::then`], for an adapter that may end early.
    fn passed_to<U: 'a>(self, f: Stage<'a, V, U>, ending: Option<Ending>) -> Iter<'a, U> {
        let is_nested = self.traits.is_nested;
        let leg = |Leg { start, end, step, mut endings }: Leg<'a, V>| {
            endings.extend(ending.clone().map(|it| Ending { is_polled: it.is_polled || is_nested, ..it }));
            let (f, ending) = (f.clone(), ending.clone());
            let step: Step<'a, U> = Rc::new(move |index, jumps| match step(index, jumps)? {
                Next::Item(item) => f(item, jumps),
                Next::Inner(inner) => Some(Next::Inner(inner.passed_to(f.clone(), ending.clone()))),
            });
            Leg { start, end, step, endings }
        };
        Iter {
            legs: self.legs.into_iter().map(leg).collect(),
            traits: self.traits,
            identity: None,
            remainder: None,
        }
    }

    /// The same, for a shorter time. Its steps give iterators, so rustc does not see that this is sound by itself.
    fn shortened<'b>(self) -> Iter<'b, V>
    where
        'a: 'b,
    {
        let leg = |Leg { start, end, step, endings }: Leg<'a, V>| {
            let step: Step<'b, V> = Rc::new(move |index, jumps| match step(index, jumps)? {
                Next::Item(item) => Some(Next::Item(item)),
                Next::Inner(inner) => Some(Next::Inner(inner.shortened())),
            });
            Leg { start, end, step, endings }
        };
        Iter {
            legs: self.legs.into_iter().map(leg).collect(),
            traits: self.traits,
            identity: None,
            remainder: None,
        }
    }

    fn copy(&self) -> Self {
        Iter { legs: self.legs.clone(), identity: None, remainder: self.remainder.clone(), ..*self }
    }

    /// The elements that `chunks_exact` leaves out.
    pub fn remainder(&self) -> V
    where
        V: Copy,
    {
        **self.remainder.as_ref().unwrap_or_else(|| fail("`remainder` must directly follow `chunks_exact`"))
    }

    /// Itself, as every iterator's `into_iter` gives.
    #[allow(clippy::should_implement_trait)]
    pub fn into_iter(self) -> Self {
        self
    }

    /// An iterator that is not `mut` cannot change, so no `if` or loop need hold it.
    pub fn __freeze(&self) {}
}

impl<'a, V: 'a> Clone for Iter<'a, V> {
    fn clone(&self) -> Self {
        if self.traits.has_state {
            fail(
                "a kernel cannot clone an iterator that counts its items or may end early; make it a second time",
            );
        }
        self.copy()
    }
}

impl<V> Iter<'_, V> {
    /// Visits where each leg starts and ends, which is what taking items changes.
    fn cursors(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        for word in self.legs.iter_mut().flat_map(|leg| [&mut leg.start, &mut leg.end]) {
            let mut leaf = Leaf::Scalar(*word);
            f(&mut leaf);
            if let Leaf::Scalar(changed) = leaf {
                *word = changed;
            }
        }
    }
}

impl<V> Leaves for Iter<'_, V> {
    fn visit(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        let own = *self.identity.get_or_insert_with(|| Pull::once(()));
        let mut given = own;
        given.__leaves(f);
        if leaves(given) != leaves(own) {
            fail(
                "a kernel cannot assign to an iterator inside an `if` or a loop; keep an index or a slice instead",
            );
        }
        self.cursors(f);
    }
}

#[diagnostic::do_not_recommend]
impl<V> Tracked for Iter<'_, V> {}

#[diagnostic::do_not_recommend]
impl<'i, V> Iterate for Iter<'i, V> {
    type Item = V;

    fn __iter<'a>(self) -> Iter<'a, V>
    where
        Self: 'a,
    {
        self.shortened()
    }
}

impl<'a, V: 'a> Sequence for Iter<'a, V> {
    fn __resume<R>(&mut self, f: impl FnOnce(&mut Iter<'_, V>) -> R) -> R {
        f(self)
    }

    fn __rest(&self) -> Iter<'_, V> {
        self.copy().shortened()
    }
}
