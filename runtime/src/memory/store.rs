//! The allocator behind a [`Pool`](crate::Pool): the driver's stream-ordered pool, or a [`Heap`] of our own.
//!
//! A driver can advertise pools and still reject one, for example under `ulimit -v`. That shows only when the
//! pool is created or first used, so a store can switch to its heap at either point.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::budget::Budget;
use super::heap::{Block, BlockSource, Heap};
use super::residence::Residence;
use super::{ALIGNMENT, HostTopology};
use crate::device::{Device, Marks, Owner, Resource};
use crate::driver::{Handle, Object, PoolAttribute};
use crate::error::refuse;
use crate::{Error, ErrorKind, Location, PoolKind, PoolStats, Result};

/// The state that the clones of one `Pool` share.
pub(crate) struct Store {
    device: Arc<Device>,
    pub kind: PoolKind,
    pub location: Option<Location>,
    /// The driver's pool, if one was created.
    pool: Option<Handle>,
    /// Whether an allocation from the driver's pool has ever succeeded.
    has_served: AtomicBool,
    /// The error with which the driver rejected its pool, although the device's attributes advertised
    /// support.
    pub refusal: OnceLock<Error>,
    /// The allocator to use when there is no working pool of the driver's.
    heap: Heap,
    /// Present for a managed pool that must not oversubscribe the device.
    budget: Option<Budget>,
    /// Present for a managed pool with a preferred location.
    residence: Option<Residence>,
}

enum Backend<'a> {
    Driver(Handle),
    Heap(&'a Heap),
}

/// A fresh allocation, whose contents are unspecified.
pub(crate) struct Allocation {
    pub resource: Arc<Resource>,
    pub address: u64,
    /// The host address, if the memory is managed or pinned.
    pub host: Option<u64>,
    /// Whether the pages may be somewhere other than the pool's preferred location.
    pub needs_prefetch: bool,
}

/// Returns an allocation to its store when the resource is dropped, and keeps the store alive until then.
struct AllocationOwner {
    store: Arc<Store>,
    address: u64,
    bytes: u64,
    /// The heap's block. `None` if the allocation came from the driver's pool.
    block: Option<Block>,
}

impl Owner for AllocationOwner {
    fn release(&mut self, device: &Device, marks: Marks) {
        match self.block.take() {
            Some(block) => self.store.heap.free(device, block, marks),
            // SAFETY: the allocation came from the driver's pool, and its resource is being dropped, so
            // `marks` holds every use.
            None => unsafe { device.free_after(&marks, self.address) },
        }
        self.store.refund(self.bytes);
        self.store.residence.iter().for_each(|residence| residence.give_back(self.address, self.bytes));
    }
}

/// Returns whether `error` may mean that the driver cannot provide this pool, whatever the device's
/// attributes say. The codes are `INVALID_VALUE`, `OUT_OF_MEMORY` (for lack of address space),
/// `NOT_PERMITTED` and `NOT_SUPPORTED`.
fn is_refusal(error: &Error) -> bool {
    matches!(error.driver_code(), Some(1 | 2 | 800 | 801))
}

impl Store {
    /// Creates a store that keeps all freed memory for reuse. `location` must exist.
    pub fn new(
        device: &Arc<Device>,
        kind: PoolKind,
        location: Option<Location>,
        topology: &HostTopology,
    ) -> Result<Store> {
        let can = device.driver.capabilities();
        device.driver.bind()?;
        let (is_native, source) = match (kind, location) {
            (PoolKind::Device, _) => (can.pools, BlockSource::Device),
            (PoolKind::Managed, _) => (can.managed_pools, BlockSource::Managed(location)),
            (PoolKind::Pinned, Some(Location::HostNuma(node))) => {
                (can.host_numa_pools, BlockSource::Host(Some((node, topology.clone()))))
            }
            (PoolKind::Pinned, _) => (can.host_pools, BlockSource::Host(None)),
        };
        let mut store = Store::over(device, kind, location, source);
        if is_native {
            match store.create_pool() {
                Err(error) if is_refusal(&error) => store.refusal = error.into(),
                outcome => outcome?,
            }
        }
        store.set_release_threshold(u64::MAX)?;
        Ok(store)
    }

