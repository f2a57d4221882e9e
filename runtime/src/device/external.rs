//! Sharing streams and memory with another CUDA library.
//!
//! # Ordering model
//!
//! The other library keeps no marks, so all that we know of its work is an *external stream* that is ordered
//! after it. When one side borrows the other's memory, two events join the streams: the borrower's stream
//! waits for the owner's at the start, and the owner's stream waits for the borrower's at the end.
//!
//! A taint cannot follow the data to the other library. So before handing data over, the host waits for any
//! launch behind it that may have panicked, and returns that panic as an error.

use std::sync::Arc;

use super::order::{ExternalStream, refuse_capture};
use super::{Access, Device, Finally, Loan, Marks, Resource, StreamId};
use crate::Result;
use crate::driver::Handle;
use crate::error::refuse;

const WHAT: &str = "memory that is shared with another library";

/// `CU_STREAM_PER_THREAD`.
pub(crate) const PER_THREAD: Handle = Handle(2);

impl Device {
    /// Fails if [`Borrowed::new`] would reject `stream`. Has no side effects, so it can run before the other
    /// library is told of the use.
    pub fn check_external(&self, stream: Handle) -> Result<()> {
        drop(self.queue_unrecorded(WHAT)?);
        refuse_capture(&*self.driver, stream)
    }

    /// Redirects all later work of `stream`, which must be newly opened, to the external stream `handle`.
    ///
    /// # Safety
    ///
    /// `handle` must be a stream of this device's context, until `stream` is closed or `owner` is dropped.
    pub unsafe fn share_stream(
        &self,
        stream: StreamId,
        handle: Handle,
        owner: impl Send + Sync + 'static,
    ) -> Result<()> {
        if handle == PER_THREAD {
            refuse!(
                InvalidInput,
                "the per-thread default stream is a different stream in each thread, so it cannot be shared; \
                 create a stream, or share stream 0"
            );
        }
        let external = ExternalStream::new(owner);
        self.driver.bind()?;
        self.lock().streams.attach_external(&*self.driver, stream, handle, external)
    }
}

/// Another library's memory, wrapped as a [`Resource`]. On drop, the owner's stream is made to wait for all
/// of our work on it.
pub(crate) struct Borrowed {
    pub resource: Arc<Resource>,
    /// The owner's stream. `None` once the memory has been handed back.
    stream: Option<Handle>,
}

impl Borrowed {
    /// Creates a resource whose uses are ordered after all work queued on `stream` so far.
    ///
    /// # Safety
    ///
    /// `stream` must be a stream of the device's context while this lives. No work on the resource may begin
    /// later.
    pub unsafe fn new(device: &Arc<Device>, stream: Handle) -> Result<Borrowed> {
        let mut queue = device.queue_unrecorded(WHAT)?;
        let mark = queue.begin(&[])?;
        queue.state.streams.wait_for_external(queue.driver(), mark.stream, stream)?;
        drop(queue);
        Ok(Borrowed { resource: Resource::borrowed(device, Marks::written_at(mark)), stream: Some(stream) })
    }

    /// Makes the owner's stream wait for every use of the resource. Later calls do nothing.
    fn hand_back(&mut self) -> Result<()> {
        let Some(stream) = self.stream.take() else { return Ok(()) };
        let (device, marks) = (&*self.resource.device, self.resource.marks());
        let joined = device.driver.bind().and_then(|()| {
            let (streams, mut joined) = (&device.lock().streams, None);
            let mut others = marks.iter().filter(|mark| joined.replace(mark.stream) != Some(mark.stream));
            others.try_for_each(|mark| streams.make_external_wait(&*device.driver, mark.stream, stream))
        });
        // The owner may free the memory next, so if an event fails the host must wait instead.
        joined.or_else(|_| device.wait_for(marks.iter()))
    }

    /// Hands the memory back. Fails if its contents come from a launch that panicked.
    pub fn end(mut self) -> Result<()> {
        self.hand_back()?;
        self.resource.check_poison()
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = self.hand_back();
    }
}

impl Resource {
    /// Calls `body`, and orders everything that it queues on the external `stream` as one use of this
    /// resource. Fails first if the resource is poisoned.
    ///
    /// # Safety
    ///
    /// `stream` must be a stream of the device's context during the call. The caller must borrow the resource
    /// as `access` needs.
    pub unsafe fn lend<R>(
        self: &Arc<Self>,
        stream: Handle,
        access: Access,
        body: impl FnOnce() -> R,
    ) -> Result<R> {
        let (device, uses) = (&*self.device, [self.used(access)]);
        drop(device.queue_unrecorded(WHAT)?);
        let _loan = Loan::without_waiting(self, access != Access::Read);
        self.check_poison()?;
        {
            let mut queue = device.queue()?;
            let mark = queue.begin(&uses)?;
            queue.state.streams.make_external_wait(queue.driver(), mark.stream, stream)?;
        }

        let mut returned = Ok(());
        let take_back = Finally(|| {
            let joined = device.queue().and_then(|mut queue| {
                let mark = queue.begin(&uses)?;
                queue.state.streams.wait_for_external(queue.driver(), mark.stream, stream)
            });
            returned = joined.or_else(|_| {
                device.driver.bind()?;
                refuse_capture(&*device.driver, stream)?;
                device.driver.drain(stream)
            });
            if returned.is_err() {
                // We cannot tell when the other library has finished with the memory, so it is leaked.
                std::mem::forget(self.clone());
            }
        });
        let result = body();
        drop(take_back);
        returned.map(|()| result)
    }
}
