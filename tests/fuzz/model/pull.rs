//! `Pull` and `Push` in plain Rust. A `Pull` is lazy, so it may have any length; a `Push` is a `Vec`.

use super::mutable::{Mutable, set};
use super::number::Num;
use super::trace::{self, parallel, passes, spend};
use crate::bits::{Bits, from_bits};

pub trait Element: Copy + 'static {
    /// Returns the value that an out-of-bounds read produces.
    fn zero() -> Self;
}

impl<T: Bits> Element for T {
    fn zero() -> T {
        T::from_bits(0)
    }
}

impl<A: Element, B: Element> Element for (A, B) {
    fn zero() -> (A, B) {
        (A::zero(), B::zero())
    }
}

#[derive(Clone, Copy)]
pub struct Pull<T: 'static> {
    len: usize,
    /// Computes the element at an index, which must be below `len`.
    read: &'static dyn Fn(usize) -> T,
}

pub type Push<T> = Vec<T>;

pub fn at<T: Element>(xs: Pull<T>, i: usize) -> T {
    if passes(i < xs.len) { (xs.read)(i) } else { T::zero() }
}

pub fn nothing<T>() -> Push<T> {
    Vec::new()
}

fn area(rows: usize, cols: usize) -> usize {
    rows.checked_mul(cols).expect("the length fits a `usize`")
}

impl<T: Bits> Pull<T> {
    /// Creates a kernel input, with `before` and `after` uninitialised elements around those in `bits`.
    /// Reading an uninitialised element abandons the run.
    pub fn input(operand: usize, bits: &[u128], (before, after): (usize, usize)) -> Pull<T> {
        let elements = from_bits::<T>(bits);
        Pull::from_fn(
            if trace::is_endless(operand) { usize::MAX } else { before + bits.len() + after },
            move |i| {
                trace::touch(operand, i);
                let missing = || if trace::is_endless(operand) { T::zero() } else { trace::abandon() };
                elements.get(i - before).copied().unwrap_or_else(missing)
            },
        )
    }
}

impl Pull<usize> {
    pub fn indices(len: usize) -> Pull<usize> {
        Pull::from_fn(len, |i| i)
    }
}

impl Pull<(usize, usize)> {
    pub fn indices_2d(rows: usize, cols: usize) -> Pull<(usize, usize)> {
        Pull::from_fn(area(rows, cols), move |i| (i / cols, i % cols))
    }
}

/// Views.
impl<T: Copy> Pull<T> {
    pub fn from_fn(len: usize, read: impl Fn(usize) -> T + 'static) -> Pull<T> {
        Pull { len, read: trace::keep(read) }
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// Returns a view of `len` elements, in which element `i` is `self[index(i)]`.
    fn select(self, len: usize, index: impl Fn(usize) -> usize + 'static) -> Pull<T> {
        Pull::from_fn(len, move |i| (self.read)(index(i)))
    }

    pub fn get_or(self, i: usize, default: T) -> T {
        if i < self.len { (self.read)(i) } else { default }
    }

    pub fn map<U: Copy>(self, f: impl Fn(T) -> U + 'static) -> Pull<U> {
        Pull::from_fn(self.len, move |i| f((self.read)(i)))
    }

    pub fn zip<U: Copy>(self, other: Pull<U>) -> Pull<(T, U)> {
        assert_eq!(self.len, other.len);
        Pull::from_fn(self.len, move |i| ((self.read)(i), (other.read)(i)))
    }

    pub fn enumerate(self) -> Pull<(usize, T)> {
        Pull::indices(self.len).zip(self)
    }

    pub fn rev(self) -> Pull<T> {
        self.select(self.len, move |i| self.len - 1 - i)
    }

    pub fn take(self, n: usize) -> Pull<T> {
        Pull { len: self.len.min(n), ..self }
    }

    pub fn skip(self, n: usize) -> Pull<T> {
        self.select(self.len.saturating_sub(n), move |i| n + i)
    }

    pub fn step_by(self, step: usize) -> Pull<T> {
        self.select(self.len.div_ceil(step), move |i| i * step)
    }

    pub fn split_at(self, mid: usize) -> (Pull<T>, Pull<T>) {
        assert!(mid <= self.len);
        (self.take(mid), self.skip(mid))
    }

    pub fn halve(self) -> (Pull<T>, Pull<T>) {
        self.split_at(self.len / 2)
    }

    pub fn odds(self) -> Pull<T> {
        self.skip(1).step_by(2)
    }

    pub fn chain(self, other: Pull<T>) -> Pull<T> {
        let len = self.len.checked_add(other.len).expect("the length fits a `usize`");
        Pull::from_fn(len, move |i| if i < self.len { (self.read)(i) } else { (other.read)(i - self.len) })
    }

    pub fn interleave(self, other: Pull<T>) -> Pull<T> {
        assert!(self.len >= other.len && self.len - other.len <= 1);
        Pull::from_fn(self.chain(other).len, move |i| ([self, other][i % 2].read)(i / 2))
    }

    pub fn resize(self, len: usize, pad: T) -> Pull<T> {
        Pull::from_fn(len, move |i| self.get_or(i, pad))
    }

    pub fn gather(self, indices: Pull<usize>) -> Pull<T>
    where
        T: Element,
    {
        indices.map(move |i| at(self, i))
    }

    pub fn array_chunks<const N: usize>(self) -> Pull<[T; N]> {
        Pull::from_fn(self.len / N, move |i| std::array::from_fn(|n| (self.read)(i * N + n)))
    }

    pub fn chunks(self, n: usize) -> Pull<Pull<T>> {
        Pull::from_fn(self.len.div_ceil(n), move |i| self.skip(i * n).take(n))
    }

    pub fn split_up(self, n: usize) -> Pull<Pull<T>> {
        self.reshape(self.len / n, n)
    }

    pub fn coalesce(self, n: usize) -> Pull<Pull<T>> {
        self.reshape(n, self.len / n).transpose()
    }

    pub fn windows(self, n: usize) -> Pull<Pull<T>> {
        assert!(n > 0);
        Pull::from_fn(self.len.saturating_sub(n - 1), move |i| self.skip(i).take(n))
    }

    pub fn reshape(self, rows: usize, cols: usize) -> Pull<Pull<T>> {
        assert_eq!(area(rows, cols), self.len);
        Pull::from_fn(rows, move |row| self.skip(row * cols).take(cols))
    }
}

/// Operations on an array of rows. Only the last row may be shorter than the others.
impl<T: Copy> Pull<Pull<T>> {
    fn row_len(self, row: usize) -> usize {
        if row < self.len { (self.read)(row).len } else { 0 }
    }

