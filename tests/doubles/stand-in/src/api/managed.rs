//! Entry points for advice and prefetches on managed memory. Neither changes any data, so they are only
//! checked and recorded.

use super::{DEVICE, HOST, HOST_NUMA, HOST_NUMA_CURRENT, Location};
use crate::allocation::{Allocation, MemoryKind, Origin};
use crate::driver::{Driver, Handle};
use crate::entry::exports;
use crate::status::{self, Result, fail, require};
use crate::work::{Step, Work};
use crate::{Pose, Received};

const ANYWHERE: &[u32] = &[DEVICE, HOST, HOST_NUMA, HOST_NUMA_CURRENT];

/// Converts the device number that the entry points before CUDA 12.2 take to a location. -1 means the host.
fn numbered(device: i32) -> Location {
    if device == -1 { Location { kind: HOST, id: 0 } } else { Location { kind: DEVICE, id: device } }
}

fn managed(driver: &mut Driver, address: u64, bytes: u64) -> Result<&mut Allocation> {
    let allocation = driver.range(address, bytes)?;
    require!(allocation.kind == MemoryKind::Managed, INVALID_VALUE, "the memory is not managed");
    Ok(allocation)
}

fn require_concurrent(driver: &Driver, device: Option<usize>) -> Result {
    let concurrent = device.is_none_or(|device| driver.pose.concurrent_access(device));
    require!(concurrent, INVALID_DEVICE, "the device lacks concurrent managed access");
    Ok(())
}

fn advise(driver: &mut Driver, address: u64, bytes: u64, advice: u32, location: Location) -> Result {
    const SET_PREFERRED_LOCATION: u32 = 3;
    const SET_ACCESSED_BY: u32 = 5;
    driver.record(Received::Advice { advice, location: location.pair(), bytes });
    require!((1..=6).contains(&advice), INVALID_VALUE, "{advice} is no advice");
    let is_pooled = matches!(managed(driver, address, bytes)?.origin, Origin::Pool(_));
    // The location is checked even for advice that does not use it.
    let device =
        location.check(driver, if advice >= SET_ACCESSED_BY { &[DEVICE, HOST] } else { ANYWHERE })?;
    require_concurrent(
        driver,
        device.filter(|_| matches!(advice, SET_PREFERRED_LOCATION | SET_ACCESSED_BY)),
    )?;
    // cuda.h promises advice only on `cuMemAllocManaged`'s memory, and some drivers refuse it on a pool's.
    if is_pooled || driver.pose == Pose::NoHints { fail(status::NOT_SUPPORTED) } else { Ok(()) }
}

fn prefetch(driver: &mut Driver, address: u64, bytes: u64, location: Location, stream: Handle) -> Result {
    driver.record(Received::Prefetch { location: location.pair(), bytes });
    let (stream, device) = (driver.stream(stream)?, location.check(driver, ANYWHERE)?);
    require_concurrent(driver, device)?;
    require_concurrent(driver, Some(driver.streams[&stream].device))?;
    driver.forbid_capture_of(stream)?;
    if driver.pose == Pose::NoHints {
        return fail(status::NOT_SUPPORTED);
    }
    let allocation = managed(driver, address, bytes)?;
    if bytes == allocation.bytes {
        allocation.resident = device;
    }
    let uses = vec![allocation.lifetime];
    driver.submit(stream, Step { work: Work::Hint, uses })
}

exports!(
    fn cuMemAdvise_v2(driver: Context, address: u64, bytes: u64, advice: u32, location: Location) {
        advise(driver, address, bytes, advice, location)
    }

    fn cuMemAdvise(driver: Context, address: u64, bytes: u64, advice: u32, device: i32) {
        advise(driver, address, bytes, advice, numbered(device))
    }

    fn cuMemPrefetchAsync_v2(
        driver: Work,
        address: u64,
        bytes: u64,
        to: Location,
        flags: u32,
        stream: Handle,
    ) {
        require!(flags == 0, INVALID_VALUE, "the flags must be 0");
        prefetch(driver, address, bytes, to, stream)
    }

    fn cuMemPrefetchAsync(driver: Work, address: u64, bytes: u64, device: i32, stream: Handle) {
        prefetch(driver, address, bytes, numbered(device), stream)
    }

    fn cuStreamAttachMemAsync(driver: Work, stream: Handle, address: u64, bytes: u64, flags: u32) {
        const ATTACH_GLOBAL: u32 = 1;
        require!(matches!(flags, 1 | 2 | 4), INVALID_VALUE, "{flags} is no way to attach memory");
        let (stream, whole) = (driver.stream(stream)?, driver.whole(address)?.bytes);
        require!(bytes == 0 || bytes == whole, INVALID_VALUE, "only a whole allocation can be attached");
        driver.lock_out_host(false);
        let allocation = managed(driver, address, whole)?;
        allocation.attached_globally = flags == ATTACH_GLOBAL;
        let uses = vec![allocation.lifetime];
        driver.submit(stream, Step { work: Work::Hint, uses })
    }
);
