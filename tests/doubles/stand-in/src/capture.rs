//! Stream capture: records the work of streams into a graph, and enforces CUDA's rules on what may happen
//! meanwhile.

use crate::driver::{Driver, Handle, new_handle};
use crate::entry;
use crate::order::{Clock, StreamKind};
use crate::status::{self, Result, fail, require, violation};
use crate::work::Step;

/// The values of `CUstreamCaptureMode`.
pub const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

/// A capture in progress.
pub struct Capture {
    /// The stream on which the capture began.
    origin: Handle,
    thread: usize,
    mode: u32,
    pub invalid: bool,
    /// The captured work in the order of the calls, which is a valid order in which to run the graph.
    steps: Vec<Step>,
    /// Each stream in the capture, with the captured steps that its next step is ordered after.
    members: Vec<(Handle, Clock)>,
}

impl Capture {
    fn clock(&mut self, stream: Handle) -> &mut Clock {
        let known = self.members.iter().position(|(member, _)| *member == stream);
        let index = known.unwrap_or_else(|| {
            self.members.push((stream, Clock::default()));
            self.members.len() - 1
        });
        &mut self.members[index].1
    }
}

impl Driver {
    pub fn invalidate(&mut self, capture: Handle) {
        if let Some(capture) = self.captures.get_mut(&capture) {
            capture.invalid = true;
        }
    }

    /// Fails, and invalidates the capture, if one is in progress whose mode forbids unsafe calls from this
    /// thread. Entry points that a graph could not replay, such as `cuMemAlloc`, call this.
    pub fn forbid_during_capture(&mut self) -> Result {
        let thread = entry::thread();
        let mode = self.capture_modes.get(&thread).copied().unwrap_or(GLOBAL);
        let forbids = |capture: &&mut Capture| match capture.thread == thread {
            true => mode != RELAXED && capture.mode != RELAXED,
            false => mode == GLOBAL && capture.mode == GLOBAL,
        };
        if let Some(capture) = self.captures.values_mut().find(forbids) {
            capture.invalid = true;
            violation!(
                STREAM_CAPTURE_UNSUPPORTED,
                "this call is not allowed while a stream is being captured"
            );
        }
        Ok(())
    }

    /// Fails, and invalidates the capture, if `stream` is being captured.
    pub fn forbid_capture_of(&mut self, stream: Handle) -> Result {
        if let Some(capture) = self.streams[&stream].capture {
            self.invalidate(capture);
            violation!(
                STREAM_CAPTURE_UNSUPPORTED,
                "this call is not allowed on a stream that is being captured"
            );
        }
        Ok(())
    }

    pub fn begin_capture(&mut self, stream: Handle, mode: u32) -> Result {
        require!(mode <= RELAXED, INVALID_VALUE, "{mode} is no capture mode");
        let origin = self.stream_mut(stream);
        require!(
            origin.kind != StreamKind::Legacy,
            STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream cannot be captured"
        );
        require!(origin.capture.is_none(), ILLEGAL_STATE, "the stream is already being captured");
        let handle = *origin.capture.insert(new_handle());
        let (thread, members) = (entry::thread(), vec![(stream, Clock::default())]);
        self.captures.insert(
            handle,
            Capture { origin: stream, thread, mode, invalid: false, steps: Vec::new(), members },
        );
        Ok(())
    }

    fn capture_of(&mut self, stream: Handle) -> Result<&mut Capture> {
        match self.streams[&stream].capture.and_then(|capture| self.captures.get_mut(&capture)) {
            Some(capture) if !capture.invalid => Ok(capture),
            _ => fail(status::STREAM_CAPTURE_INVALIDATED),
        }
    }

    pub fn capture_step(&mut self, stream: Handle, step: Step) -> Result {
        let capture = self.capture_of(stream)?;
        capture.steps.push(step);
        let number = capture.steps.len() as u64;
        capture.clock(stream).advance(stream, number);
        Ok(())
    }

    /// Returns the clock for an event that is recorded on a stream during capture.
    pub fn capture_event(&mut self, stream: Handle) -> Result<Clock> {
        Ok(self.capture_of(stream)?.clock(stream).clone())
    }

    /// Makes `stream` wait for an event of `capture`, which adds the stream to that capture.
    pub fn capture_wait(&mut self, stream: Handle, capture: Handle, clock: &Clock) -> Result {
        require!(
            self.captures.contains_key(&capture),
            CAPTURED_EVENT,
            "the event belongs to a capture that has ended"
        );
        let own = *self.stream_mut(stream).capture.get_or_insert(capture);
        if own != capture {
            self.invalidate(own);
            self.invalidate(capture);
            violation!(STREAM_CAPTURE_MERGE, "the wait would merge two captures");
        }
        self.capture_of(stream)?.clock(stream).join(clock);
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Handle) -> Result<Vec<Step>> {
        let Some(handle) = self.streams[&stream].capture else {
            violation!(ILLEGAL_STATE, "the stream is not being captured");
        };
        let Capture { origin, thread, mode, .. } = self.captures[&handle];
        require!(origin == stream, STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
        let same_thread = thread == entry::thread() || mode == RELAXED;
        require!(same_thread, STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");

        let Capture { invalid, steps, members, .. } =
            self.captures.remove(&handle).expect("it was just read");
        self.streams
            .values_mut()
            .filter(|stream| stream.capture == Some(handle))
            .for_each(|stream| stream.capture = None);
        if invalid {
            return fail(status::STREAM_CAPTURE_INVALIDATED);
        }
        let joined = members.iter().all(|(member, clock)| members[0].1.get(*member) == clock.get(*member));
        require!(joined, STREAM_CAPTURE_UNJOINED, "a stream that the capture forked has not been joined");
        Ok(steps)
    }
}
