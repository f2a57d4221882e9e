//! The driver's record of allocations: which devices may access them, how much memory is free, and when the
//! host may not touch managed memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use pitchstone_simulator::{Error, device};

use crate::driver::{Driver, Handle};
use crate::status::{self, Result, fail, require, violation};

/// A set of devices. Clones share it, so a change to a pool's or a context's access applies to its existing
/// allocations.
#[derive(Clone, Default)]
pub struct DeviceSet(Arc<AtomicU32>);

impl DeviceSet {
    pub fn only(device: usize) -> DeviceSet {
        DeviceSet(Arc::new(AtomicU32::new(1 << device)))
    }

    pub fn all() -> DeviceSet {
        DeviceSet(Arc::new(AtomicU32::new(u32::MAX)))
    }

    pub fn has(&self, device: usize) -> bool {
        self.0.load(Ordering::Relaxed) >> device & 1 == 1
    }

    pub fn set(&self, device: usize, allowed: bool) {
        let others = self.0.load(Ordering::Relaxed) & !(1 << device);
        self.0.store(others | u32::from(allowed) << device, Ordering::Relaxed);
    }
}

/// Where an allocation's memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device(usize),
    Managed,
    Pinned,
}

/// Which call made an allocation, which decides the call that must free it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `cuMemAlloc` or `cuMemAllocManaged`.
    Plain,
    Pool(Handle),
    HostAlloc,
    Registered,
    Array,
    /// A global variable of this module. Unloading the module frees it.
    Module(Handle),
}

pub struct Allocation {
    pub bytes: u64,
    pub kind: MemoryKind,
    pub origin: Origin,
    /// The device whose context owns the allocation. A pool's allocations have no owner.
    pub owner: Option<usize>,
    pub accessors: DeviceSet,
    /// The key of the allocation's [`Lifetime`](crate::order::Lifetime).
    pub lifetime: Handle,
    /// Whether `cuMemFreeAsync` has queued the allocation's free.
    pub free_queued: bool,
    /// The device that managed memory was last prefetched to.
    pub resident: Option<usize>,
    /// Whether this is managed memory that the driver mapped itself, so that it can revoke the host's access.
    mapped: bool,
    /// Whether any stream may use the memory. Without concurrent access, any queued kernel then locks the
    /// host out of it.
    pub attached_globally: bool,
}

impl Allocation {
    /// Returns the allocation's name in a leak report, or `None` if the caller need not free it.
    pub fn name(&self) -> Option<&'static str> {
        match self.origin {
            _ if self.free_queued => None,
            Origin::Array | Origin::Module(_) => None,
            Origin::Registered => Some("registration"),
            _ => Some("allocation"),
        }
    }
}

fn pointer(address: u64) -> *mut libc::c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

impl Driver {
    /// Allocates fresh memory. For a pool's allocation, the pool must already have reserved the space.
    pub fn allocate(&mut self, bytes: u64, kind: MemoryKind, origin: Origin) -> Result<u64> {
        require!(bytes > 0, INVALID_VALUE, "an allocation is empty");
        let supported = kind != MemoryKind::Managed || self.pose != crate::Pose::NoManagedMemory;
        require!(supported, NOT_SUPPORTED, "the device has no managed memory");
        let mapped = kind == MemoryKind::Managed && self.pose == crate::Pose::NoConcurrentAccess;
        let address = match kind {
            MemoryKind::Device(device) => {
                if !matches!(origin, Origin::Pool(_)) {
                    self.ensure_free(device, bytes)?;
                }
                self.memory.allocate(bytes)?
            }
            _ if mapped => self.map(bytes)?,
            _ => self.memory.allocate_host(bytes)?,
        };
        self.adopt(address, bytes, kind, origin)?.mapped = mapped;
        Ok(address)
    }

    /// Records an allocation for memory that the simulator already has.
    pub fn adopt(
        &mut self,
        address: u64,
        bytes: u64,
        kind: MemoryKind,
        origin: Origin,
    ) -> Result<&mut Allocation> {
        let (owner, accessors) = match (origin, kind) {
            (Origin::Pool(pool), _) => (None, self.pools.get(pool)?.accessors.clone()),
            (_, MemoryKind::Device(device)) => (Some(device), self.devices[device].accessors.clone()),
            _ => (Some(self.current()?), DeviceSet::all()),
        };
        let lifetime = self.new_lifetime(if origin == Origin::Array { "array" } else { "memory" });
        let allocation = Allocation {
            bytes,
            kind,
            origin,
            owner,
            accessors,
            lifetime,
            free_queued: false,
            resident: None,
            mapped: false,
            attached_globally: true,
        };
        Ok(self.allocations.entry(address).insert_entry(allocation).into_mut())
    }

