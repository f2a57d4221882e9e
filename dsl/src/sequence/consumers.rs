//! Iterator consumers: the methods of `Iterator` that take items and return a result. Most are built on
//! [`Iter::fold_until`] or [`Iter::search`], which record the loops.

use pitchstone_codegen::ir::{self, Binary};

use super::driver::FoldStep;
use super::{Adapters, Iter, Iterate, Product, Sequence, Sum, offset_index, once};
use crate::capture::recorder::{fail, here, with};
use crate::control::{choose, provided, repeat};

use crate::value::enums::{OptionExp, OrderingExp, ResultExp, none, ok, some};
use crate::value::number::{Compare, Equal, Exp, equal, greatest, le, least, lit, total_cmp};
use crate::value::{Parts, Referent, Value, map_words, select, words};

/// The consumers of a kernel's iterators. Each has the meaning of the `Iterator` method with the same name,
/// and records a sequential loop at the current level.
///
/// Unlike in `std`, floats also have `min`, `max` and `cmp`, in the order of `total_cmp`.
#[allow(clippy::len_without_is_empty, clippy::wrong_self_convention)]
pub trait Consumers: Sequence + Iterate<Item: Parts> {
    /// Folds the items into a state from the first to the last, and returns the final state.
    #[track_caller]
    fn fold<S: Parts>(self, init: S, f: impl Fn(S, Self::Item) -> S) -> S {
        here();
        let items = self.__iter();
        match items.dense().filter(|_| items.properties.is_array) {
            // The loop over a short array is unrolled at capture, so that constants fold to a constant.
            Some(counted) => repeat(counted.len(), init, |position, state| f(state, counted.nth(position))),
            None => items.fold_until(init, |state, item| FoldStep {
                last: OptionExp::when(lit(false), state),
                next: f(state, item),
            }),
        }
    }

    /// Folds the items from the last to the first. It has the limits of [`rev`](Adapters::rev).
    #[track_caller]
    fn rfold<S: Parts>(self, init: S, f: impl Fn(S, Self::Item) -> S) -> S {
        self.rev().fold(init, f)
    }

    /// Calls `f` on each item, in order.
    #[track_caller]
    fn for_each(self, f: impl Fn(Self::Item)) {
        self.fold((), |(), item| f(item));
    }

    /// Folds the items, starting from the first one. Returns `None` if there are no items.
    #[track_caller]
    fn reduce(self, f: impl Fn(Self::Item, Self::Item) -> Self::Item) -> OptionExp<Self::Item> {
        here();
        let mut items = self.__iter();
        if items.properties.is_nested {
            return items.fold(none(), |so_far, item| some(so_far.map_or(item, |so_far| f(so_far, item))));
        }
        let first = items.next();
        OptionExp::when(first.is_some, items.fold(first.value, f))
    }

    /// Returns the sum of the items, added in order.
    #[track_caller]
    fn sum<T>(self) -> <Self::Item as Parts>::Peeled
    where
        Self::Item: Parts<Peeled: Value<Host = T> + Sum<Self::Item>>,
    {
        here();
        Sum::sum(self)
    }

    /// Returns the product of the items, multiplied in order.
    #[track_caller]
    fn product<T>(self) -> <Self::Item as Parts>::Peeled
    where
        Self::Item: Parts<Peeled: Value<Host = T> + Product<Self::Item>>,
    {
        here();
        Product::product(self)
    }

    /// Folds the items until `f` returns `None` or an `Err`, and returns that or the final state.
    #[track_caller]
    fn try_fold<S: Parts, R: Outcome<S>>(&mut self, init: S, f: impl Fn(S, Self::Item) -> R) -> R {
        here();
        let step = |so_far: R, item| {
            let result = f(so_far.parts().1, item);
            FoldStep { last: OptionExp::when(!result.parts().0, result), next: R::success(result.parts().1) }
        };
        self.__resume(|items| items.search(R::success(init), step))
    }

    /// Calls `f` on each item until it returns `None` or an `Err`, and returns that or success.
    #[track_caller]
    fn try_for_each<R: Outcome<()>>(&mut self, f: impl Fn(Self::Item) -> R) -> R {
        self.try_fold((), |(), item| f(item))
    }

    /// Returns the number of items.
    #[track_caller]
    fn count(self) -> Exp<usize> {
        let items = self.__iter();
        match items.dense().filter(|_| !items.properties.has_closure) {
            Some(counted) => counted.len(),
            None => items.fold(lit(0), |count, _| count + lit(1)),
        }
    }

    /// Returns the number of items that are left, without consuming them. Capture fails unless the iterator
    /// can reach any item by its index, which it cannot after `filter` or `chain`.
    #[track_caller]
    fn len(&self) -> Exp<usize> {
        here();
        self.__rest().require_dense("len").len()
    }

    /// Returns the last item, or `None` if there are no items.
    #[track_caller]
    fn last(self) -> OptionExp<Self::Item> {
        let mut items = self.__iter();
        match items.properties.is_dense && !items.properties.has_closure {
            true => items.next_back(),
            false => items.fold(none(), |_, item| some(item)),
        }
    }

