//! The staged types of ranges, and their three uses: as iterators, in `contains`, and as the bounds of a
//! slice.
//!
//! The macro rewrites `a..b` to a call of [`range`], and the other forms likewise.

use std::ops;

use pitchstone_codegen::ir::{Binary, CheckKind};

use super::{Iter, Iterate, Sequence, to_usize};
use crate::capture::recorder::{check, check_shape, here};
use crate::value::number::{Exp, Int, Prim, cast, is_wide, lit};
use crate::value::{Leaf, Parts, Stage, Value, kept, select};

/// The staged type of `start..end`, or of `start..=end` if `INCLUSIVE`.
#[derive(Clone, Copy)]
pub struct Range<T, const INCLUSIVE: bool> {
    pub start: Exp<T>,
    pub end: Exp<T>,
}

/// The staged type of `start..`. Iterating over it wraps, as in a release build.
#[derive(Clone, Copy)]
pub struct RangeFrom<T> {
    pub start: Exp<T>,
}

/// The staged type of `..end`, or of `..=end` if `INCLUSIVE`.
#[derive(Clone, Copy)]
pub struct RangeTo<T, const INCLUSIVE: bool> {
    pub end: Exp<T>,
}

/// The staged type of `..`.
#[derive(Clone, Copy)]
pub struct RangeFull;

/// A range after `rev` or `step_by`. It yields `first + position * step` for each position in `0..=last`,
/// unless it is `empty`.
///
/// It stores its last position and not its length, because the length of `0..=u64::MAX` does not fit in 64
/// bits.
#[derive(Clone, Copy)]
pub struct Stepped<T> {
    first: Exp<T>,
    step: Exp<T>,
    last: Exp<usize>,
    empty: Exp<bool>,
}

pub fn range<T: Prim>(start: Exp<T>, end: Exp<T>) -> Range<T, false> {
    Range { start, end }
}

pub fn range_inclusive<T: Prim>(start: Exp<T>, end: Exp<T>) -> Range<T, true> {
    Range { start, end }
}

pub fn range_from<T: Prim>(start: Exp<T>) -> RangeFrom<T> {
    RangeFrom { start }
}

pub fn range_to<T: Prim>(end: Exp<T>) -> RangeTo<T, false> {
    RangeTo { end }
}

pub fn range_to_inclusive<T: Prim>(end: Exp<T>) -> RangeTo<T, true> {
    RangeTo { end }
}

impl<T: Prim> RangeFrom<T> {
    pub fn contains(&self, x: &Exp<T>) -> Exp<bool> {
        self.start.at_most(*x)
    }
}

impl<T: Prim, const INCLUSIVE: bool> RangeTo<T, INCLUSIVE> {
    pub fn contains(&self, x: &Exp<T>) -> Exp<bool> {
        x.binary(if INCLUSIVE { Binary::Le } else { Binary::Lt }, self.end)
    }
}

impl<T: Prim, const INCLUSIVE: bool> Range<T, INCLUSIVE> {
    pub fn contains(&self, x: &Exp<T>) -> Exp<bool> {
        self.start.at_most(*x) & RangeTo::<T, INCLUSIVE> { end: self.end }.contains(x)
    }

    pub fn is_empty(&self) -> Exp<bool> {
        !self.contains(&self.start)
    }
}

impl<T: Prim> Range<T, true> {
    pub fn start(&self) -> &'static Exp<T> {
        kept(self.start)
    }

    pub fn end(&self) -> &'static Exp<T> {
        kept(self.end)
    }
}

impl<T: Int, const INCLUSIVE: bool> Range<T, INCLUSIVE> {
    /// Returns `end - start` as an unsigned number, which is arbitrary if the range is empty.
    fn span(&self) -> Exp<T::Unsigned> {
        // Clamping an unsigned start stops the subtraction from wrapping for an empty range. So the compiler
        // knows that the last position is no greater than the end.
        let start = if T::TYPE.is_signed() { self.start } else { self.end.min(self.start) };
        (self.end - start).cast_unsigned()
    }

    /// Returns the range as a [`Stepped`] with a step of one. A 128-bit range is cut off after 2^64 items.
    fn stepped(&self) -> Stepped<T> {
        let last = self.span().to_index().saturating_sub(lit(usize::from(!INCLUSIVE)));
        Stepped { first: self.start, step: lit(T::ONE), last, empty: self.is_empty() }
    }

