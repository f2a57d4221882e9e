//! Another library's streams and memory.
//!
//! # Ordering model
//!
//! That library knows nothing of marks, so all that is known of its work is a stream which follows it. Memory that
//! changes hands joins the two sides twice, with events: the borrower's stream waits for the owner's at the start,
//! and the owner's for the borrower's at the end. Doubt about a panic cannot cross, so the host settles it first.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::{Access, Device, Finally, Loan, Marks, Resource, StreamId};
use crate::Result;
use crate::driver::{Driver, Handle};
use crate::error::refuse;

const WHAT: &str = "memory that is shared with another library";

/// `CU_STREAM_PER_THREAD`.
pub(crate) const PER_THREAD: Handle = Handle(2);

/// Another library's stream, while it stands in for one of ours.
pub(super) struct Guest {
    /// Read by whoever uses the handle without the device's lock.
    in_use: RwLock<()>,
    _owner: Box<dyn Send + Sync>,
}

impl Guest {
    /// Keeps the stream from being handed back. It must be called under the device's lock, where it cannot block.
    pub fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.in_use.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for those who hold it. It must have left its place among the streams.
    pub fn dismiss(&self) {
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

impl Device {
    /// Refuses, before anything has been done, what [`Borrowed::new`] would refuse for this stream.
    pub fn check_guest(&self, stream: Handle) -> Result<()> {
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
        let guest = Arc::new(Guest { in_use: RwLock::default(), _owner: Box::new(owner) });
        self.driver.bind()?;
        self.lock().streams.admit(&*self.driver, stream, handle, guest)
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
        queue.state.streams.follow_guest(queue.driver(), mark.stream, stream)?;
        drop(queue);
        Ok(Borrowed { resource: Resource::borrowed(device, Marks::written_at(mark)), stream: Some(stream) })
    }

    fn hand_back(&mut self) -> Result<()> {
        let Some(stream) = self.stream.take() else { return Ok(()) };
        let (device, marks) = (&*self.resource.device, self.resource.marks());
        let joined = device.driver.bind().and_then(|()| {
            let (streams, mut joined) = (&device.lock().streams, None);
            let mut others = marks.iter().filter(|mark| joined.replace(mark.stream) != Some(mark.stream));
            others.try_for_each(|mark| streams.lead_guest(&*device.driver, mark.stream, stream))
        });
        // The owner may free it next, so where no event will do the host waits.
        joined.or_else(|_| device.wait_for(marks.iter()))
    }

    /// Hands the memory back. It is an error if its contents come from a launch that panicked.
    pub fn end(mut self) -> Result<()> {
        self.hand_back()?;
        self.resource.refuse_poison()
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
        self.refuse_poison()?;
        {
            let mut queue = device.queue()?;
            let mark = queue.begin(&uses)?;
            queue.state.streams.lead_guest(queue.driver(), mark.stream, stream)?;
        }

        let mut returned = Ok(());
        let take_back = Finally(|| {
            let joined = device.queue().and_then(|mut queue| {
                let mark = queue.begin(&uses)?;
                queue.state.streams.follow_guest(queue.driver(), mark.stream, stream)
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
