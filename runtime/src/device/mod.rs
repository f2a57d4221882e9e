//! Ordering, lifetimes and fault tracking on one device, over any [`Driver`].
//!
//! # Ordering model
//!
//! The promise to users is that work which shares a vector runs in the order of the calls, on whichever
//! streams.
//!
//! A *piece of work* is one launch, fill, copy, collective or graph replay. Each stream numbers its pieces of
//! work from 1; that number is the *tick*, and a [`Mark`] is a stream with a tick. A [`Resource`] is anything
//! that work can use, such as a vector's memory or a module. It keeps the mark of its last write, and of each
//! stream's last read since then.
//!
//! A read must follow the last write, and a write must follow the last write and all those reads. Marks on
//! the same stream are ordered already, so a resource that stays on one stream costs no driver call. For a
//! mark on another stream, the runtime records an event at that stream's current end and makes the new work's
//! stream wait for it. It skips this if the stream has waited that far before, or if the host knows that the
//! mark has finished.
//!
//! | Call | Mark | Waits for | Marks of `xs` afterwards |
//! |---|---|---|---|
//! | fill `xs` on stream A | A1 | nothing | write A1 |
//! | read `xs` on stream B | B1 | an event on A | write A1, read B1 |
//! | read `xs` on stream B | B2 | nothing: B has waited for A1 | write A1, read B2 |
//! | write `xs` on stream A | A2 | an event on B | write A2 |
//!
//! Freeing a resource counts as a write, so memory is never reused while queued work needs it.
//!
//! # Fault model
//!
//! A kernel that panics does not trap, because a trap would destroy the CUDA context. It writes a *fault
//! record*, a slot of a table in device memory that the launch was given. The host reads the record only when
//! it next waits for that stream. Until then it does not know whether the launch's outputs are valid, so each
//! resource has a *taint*: the set of unread records that its contents depend on. Work passes the taints of
//! what it reads on to what it writes. When a record turns out to hold a panic, each resource that it taints
//! is *poisoned* with the error.
//!
//! ```text
//! ys = divide(xs)   gets record 7        ys: {7}
//! zs = double(ys)   cannot panic         ys: {7}, zs: {7}
//! cuda.sync()       reads 7: a panic     ys and zs are poisoned; returns Err
//! cuda.sync()                            returns Ok: a stream reports a panic once
//! zs.copy_out()                          returns Err, as every read of poisoned data does
//! zs.fill(0)        overwrites all       zs is clean; ys is still poisoned
//! ```
//!
//! A fault that the simulator finds, such as a data race, is reported in the same two ways.
//!
//! # Locking
//!
//! One mutex guards all of this state. It is held while work is queued, so that ticks agree with the order in
//! the driver's streams. It is not held while the host waits for results.
//!
//! # Modules
//!
//! - `order`, `resource` and `queue` implement the ordering model; `faults` and `table` the fault model.
//! - `recording`, `replay` and `aliasing` implement graphs.
//! - `host`, `external` and `cudarc_slice` order our work with the host, other devices and other libraries.
//! - `scratch` holds kernels' temporary memory, `profiling` measures work, and `collective` adds other ranks.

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

/// One GPU or simulator, with the state that orders its work and tracks its faults.
pub(crate) struct Device {
    state: Mutex<State>,
    /// Signalled when a blocking copy ends.
    copied: Condvar,
    /// The total size of the live vectors on the device, except pinned ones and those of pools that may
    /// oversubscribe it.
    pub vector_bytes: AtomicU64,
    pub driver: Box<dyn Driver>,
}

/// Everything that the device's lock guards.
#[derive(Default)]
struct State {
    streams: Streams,
    /// The marks and loans of each resource, indexed by the resource's id.
    usage: Vec<Usage>,
    free_ids: Vec<u32>,
    faults: Faults,
    /// The mark of the last collective. NCCL needs all collectives of a device to run in one order, whatever
    /// their streams and communicators, so each is ordered as a write to these marks.
    collective: Marks,
    /// The streams that threads have selected with `Stream::run`, innermost last.
    chosen: Vec<(Thread, StreamId)>,
    recordings: Vec<(Thread, Recording)>,
    /// The calls of `Cuda::profile` that are in progress, innermost last.
    profiles: Vec<(Thread, Vec<Measured>)>,
}

