//! Operations in which the host waits for queued work: blocking copies, direct access to a resource's memory,
//! and copies from another device.

use std::sync::Arc;

use super::faults::Taint;
use super::{Access, Device, Finally, Mark, Marks, Queue, Resource, Use};
use crate::driver::Transfer;
use crate::{Error, Result};

impl Resource {
    /// Runs a copy between this resource and the caller's host memory, and waits for it. `transfer` is `None`
    /// for an empty copy, which is still ordered.
    ///
    /// With `check_faults`, fails if a kernel on the copy's stream has panicked or if the resource is
    /// poisoned.
    ///
    /// # Safety
    ///
    /// The device side of the transfer must lie in this resource, which the caller must borrow as `access`
    /// requires. The host side must be valid during the call.
    pub unsafe fn copy_blocking(
        self: &Arc<Self>,
        transfer: Option<Transfer>,
        access: Access,
        check_faults: bool,
    ) -> Result<()> {
        let (device, uses) = (&*self.device, [self.used(access)]);
        let mut queue = device.queue_unrecorded("a copy that waits")?;
        if access == Access::Read {
            // Read on the stream of the last write. The copy then waits for no other stream, and finds out
            // whether the writer panicked.
            let writer = queue.state.usage[self.whole as usize].marks.write.stream;
            queue = queue.on(writer);
        }
        let (stream, handle) = (queue.begin(&uses)?.stream, queue.handle());
        queue.state.usage[self.whole as usize].copies += 1;
        let external = queue.state.streams[stream].external.clone();
        let _held = external.as_ref().map(|external| external.hold());
        drop(queue);
        let _count = Finally(|| {
            device.lock().usage[self.whole as usize].copies -= 1;
            device.copied.notify_all();
        });
        // A copy with pageable memory may block, so it is queued without the lock. Only a graph replay could
        // bypass the caller's borrow meanwhile, and a replay waits until `copies` is zero.
        // SAFETY: `begin` has ordered the copy, and `wait` drains the stream whatever happens.
        let queued = transfer.map_or(Ok(()), |transfer| unsafe { device.driver.transfer(transfer, handle) });
        queued.and(device.wait(stream))?;
        if access == Access::Overwrite {
            device.lock().faults.clear(self.id);
        }
        if check_faults { self.report_faults(Mark::all(stream)) } else { Ok(()) }
    }

    /// Returns the error that this resource is poisoned with, if any. First waits for every launch in its
    /// taint.
    fn poison(&self) -> Result<Option<Error>> {
        loop {
            let state = self.device.lock();
            let Some(stream) = state.faults.stream_to_wait_for(self.id) else {
                return Ok(state.faults.poison(self.id));
            };
            drop(state);
            self.device.driver.bind()?;
            self.device.wait(stream)?;
        }
    }

    /// Ends a host read that has waited for `mark`. Fails if a kernel before `mark` panicked, or else if a
    /// failed launch wrote this data.
    fn report_faults(&self, mark: Mark) -> Result<()> {
        let poison = self.poison()?;
        self.device.report(mark)?;
        poison.map_or(Ok(()), |error| Err(error.context("this data comes from a launch that failed")))
    }

    /// Fails if this resource is poisoned, with the error that a host read would return. Waits only for the
    /// launches in its taint.
    pub(super) fn check_poison(&self) -> Result<()> {
        if self.poison()?.is_some() { self.report_faults(self.marks().write) } else { Ok(()) }
    }

    /// Waits for the last write, or with `all` for every use. Returns the mark of the last write.
    pub fn wait(&self, all: bool) -> Result<Mark> {
        let marks = self.marks();
        self.device.wait_for(marks.iter().take(if all { usize::MAX } else { 1 }))?;
        Ok(marks.write)
    }

    /// Waits for every use of this resource. Returns the first unreported panic that precedes any of those
    /// uses on its stream.
    pub fn report_all(&self) -> Result<()> {
        drop(self.device.queue_unrecorded("a copy that waits")?);
        let marks = self.marks();
        self.device.wait_for(marks.iter())?;
        marks.iter().try_for_each(|mark| self.device.report(mark))
    }

