//! The methods of `Iterator` that take its items.

use pitchstone_codegen::ir::{self, Binary};

use super::driver::Turn;
use super::{Adapters, Iter, Iterate, Product, Sequence, Sum, moved, once};
use crate::capture::recorder::{fail, here, with};
use crate::control::{choose, provided, repeat};

use crate::value::enums::{OptionExp, OrderingExp, ResultExp, none, ok, some};
use crate::value::number::{Compare, Equal, Exp, equal, greatest, le, least, lit, total_cmp};
use crate::value::{Parts, Referent, Value, map_words, select, words};

/// Each is as `std`'s method of its name. Floats have a `min` and a `max` too, in the order of `total_cmp`.
#[allow(clippy::len_without_is_empty, clippy::wrong_self_convention)]
pub trait Consumers: Sequence + Iterate<Item: Parts> {
    #[track_caller]
    fn fold<S: Parts>(self, init: S, f: impl Fn(S, Self::Item) -> S) -> S {
        here();
        let items = self.__iter();
        match items.dense().filter(|_| items.traits.is_array) {
            // A short array is folded at capture, so that a result of constants is a constant.
            Some(leg) => repeat(leg.len(), init, |position, state| f(state, leg.nth(position))),
            None => items.fold_until(init, |state, item| Turn {
                last: OptionExp::when(lit(false), state),
                next: f(state, item),
            }),
        }
    }

    #[track_caller]
    fn rfold<S: Parts>(self, init: S, f: impl Fn(S, Self::Item) -> S) -> S {
        self.rev().fold(init, f)
    }

    #[track_caller]
    fn for_each(self, f: impl Fn(Self::Item)) {
        self.fold((), |(), item| f(item));
    }

    #[track_caller]
    fn reduce(self, f: impl Fn(Self::Item, Self::Item) -> Self::Item) -> OptionExp<Self::Item> {
        here();
        let mut items = self.__iter();
        if items.traits.is_nested {
            return items.fold(none(), |so_far, item| some(so_far.map_or(item, |so_far| f(so_far, item))));
        }
        let first = items.next();
        OptionExp::when(first.is_some, items.fold(first.value, f))
    }

    #[track_caller]
    fn sum<T>(self) -> <Self::Item as Parts>::Peeled
    where
        Self::Item: Parts<Peeled: Value<Host = T> + Sum<Self::Item>>,
    {
        here();
        Sum::sum(self)
    }

    #[track_caller]
    fn product<T>(self) -> <Self::Item as Parts>::Peeled
    where
        Self::Item: Parts<Peeled: Value<Host = T> + Product<Self::Item>>,
    {
        here();
        Product::product(self)
    }

    #[track_caller]
    fn try_fold<S: Parts, R: Outcome<S>>(&mut self, init: S, f: impl Fn(S, Self::Item) -> R) -> R {
        here();
        let step = |so_far: R, item| {
            let result = f(so_far.parts().1, item);
            Turn { last: OptionExp::when(!result.parts().0, result), next: R::success(result.parts().1) }
        };
        self.__resume(|items| items.search(R::success(init), step))
    }

    #[track_caller]
    fn try_for_each<R: Outcome<()>>(&mut self, f: impl Fn(Self::Item) -> R) -> R {
        self.try_fold((), |(), item| f(item))
    }

    #[track_caller]
    fn count(self) -> Exp<usize> {
        let items = self.__iter();
        match items.dense().filter(|_| !items.traits.has_closure) {
            Some(leg) => leg.len(),
            None => items.fold(lit(0), |count, _| count + lit(1)),
        }
    }

    #[track_caller]
    fn len(&self) -> Exp<usize> {
        here();
        self.__rest().exact("len").len()
    }

    #[track_caller]
    fn last(self) -> OptionExp<Self::Item> {
        let mut items = self.__iter();
        match items.traits.is_dense && !items.traits.has_closure {
            true => items.next_back(),
            false => items.fold(none(), |_, item| some(item)),
        }
    }

    #[track_caller]
    fn next(&mut self) -> OptionExp<Self::Item> {
        here();
        self.__resume(|items| match items.dense().cloned() {
            Some(leg) => {
                items.legs[0].start = moved(Binary::Add, leg.start, leg.is_open().cast());
                OptionExp::when(leg.is_open(), provided(leg.is_open(), || leg.item(leg.start)))
            }
            None => items.find_map(some),
        })
    }

    #[track_caller]
    fn next_back(&mut self) -> OptionExp<Self::Item> {
        here();
        self.__resume(|items| {
            let mut backwards = items.backwards("next_back");
            let item = backwards.next();
            items.drop_back(&backwards);
            item
        })
    }

    #[track_caller]
    fn peek<'a>(&mut self) -> OptionExp<&'a Self::Item>
    where
        Self::Item: Referent<<Self::Item as Parts>::Kind>,
    {
        here();
        let mut items = self.__rest();
        items.exact("peek");
        if items.has_effects() {
            fail(
                "a kernel cannot `peek` past a `map` that may panic or have effects; apply that to the item instead",
            );
        }
        let item = items.next();
        OptionExp::when(item.is_some, item.value.keep())
    }

