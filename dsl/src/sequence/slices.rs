//! `&[T]`, and the methods of slices that only read.

use pitchstone_codegen::ir::{Binary, CheckKind};

use super::sources::references;
use super::{Bounds, Consumers, Iter, Iterate};
use crate::array::{Mutable, Pull};
use crate::capture::recorder::{check, here};
use crate::capture::staging::{Trail, element_at};
use crate::control::{choose, predicated, provided, until};
use crate::value::element::{Element, lift};
use crate::value::enums::{OptionExp, OrderingExp, ResultExp};
use crate::value::number::{Compare, Equal, Exp, equal, lit, total_cmp};
use crate::value::{Leaf, Parts, Stage, Value, kept, select};

/// What a `&[T]` is inside a kernel. It differs from a `Pull` in having `std`'s methods, and only those.
pub struct SliceExp<T>(pub(super) Pull<T>);

/// Makes a wrapper of a `Pull` a value of kernels, which is written as `$Written`.
macro_rules! slice_value {
    ($Slice:ident<T: $Bound:ident>, $Written:ty) => {
        impl<T> Clone for $Slice<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $Slice<T> {}

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Stage for $Written {
            type Exp = $Slice<T>;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Value for $Slice<T> {
            type Host = $Written;
        }

        #[diagnostic::do_not_recommend]
        impl<T: $Bound> Parts for $Slice<T> {
            crate::__written_as!($Written);

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
                self.0.__leaves(f);
            }

            fn __blank() -> Self {
                $Slice(Pull::__blank())
            }
        }

        impl<T: $Bound> AsSlice for $Slice<T> {
            type Element = T;

            fn __pull(&self) -> Pull<T> {
                self.0
            }
        }

        impl<T: $Bound> SliceMethods for $Slice<T> {}

        impl<T: $Bound> $Slice<T> {
            pub fn len(self) -> Exp<usize> {
                self.0.len()
            }

            pub fn is_empty(self) -> Exp<bool> {
                self.0.is_empty()
            }

            #[track_caller]
            pub fn try_into<const N: usize>(self) -> ResultExp<[T::Exp; N], ()> {
                self.0.try_into()
            }

            #[track_caller]
            pub fn __get(self, index: Exp<usize>) -> T::Exp {
                self.0.__get(index)
            }

            #[track_caller]
            pub fn __follow(self, index: Exp<usize>, _: &Trail) -> T::Exp {
                self.0.__get(index)
            }

            #[track_caller]
            pub fn __slice(self, range: impl Bounds) -> Self {
                $Slice(self.0.__slice(range))
            }
        }
    };
}

pub(super) use slice_value;

slice_value!(SliceExp<T: Stage>, &'static [T]);

/// What a `&[T]` parameter takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a slice in a kernel",
    note = "an array, a `Pull`, a `Mutable` or a range of one can"
)]
pub trait AsSlice {
    type Element: Stage;

    fn __pull(&self) -> Pull<Self::Element>;

    fn __as_slice(&self) -> SliceExp<Self::Element> {
        SliceExp(self.__pull())
    }
}

/// Each line is the generics, the type, its element, and how to read it.
macro_rules! as_slice {
    ($([$($generics:tt)*] $Source:ty => $Element:ty, |$source:ident| $pull:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> AsSlice for $Source {
            type Element = $Element;

            fn __pull(&self) -> Pull<$Element> {
                let $source = self;
                $pull
            }
        }
    )*};
}

as_slice! {
    [T: Stage] Pull<T> => T, |xs| *xs;
    [T: Element] Mutable<T> => T, |m| m.pull();
    [V: Value, const N: usize] [V; N] => V::Host, |array| table(array.to_vec());
    [T: Element] [T] => T, |host| table(host.iter().copied().map(lift).collect());
    [T: Element] Vec<T> => T, |host| host[..].__pull();
    [S: AsSlice + ?Sized] &S => S::Element, |inner| S::__pull(inner);
    [S: AsSlice + ?Sized] &mut S => S::Element, |inner| S::__pull(inner);
}

fn table<V: Value>(values: Vec<V>) -> Pull<V::Host> {
    Pull::make(lit(values.len()), None, move |i| element_at(&values, i))
}

type Ref<S> = &'static <<S as AsSlice>::Element as Stage>::Exp;
type Slice<S> = SliceExp<<S as AsSlice>::Element>;

/// Each is as `std`'s method of its name.
pub trait SliceMethods: AsSlice {
    #[track_caller]
    fn __slice(&self, range: impl Bounds) -> Slice<Self> {
        SliceExp(self.__pull().__slice(range))
    }

