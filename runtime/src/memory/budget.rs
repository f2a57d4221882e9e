//! Keeps a managed pool from oversubscribing its device.
//!
//! The driver lets managed allocations exceed the device's memory, and kernels then page so slowly that they
//! seem to hang. A [`Budget`] turns that into an error at allocation.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Result;
use crate::device::Device;
use crate::error::refuse;

/// Querying the driver's free memory is slow, so one answer also covers this many bytes of later vectors, or
/// a sixteenth of the remaining memory if that is less.
const MOST_AHEAD: u64 = 64 << 20;

/// The byte counts of one managed pool.
#[derive(Default)]
pub(super) struct Budget {
    used: AtomicU64,
    /// The peak of `used` since the last trim. The pool keeps that much, and the driver does not count it as
    /// free.
    held: AtomicU64,
    /// The value that `used` may reach before the driver is queried again.
    granted: AtomicU64,
}

impl Budget {
    /// Counts `bytes` against the device's memory, or fails if they do not fit.
    pub fn charge(&self, device: &Device, bytes: u64) -> Result<()> {
        let (properties, used) = (device.driver.properties(), self.used.load(Relaxed));
        // On an integrated GPU, the driver counts the page cache as used even though it can be reclaimed, so
        // its answer is of no use.
        let asks = !properties.is_integrated && used.saturating_add(bytes) > self.granted.load(Relaxed);
        let mut free = u64::MAX;
        if asks {
            device.driver.bind()?;
            free = device.driver.free_memory()? + self.held.load(Relaxed).saturating_sub(used);
        }
        // The driver counts managed memory as free until it is touched, so check our own count too.
        let available = |counted: u64| free.min(properties.total_memory.saturating_sub(counted));
        let add = |counted| (bytes <= available(counted)).then(|| counted + bytes);
        let left = match device.vector_bytes.fetch_update(Relaxed, Relaxed, add) {
            Ok(counted) => available(counted) - bytes,
            Err(counted) => refuse!(
                OutOfMemory,
                "the device has only {} bytes free, and paging would look like a hang; to allow it, take the vector \
                 from `cuda.managed_pool(ManagedPoolOptions::new().oversubscribe(true))`",
                available(counted)
            ),
        };
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        self.held.fetch_max(used, Relaxed);
        if asks {
            self.granted.fetch_max(used + MOST_AHEAD.min(left / 16), Relaxed);
        }
        Ok(())
    }

    /// Undoes [`charge`](Self::charge).
    pub fn refund(&self, device: &Device, bytes: u64) {
        device.vector_bytes.fetch_sub(bytes, Relaxed);
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Notes that the pool has released its unused memory.
    pub fn trimmed(&self) {
        let used = self.used.load(Relaxed);
        self.held.store(used, Relaxed);
        self.granted.store(used, Relaxed);
    }
}