    /// Returns whether the host knows that all work on this resource has finished.
    pub fn is_idle(&self) -> bool {
        let state = self.device.lock();
        state.usage[self.whole as usize].marks.iter().all(|mark| state.streams.has_finished(mark))
    }

    /// Waits for the work of the memory's previous owner, and clears the marks inherited from it. The
    /// resource must not have been used yet.
    pub fn take_over(&self) -> Result<()> {
        self.wait(true)?;
        self.device.lock().usage[self.whole as usize].marks = Marks::default();
        Ok(())
    }
}

/// Held while the host or another library uses a resource's memory.
///
/// Rust's borrows keep all other work away from the memory, except a graph replay, which borrows nothing. A
/// replay therefore checks for loans.
pub(crate) struct Loan<'a> {
    resource: &'a Resource,
    writes: bool,
}

impl<'a> Loan<'a> {
    /// Waits until no queued work conflicts with the host's access. Fails as a host read does if there was a
    /// panic.
    pub fn new(resource: &'a Resource, writes: bool) -> Result<Loan<'a>> {
        drop(resource.device.queue_unrecorded("access from the host")?);
        let loan = Loan::without_waiting(resource, writes);
        resource.report_faults(resource.wait(writes)?)?;
        Ok(loan)
    }

    pub(super) fn without_waiting(resource: &'a Resource, writes: bool) -> Loan<'a> {
        let loan = Loan { resource, writes };
        loan.count(1);
        loan
    }

    fn count(&self, change: i32) {
        let usage = &mut self.resource.device.lock().usage[self.resource.whole as usize];
        let count = if self.writes { &mut usage.writers } else { &mut usage.readers };
        *count = count.saturating_add_signed(change);
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.count(-1);
    }
}

impl Device {
    /// Queues a copy from a resource of another device of the same driver.
    ///
    /// # Safety
    ///
    /// The transfer's destination must lie in `to`, a resource of this device, and its source in `from`.
    pub unsafe fn copy_from_peer(&self, to: Use<'_>, from: &Arc<Resource>, transfer: Transfer) -> Result<()> {
        const WHAT: &str = "a copy between devices";
        // A taint names records of its own device and cannot cross to another, so resolve the source's first.
        let (peer, poison) = (&*from.device, from.poison()?);
        // Two copies in opposite directions must take the locks in the same order.
        let (mut here, there): (Queue<'_>, Queue<'_>) = if std::ptr::from_ref(self) < std::ptr::from_ref(peer)
        {
            let here = self.queue_unrecorded(WHAT)?;
            (here, peer.queue_unrecorded(WHAT)?)
        } else {
            let there = peer.queue_unrecorded(WHAT)?;
            (self.queue_unrecorded(WHAT)?, there)
        };

        // On the source device, the side stream represents the copy: it waits for the source's last write,
        // and then for the copy itself. The source's read mark is on that stream.
        let mut there = there;
        peer.driver.bind()?;
        let side = there.state.streams.side(&*peer.driver)?;
        there = there.on(side);
        there.begin(&[from.used(Access::Read)])?;
        let ready = there.state.streams.record_end(&*peer.driver, side)?;

        self.driver.bind()?;
        let stream = here.begin(&[to])?.stream;
        self.driver.wait_event(here.handle(), ready)?;
        // SAFETY: source and destination are both ordered, and the source's read mark does not finish before
        // the copy does.
        unsafe { here.transfer(transfer)? };
        let taint = poison.map_or_else(Taint::default, Taint::poisoned);
        here.state.faults.propagate([to].into_iter(), taint);

        let handed_back = here.state.streams.record_end(&*self.driver, stream).and_then(|done| {
            peer.driver.bind()?;
            peer.driver.wait_event(there.handle(), done)
        });
        // If the event failed, wait on the host. Nothing else would keep the source alive during the copy.
        handed_back.or_else(|_| self.driver.bind().and_then(|()| self.driver.drain(here.handle())))
    }
}
