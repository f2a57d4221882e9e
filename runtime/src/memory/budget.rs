//! Keeping a managed pool from giving out more than its device holds.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Result;
use crate::device::Device;
use crate::error::refuse;

/// Asking the driver for its free memory is slow, so one answer also covers this much of later vectors, or a
/// sixteenth of what is left if that is less.
const MOST_AHEAD: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Budget {
    used: AtomicU64,
    /// The most that was used. The pool keeps as much, and the driver does not count that as free.
    held: AtomicU64,
    /// The most that may be used without asking the driver again.
    granted: AtomicU64,
}

impl Budget {
    /// Counts `bytes` against the device, or refuses them.
    pub fn charge(&self, device: &Device, bytes: u64) -> Result<()> {
        let (properties, used) = (device.driver.properties(), self.used.load(Relaxed));
        // Where the host shares the memory, the driver counts the page cache as used, though it gives way.
        let asks = !properties.is_integrated && used.saturating_add(bytes) > self.granted.load(Relaxed);
        let mut free = u64::MAX;
        if asks {
            device.driver.bind()?;
            free = device.driver.free_memory()? + self.held.load(Relaxed).saturating_sub(used);
        }
        // To the driver, managed memory is free until it is touched, so our own count must agree.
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

    pub fn refund(&self, device: &Device, bytes: u64) {
        device.vector_bytes.fetch_sub(bytes, Relaxed);
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Notes that the pool has given back what it does not use.
    pub fn trimmed(&self) {
        let used = self.used.load(Relaxed);
        self.held.store(used, Relaxed);
        self.granted.store(used, Relaxed);
    }
}
