//! Clear compile errors for assigning to an element of a `Pull`, and for indexing a `Push`.
//!
//! The macro turns indexing into calls of methods such as `__set`. If those were missing, rustc's error would
//! name them. So they exist, with a bound that nothing meets and that carries our own message. The
//! `for<'any>` in such a bound stops rustc from checking it until the method is called.

use super::{Mutable, Pull, Push};
use crate::capture::recorder::fail;
use crate::capture::staging::{Slot, Trail};
use crate::value::number::Exp;
use crate::value::{Stage, leaves};

#[diagnostic::on_unimplemented(
    message = "an element of a `Pull` cannot be changed",
    label = "a `Pull` is only a way to read",
    note = "take a `Mutable` instead, make one with `compute_mut()`, or return a `Push` with the new elements"
)]
/// An item type of a `Pull` through which an assignment is allowed.
pub trait Assignable {}

/// `rows[i][j] = x` is allowed on a `Pull` of `Mutable`s, because it changes an element of a row, and not the
/// `Pull`.
#[diagnostic::do_not_recommend]
impl<T> Assignable for Mutable<T> {}

#[diagnostic::do_not_recommend]
impl<T: Assignable> Assignable for Pull<T> {}

#[diagnostic::on_unimplemented(
    message = "a `Push` cannot be indexed",
    label = "a `Push` is only a way to write",
    note = "store it with `compute()`, which gives a `Pull`"
)]
/// A bound that no type meets. It exists to give indexing a `Push` a clear compile error.
pub trait Indexable {}

const NEVER: &str = "nothing meets the bound";

#[doc(hidden)]
impl<T: Stage> Pull<T> {
    pub fn __set(self, _: Exp<usize>, _: T::Exp, _: &Trail)
    where
        for<'any> (): Assignable,
    {
        unreachable!("{NEVER}")
    }

    #[track_caller]
    pub fn __slot(self, index: Exp<usize>, _: &Trail) -> Slot<'static, T::Exp>
    where
        T: Assignable,
    {
        let row = self.__get(index);
        Slot::new(row, move |new| {
            if leaves(new) != leaves(row) {
                fail("a row cannot be replaced; change its elements with `update` or `write_to`");
            }
        })
    }

    pub fn __borrow(self, _: Exp<usize>) -> Slot<'static, T::Exp>
    where
        for<'any> (): Assignable,
    {
        unreachable!("{NEVER}")
    }
}

#[doc(hidden)]
impl<T: Stage> Push<T> {
    pub fn __follow(self, index: Exp<usize>, _: &Trail) -> T::Exp
    where
        for<'any> (): Indexable,
    {
        self.__get(index)
    }

    pub fn __get(self, _: Exp<usize>) -> T::Exp
    where
        for<'any> (): Indexable,
    {
        unreachable!("{NEVER}")
    }
}
