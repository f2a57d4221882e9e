//! Entry points for memory that is not stream-ordered, and for pointer attributes.

use pitchstone_simulator::device::MEMORY_BYTES;

use crate::allocation::{MemoryKind, Origin};
use crate::driver::{Driver, context_of};
use crate::entry::{Out, exports};
use crate::status::{self, Result, fail, require, violation};

fn allocate(driver: &mut Driver, out: Out<u64>, bytes: u64, kind: MemoryKind, origin: Origin) -> Result {
    driver.forbid_during_capture()?;
    out.set(driver.allocate(bytes, kind, origin)?)
}

/// Frees an allocation whose origin satisfies `frees`. CUDA does not promise that any free call waits for
/// work that uses the memory, so the host must already have waited.
pub(super) fn free(driver: &mut Driver, address: u64, frees: fn(Origin) -> bool) -> Result {
    driver.forbid_during_capture()?;
    let allocation = driver.whole(address)?;
    let (origin, lifetime, bytes) = (allocation.origin, allocation.lifetime, allocation.bytes);
    require!(frees(origin), INVALID_VALUE, "this is the wrong call to give back memory that is {origin:?}");
    driver.end_lifetime(lifetime, None)?;
    driver.return_to_pool(origin, bytes);
    Ok(driver.release(address)?)
}

exports!(
    fn cuMemGetInfo_v2(driver: Context, free: Out<u64>, total: Out<u64>) {
        let most = if driver.pose == crate::Pose::Integrated { 32 << 20 } else { u64::MAX };
        free.set_if_wanted(driver.free_bytes(driver.current()?, true).min(most))?;
        total.set_if_wanted(MEMORY_BYTES)
    }

    fn cuMemAlloc_v2(driver: Context, out: Out<u64>, bytes: u64) {
        allocate(driver, out, bytes, MemoryKind::Device(driver.current()?), Origin::Plain)
    }

    fn cuMemAllocManaged(driver: Context, out: Out<u64>, bytes: u64, flags: u32) {
        const ATTACH_GLOBAL: u32 = 1;
        require!(matches!(flags, 1 | 2), INVALID_VALUE, "the flags must be ATTACH_GLOBAL or ATTACH_HOST");
        driver.forbid_during_capture()?;
        let address = driver.allocate(bytes, MemoryKind::Managed, Origin::Plain)?;
        driver.whole(address)?.attached_globally = flags == ATTACH_GLOBAL;
        out.set(address)
    }

    fn cuMemFree_v2(driver: Context, address: u64) {
        free(driver, address, |origin| matches!(origin, Origin::Plain | Origin::Pool(_)))
    }

    fn cuMemHostAlloc(driver: Context, out: Out<u64>, bytes: u64, flags: u32) {
        require!(flags < 8, INVALID_VALUE, "{flags:#x} holds an unknown flag");
        allocate(driver, out, bytes, MemoryKind::Pinned, Origin::HostAlloc)
    }

    fn cuMemAllocHost_v2(driver: Context, out: Out<u64>, bytes: u64) {
        allocate(driver, out, bytes, MemoryKind::Pinned, Origin::HostAlloc)
    }

    fn cuMemFreeHost(driver: Context, address: u64) {
        free(driver, address, |origin| origin == Origin::HostAlloc)
    }

    fn cuMemHostRegister_v2(driver: Context, pointer: *mut u8, bytes: u64, flags: u32) {
        require!(flags < 4, NOT_SUPPORTED, "the stand-in knows only the flags PORTABLE and DEVICEMAP");
        require!(bytes > 0 && !pointer.is_null(), INVALID_VALUE, "the range is empty");
        require!(pointer.addr().is_multiple_of(16), NOT_SUPPORTED, "the simulator needs 16-byte alignment");
        driver.forbid_during_capture()?;
        // SAFETY: `cuda.h` has the caller keep the range valid until it is unregistered.
        match unsafe { driver.memory.register(pointer, bytes as usize) } {
            Ok(address) => driver.adopt(address, bytes, MemoryKind::Pinned, Origin::Registered).map(drop),
            Err(error) => violation!(HOST_MEMORY_ALREADY_REGISTERED, "{error}"),
        }
    }

    fn cuMemHostUnregister(driver: Context, address: u64) {
        require!(driver.whole(address).is_ok(), HOST_MEMORY_NOT_REGISTERED, "{address:#x} is not registered");
        free(driver, address, |origin| origin == Origin::Registered)
    }

    fn cuMemHostGetDevicePointer_v2(driver: Context, out: Out<u64>, address: u64, flags: u32) {
        require!(flags == 0, INVALID_VALUE, "the flags must be 0");
        require!(
            driver.range(address, 1)?.kind == MemoryKind::Pinned,
            INVALID_VALUE,
            "the memory is not pinned"
        );
        out.set(address)
    }

    fn cuPointerGetAttribute(driver: Health, out: Out<u64>, attribute: u32, address: u64) {
        let Some((start, allocation)) = driver.containing(address) else {
            return fail(status::INVALID_VALUE);
        };
        require!(!allocation.free_queued, INVALID_VALUE, "{address:#x} has been freed");
        let device = if let MemoryKind::Device(device) = allocation.kind { Some(device) } else { None };
        match attribute {
            1 => out.set(allocation.owner.map_or(0, context_of)),
            2 => out.cast::<u32>().set(if allocation.kind == MemoryKind::Pinned { 1 } else { 2 }),
            3 => out.set(address),
            4 if device.is_some() => fail(status::INVALID_VALUE),
            4 => out.set(address),
            // CUDA does not promise that managed memory from a pool reports itself as managed.
            8 => out
                .cast::<u32>()
                .set((allocation.kind == MemoryKind::Managed && allocation.origin == Origin::Plain).into()),
            9 => out.cast::<i32>().set(device.or(allocation.owner).unwrap_or(0) as i32),
            11 => out.set(start),
            12 => out.set(allocation.bytes),
            _ => violation!(NOT_SUPPORTED, "the stand-in has no value for pointer attribute {attribute}"),
        }
    }
);
