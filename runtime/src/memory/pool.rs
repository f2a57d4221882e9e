//! Pools, from which every vector comes.

use std::fmt;
use std::sync::Arc;

use pitchstone_dsl::Element;

use super::span::Memory;
use super::{Store, bytes};
use crate::error::refuse;
use crate::{CUDAVector, Cuda, Location, ManagedPoolOptions, PoolKind, PoolStats, Result};

/// A source of vectors, which reuses their memory without waiting for the device.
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
    /// A new pool of managed memory. `options` may simply be the [`Location`] to prefer.
    ///
    /// Pages that are new to the pool are prefetched to the preferred location, so that their first kernel takes no
    /// page faults.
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

    /// A new pool of the device's own memory.
    pub fn device_pool(&self) -> Result<Pool> {
        let location = Some(Location::Device(self.properties().ordinal));
        Ok(self.pool_over(Store::new(self.device_state(), PoolKind::Device, location, self.topology())?))
    }

    /// A new pool of pinned memory on the host, or on one of its NUMA nodes.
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

    /// Refuses a device or a node that does not exist.
    pub(super) fn check_location(&self, location: Location) -> Result<()> {
        let nearest = self.device_state().driver.nearest_nodes();
        match location {
            Location::Device(ordinal) if ordinal as usize >= nearest.len() => {
                refuse!(InvalidInput, "there is no device {ordinal}; use one from 0 to {}", nearest.len() - 1)
            }
            // A container may hide nodes from us that the driver knows.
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

    /// Refuses a location that advice and prefetches cannot name here.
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
    /// What kind of memory it gives out.
    pub fn kind(&self) -> PoolKind {
        self.store.kind
    }

    /// Where a managed pool prefers its memory to be, or where another pool's memory is.
    pub fn preferred_location(&self) -> Option<Location> {
        self.store.location
    }

    /// Whether it is one of the driver's pools. Where the driver has none of its kind, or refuses it when it is made or
    /// first used, Pitchstone keeps its own.
    pub fn is_native(&self) -> bool {
        self.store.heap().is_none()
    }

    /// A vector of `len` zeros. An enum has its first variant, and an `Option` is `None`.
    pub fn vector<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        self.with_pattern(len, &[0], len.saturating_mul(T::__SIZE))
    }

    /// A vector of `len` copies of `value`.
    pub fn filled<T: Element>(&self, len: usize, value: T) -> Result<CUDAVector<T>> {
        self.with_pattern(len, &bytes::of(&value), len)
    }

    /// A vector of `len` unspecified elements, which saves a pass over memory where a kernel will write them all.
    pub fn unfilled<T: Element>(&self, len: usize) -> Result<CUDAVector<T>> {
        Ok(CUDAVector::over(Memory::new::<T>(self, len, |span| span.zero_if_recording())?, len))
    }

    fn with_pattern<T: Element>(&self, len: usize, pattern: &[u8], count: usize) -> Result<CUDAVector<T>> {
        let memory = Memory::new::<T>(self, len, |span| span.initialise(pattern, count))?;
        Ok(CUDAVector::over(memory, len))
    }

    /// A vector that holds a copy of `data`.
    pub fn copy_in<T: Element>(&self, data: &[T]) -> Result<CUDAVector<T>> {
        Ok(CUDAVector::over(Memory::new::<T>(self, data.len(), |span| span.upload(data))?, data.len()))
    }

    /// Bounds the unused memory that it keeps. By default it keeps all, until [`trim`](Pool::trim).
    pub fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.store.set_release_threshold(bytes)
    }

    /// Waits for the device, then gives unused memory back to the system, but keeps at least `keep` bytes in all.
    pub fn trim(&self, keep: usize) -> Result<()> {
        self.store.trim(keep)
    }

    /// How much memory it holds.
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
