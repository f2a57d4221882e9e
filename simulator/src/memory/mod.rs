//! A device's global memory, and the texture and surface objects over it.
//!
//! # Addresses
//!
//! Host-addressable memory has the same address on the host and the device. Device memory gets addresses from
//! 2^48 upwards, which are not valid host pointers. Those addresses are never reused and have gaps between
//! them, so a use after free or an overrun faults.

mod backing;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) use backing::{Backing, PAGE, Written};

use crate::{Error, Filter, Image, Result, Texture, device};

/// The value of each aligned word of fresh memory. It is a NaN as an `f32`, and two of them are a NaN as an
/// `f64`.
pub const POISON: u32 = 0x7ffb_adb7;

/// Which side can access an allocation, and who owns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationKind {
    /// Only kernels can access it.
    Device,
    /// Kernels and the host can access it, at the same address.
    HostAddressable,
    /// The host's own memory, made accessible to kernels by [`Memory::register`].
    Registered,
}

/// A live allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The address of the first byte.
    pub address: u64,
    /// The size in bytes.
    pub bytes: u64,
    /// Which side can access the allocation.
    pub kind: AllocationKind,
}

/// One simulated device. Calls from several threads are serialised by a lock.
pub struct Memory {
    capacity: u64,
    state: Mutex<DeviceState>,
}

/// The contents of a device, behind the lock of [`Memory`].
#[derive(Default)]
pub(crate) struct DeviceState {
    /// The live allocations, by start address.
    pub allocations: BTreeMap<u64, Backing>,
    pub textures: HashMap<u64, Texture>,
    pub surfaces: HashMap<u64, Image>,
    /// The variables of each module that has been used, and their addresses.
    modules: Vec<(Weak<[Variable]>, Vec<u64>)>,
    /// The bytes that count against the capacity.
    used: u64,
    /// The last texture or surface handle given out.
    handles: u64,
}

/// A module's variable in global or constant memory.
#[derive(Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub address: u64,
    pub bytes: u64,
    /// The initial value of the first bytes. The rest start as zeros.
    pub initial: Vec<u8>,
}

/// Reserves `bytes` of device addresses that no other allocation in this process will have, and returns the
/// first.
pub(crate) fn reserve_addresses(bytes: u64) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1 << 48);
    NEXT.fetch_add((bytes + (16 << 20)).next_multiple_of(PAGE as u64), Ordering::Relaxed)
}

impl DeviceState {
    /// Returns the allocation that holds all of `bytes` at `address`, and their offsets in it.
    pub fn find(&mut self, address: u64, bytes: u64) -> Result<(&mut Backing, Range<usize>)> {
        match self.allocations.range_mut(..=address).next_back() {
            Some((start, backing)) if (address - start).saturating_add(bytes) <= backing.len as u64 => {
                let offset = (address - start) as usize;
                Ok((backing, offset..offset + bytes as usize))
            }
            _ => Err(Error::InvalidValue(format!("no allocation holds the {bytes} bytes at {address:#x}"))),
        }
    }

    /// Allocates fresh memory and counts it as used. The caller gives it an address.
    fn new_backing(&mut self, bytes: u64, kind: AllocationKind, capacity: u64) -> Result<Backing> {
        /// Bounds the size of the page table, which is allocated eagerly.
        const MAX_HOST_BYTES: u64 = 256 << 30;
        if bytes == 0 {
            return Err(Error::InvalidValue("an allocation needs at least one byte".into()));
        }
        let on_device = kind == AllocationKind::Device;
        let free = if on_device { capacity.saturating_sub(self.used) } else { MAX_HOST_BYTES };
        let backing =
            usize::try_from(bytes).ok().filter(|_| bytes <= free).and_then(|len| Backing::new(len, kind));
        let backing = backing.ok_or(Error::OutOfMemory { requested: bytes, free })?;
        self.used += backing.device_bytes();
        Ok(backing)
    }

    fn remove(&mut self, address: u64) -> Option<()> {
        self.used -= self.allocations.remove(&address)?.device_bytes();
        Some(())
    }

    /// Checks that `image` lies in an allocation, and returns an unused handle.
    fn new_handle(&mut self, image: &Image) -> Result<u64> {
        self.find(image.address, image.extent()?)?;
        self.handles += 1;
        Ok(self.handles)
    }
}

