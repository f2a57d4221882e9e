//! Lets a closure change a variable that it captures. Asks rustc: is that variable staged, or a host value?
//!
//! A kernel's closure holds copies of what it captures, so that it can be called any number of times. For
//! `xs.iter().for_each(|x| n += x)` the macro therefore *lends* `n` to the closure for the duration of the
//! call:
//!
//! ```text
//! let guard = LoanGuard::default();
//! xs.iter().for_each({
//!     let loan = (&&probe(&n)).__kind().loan(n);
//!     guard.open(loan.loan_id(), &n);
//!     move |x| { let before = loan.get(); let mut n = before; n += x; loan.set(before, n); }
//! });
//! guard.write_back(&mut n);
//! ```
//!
//! While the loan is open, the value lives in an ambient variable, which the loop inside `for_each` carries
//! from one iteration to the next. A closure that runs after its loan has ended reads its own copy, and the
//! kernel is refused if the closure changes that copy.
//!
//! Autoref specialisation (`__kind`) gives a host value a [`HostLoan`], which does nothing. The closure has
//! then moved the value, so the macro puts its later uses of the variable behind a gate.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::sides::{AsHost, AsStaged};
use crate::capture::recorder::with;
use crate::control::{Ambient, WeakAmbient, refuse_change};
use crate::value::{Parts, from_leaves, leaves};

/// The recorder's table of loans, which are identified by number.
#[derive(Default)]
pub(crate) struct Loans {
    count: u32,
    /// The ambient variable of each loan that has been opened. It dies when the loan ends.
    open: FxHashMap<u32, WeakAmbient>,
    /// The positions of the leaves that each loan's closure has changed since the last write-back. Only these
    /// are written back, because Rust lets the caller change a struct's other fields meanwhile.
    changed: FxHashMap<u32, BTreeSet<usize>>,
}

/// Returns the ambient variable of a loan, if the loan is open.
fn variable(loan: u32) -> Option<Ambient> {
    with(|recorder| recorder.loans.open.get(&loan)?.upgrade())
}

/// A closure's handle to a staged variable that it may change.
#[derive(Clone, Copy)]
pub struct Loan<V> {
    number: u32,
    /// The variable's value when the closure was made, which is used if the loan is not open.
    copy: V,
}

/// The counterpart of [`Loan`] for a host value, which the closure can only read.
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
    /// Returns the variable's current value, at the start of a call of the closure.
    pub fn get(&self) -> V {
        variable(self.number).map_or(self.copy, |variable| variable.get())
    }

    /// Stores the variable's value at the end of a call of the closure. Refuses the kernel if the value has
    /// changed where the change would be lost or would race.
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

    pub fn loan_id(&self) -> LoanId<AsStaged> {
        LoanId(self.number, PhantomData)
    }
}

impl<T> HostLoan<T> {
    pub fn get(&self) -> &T {
        &self.0
    }

    pub fn set(&self, _: &T, _: &T) {}

    pub fn loan_id(&self) -> LoanId<AsHost> {
        LoanId(0, PhantomData)
    }
}

/// Identifies a loan to the enclosing function, after the [`Loan`] itself has moved into the closure.
#[derive(Clone, Copy)]
pub struct LoanId<Side>(u32, PhantomData<Side>);

/// Keeps a loan open until it is dropped. `Side` is `AsStaged` or `AsHost`, according to the variable.
pub struct LoanGuard<Side>(RefCell<Option<(u32, Ambient)>>, PhantomData<Side>);

impl<Side> Default for LoanGuard<Side> {
    fn default() -> Self {
        LoanGuard(RefCell::new(None), PhantomData)
    }
}

impl<Side> LoanGuard<Side> {
    /// Returns `self`. The call makes rustc infer `Side` from the loan's identifier.
    pub fn of(&self, _: LoanId<Side>) -> &Self {
        self
    }
}

impl LoanGuard<AsStaged> {
    pub fn is_staged(&self) -> bool {
        true
    }

    /// An open gate: the code after it runs.
    pub fn if_staged(&self) {}

    /// Opens the loan, with `value` as the variable's current value.
    pub fn open(&self, LoanId(loan, _): LoanId<AsStaged>, value: &impl Parts) {
        // In `f(f(x))` the same loan is opened twice. Both calls must share one ambient variable.
        let outer = variable(loan).filter(|variable| !variable.is_sealed());
        let variable = outer.inspect(|outer| outer.set(*value)).unwrap_or_else(|| Ambient::new(*value));
        with(|recorder| recorder.loans.open.insert(loan, variable.downgrade()));
        *self.0.borrow_mut() = Some((loan, variable));
    }

    /// Copies the closure's changes so far into `value`, and keeps them pending. A `for` loop whose iterator
    /// runs the closure calls this at the top of each iteration.
    pub fn copy_changes<V: Parts>(&self, value: &mut V) {
        let Some((loan, variable)) = &*self.0.borrow() else { return };
        let (mut parts, lent) = (leaves(*value), variable.parts());
        let changed = with(|recorder| recorder.loans.changed.get(loan).cloned());
        changed.into_iter().flatten().for_each(|at| parts[at] = lent[at]);
        *value = from_leaves(parts);
    }

    /// Copies the closure's changes into `value`, and marks them as written back.
    pub fn write_back(&self, value: &mut impl Parts) {
        self.copy_changes(value);
        self.0.borrow().iter().for_each(|(loan, _)| _ = with(|recorder| recorder.loans.changed.remove(loan)));
    }
}

impl LoanGuard<AsHost> {
    pub fn is_staged(&self) -> bool {
        false
    }

    /// A closed gate: rustc does not borrow-check the code after it.
    pub fn if_staged(&self) -> Infallible {
        unreachable!("it is on the host")
    }

    pub fn open<T>(&self, _: LoanId<AsHost>, _: &T) {}

    pub fn copy_changes<T>(&self, _: &mut T) {}

    pub fn write_back<T>(&self, _: &mut T) {}
}
