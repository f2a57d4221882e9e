//! Pools, from which every vector comes.

use std::fmt;
use std::sync::Arc;

use pitchstone_dsl::Element;

use super::span::Memory;
use super::{Store, bytes};
use crate::error::refuse;
use crate::{CUDAVector, Cuda, Location, ManagedPoolOptions, PoolKind, PoolStats, Result};

/// An allocator of vectors, which reuses their memory without waiting for the device.
///
/// Clones share the pool, and a vector keeps it alive.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let pool = cuda.device_pool()?;
/// let xs = pool.filled(1000, 1.5f32)?;
/// assert_eq!(xs.pool().kind(), PoolKind::Device);
/// assert!(pool.stats()?.used >= 4000);
/// # Ok::<(), pitchstone::Error>(())
/// ```
#[derive(Clone)]
pub struct Pool {
    pub(crate) cuda: Cuda,
    pub(crate) store: Arc<Store>,
}

impl Cuda {
    /// Creates a pool of managed (unified) memory. `options` may simply be the [`Location`] to prefer.
    ///
    /// Pages that are new to the pool are prefetched to the preferred location, so that the first kernel to
    /// use them takes no page faults.
    pub fn managed_pool(&self, options: impl Into<ManagedPoolOptions>) -> Result<Pool> {
        let options = options.into();
        let location = options.resolve(self.properties().numa_node)?;
        if !self.capabilities().managed_memory {
            refuse!(Unsupported, "{} has no managed memory; use a device pool", self.properties().name);
        }
        if let Some(location) = location {
            self.check_location(location)?;
            if !self.capabilities().managed_pools {
                self.check_hint(location)?;
            }
        }
        let store = Store::new(self.device_state(), PoolKind::Managed, location, self.topology())?;
        Ok(self.pool_over(if options.oversubscribe { store } else { store.limited() }))
    }

    /// Creates a pool of device memory.
    pub fn device_pool(&self) -> Result<Pool> {
        let location = Some(Location::Device(self.properties().ordinal));
        Ok(self.pool_over(Store::new(self.device_state(), PoolKind::Device, location, self.topology())?))
    }

    /// Creates a pool of pinned host memory, on any NUMA node or on a given one.
    pub fn pinned_pool(&self, location: Location) -> Result<Pool> {
        if let Location::Device(_) = location {
            refuse!(
                InvalidInput,
                "pinned memory is the host's; use `Location::Host` or `Location::HostNuma(n)`"
            );
        }
        self.check_location(location)?;
        Ok(self.pool_over(Store::new(
            self.device_state(),
            PoolKind::Pinned,
            Some(location),
            self.topology(),
        )?))
    }

    fn pool_over(&self, store: Store) -> Pool {
        Pool { cuda: self.clone(), store: Arc::new(store) }
    }

    /// Fails if `location` is a device or NUMA node that does not exist.
    pub(super) fn check_location(&self, location: Location) -> Result<()> {
        let nearest = self.device_state().driver.nearest_nodes();
        match location {
            Location::Device(ordinal) if ordinal as usize >= nearest.len() => {
                refuse!(InvalidInput, "there is no device {ordinal}; use one from 0 to {}", nearest.len() - 1)
            }
            // Accept any node that the driver reports, because a container may hide nodes from us.
            Location::HostNuma(node) if !nearest.contains(&Some(node)) => {
                let mut nodes = self.topology().nodes();
                if !nodes.contains(&node) {
                    nodes.extend(nearest.iter().flatten());
                    nodes.sort_unstable();
                    nodes.dedup();
                    refuse!(InvalidInput, "there is no NUMA node {node}; use one of {nodes:?}");
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Fails if this device and driver cannot take advice or a prefetch for `location`.
    pub(super) fn check_hint(&self, location: Location) -> Result<()> {
        let can = self.capabilities();
        if !can.location_advice {
            refuse!(
                Unsupported,
                "managed memory takes no advice, preferred location or prefetch here, for want of concurrent managed \
                 access or of the driver's entry points; leave it out"
            );
        }
        if matches!(location, Location::HostNuma(_)) && !can.numa_advice {
            refuse!(Unsupported, "a driver before CUDA 12.2 cannot name a NUMA node; use `Location::Host`");
        }
        Ok(())
    }
}

impl Pool {
    /// Returns the kind of memory that the pool allocates.
    pub fn kind(&self) -> PoolKind {
        self.store.kind
    }

    /// Returns the preferred location of a managed pool, or the location of any other pool's memory.
    pub fn preferred_location(&self) -> Option<Location> {
        self.store.location
    }

    /// Returns whether this is one of the driver's pools. If the driver has no pools of this kind, or rejects
    /// the pool when it is created or first used, Pitchstone does the pooling itself.
    pub fn is_native(&self) -> bool {
        self.store.heap().is_none()
    }

    /// Allocates a vector of `len` zeros. An enum gets its first variant, and an `Option` is `None`.
    pub fn vector<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.with_pattern(len, &[0], len.saturating_mul(T::__SIZE))
    }

    /// Allocates a vector of `len` copies of `value`.
    pub fn filled<T: Element>(&self, len: usize, value: T) -> Result<CUDAVector<T>> {
        self.with_pattern(len, &bytes::of(&value), len)
    }

    /// Allocates a vector of `len` unspecified elements. This saves a pass over memory if a kernel will write
    /// them all.
    pub fn unfilled<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        Ok(CUDAVector::over(Memory::new::<T>(self, len, |span| span.zero_if_recording())?, len))
    }

    fn with_pattern<T: Element>(&self, len: usize, pattern: &[u8], count: usize) -> Result<CUDAVector<T>> {
        let memory = Memory::new::<T>(self, len, |span| span.initialise(pattern, count))?;
        Ok(CUDAVector::over(memory, len))
    }

    /// Allocates a vector that holds a copy of `data`.
    pub fn copy_in<T: Element>(&self, data: &[T]) -> Result<CUDAVector<T>> {
        Ok(CUDAVector::over(Memory::new::<T>(self, data.len(), |span| span.upload(data))?, data.len()))
    }

    /// Limits the unused memory that the pool keeps. By default it keeps everything until
    /// [`trim`](Pool::trim).
    pub fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.store.set_release_threshold(bytes)
    }

    /// Waits for the device, then returns unused memory to the system, keeping at least `keep` bytes
    /// reserved.
    pub fn trim(&self, keep: usize) -> Result<()> {
        self.store.trim(keep)
    }

    /// Returns how much memory the pool uses and reserves.
    pub fn stats(&self) -> Result<PoolStats> {
        self.store.stats()
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("kind", &self.kind())
            .field("preferred_location", &self.preferred_location())
            .finish_non_exhaustive()
    }
}
