//! What lies behind a [`Pool`](crate::Pool): the driver's pool, or a heap of our own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Topology;
use super::heap::{Block, Heap, Source};
use crate::device::{Device, Marks, Owner, Resource};
use crate::driver::{Handle, Object, PoolAttribute};
use crate::error::refuse;
use crate::{ErrorKind, Location, PoolKind, PoolStats, Result};

pub(crate) struct Store {
    device: Arc<Device>,
    pub kind: PoolKind,
    pub location: Option<Location>,
    backend: Backend,
    /// Set if it is a managed pool that must not oversubscribe the device.
    budget: Option<Budget>,
}

enum Backend {
    Driver(Handle),
    Heap(Heap),
}

/// A managed pool's bytes in use, and the most that it has been found to have room for.
#[derive(Default)]
struct Budget {
    used: AtomicU64,
    granted: AtomicU64,
}

/// A fresh allocation, whose contents are unspecified.
pub(crate) struct Allocation {
    pub resource: Arc<Resource>,
    pub address: u64,
    /// Where the host reaches it, if it can.
    pub host: Option<u64>,
}

/// Returns an allocation to its store, and keeps the store alive until then.
struct Claim {
    store: Arc<Store>,
    address: u64,
    bytes: u64,
    /// Set if the store is a heap.
    block: Option<Block>,
}

impl Owner for Claim {
    fn release(&mut self, device: &Device, marks: Marks) {
        match (&self.store.backend, self.block.take()) {
            (Backend::Heap(heap), Some(block)) => heap.free(device, block, marks),
            // SAFETY: the allocation is the driver's pool's, and its resource is gone.
            _ => unsafe { device.free_after(&marks, self.address) },
        }
        self.store.refund(self.bytes);
    }
}

impl Store {
    /// A pool that keeps what is freed. The location must exist.
    pub fn new(
        device: &Arc<Device>,
        kind: PoolKind,
        location: Option<Location>,
        topology: &Arc<dyn Topology>,
    ) -> Result<Store> {
        let (driver, can) = (&*device.driver, device.driver.capabilities());
        driver.bind()?;
        let (is_native, source) = match (kind, location) {
            (PoolKind::Device, _) => (can.pools, Source::Device),
            (PoolKind::Managed, _) => (can.managed_pools, Source::Managed(location)),
            (PoolKind::Pinned, Some(Location::HostNuma(node))) => {
                (can.host_numa_pools, Source::Host(Some((node, topology.clone()))))
            }
            (PoolKind::Pinned, _) => (can.host_pools, Source::Host(None)),
        };
        let backend = if is_native {
            Backend::Driver(driver.create_pool(kind, location)?)
        } else {
            Backend::Heap(Heap::new(source))
        };
        let store = Store { device: device.clone(), kind, location, backend, budget: None };
        if let (PoolKind::Pinned, Backend::Driver(pool)) = (kind, &store.backend) {
            driver.grant_access(*pool)?;
        }
        store.set_release_threshold(u64::MAX)?;
        Ok(store)
    }

    /// Refuses, from now on, what the device has no room for.
    pub fn limited(mut self) -> Store {
        self.budget = Some(Budget::default());
        self
    }

    /// Pinned pages that we place ourselves. It keeps up to `spare` bytes that no vector uses.
    pub fn host_heap(
        device: &Arc<Device>,
        node: Option<u32>,
        topology: &Arc<dyn Topology>,
        spare: u64,
    ) -> Store {
        let heap = Heap::new(Source::Host(node.map(|node| (node, topology.clone()))));
        heap.set_threshold(spare);
        let location = Some(node.map_or(Location::Host, Location::HostNuma));
        Store {
            device: device.clone(),
            kind: PoolKind::Pinned,
            location,
            backend: Backend::Heap(heap),
            budget: None,
        }
    }

    pub(super) fn heap(&self) -> Option<&Heap> {
        match &self.backend {
            Backend::Heap(heap) => Some(heap),
            Backend::Driver(_) => None,
        }
    }

    /// Allocates on the current stream. `bytes` is at most `isize::MAX`.
    pub fn allocate(self: &Arc<Store>, bytes: usize) -> Result<Allocation> {
        if bytes == 0 {
            self.device.driver.bind()?;
            let resource = Resource::new(&self.device, Marks::default(), ());
            return Ok(Allocation { resource, address: 0, host: None });
        }
        match self.charge(bytes as u64) {
            // What this pool keeps for reuse is not free, as the driver counts.
            Err(error) if error.kind() == ErrorKind::OutOfMemory && self.has_spare()? => {
                self.trim(0)?;
                self.charge(bytes as u64)?;
            }
            outcome => outcome?,
        }
        let (address, mut block, marks) = self.take(bytes).inspect_err(|_| self.refund(bytes as u64))?;
        let host =
            block.as_mut().and_then(Block::host).or((self.kind != PoolKind::Device).then_some(address));
        let claim = Claim { store: self.clone(), address, bytes: bytes as u64, block };
        Ok(Allocation { resource: Resource::new(&self.device, marks, claim), address, host })
    }

