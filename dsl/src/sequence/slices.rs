//! `&[T]` in kernels, and the methods that read a slice or an array.

use std::rc::Rc;

use pitchstone_codegen::ir::CheckKind;

use super::lookup::Position;
use super::sources::references;
use super::{Adapters, Bounds, Consumers, Iter, Iterate, repeat};
use crate::array::{Mutable, Pull};
use crate::capture::recorder::{check, here};
use crate::capture::staging::{Trail, element_at};
use crate::control::Ambient;
use crate::value::element::{Element, lift};
use crate::value::enums::{OptionExp, OrderingExp, ResultExp};
use crate::value::number::{Compare, Equal, Exp, equal, lit, total_cmp};
use crate::value::side::{InKernel, OnHost, Sided};
use crate::value::{Leaf, Parts, Stage, Value};

/// The staged type of `&[T]`.
///
/// It wraps a `Pull`, to hide the `Pull`'s own methods. So `first`, `chunks` and the like have the meanings
/// that they have in `std`.
pub struct SliceExp<T>(pub(super) Pull<T>);

/// Implements the staging traits, indexing and the read-only methods for a slice type that wraps a `Pull`.
/// `$Written` is its type in the user's source.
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

impl<T: Stage<Exp: Compare>> SliceExp<T> {
    /// Compares this slice with `other` lexicographically. Floats are ordered as by `total_cmp`.
    #[track_caller]
    #[allow(clippy::should_implement_trait)]
    pub fn cmp(self, other: impl AsSlice<Element = T>) -> OrderingExp {
        self.iter().cmp(other.__pull().iter())
    }
}

/// An argument that can be passed to a `&[T]` parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a slice in a kernel",
    note = "an array, a `Pull`, a `Mutable` or a range of one can"
)]
pub trait AsSlice {
    type Element: Stage;

    /// Returns the elements as a `Pull`.
    fn __pull(&self) -> Pull<Self::Element>;

    fn __as_slice(&self) -> SliceExp<Self::Element> {
        SliceExp(self.__pull())
    }
}

/// Implements [`AsSlice`]. Each line has the generics, the type, its element type, and the conversion to a
/// `Pull`.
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
    [E: Sided<Side: Holds<E>>, const N: usize] [E; N] => <E::Side as Holds<E>>::Element, |array| table(array.iter().map(E::Side::staged).collect());
    [T: Element] [T] => T, |host| table(host.iter().copied().map(lift).collect());
    [T: Element] Vec<T> => T, |host| host[..].__pull();
    [S: AsSlice + ?Sized] &S => S::Element, |inner| S::__pull(inner);
    [S: AsSlice + ?Sized] &mut S => S::Element, |inner| S::__pull(inner);
}

/// Converts the element `E` of an array to a staged value. `Self` says whether the array is a kernel's, whose
/// elements are staged already, or a host constant, whose elements must be lifted.
pub trait Holds<E> {
    type Element: Stage;

    fn staged(element: &E) -> <Self::Element as Stage>::Exp;
}

impl<V: Value> Holds<V> for InKernel {
    type Element = V::Host;

    fn staged(element: &V) -> V {
        *element
    }
}

impl<T: Element> Holds<T> for OnHost {
    type Element = T;

    fn staged(element: &T) -> T::Exp {
        lift(*element)
    }
}

/// Returns a `Pull` that selects among `values` by its index.
fn table<V: Value>(values: Vec<V>) -> Pull<V::Host> {
    Pull::make(lit(values.len()), None, move |i| element_at(&values, i))
}

type Ref<S> = &'static <<S as AsSlice>::Element as Stage>::Exp;
type Slice<S> = SliceExp<<S as AsSlice>::Element>;

/// The read-only methods of slices and arrays in a kernel. Each has the meaning of `std`'s slice method with
/// the same name, and runs sequentially at the current level.
pub trait SliceMethods: AsSlice {
    /// Implements `xs[range]`.
    #[track_caller]
    fn __slice(&self, range: impl Bounds) -> Slice<Self> {
        SliceExp(self.__pull().__slice(range))
    }