impl Default for Memory {
    fn default() -> Self {
        Memory::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}

impl Memory {
    /// Creates a device with [`device::MEMORY_BYTES`] of memory.
    pub fn new() -> Memory {
        Memory::with_capacity(device::MEMORY_BYTES)
    }

    /// Creates a device with `bytes` of memory. Memory costs the host nothing until it is touched.
    pub fn with_capacity(bytes: u64) -> Memory {
        Memory { capacity: bytes, state: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, DeviceState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the size of the device's memory in bytes.
    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Returns the bytes of device memory in use, with each allocation rounded up to the alignment.
    pub fn used(&self) -> u64 {
        self.lock().used
    }

    /// Allocates device memory that holds [`POISON`], at a multiple of [`device::ALIGNMENT`].
    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        self.allocate_as(bytes, AllocationKind::Device)
    }

    /// Allocates managed or pinned memory, whose address is also a host pointer until it is freed.
    ///
    /// The memory does not count against the capacity. It holds [`POISON`], or zeros if it is larger than 64
    /// MiB.
    pub fn allocate_host(&self, bytes: u64) -> Result<u64> {
        self.allocate_as(bytes, AllocationKind::HostAddressable)
    }

    fn allocate_as(&self, bytes: u64, kind: AllocationKind) -> Result<u64> {
        let mut state = self.lock();
        let backing = state.new_backing(bytes, kind, self.capacity)?;
        let address =
            if kind == AllocationKind::Device { reserve_addresses(bytes) } else { backing.host_address() };
        state.allocations.insert(address, backing);
        Ok(address)
    }

    /// Locks the device, and allocates a module's `variables` if this is its first use here. That also frees
    /// the variables of modules that have been dropped.
    pub(crate) fn with_variables(&self, variables: &Arc<[Variable]>) -> Result<MutexGuard<'_, DeviceState>> {
        let (mut state, this) = (self.lock(), Arc::downgrade(variables));
        if variables.is_empty() || state.modules.iter().any(|(module, _)| module.ptr_eq(&this)) {
            return Ok(state);
        }
        let gone: Vec<_> = state.modules.extract_if(.., |(module, _)| module.strong_count() == 0).collect();
        gone.iter().flat_map(|(_, addresses)| addresses).for_each(|&address| _ = state.remove(address));
        let needed =
            variables.iter().map(|variable| variable.bytes.next_multiple_of(device::ALIGNMENT)).sum();
        let free = self.capacity.saturating_sub(state.used);
        if needed > free {
            return Err(Error::OutOfMemory { requested: needed, free });
        }
        for Variable { address, bytes, initial, .. } in variables.iter() {
            let mut backing = state.new_backing(*bytes, AllocationKind::Device, self.capacity)?;
            backing.fill(0..backing.len, &[0]);
            backing.bytes(0..initial.len()).copy_from_slice(initial);
            state.allocations.insert(*address, backing);
        }
        state.modules.push((this, variables.iter().map(|variable| variable.address).collect()));
        Ok(state)
    }

    /// Lets kernels access the host's own memory, at its host address, until the address is passed to
    /// [`Memory::free`]. The address must be a multiple of 16.
    ///
    /// # Safety
    ///
    /// The range must stay valid for reads and writes until then, and nothing else may use it during a call
    /// on this `Memory` that touches it.
    pub unsafe fn register(&self, pointer: *mut u8, bytes: usize) -> Result<u64> {
        let address = pointer.expose_provenance() as u64;
        let (Some(base), Some(end), 1..) = (NonNull::new(pointer), address.checked_add(bytes as u64), bytes)
        else {
            return Err(Error::InvalidValue(format!("cannot register {bytes} bytes at {address:#x}")));
        };
        let mut state = self.lock();
        if state
            .allocations
            .range(..end)
            .next_back()
            .is_some_and(|(start, backing)| start + backing.len as u64 > address)
        {
            return Err(Error::InvalidValue(format!("the memory at {address:#x} is already registered")));
        }
        if !address.is_multiple_of(16) {
            return Err(Error::InvalidValue(format!(
                "cannot register {address:#x}: it is no multiple of 16"
            )));
        }
        // SAFETY: the caller keeps it valid.
        state.allocations.insert(address, unsafe { Backing::borrowed(base, bytes) });
        Ok(address)
    }

