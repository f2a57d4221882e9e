//! Entry points for memory pools and stream-ordered allocation.
//!
//! A pool here only counts bytes, and reuses no memory. Each allocation gets a fresh address, so that a use
//! after free is always detected.

use super::{DEVICE, HOST, HOST_NUMA, Location, NOWHERE};
use crate::allocation::{DeviceSet, MemoryKind, Origin};
use crate::driver::{Driver, Handle};
use crate::entry::{In, Out, exports};
use crate::status::{self, Result, fail, require, violation};
use crate::work::Work;
use crate::{Pose, Received};

/// The values of `CUmemAllocationType`.
const PINNED: u32 = 1;
const MANAGED: u32 = 2;

/// The unit in which a pool grows and shrinks.
const GRANULE: u64 = 2 << 20;
/// Once this many bytes are waiting to be freed, the freeing stream is run, as a GPU would have run it by
/// then.
const MAX_QUEUED_FREE_BYTES: u64 = 256 << 20;

/// `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Props {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub security_attributes: usize,
    pub max_size: u64,
    pub usage: u16,
    pub reserved: [u8; 54],
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Access {
    pub location: Location,
    pub flags: u32,
}

pub struct Pool {
    pub kind: MemoryKind,
    location: Location,
    pub is_default: bool,
    pub accessors: DeviceSet,
    max_size: u64,
    reuse: [i32; 3],
    threshold: u64,
    used: u64,
    used_high: u64,
    pub reserved: u64,
    reserved_high: u64,
}

impl Pool {
    fn new(driver: &Driver, allocation_type: u32, location: Location) -> Result<Pool> {
        let (pose, version) = (driver.pose, driver.pose.version());
        require!(pose != Pose::NoPools, NOT_SUPPORTED, "the device has no pools");
        let (kind, accessors) = match allocation_type {
            MANAGED if version >= 13000 => {
                location.check(driver, &[NOWHERE, DEVICE, HOST, HOST_NUMA])?;
                let concurrent = (0..pose.devices()).all(|device| pose.concurrent_access(device));
                require!(
                    concurrent,
                    NOT_SUPPORTED,
                    "a managed pool needs concurrent access from every device"
                );
                (MemoryKind::Managed, DeviceSet::all())
            }
            PINNED => match location
                .check(driver, if version >= 13000 { &[DEVICE, HOST, HOST_NUMA] } else { &[DEVICE] })?
            {
                Some(device) => (MemoryKind::Device(device), DeviceSet::only(device)),
                None => (MemoryKind::Pinned, DeviceSet::default()),
            },
            _ => {
                violation!(INVALID_VALUE, "CUDA {version} has no pools of allocation type {allocation_type}")
            }
        };
        Ok(Pool {
            kind,
            location: Location {
                id: if matches!(location.kind, NOWHERE | HOST) { 0 } else { location.id },
                ..location
            },
            is_default: false,
            accessors,
            max_size: u64::MAX,
            reuse: [1; 3],
            threshold: 0,
            used: 0,
            used_high: 0,
            reserved: 0,
            reserved_high: 0,
        })
    }

    /// Releases unused memory, down to a reservation of `bytes`.
    pub fn shrink_to(&mut self, bytes: u64) {
        self.reserved = bytes.max(self.used).min(self.reserved).next_multiple_of(GRANULE);
    }
}

impl Driver {
    pub fn return_to_pool(&mut self, origin: Origin, bytes: u64) {
        // A pool may be destroyed before its allocations.
        if let Origin::Pool(pool) = origin
            && let Some(pool) = self.pools.find(pool)
        {
            pool.used -= bytes;
        }
    }

    /// Trims each pool to its release threshold, as every synchronisation does.
    pub fn release_above_thresholds(&mut self) {
        self.pools.values_mut().for_each(|pool| pool.shrink_to(pool.threshold));
    }
}

fn default_pool(driver: &mut Driver, allocation_type: u32, location: Location) -> Result<Handle> {
    let new = Pool { is_default: true, ..Pool::new(driver, allocation_type, location)? };
    let same = |pool: &Pool| pool.is_default && (pool.kind, pool.location) == (new.kind, new.location);
    let known = driver.pools.iter().find(|(_, pool)| same(pool)).map(|(handle, _)| handle);
    Ok(known.unwrap_or_else(|| driver.pools.add(None, new)))
}