    /// Iterates over references to the elements.
    fn iter<'a>(&self) -> Iter<'a, &'a <Self::Element as Stage>::Exp> {
        self.__pull().iter()
    }

    /// Returns a reference to the element at an index, or the slice in a range, or `None` if that is out of
    /// bounds.
    #[track_caller]
    fn get<I: Position<Self::Element>>(&self, index: I) -> OptionExp<I::InSlice> {
        let found = index.of(self.__pull());
        OptionExp::when(found.is_some, I::in_slice(found.value))
    }

    /// Returns a reference to the first element, or `None` if the slice is empty.
    fn first(&self) -> OptionExp<Ref<Self>> {
        self.__pull().get(lit(0))
    }

    /// Returns a reference to the last element, or `None` if the slice is empty.
    fn last(&self) -> OptionExp<Ref<Self>> {
        self.iter().next_back()
    }

    /// Returns the first element and the rest, or `None` if the slice is empty.
    fn split_first(&self) -> OptionExp<(Ref<Self>, Slice<Self>)> {
        let first = self.first();
        OptionExp::when(first.is_some, (first.value, SliceExp(self.__pull().skip(lit(1)))))
    }

    /// Returns the last element and the rest, or `None` if the slice is empty.
    fn split_last(&self) -> OptionExp<(Ref<Self>, Slice<Self>)> {
        let (last, xs) = (self.last(), self.__pull());
        OptionExp::when(last.is_some, (last.value, SliceExp(xs.take(xs.len().saturating_sub(lit(1))))))
    }

    /// Returns the first `mid` elements and the rest. Panics if `mid` exceeds the length.
    #[track_caller]
    fn split_at(&self, mid: Exp<usize>) -> (Slice<Self>, Slice<Self>) {
        here();
        let xs = self.__pull();
        check(CheckKind::Bounds, mid.at_most(xs.len()), [mid; 2], "mid > len");
        (SliceExp(xs.take(mid)), SliceExp(xs.skip(mid)))
    }

    /// Iterates over all overlapping windows of `size` elements. Panics if `size` is zero.
    #[track_caller]
    fn windows<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        self.__pull().windows(size).__iter().map_pure(SliceExp)
    }

    /// Iterates over chunks of `size` elements, of which the last may be shorter. Panics if `size` is zero.
    #[track_caller]
    fn chunks<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        self.__pull().chunks(size).__iter().map_pure(SliceExp)
    }

    /// Iterates over chunks of exactly `size` elements; [`Iter::remainder`] returns those left over. Panics
    /// if `size` is zero.
    #[track_caller]
    fn chunks_exact<'a>(&self, size: Exp<usize>) -> Iter<'a, Slice<Self>> {
        let (xs, chunks) = (self.__pull(), self.__pull().whole_chunks(size));
        let remainder = Some(Rc::new(SliceExp(xs.skip(chunks.loops[0].len() * size))));
        Iter { remainder, ..chunks.map_pure(SliceExp) }
    }

    /// Returns whether some element equals `x`.
    #[track_caller]
    fn contains(&self, x: &<Self::Element as Stage>::Exp) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        self.iter().any(|item| equal(*item, *x))
    }

    /// Returns whether the slice begins with the elements of `prefix`.
    #[track_caller]
    fn starts_with(&self, prefix: impl AsSlice<Element = Self::Element>) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        self.__pull().take(prefix.__pull().len()).iter().eq(prefix.__pull().iter())
    }

    /// Returns whether the slice ends with the elements of `suffix`.
    #[track_caller]
    fn ends_with(&self, suffix: impl AsSlice<Element = Self::Element>) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        let (xs, suffix) = (self.__pull(), suffix.__pull());
        xs.skip(xs.len().saturating_sub(suffix.len())).iter().eq(suffix.iter())
    }

    /// Returns the slice after `prefix`, or `None` if it does not begin with that.
    #[track_caller]
    fn strip_prefix(&self, prefix: impl AsSlice<Element = Self::Element>) -> OptionExp<Slice<Self>>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        OptionExp::when(self.starts_with(&prefix), SliceExp(self.__pull().skip(prefix.__pull().len())))
    }

    /// Returns the slice before `suffix`, or `None` if it does not end with that.
    #[track_caller]
    fn strip_suffix(&self, suffix: impl AsSlice<Element = Self::Element>) -> OptionExp<Slice<Self>>
    where
        <Self::Element as Stage>::Exp: Equal,
    {
        let xs = self.__pull();
        OptionExp::when(
            self.ends_with(&suffix),
            SliceExp(xs.take(xs.len().saturating_sub(suffix.__pull().len()))),
        )
    }

    /// Iterates over the subslices between the elements for which `separates` is true.
    #[track_caller]
    fn split<'a>(
        &self,
        separates: impl Fn(&<Self::Element as Stage>::Exp) -> Exp<bool> + 'a,
    ) -> Iter<'a, Slice<Self>> {
        let (xs, next) = (self.__pull(), Ambient::new(lit(0usize)));
        let start = next.clone();
        repeat(()).take_while(move |()| start.get::<Exp<usize>>().at_most(xs.len())).map(move |()| {
            let (start, rest) = (next.get::<Exp<usize>>(), xs.skip(next.get()));
            let len = rest.iter().position(&separates).unwrap_or(rest.len());
            next.set(start + len + lit(1));
            SliceExp(rest.take(len))
        })
    }

    /// Returns whether every byte is ASCII.
    #[track_caller]
    fn is_ascii(&self) -> Exp<bool>
    where
        Self: AsSlice<Element = u8>,
    {
        self.iter().all(|byte| byte.is_ascii())
    }

    /// Returns whether two byte slices are equal, ignoring the case of ASCII letters.
    #[track_caller]
    fn eq_ignore_ascii_case(&self, other: impl AsSlice<Element = u8>) -> Exp<bool>
    where
        Self: AsSlice<Element = u8>,
    {
        let lower = |xs: Pull<u8>| xs.iter().map_pure(|byte| byte.to_ascii_lowercase());
        lower(self.__pull()).eq(lower(other.__pull()))
    }

    /// Returns the bytes without leading ASCII whitespace.
    #[track_caller]
    fn trim_ascii_start(&self) -> SliceExp<u8>
    where
        Self: AsSlice<Element = u8>,
    {
        SliceExp(self.__pull().skip(self.iter().take_while(|byte| byte.is_ascii_whitespace()).count()))
    }

    /// Returns the bytes without trailing ASCII whitespace.
    #[track_caller]
    fn trim_ascii_end(&self) -> SliceExp<u8>
    where
        Self: AsSlice<Element = u8>,
    {
        let blanks = self.iter().rev().take_while(|byte| byte.is_ascii_whitespace()).count();
        SliceExp(self.__pull().take(self.__pull().len() - blanks))
    }

    /// Returns the bytes without leading or trailing ASCII whitespace.
    #[track_caller]
    fn trim_ascii(&self) -> SliceExp<u8>
    where
        Self: AsSlice<Element = u8>,
    {
        self.trim_ascii_start().trim_ascii_end()
    }

    /// Returns whether each element is `<=` the next one.
    #[track_caller]
    fn is_sorted(&self) -> Exp<bool>
    where
        <Self::Element as Stage>::Exp: Compare,
    {
        self.iter().is_sorted()
    }

    /// Returns the index of the first element for which `is_before` is false, by binary search in a
    /// partitioned slice.
    #[track_caller]
    fn partition_point(&self, is_before: impl Fn(&<Self::Element as Stage>::Exp) -> Exp<bool>) -> Exp<usize> {
        self.__pull().partition_point(is_before)
    }

    /// Searches a sorted slice for `x`. Returns `Ok` with its index, or `Err` with the index at which it
    /// could be inserted.
    #[track_caller]
    fn binary_search(&self, x: &<Self::Element as Stage>::Exp) -> ResultExp<Exp<usize>, Exp<usize>>
    where
        <Self::Element as Stage>::Exp: Compare,
    {
        self.__pull().binary_search(x)
    }

    /// Searches a sorted slice with `compare`, which orders an element against the target. The result is that
    /// of [`binary_search`](SliceMethods::binary_search).
    #[track_caller]
    fn binary_search_by(
        &self,
        compare: impl Fn(&<Self::Element as Stage>::Exp) -> OrderingExp,
    ) -> ResultExp<Exp<usize>, Exp<usize>> {
        self.__pull().binary_search_by(compare)
    }

    /// Searches a slice that is sorted by `key` for the key `wanted`. The result is that of
    /// [`binary_search`](SliceMethods::binary_search).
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
