//! The functions that steer a sort. Each may take elements by value, as the other algorithms' operations do, or by reference, as
//! those of `std` do.

use std::cmp::Ordering;

use pitchstone::order::SortKey;
use pitchstone::prelude::*;

/// A `#[kernel]` function or a `kernel_fn!` from `T` or `&T` to a key. `Form` says which, and is always inferred.
pub trait KeyFunction<T: Element, Form>: Copy + Send + Sync + 'static {
    /// What stands for its key at capture.
    type Key: SortKey;

    /// Calls it.
    fn key(self, x: T::Exp) -> Self::Key;
}

/// A `#[kernel]` function or a `kernel_fn!` from two `T` or two `&T` to an `Ordering`. `Form` says which, and is always inferred.
pub trait Comparison<T: Element, Form>: Copy + Send + Sync + 'static {
    /// Whether it puts `a` before `b`.
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool>;
}

pub struct ByValue;
pub struct ByReference;

type Verdict = <Ordering as pitchstone::Stage>::Exp;

impl<T: Element, K: SortKey, F: Fn(T::Exp) -> K + Copy + Send + Sync + 'static> KeyFunction<T, ByValue>
    for F
{
    type Key = K;

    fn key(self, x: T::Exp) -> K {
        self(x)
    }
}

impl<T: Element, K: SortKey, F: Fn(&T::Exp) -> K + Copy + Send + Sync + 'static> KeyFunction<T, ByReference>
    for F
{
    type Key = K;

    fn key(self, x: T::Exp) -> K {
        self(&x)
    }
}

impl<T: Element, F: Fn(T::Exp, T::Exp) -> Verdict + Copy + Send + Sync + 'static> Comparison<T, ByValue>
    for F
{
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool> {
        self(a, b).is_lt()
    }
}

impl<T: Element, F: Fn(&T::Exp, &T::Exp) -> Verdict + Copy + Send + Sync + 'static> Comparison<T, ByReference>
    for F
{
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool> {
        self(&a, &b).is_lt()
    }
}