    /// Removes and returns the first item, or `None` if no items are left.
    #[track_caller]
    fn next(&mut self) -> OptionExp<Self::Item> {
        here();
        self.__resume(|items| match items.dense().cloned() {
            Some(counted) => {
                items.loops[0].start = offset_index(Binary::Add, counted.start, counted.has_items().cast());
                OptionExp::when(
                    counted.has_items(),
                    provided(counted.has_items(), || counted.item(counted.start)),
                )
            }
            None => items.find_map(some),
        })
    }

    /// Removes and returns the last item, or `None` if no items are left. It has the limits of
    /// [`len`](Consumers::len) and of [`rev`](Adapters::rev).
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

    /// Returns a reference to the next item without removing it.
    ///
    /// The item is computed again when it is taken. So capture fails after a `map` that may panic or has side
    /// effects, as well as wherever [`len`](Consumers::len) fails.
    #[track_caller]
    fn peek<'a>(&mut self) -> OptionExp<&'a Self::Item>
    where
        Self::Item: Referent<<Self::Item as Parts>::Kind>,
    {
        here();
        let mut items = self.__rest();
        items.require_dense("peek");
        if items.has_effects() {
            fail(
                "a kernel cannot `peek` past a `map` that may panic or have effects; apply that to the item instead",
            );
        }
        let item = items.next();
        OptionExp::when(item.is_some, item.value.keep())
    }

    /// Drops `n` items, and then removes and returns the next one, or `None` if there is none.
    #[track_caller]
    fn nth(&mut self, n: Exp<usize>) -> OptionExp<Self::Item> {
        here();
        self.__resume(|items| {
            if let Some(counted) = items.dense().filter(|_| !items.has_effects()) {
                items.loops[0].start = offset_index(Binary::Add, counted.start, counted.len().min(n));
                return items.next();
            }
            let step = |(nothing, left): (OptionExp<Self::Item>, Exp<usize>), item| FoldStep {
                last: OptionExp::when(left.is_zero(), (some(item), left)),
                next: (nothing, left - lit(1)),
            };
            items.search((none(), n), step).0
        })
    }

    /// Applies `f` to the items until it returns `Some`, and returns that, or else `None`.
    #[track_caller]
    fn find_map<U: Parts>(&mut self, f: impl Fn(Self::Item) -> OptionExp<U>) -> OptionExp<U> {
        here();
        self.__resume(|items| {
            items.search(none(), |nothing, item| {
                let found = f(item);
                FoldStep { last: OptionExp::when(found.is_some, some(found.value)), next: nothing }
            })
        })
    }

    /// Returns the first item for which `wanted` is true, or `None`.
    #[track_caller]
    fn find(&mut self, wanted: impl Fn(&Self::Item) -> Exp<bool>) -> OptionExp<Self::Item> {
        self.find_map(|item| OptionExp::when(wanted(&item), item))
    }

    /// Returns whether `holds` is true for some item. It stops at the first match.
    #[track_caller]
    fn any(&mut self, holds: impl Fn(Self::Item) -> Exp<bool>) -> Exp<bool> {
        self.find_map(|item| OptionExp::when(holds(item), ())).is_some
    }

    /// Returns whether `holds` is true for every item. It stops at the first failure.
    #[track_caller]
    fn all(&mut self, holds: impl Fn(Self::Item) -> Exp<bool>) -> Exp<bool> {
        !self.any(|item| !holds(item))
    }

    /// Returns the position of the first item for which `wanted` is true, or `None`.
    #[track_caller]
    fn position(&mut self, wanted: impl Fn(Self::Item) -> Exp<bool>) -> OptionExp<Exp<usize>> {
        here();
        self.__resume(|items| {
            if !items.properties.is_dense {
                let step = |found: OptionExp<Exp<usize>>, item| {
                    let next = OptionExp { value: found.value + lit(1), ..found };
                    FoldStep { last: OptionExp::when(wanted(item), some(found.value)), next }
                };
                return items.search(OptionExp::when(lit(false), lit(0)), step);
            }
            let mut numbered = items.copy().enumerate();
            // The loop's only state is one more than the number of items that were left at the match, so it
            // needs no separate flag: 1 means no match. If 0 meant that, nvcc would assign it again in each
            // iteration.
            let len = items.loops[0].len();
            let step = |next, (position, item)| FoldStep {
                last: OptionExp::when(wanted(item), len.saturating_sub(position) + lit(1)),
                next,
            };
            let left = numbered.search(lit(1), step) - lit(1);
            items.loops[0].start = numbered.loops[0].start;
            OptionExp::when(!left.is_zero(), len - left)
        })
    }

    /// Returns the position, counted from the front, of the last item for which `wanted` is true, or `None`.
    /// It has the limits of [`next_back`](Consumers::next_back).
    #[track_caller]
    fn rposition(&mut self, wanted: impl Fn(Self::Item) -> Exp<bool>) -> OptionExp<Exp<usize>> {
        here();
        self.__resume(|items| {
            let mut backwards = items.backwards("rposition");
            let is_found = backwards.any(wanted);
            items.drop_back(&backwards);
            OptionExp::when(is_found, items.loops[0].len())
        })
    }