    fn take(&self, bytes: usize) -> Result<(u64, Option<Block>, Marks)> {
        let pool = match &self.backend {
            Backend::Driver(pool) => *pool,
            Backend::Heap(heap) => {
                let (block, marks) = heap.allocate(&self.device, bytes)?;
                return Ok((block.address, Some(block), marks));
            }
        };
        let attempt = || -> Result<_> {
            let mut queue = self.device.queue()?.at_once();
            let mark = queue.begin(&[])?;
            Ok((queue.driver().allocate_async(pool, bytes, queue.handle())?, None, Marks::written_at(mark)))
        };
        match attempt() {
            // Frees that are queued on other streams make room only once they have happened.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.device.wait_all().and_then(|_| attempt())
            }
            outcome => outcome,
        }
    }

    fn has_spare(&self) -> Result<bool> {
        self.stats().map(|stats| stats.reserved > stats.used)
    }

    /// Counts `bytes` against the device, or refuses them.
    fn charge(&self, bytes: u64) -> Result<()> {
        let (driver, counted) = (&self.device.driver, &self.device.vector_bytes);
        let total = driver.properties().total_memory;
        let Some(Budget { used, granted }) = &self.budget else {
            if self.kind == PoolKind::Device && bytes > total {
                refuse!(OutOfMemory, "the device has only {total} bytes in all");
            }
            counted.fetch_add(if self.kind == PoolKind::Device { bytes } else { 0 }, Relaxed);
            return Ok(());
        };
        // Asking the driver is slow, so in a steady state its last answer stands.
        let (mut free, spare) = (u64::MAX, granted.load(Relaxed).saturating_sub(used.load(Relaxed)));
        if bytes > spare {
            driver.bind()?;
            free = driver.free_memory()? + spare;
        }
        // To the driver, managed memory is free until it is touched, so our own count must agree.
        let room = |counted: u64| free.min(total.saturating_sub(counted));
        if let Err(counted) =
            counted.fetch_update(Relaxed, Relaxed, |now| (bytes <= room(now)).then(|| now + bytes))
        {
            refuse!(
                OutOfMemory,
                "the device has only {} bytes free, and paging would look like a hang; to allow it, make the pool \
                 with `ManagedPoolOptions::oversubscribe(true)`",
                room(counted)
            );
        }
        granted.fetch_max(used.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok(())
    }

    fn refund(&self, bytes: u64) {
        if self.kind == PoolKind::Device || self.budget.is_some() {
            self.device.vector_bytes.fetch_sub(bytes, Relaxed);
        }
        if let Some(budget) = &self.budget {
            budget.used.fetch_sub(bytes, Relaxed);
        }
    }

    pub fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.device.driver.bind()?;
        match &self.backend {
            Backend::Driver(pool) => self.device.driver.set_release_threshold(*pool, bytes)?,
            Backend::Heap(heap) => heap.set_threshold(bytes),
        }
        Ok(())
    }

    pub fn trim(&self, keep: usize) -> Result<()> {
        self.device.driver.bind()?;
        // The driver counts a free that the host has not waited for as still in use.
        drop(self.device.wait_all()?);
        match &self.backend {
            Backend::Driver(pool) => self.device.driver.trim_pool(*pool, keep)?,
            Backend::Heap(heap) => drop(heap.trim(&self.device, keep as u64)),
        }
        if let Some(Budget { used, granted }) = &self.budget {
            granted.store(used.load(Relaxed), Relaxed);
        }
        Ok(())
    }

    pub fn stats(&self) -> Result<PoolStats> {
        self.device.driver.bind()?;
        let pool = match &self.backend {
            Backend::Driver(pool) => *pool,
            Backend::Heap(heap) => return Ok(heap.stats()),
        };
        let get = |attribute| self.device.driver.pool_attribute(pool, attribute);
        Ok(PoolStats {
            used: get(PoolAttribute::Used)?,
            reserved: get(PoolAttribute::Reserved)?,
            peak_used: get(PoolAttribute::PeakUsed)?,
            peak_reserved: get(PoolAttribute::PeakReserved)?,
        })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        match &self.backend {
            // SAFETY: every allocation has been freed, and the driver puts off the rest until the frees have run.
            Backend::Driver(pool) => unsafe { self.device.driver.discard(Object::Pool(*pool)) },
            Backend::Heap(heap) => heap.trim(&self.device, 0),
        };
    }
}
