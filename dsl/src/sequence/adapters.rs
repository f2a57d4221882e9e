//! Iterator adapters: the methods of `Iterator` that return another iterator.
//!
//! Most have two implementations. On a dense iterator they are arithmetic on the loop's index. On any other
//! they keep a counter or a flag in an [`Ambient`] variable.

use std::rc::Rc;

use pitchstone_codegen::ir::Binary;

use super::cursor::Cursor;
use super::{
    CountedLoop, EndFlag, Iter, Iterate, Jumps, Next, Properties, Sequence, from_fn, offset_index, to_usize,
};
use crate::capture::recorder::{check_shape, fail, here};
use crate::control::Ambient;
use crate::value::enums::OptionExp;
use crate::value::number::{Exp, lit};
use crate::value::{Parts, select};

/// The adapters of a kernel's iterators. Each has the meaning of the `Iterator` method with the same name,
/// and works at any level.
pub trait Adapters: Sequence {
    /// Applies `f` to each item.
    fn map<'a, U: 'a>(self, f: impl Fn(Self::Item) -> U + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        self.__iter().map_pure(f).with(|properties| properties.has_closure = true)
    }

    /// Calls `f` on a reference to each item, and passes the item on.
    fn inspect<'a>(self, f: impl Fn(&Self::Item) + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.map(move |item| {
            f(&item);
            item
        })
    }

    /// Turns references to items into copies of them.
    fn copied<'a>(self) -> Iter<'a, <Self::Item as Parts>::Peeled>
    where
        Self: Iterate<Item: Parts> + 'a,
    {
        self.__iter().map_pure(Parts::__peeled)
    }

    /// Turns references to items into copies of them, since every run-time value is `Copy`.
    fn cloned<'a>(self) -> Iter<'a, <Self::Item as Parts>::Peeled>
    where
        Self: Iterate<Item: Parts> + 'a,
    {
        self.copied()
    }

    /// Keeps the items for which `keep` is true. It records a `continue` for the others.
    fn filter<'a>(self, keep: impl Fn(&Self::Item) -> Exp<bool> + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.filter_map(move |item| OptionExp::when(keep(&item), item))
    }

    /// Applies `f` to each item, and keeps the values of the results that are `Some`.
    fn filter_map<'a, U: 'a>(self, f: impl Fn(Self::Item) -> OptionExp<U> + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        let kept =
            self.map(f).then(|item, jumps| jumps.skip_if(!item.is_some).map(|()| Next::Item(item.value)));
        kept.with(|properties| properties.is_dense = false)
    }

    /// Yields items until `keep` is first false. It records a `break` there.
    fn take_while<'a>(self, keep: impl Fn(&Self::Item) -> Exp<bool> + 'a) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.map_while(move |item| OptionExp::when(keep(&item), item))
    }

    /// Applies `f` to each item, and yields the values of the results until the first `None`.
    fn map_while<'a, U: 'a>(self, f: impl Fn(Self::Item) -> OptionExp<U> + 'a) -> Iter<'a, U>
    where
        Self: 'a,
    {
        let has_ended = Ambient::new(lit(false));
        let end_flag = EndFlag { has_ended: has_ended.clone(), is_polled: false };
        let step = move |item: OptionExp<U>, jumps: &mut dyn Jumps| {
            jumps.end_if(!item.is_some, &has_ended).map(|()| Next::Item(item.value))
        };
        self.map(f).then_with_end_flag(Rc::new(step), Some(end_flag)).with(Properties::add_state)
    }

    /// Drops items until `skip` is first false, and yields all items from there on.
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
        self.filter(keep).with(Properties::add_state)
    }

    /// Passes a mutable state and each item to `f`, and yields the values of the results until the first
    /// `None`.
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

    /// Yields all items of the iterator that `f` returns for each item. It records nested loops.
    ///
    /// The result can be consumed only in one go: capture fails if it is resumed after `next` or `find`, or
    /// is the argument of `zip`.
    fn flat_map<'a, I: Iterate + 'a>(self, f: impl Fn(Self::Item) -> I + 'a) -> Iter<'a, I::Item>
    where
        Self: 'a,
    {
        let nested = self.map(f).then(|items, _| Some(Next::Inner(items.__iter())));
        nested.with(|properties| (properties.is_dense, properties.is_nested) = (false, true))
    }

    /// Yields the items of each item in turn. It has the limits of [`flat_map`](Adapters::flat_map).
    fn flatten<'a>(self) -> Iter<'a, <Self::Item as Iterate>::Item>
    where
        Self: Iterate<Item: Iterate> + 'a,
    {
        self.flat_map(|items| items)
    }

    /// Pairs each item with its position, counting from 0.
    fn enumerate<'a>(self) -> Iter<'a, (Exp<usize>, Self::Item)>
    where
        Self: 'a,
    {
        let items = self.__iter();
        if let Some(counted) = items.dense().cloned() {
            let range = [counted.start, counted.end];
            let numbered = move |index| (to_usize(index) - to_usize(counted.start), counted.item(index));
            return Iter::counting(range, numbered).with(|properties| *properties = items.properties);
        }
        let count = Ambient::new(lit(0usize));
        let numbered = move |item| {
            let position: Exp<usize> = count.get();
            count.set(position + lit(1));
            (position, item)
        };
        items.map_pure(numbered).with(Properties::add_state)
    }

    /// Pairs each item with the next item of `other`, and ends when either iterator does.
    fn zip<'a, I: Iterate<Item: Parts> + 'a>(self, other: I) -> Iter<'a, (Self::Item, I::Item)>
    where
        Self: 'a,
    {
        let (mine, theirs) = (self.__iter(), other.__iter());
        let both = mine.properties.joined(theirs.properties);
        if let (Some(a), Some(b)) = (mine.dense().cloned(), theirs.dense().cloned()) {
            let pairs =
                Iter::indexed(a.len().min(b.len()), move |position| (a.nth(position), b.nth(position)));
            return pairs.with(|properties| {
                *properties = Properties { skips_mapped_items: both.has_closure, ..both }
            });
        }
        let theirs = Cursor::<Iter<'a, I::Item>, _>::new(theirs);
        mine.map_while(move |item| {
            let partner = theirs.next();
            OptionExp::when(partner.is_some, (item, partner.value))
        })
    }

    /// Borrows the iterator, so that an adapter can consume some items and leave the rest.
    fn by_ref(&mut self) -> Iter<'_, Self::Item>
    where
        Self::Item: Parts,
    {
        let cursor = Cursor::<Self, _>::new(self);
        from_fn(move || cursor.next())
    }

    /// Yields these items and then those of `other`. It records one loop after the other.
    fn chain<'a, I: Iterate<Item = Self::Item> + 'a>(self, other: I) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let (mut first, second) = (self.__iter(), other.__iter());
        first.loops.extend(second.loops);
        Iter {
            properties: Properties { is_dense: false, ..first.properties.joined(second.properties) },
            identity: None,
            remainder: None,
            ..first
        }
    }

    /// Yields at most the first `n` items.
    fn take<'a>(self, n: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let mut items = self.__iter();
        if let Some(end) =
            items.dense().map(|counted| offset_index(Binary::Add, counted.start, counted.len().min(n)))
        {
            items.loops[0].end = end;
            return items.with(|properties| properties.skips_mapped_items |= properties.has_closure);
        }
        let (left, has_ended) = (Ambient::new(n), Ambient::new(n.is_zero()));
        let end_flag = EndFlag { has_ended: has_ended.clone(), is_polled: true };
        let count_down = move |item, _: &mut dyn Jumps| {
            let rest = left.get::<Exp<usize>>() - lit(1);
            left.set(rest);
            has_ended.set(rest.is_zero());
            Some(Next::Item(item))
        };
        items.then_with_end_flag(Rc::new(count_down), Some(end_flag)).with(Properties::add_state)
    }

    /// Drops the first `n` items, and yields the rest.
    fn skip<'a>(self, n: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        let mut items = self.__iter();
        if let Some(counted) = items.dense().filter(|_| !items.has_effects()) {
            items.loops[0].start = offset_index(Binary::Add, counted.start, counted.len().min(n));
            return items;
        }
        items.kept_by_count(n, lit(0))
    }

    /// Yields the first item, and every `step`th after it. Panics if `step` is zero.
    #[track_caller]
    fn step_by<'a>(self, step: Exp<usize>) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        let items = self.__iter();
        match items.dense().filter(|_| !items.has_effects()).cloned() {
            Some(counted) => {
                Iter::indexed(counted.len().ceiling(step), move |position| counted.nth(position * step))
                    .with(|properties| *properties = items.properties)
            }
            None => items.kept_by_count(lit(0), step - lit(1)),
        }
    }

    /// Yields the items from the last to the first.
    ///
    /// Capture fails after an adapter that needs a counter or a flag, such as `take_while`, or `enumerate`
    /// after `filter`. It also fails after a `take` or a `zip` that drops items of a `map` with side effects.
    #[track_caller]
    fn rev<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        self.__iter().reversed()
    }

    /// Repeats the items for ever. Capture fails unless the iterator can reach any item by its index, which
    /// it cannot after `filter` or `chain`.
    #[track_caller]
    fn cycle<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        here();
        let items = self.__iter();
        let counted = items.require_dense("cycle").clone();
        let len = counted.len();
        let endless = select(len.is_zero(), lit(0), lit(usize::MAX));
        Iter::indexed(endless, move |position| counted.nth(position.binary(Binary::Rem, len)))
            .with(|properties| *properties = items.properties)
    }

    /// Returns the iterator unchanged, since `peek` and `next_if` need no buffer in a kernel.
    fn peekable<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.__iter()
    }

    /// Returns the iterator unchanged, since a kernel's iterators never resume after they have ended.
    fn fuse<'a>(self) -> Iter<'a, Self::Item>
    where
        Self: 'a,
    {
        self.__iter()
    }
}

