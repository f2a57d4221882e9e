//! Streams, points in them, and making one stream wait for another.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::scratch::Scratch;
use crate::driver::{Driver, Handle, Object};
use crate::error::refuse;
use crate::{Error, Result};

/// How many closed streams may still be busy before a new stream is queued behind one of them.
const MOST_CLOSED: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StreamId(u32);

impl StreamId {
    pub const DEFAULT: StreamId = StreamId(0);
}

/// The point in a stream after `tick` pieces of work. The default has always been passed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    pub stream: StreamId,
    pub tick: u64,
}

impl Mark {
    /// The end of a stream, however far it goes.
    pub fn all(stream: StreamId) -> Mark {
        Mark { stream, tick: u64::MAX }
    }

    pub fn includes(self, other: Mark) -> bool {
        self.stream == other.stream && self.tick >= other.tick
    }
}

/// The last write to a resource, and each stream's last read since.
#[derive(Clone, Debug, Default)]
pub(crate) struct Marks {
    pub write: Mark,
    reads: SmallVec<[Mark; 4]>,
}

impl Marks {
    pub fn written_at(write: Mark) -> Marks {
        Marks { write, reads: SmallVec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = Mark> {
        std::iter::once(self.write).chain(self.reads.iter().copied())
    }
}

pub(super) struct Stream {
    /// Where its work goes: to `own`, unless it has a guest.
    pub handle: Handle,
    own: Handle,
    pub external: Option<Arc<ExternalStream>>,
    /// Recorded whenever another stream has to wait for this one.
    event: Handle,
    queued: u64,
    /// The tick up to which the host knows that work has ended, and how.
    finished: u64,
    /// For each stream that this one has waited for, the tick up to which it has.
    waited_for: FxHashMap<StreamId, u64>,
    /// The first fault that no call has yet returned, and its tick.
    unreported: Option<(Failure, u64)>,
    pub scratch: Scratch,
}

/// Every stream of a device. A closed one is kept for reuse, so a mark never dangles.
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
        // With room for a few streams, a launch that waits for one does not allocate.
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

    /// Gives back its guest, if it has one. If nothing can follow that, the stream keeps it, and is never reused.
    pub fn close(&mut self, driver: &(dyn Driver + 'static), id: StreamId) -> Option<Arc<ExternalStream>> {
        if let Some((failure, _)) = self[id].unreported.take() {
            self.fail(Mark::default(), failure);
        }
        if self[id].external.is_some() {
            // Its marks now stand for points in our own stream, which must follow them all.
            let own = self[id].own;
            driver.bind().and_then(|()| self.check(driver, id)).ok()?;
            let joined = self.record_end(driver, id).and_then(|event| driver.wait_event(own, event));
            joined.or_else(|_| driver.drain(self[id].handle)).ok()?;
            self[id].handle = own;
        }
        self.closed.push_back(id);
        self[id].external.take()
    }

    /// Continues a stream on another library's.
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

    /// Refuses a stream that cannot take work at the moment.
    #[inline]
    pub fn check(&self, driver: &dyn Driver, id: StreamId) -> Result<()> {
        if self[id].external.is_some() { refuse_capture(driver, self[id].handle) } else { Ok(()) }
    }

    /// Orders the later work of `stream` after all that is queued on another library's stream.
    pub fn wait_for_external(&self, driver: &dyn Driver, stream: StreamId, other: Handle) -> Result<()> {
        let Stream { event, handle, .. } = self[stream];
        refuse_capture(driver, other)?;
        if other == handle {
            return Ok(());
        }
        driver.record_event(event, other)?;
        driver.wait_event(handle, event)
    }

    /// Orders the later work of another library's stream after all that is queued on `stream`.
    pub fn make_external_wait(&self, driver: &dyn Driver, stream: StreamId, other: Handle) -> Result<()> {
        refuse_capture(driver, other)?;
        if other == self[stream].handle || self.has_finished(self.end(stream)) {
            return Ok(());
        }
        driver.wait_event(other, self.record_end(driver, stream)?)
    }

    /// A stream of the runtime's own, for work that must not hold up a user's.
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

    pub fn end(&self, stream: StreamId) -> Mark {
        Mark { stream, tick: self[stream].queued }
    }

    /// Counts one more piece of work, which must be queued before the lock is released.
    #[inline]
    pub fn advance(&mut self, stream: StreamId) -> Mark {
        let queued = &mut self[stream].queued;
        *queued += 1;
        Mark { stream, tick: *queued }
    }

    pub fn has_finished(&self, mark: Mark) -> bool {
        mark.tick <= self[mark.stream].finished
    }

    pub fn finish(&mut self, mark: Mark) {
        let finished = &mut self[mark.stream].finished;
        *finished = mark.tick.max(*finished);
    }

    /// Orders the later work of `stream` after `mark`.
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

    /// An event at the present end of `stream`. It must be waited for before the lock is released.
    pub fn record_end(&self, driver: &dyn Driver, stream: StreamId) -> Result<Handle> {
        let Stream { event, handle, .. } = self[stream];
        self.check(driver, stream)?;
        driver.record_event(event, handle).map(|()| event)
    }

    pub fn note_waited_for(&mut self, stream: StreamId, mark: Mark) {
        let waited_for = self[stream].waited_for.entry(mark.stream).or_default();
        *waited_for = mark.tick.max(*waited_for);
    }

    /// Orders the work at `mark` after what it conflicts with, and adds it to `marks`.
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

    /// Keeps a fault for the next call that waits past `mark`.
    pub fn fail(&mut self, mark: Mark, failure: Failure) {
        let unreported = &mut self[mark.stream].unreported;
        if unreported.as_ref().is_none_or(|(first, _)| failure.sequence < first.sequence) {
            *unreported = Some((failure, mark.tick));
        }
    }

    /// Waiting for the default mark is no wait at all, and reports nothing.
    pub fn report(&mut self, mark: Mark) -> Result<()> {
        let unreported = self[mark.stream].unreported.take_if(|(_, tick)| mark.tick >= 1.max(*tick));
        unreported.map_or(Ok(()), |(failure, _)| Err(failure.error))
    }
}

/// A launch that went wrong. Of several, the one with the least `sequence` is the cause.
#[derive(Clone)]
pub(super) struct Failure {
    pub sequence: u64,
    pub error: Error,
}

/// Another library's stream, while it stands in for one of ours.
pub(super) struct ExternalStream {
    /// Read by whoever uses the handle without the device's lock.
    in_use: RwLock<()>,
    _owner: Box<dyn Send + Sync>,
}

impl ExternalStream {
    pub fn new(owner: impl Send + Sync + 'static) -> Arc<ExternalStream> {
        Arc::new(ExternalStream { in_use: RwLock::default(), _owner: Box::new(owner) })
    }

    /// Keeps the stream from being handed back. It must be called under the device's lock, where it cannot block.
    pub fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for those who hold it. It must have left its place among the streams.
    pub fn wait_until_unused(&self) {
        drop(self.in_use.write());
    }
}

/// A graph of another library's would run our work at times that no mark stands for.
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
