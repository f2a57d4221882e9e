//! The kinds of pool, and a pool's statistics.

use std::fmt;

/// The kind of memory that a [`Pool`](crate::Pool) allocates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolKind {
    /// Managed (unified) memory, whose pages migrate between the host and devices as they are used.
    Managed,
    /// The device's own memory.
    Device,
    /// Pinned (page-locked) host memory, which kernels access over the bus.
    Pinned,
}

impl fmt::Display for PoolKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            PoolKind::Managed => "managed",
            PoolKind::Device => "device",
            PoolKind::Pinned => "pinned",
        })
    }
}

/// How much memory a [`Pool`](crate::Pool) holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The bytes that the pool's vectors occupy. A dropped vector may count until the next wait.
    pub used: u64,
    /// The bytes that the pool has taken from the system, whether in use or not.
    pub reserved: u64,
    /// The highest value of `used`.
    pub peak_used: u64,
    /// The highest value of `reserved`.
    pub peak_reserved: u64,
}

impl PoolStats {
    pub(crate) fn raise_peaks(&mut self) {
        self.peak_used = self.peak_used.max(self.used);
        self.peak_reserved = self.peak_reserved.max(self.reserved);
    }
}