impl<S: Sequence> Adapters for S {}

impl Properties {
    /// Notes that an adapter has added a counter or a flag.
    fn add_state(&mut self) {
        (self.is_dense, self.has_state) = (false, true);
    }

    /// Returns the properties of an iterator that combines two, as `zip` and `chain` do.
    fn joined(self, other: Properties) -> Properties {
        Properties {
            is_dense: self.is_dense && other.is_dense,
            has_closure: self.has_closure || other.has_closure,
            has_state: self.has_state || other.has_state,
            skips_mapped_items: self.skips_mapped_items || other.skips_mapped_items,
            is_nested: self.is_nested || other.is_nested,
            is_array: self.is_array || other.is_array,
            loop_depth: self.loop_depth.min(other.loop_depth),
        }
    }
}

impl<'a, V: 'a> Iter<'a, V> {
    /// Applies `f` to each item. Unlike `map`, it assumes that `f` has no side effects, so items may later be
    /// skipped without calling it.
    pub(super) fn map_pure<U: 'a>(self, f: impl Fn(V) -> U + 'a) -> Iter<'a, U> {
        self.then(move |item, _| Some(Next::Item(f(item))))
    }

    /// Drops the `first` items, and then `between` items after each one that it keeps, by counting. Every
    /// item is still computed, so its side effects happen.
    fn kept_by_count(self, first: Exp<usize>, between: Exp<usize>) -> Self {
        let to_drop = Ambient::new(first);
        let kept = self.then(move |item, jumps| {
            let left: Exp<usize> = to_drop.get();
            to_drop.set(select(left.is_zero(), between, left - lit(1)));
            jumps.skip_if(!left.is_zero()).map(|()| Next::Item(item))
        });
        kept.with(Properties::add_state)
    }

    /// Returns the iterator with its loops, and each loop's indices, in reverse order. Refuses the kernel if
    /// that would differ from `std`'s `rev`.
    pub(super) fn reversed(self) -> Self {
        if self.properties.has_state || self.properties.skips_mapped_items && self.has_effects() {
            fail(
                "a kernel cannot reverse this iterator, since it leaves out items of a `map` that may panic or have \
                 effects, or counts its items; put `rev` earlier in the chain, or `map` later",
            );
        }
        let reversed = |counted: CountedLoop<'a, V>| {
            let (last, step) = (offset_index(Binary::Sub, counted.end, lit(1)), counted.step.clone());
            let step = Rc::new(move |position, jumps: &mut dyn Jumps| {
                Some(match step(offset_index(Binary::Sub, last, Exp::new(position)), jumps)? {
                    Next::Inner(inner) => Next::Inner(inner.reversed()),
                    item => item,
                })
            });
            CountedLoop { start: lit(0usize).word(), end: counted.len().word(), step, end_flags: Vec::new() }
        };
        Iter {
            loops: self.loops.into_iter().rev().map(reversed).collect(),
            properties: self.properties,
            identity: None,
            remainder: None,
        }
    }
}
