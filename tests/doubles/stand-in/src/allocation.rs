//! The memory that the driver knows: who may reach it, how much there is, and when the host must keep out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use pitchstone_simulator::{Error, device};

use crate::driver::{Driver, Handle};
use crate::status::{self, Result, fail, require, violation};

/// A set of devices, shared by a pool or a context with its allocations.
#[derive(Clone, Default)]
pub struct Reach(Arc<AtomicU32>);

impl Reach {
    pub fn only(device: usize) -> Reach {
        Reach(Arc::new(AtomicU32::new(1 << device)))
    }

    pub fn all() -> Reach {
        Reach(Arc::new(AtomicU32::new(u32::MAX)))
    }

    pub fn has(&self, device: usize) -> bool {
        self.0.load(Ordering::Relaxed) >> device & 1 == 1
    }

    pub fn set(&self, device: usize, allowed: bool) {
        let others = self.0.load(Ordering::Relaxed) & !(1 << device);
        self.0.store(others | u32::from(allowed) << device, Ordering::Relaxed);
    }
}

/// What memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device(usize),
    Managed,
    Pinned,
}

/// Where memory came from, which decides how it is given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `cuMemAlloc` or `cuMemAllocManaged`.
    Plain,
    Pool(Handle),
    HostAlloc,
    Registered,
    Array,
    /// A variable of this module, which frees it.
    Module(Handle),
}

pub struct Allocation {
    pub bytes: u64,
    pub kind: Kind,
    pub origin: Origin,
    /// The device whose context it belongs to. A pool's memory belongs to none.
    pub owner: Option<usize>,
    pub reach: Reach,
    pub lifetime: Handle,
    /// Its free is queued.
    pub doomed: bool,
    /// The device that managed memory was last prefetched to.
    pub resident: Option<usize>,
    /// Managed memory that we mapped ourselves, to shut the host out of it.
    mapped: bool,
    /// Whether any stream may use it, so that any kernel shuts the host out.
    pub attached_globally: bool,
}

