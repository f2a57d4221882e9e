//! Iterators and slices in kernels, with the sequential meaning that they have in `std`.
//!
//! An [`Iter`] exists only at capture, and describes the loops that a person would write for it. It has one
//! [`CountedLoop`] for each source, so a `chain` is two loops. Each adapter adds to the code that turns a
//! loop's index into an item: `map` adds a call, `filter` a `continue`, and `take_while` a `break`. So these
//! two record the same IR:
//!
//! ```text
//! xs.iter().filter(|x| **x > 0).map(|x| x * x).sum()
//!
//! for i in 0..xs.len() { let x = xs[i]; if !(x > 0) { continue } sum += x * x }
//! ```
//!
//! An iterator is *dense* if it is one loop in which each index yields exactly one item. On a dense iterator,
//! `zip`, `enumerate`, `skip` and similar adapters are arithmetic on the index. After a `filter` they need
//! counters. Those are [`Ambient`] variables, which every enclosing loop and `if` carries without the macro
//! having to name them.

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

/// A value that a kernel's `for` loop can iterate over: the counterpart of `IntoIterator`.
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

/// An iterator in a kernel: the counterpart of `Iterator`. It gets its methods from [`Adapters`] and
/// [`Consumers`].
pub trait Sequence: Iterate + Tracked + Sized {
    /// Calls `f` with the remaining items, and advances this iterator past those that `f` takes.
    fn __resume<R>(&mut self, f: impl FnOnce(&mut Iter<'_, Self::Item>) -> R) -> R;

    /// Returns the remaining items, without advancing this iterator.
    fn __rest(&self) -> Iter<'_, Self::Item>;
}

/// The trait that a user's `#[kernel] impl Iterator` is rewritten to implement.
pub trait OwnIterator: Iterate {
    fn next(&mut self) -> OptionExp<Self::Item>;
}

/// The staged type of an iterator with items `V`: a description of the loops that consuming it will record.
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Iter<'a, V: 'a> {
    /// The loops, in the order in which they run.
    loops: Vec<CountedLoop<'a, V>>,
    properties: Properties,
    /// A dummy array that represents this iterator in the state of an `if` or a loop. If the array differs
    /// between paths, the variable was assigned another iterator, which is refused.
    identity: Option<Pull<()>>,
    /// The elements that `chunks_exact` leaves over, if that made this iterator.
    remainder: Option<Rc<V>>,
}

/// Facts about a whole iterator, which decide how adapters are recorded and which ones are allowed.
#[derive(Clone, Copy, Default)]
struct Properties {
    /// Whether the iterator is one loop, in which each index yields exactly one item.
    is_dense: bool,
    /// Whether computing an item calls a user's closure, which may have side effects.
    has_closure: bool,
    /// Whether some adapter has a counter or a flag, so that the iterator can be neither reversed nor cloned.
    has_state: bool,
    /// Whether `take` or `zip` has cut off items of a `map`. When `std` reverses such an iterator it still
    /// computes those items, so their side effects would be missing here.
    skips_mapped_items: bool,
    /// Whether the iterator has a `flat_map`, and so nested loops.
    is_nested: bool,
    /// Whether the source is a `[T; N]`.
    is_array: bool,
    /// How many loops were open where the iterator was made.
    loop_depth: u32,
}

/// Records the code that turns a loop's index into its item.
type Step<'a, V> = Adapter<'a, ir::Value, V>;

/// Records one adapter's code for an item. Returns `None` if the code always jumps, so that what follows is
/// unreachable.
type Adapter<'a, From, To> = Rc<dyn Fn(From, &mut dyn Jumps) -> Option<Next<'a, To>> + 'a>;

/// What one index of a loop yields.
enum Next<'a, V: 'a> {
    Item(V),
    /// An inner iterator, from `flat_map`, whose loops go inside this one.
    Inner(Iter<'a, V>),
}

/// A loop over the indices `start..end`. Taking items from the iterator moves `start` or `end`.
struct CountedLoop<'a, V: 'a> {
    start: ir::Value,
    end: ir::Value,
    step: Step<'a, V>,
    end_flags: Vec<EndFlag>,
}

/// A run-time flag that an adapter such as `take_while` sets when it will yield no more items.
#[derive(Clone)]
struct EndFlag {
    has_ended: Ambient,
    /// Whether each iteration must test the flag, because it can be set without leaving this loop. Otherwise
    /// it is tested once, before the loop.
    is_polled: bool,
}

impl<V> Clone for CountedLoop<'_, V> {
    fn clone(&self) -> Self {
        CountedLoop { step: self.step.clone(), end_flags: self.end_flags.clone(), ..*self }
    }
}

/// Casts a loop index of any integer type to `usize`.
fn to_usize(index: ir::Value) -> Exp<usize> {
    Exp::new(build(|builder| builder.cast(index, Type::U64)))
}

/// Returns `index + count` or `index - count`, according to `op`, in the type of `index`.
fn offset_index(op: Binary, index: ir::Value, count: Exp<usize>) -> ir::Value {
    build(|builder| {
        let count = builder.cast(count.word(), index.ty());
        builder.binary(op, index, count)
    })
}

impl<V> CountedLoop<'_, V> {
    fn has_items(&self) -> Exp<bool> {
        Exp::new(build(|builder| builder.lt(self.start, self.end)))
    }

    /// Returns the number of indices that are left.
    fn len(&self) -> Exp<usize> {
        to_usize(self.end) - to_usize(build(|builder| builder.binary(Binary::Min, self.end, self.start)))
    }

    /// Records the item at `index`. The iterator must be dense.
    fn item(&self, index: ir::Value) -> V {
        match (self.step)(index, &mut NoJumps) {
            Some(Next::Item(item)) => item,
            _ => unreachable!("each index of a dense iterator gives an item"),
        }
    }

    /// Records the item `position` places after the start. The iterator must be dense.
    fn nth(&self, position: Exp<usize>) -> V {
        self.item(offset_index(Binary::Add, self.start, position))
    }
}

impl<'a, V: 'a> Iter<'a, V> {
    /// Returns the dense iterator that yields `item(index)` for each index in `start..end`.
    fn counting([start, end]: [ir::Value; 2], item: impl Fn(ir::Value) -> V + 'a) -> Iter<'a, V> {
        let step: Step<'a, V> = Rc::new(move |index, _| Some(Next::Item(item(index))));
        let properties = Properties {
            is_dense: true,
            loop_depth: with(|recorder| recorder.effects.loops),
            ..Properties::default()
        };
        Iter {
            loops: vec![CountedLoop { start, end, step, end_flags: Vec::new() }],
            properties,
            identity: None,
            remainder: None,
        }
    }

    /// Returns the dense iterator that yields `item(i)` for each `i` in `0..len`.
    pub(crate) fn indexed(len: Exp<usize>, item: impl Fn(Exp<usize>) -> V + 'a) -> Iter<'a, V> {
        Iter::counting([lit(0), len].map(Exp::word), move |index| item(Exp::new(index)))
    }

    /// Returns this iterator with `change` applied to its properties.
    fn with(mut self, change: impl FnOnce(&mut Properties)) -> Self {
        change(&mut self.properties);
        self
    }

    /// Returns the iterator's only loop if it is dense.
    fn dense(&self) -> Option<&CountedLoop<'a, V>> {
        self.loops.first().filter(|_| self.properties.is_dense)
    }

    /// Returns the iterator's only loop. Refuses the kernel, naming `method`, unless the iterator is dense.
    fn require_dense(&self, method: &str) -> &CountedLoop<'a, V> {
        self.dense().unwrap_or_else(|| {
            fail(format!(
                "in a kernel `{method}` needs an iterator that reaches any item by its index, so it cannot follow \
                 `filter`, `chain` or their kin; call it earlier in the chain, or write a loop"
            ))
        })
    }