    fn over(device: &Arc<Device>, kind: PoolKind, location: Option<Location>, source: BlockSource) -> Store {
        Store {
            device: device.clone(),
            kind,
            location,
            pool: None,
            has_served: AtomicBool::new(false),
            refusal: OnceLock::new(),
            heap: Heap::new(source),
            budget: None,
            residence: (kind == PoolKind::Managed && location.is_some()).then(Residence::default),
        }
    }

    fn create_pool(&mut self) -> Result<()> {
        let pool = *self.pool.insert(self.device.driver.create_pool(self.kind, self.location)?);
        if self.kind == PoolKind::Pinned { self.device.driver.grant_access(pool) } else { Ok(()) }
    }

    /// Makes the store reject allocations that would oversubscribe the device.
    pub fn limited(mut self) -> Store {
        self.budget = Some(Budget::default());
        self
    }

    /// Creates a store of pinned pages that we place on `node` ourselves. It keeps up to `spare` unused
    /// bytes.
    pub fn host_heap(device: &Arc<Device>, node: Option<u32>, topology: &HostTopology, spare: u64) -> Store {
        let location = Some(node.map_or(Location::Host, Location::HostNuma));
        let source = BlockSource::Host(node.map(|node| (node, topology.clone())));
        let store = Store::over(device, PoolKind::Pinned, location, source);
        store.heap.set_threshold(spare);
        store
    }

