//! Closures that change a variable which they capture.
//!
//! A kernel's closure holds copies, so that it can be called any number of times. For `xs.iter().for_each(|x| n += x)` the
//! macro therefore lends `n` to the closure for the length of the call:
//!
//! ```text
//! let lending = Lending::default();
//! xs.iter().for_each({
//!     let loan = AsStaged.loan(n);
//!     lending.open(&loan, n);
//!     move |x| { let before = loan.get(); let mut n = before; n += x; loan.set(before, n); }
//! });
//! lending.repay(&mut n);
//! ```
//!
//! Meanwhile the value is an ambient variable, which the loop inside `for_each` carries. A closure that runs after its
//! lending has ended reads its own copy, and is refused if it changes that.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::tiers::{AsHost, AsStaged};
use crate::capture::recorder::with;
use crate::control::{Ambient, WeakAmbient, refuse_change};
use crate::value::{Parts, from_leaves, leaves};

/// What the recorder keeps for this module.
#[derive(Default)]
pub(crate) struct Loans {
    count: u32,
    /// The variable of each loan that has been opened.
    open: FxHashMap<u32, WeakAmbient>,
    /// The parts that each closure has changed since they were last given back. Only those are given back, since in Rust
    /// the caller may change a struct's other fields meanwhile.
    changed: FxHashMap<u32, BTreeSet<usize>>,
}

fn variable(loan: u32) -> Option<Ambient> {
    with(|recorder| recorder.loans.open.get(&loan)?.upgrade())
}

/// What a closure holds of a variable that it may change.
#[derive(Clone, Copy)]
pub struct Loan<V> {
    number: u32,
    copy: V,
}

/// The same for a host value, which the closure only reads.
pub struct HostLoan<T>(T);

impl AsStaged {
    pub fn loan<V: Parts>(self, copy: V) -> Loan<V> {
        with(|recorder| {
            recorder.loans.count += 1;
            Loan { number: recorder.loans.count, copy }
        })
    }
}

impl AsHost {
    pub fn loan<T>(self, value: T) -> HostLoan<T> {
        HostLoan(value)
    }
}

impl<V: Parts> Loan<V> {
    pub fn get(&self) -> V {
        variable(self.number).map_or(self.copy, |variable| variable.get())
    }

    pub fn set(&self, before: V, after: V) {
        let (before, after) = (leaves(before), leaves(after));
        if before == after {
            return;
        }
        let Some(variable) = variable(self.number).filter(|variable| !variable.is_sealed()) else {
            return refuse_change();
        };
        let changed = (0..after.len()).filter(|&at| before[at] != after[at]);
        with(|recorder| recorder.loans.changed.entry(self.number).or_default().extend(changed));
        variable.set_parts(after);
    }

    pub fn ticket(&self) -> Ticket<AsStaged> {
        Ticket(self.number, PhantomData)
    }
}

impl<T> HostLoan<T> {
    pub fn get(&self) -> &T {
        &self.0
    }

    pub fn set(&self, _: &T, _: &T) {}

    pub fn ticket(&self) -> Ticket<AsHost> {
        Ticket(0, PhantomData)
    }
}

/// Names a loan, after the closure has taken that.
#[derive(Clone, Copy)]
pub struct Ticket<Side>(u32, PhantomData<Side>);

/// Keeps a loan open while it lives.
pub struct Lending<Side>(RefCell<Option<(u32, Ambient)>>, PhantomData<Side>);

impl<Side> Default for Lending<Side> {
    fn default() -> Self {
        Lending(RefCell::new(None), PhantomData)
    }
}

impl<Side> Lending<Side> {
    /// Tells rustc which side it is on.
    pub fn of(&self, _: Ticket<Side>) -> &Self {
        self
    }
}

impl Lending<AsStaged> {
    pub fn is_staged(&self) -> bool {
        true
    }

    /// A gate.
    pub fn if_staged(&self) {}

    pub fn open(&self, Ticket(loan, _): Ticket<AsStaged>, value: &impl Parts) {
        // In `f(f(x))` the closure is lent its variable twice.
        let outer = variable(loan).filter(|variable| !variable.is_sealed());
        let variable = outer.inspect(|outer| outer.set(*value)).unwrap_or_else(|| Ambient::new(*value));
        with(|recorder| recorder.loans.open.insert(loan, variable.downgrade()));
        *self.0.borrow_mut() = Some((loan, variable));
    }

    /// Gives the variable what the closure has changed so far, in a loop that may run the closure again.
    pub fn show<V: Parts>(&self, value: &mut V) {
        let Some((loan, variable)) = &*self.0.borrow() else { return };
        let (mut parts, lent) = (leaves(*value), variable.parts());
        let changed = with(|recorder| recorder.loans.changed.get(loan).cloned());
        changed.into_iter().flatten().for_each(|at| parts[at] = lent[at]);
        *value = from_leaves(parts);
    }

    /// Gives the variable what the closure has changed since the last call.
    pub fn repay(&self, value: &mut impl Parts) {
        self.show(value);
        self.0.borrow().iter().for_each(|(loan, _)| _ = with(|recorder| recorder.loans.changed.remove(loan)));
    }
}

impl Lending<AsHost> {
    pub fn is_staged(&self) -> bool {
        false
    }

    /// A gate.
    pub fn if_staged(&self) -> Infallible {
        unreachable!("it is on the host")
    }

    pub fn open<T>(&self, _: Ticket<AsHost>, _: &T) {}

    pub fn show<T>(&self, _: &mut T) {}

    pub fn repay<T>(&self, _: &mut T) {}
}