    /// Returns the range as a [`Stepped`] whose last position is exact. Records a check that panics if a
    /// 128-bit range has more than 2^64 items.
    #[track_caller]
    fn counted(&self) -> Stepped<T> {
        here();
        if is_wide::<T>() {
            let fits = self.is_empty() | self.span().at_most(Exp::of_bits(u64::MAX.into()));
            let message = "a kernel cannot reverse or step through a range of more than 2^64 numbers";
            check(CheckKind::Shape, fits, [lit(0); 2], message);
        }
        self.stepped()
    }

    /// Returns the range's numbers in descending order.
    #[track_caller]
    pub fn rev(self) -> Stepped<T> {
        self.counted().rev()
    }

    /// Returns every `step`th number of the range. Panics if `step` is zero.
    #[track_caller]
    pub fn step_by(self, step: Exp<usize>) -> Stepped<T> {
        self.counted().step_by(step)
    }
}

impl<T: Int> Stepped<T> {
    fn nth_item(&self, position: Exp<usize>) -> Exp<T> {
        let position = cast::<T>(position);
        if (-self.step).known() == Some(T::ONE) {
            self.first - position
        } else {
            self.first + position * self.step
        }
    }

    pub fn rev(self) -> Stepped<T> {
        Stepped { first: self.nth_item(self.last), step: -self.step, ..self }
    }

    #[track_caller]
    pub fn step_by(self, step: Exp<usize>) -> Stepped<T> {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        Stepped { step: self.step * cast(step), last: self.last.binary(Binary::Div, step), ..self }
    }
}