    /// Returns whether computing an item may have a side effect: a panic, a write, a print or a change to a
    /// variable. If not, an adapter may skip items without computing them.
    ///
    /// For a dense iterator it records one item as a trial. For any other, it assumes that every closure has
    /// side effects.
    fn has_effects(&self) -> bool {
        let Some(counted) = self.dense().filter(|_| self.properties.has_closure) else {
            return self.properties.has_closure;
        };
        let outer = with(|recorder| std::mem::take(&mut recorder.ambient.changed_in_trial));
        let one = ir::Value::int(counted.start.ty(), 1);
        let (_, statements) =
            trial(|| counted.item(build(|builder| builder.index(counted.start, counted.end, one)).into()));
        let changed = with(|recorder| std::mem::replace(&mut recorder.ambient.changed_in_trial, outer));
        let is_effect = |op: &Op| {
            matches!(op, Op::Check { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::StoreTexel { .. })
        };
        changed || ir::any(&statements, &is_effect)
    }

    /// Adds an adapter: `f` records the code for each item, and may jump.
    fn then<U: 'a>(self, f: impl Fn(V, &mut dyn Jumps) -> Option<Next<'a, U>> + 'a) -> Iter<'a, U> {
        self.then_with_end_flag(Rc::new(f), None)
    }

    /// Adds the adapter `f`, which sets `end_flag` if it may end the iterator early. In a nested iterator,
    /// `f` applies to the items of the innermost loops.
    fn then_with_end_flag<U: 'a>(self, f: Adapter<'a, V, U>, end_flag: Option<EndFlag>) -> Iter<'a, U> {
        let is_nested = self.properties.is_nested;
        let counted = |CountedLoop { start, end, step, mut end_flags }: CountedLoop<'a, V>| {
            end_flags
                .extend(end_flag.clone().map(|it| EndFlag { is_polled: it.is_polled || is_nested, ..it }));
            let (f, end_flag) = (f.clone(), end_flag.clone());
            let step: Step<'a, U> = Rc::new(move |index, jumps| match step(index, jumps)? {
                Next::Item(item) => f(item, jumps),
                Next::Inner(inner) => {
                    Some(Next::Inner(inner.then_with_end_flag(f.clone(), end_flag.clone())))
                }
            });
            CountedLoop { start, end, step, end_flags }
        };
        Iter {
            loops: self.loops.into_iter().map(counted).collect(),
            properties: self.properties,
            identity: None,
            remainder: None,
        }
    }

    /// Returns the iterator with a shorter lifetime. `Iter` is invariant in its lifetime, so rustc cannot do
    /// this by subtyping, and each step is wrapped again.
    fn shortened<'b>(self) -> Iter<'b, V>
    where
        'a: 'b,
    {
        let counted = |CountedLoop { start, end, step, end_flags }: CountedLoop<'a, V>| {
            let step: Step<'b, V> = Rc::new(move |index, jumps| match step(index, jumps)? {
                Next::Item(item) => Some(Next::Item(item)),
                Next::Inner(inner) => Some(Next::Inner(inner.shortened())),
            });
            CountedLoop { start, end, step, end_flags }
        };
        Iter {
            loops: self.loops.into_iter().map(counted).collect(),
            properties: self.properties,
            identity: None,
            remainder: None,
        }
    }

    /// Returns a copy that shares this iterator's counters and flags.
    fn copy(&self) -> Self {
        Iter { loops: self.loops.clone(), identity: None, remainder: self.remainder.clone(), ..*self }
    }

    /// Returns the elements that `chunks_exact` leaves over. Capture fails unless this iterator came directly
    /// from `chunks_exact`.
    pub fn remainder(&self) -> V
    where
        V: Copy,
    {
        **self.remainder.as_ref().unwrap_or_else(|| fail("`remainder` must directly follow `chunks_exact`"))
    }

    /// Returns the iterator itself.
    #[allow(clippy::should_implement_trait)]
    pub fn into_iter(self) -> Self {
        self
    }

    /// Does nothing. It replaces the macro's usual `__freeze` for an iterator that is not `mut`, which cannot
    /// change, and so need not be tracked by an `if` or a loop.
    pub fn __freeze(&self) {}
}

impl<'a, V: 'a> Clone for Iter<'a, V> {
    fn clone(&self) -> Self {
        if self.properties.has_state {
            fail(
                "a kernel cannot clone an iterator that counts its items or may end early; make it a second time",
            );
        }
        self.copy()
    }
}

impl<V> Iter<'_, V> {
    /// Calls `f` on the start and the end of each loop. They are the run-time state that taking items
    /// changes.
    fn cursors(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
        for word in self.loops.iter_mut().flat_map(|counted| [&mut counted.start, &mut counted.end]) {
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
