//! Streams, and the happens-before order among their work.
//!
//! # Model
//!
//! A stream numbers its entries from 1. A [`Clock`] is a vector clock that says how far each stream must have
//! got. Recording an event copies its stream's clock, and waiting for the event joins that into the waiting
//! stream's:
//!
//! ```text
//! p = alloc on A       A's clock is {A: 1}, and p's lifetime begins there
//! record e on A        e is {A: 2}
//! B waits for e        B's clock is {A: 2, B: 1}
//! kernel(p) on B       allowed, since B's clock covers {A: 1}; without the wait, a violation
//! ```
//!
//! Ordering is checked on the clocks when a call is made, so it does not depend on the schedule. Work runs
//! only when the host waits, and then only the work that the wait covers.

use std::collections::{BTreeMap, VecDeque};

use crate::driver::{Driver, Handle, new_handle};
use crate::entry;
use crate::status::{Result, require, violation};
use crate::work::{Step, Work};

/// A real GPU makes progress without being waited for. Here a queue does so only when it grows longer than
/// this.
const MAX_QUEUE_LEN: usize = 2048;

/// A vector clock: for each stream, the number of its last entry that is covered.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<Handle, u64>);

impl Clock {
    pub fn at(stream: Handle, entry: u64) -> Clock {
        Clock(BTreeMap::from([(stream, entry)]))
    }

    pub fn get(&self, stream: Handle) -> u64 {
        self.0.get(&stream).copied().unwrap_or(0)
    }

    pub fn advance(&mut self, stream: Handle, entry: u64) {
        self.0.insert(stream, entry.max(self.get(stream)));
    }

