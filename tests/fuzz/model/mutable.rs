//! `Mutable` in plain Rust, with a race detector. A race abandons the run, since its result is unspecified.

use std::cell::RefCell;

use super::pull::{Element, Pull};
use super::trace::{self, LEVELS, Place};
use crate::bits::{Bits, from_bits};

/// How one element has been accessed during one parallel loop: by which item first, whether by any other
/// item, and whether any access was a write.
#[derive(Clone, Copy)]
struct Uses {
    first: Place,
    by_others: bool,
    written: bool,
}

struct Slot<T> {
    value: T,
    uses: [Option<Uses>; LEVELS],
}

#[derive(Clone, Copy)]
pub struct Mutable<T: 'static> {
    len: usize,
    slots: &'static RefCell<Vec<Slot<T>>>,
    /// The array's position among `xs`, `ys` and `cells`, or `None` for a local array.
    operand: Option<usize>,
}

impl<T: Element> Mutable<T> {
    fn of(values: Vec<T>) -> Mutable<T> {
        let slots: Vec<_> = values.into_iter().map(|value| Slot { value, uses: [None; LEVELS] }).collect();
        Mutable { len: slots.len(), slots: trace::keep(RefCell::new(slots)), operand: None }
    }

    pub fn input(operand: usize, bits: &[u128]) -> Mutable<T>
    where
        T: Bits,
    {
        let len = if trace::is_endless(operand) { usize::MAX } else { bits.len() };
        Mutable { len, operand: Some(operand), ..Mutable::of(from_bits(bits)) }
    }

    pub fn filled(len: usize, x: T) -> Mutable<T> {
        Mutable::of(vec![x; len])
    }

    pub fn contents(self) -> Vec<T> {
        self.slots.borrow().iter().map(|slot| slot.value).collect()
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn update(self, f: impl Fn(usize, T) -> T) {
        Pull::indices(self.len).for_each(|i| set(self, i, f(i, get(self, i))));
    }

    fn slot<R>(self, i: usize, f: impl FnOnce(&mut Slot<T>) -> R) -> Option<R> {
        if let Some(operand) = self.operand {
            trace::touch(operand, i);
        }
        trace::require(i < self.len);
        self.slots.borrow_mut().get_mut(i).map(f)
    }
}

impl Mutable<u32> {
    /// Adds `x` to element `i`. The old value is not returned, since it depends on the order of the threads.
    pub fn atomic_add(self, i: usize, x: u32) {
        self.slot(i, |slot| slot.value += x);
    }
}

impl<T> Slot<T> {
    /// Records an access by the current item, and returns the value. Abandons the run on a race: two items of
    /// one parallel loop access the element, and at least one writes it.
    fn access(&mut self, writes: bool) -> &mut T {
        for (uses, place) in self.uses.iter_mut().zip(trace::places()) {
            let Some(place) = place else { break };
            let fresh = Uses { first: place, by_others: false, written: false };
            let uses = uses.insert(uses.filter(|uses| uses.first.0 == place.0).unwrap_or(fresh));
            uses.by_others |= uses.first != place;
            uses.written |= writes;
            if uses.by_others && uses.written {
                trace::abandon();
            }
        }
        &mut self.value
    }
}

pub fn get<T: Element>(cells: Mutable<T>, i: usize) -> T {
    cells.slot(i, |slot| *slot.access(false)).unwrap_or_else(T::zero)
}

pub fn set<T: Element>(cells: Mutable<T>, i: usize, x: T) {
    cells.slot(i, |slot| *slot.access(true) = x);
}
