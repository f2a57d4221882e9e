//! Estimates whether a managed pool's next allocation is already at the preferred location, to skip a
//! needless prefetch.
//!
//! The driver does not say which pages an allocation gets. But a pool reuses memory before it grows, so below
//! its high-water mark the pages are ones that were prefetched for an earlier vector. A wrong estimate costs
//! page faults once, and never changes a result.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(super) struct Residence(Mutex<Estimate>);

#[derive(Default)]
struct Estimate {
    used: u64,
    /// The bytes of the pool, used or not, that are assumed to be at the preferred location.
    placed: u64,
    /// The size of the largest vector so far, which is assumed to be the longest contiguous run of placed
    /// pages.
    longest: u64,
    /// The pool's release threshold, above which it returns unused pages to the system.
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

    /// Notes that the pages of the vector at `address` may leave the preferred location.
    pub fn note_moving(&self, address: u64) {
        self.estimate().moved.insert(address);
    }

    /// Counts a freed vector. If its pages may have moved, no unused page is assumed to be in place any more.
    pub fn give_back(&self, address: u64, bytes: u64) {
        let estimate = &mut *self.estimate();
        let has_moved = estimate.moved.extract_if(address..address + bytes, |_| true).count() > 0;
        estimate.used -= bytes;
        estimate.placed =
            estimate.placed.min(estimate.used.max(if has_moved { 0 } else { estimate.threshold }));
    }

    /// Notes that the pool has released its unused memory.
    pub fn trimmed(&self) {
        let estimate = &mut *self.estimate();
        (estimate.placed, estimate.longest) = (estimate.used, 0);
    }
}