    pub fn join(&mut self, other: &Clock) {
        other.0.iter().for_each(|(&stream, &entry)| self.advance(stream, entry));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamKind {
    NonBlocking,
    /// Implicitly ordered with its device's legacy default stream.
    Blocking,
    Legacy,
    /// The per-thread default stream of this thread, which is a blocking stream.
    PerThread(usize),
}

enum Entry {
    Wait(Clock),
    Work(Work),
}

pub struct Stream {
    pub device: usize,
    pub kind: StreamKind,
    pub destroyed: bool,
    /// The capture that the stream is part of.
    pub capture: Option<Handle>,
    /// The last entry that copied to or from pageable memory, until the host waits for it.
    pub pageable: Option<u64>,
    /// Whether the stream has been queried since its last entry was queued.
    pub polled: bool,
    /// Whether the stream has had NCCL work, and so also runs in the background.
    pub has_nccl_work: bool,
    /// Everything that the stream's next entry is ordered after.
    clock: Clock,
    queue: VecDeque<Entry>,
    /// The number of entries that have run.
    done: u64,
    /// When the stream last got an entry, as a number that only grows.
    touched: u64,
}

impl Stream {
    pub fn new(device: usize, kind: StreamKind) -> Stream {
        let (clock, queue) = (Clock::default(), VecDeque::new());
        Stream {
            device,
            kind,
            destroyed: false,
            capture: None,
            pageable: None,
            polled: false,
            has_nccl_work: false,
            clock,
            queue,
            done: 0,
            touched: 0,
        }
    }

    /// Returns the number of the last entry queued.
    pub fn last(&self) -> u64 {
        self.done + self.queue.len() as u64
    }

    pub fn has_kernel(&self) -> bool {
        self.queue.iter().any(|entry| matches!(entry, Entry::Work(Work::Kernel(_))))
    }
}

/// The stream-ordered lifetime of an allocation, an array or a module.
pub struct Lifetime {
    pub what: &'static str,
    /// The point that every use must be ordered after.
    pub created: Clock,
    /// The last use on each stream, which the end of the lifetime must be ordered after.
    uses: Clock,
}

impl Driver {
    pub fn new_lifetime(&mut self, what: &'static str) -> Handle {
        let handle = new_handle();
        self.lifetimes.insert(handle, Lifetime { what, created: Clock::default(), uses: Clock::default() });
        handle
    }

    /// Ends a lifetime, either now or at the current end of `stream`. It is a violation if that is not
    /// ordered after the object's creation and all its uses.
    pub fn end_lifetime(&mut self, handle: Handle, stream: Option<Handle>) -> Result {
        let Lifetime { what, created, uses } = &self.lifetimes[&handle];
        let now = stream.map_or_else(Clock::default, |stream| self.streams[&stream].clock.clone());
        let how =
            if stream.is_some() { "the stream is not ordered after" } else { "the host has not waited for" };
        require!(self.covers(&now, created), INVALID_VALUE, "{how} the making of this {what}");
        require!(self.covers(&now, uses), INVALID_VALUE, "{how} the work that uses this {what}");
        self.lifetimes.remove(&handle);
        Ok(())
    }

    /// Resolves a `CUstream` to a key of `streams`, creating a default stream on first use.
    pub fn stream(&mut self, handle: Handle) -> Result<Handle> {
        let kind = match handle {
            0 | 1 => StreamKind::Legacy,
            2 => StreamKind::PerThread(entry::thread()),
            _ => return self.stream_handles.get(handle).map(|()| handle),
        };
        let device = self.current()?;
        let known = self.streams.iter().find(|(_, stream)| (stream.device, stream.kind) == (device, kind));
        let handle = known.map_or_else(new_handle, |(handle, _)| *handle);
        self.streams.entry(handle).or_insert_with(|| Stream::new(device, kind));
        Ok(handle)
    }

    pub fn stream_mut(&mut self, stream: Handle) -> &mut Stream {
        self.streams.get_mut(&stream).expect("a stream is kept while its handle or its work lives")
    }

    /// Returns a clock that covers the entries queued on `stream` so far.
    pub fn end_of(&self, stream: Handle) -> Clock {
        Clock::at(stream, self.streams[&stream].last())
    }

    /// Returns a clock that covers the entries queued on `stream`, and everything that they are ordered
    /// after.
    pub fn clock_of(&self, stream: Handle) -> Clock {
        self.streams[&stream].clock.clone()
    }

    fn is_pending(&self, stream: Handle, entry: u64) -> bool {
        self.streams.get(&stream).is_some_and(|stream| stream.done < entry)
    }

    /// Returns whether all the work in `earlier` has already run, or is ordered before `now`.
    pub fn covers(&self, now: &Clock, earlier: &Clock) -> bool {
        let missed =
            |(&stream, &entry): (&Handle, &u64)| now.get(stream) < entry && self.is_pending(stream, entry);
        entry::is_idle() || !earlier.0.iter().any(missed)
    }

    fn push(&mut self, handle: Handle, entry: Entry) {
        let stream = self.stream_mut(handle);
        stream.has_nccl_work |= matches!(entry, Entry::Work(Work::Nccl(_)));
        stream.queue.push_back(entry);
        (stream.touched, stream.polled) = (new_handle(), false);
        let last = stream.last();
        stream.clock.advance(handle, last);
        if stream.queue.len() > MAX_QUEUE_LEN {
            self.complete(&Clock::at(handle, last - MAX_QUEUE_LEN as u64 / 2));
        }
    }

    /// Orders `stream`'s later work after `clock`.
    pub fn wait(&mut self, stream: Handle, clock: &Clock) {
        if self.covers(&self.streams[&stream].clock, clock) {
            return;
        }
        let mut joined = self.clock_of(stream);
        joined.join(clock);
        joined.0.retain(|&stream, &mut entry| self.is_pending(stream, entry));
        self.stream_mut(stream).clock = joined;
        self.push(stream, Entry::Wait(clock.clone()));
    }

    /// Adds the implicit synchronisation between the legacy default stream and the blocking streams.
    pub fn order_implicitly(&mut self, stream: Handle) -> Result {
        let Stream { device, kind, .. } = self.streams[&stream];
        if kind == StreamKind::NonBlocking {
            return Ok(());
        }
        let tied = |other: &Stream| {
            other.device == device
                && other.kind != StreamKind::NonBlocking
                && (kind == StreamKind::Legacy) != (other.kind == StreamKind::Legacy)
        };
        let others: Vec<_> =
            self.streams.iter().filter(|(_, other)| tied(other)).map(|(handle, _)| *handle).collect();
        for other in others {
            if let Some(capture) = self.streams[&other].capture {
                self.invalidate(capture);
                violation!(
                    STREAM_CAPTURE_IMPLICIT,
                    "the legacy stream would wait for a stream that is being captured"
                );
            }
            self.wait(stream, &self.clock_of(other));
        }
        Ok(())
    }

    /// Queues a step, or records it if the stream is being captured.
    pub fn submit(&mut self, stream: Handle, step: Step) -> Result {
        if self.streams[&stream].capture.is_some() {
            return self.capture_step(stream, step);
        }
        self.order_implicitly(stream)?;
        self.check_uses(stream, &step)?;
        let entry = self.streams[&stream].last() + 1;
        for handle in &step.uses {
            self.lifetimes.get_mut(handle).expect("it was just checked").uses.advance(stream, entry);
        }
        self.push(stream, Entry::Work(step.work));
        Ok(())
    }

    /// Checks that everything that `step` uses is live, and that `stream` is ordered after its creation.
    pub fn check_uses(&self, stream: Handle, step: &Step) -> Result {
        for handle in &step.uses {
            let Some(Lifetime { what, created, .. }) = self.lifetimes.get(handle) else {
                violation!(INVALID_VALUE, "the work uses memory or a module that has been freed");
            };
            let ordered = self.covers(&self.streams[&stream].clock, created);
            require!(
                ordered,
                INVALID_VALUE,
                "the stream uses this {what} without being ordered after its making"
            );
        }
        Ok(())
    }

    /// Runs the work that `clock` covers, and no other. If a collective blocks it, the current entry point
    /// waits before returning.
    pub fn complete(&mut self, clock: &Clock) {
        if !self.try_complete(clock) {
            self.stalled.get_or_insert_default().join(clock);
        }
    }

    /// Runs the work that `clock` covers, until a collective must wait for other ranks. Returns whether all
    /// of it has run.
    pub fn try_complete(&mut self, clock: &Clock) -> bool {
        for (&handle, &entry) in &clock.0 {
            while self.is_pending(handle, entry) {
                let is_ready = match &self.streams[&handle].queue[0] {
                    Entry::Wait(earlier) => self.try_complete(&earlier.clone()),
                    Entry::Work(Work::Nccl(batch)) => self.advance(&batch.clone(), handle),
                    Entry::Work(_) => true,
                };
                if !is_ready {
                    return false;
                }
                let stream = self.stream_mut(handle);
                stream.done += 1;
                if let Some(Entry::Work(work)) = stream.queue.pop_front() {
                    self.run(work);
                }
            }
            if self.streams.get(&handle).is_some_and(|stream| stream.destroyed && stream.queue.is_empty()) {
                self.streams.remove(&handle);
            }
        }
        true
    }

    /// Synchronises the host with `clock`: runs its work, trims the pools, and returns any sticky error.
    pub fn await_clock(&mut self, clock: &Clock) -> Result {
        self.complete(clock);
        for (handle, &entry) in &clock.0 {
            if let Some(stream) = self.streams.get_mut(handle) {
                stream.pageable = stream.pageable.filter(|&copy| copy > entry);
            }
        }
        self.release_above_thresholds();
        self.healthy()
    }

    /// Runs all of a device's work, and returns a clock that covers it. The most recently used stream goes
    /// first, so that a missing wait gives wrong results.
    pub fn complete_device(&mut self, device: usize) -> Clock {
        let streams = self.streams.iter().filter(|(_, stream)| stream.device == device);
        let mut ends: Vec<_> =
            streams.map(|(handle, stream)| (stream.touched, self.end_of(*handle))).collect();
        ends.sort_by_key(|(touched, _)| std::cmp::Reverse(*touched));
        let mut all = Clock::default();
        for (_, end) in &ends {
            self.complete(end);
            all.join(end);
        }
        all
    }
}
