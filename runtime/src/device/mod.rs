//! Order, lifetime and faults on one device, for any driver.
//!
//! # Ordering model
//!
//! Each stream counts the work queued on it, and a [`Mark`] names a point in one stream. Every [`Resource`]
//! keeps the marks of its last write and of the reads since. Work that would conflict with a mark on another
//! stream first makes its own stream wait for that one, so a resource that stays on one stream costs no driver
//! call. Freeing counts as a write.
//!
//! One lock guards all of this, and is held while work is queued, so that marks and streams agree. It is not
//! held while the host waits for results.

mod aliasing;
pub(crate) mod collective;
mod cudarc_slice;
mod external;
mod faults;
mod host;
mod order;
mod profiling;
mod queue;
mod recording;
mod replay;
mod resource;
mod scratch;
mod table;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(crate) use aliasing::{ArenaContents, ArenaRange};
pub(crate) use cudarc_slice::{CudarcSlice, SliceBorrow, check_context, convert_cudarc_error, require_gpu};
pub(crate) use external::{Borrowed, PER_THREAD};
use faults::Faults;
pub(crate) use host::Loan;
use order::Streams;
pub(crate) use order::{Mark, Marks, StreamId};
use pitchstone_codegen::ir::FaultRecord;
use profiling::WorkCounts;
pub(crate) use profiling::{Cost, Measured};
pub(crate) use queue::Queue;
use recording::Recording;
pub(crate) use replay::Replay;
use resource::Usage;
pub(crate) use resource::{Access, Objects, Owner, Resource, Use};
pub(crate) use scratch::ScratchPair;
use table::PAGE_RECORDS;

use crate::Result;
use crate::driver::{Driver, Handle, Object, Transfer, retry_once};

pub(crate) struct Device {
    state: Mutex<State>,
    /// Signalled when a blocking copy ends.
    copied: Condvar,
    /// What its live vectors add up to, but for those that are pinned or may oversubscribe it.
    pub vector_bytes: AtomicU64,
    pub driver: Box<dyn Driver>,
}

#[derive(Default)]
struct State {
    streams: Streams,
    /// Indexed by a resource's id, as are the taints in `faults`.
    usage: Vec<Usage>,
    free_ids: Vec<u32>,
    faults: Faults,
    /// The last collective. NCCL needs all of a device's in one order, whatever their streams and communicators.
    collective: Marks,
    /// The streams that threads have chosen, innermost last.
    chosen: Vec<(Thread, StreamId)>,
    recordings: Vec<(Thread, Recording)>,
    /// The open profiles, innermost last.
    profiles: Vec<(Thread, Vec<Measured>)>,
}

/// Names a running thread, more cheaply than `std::thread::current`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Thread(usize);

impl Thread {
    fn current() -> Thread {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| Thread(std::ptr::from_ref(place).addr()))
    }
}