    /// Returns the first of the least items according to `compare`, or `None` if there are no items.
    #[track_caller]
    fn min_by(self, compare: impl Fn(&Self::Item, &Self::Item) -> OrderingExp) -> OptionExp<Self::Item> {
        self.reduce(|best, item| select(compare(&best, &item).is_gt(), item, best))
    }

    /// Returns the last of the greatest items according to `compare`, or `None` if there are no items.
    #[track_caller]
    fn max_by(self, compare: impl Fn(&Self::Item, &Self::Item) -> OrderingExp) -> OptionExp<Self::Item> {
        self.reduce(|best, item| select(compare(&best, &item).is_gt(), best, item))
    }

    /// Returns the first item with the least key, or `None` if there are no items.
    #[track_caller]
    fn min_by_key<K: Compare>(self, key: impl Fn(&Self::Item) -> K) -> OptionExp<Self::Item> {
        self.map(|item| (key(&item), item)).min_by(|a, b| total_cmp(a.0, b.0)).map(|(_, item)| item)
    }

    /// Returns the last item with the greatest key, or `None` if there are no items.
    #[track_caller]
    fn max_by_key<K: Compare>(self, key: impl Fn(&Self::Item) -> K) -> OptionExp<Self::Item> {
        self.map(|item| (key(&item), item)).max_by(|a, b| total_cmp(a.0, b.0)).map(|(_, item)| item)
    }

    /// Returns the least item, or `None` if there are no items.
    #[track_caller]
    fn min(self) -> OptionExp<Self::Item>
    where
        Self::Item: Compare,
    {
        self.__iter().extreme(Binary::Min, least)
    }

    /// Returns the greatest item, or `None` if there are no items.
    #[track_caller]
    fn max(self) -> OptionExp<Self::Item>
    where
        Self::Item: Compare,
    {
        self.__iter().extreme(Binary::Max, greatest)
    }

    /// Returns whether each item is `<=` the next one.
    #[track_caller]
    fn is_sorted(self) -> Exp<bool>
    where
        Self::Item: Compare,
    {
        here();
        let step = |(is_sorted, last): (Exp<bool>, OptionExp<Self::Item>), item| {
            let is_unsorted = last.is_some & !le(last.value, item);
            FoldStep { last: OptionExp::when(is_unsorted, (lit(false), last)), next: (is_sorted, some(item)) }
        };
        self.__iter().fold_until((lit(true), none()), step).0
    }

    /// Removes and returns the next item if `wanted` is true for it, and otherwise returns `None`. It has the
    /// limits of [`peek`](Consumers::peek).
    #[track_caller]
    fn next_if(&mut self, wanted: impl FnOnce(&Self::Item) -> Exp<bool>) -> OptionExp<Self::Item>
    where
        Self::Item: Referent<<Self::Item as Parts>::Kind>,
    {
        let peeked = self.peek();
        let is_taken = peeked.is_some & provided(peeked.is_some, || wanted(peeked.value));
        self.__resume(|items| {
            items.loops[0].start = offset_index(Binary::Add, items.loops[0].start, is_taken.cast())
        });
        OptionExp::when(is_taken, *peeked.value)
    }

    /// Compares these items with those of `other` lexicographically.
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

    /// Returns whether `other` has equal items, and as many.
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

/// The result of a `try_fold` step: the staged type of an `Option<V>` or of a `Result<V, E>`.
pub trait Outcome<V>: Parts {
    /// Returns `Some(value)` or `Ok(value)`.
    fn success(value: V) -> Self;

    /// Returns whether this is `Some` or `Ok`, and the value, which is arbitrary if not.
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
    /// Implements `min` or `max`, where `better` picks one of two items.
    ///
    /// Taking the first item of a non-dense iterator would need a loop of its own. So for a single integer,
    /// the fold starts from the opposite limit of its type instead.
    fn extreme(self, op: Binary, better: fn(V, V) -> V) -> OptionExp<V> {
        let (&[word], false) = (&words(V::__blank())[..], self.properties.is_dense) else {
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
        // Tell `select` what the payload is when the result is `None`, so that `max().unwrap_or(0)` needs no
        // flag.
        let fact = [result.is_some.word(), words(result.value)[0], words(start)[0]];
        with(|recorder| recorder.payloads_of_none.insert(fact));
        result
    }

    /// Yields each item as `Some`, followed by one `None`. Comparing two such iterators also compares their
    /// lengths.
    fn with_end(self) -> Iter<'a, OptionExp<V>> {
        self.map_pure(some).chain(once(none()))
    }

    /// Returns a reversed copy of this iterator, to pass to [`Iter::drop_back`] later. Refuses the kernel,
    /// naming `method`, unless the iterator is dense.
    fn backwards(&self, method: &str) -> Self {
        self.require_dense(method);
        self.copy().reversed()
    }

    /// Drops from the back of this iterator as many items as have been taken from its reversed copy
    /// `backwards`.
    fn drop_back(&mut self, backwards: &Self) {
        self.loops[0].end = offset_index(Binary::Sub, self.loops[0].end, Exp::new(backwards.loops[0].start));
    }
}
