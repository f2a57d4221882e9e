//! What `for` can run over.

use pitchstone_codegen::ir::{self, Binary};

use super::{Loop, State};
use crate::array::Pull;
use crate::capture::recorder::{check_shape, here};
use crate::capture::staging::Get;
use crate::value::number::{Exp, Int, Prim, cast, lit};
use crate::value::{Stage, Value, select};

/// A sequence that a loop index counts through.
///
/// `item` checks no bounds, so its [`Index`] must be one that the sequence's own range gave.
#[diagnostic::on_unimplemented(
    message = "a kernel's `for` cannot run over `{Self}`",
    note = "it runs over a range of integers (with `rev` and `step_by`), a `Pull`, or an array by value",
    note = "write `for x in array` for `array.iter()`; `Pull::from(array)` has `enumerate`, `zip` and `map`"
)]
pub trait Iterate {
    type Item;

    /// The first index, and the one after the last.
    fn range(&self) -> [ir::Value; 2];

    fn item(&self, index: Index) -> Self::Item;
}

/// A loop's index, which only this module can make.
pub struct Index(ir::Value);

/// A `for`, with the sequence that it runs over.
pub struct For<I> {
    items: I,
    looping: Loop<()>,
}

impl<I> For<I> {
    pub fn new(items: I, unroll: bool) -> Self
    where
        I: Iterate,
    {
        For { looping: Loop::over(items.range(), unroll), items }
    }

    /// The item of this iteration.
    pub fn item(&self) -> I::Item
    where
        I: Iterate,
    {
        self.items.item(Index(self.looping.index()))
    }

    pub fn next(&mut self, state: State<'_, '_>) -> bool {
        self.looping.next(state)
    }

    pub fn again(&mut self, state: State<'_, '_>) {
        self.looping.again(state);
    }

    pub fn leave(&mut self, result: (), state: State<'_, '_>) {
        self.looping.leave(result, state);
    }

    pub fn finish(self, state: State<'_, '_>) -> Option<()> {
        self.looping.finish(state)
    }
}

/// `start..end` or `start..=end`.
pub struct Range<T> {
    start: Exp<T>,
    end: Exp<T>,
    inclusive: bool,
}

/// A range after `rev` or `step_by`. It counts to its last position, since its length may not fit in 64 bits.
pub struct Stepped<T> {
    first: Exp<T>,
    step: Exp<T>,
    last: Exp<usize>,
    empty: Exp<bool>,
}

/// `start..end`.
pub fn range<T: Prim>(start: Exp<T>, end: Exp<T>) -> Range<T> {
    Range { start, end, inclusive: false }
}

/// `start..=end`.
pub fn range_inclusive<T: Prim>(start: Exp<T>, end: Exp<T>) -> Range<T> {
    Range { start, end, inclusive: true }
}

impl<T: Prim> Range<T> {
    pub fn contains(&self, x: &Exp<T>) -> Exp<bool> {
        self.start.at_most(*x) & x.binary(if self.inclusive { Binary::Le } else { Binary::Lt }, self.end)
    }

    pub fn is_empty(&self) -> Exp<bool> {
        !self.contains(&self.start)
    }
}

impl<T: Int> Range<T> {
    fn stepped(&self) -> Stepped<T> {
        // Neither subtraction wraps for an empty range, so the last position is known to be no greater than the end.
        let start = if T::TYPE.is_signed() { self.start } else { self.end.min(self.start) };
        let span = cast::<usize>((self.end - start).cast_unsigned());
        let last = span.saturating_sub(lit(usize::from(!self.inclusive)));
        Stepped { first: self.start, step: lit(T::ONE), last, empty: self.is_empty() }
    }

    pub fn rev(self) -> Stepped<T> {
        self.stepped().rev()
    }

    #[track_caller]
    pub fn step_by(self, step: Exp<usize>) -> Stepped<T> {
        self.stepped().step_by(step)
    }
}

impl<T: Int> Stepped<T> {
    pub fn rev(self) -> Stepped<T> {
        Stepped { first: self.item(Index(self.last.word())), step: -self.step, ..self }
    }

    #[track_caller]
    pub fn step_by(self, step: Exp<usize>) -> Stepped<T> {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        Stepped { step: self.step * cast(step), last: self.last.binary(Binary::Div, step), ..self }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int> Iterate for Range<T> {
    type Item = Exp<T>;

    fn range(&self) -> [ir::Value; 2] {
        match self.inclusive {
            // In a wider type the end has a successor.
            true if size_of::<T>() < 8 => {
                [cast::<i64>(self.start), cast::<i64>(self.end) + lit(1)].map(Exp::word)
            }
            true => self.stepped().range(),
            false => [self.start.word(), self.end.word()],
        }
    }

    fn item(&self, Index(index): Index) -> Exp<T> {
        match self.inclusive {
            true if size_of::<T>() < 8 => cast(Exp::<i64>::new(index)),
            true => self.stepped().item(Index(index)),
            false => Exp::new(index),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int> Iterate for Stepped<T> {
    type Item = Exp<T>;

    /// A loop of 2^64 iterations loses its last, which no device would live to reach.
    fn range(&self) -> [ir::Value; 2] {
        [lit(0), select(self.empty, lit(0), self.last.min(lit(usize::MAX - 1)) + lit(1))].map(Exp::word)
    }

    fn item(&self, Index(index): Index) -> Exp<T> {
        let position = cast::<T>(Exp::<usize>::new(index));
        if (-self.step).known() == Some(T::ONE) {
            self.first - position
        } else {
            self.first + position * self.step
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Stage> Iterate for Pull<T> {
    type Item = T::Exp;

    fn range(&self) -> [ir::Value; 2] {
        [lit(0), self.len()].map(Exp::word)
    }

    fn item(&self, Index(index): Index) -> T::Exp {
        self.at(Exp::new(index))
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value, const N: usize> Iterate for [V; N] {
    type Item = V;

    fn range(&self) -> [ir::Value; 2] {
        [lit(0), lit(N)].map(Exp::word)
    }

    fn item(&self, Index(index): Index) -> V {
        self.__get(Exp::new(index))
    }
}
