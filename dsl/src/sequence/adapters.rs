//! The methods of `Iterator` that give another iterator.

use std::rc::Rc;

use pitchstone_codegen::ir::Binary;

use super::cursor::Cursor;
use super::{Ending, Iter, Iterate, Jumps, Leg, Next, Sequence, Traits, from_fn, moved, widened};
use crate::capture::recorder::{check_shape, fail, here};
use crate::control::Ambient;
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, lit};
use crate::value::{Parts, select};

/// Each is as `std`'s method of its name.
pub trait Adapters: Sequence {
    fn map<'a, U: 'a>(self, f: impl Fn(Self::Item) -> U + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        self.__iter().converted(f).with(|traits| traits.has_closure = true)
    }

    fn inspect<'a>(self, f: impl Fn(&Self::Item) + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.map(move |item| {
            f(&item);
            item
        })
    }

    fn copied<'a>(self) -> Iter<'a, <Self::Item as Parts>::Peeled>
    where
        Self: Iterate<Item: Parts> + 'a,
    {
        self.__iter().converted(Parts::__peeled)
    }

    fn cloned<'a>(self) -> Iter<'a, <Self::Item as Parts>::Peeled>
    where
        Self: Iterate<Item: Parts> + 'a,
    {
        self.copied()
    }

    fn filter<'a>(self, keep: impl Fn(&Self::Item) -> Exp<bool> + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.filter_map(move |item| OptionExp::when(keep(&item), item))
    }

    fn filter_map<'a, U: 'a>(self, f: impl Fn(Self::Item) -> OptionExp<U> + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        let kept =
            self.map(f).then(|item, jumps| jumps.skip_if(!item.is_some).map(|()| Next::Item(item.value)));
        kept.with(|traits| traits.is_dense = false)
    }

    fn take_while<'a>(self, keep: impl Fn(&Self::Item) -> Exp<bool> + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.map_while(move |item| OptionExp::when(keep(&item), item))
    }

    fn map_while<'a, U: 'a>(self, f: impl Fn(Self::Item) -> OptionExp<U> + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        let has_ended = Ambient::new(lit(false));
        let ending = Ending { has_ended: has_ended.clone(), is_polled: false };
        let step = move |item: OptionExp<U>, jumps: &mut dyn Jumps| {
            jumps.end_if(!item.is_some, &has_ended).map(|()| Next::Item(item.value))
        };
        self.map(f).passed_to(Rc::new(step), Some(ending)).with(Traits::add_state)
    }

    fn skip_while<'a>(self, skip: impl Fn(&Self::Item) -> Exp<bool> + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let is_skipping = Ambient::new(lit(true));
        let keep = move |item: &Self::Item| {
            let skips = OptionExp::when(is_skipping.get(), ()).is_some_and(|()| skip(item));
            is_skipping.set(skips);
            !skips
        };
        self.filter(keep).with(Traits::add_state)
    }

    fn scan<'a, S: Parts, U: 'a>(
        self,
        state: S,
        f: impl Fn(&mut S, Self::Item) -> OptionExp<U> + 'a,
    ) -> Iter<'a, U>
    where
        Self: 'a,
    {
        let variable = Ambient::new(state);
        self.map_while(move |item| {
            let mut state = variable.get();
            let result = f(&mut state, item);
            variable.set(state);
            result
        })
    }

    fn flat_map<'a, I: Iterate + 'a>(self, f: impl Fn(Self::Item) -> I + 'a) -> Iter<'a, I::Item>
    where
        Self: 'a,
    {
        let nested = self.map(f).then(|items, _| Some(Next::Inner(items.__iter())));
        nested.with(|traits| (traits.is_dense, traits.is_nested) = (false, true))
    }

    fn flatten<'a>(self) -> Iter<'a, <Self::Item as Iterate>::Item>
    where
        Self: Iterate<Item: Iterate> + 'a,
    {
        self.flat_map(|items| items)
    }

    fn enumerate<'a>(self) -> Iter<'a, (Exp<usize>, Self::Item)>
    where
        Self: 'a,
    {
        let items = self.__iter();
        if let Some(leg) = items.dense().cloned() {
            let range = [leg.start, leg.end];
            let numbered = move |index| (widened(index) - widened(leg.start), leg.item(index));
            return Iter::counting(range, numbered).with(|traits| *traits = items.traits);
        }
        let count = Ambient::new(lit(0usize));
        let numbered = move |item| {
            let position: Exp<usize> = count.get();
            count.set(position + lit(1));
            (position, item)
        };
        items.converted(numbered).with(Traits::add_state)
    }

    fn zip<'a, I: Iterate<Item: Parts> + 'a>(self, other: I) -> Iter<'a, (Self::Item, I::Item)>
    where
        Self: 'a,
    {
        let (mine, theirs) = (self.__iter(), other.__iter());
        let both = mine.traits.joined(theirs.traits);
        if let (Some(a), Some(b)) = (mine.dense().cloned(), theirs.dense().cloned()) {
            let pairs =
                Iter::indexed(a.len().min(b.len()), move |position| (a.nth(position), b.nth(position)));
            return pairs.with(|traits| *traits = Traits { hides_items: both.has_closure, ..both });
        }
        let theirs = Cursor::<Iter<'a, I::Item>, _>::new(theirs);
        mine.map_while(move |item| {
            let partner = theirs.next();
            OptionExp::when(partner.is_some, (item, partner.value))
        })
    }

    fn by_ref(&mut self) -> Iter<'_, Self::Item>
    where
        Self::Item: Parts,
    {
        let cursor = Cursor::<Self, _>::new(self);
        from_fn(move || cursor.next())
    }

    fn chain<'a, I: Iterate<Item = Self::Item> + 'a>(self, other: I) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let (mut first, second) = (self.__iter(), other.__iter());
        first.legs.extend(second.legs);
        Iter {
            traits: Traits { is_dense: false, ..first.traits.joined(second.traits) },
            identity: None,
            remainder: None,
            ..first
        }
    }

    fn take<'a>(self, n: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let mut items = self.__iter();
        if let Some(end) = items.dense().map(|leg| moved(Binary::Add, leg.start, leg.len().min(n))) {
            items.legs[0].end = end;
            return items.with(|traits| traits.hides_items |= traits.has_closure);
        }
        let (left, has_ended) = (Ambient::new(n), Ambient::new(n.is_zero()));
        let ending = Ending { has_ended: has_ended.clone(), is_polled: true };
        let counted = move |item, _: &mut dyn Jumps| {
            let rest = left.get::<Exp<usize>>() - lit(1);
            left.set(rest);
            has_ended.set(rest.is_zero());
            Some(Next::Item(item))
        };
        items.passed_to(Rc::new(counted), Some(ending)).with(Traits::add_state)
    }

    fn skip<'a>(self, n: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let mut items = self.__iter();
        if let Some(leg) = items.dense().filter(|_| !items.has_effects()) {
            items.legs[0].start = moved(Binary::Add, leg.start, leg.len().min(n));
            return items;
        }
        items.kept_by_count(n, lit(0))
    }

    #[track_caller]
    fn step_by<'a>(self, step: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        let items = self.__iter();
        match items.dense().filter(|_| !items.has_effects()).cloned() {
            Some(leg) => Iter::indexed(leg.len().ceiling(step), move |position| leg.nth(position * step))
                .with(|traits| *traits = items.traits),
            None => items.kept_by_count(lit(0), step - lit(1)),
        }
    }

    #[track_caller]
    fn rev<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        self.__iter().reversed()
    }

    #[track_caller]
    fn cycle<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        let items = self.__iter();
        let leg = items.exact("cycle").clone();
        let len = leg.len();
        let endless = select(len.is_zero(), lit(0), lit(usize::MAX));
        Iter::indexed(endless, move |position| leg.nth(position.binary(Binary::Rem, len)))
            .with(|traits| *traits = items.traits)
    }

    fn peekable<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.__iter()
    }

    fn fuse<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.__iter()
    }
}

