//! Entry points for events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::streams::query;
use crate::driver::{Driver, Handle};
use crate::entry::{Out, exports};
use crate::order::Clock;
use crate::status::{self, Result, fail, require, violation};
use crate::work::Work;

#[derive(Clone, Default)]
pub struct Event {
    timed: bool,
    /// The work that the event was last recorded after: queued work, or captured steps if `capture` is set.
    clock: Clock,
    capture: Option<Handle>,
    /// The event's timestamp. It is `None` until the event is recorded, and empty until its stream reaches
    /// it.
    time: Option<Arc<OnceLock<Instant>>>,
    /// Whether the event has been queried since it was recorded.
    polled: bool,
}

/// Returns an event that the host is about to wait for or query, after checking that no capture forbids that.
fn observed(driver: &mut Driver, event: Handle) -> Result<Event> {
    let event = driver.events.get(event)?.clone();
    if let Some(capture) = event.capture {
        driver.invalidate(capture);
        violation!(CAPTURED_EVENT, "the event was last recorded in a capture");
    }
    driver.forbid_during_capture()?;
    Ok(event)
}

/// Implements `cuEventElapsedTime`. The time is the host's wall-clock time, and says nothing about a GPU.
fn elapsed(driver: &mut Driver, out: Out<f32>, start: Handle, end: Handle) -> Result {
    require!(
        driver.events.owner(start)? == driver.events.owner(end)?,
        INVALID_HANDLE,
        "the events are of two contexts"
    );
    let mut time = |event| {
        let Event { timed: true, time: Some(time), .. } = observed(driver, event)? else {
            violation!(INVALID_HANDLE, "an event has no timing, or has not been recorded");
        };
        time.get().copied().map_or_else(|| fail(status::NOT_READY), Ok)
    };
    let (start, end) = (time(start)?, time(end)?);
    out.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}

exports!(
    fn cuEventCreate(driver: Context, out: Out<Handle>, flags: u32) {
        const DISABLE_TIMING: u32 = 2;
        require!(
            flags < 4,
            NOT_SUPPORTED,
            "the stand-in knows only the flags BLOCKING_SYNC and DISABLE_TIMING"
        );
        let event = Event { timed: flags & DISABLE_TIMING == 0, ..Event::default() };
        out.set(driver.events.add(Some(driver.current()?), event))
    }

    fn cuEventDestroy_v2(driver: Context, event: Handle) {
        driver.events.remove(event).map(drop)
    }

    fn cuEventRecord(driver: Work, event: Handle, stream: Handle) {
        let stream = driver.stream(stream)?;
        let (device, capture) = (driver.streams[&stream].device, driver.streams[&stream].capture);
        require!(
            driver.events.owner(event)? == Some(device),
            INVALID_HANDLE,
            "the event and the stream are of two contexts"
        );
        let time = Arc::default();
        let clock = if capture.is_some() {
            driver.capture_event(stream)?
        } else {
            driver.submit(stream, Work::Stamp(Arc::clone(&time)).into())?;
            driver.clock_of(stream)
        };
        let event = driver.events.get(event)?;
        *event = Event { timed: event.timed, clock, capture, time: Some(time), polled: false };
        Ok(())
    }

    fn cuStreamWaitEvent(driver: Work, stream: Handle, event: Handle, flags: u32) {
        require!(flags == 0, NOT_SUPPORTED, "the stand-in has no external event nodes");
        let (stream, event) = (driver.stream(stream)?, driver.events.get(event)?.clone());
        match (event.capture, driver.streams[&stream].capture) {
            (Some(capture), _) => driver.capture_wait(stream, capture, &event.clock),
            (None, Some(capture)) if event.time.is_some() => {
                driver.invalidate(capture);
                violation!(
                    STREAM_CAPTURE_ISOLATION,
                    "a captured stream waits for an event from outside its capture"
                )
            }
            (None, _) => {
                driver.wait(stream, &event.clock);
                Ok(())
            }
        }
    }

    fn cuEventSynchronize(driver: Work, event: Handle) {
        let event = observed(driver, event)?;
        driver.await_clock(&event.clock)
    }

    fn cuEventQuery(driver: Work, handle: Handle) {
        let event = observed(driver, handle)?;
        driver.events.get(handle)?.polled = true;
        query(driver, &event.clock, event.polled)
    }

    fn cuEventElapsedTime_v2(driver: Context, out: Out<f32>, start: Handle, end: Handle) {
        elapsed(driver, out, start, end)
    }

    fn cuEventElapsedTime(driver: Context, out: Out<f32>, start: Handle, end: Handle) {
        elapsed(driver, out, start, end)
    }
);