    #[track_caller]
    fn nth(&mut self, n: Exp<usize>) -> OptionExp<Self::Item> {
        here();
        self.__resume(|items| {
            if let Some(leg) = items.dense().filter(|_| !items.has_effects()) {
                items.legs[0].start = moved(Binary::Add, leg.start, leg.len().min(n));
                return items.next();
            }
            let step = |(nothing, left): (OptionExp<Self::Item>, Exp<usize>), item| Turn {
                last: OptionExp::when(left.is_zero(), (some(item), left)),
                next: (nothing, left - lit(1)),
            };
            items.search((none(), n), step).0
        })
    }

    #[track_caller]
    fn find_map<U: Parts>(&mut self, f: impl Fn(Self::Item) -> OptionExp<U>) -> OptionExp<U> {
        here();
        self.__resume(|items| {
            items.search(none(), |nothing, item| {
                let found = f(item);
                Turn { last: OptionExp::when(found.is_some, some(found.value)), next: nothing }
            })
        })
    }

    #[track_caller]
    fn find(&mut self, wanted: impl Fn(&Self::Item) -> Exp<bool>) -> OptionExp<Self::Item> {
        self.find_map(|item| OptionExp::when(wanted(&item), item))
    }

    #[track_caller]
    fn any(&mut self, holds: impl Fn(Self::Item) -> Exp<bool>) -> Exp<bool> {
        self.find_map(|item| OptionExp::when(holds(item), ())).is_some
    }

    #[track_caller]
    fn all(&mut self, holds: impl Fn(Self::Item) -> Exp<bool>) -> Exp<bool> {
        !self.any(|item| !holds(item))
    }

    #[track_caller]
    fn position(&mut self, wanted: impl Fn(Self::Item) -> Exp<bool>) -> OptionExp<Exp<usize>> {
        here();
        self.__resume(|items| {
            if !items.traits.is_dense {
                let step = |found: OptionExp<Exp<usize>>, item| {
                    let next = OptionExp { value: found.value + lit(1), ..found };
                    Turn { last: OptionExp::when(wanted(item), some(found.value)), next }
                };
                return items.search(OptionExp::when(lit(false), lit(0)), step);
            }
            let mut numbered = items.copy().enumerate();
            // The loop gives one more than the number of items that were left, and so needs no flag: one stands for `None`.
            // With zero, nvcc would set that again in each iteration.
            let len = items.legs[0].len();
            let step = |next, (position, item)| Turn {
                last: OptionExp::when(wanted(item), len.saturating_sub(position) + lit(1)),
                next,
            };
            let left = numbered.search(lit(1), step) - lit(1);
            items.legs[0].start = numbered.legs[0].start;
            OptionExp::when(!left.is_zero(), len - left)
        })
    }

    #[track_caller]
    fn rposition(&mut self, wanted: impl Fn(Self::Item) -> Exp<bool>) -> OptionExp<Exp<usize>> {
        here();
        self.__resume(|items| {
            let mut backwards = items.backwards("rposition");
            let is_found = backwards.any(wanted);
            items.drop_back(&backwards);
            OptionExp::when(is_found, items.legs[0].len())
        })
    }

    #[track_caller]
    fn min_by(self, compare: impl Fn(&Self::Item, &Self::Item) -> OrderingExp) -> OptionExp<Self::Item> {
        self.reduce(|best, item| select(compare(&best, &item).is_gt(), item, best))
    }

    #[track_caller]
    fn max_by(self, compare: impl Fn(&Self::Item, &Self::Item) -> OrderingExp) -> OptionExp<Self::Item> {
        self.reduce(|best, item| select(compare(&best, &item).is_gt(), best, item))
    }

    #[track_caller]
    fn min_by_key<K: Compare>(self, key: impl Fn(&Self::Item) -> K) -> OptionExp<Self::Item> {
        self.map(|item| (key(&item), item)).min_by(|a, b| total_cmp(a.0, b.0)).map(|(_, item)| item)
    }

    #[track_caller]
    fn max_by_key<K: Compare>(self, key: impl Fn(&Self::Item) -> K) -> OptionExp<Self::Item> {
        self.map(|item| (key(&item), item)).max_by(|a, b| total_cmp(a.0, b.0)).map(|(_, item)| item)
    }

    #[track_caller]
    fn min(self) -> OptionExp<Self::Item>
    where
        Self::Item: Compare,
    {
        self.__iter().extreme(Binary::Min, least)
    }

    #[track_caller]
    fn max(self) -> OptionExp<Self::Item>
    where
        Self::Item: Compare,
    {
        self.__iter().extreme(Binary::Max, greatest)
    }