    fn backend(&self) -> Backend<'_> {
        self.pool.filter(|_| self.refusal.get().is_none()).map_or(Backend::Heap(&self.heap), Backend::Driver)
    }

    /// Returns the heap, if that is the allocator in use.
    pub(super) fn heap(&self) -> Option<&Heap> {
        match self.backend() {
            Backend::Heap(heap) => Some(heap),
            Backend::Driver(_) => None,
        }
    }

    /// Notes that the pages at `address` may be leaving the preferred location for `to`.
    pub(super) fn note_moving(&self, address: u64, to: Option<Location>) {
        self.residence.iter().filter(|_| to != self.location).for_each(|it| it.note_moving(address));
    }

    /// Allocates in the order of the current stream. `bytes` must be at most `isize::MAX`.
    pub fn allocate(self: &Arc<Store>, bytes: usize) -> Result<Allocation> {
        if bytes == 0 {
            self.device.driver.bind()?;
            let resource = Resource::new(&self.device, Marks::default(), ());
            return Ok(Allocation { resource, address: 0, host: None, needs_prefetch: false });
        }
        match self.charge(bytes as u64) {
            // The driver does not count the memory that this pool caches as free, so release it and retry.
            Err(error) if error.kind() == ErrorKind::OutOfMemory && self.has_spare()? => {
                self.trim(0)?;
                self.charge(bytes as u64)?;
            }
            outcome => outcome?,
        }
        let (address, mut block, marks) = self.take(bytes).inspect_err(|_| self.refund(bytes as u64))?;
        let host =
            block.as_mut().and_then(Block::host).or((self.kind != PoolKind::Device).then_some(address));
        let is_fresh = block.as_ref().is_some_and(|block| block.is_fresh);
        let needs_prefetch = self.residence.as_ref().is_some_and(|it| it.take(bytes as u64) || is_fresh);
        let owner = AllocationOwner { store: self.clone(), address, bytes: bytes as u64, block };
        Ok(Allocation { resource: Resource::new(&self.device, marks, owner), address, host, needs_prefetch })
    }

    /// Allocates from the driver's pool, or else from the heap. Returns the address, the heap's block if any,
    /// and the marks that the first use must follow.
    fn take(&self, bytes: usize) -> Result<(u64, Option<Block>, Marks)> {
        if let Backend::Driver(pool) = self.backend() {
            match self.take_from(pool, bytes) {
                Ok((address, marks)) => return Ok((address, None, marks)),
                Err(error) if is_refusal(&error) && self.refuses_all(pool)? => drop(self.refusal.set(error)),
                Err(error) => return Err(error),
            }
        }
        let (block, marks) = self.heap.allocate(&self.device, bytes)?;
        Ok((block.address, Some(block), marks))
    }

    fn take_from(&self, pool: Handle, bytes: usize) -> Result<(u64, Marks)> {
        let attempt = || -> Result<_> {
            let mut queue = self.device.queue()?.unrecorded();
            let mark = queue.begin(&[])?;
            let address = queue.driver().allocate_async(pool, bytes, queue.handle())?;
            self.has_served.store(true, Relaxed);
            Ok((address, Marks::written_at(mark)))
        };
        match attempt() {
            // Frees that are queued on other streams release memory only once they have run.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.device.wait_all().and_then(|_| attempt())
            }
            outcome => outcome,
        }
    }

    /// Returns whether the driver's pool rejects even a tiny allocation. That tells an unusable pool from a
    /// request that is too large.
    fn refuses_all(&self, pool: Handle) -> Result<bool> {
        if self.has_served.load(Relaxed) {
            return Ok(false);
        }
        match self.take_from(pool, ALIGNMENT) {
            // SAFETY: the allocation is new, and nothing uses it.
            Ok((address, marks)) => unsafe { self.device.free_after(&marks, address) },
            Err(error) if is_refusal(&error) => return Ok(true),
            Err(error) => return Err(error),
        }
        Ok(false)
    }

    fn has_spare(&self) -> Result<bool> {
        self.stats().map(|stats| stats.reserved > stats.used)
    }

    /// Counts `bytes` against the device's memory, or fails if they do not fit.
    fn charge(&self, bytes: u64) -> Result<()> {
        let total = self.device.driver.properties().total_memory;
        match (&self.budget, self.kind) {
            (Some(budget), _) => budget.charge(&self.device, bytes)?,
            (None, PoolKind::Device) if bytes > total => {
                refuse!(OutOfMemory, "the device has only {total} bytes in all")
            }
            (None, PoolKind::Device) => _ = self.device.vector_bytes.fetch_add(bytes, Relaxed),
            (None, _) => {}
        }
        Ok(())
    }

    fn refund(&self, bytes: u64) {
        match (&self.budget, self.kind) {
            (Some(budget), _) => budget.refund(&self.device, bytes),
            (None, PoolKind::Device) => _ = self.device.vector_bytes.fetch_sub(bytes, Relaxed),
            (None, _) => {}
        }
    }

    pub fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        self.device.driver.bind()?;
        if let Backend::Driver(pool) = self.backend() {
            self.device.driver.set_release_threshold(pool, bytes)?;
        }
        self.heap.set_threshold(bytes);
        self.residence.iter().for_each(|residence| residence.set_threshold(bytes));
        Ok(())
    }

    pub fn trim(&self, keep: usize) -> Result<()> {
        self.device.driver.bind()?;
        // The driver counts memory as used until the host has waited for its free.
        drop(self.device.wait_all()?);
        match self.backend() {
            Backend::Driver(pool) => self.device.driver.trim_pool(pool, keep)?,
            Backend::Heap(heap) => drop(heap.trim(&self.device, keep as u64)),
        }
        self.budget.iter().for_each(Budget::trimmed);
        self.residence.iter().for_each(Residence::trimmed);
        Ok(())
    }

    pub fn stats(&self) -> Result<PoolStats> {
        self.device.driver.bind()?;
        let pool = match self.backend() {
            Backend::Driver(pool) => pool,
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
        self.heap.trim(&self.device, 0);
        if let Some(pool) = self.pool {
            // SAFETY: every allocation has been freed, and the driver defers the destruction until those
            // frees have run.
            unsafe { self.device.driver.discard(Object::Pool(pool)) };
        }
    }
}