    /// Maps host memory whose protection the driver can change, and registers it with the simulator.
    fn map(&mut self, bytes: u64) -> Result<u64> {
        self.lock_out_host(false);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping aliases nothing.
        let map = unsafe {
            libc::mmap(pointer(0), bytes as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        if bytes > 1 << 38 || map == libc::MAP_FAILED {
            // SAFETY: `map` is the mapping just made, or it is `MAP_FAILED`, which `munmap` refuses.
            unsafe { libc::munmap(map, bytes as usize) };
            return fail(status::OUT_OF_MEMORY);
        }
        // SAFETY: `release` unmaps the memory only after the simulator has unregistered it.
        let address = unsafe { self.memory.register(map.cast(), bytes as usize)? };
        self.memory.poison(address, bytes.min(1 << 20))?;
        Ok(address)
    }

    /// Frees an allocation at once.
    pub fn release(&mut self, address: u64) -> std::result::Result<(), Error> {
        self.memory.free(address)?;
        if let Some(allocation) = self.allocations.remove(&address) {
            self.lifetimes.remove(&allocation.lifetime);
            self.queued_free_bytes -= if allocation.free_queued { allocation.bytes } else { 0 };
            if allocation.mapped {
                // SAFETY: `map` made the mapping, and the simulator has just unregistered it.
                unsafe { libc::munmap(pointer(address), allocation.bytes as usize) };
            }
        }
        Ok(())
    }

    /// Returns the allocation that contains `address`, with its start address, even if its free is queued.
    pub fn containing(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let (&start, allocation) = self.allocations.range_mut(..=address).next_back()?;
        (address - start < allocation.bytes).then_some((start, allocation))
    }

    /// Returns the live allocation that contains all of a nonempty range. Anything else is a violation.
    pub fn range(&mut self, address: u64, bytes: u64) -> Result<&mut Allocation> {
        require!(bytes > 0, INVALID_VALUE, "the range is empty");
        let Some((start, allocation)) =
            self.containing(address).filter(|(_, allocation)| !allocation.free_queued)
        else {
            violation!(INVALID_VALUE, "{address:#x} is in no allocation: it was freed, or never allocated");
        };
        let capacity = allocation.bytes - (address - start);
        require!(
            bytes <= capacity,
            INVALID_VALUE,
            "{bytes} bytes at {address:#x} pass the end of their allocation"
        );
        Ok(allocation)
    }

    /// Returns the live allocation that starts at `address`. Anything else is a violation.
    pub fn whole(&mut self, address: u64) -> Result<&mut Allocation> {
        match self.allocations.get_mut(&address) {
            Some(allocation) if !allocation.free_queued => Ok(allocation),
            _ => violation!(
                INVALID_VALUE,
                "no allocation starts at {address:#x}: it is freed twice, or was never made"
            ),
        }
    }

    /// Returns a device's free memory. Resident managed memory can be evicted, so it counts as used only if
    /// `with_managed` is set.
    pub fn free_bytes(&mut self, device: usize, with_managed: bool) -> u64 {
        let pools = self.pools.iter().filter(|(_, pool)| pool.kind == MemoryKind::Device(device));
        let mut used: u64 = pools.map(|(_, pool)| pool.reserved).sum();
        for allocation in self.allocations.values().filter(|allocation| !allocation.free_queued) {
            let pooled = matches!(allocation.origin, Origin::Pool(pool) if self.pools.find(pool).is_some());
            if (allocation.kind == MemoryKind::Device(device) && !pooled)
                || (with_managed && allocation.resident == Some(device))
            {
                used += allocation.bytes;
            }
        }
        device::MEMORY_BYTES.saturating_sub(used)
    }

    /// Fails unless the device has `bytes` free, after trimming its pools if necessary.
    pub fn ensure_free(&mut self, device: usize, bytes: u64) -> Result {
        if bytes > self.free_bytes(device, false) {
            self.pools
                .values_mut()
                .filter(|pool| pool.kind == MemoryKind::Device(device))
                .for_each(|pool| pool.shrink_to(0));
        }
        if bytes > self.free_bytes(device, false) { fail(status::OUT_OF_MEMORY) } else { Ok(()) }
    }

    /// Models a GPU without concurrent managed access, where the host faults on managed memory while any
    /// kernel may be running.
    pub fn update_host_lockout(&mut self) {
        if self.pose == crate::Pose::NoConcurrentAccess {
            self.lock_out_host(self.streams.values().any(|stream| stream.has_kernel()));
        }
    }

    /// Revokes or restores the host's access to the managed memory that the driver mapped.
    pub fn lock_out_host(&mut self, host_locked_out: bool) {
        if std::mem::replace(&mut self.host_locked_out, host_locked_out) == host_locked_out {
            return;
        }
        for (&address, allocation) in self.allocations.iter().filter(|(_, allocation)| allocation.mapped) {
            let shut = host_locked_out && allocation.attached_globally;
            let protection = if shut { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
            // SAFETY: `map` made the mapping. A fault that the host takes on it is one that a real driver
            // would cause too.
            unsafe { libc::mprotect(pointer(address), allocation.bytes as usize, protection) };
        }
    }
}
