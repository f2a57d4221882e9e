//! The kinds of pool, and what one holds.

use std::fmt;

/// What kind of memory a [`Pool`](crate::Pool) gives out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PoolKind {
    /// Memory whose pages move between the host and devices as they are used.
    Managed,
    /// The device's own memory.
    Device,
    /// The host's memory, locked in place, which kernels reach over the bus.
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
    /// What its vectors take up. A dropped vector may count until the next wait.
    pub used: u64,
    /// What it has taken from the system, whether in use or not.
    pub reserved: u64,
    /// The most that was ever used.
    pub peak_used: u64,
    /// The most that was ever reserved.
    pub peak_reserved: u64,
}

impl PoolStats {
    pub(crate) fn raise_peaks(&mut self) {
        self.peak_used = self.peak_used.max(self.used);
        self.peak_reserved = self.peak_reserved.max(self.reserved);
    }
}