    /// Frees the allocation, or ends the registration, that starts at `address`.
    pub fn free(&self, address: u64) -> Result<()> {
        self.lock()
            .remove(address)
            .ok_or_else(|| Error::InvalidValue(format!("no allocation starts at {address:#x}")))
    }

    /// Returns the allocation that holds the byte at `address`.
    pub fn allocation(&self, address: u64) -> Option<Allocation> {
        let mut state = self.lock();
        let (backing, range) = state.find(address, 1).ok()?;
        Some(Allocation {
            address: address - range.start as u64,
            bytes: backing.len as u64,
            kind: backing.kind,
        })
    }

    /// Copies from the device to the host.
    pub fn read(&self, address: u64, to: &mut [u8]) -> Result<()> {
        let mut state = self.lock();
        let (backing, range) = state.find(address, to.len() as u64)?;
        to.copy_from_slice(backing.bytes(range));
        Ok(())
    }

    /// Copies from the host to the device.
    pub fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        let mut state = self.lock();
        let (backing, range) = state.find(address, from.len() as u64)?;
        backing.bytes(range.clone()).copy_from_slice(from);
        backing.mark(range, true);
        Ok(())
    }

    /// Writes `count` copies of `pattern`. In device memory, a fill with zeros or with a pattern of 1, 2 or 4
    /// bytes is deferred until each page is accessed.
    pub fn fill(&self, address: u64, pattern: &[u8], count: u64) -> Result<()> {
        let mut state = self.lock();
        let (backing, range) = state.find(address, count.saturating_mul(pattern.len() as u64))?;
        backing.fill(range, pattern);
        Ok(())
    }

    /// Fills a range with [`POISON`] and marks it as never written, as a pool should when it reuses memory.
    pub fn poison(&self, address: u64, bytes: u64) -> Result<()> {
        let mut state = self.lock();
        let (backing, range) = state.find(address, bytes)?;
        backing.poison(range);
        Ok(())
    }

    /// Copies within the device. The ranges may overlap. A copy of a never-written byte counts as never
    /// written.
    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let mut state = self.lock();
        state.find(to, bytes)?;
        state.find(from, bytes)?.0.detect_host_writes();
        let mut pieces: Vec<u64> = (0..bytes).step_by(PAGE).collect();
        if to > from {
            pieces.reverse();
        }
        for offset in pieces {
            let len = (bytes - offset).min(PAGE as u64);
            let (source, origin) = state.find(from + offset, len)?;
            let (data, unwritten) = (source.bytes(origin.clone()).to_vec(), source.unwritten(origin.clone()));
            let (target, range) = state.find(to + offset, len)?;
            target.bytes(range.clone()).copy_from_slice(&data);
            target.mark(range.clone(), true);
            for run in unwritten {
                target.mark(
                    run.start - origin.start + range.start..run.end - origin.start + range.start,
                    false,
                );
            }
        }
        Ok(())
    }

    /// Creates a texture object and returns its nonzero handle, which a kernel takes as a 64-bit parameter.
    pub fn create_texture(&self, texture: Texture) -> Result<u64> {
        if texture.filter == Filter::Linear && !texture.reads_floats() {
            return Err(Error::InvalidValue("a texture that reads integers cannot filter linearly".into()));
        }
        let mut state = self.lock();
        let handle = state.new_handle(&texture.image)?;
        state.textures.insert(handle, texture);
        Ok(handle)
    }

    /// Creates a surface object, through which a kernel can write `image`, and returns its nonzero handle.
    pub fn create_surface(&self, image: Image) -> Result<u64> {
        let mut state = self.lock();
        let handle = state.new_handle(&image)?;
        state.surfaces.insert(handle, image);
        Ok(handle)
    }

    /// Destroys a texture object. Its image stays allocated.
    pub fn destroy_texture(&self, handle: u64) -> Result<()> {
        let texture = self.lock().textures.remove(&handle);
        texture.map(drop).ok_or_else(|| Error::InvalidValue(format!("{handle} is no texture object")))
    }

    /// Destroys a surface object. Its image stays allocated.
    pub fn destroy_surface(&self, handle: u64) -> Result<()> {
        let surface = self.lock().surfaces.remove(&handle);
        surface.map(drop).ok_or_else(|| Error::InvalidValue(format!("{handle} is no surface object")))
    }
}
