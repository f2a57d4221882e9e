//! Entry points for contexts. The stand-in has only primary contexts.

use crate::driver::{CURRENT, Driver, Handle, context_of};
use crate::entry::{self, Needs, Out, exports};
use crate::status::{self, Code, Result, fail, require, violation};

fn release(driver: &mut Driver, ordinal: i32) -> Result {
    let device = driver.device(ordinal)?;
    let retains = &mut driver.devices[device].retains;
    require!(*retains > 0, INVALID_CONTEXT, "the context is released more often than it was retained");
    *retains -= 1;
    if *retains == 0 { driver.end_context(device) } else { Ok(()) }
}

/// Defined outside `exports!`, since callers ask before every launch, and under `Pose::Idle` the answer must
/// not cost a lock.
#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(out: Out<Handle>) -> Code {
    if entry::is_idle() && out.set(CURRENT.get()).is_ok() {
        return 0;
    }
    entry::enter("cuCtxGetCurrent", Needs::Init, |_| out.set(CURRENT.get()))
}

exports!(
    fn cuDevicePrimaryCtxRetain(driver: Health, out: Out<Handle>, ordinal: i32) {
        let device = driver.device(ordinal)?;
        out.set(context_of(device))?;
        driver.devices[device].retains += 1;
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease_v2(driver: Init, ordinal: i32) {
        release(driver, ordinal)
    }

    fn cuDevicePrimaryCtxRelease(driver: Init, ordinal: i32) {
        release(driver, ordinal)
    }

    fn cuDevicePrimaryCtxReset_v2(_: Init, ordinal: i32) {
        violation!(NOT_PERMITTED, "resetting device {ordinal} would destroy other libraries' resources")
    }

    // This exists because cudarc links to it.
    fn cuCtxDestroy_v2(_: Init, context: Handle) {
        violation!(INVALID_CONTEXT, "{context:#x} is a primary context or none, so it cannot be destroyed")
    }

    // The flags choose how a thread waits, which changes nothing here.
    fn cuDevicePrimaryCtxSetFlags_v2(driver: Init, ordinal: i32, _flags: u32) {
        driver.device(ordinal).map(drop)
    }

    fn cuCtxSetCurrent(driver: Init, context: Handle) {
        if context != 0 {
            driver.context(context)?;
        }
        CURRENT.set(context);
        Ok(())
    }

    fn cuCtxPushCurrent_v2(driver: Init, context: Handle) {
        driver.context(context)?;
        driver.pushed.entry(entry::thread()).or_default().push(CURRENT.replace(context));
        Ok(())
    }

    fn cuCtxPopCurrent_v2(driver: Init, out: Out<Handle>) {
        require!(CURRENT.get() != 0, INVALID_CONTEXT, "this thread has no current context");
        let below = driver.pushed.get_mut(&entry::thread()).and_then(Vec::pop);
        out.set_if_wanted(CURRENT.replace(below.unwrap_or(0)))
    }

    fn cuCtxGetDevice(driver: Context, out: Out<i32>) {
        out.set(driver.current()? as i32)
    }

    fn cuCtxGetStreamPriorityRange(_: Context, least: Out<i32>, greatest: Out<i32>) {
        least.set_if_wanted(0)?;
        greatest.set_if_wanted(0)
    }

    fn cuCtxSynchronize(driver: Context) {
        let device = driver.current()?;
        let captured =
            driver.streams.iter().find(|(_, stream)| stream.device == device && stream.capture.is_some());
        if let Some((&stream, _)) = captured {
            driver.forbid_capture_of(stream)?;
        }
        let all = driver.complete_device(device);
        driver.await_clock(&all)
    }

    fn cuCtxEnablePeerAccess(driver: Context, peer: Handle, flags: u32) {
        let (device, peer) = (driver.current()?, driver.context(peer)?);
        require!(
            flags == 0 && peer != device,
            INVALID_VALUE,
            "the flags must be 0, and the peer another device"
        );
        if driver.devices[peer].accessors.has(device) {
            return fail(status::PEER_ACCESS_ALREADY_ENABLED);
        }
        driver.devices[peer].accessors.set(device, true);
        Ok(())
    }
);