    fn iter<'a>(&self) -> Iter<'a, &'a <Self::Element as Stage>::Exp> {
        self.__pull().iter()
    }

    #[track_caller]
    fn get<I: Position<Self::Element>>(&self, index: I) -> OptionExp<I::InSlice> {
        let found = index.of(self.__pull());
        OptionExp::when(found.is_some, I::in_slice(found.value))
    }

    fn first(&self) -> OptionExp<Ref<Self>> {
        self.__pull().get(lit(0))
    }

    fn last(&self) -> OptionExp<Ref<Self>> {
        self.iter().next_back()
    }

    fn split_first(&self) -> OptionExp<(Ref<Self>, Slice<Self>)> {
        let first = self.first();
        OptionExp::when(first.is_some, (first.value, SliceExp(self.__pull().skip(lit(1)))))
    }

    fn split_last(&self) -> OptionExp<(Ref<Self>, Slice<Self>)> {
        let (last, xs) = (self.last(), self.__pull());
        OptionExp::when(last.is_some, (last.value, SliceExp(xs.take(xs.len().saturating_sub(lit(1))))))
    }

    #[track_caller]
    fn split_at(&self, mid: Exp<usize>) -> (Slice<Self>, Slice<Self>) {
        here();
        let xs = self.__pull();
        check(CheckKind::Bounds, mid.at_most(xs.len()), [mid; 2], "mid > len");
        (SliceExp(xs.take(mid)), SliceExp(xs.skip(mid)))
    }

    #[track_caller]
    fn windows<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        self.__pull().windows(size).__iter().converted(SliceExp)
    }

    #[track_caller]
    fn chunks<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        self.__pull().chunks(size).__iter().converted(SliceExp)
    }

    #[track_caller]
    fn chunks_exact<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        self.__pull().whole_chunks(size).converted(SliceExp)
    }

    #[track_caller]
    fn contains(&self, x: &<Self::Element as Stage>::Exp) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        self.iter().any(|item| equal(*item, *x))
    }

    #[track_caller]
    fn starts_with(&self, prefix: impl AsSlice<Element = Self::Element>) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        self.__pull().take(prefix.__pull().len()).iter().eq(prefix.__pull().iter())
    }

    #[track_caller]
    fn ends_with(&self, suffix: impl AsSlice<Element = Self::Element>) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        let (xs, suffix) = (self.__pull(), suffix.__pull());
        xs.skip(xs.len().saturating_sub(suffix.len())).iter().eq(suffix.iter())
    }

    #[track_caller]
    fn is_sorted(&self) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Compare,
    {
        self.iter().is_sorted()
    }

    #[track_caller]
    fn partition_point(&self, is_before: impl Fn(&<Self::Element as Stage>::Exp) -> Exp<bool>) -> Exp<usize> {
        self.__pull().partition_point(is_before)
    }

    #[track_caller]
    fn binary_search(&self, x: &<Self::Element as Stage>::Exp) -> ResultExp<Exp<usize>, Exp<usize>>
    where
        <Self::Element as Stage>::Exp: Compare,
    {
        self.__pull().binary_search(x)
    }

    #[track_caller]
    fn binary_search_by(
        &self,
        compare: impl Fn(&<Self::Element as Stage>::Exp) -> OrderingExp,
    ) -> ResultExp<Exp<usize>, Exp<usize>> {
        self.__pull().binary_search_by(compare)
    }

    #[track_caller]
    fn binary_search_by_key<K: Compare>(
        &self,
        wanted: &K,
        key: impl Fn(&<Self::Element as Stage>::Exp) -> K,
    ) -> ResultExp<Exp<usize>, Exp<usize>> {
        self.binary_search_by(|x| total_cmp(key(x), *wanted))
    }
}

impl<V: Value, const N: usize> SliceMethods for [V; N] {
    fn iter<'a>(&self) -> Iter<'a, &'a V> {
        references(*self)
    }
}

/// What `get` takes: an index, or a range.
#[diagnostic::on_unimplemented(message = "`get` takes a `usize` or a range of them, not a `{Self}`")]
pub trait Position<T: Stage> {
    /// What it finds in a `Pull`, and in a slice.
    type InPull;
    type InSlice;

    fn of(self, xs: Pull<T>) -> OptionExp<Self::InPull>;

    fn in_slice(found: Self::InPull) -> Self::InSlice;
}

impl<T: Stage> Position<T> for Exp<usize> {
    type InPull = &'static T::Exp;
    type InSlice = &'static T::Exp;

    fn of(self, xs: Pull<T>) -> OptionExp<&'static T::Exp> {
        let exists = self.below(xs.len());
        OptionExp::when(exists, kept(provided(exists, || xs.at(self))))
    }

    fn in_slice(found: &'static T::Exp) -> &'static T::Exp {
        found
    }
}

#[diagnostic::do_not_recommend]
impl<T: Stage, R: Bounds> Position<T> for R {
    type InPull = Pull<T>;
    type InSlice = SliceExp<T>;