impl Allocation {
    /// What to call it, if the caller still has to free it.
    pub fn name(&self) -> Option<&'static str> {
        match self.origin {
            _ if self.doomed => None,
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
    /// Fresh memory. A pool has already made room for its own.
    pub fn allocate(&mut self, bytes: u64, kind: Kind, origin: Origin) -> Result<u64> {
        require!(bytes > 0, INVALID_VALUE, "an allocation is empty");
        let supported = kind != Kind::Managed || self.pose != crate::Pose::NoManagedMemory;
        require!(supported, NOT_SUPPORTED, "the device has no managed memory");
        let mapped = kind == Kind::Managed && self.pose == crate::Pose::NoConcurrentAccess;
        let address = match kind {
            Kind::Device(device) => {
                if !matches!(origin, Origin::Pool(_)) {
                    self.make_room(device, bytes)?;
                }
                self.memory.allocate(bytes)?
            }
            _ if mapped => self.map(bytes)?,
            _ => self.memory.allocate_host(bytes)?,
        };
        self.adopt(address, bytes, kind, origin)?.mapped = mapped;
        Ok(address)
    }

    /// Starts to account for memory that the simulator already has.
    pub fn adopt(&mut self, address: u64, bytes: u64, kind: Kind, origin: Origin) -> Result<&mut Allocation> {
        let (owner, reach) = match (origin, kind) {
            (Origin::Pool(pool), _) => (None, self.pools.get(pool)?.reach.clone()),
            (_, Kind::Device(device)) => (Some(device), self.devices[device].reach.clone()),
            _ => (Some(self.current()?), Reach::all()),
        };
        let lifetime = self.new_lifetime(if origin == Origin::Array { "array" } else { "memory" });
        let allocation = Allocation {
            bytes,
            kind,
            origin,
            owner,
            reach,
            lifetime,
            doomed: false,
            resident: None,
            mapped: false,
            attached_globally: true,
        };
        Ok(self.allocations.entry(address).insert_entry(allocation).into_mut())
    }

    fn map(&mut self, bytes: u64) -> Result<u64> {
        self.set_guard(false);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping aliases nothing.
        let map = unsafe {
            libc::mmap(pointer(0), bytes as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
        };
        if bytes > 1 << 38 || map == libc::MAP_FAILED {
            // SAFETY: it is ours, or it is no mapping, which `munmap` refuses.
            unsafe { libc::munmap(map, bytes as usize) };
            return fail(status::OUT_OF_MEMORY);
        }
        // SAFETY: `release` unmaps it only after the simulator has let go of it.
        let address = unsafe { self.memory.register(map.cast(), bytes as usize)? };
        self.memory.poison(address, bytes.min(1 << 20))?;
        Ok(address)
    }

    /// Gives memory back at once.
    pub fn release(&mut self, address: u64) -> std::result::Result<(), Error> {
        self.memory.free(address)?;
        if let Some(allocation) = self.allocations.remove(&address) {
            self.lifetimes.remove(&allocation.lifetime);
            self.doomed_bytes -= if allocation.doomed { allocation.bytes } else { 0 };
            if allocation.mapped {
                // SAFETY: `map` made it, and the simulator has let go of it.
                unsafe { libc::munmap(pointer(address), allocation.bytes as usize) };
            }
        }
        Ok(())
    }

    /// The allocation that holds `address`, with its start. Its free may be queued.
    pub fn holder(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let (&start, allocation) = self.allocations.range_mut(..=address).next_back()?;
        (address - start < allocation.bytes).then_some((start, allocation))
    }

    /// The live allocation that holds a whole range, which must not be empty.
    pub fn range(&mut self, address: u64, bytes: u64) -> Result<&mut Allocation> {
        require!(bytes > 0, INVALID_VALUE, "the range is empty");
        let Some((start, allocation)) = self.holder(address).filter(|(_, allocation)| !allocation.doomed)
        else {
            violation!(INVALID_VALUE, "{address:#x} is in no allocation: it was freed, or never allocated");
        };
        let room = allocation.bytes - (address - start);
        require!(
            bytes <= room,
            INVALID_VALUE,
            "{bytes} bytes at {address:#x} pass the end of their allocation"
        );
        Ok(allocation)
    }

    /// The live allocation that starts at `address`.
    pub fn whole(&mut self, address: u64) -> Result<&mut Allocation> {
        match self.allocations.get_mut(&address) {
            Some(allocation) if !allocation.doomed => Ok(allocation),
            _ => violation!(
                INVALID_VALUE,
                "no allocation starts at {address:#x}: it is freed twice, or was never made"
            ),
        }
    }

    /// The bytes of a device that nothing holds. Managed memory gives way, so only `with_managed` counts it.
    pub fn free_bytes(&mut self, device: usize, with_managed: bool) -> u64 {
        let pools = self.pools.iter().filter(|(_, pool)| pool.kind == Kind::Device(device));
        let mut used: u64 = pools.map(|(_, pool)| pool.reserved).sum();
        for allocation in self.allocations.values().filter(|allocation| !allocation.doomed) {
            let pooled = matches!(allocation.origin, Origin::Pool(pool) if self.pools.find(pool).is_some());
            if (allocation.kind == Kind::Device(device) && !pooled)
                || (with_managed && allocation.resident == Some(device))
            {
                used += allocation.bytes;
            }
        }
        device::MEMORY_BYTES.saturating_sub(used)
    }

    /// Fails unless the device has `bytes` free, if need be once its pools have given up what they do not
    /// use.
    pub fn make_room(&mut self, device: usize, bytes: u64) -> Result {
        if bytes > self.free_bytes(device, false) {
            self.pools
                .values_mut()
                .filter(|pool| pool.kind == Kind::Device(device))
                .for_each(|pool| pool.shrink_to(0));
        }
        if bytes > self.free_bytes(device, false) { fail(status::OUT_OF_MEMORY) } else { Ok(()) }
    }

    /// Without concurrent access, the host faults on any managed memory while any kernel may be running.
    pub fn guard_managed_memory(&mut self) {
        if self.pose == crate::Pose::NoConcurrentAccess {
            self.set_guard(self.streams.values().any(|stream| stream.has_kernel()));
        }
    }

    pub fn set_guard(&mut self, guarded: bool) {
        if std::mem::replace(&mut self.guarded, guarded) == guarded {
            return;
        }
        for (&address, allocation) in self.allocations.iter().filter(|(_, allocation)| allocation.mapped) {
            let shut = guarded && allocation.attached_globally;
            let protection = if shut { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
            // SAFETY: `map` made it. The fault that the host may now take is the one that a real driver
            // causes.
            unsafe { libc::mprotect(pointer(address), allocation.bytes as usize, protection) };
        }
    }
}