/// Identifies a running thread by the address of a thread-local, which is cheaper than
/// `std::thread::current`.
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
    /// Creates the default stream and the first page of fault records.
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

    /// Locks the state, ignoring mutex poisoning: a panic under the lock would be a bug in this module, and
    /// must not also make every `Drop` panic.
    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open_stream(&self) -> Result<StreamId> {
        self.driver.bind()?;
        self.lock().streams.open(&*self.driver)
    }

    /// Closes a stream without waiting for it. Its queued work still runs, and the default stream reports any
    /// faults of that work.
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

    /// Waits for all work queued on `stream`, and reads its fault records. A panic is stored for
    /// [`report`](Self::report), not returned. The device must be bound.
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

    /// Returns the driver's handle for `stream`.
    pub fn handle(&self, stream: StreamId) -> Handle {
        self.lock().streams[stream].handle
    }

    /// Reads the fault records of the work up to `mark`, and notes that this work has finished.
    ///
    /// The records are downloaded on the stream `through`, which must be ordered after `mark`. That stream is
    /// waited for even if a download fails.
    fn collect_faults(&self, mark: Mark, through: Handle) -> Result<()> {
        let pending = self.lock().faults.pending_before(mark);
        if pending.is_empty() {
            self.driver.drain(through)?;
        }
        table::by_page(pending).try_for_each(|records| self.read_records(records, mark, through))?;
        self.lock().streams.finish(mark);
        Ok(())
    }

    /// Downloads `records`, which lie in one page of the table, on the stream `through`. Resolves those that
    /// belong to work up to `mark`.
    fn read_records(&self, records: Range<usize>, mark: Mark, through: Handle) -> Result<()> {
        // The buffer is on the stack, because a launch can reach this function and launches must not
        // allocate.
        let buffer = &mut [FaultRecord::default(); PAGE_RECORDS][..records.len()];
        let (to, bytes) = (buffer.as_mut_ptr().expose_provenance() as u64, size_of_val(buffer));
        let from = self.lock().faults.table.address(records.start);
        // SAFETY: source and destination both hold `bytes` bytes, and the stream is drained before the buffer
        // is read or dropped.
        let fetched = unsafe { self.driver.transfer(Transfer::Download { to, from, bytes }, through) };
        fetched.and(self.driver.drain(through))?;
        let state = &mut *self.lock();
        state.faults.resolve(mark, records.zip(buffer.iter().copied()), &mut state.streams);
        Ok(())
    }

    /// Reads the fault records of the work up to `mark`, which must have finished. Uses the side stream, so
    /// as not to wait for later work on the mark's own stream.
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

    /// Waits for every stream, and returns their ids. The device must be bound.
    pub fn wait_all(&self) -> Result<impl Iterator<Item = StreamId> + use<>> {
        let streams = self.lock().streams.ids();
        streams.clone().try_for_each(|stream| self.wait(stream))?;
        Ok(streams)
    }

    /// Waits until the work at each of `marks` has finished.
    pub fn wait_for(&self, marks: impl Iterator<Item = Mark>) -> Result<()> {
        self.driver.bind()?;
        for mark in marks {
            if !self.lock().streams.has_finished(mark) {
                self.wait(mark.stream)?;
            }
        }
        Ok(())
    }

    /// Returns the first fault up to `mark` on its stream, unless an earlier call has returned it.
    pub fn report(&self, mark: Mark) -> Result<()> {
        self.lock().streams.report(mark)
    }

    /// Queues a stream-ordered free of pool memory after `marks`, without waiting. If a driver call fails,
    /// the memory is leaked rather than freed too early.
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
            // SAFETY: the stream is ordered after every use.
            unsafe { self.driver.free_async(address, streams[stream].handle) }
        });
    }

    /// Waits for `marks`, then releases `objects` in order. Returns whether all of them were released.
    ///
    /// # Safety
    ///
    /// The objects must be live, and `marks` must hold every use of them.
    pub unsafe fn release_after(&self, marks: &Marks, objects: impl IntoIterator<Item = Object>) -> bool {
        // SAFETY: every use of the objects has finished.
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