impl<T: Int> RangeFrom<T> {
    #[track_caller]
    pub fn step_by(self, step: Exp<usize>) -> Stepped<T> {
        here();
        check_shape(!step.is_zero(), [step; 2], "`step_by` needs a step of at least 1");
        Stepped { first: self.start, step: cast(step), last: lit(usize::MAX), empty: lit(false) }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int, const INCLUSIVE: bool> Iterate for Range<T, INCLUSIVE> {
    type Item = Exp<T>;

    fn __iter<'a>(self) -> Iter<'a, Exp<T>> {
        match INCLUSIVE {
            false if !is_wide::<T>() => Iter::counting([self.start, self.end].map(Exp::word), Exp::new),
            // In `i64` the end of a narrower type has a successor, so this can be a half-open loop.
            true if size_of::<T>() < 8 => {
                let range = [cast::<i64>(self.start), cast::<i64>(self.end) + lit(1)];
                Iter::counting(range.map(Exp::word), |index| cast(Exp::<i64>::new(index)))
            }
            _ => self.stepped().__iter(),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int> Iterate for Stepped<T> {
    type Item = Exp<T>;

    /// A range of 2^64 items loses its last one, which no device could run long enough to reach.
    fn __iter<'a>(self) -> Iter<'a, Exp<T>> {
        let len = select(self.empty, lit(0), self.last.min(lit(usize::MAX - 1)) + lit(1));
        Iter::indexed(len, move |position| self.nth_item(position))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Int> Iterate for RangeFrom<T> {
    type Item = Exp<T>;

    fn __iter<'a>(self) -> Iter<'a, Exp<T>> {
        Iter::indexed(lit(usize::MAX), move |position| self.start + cast(position))
    }
}

/// How many items were taken from the front of a range and from its back, and whether that was all of them.
struct Taken {
    front: Exp<usize>,
    back: Exp<usize>,
    is_all: Exp<bool>,
}

/// Implements [`Sequence`] for a range. `$shorten` computes the range that is left after the [`Taken`] items.
macro_rules! sequence {
    ($Range:ty, |$range:ident, $taken:ident| $shorten:expr) => {
        impl<T: Int> Sequence for $Range {
            fn __resume<R>(&mut self, f: impl FnOnce(&mut Iter<'_, Exp<T>>) -> R) -> R {
                let mut items = self.__iter();
                let before = items.loops[0].clone();
                let (result, after) = (f(&mut items), &items.loops[0]);
                let (front, back) = (
                    to_usize(after.start) - to_usize(before.start),
                    to_usize(before.end) - to_usize(after.end),
                );
                let ($range, $taken) = (*self, Taken { front, back, is_all: !after.has_items() });
                *self = $shorten;
                result
            }

            fn __rest(&self) -> Iter<'_, Exp<T>> {
                self.__iter()
            }
        }

        impl<T: Int> $Range {
            /// Returns the range itself.
            #[allow(clippy::should_implement_trait)]
            pub fn into_iter(self) -> Self {
                self
            }
        }
    };
}

sequence!(Range<T, false>, |range, taken| Range { start: range.start + cast(taken.front), end: range.end - cast(taken.back) });
sequence!(Range<T, true>, |range, taken| {
    let rest = (range.start + cast(taken.front), range.end - cast(taken.back));
    let (start, end) = select(taken.is_all, (lit(T::ONE), lit(T::ZERO)), rest);
    Range { start, end }
});
sequence!(RangeFrom<T>, |range, taken| RangeFrom { start: range.start + cast(taken.front) });
sequence!(Stepped<T>, |range, taken| Stepped {
    first: range.nth_item(taken.front),
    last: range.last - taken.front - taken.back,
    empty: taken.is_all,
    ..range
});

/// Implements [`Parts`] for a range, so that an `if` or a loop can carry it. `$Written` is its type in the
/// user's source.
macro_rules! parts {
    ($Range:ty, $Written:ty, $($field:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<T: Prim> Parts for $Range {
            crate::__written_as!($Written);

            fn __leaves(&mut self, f: &mut dyn FnMut(&mut Leaf)) {
                $(self.$field.__leaves(f);)*
            }

            fn __blank() -> Self {
                Self { $($field: Exp::default()),* }
            }
        }
    };
}

/// Implements [`Parts`], [`Value`] and [`Stage`] for each staged range and its `std` counterpart.
macro_rules! values {
    ($($Range:ty, $Host:ty, $($field:ident)*;)*) => {$(
        parts!($Range, $Host, $($field)*);

        #[diagnostic::do_not_recommend]
        impl<T: Prim> Value for $Range {
            type Host = $Host;
        }

        #[diagnostic::do_not_recommend]
        impl<T: Prim> Stage for $Host {
            type Exp = $Range;
        }
    )*};
}

parts!(Stepped<T>, Self, first step last empty);
values! {
    Range<T, false>, ops::Range<T>, start end;
    Range<T, true>, ops::RangeInclusive<T>, start end;
    RangeFrom<T>, ops::RangeFrom<T>, start;
}

/// A range of `usize`, which can index a slice.
#[diagnostic::on_unimplemented(
    message = "a slice cannot be indexed by `{Self}`",
    note = "its ranges are of `usize`"
)]
pub trait Bounds: Sized {
    /// Returns the start and the exclusive end in a slice of `len` elements, and whether the end fits in a
    /// `usize`, which that of `..=usize::MAX` does not.
    fn __ends(self, len: Exp<usize>) -> (Exp<usize>, Exp<usize>, Exp<bool>);

    /// Returns the start and the exclusive end, and records a check that panics if the end overflows.
    #[track_caller]
    fn __bounds(self, len: Exp<usize>) -> (Exp<usize>, Exp<usize>) {
        here();
        let (start, end, fits) = self.__ends(len);
        check(CheckKind::Bounds, fits, [lit(0); 2], "attempted to index slice up to maximum usize");
        (start, end)
    }
}

impl<const INCLUSIVE: bool> Bounds for Range<usize, INCLUSIVE> {
    fn __ends(self, _: Exp<usize>) -> (Exp<usize>, Exp<usize>, Exp<bool>) {
        (self.start, self.end + lit(INCLUSIVE.into()), lit(!INCLUSIVE) | self.end.below(lit(usize::MAX)))
    }
}

impl<const INCLUSIVE: bool> Bounds for RangeTo<usize, INCLUSIVE> {
    fn __ends(self, len: Exp<usize>) -> (Exp<usize>, Exp<usize>, Exp<bool>) {
        Range::<usize, INCLUSIVE> { start: lit(0), end: self.end }.__ends(len)
    }
}

impl Bounds for RangeFrom<usize> {
    fn __ends(self, len: Exp<usize>) -> (Exp<usize>, Exp<usize>, Exp<bool>) {
        (self.start, len, lit(true))
    }
}

impl Bounds for RangeFull {
    fn __ends(self, len: Exp<usize>) -> (Exp<usize>, Exp<usize>, Exp<bool>) {
        (lit(0), len, lit(true))
    }
}