fn allocate(driver: &mut Driver, out: Out<u64>, bytes: u64, handle: Handle, stream: Handle) -> Result {
    require!(
        driver.streams[&stream].capture.is_none(),
        NOT_SUPPORTED,
        "the stand-in has no graph allocations"
    );
    let Pool { kind, location, used, reserved, max_size, .. } = *driver.pools.get(handle)?;
    if driver.pose == Pose::Container && kind == MemoryKind::Pinned && location.kind == HOST_NUMA {
        return fail(status::INVALID_VALUE);
    }
    let needed = used.checked_add(bytes).and_then(|needed| needed.checked_next_multiple_of(GRANULE));
    let Some(needed) = needed.filter(|&needed| needed <= max_size) else {
        return fail(status::OUT_OF_MEMORY);
    };
    if let (MemoryKind::Device(device), true) = (kind, needed > reserved) {
        driver.pools.get(handle)?.shrink_to(0);
        let more = needed - driver.pools.get(handle)?.reserved;
        driver.ensure_free(device, more)?;
    }
    let address = driver.allocate(bytes, kind, Origin::Pool(handle))?;
    let pool = driver.pools.get(handle)?;
    (pool.used, pool.reserved) = (used + bytes, reserved.max(needed));
    (pool.used_high, pool.reserved_high) =
        (pool.used_high.max(pool.used), pool.reserved_high.max(pool.reserved));

    driver.submit(stream, Work::Allocate { address, bytes }.into())?;
    let (lifetime, created) = (driver.whole(address)?.lifetime, driver.end_of(stream));
    driver.lifetimes.entry(lifetime).and_modify(|lifetime| lifetime.created = created);
    out.set(address)
}