    fn of(self, xs: Pull<T>) -> OptionExp<Pull<T>> {
        let (start, end, fits) = self.__ends(xs.len());
        let exists = fits & start.at_most(end) & end.at_most(xs.len());
        OptionExp::when(exists, predicated(exists, || xs.slice_range(start, end)))
    }

    fn in_slice(found: Pull<T>) -> SliceExp<T> {
        SliceExp(found)
    }
}

impl<T: Stage> Pull<T> {
    /// An iterator over references to the elements, with `std`'s adapters and their sequential meaning.
    ///
    /// ```
    /// # use pitchstone::prelude::*;
    /// #[kernel]
    /// fn rising_steps(xs: Pull<i32>) -> Push<usize> {
    ///     xs.chunks(4).per_thread(|row| row.iter().zip(row.iter().skip(1)).filter(|(a, b)| a < b).count())
    /// }
    ///
    /// # let cuda = Cuda::new()?;
    /// let xs = cuda.copy_in(&[1, 2, 0, 5, 9, 8])?;
    /// assert_eq!(cuda.capture(64, rising_steps)?.call((&xs,))?.copy_out()?, [2, 0]);
    /// # Ok::<(), pitchstone::Error>(())
    /// ```
    pub fn iter<'a>(self) -> Iter<'a, &'a T::Exp> {
        references(self)
    }

    /// A reference to an element, or a view of a range; `None` if there is none. It is as on a slice.
    #[track_caller]
    pub fn get<I: Position<T>>(self, index: I) -> OptionExp<I::InPull> {
        here();
        index.of(self)
    }

    /// The elements as an array, if there are exactly `N`.
    #[track_caller]
    pub fn try_into<const N: usize>(self) -> ResultExp<[T::Exp; N], ()> {
        here();
        let fits = self.len().equals(lit(N));
        ResultExp::when(fits, provided(fits, || std::array::from_fn(|n| self.at(lit(n)))), ())
    }

    /// The index of the first element for which `is_before` fails, if it holds for all before that and for none after.
    /// It is as on a slice.
    #[track_caller]
    pub fn partition_point(self, is_before: impl Fn(&T::Exp) -> Exp<bool>) -> Exp<usize> {
        self.binary_search_by(|x| {
            let is_before = is_before(x);
            OrderingExp::of(is_before, !is_before)
        })
        .error
    }

    /// `Ok` with the index of `x` among sorted elements, or `Err` with the index at which it would go. It is as on a slice,
    /// and floats are ordered as by `total_cmp`.
    #[track_caller]
    pub fn binary_search(self, x: &T::Exp) -> ResultExp<Exp<usize>, Exp<usize>>
    where
        T::Exp: Compare,
    {
        self.binary_search_by(|element| total_cmp(*element, *x))
    }

    /// [`binary_search`](Pull::binary_search), for a `compare` that says how an element stands to what is wanted.
    #[track_caller]
    pub fn binary_search_by(
        self,
        compare: impl Fn(&T::Exp) -> OrderingExp,
    ) -> ResultExp<Exp<usize>, Exp<usize>> {
        here();
        // The number of steps depends only on the length, so the threads of a warp stay together.
        let halve = |(base, size): (Exp<usize>, Exp<usize>)| {
            let half = size / lit(2);
            let base = select(compare(&self.at(base + half)).is_gt(), base, base + half);
            ((base, size - half), (size - half).at_most(lit(1)))
        };
        let search = || {
            let base = choose(self.len().at_most(lit(1)), || lit(0), || until((lit(0), self.len()), halve).0);
            let order = compare(&self.at(base));
            ResultExp::when(order.is_eq(), base, base + order.is_lt().cast())
        };
        choose(self.is_empty(), || ResultExp::when(lit(false), lit(0), lit(0)), search)
    }

    #[track_caller]
    pub(super) fn whole_chunks<'a>(self, size: Exp<usize>) -> Iter<'a, Pull<T>> {
        here();
        check(CheckKind::Shape, !size.is_zero(), [size; 2], "chunk size must be non-zero");
        let count = self.len().binary(Binary::Div, size);
        Iter::indexed(count, move |i| self.window(i * size, size))
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __slice(self, range: impl Bounds) -> Pull<T> {
        let (start, end) = range.__bounds(self.len());
        self.slice_range(start, end)
    }
}

impl<T: Element> Mutable<T> {
    /// An iterator over references to the elements. See [`Pull::iter`].
    pub fn iter<'a>(self) -> Iter<'a, &'a T::Exp> {
        references(self)
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __slice(self, range: impl Bounds) -> Mutable<T> {
        let (start, end) = range.__bounds(self.len());
        self.slice_range(start, end)
    }
}
