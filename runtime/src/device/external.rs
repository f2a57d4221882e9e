//! Another library's streams and memory.
//!
//! # Ordering model
//!
//! That library knows nothing of marks, so all that is known of its work is a stream which follows it. Memory that
//! changes hands joins the two sides twice, with events: the borrower's stream waits for the owner's at the start,
//! and the owner's for the borrower's at the end. Doubt about a panic cannot cross, so the host settles it first.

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
    /// Refuses, before anything has been done, what [`Borrowed::new`] would refuse for this stream.
    pub fn check_external(&self, stream: Handle) -> Result<()> {
        drop(self.queue_unrecorded(WHAT)?);
        refuse_capture(&*self.driver, stream)
    }

    /// Sends the work of `stream`, which must be newly opened, to another library's stream from now on.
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

/// Another library's memory as a resource. When this is dropped, that library's stream follows all work on it.
pub(crate) struct Borrowed {
    pub resource: Arc<Resource>,
    /// The owner's stream, until the memory is handed back.
    stream: Option<Handle>,
}

impl Borrowed {
    /// Orders work on the resource after all that is queued on `stream`.
    ///
    /// # Safety
    ///
    /// `stream` must be a stream of the device's context while this lives. No work on the resource may begin later.
    pub unsafe fn new(device: &Arc<Device>, stream: Handle) -> Result<Borrowed> {
        let mut queue = device.queue_unrecorded(WHAT)?;
        let mark = queue.begin(&[])?;
        queue.state.streams.wait_for_external(queue.driver(), mark.stream, stream)?;
        drop(queue);
        Ok(Borrowed { resource: Resource::borrowed(device, Marks::written_at(mark)), stream: Some(stream) })
    }

    fn hand_back(&mut self) -> Result<()> {
        let Some(stream) = self.stream.take() else { return Ok(()) };
        let (device, marks) = (&*self.resource.device, self.resource.marks());
        let joined = device.driver.bind().and_then(|()| {
            let (streams, mut joined) = (&device.lock().streams, None);
            let mut others = marks.iter().filter(|mark| joined.replace(mark.stream) != Some(mark.stream));
            others.try_for_each(|mark| streams.make_external_wait(&*device.driver, mark.stream, stream))
        });
        // The owner may free it next, so where no event will do the host waits.
        joined.or_else(|_| device.wait_for(marks.iter()))
    }

    /// Hands the memory back. It is an error if its contents come from a launch that panicked.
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
    /// Counts all that `body` queues on another library's stream as one use of this resource.
    ///
    /// # Safety
    ///
    /// `stream` must be a stream of the device's context during the call. The caller must borrow the resource as
    /// `access` needs.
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
                // Nothing tells when the other library is done with the memory, so it is never freed.
                std::mem::forget(self.clone());
            }
        });
        let result = body();
        drop(take_back);
        returned.map(|()| result)
    }
}