exports!(
    fn cuMemPoolCreate(driver: Health, out: Out<Handle>, props: In<Props>) {
        let props = props.get()?;
        let Props { allocation_type, handle_types, location, max_size, usage, .. } = props;
        driver.record(Received::Pool { allocation_type, location: location.pair() });
        require!(
            props.reserved == [0; 54] && props.security_attributes == 0,
            INVALID_VALUE,
            "reserved bytes are not zero"
        );
        require!(
            handle_types == 0 && usage == 0,
            NOT_SUPPORTED,
            "the stand-in's pools have no handle types or usage"
        );
        require!(
            max_size == 0 || allocation_type != MANAGED,
            INVALID_VALUE,
            "a managed pool cannot have a maxSize"
        );
        let mut pool = Pool::new(driver, allocation_type, location)?;
        match driver.pose {
            Pose::NoAddressSpace => return fail(status::OUT_OF_MEMORY),
            Pose::NoManagedPools if allocation_type == MANAGED => return fail(status::NOT_SUPPORTED),
            _ => {}
        }
        if max_size != 0 {
            pool.max_size = max_size.checked_next_multiple_of(GRANULE).unwrap_or(u64::MAX);
        }
        out.set(driver.pools.add(None, pool))
    }

    fn cuMemPoolDestroy(driver: Health, pool: Handle) {
        require!(!driver.pools.get(pool)?.is_default, INVALID_VALUE, "a default pool cannot be destroyed");
        driver.pools.remove(pool).map(drop)
    }

    fn cuDeviceGetDefaultMemPool(driver: Health, out: Out<Handle>, device: i32) {
        out.set(default_pool(driver, PINNED, Location { kind: DEVICE, id: device })?)
    }

    // No entry point sets a current pool, so it is always the default one.
    fn cuDeviceGetMemPool(driver: Health, out: Out<Handle>, device: i32) {
        out.set(default_pool(driver, PINNED, Location { kind: DEVICE, id: device })?)
    }

    fn cuMemGetDefaultMemPool(
        driver: Health,
        out: Out<Handle>,
        location: In<Location>,
        allocation_type: u32,
    ) {
        out.set(default_pool(driver, allocation_type, location.get()?)?)
    }

    fn cuMemGetMemPool(driver: Health, out: Out<Handle>, location: In<Location>, allocation_type: u32) {
        out.set(default_pool(driver, allocation_type, location.get()?)?)
    }

    fn cuMemPoolGetAttribute(driver: Health, pool: Handle, attribute: u32, out: Out<u64>) {
        driver.forbid_during_capture()?;
        let pool = driver.pools.get(pool)?;
        match attribute {
            1..=3 => out.cast().set(pool.reuse[attribute as usize - 1]),
            4..=8 => out.set(
                [pool.threshold, pool.reserved, pool.reserved_high, pool.used, pool.used_high]
                    [attribute as usize - 4],
            ),
            _ => violation!(INVALID_VALUE, "{attribute} is no pool attribute"),
        }
    }

    fn cuMemPoolSetAttribute(driver: Health, pool: Handle, attribute: u32, value: In<u64>) {
        driver.forbid_during_capture()?;
        let pool = driver.pools.get(pool)?;
        match attribute {
            1..=3 => pool.reuse[attribute as usize - 1] = value.cast().get()?,
            4 => {
                pool.threshold = value.get()?;
                driver.record(Received::ReleaseThreshold(value.get()?));
            }
            6 if value.get()? == 0 => pool.reserved_high = pool.reserved,
            8 if value.get()? == 0 => pool.used_high = pool.used,
            _ => violation!(INVALID_VALUE, "pool attribute {attribute} cannot be set, or only to 0"),
        }
        Ok(())
    }

    fn cuMemPoolSetAccess(driver: Health, pool: Handle, accesses: In<Access>, count: usize) {
        driver.forbid_during_capture()?;
        let Pool { kind, ref accessors, .. } = *driver.pools.get(pool)?;
        let accessors = accessors.clone();
        require!(
            kind != MemoryKind::Managed,
            INVALID_VALUE,
            "CUDA does not say what this does to a managed pool"
        );
        for Access { location, flags } in accesses.to_vec(count)? {
            driver.record(Received::PoolAccess { location: location.pair(), flags });
            let device = location.check(driver, &[DEVICE])?.expect("a device's location has a device");
            require!(matches!(flags, 0 | 3), INVALID_VALUE, "access must be NONE or READWRITE");
            require!(
                flags != 0 || kind != MemoryKind::Device(device),
                INVALID_VALUE,
                "a pool's own device keeps its access"
            );
            accessors.set(device, flags != 0);
        }
        Ok(())
    }

    fn cuMemPoolTrimTo(driver: Health, pool: Handle, keep: u64) {
        driver.forbid_during_capture()?;
        // CUDA may count an allocation as live until the host has seen its free complete, so the stand-in
        // does.
        let unseen =
            driver.allocations.values().filter(|it| it.free_queued && it.origin == Origin::Pool(pool));
        let unseen: u64 = unseen.map(|allocation| allocation.bytes).sum();
        let pool = driver.pools.get(pool)?;
        pool.shrink_to(keep.max(pool.used + unseen));
        Ok(())
    }

    fn cuMemAllocFromPoolAsync(driver: Context, out: Out<u64>, bytes: u64, pool: Handle, stream: Handle) {
        let stream = driver.stream(stream)?;
        allocate(driver, out, bytes, pool, stream)
    }

    fn cuMemAllocAsync(driver: Context, out: Out<u64>, bytes: u64, stream: Handle) {
        let stream = driver.stream(stream)?;
        let location = Location { kind: DEVICE, id: driver.streams[&stream].device as i32 };
        let pool = default_pool(driver, PINNED, location)?;
        allocate(driver, out, bytes, pool, stream)
    }

    fn cuMemFreeAsync(driver: Context, address: u64, stream: Handle) {
        let stream = driver.stream(stream)?;
        if let Some(capture) = driver.streams[&stream].capture {
            driver.invalidate(capture);
            violation!(INVALID_VALUE, "a captured free must name an allocation of the same graph");
        }
        let allocation = driver.whole(address)?;
        let (origin, lifetime, bytes) = (allocation.origin, allocation.lifetime, allocation.bytes);
        let freeable = matches!(
            (origin, allocation.kind),
            (Origin::Pool(_), _) | (Origin::Plain, MemoryKind::Device(_))
        );
        require!(
            freeable,
            NOT_SUPPORTED,
            "only memory from a pool or from cuMemAlloc can be freed in a stream"
        );
        driver.order_implicitly(stream)?;
        driver.end_lifetime(lifetime, Some(stream))?;
        driver.whole(address)?.free_queued = true;
        driver.queued_free_bytes += bytes;
        driver.return_to_pool(origin, bytes);
        driver.submit(stream, Work::Free(address).into())?;
        if driver.queued_free_bytes > MAX_QUEUED_FREE_BYTES {
            driver.complete(&driver.end_of(stream));
        }
        Ok(())
    }
);
