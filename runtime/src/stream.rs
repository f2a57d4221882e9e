//! Streams, events and graphs: the public types over the ordering model in `device`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::device::{Device, Mark, Replay, StreamId};
use crate::driver::{Handle, Object};
use crate::error::refuse;
use crate::{Cuda, Result};

/// A queue of work. Work on different streams may overlap.
///
/// The choice of stream never changes a result: work that shares a vector runs in the order of the calls, on
/// whichever streams. Dropping a stream does not wait for its work.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let (stream, mut xs) = (cuda.stream()?, cuda.vector::<u32>(2)?);
/// stream.run(|| xs.fill(7))?;
/// assert_eq!(xs.copy_out()?, [7, 7]); // on the default stream, and still after the fill
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub struct Stream {
    pub(crate) device: Arc<Device>,
    pub(crate) id: StreamId,
}

/// A point in a stream. The event completes when all work queued before it has finished.
pub struct Event {
    device: Arc<Device>,
    handle: Handle,
    mark: Mark,
}

/// Recorded work, which is cheaper to replay than to queue again. A graph keeps its vectors and kernels
/// alive.
///
/// Scalar arguments are fixed when they are recorded; a [`Uniform`](crate::Uniform) can change between
/// replays. Dropping a graph waits for its last replay.
///
/// ```
/// # use pitchstone::prelude::*;
/// # let cuda = Cuda::new()?;
/// let double = cuda.capture(32, kernel_fn!(|xs: Mutable<u32>| xs.update(|_, x| 2 * x)))?;
/// let mut xs = cuda.copy_in(&[1, 3])?;
/// let graph = cuda.record(|| exec!(double <:> xs))?; // runs nothing
/// graph.launch()?;
/// graph.launch()?;
/// assert_eq!(xs.copy_out()?, [4, 12]);
/// # Ok::<(), pitchstone::Error>(())
/// ```
pub struct Graph(Replay);

impl Cuda {
    /// Creates a stream.
    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream { device: self.device_state().clone(), id: self.device_state().open_stream()? })
    }

    /// Returns the stream that takes all work outside [`Stream::run`]. It belongs to this `Cuda`, and is not
    /// CUDA's stream 0.
    pub fn default_stream(&self) -> Stream {
        Stream { device: self.device_state().clone(), id: StreamId::DEFAULT }
    }

    /// Waits for every stream. Returns a kernel's panic, if one has not been reported yet.
    #[doc(alias = "syncAll")]
    pub fn sync(&self) -> Result<()> {
        let device = self.device_state();
        drop(device.queue_unrecorded("a wait")?);
        device.wait_all()?.try_for_each(|stream| device.report(Mark::all(stream)))
    }

    /// Records, without running them, the launches, fills and asynchronous copies that this thread queues on
    /// this `Cuda` in `body`.
    ///
    /// A vector that `body` creates is allocated at once, and each replay fills it again. A call that waits
    /// for the device, such as `copy_in` or `copy_out`, is an error in `body`.
    pub fn record(&self, body: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.device_state().record(body).map(Graph)
    }
}

impl Stream {
    /// Calls `body` with this stream as the thread's current stream. The launches, fills, copies, prefetches
    /// and graphs that the thread queues meanwhile on the stream's [`Cuda`] go to this stream. Does not wait
    /// for that work.
    pub fn run<R>(&self, body: impl FnOnce() -> R) -> R {
        self.device.with_stream(self.id, body)
    }

    /// Waits for this stream's work. Returns a kernel's panic, if one has not been reported yet.
    pub fn sync(&self) -> Result<()> {
        drop(self.device.queue_unrecorded("a wait")?);
        self.device.wait(self.id)?;
        self.device.report(Mark::all(self.id))
    }

    /// Records an event after the work that is queued so far.
    pub fn event(&self) -> Result<Event> {
        let mut queue = self.device.queue_unrecorded("an event")?.on(self.id);
        let mark = queue.begin(&[])?;
        let event = Event { device: self.device.clone(), handle: queue.driver().create_event(true)?, mark };
        queue.driver().record_event(event.handle, queue.handle())?;
        Ok(event)
    }

    /// Makes this stream's later work wait for `event`, which may belong to another device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let queue = || Ok(self.device.queue_unrecorded("a wait for an event")?.on(self.id));
        match (self.device.driver.context(), event.device.driver.context()) {
            _ if Arc::ptr_eq(&self.device, &event.device) => {
                queue()?.wait_for_event(event.handle, Some(event.mark))
            }
            (Some((ours, _)), Some((theirs, _))) if ours == theirs => {
                queue()?.wait_for_event(event.handle, None)
            }
            // The two devices share no driver, so the host must wait.
            _ => queue().map(drop).and_then(|()| event.wait()),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.id != StreamId::DEFAULT {
            self.device.close_stream(self.id);
        }
    }
}

impl Event {
    fn wait(&self) -> Result<()> {
        self.device.driver.bind()?;
        self.device.driver.sync_event(self.handle)
    }

    /// Waits until the event has completed. Returns a kernel's panic from before the event, if it has not
    /// been reported yet.
    pub fn sync(&self) -> Result<()> {
        self.wait()?;
        self.device.collect_finished_faults(self.mark)?;
        self.device.report(self.mark)
    }

    /// Returns whether the event has completed, without waiting.
    pub fn is_done(&self) -> Result<bool> {
        self.device.driver.bind()?;
        self.device.driver.query_event(self.handle)
    }

    /// Waits for both events, as [`sync`](Event::sync) does, and returns the time from `start` to this one,
    /// or zero if `start` was later. On the simulator that is how long the simulation took, which says
    /// nothing about a GPU.
    pub fn duration_since(&self, start: &Event) -> Result<Duration> {
        if !Arc::ptr_eq(&self.device, &start.device) {
            refuse!(InvalidInput, "only two events of one `Cuda` can be timed against each other");
        }
        start.sync()?;
        self.sync()?;
        let milliseconds = self.device.driver.elapsed(start.handle, self.handle)?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps it for as long as a stream needs it.
        unsafe { self.device.driver.discard(Object::Event(self.handle)) };
    }
}

impl Graph {
    /// Queues a replay on the current stream.
    ///
    /// Fails if the replay conflicts with a vector that the host is borrowing. Also fails if an
    /// [`Arena`](crate::Arena) has given the memory of one of the graph's vectors to another vector, which
    /// the replay would overwrite or misread.
    pub fn launch(&self) -> Result<()> {
        self.0.launch()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("stream", &self.mark.stream).finish_non_exhaustive()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").finish_non_exhaustive()
    }
}