impl<S: Sequence> Adapters for S {}

impl Traits {
    fn add_state(&mut self) {
        (self.is_dense, self.has_state) = (false, true);
    }

    /// Those of an iterator that is made of two.
    fn joined(self, other: Traits) -> Traits {
        Traits {
            is_dense: self.is_dense && other.is_dense,
            has_closure: self.has_closure || other.has_closure,
            has_state: self.has_state || other.has_state,
            hides_items: self.hides_items || other.hides_items,
            is_nested: self.is_nested || other.is_nested,
            is_array: self.is_array || other.is_array,
            loops: self.loops.min(other.loops),
        }
    }
}

impl<'a, V: 'a> Iter<'a, V> {
    /// `map`, for a function that has no effect.
    pub(super) fn converted<U: 'a>(self, f: impl Fn(V) -> U + 'a) -> Iter<'a, U> {
        self.then(move |item, _| Some(Next::Item(f(item))))
    }

    /// Computes every item, but drops the `first` ones, and `between` more after each that it keeps.
    fn kept_by_count(self, first: Exp<usize>, between: Exp<usize>) -> Self {
        let to_drop = Ambient::new(first);
        let counted = self.then(move |item, jumps| {
            let left: Exp<usize> = to_drop.get();
            to_drop.set(select(left.is_zero(), between, left - lit(1)));
            jumps.skip_if(!left.is_zero()).map(|()| Next::Item(item))
        });
        counted.with(Traits::add_state)
    }

    pub(super) fn reversed(self) -> Self {
        if self.traits.has_state || self.traits.hides_items && self.has_effects() {
            fail(
                "a kernel cannot reverse this iterator, since it leaves out items of a `map` that may panic or have \
                 effects, or counts its items; put `rev` earlier in the chain, or `map` later",
            );
        }
        let reversed = |leg: Leg<'a, V>| {
            let (last, step) = (moved(Binary::Sub, leg.end, lit(1)), leg.step.clone());
            let step = Rc::new(move |position, jumps: &mut dyn Jumps| {
                Some(match step(moved(Binary::Sub, last, Exp::new(position)), jumps)? {
                    Next::Inner(inner) => Next::Inner(inner.reversed()),
                    item => item,
                })
            });
            Leg { start: lit(0usize).word(), end: leg.len().word(), step, endings: Vec::new() }
        };
        Iter {
            legs: self.legs.into_iter().rev().map(reversed).collect(),
            traits: self.traits,
            identity: None,
            remainder: None,
        }
    }
}
