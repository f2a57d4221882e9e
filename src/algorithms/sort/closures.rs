//! The traits for the key functions and comparisons that the sorts take.
//!
//! A function may take elements by value, as the other algorithms' operations do, or by reference, as those
//! of `std` do. The two blanket implementations of each trait would overlap, so the marker parameter `Form`
//! keeps them apart.

use std::cmp::Ordering;

use pitchstone::order::SortKey;
use pitchstone::prelude::*;

/// A `#[kernel]` function or a `kernel_fn!` that maps `T` or `&T` to a sort key. `Form` says which of the two
/// it takes, and is always inferred.
pub trait KeyFunction<T: Element, Form>: Copy + Send + Sync + 'static {
    /// The staged type of the key, which represents it during capture.
    type Key: SortKey;

    /// Records a call of the function on `x`.
    fn key(self, x: T::Exp) -> Self::Key;
}

/// A `#[kernel]` function or a `kernel_fn!` that maps two `T` or two `&T` to an `Ordering`. `Form` says which
/// of the two it takes, and is always inferred.
pub trait Comparison<T: Element, Form>: Copy + Send + Sync + 'static {
    /// Records a call of the function, and returns whether it puts `a` before `b`.
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool>;
}

pub struct ByValue;
pub struct ByReference;

type StagedOrdering = <Ordering as pitchstone::Stage>::Exp;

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

impl<T: Element, F: Fn(T::Exp, T::Exp) -> StagedOrdering + Copy + Send + Sync + 'static>
    Comparison<T, ByValue> for F
{
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool> {
        self(a, b).is_lt()
    }
}

impl<T: Element, F: Fn(&T::Exp, &T::Exp) -> StagedOrdering + Copy + Send + Sync + 'static>
    Comparison<T, ByReference> for F
{
    fn is_less(self, a: T::Exp, b: T::Exp) -> Exp<bool> {
        self(&a, &b).is_lt()
    }
}
