//! Streams, positions in them, and making one stream wait for another.
//!
//! The [parent module](super) explains the model. Each stream keeps a vector clock, `waited_for`, of how far
//! it has waited for every other stream, so that a dependency costs at most one event.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::scratch::Scratch;
use crate::driver::{Driver, Handle, Object};
use crate::error::refuse;
use crate::{Error, Result};

/// The most closed streams that may still be busy. Beyond this, opening a stream reuses a busy one, and its
/// work queues behind the old work.
const MOST_CLOSED: usize = 16;

/// The index of a stream in [`Streams`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StreamId(u32);

impl StreamId {
    pub const DEFAULT: StreamId = StreamId(0);
}

/// A position in a stream: the point after its first `tick` pieces of work. The default mark has tick 0, so
/// it has always finished.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    pub stream: StreamId,
    pub tick: u64,
}

impl Mark {
    /// Returns a mark that includes all past and future work of `stream`.
    pub fn all(stream: StreamId) -> Mark {
        Mark { stream, tick: u64::MAX }
    }

    /// Returns whether `other` is on the same stream, at or before this mark.
    pub fn includes(self, other: Mark) -> bool {
        self.stream == other.stream && self.tick >= other.tick
    }
}

/// The last write to a resource, and each stream's last read since that write.
#[derive(Clone, Debug, Default)]
pub(crate) struct Marks {
    pub write: Mark,
    reads: SmallVec<[Mark; 4]>,
}

impl Marks {
    pub fn written_at(write: Mark) -> Marks {
        Marks { write, reads: SmallVec::new() }
    }

    /// Returns the write's mark, and then those of the reads.
    pub fn iter(&self) -> impl Iterator<Item = Mark> {
        std::iter::once(self.write).chain(self.reads.iter().copied())
    }
}

pub(super) struct Stream {
    /// The driver's stream that receives the work: `own`, unless an external stream is attached.
    pub handle: Handle,
    own: Handle,
    pub external: Option<Arc<ExternalStream>>,
    /// The event that is recorded whenever another stream has to wait for this one.
    event: Handle,
    queued: u64,
    /// The host knows that work up to this tick has finished, and has read its fault records.
    finished: u64,
    /// For each other stream, the tick up to which this stream has waited for it.
    waited_for: FxHashMap<StreamId, u64>,
    /// The earliest fault that no call has returned yet, and the tick of the work that caused it.
    unreported: Option<(Failure, u64)>,
    pub scratch: Scratch,
}

/// Every stream of a device. A closed stream is kept for reuse, never destroyed, so a mark never dangles.
#[derive(Default)]
pub(super) struct Streams {
    all: Vec<Stream>,
    closed: VecDeque<StreamId>,
    side: Option<StreamId>,
}

impl Index<StreamId> for Streams {
    type Output = Stream;

