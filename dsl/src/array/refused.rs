//! Indexing that an array does not have. The methods exist so that the error speaks of `xs[i]`, not of them.
//! The `for` in their bounds stops rustc from checking those before a call.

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
pub trait Assignable {}

/// `rows[i][j] = x` changes an element of the row, and not the `Pull` of rows.
#[diagnostic::do_not_recommend]
impl<T> Assignable for Mutable<T> {}

#[diagnostic::do_not_recommend]
impl<T: Assignable> Assignable for Pull<T> {}

#[diagnostic::on_unimplemented(
    message = "a `Push` cannot be indexed",
    label = "a `Push` is only a way to write",
    note = "store it with `compute()`, which gives a `Pull`"
)]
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