    #[track_caller]
    fn is_sorted(self) -> Exp<bool>
    where
        Self::Item: Compare,
    {
        here();
        let step = |(is_sorted, last): (Exp<bool>, OptionExp<Self::Item>), item| {
            let is_unsorted = last.is_some & !le(last.value, item);
            Turn { last: OptionExp::when(is_unsorted, (lit(false), last)), next: (is_sorted, some(item)) }
        };
        self.__iter().fold_until((lit(true), none()), step).0
    }

    #[track_caller]
    fn next_if(&mut self, wanted: impl FnOnce(&Self::Item) -> Exp<bool>) -> OptionExp<Self::Item>
    where
        Self::Item: Referent<<Self::Item as Parts>::Kind>,
    {
        let peeked = self.peek();
        let is_taken = peeked.is_some & provided(peeked.is_some, || wanted(peeked.value));
        self.__resume(|items| items.legs[0].start = moved(Binary::Add, items.legs[0].start, is_taken.cast()));
        OptionExp::when(is_taken, *peeked.value)
    }

    #[track_caller]
    fn cmp<I: Iterate<Item = Self::Item>>(self, other: I) -> OrderingExp
    where
        Self::Item: Compare,
    {
        let [mine, theirs] = [self.__iter(), other.__iter()];
        let differs = |order: OrderingExp| OptionExp::when(order.is_ne(), order);
        if let (Some(a), Some(b), false) =
            (mine.dense(), theirs.dense(), mine.has_effects() || theirs.has_effects())
        {
            let by_length = total_cmp(a.len(), b.len());
            return mine.zip(theirs).find_map(|(a, b)| differs(total_cmp(a, b))).unwrap_or(by_length);
        }
        let mut pairs = mine.with_end().zip(theirs.with_end());
        pairs.find_map(|(a, b)| differs(total_cmp(a, b))).unwrap_or(OrderingExp::of(lit(false), lit(false)))
    }

    #[track_caller]
    fn eq<I: Iterate<Item = Self::Item>>(self, other: I) -> Exp<bool>
    where
        Self::Item: Equal,
    {
        let (mine, theirs) = (self.__iter(), other.__iter());
        if let (Some(a), Some(b), false) =
            (mine.dense(), theirs.dense(), mine.has_effects() || theirs.has_effects())
        {
            let is_as_long = a.len().equals(b.len());
            return choose(is_as_long, || mine.zip(theirs).all(|(a, b)| equal(a, b)), || lit(false));
        }
        mine.with_end().zip(theirs.with_end()).all(|(a, b)| equal(a, b))
    }
}

impl<S: Sequence + Iterate<Item: Parts>> Consumers for S {}

/// An `Option<V>` or a `Result<V, E>`.
pub trait Outcome<V>: Parts {
    fn success(value: V) -> Self;

    /// Whether it is a success, and its value if so.
    fn parts(self) -> (Exp<bool>, V);
}

impl<V: Parts> Outcome<V> for OptionExp<V> {
    fn success(value: V) -> Self {
        some(value)
    }

    fn parts(self) -> (Exp<bool>, V) {
        (self.is_some, self.value)
    }
}

impl<V: Parts, E: Parts> Outcome<V> for ResultExp<V, E> {
    fn success(value: V) -> Self {
        ok(value)
    }

    fn parts(self) -> (Exp<bool>, V) {
        (self.is_ok(), self.value)
    }
}

impl<'a, V: Parts + 'a> Iter<'a, V> {
    /// `min` or `max`. An integer starts from the far end of its type, so that the first item needs no loop of its own.
    fn extreme(self, op: Binary, better: fn(V, V) -> V) -> OptionExp<V> {
        let (&[word], false) = (&words(V::__blank())[..], self.traits.is_dense) else {
            return self.reduce(better);
        };
        let ty = word.ty();
        if !ty.is_int() {
            return self.reduce(better);
        }
        let (least, greatest) = ty.limits();
        let start = map_words(V::__blank(), |_| {
            ir::Value::int(ty, if op == Binary::Min { greatest } else { least } as u64)
        });
        let result =
            self.fold(OptionExp::when(lit(false), start), |best, item| some(better(best.value, item)));
        // So `max().unwrap_or(0)` needs no flag.
        let fact = [result.is_some.word(), words(result.value)[0], words(start)[0]];
        with(|recorder| recorder.payloads_of_none.insert(fact));
        result
    }

    /// The results of `next`, up to the first `None`.
    fn with_end(self) -> Iter<'a, OptionExp<V>> {
        self.converted(some).chain(once(none()))
    }

    /// The reverse of a dense iterator, for [`Iter::drop_back`].
    fn backwards(&self, method: &str) -> Self {
        self.exact(method);
        self.copy().reversed()
    }

    /// Drops the items that have been taken from its reverse.
    fn drop_back(&mut self, backwards: &Self) {
        self.legs[0].end = moved(Binary::Sub, self.legs[0].end, Exp::new(backwards.legs[0].start));
    }
}