    pub fn flatten(self) -> Pull<T> {
        let (cols, last) = (self.row_len(0), self.len.saturating_sub(1));
        let len = area(last, cols).checked_add(self.row_len(last)).expect("the length fits a `usize`");
        Pull::from_fn(len, move |i| ((self.read)(i / cols).read)(i % cols))
    }

    /// Swaps rows and columns. With no rows, the model returns no columns where a kernel returns empty
    /// columns, but both flatten to an empty array.
    pub fn transpose(self) -> Pull<Pull<T>> {
        Pull::from_fn(self.row_len(0), move |col| self.map(move |row| (row.read)(col)))
    }

    pub fn tile(self, origin: (usize, usize), (rows, cols): (usize, usize), pad: T) -> Pull<Pull<T>> {
        Pull::from_fn(rows, move |down| {
            let row = self.get_or(origin.0 + down, Pull::from_fn(0, move |_| pad));
            Pull::from_fn(cols, move |across| row.get_or(origin.1 + across, pad))
        })
    }
}

/// The result of one item of `per_thread`, `per_warp` or `per_block`: an element or a `Push`.
pub trait Yield {
    type Item;

    fn append_to(self, all: &mut Vec<Self::Item>);
}

impl<T: Bits> Yield for T {
    type Item = T;

    fn append_to(self, all: &mut Vec<T>) {
        all.push(self);
    }
}

/// The operations that read every element.
impl<T: Copy> Pull<T> {
    pub fn fold<S>(self, init: S, f: impl Fn(S, T) -> S) -> S {
        spend(self.len);
        (0..self.len).map(self.read).fold(init, f)
    }

    pub fn reduce(self, identity: T, op: impl Fn(T, T) -> T) -> T {
        self.fold(identity, op)
    }

    pub fn sum(self) -> T
    where
        T: Num,
    {
        self.fold(T::zero(), |a, b| a + b)
    }

    pub fn grid_sum(self) -> Push<T>
    where
        T: Num,
    {
        vec![self.sum()]
    }

    pub fn for_each(self, mut f: impl FnMut(T)) {
        parallel(self.len, |i| f((self.read)(i)));
    }

    pub fn push(self) -> Push<T> {
        let mut all = Vec::new();
        self.for_each(|x| all.push(x));
        all
    }

    pub fn compute(self) -> Pull<T> {
        let stored = self.push();
        Pull::from_fn(self.len, move |i| stored[i])
    }

    pub fn per_thread<Y: Yield>(self, f: impl Fn(T) -> Y) -> Push<Y::Item> {
        let mut all = Vec::new();
        self.for_each(|x| f(x).append_to(&mut all));
        all
    }

    /// Runs like `per_thread`, but spends more fuel, since simulating a warp or a block costs far more.
    pub fn per_warp<Y: Yield>(self, f: impl Fn(T) -> Y) -> Push<Y::Item> {
        spend(self.len.saturating_mul(100));
        self.per_thread(f)
    }

    pub fn per_block<Y: Yield>(self, f: impl Fn(T) -> Y) -> Push<Y::Item> {
        self.per_warp(f)
    }
}

impl<T> Yield for Push<T> {
    type Item = T;

    fn append_to(self, all: &mut Vec<T>) {
        all.extend(self);
    }
}

pub trait PushMethods<T> {
    fn rev(self) -> Push<T>;
    fn chain(self, other: Push<T>) -> Push<T>;
    fn write_to(self, target: Mutable<T>);
}

impl<T: Element> PushMethods<T> for Push<T> {
    fn rev(self) -> Push<T> {
        self.into_iter().rev().collect()
    }

    fn chain(self, other: Push<T>) -> Push<T> {
        [self, other].concat()
    }

    fn write_to(self, target: Mutable<T>) {
        assert_eq!(self.len(), target.len());
        self.into_iter().enumerate().for_each(|(i, x)| set(target, i, x));
    }
}