/// Runs a closure when it is dropped, so also when a panic unwinds.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Device {
    pub fn new(driver: Box<dyn Driver>) -> Result<Arc<Device>> {
        driver.bind()?;
        let (state, copied, vector_bytes) = Default::default();
        let device = Device { state, copied, vector_bytes, driver };
        {
            let (state, driver) = (&mut *device.lock(), &*device.driver);
            let stream = state.streams.open(driver)?;
            state.faults.reserve(driver, PAGE_RECORDS, state.streams[stream].handle)?;
        }
        Ok(Arc::new(device))
    }

    /// A panic under the lock would be a bug here, and must not also make every `Drop` panic.
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open_stream(&self) -> Result<StreamId> {
        self.driver.bind()?;
        self.lock().streams.open(&*self.driver)
    }

    /// Its work goes on, and the default stream reports its faults.
    pub fn close_stream(&self, stream: StreamId) {
        let external = {
            let state = &mut *self.lock();
            state.faults.note_stream_closed(stream);
            state.streams.close(&*self.driver, stream)
        };
        external.iter().for_each(|external| external.wait_until_unused());
    }

    /// Runs `body` with `stream` as this thread's current stream.
    pub fn with_stream<R>(&self, stream: StreamId, body: impl FnOnce() -> R) -> R {
        let entry = (Thread::current(), stream);
        self.lock().chosen.push(entry);
        let _restore = Finally(|| {
            let chosen = &mut self.lock().chosen;
            chosen.iter().rposition(|other| *other == entry).map(|index| chosen.remove(index));
        });
        body()
    }

    /// Waits for all that is queued on a stream, and learns its faults. The device must be bound.
    pub fn wait(&self, stream: StreamId) -> Result<()> {
        let external;
        let (handle, end, _held) = {
            let streams = &self.lock().streams;
            streams.check(&*self.driver, stream)?;
            external = streams[stream].external.clone();
            (streams[stream].handle, streams.end(stream), external.as_ref().map(|external| external.hold()))
        };
        self.collect_faults(end, handle)
    }

    /// The driver's handle for a stream.
    pub fn handle(&self, stream: StreamId) -> Handle {
        self.lock().streams[stream].handle
    }

    /// Learns the faults of the work up to `mark`, reading them on a stream that is ordered after it. Whatever
    /// fails, it waits for that stream.
    fn collect_faults(&self, mark: Mark, through: Handle) -> Result<()> {
        let pending = self.lock().faults.pending_before(mark);
        if pending.is_empty() {
            self.driver.drain(through)?;
        }
        table::by_page(pending).try_for_each(|records| self.read_records(records, mark, through))?;
        self.lock().streams.finish(mark);
        Ok(())
    }

    /// As [`settle`](Self::settle), for some records of one page.
    fn read_records(&self, records: Range<usize>, mark: Mark, through: Handle) -> Result<()> {
        // On the stack, since a launch may come here, and it must not allocate.
        let buffer = &mut [FaultRecord::default(); PAGE_RECORDS][..records.len()];
        let (to, bytes) = (buffer.as_mut_ptr().expose_provenance() as u64, size_of_val(buffer));
        let from = self.lock().faults.table.address(records.start);
        // SAFETY: both ends are that long, and the stream is drained before the buffer is read or gone.
        let fetched = unsafe { self.driver.transfer(Transfer::Download { to, from, bytes }, through) };
        fetched.and(self.driver.drain(through))?;
        let state = &mut *self.lock();
        state.faults.resolve(mark, records.zip(buffer.iter().copied()), &mut state.streams);
        Ok(())
    }

    /// Learns the faults of work that is known to have ended, without waiting for the rest of its stream.
    pub fn collect_finished_faults(&self, mark: Mark) -> Result<()> {
        let through = {
            let state = &mut *self.lock();
            if state.faults.pending_before(mark).is_empty() {
                state.streams.finish(mark);
                return Ok(());
            }
            let side = state.streams.side(&*self.driver)?;
            state.streams[side].handle
        };
        self.collect_faults(mark, through)
    }

    /// Waits for every stream, and returns them. The device must be bound.
    pub fn wait_all(&self) -> Result<impl Iterator<Item = StreamId> + use<>> {
        let streams = self.lock().streams.ids();
        streams.clone().try_for_each(|stream| self.wait(stream))?;
        Ok(streams)
    }

    /// Waits until the work at these marks has ended.
    pub fn wait_for(&self, marks: impl Iterator<Item = Mark>) -> Result<()> {
        self.driver.bind()?;
        for mark in marks {
            if !self.lock().streams.has_finished(mark) {
                self.wait(mark.stream)?;
            }
        }
        Ok(())
    }

    /// Takes the first fault up to `mark` that no call has yet returned.
    pub fn report(&self, mark: Mark) -> Result<()> {
        self.lock().streams.report(mark)
    }

    /// Frees pooled memory after its uses, without waiting. If that fails it leaks, rather than free too early.
    ///
    /// # Safety
    ///
    /// The allocation must be live, and `marks` must hold every use of it.
    pub unsafe fn free_after(&self, marks: &Marks, address: u64) {
        // The stream that used it last has the least to wait for.
        let stream = marks.iter().last().map_or(StreamId::DEFAULT, |mark| mark.stream);
        let _ = retry_once(|| {
            self.driver.bind()?;
            let streams = &mut self.lock().streams;
            streams.check(&*self.driver, stream)?;
            marks.iter().try_for_each(|mark| streams.order_after(&*self.driver, stream, mark))?;
            streams.advance(stream);
            // SAFETY: the stream now follows every use.
            unsafe { self.driver.free_async(address, streams[stream].handle) }
        });
    }

    /// Waits for `marks`, then releases the objects in order. Returns whether all are gone.
    ///
    /// # Safety
    ///
    /// The objects must be live, and `marks` must hold every use of them.
    pub unsafe fn release_after(&self, marks: &Marks, objects: impl IntoIterator<Item = Object>) -> bool {
        // SAFETY: their uses have ended.
        retry_once(|| self.wait_for(marks.iter())).is_ok()
            && objects.into_iter().all(|object| unsafe { self.driver.discard(object) })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let driver = &*self.driver;
        let wait =
            |id| retry_once(|| driver.bind().and_then(|()| driver.sync_stream(state.streams[id].handle)));
        if state.streams.ids().try_for_each(wait).is_ok() {
            for object in state.streams.objects().chain(state.faults.table.objects()) {
                // SAFETY: nothing is queued any more.
                unsafe { driver.discard(object) };
            }
        }
    }
}
