//! Entry points for streams.

use crate::driver::{Driver, Handle};
use crate::entry::{Out, exports};
use crate::order::{Clock, Stream, StreamKind};
use crate::status::{self, Result, fail, require, violation};
use crate::work::Work;

fn create(driver: &mut Driver, out: Out<Handle>, flags: u32) -> Result {
    require!(flags <= 1, INVALID_VALUE, "{flags:#x} holds an unknown flag");
    let device = driver.current()?;
    let handle = driver.stream_handles.add(Some(device), ());
    driver.streams.insert(
        handle,
        Stream::new(device, if flags == 1 { StreamKind::NonBlocking } else { StreamKind::Blocking }),
    );
    out.set(handle)
}

/// Resolves a stream that the host is about to wait for or query, after checking that no capture forbids
/// that.
fn observed(driver: &mut Driver, handle: Handle) -> Result<Handle> {
    let stream = driver.stream(handle)?;
    driver.forbid_capture_of(stream)?;
    driver.forbid_during_capture()?;
    driver.order_implicitly(stream)?;
    Ok(stream)
}

/// Implements a query of a stream or an event. The first query of unfinished work returns `NOT_READY`. The
/// second runs the work, so that a polling loop ends.
pub(super) fn query(driver: &mut Driver, clock: &Clock, asked_before: bool) -> Result {
    if asked_before && driver.try_complete(clock) || driver.covers(&Clock::default(), clock) {
        driver.await_clock(clock)
    } else {
        fail(status::NOT_READY)
    }
}

exports!(
    fn cuStreamCreate(driver: Context, out: Out<Handle>, flags: u32) {
        create(driver, out, flags)
    }

    fn cuStreamCreateWithPriority(driver: Context, out: Out<Handle>, flags: u32, _priority: i32) {
        create(driver, out, flags)
    }

    // This does not wait. The stream lives on until its work has run.
    fn cuStreamDestroy_v2(driver: Context, stream: Handle) {
        driver.stream_handles.get(stream)?;
        driver.forbid_capture_of(stream)?;
        driver.stream_handles.remove(stream)?;
        driver.stream_mut(stream).destroyed = true;
        driver.complete(&Clock::at(stream, 0));
        Ok(())
    }

    fn cuStreamGetFlags(driver: Context, stream: Handle, out: Out<u32>) {
        let stream = driver.stream(stream)?;
        out.set((driver.streams[&stream].kind == StreamKind::NonBlocking).into())
    }

    fn cuStreamGetCtx(driver: Context, stream: Handle, out: Out<Handle>) {
        let stream = driver.stream(stream)?;
        out.set(crate::driver::context_of(driver.streams[&stream].device))
    }

    fn cuStreamSynchronize(driver: Work, stream: Handle) {
        let stream = observed(driver, stream)?;
        driver.await_clock(&driver.end_of(stream))
    }

    fn cuStreamQuery(driver: Work, stream: Handle) {
        let stream = observed(driver, stream)?;
        let asked_before = std::mem::replace(&mut driver.stream_mut(stream).polled, true);
        query(driver, &driver.end_of(stream), asked_before)
    }

    fn cuLaunchHostFunc(
        driver: Work,
        stream: Handle,
        function: Option<unsafe extern "C" fn(usize)>,
        data: usize,
    ) {
        let stream = driver.stream(stream)?;
        let Some(function) = function else { violation!(INVALID_VALUE, "the function is null") };
        driver.submit(stream, Work::HostFunction(function, data).into())
    }
);