    #[inline]
    fn index(&self, id: StreamId) -> &Stream {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<StreamId> for Streams {
    #[inline]
    fn index_mut(&mut self, id: StreamId) -> &mut Stream {
        &mut self.all[id.0 as usize]
    }
}

impl Streams {
    /// Returns a stream for a new user, reusing a closed one where possible.
    pub fn open(&mut self, driver: &(dyn Driver + 'static)) -> Result<StreamId> {
        let idle = self.closed.iter().take(MOST_CLOSED).position(|&id| self.has_finished(self.end(id)));
        let reused = idle.or((self.closed.len() >= MOST_CLOSED).then_some(0));
        if let Some(id) = reused.and_then(|index| self.closed.remove(index)) {
            return Ok(id);
        }
        let handle = driver.create_stream()?;
        // SAFETY: the stream is new.
        let event = unsafe { driver.or_discard(driver.create_event(false), Object::Stream(handle))? };
        let (external, queued, finished, unreported, scratch) = Default::default();
        // Reserve capacity for a few streams, so that a launch that waits for one does not allocate.
        let waited_for = FxHashMap::with_capacity_and_hasher(7, Default::default());
        self.all.push(Stream {
            handle,
            own: handle,
            external,
            event,
            queued,
            finished,
            waited_for,
            unreported,
            scratch,
        });
        Ok(StreamId(self.all.len() as u32 - 1))
    }

    /// Closes a stream, and returns its external stream if one was attached. If our own stream cannot be
    /// ordered after the external one, that stays attached and the stream is never reused.
    pub fn close(&mut self, driver: &(dyn Driver + 'static), id: StreamId) -> Option<Arc<ExternalStream>> {
        if let Some((failure, _)) = self[id].unreported.take() {
            self.fail(Mark::default(), failure);
        }
        if self[id].external.is_some() {
            // From here on, the stream's marks refer to our own stream, which must therefore wait for the
            // external one.
            let own = self[id].own;
            driver.bind().and_then(|()| self.check(driver, id)).ok()?;
            let joined = self.record_end(driver, id).and_then(|event| driver.wait_event(own, event));
            joined.or_else(|_| driver.drain(self[id].handle)).ok()?;
            self[id].handle = own;
        }
        self.closed.push_back(id);
        self[id].external.take()
    }

    /// Redirects stream `id` to the external stream `handle`, which first waits for the work that `id`
    /// already has.
    pub fn attach_external(
        &mut self,
        driver: &dyn Driver,
        id: StreamId,
        handle: Handle,
        external: Arc<ExternalStream>,
    ) -> Result<()> {
        self.make_external_wait(driver, id, handle)?;
        (self[id].handle, self[id].external) = (handle, Some(external));
        Ok(())
    }

    /// Fails if the stream cannot take work because another library is capturing it.
    #[inline]
    pub fn check(&self, driver: &dyn Driver, id: StreamId) -> Result<()> {
        if self[id].external.is_some() { refuse_capture(driver, self[id].handle) } else { Ok(()) }
    }

    /// Makes later work on `stream` wait for everything queued on the external stream `other`.
    pub fn wait_for_external(&self, driver: &dyn Driver, stream: StreamId, other: Handle) -> Result<()> {
        let Stream { event, handle, .. } = self[stream];
        refuse_capture(driver, other)?;
        if other == handle {
            return Ok(());
        }
        driver.record_event(event, other)?;
        driver.wait_event(handle, event)
    }

    /// Makes later work on the external stream `other` wait for everything queued on `stream`.
    pub fn make_external_wait(&self, driver: &dyn Driver, stream: StreamId, other: Handle) -> Result<()> {
        refuse_capture(driver, other)?;
        if other == self[stream].handle || self.has_finished(self.end(stream)) {
            return Ok(());
        }
        driver.wait_event(other, self.record_end(driver, stream)?)
    }

    /// Returns the *side stream*: a stream of the runtime's own, for work that must not delay a user's
    /// stream.
    pub fn side(&mut self, driver: &(dyn Driver + 'static)) -> Result<StreamId> {
        let side = self.side.map_or_else(|| self.open(driver), Ok)?;
        Ok(*self.side.insert(side))
    }

    pub fn ids(&self) -> impl Iterator<Item = StreamId> + Clone + use<> {
        (0..self.all.len() as u32).map(StreamId)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.all
            .iter()
            .flat_map(|it| it.scratch.objects().chain([Object::Event(it.event), Object::Stream(it.own)]))
    }

    /// Returns the mark of the last work queued on `stream`.
    pub fn end(&self, stream: StreamId) -> Mark {
        Mark { stream, tick: self[stream].queued }
    }

    /// Returns the mark of a new piece of work, which must be queued before the device's lock is released.
    #[inline]
    pub fn advance(&mut self, stream: StreamId) -> Mark {
        let queued = &mut self[stream].queued;
        *queued += 1;
        Mark { stream, tick: *queued }
    }

    pub fn has_finished(&self, mark: Mark) -> bool {
        mark.tick <= self[mark.stream].finished
    }

    /// Notes that the host has waited for the work up to `mark`.
    pub fn finish(&mut self, mark: Mark) {
        let finished = &mut self[mark.stream].finished;
        *finished = mark.tick.max(*finished);
    }

    /// Makes later work on `stream` wait for `mark`, unless it is known to be ordered already.
    #[inline]
    pub fn order_after(&mut self, driver: &dyn Driver, stream: StreamId, mark: Mark) -> Result<()> {
        if mark.stream == stream { Ok(()) } else { self.order_after_other(driver, stream, mark) }
    }

    fn order_after_other(&mut self, driver: &dyn Driver, stream: StreamId, mark: Mark) -> Result<()> {
        let has_waited = || self[stream].waited_for.get(&mark.stream).is_some_and(|&tick| tick >= mark.tick);
        if !self.has_finished(mark) && !has_waited() {
            driver.wait_event(self[stream].handle, self.record_end(driver, mark.stream)?)?;
            self.note_waited_for(stream, self.end(mark.stream));
        }
        Ok(())
    }

    /// Records the stream's event at its current end, and returns the event. The event is reused, so the wait
    /// for it must be queued before the device's lock is released.
    pub fn record_end(&self, driver: &dyn Driver, stream: StreamId) -> Result<Handle> {
        let Stream { event, handle, .. } = self[stream];
        self.check(driver, stream)?;
        driver.record_event(event, handle).map(|()| event)
    }

    pub fn note_waited_for(&mut self, stream: StreamId, mark: Mark) {
        let waited_for = self[stream].waited_for.entry(mark.stream).or_default();
        *waited_for = mark.tick.max(*waited_for);
    }

    /// Orders the work at `mark` after the uses in `marks` that it conflicts with, and then adds it to
    /// `marks`. The inlined cases are those in which the resource stays on one stream.
    #[inline]
    pub fn order(&mut self, driver: &dyn Driver, marks: &mut Marks, mark: Mark, writes: bool) -> Result<()> {
        match &mut marks.reads[..] {
            _ if marks.write.stream != mark.stream => return self.order_slowly(driver, marks, mark, writes),
            [] if writes => marks.write = mark,
            [read] if !writes && read.stream == mark.stream => *read = mark,
            _ => return self.order_slowly(driver, marks, mark, writes),
        }
        Ok(())
    }

    /// The general case of [`order`](Self::order).
    fn order_slowly(
        &mut self,
        driver: &dyn Driver,
        marks: &mut Marks,
        mark: Mark,
        writes: bool,
    ) -> Result<()> {
        self.order_after(driver, mark.stream, marks.write)?;
        if writes {
            marks.reads.iter().try_for_each(|&read| self.order_after(driver, mark.stream, read))?;
            marks.reads.clear();
            marks.write = mark;
        } else if let Some(read) = marks.reads.iter_mut().find(|read| read.stream == mark.stream) {
            *read = mark;
        } else {
            marks.reads.retain(|read| !self.has_finished(*read));
            marks.reads.push(mark);
        }
        Ok(())
    }

    /// Stores a fault for the next call that waits past `mark`. Only the earliest fault is kept.
    pub fn fail(&mut self, mark: Mark, failure: Failure) {
        let unreported = &mut self[mark.stream].unreported;
        if unreported.as_ref().is_none_or(|(first, _)| failure.sequence < first.sequence) {
            *unreported = Some((failure, mark.tick));
        }
    }

    /// Takes and returns the stream's stored fault, if it happened at or before `mark`. A mark with tick 0
    /// stands for no work, so it reports nothing.
    pub fn report(&mut self, mark: Mark) -> Result<()> {
        let unreported = self[mark.stream].unreported.take_if(|(_, tick)| mark.tick >= 1.max(*tick));
        unreported.map_or(Ok(()), |(failure, _)| Err(failure.error))
    }
}

/// The error of a launch that failed.
#[derive(Clone)]
pub(super) struct Failure {
    pub sequence: u64,
    pub error: Error,
}

/// Keeps another library's stream alive while one of our streams sends its work there.
pub(super) struct ExternalStream {
    /// Read-locked by any thread that uses the stream's handle without holding the device's lock.
    in_use: RwLock<()>,
    _owner: Box<dyn Send + Sync>,
}

impl ExternalStream {
    pub fn new(owner: impl Send + Sync + 'static) -> Arc<ExternalStream> {
        Arc::new(ExternalStream { in_use: RwLock::default(), _owner: Box::new(owner) })
    }

    /// Returns a guard that delays handing the stream back to its owner. Call it under the device's lock,
    /// where it cannot block.
    pub fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until every guard from [`hold`](Self::hold) is dropped. The stream must already be detached from
    /// [`Streams`], so that no new guard can be taken.
    pub fn wait_until_unused(&self) {
        drop(self.in_use.write());
    }
}

/// Fails if another library is capturing `stream`. Its graph would replay our work at times that no mark
/// describes.
#[cold]
pub(super) fn refuse_capture(driver: &dyn Driver, stream: Handle) -> Result<()> {
    if driver.is_capturing(stream)? {
        refuse!(
            InvalidInput,
            "another library is capturing the stream, and Pitchstone's work cannot join its graph; end the capture \
             first, or use `Cuda::record`"
        );
    }
    Ok(())
}
