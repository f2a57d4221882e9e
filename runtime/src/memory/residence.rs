//! Whether a managed pool's next pages are at its preferred location already, so that a prefetch would be wasted.
//!
//! The driver does not say which pages an allocation gets. But a pool reuses before it grows, so below its high-water
//! mark they are pages that an earlier vector had prefetched. A wrong guess costs page faults once, and never a result.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(super) struct Residence(Mutex<Estimate>);

#[derive(Default)]
struct Estimate {
    used: u64,
    /// The bytes, used or not, that are taken to be at the preferred location.
    placed: u64,
    /// The longest run among the unused ones is taken to be the longest vector that had them.
    longest: u64,
    /// Above this the pool gives unused pages back to the system.
    threshold: u64,
    /// An address in each live vector whose pages may have moved elsewhere.
    moved: BTreeSet<u64>,
}

impl Residence {
    fn estimate(&self) -> MutexGuard<'_, Estimate> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_threshold(&self, bytes: u64) {
        let estimate = &mut *self.estimate();
        (estimate.threshold, estimate.placed) = (bytes, estimate.placed.min(estimate.used.max(bytes)));
    }

    /// Counts a new vector, and returns whether it needs a prefetch.
    pub fn take(&self, bytes: u64) -> bool {
        let estimate = &mut *self.estimate();
        estimate.used += bytes;
        let is_new = estimate.used > estimate.placed || bytes > estimate.longest;
        (estimate.placed, estimate.longest) =
            (estimate.placed.max(estimate.used), estimate.longest.max(bytes));
        is_new
    }

    pub fn note_moving(&self, address: u64) {
        self.estimate().moved.insert(address);
    }

    /// Counts a vector's end. If its pages may have moved, any unused page may be one of those.
    pub fn give_back(&self, address: u64, bytes: u64) {
        let estimate = &mut *self.estimate();
        let has_moved = estimate.moved.extract_if(address..address + bytes, |_| true).count() > 0;
        estimate.used -= bytes;
        estimate.placed =
            estimate.placed.min(estimate.used.max(if has_moved { 0 } else { estimate.threshold }));
    }

    /// Notes that the pool has given back what it does not use.
    pub fn trimmed(&self) {
        let estimate = &mut *self.estimate();
        (estimate.placed, estimate.longest) = (estimate.used, 0);
    }
}
