//! [`Cursor`]: an iterator that is advanced one item at a time from inside another iterator's loop, as the
//! second argument of a non-dense `zip` is.

use std::borrow::BorrowMut;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::thread;

use super::{Consumers, Sequence};
use crate::control::Ambient;
use crate::value::enums::OptionExp;
use crate::value::{Leaf, Parts};

/// Keeps the position of an iterator `S` in an [`Ambient`] variable, so that the loops of the consuming
/// iterator carry it from one iteration to the next. `Holder` is the `S` or a `&mut` to it, which gets the
/// final position when the cursor is dropped.
pub(super) struct Cursor<S: Sequence, Holder: BorrowMut<S>> {
    holder: RefCell<Holder>,
    position: Ambient,
    sequence: PhantomData<S>,
}

/// Returns the run-time state of an iterator.
fn position(items: &mut impl Sequence) -> Vec<Leaf> {
    let mut parts = Vec::new();
    items.visit(&mut |leaf| parts.push(*leaf));
    parts
}

/// Sets the run-time state of an iterator to the current value of `position`.
fn move_to(items: &mut impl Sequence, position: &Ambient) {
    let mut parts = position.parts().into_iter();
    items.visit(&mut |leaf| *leaf = parts.next().unwrap_or(*leaf));
}

impl<S: Sequence<Item: Parts>, Holder: BorrowMut<S>> Cursor<S, Holder> {
    pub fn new(mut holder: Holder) -> Self {
        let position = Ambient::of_parts(position(holder.borrow_mut()));
        Cursor { holder: RefCell::new(holder), position, sequence: PhantomData }
    }

    /// Records the code that takes the next item.
    pub fn next(&self) -> OptionExp<S::Item> {
        let mut holder = self.holder.borrow_mut();
        let items: &mut S = (*holder).borrow_mut();
        move_to(items, &self.position);
        let item = Consumers::next(items);
        self.position.set_parts(position(items));
        item
    }
}

impl<S: Sequence, Holder: BorrowMut<S>> Drop for Cursor<S, Holder> {
    fn drop(&mut self) {
        if !thread::panicking() {
            move_to(self.holder.get_mut().borrow_mut(), &self.position);
        }
    }
}
