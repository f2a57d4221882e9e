//! Queueing work on the calling thread's current stream, or adding it to the graph that the thread is
//! recording.
//!
//! Every piece of work follows the same steps, all under the device's lock:
//!
//! ```text
//! let mut queue = device.queue()?;   // lock the device, and find the current stream
//! queue.begin(&uses)?;               // take a mark, and wait for conflicting work
//! queue.transfer(..)?;               // issue the driver calls, or record them
//! queue.end(&uses);                  // propagate taints; `launch` does this itself
//! ```

use std::sync::{Arc, MutexGuard};

use pitchstone_codegen::Program;

use super::faults::{FreeRecords, RecordWriter, Taint};
use super::recording::{Command, Recording};
use super::scratch::{Region, Scratch, ScratchPair, Zeros};
use super::table::RECORD_BYTES;
use super::{Access, Device, Mark, State, StreamId, Thread, Use, WorkCounts};
use crate::driver::{Driver, Handle, Launch, Object, Transfer};
use crate::error::refuse;
use crate::{Error, ErrorKind, Result};

/// A locked device that is current on this thread, with the stream or recording that receives the next work.
pub(crate) struct Queue<'a> {
    pub(super) device: &'a Device,
    pub(super) state: MutexGuard<'a, State>,
    /// The target stream. After `begin`, this is also the mark of the current work.
    pub(super) mark: Mark,
    /// The index of this thread's recording in `State::recordings`, if it is recording a graph.
    pub(super) recording: Option<usize>,
    /// The next of the free fault records that `queue_with_records` found.
    pub(super) record: usize,
    /// Whether the current launch uses self-resetting scratch memory.
    pub(super) lent_zeros: bool,
}

impl Device {
    /// Binds and locks the device, and returns a queue for this thread's current stream or recording.
    #[inline(always)]
    pub fn queue(&self) -> Result<Queue<'_>> {
        self.driver.bind()?;
        let state = self.lock();
        let (mut stream, mut recording) = (StreamId::DEFAULT, None);
        if !state.chosen.is_empty() || !state.recordings.is_empty() {
            let me = Thread::current();
            stream =
                state.chosen.iter().rfind(|(thread, _)| *thread == me).map_or(stream, |(_, stream)| *stream);
            recording = state.recordings.iter().position(|(thread, _)| *thread == me);
        }
        Ok(Queue {
            device: self,
            state,
            mark: Mark { stream, tick: 0 },
            recording,
            record: 0,
            lent_zeros: false,
        })
    }

    /// Returns a queue that has `count` consecutive free fault records. If too few are free, waits for
    /// earlier launches.
    #[inline(always)]
    pub fn queue_with_records(&self, count: usize) -> Result<Queue<'_>> {
        loop {
            let mut queue = self.queue()?;
            if count == 0 || queue.is_recording() {
                return Ok(queue);
            }
            match queue.state.faults.find_free(count) {
                FreeRecords::StartAt(record) => {
                    queue.record = record;
                    return Ok(queue);
                }
                FreeRecords::WaitFor(busy) => {
                    drop(queue);
                    self.wait(busy)?;
                }
            }
        }
    }

    /// Returns a queue for an operation that cannot be part of a graph, or fails if this thread is recording.
    /// `what` names the operation in the error.
    pub fn queue_unrecorded(&self, what: &str) -> Result<Queue<'_>> {
        let queue = self.queue()?;
        queue.refuse_recording(what)?;
        Ok(queue)
    }
}

impl<'a> Queue<'a> {
    #[inline]
    pub fn driver(&self) -> &'a (dyn Driver + 'static) {
        &*self.device.driver
    }

    /// Returns the driver's handle for the target stream.
    #[inline]
    pub fn handle(&self) -> Handle {
        self.state.streams[self.mark.stream].handle
    }

    /// Redirects this queue to `stream`, bypassing any recording.
    pub fn on(self, stream: StreamId) -> Queue<'a> {
        Queue { mark: Mark { stream, tick: 0 }, recording: None, ..self }
    }

    /// Makes this queue issue its work immediately, even if the thread is recording.
    pub fn unrecorded(self) -> Queue<'a> {
        Queue { recording: None, ..self }
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    pub fn refuse_recording(&self, what: &str) -> Result<()> {
        if self.is_recording() {
            refuse!(
                InvalidInput,
                "{what} cannot be recorded in a graph; do it before or after `Cuda::record`"
            );
        }
        Ok(())
    }

    pub(super) fn recorder(&mut self) -> Option<&mut Recording> {
        self.recording.map(|index| &mut self.state.recordings[index].1)
    }

    /// Returns the scratch memory of the graph being recorded, or else of the stream.
    pub(super) fn scratch(&mut self) -> &mut Scratch {
        match self.recording {
            Some(index) => &mut self.state.recordings[index].1.scratch,
            None => &mut self.state.streams[self.mark.stream].scratch,
        }
    }

    /// Starts a piece of work, orders it after everything that conflicts with `uses`, and returns its mark.
    #[inline(always)]
    pub fn begin(&mut self, uses: &[Use<'_>]) -> Result<Mark> {
        match self.recorder() {
            Some(recording) => recording.begin(uses)?,
            None => {
                self.state.streams.check(self.driver(), self.mark.stream)?;
                self.mark = self.state.streams.advance(self.mark.stream);
                self.order(uses.iter().copied())?;
            }
        }
        Ok(self.mark)
    }

    /// Orders the current work after everything that conflicts with `uses`, and adds its mark to each
    /// resource.
    #[inline(always)]
    pub(super) fn order<'u>(&mut self, uses: impl Iterator<Item = Use<'u>>) -> Result<()> {
        let (driver, State { streams, usage, .. }) = (self.driver(), &mut *self.state);
        for Use { resource, access } in uses {
            debug_assert!(std::ptr::eq(&*resource.device, self.device));
            streams.order(
                driver,
                &mut usage[resource.whole as usize].marks,
                self.mark,
                access != Access::Read,
            )?;
        }
        Ok(())
    }

    /// Ends a piece of work that cannot panic, passing the taints of its inputs on to its outputs.
    #[inline]
    pub fn end(&mut self, uses: &[Use<'_>]) {
        if !self.is_recording() && !self.state.faults.all_clean() {
            self.state.faults.propagate(uses.iter().copied(), Taint::default());
        }
    }

    /// Makes the stream wait for `event`. `mark` is the event's position, if the event belongs to this
    /// device.
    pub fn wait_for_event(&mut self, event: Handle, mark: Option<Mark>) -> Result<()> {
        let stream = self.begin(&[])?.stream;
        self.driver().wait_event(self.handle(), event)?;
        mark.into_iter().for_each(|mark| self.state.streams.note_waited_for(stream, mark));
        Ok(())
    }

    /// Issues or records a copy or fill as part of the current work.
    ///
    /// # Safety
    ///
    /// Source and destination must each lie in a resource that was passed to `begin`, or in the work's
    /// scratch memory.
    pub unsafe fn transfer(&mut self, transfer: Transfer) -> Result<()> {
        let Some(recording) = self.recorder() else {
            let (driver, stream) = (self.driver(), self.handle());
            // SAFETY: `begin` has ordered the transfer, and the resources' marks keep the memory alive.
            let issue = || unsafe { driver.transfer(transfer, stream) };
            return match transfer.is_memset() {
                true => self.measured("memset", || WorkCounts { launches: 0, memsets: 1 }, issue),
                false => issue(),
            };
        };
        recording.push(Command::Transfer(transfer));
        Ok(())
    }

    /// Writes `count` copies of `pattern` at `to`, using only memsets and device-to-device copies.
    ///
    /// # Safety
    ///
    /// The range must lie in a resource that was passed to `begin`, or in the work's scratch memory.
    pub unsafe fn fill(&mut self, to: u64, pattern: &[u8], count: usize) -> Result<()> {
        let in_rows = self.driver().fills_rows();
        // SAFETY: every transfer stays within the range that the caller names.
        Transfer::fill(to, pattern, count, in_rows, |transfer| unsafe { self.transfer(transfer) })
    }

    /// Returns the address of a zeroed fault record for the current launch.
    pub fn fault_record(&mut self) -> Result<u64> {
        let (driver, record) = (self.driver(), self.record);
        if let Some(recording) = self.recorder() {
            return recording.next_record(driver);
        }
        let address = self.state.faults.table.address(record);
        if *self.state.faults.dirty(record) {
            // SAFETY: the record is free, so nothing else uses it.
            unsafe { self.transfer(Transfer::zeros(address, RECORD_BYTES))? };
            *self.state.faults.dirty(record) = false;
        }
        Ok(address)
    }

    /// Launches a kernel, and ends the current work. `checked` is the kernel's program if the launch took a
    /// fault record.
    ///
    /// # Safety
    ///
    /// The launch's words must match the function's parameters. With them, the kernel must touch only its
    /// scratch memory, its fault record, and the resources of `uses` with their declared access.
    #[inline(always)]
    pub unsafe fn launch(
        &mut self,
        name: &str,
        launch: &Launch<'_>,
        uses: &[Use<'_>],
        checked: Option<&Arc<Program>>,
    ) -> Result<()> {
        if checked.is_some() && self.lent_zeros {
            let mark = self.mark;
            self.scratch().note_may_panic(mark.tick);
        }
        if let Some(recording) = self.recorder() {
            recording.launch(launch, checked);
            return Ok(());
        }
        let (driver, stream) = (self.driver(), self.handle());
        // SAFETY: the caller guarantees the parameters, and `begin` has ordered the memory.
        let issue = || unsafe { driver.launch(launch, stream) };
        match (self.measured(name, || WorkCounts { launches: 1, memsets: 0 }, issue), checked) {
            (Ok(()), None) => self.end(uses),
            (outcome, _) => {
                let caught = simulator_finding(outcome)?;
                if caught.is_some() {
                    self.scratch().mark_dirty();
                }
                self.track_faults(uses.iter().copied(), checked.cloned().map(RecordWriter::Kernel), caught);
            }
        }
        Ok(())
    }

    /// Updates the fault state after a launch or a leg of a collective, and taints its outputs.
    ///
    /// If `checked` is set, the work may yet turn out to have failed, and it takes the next fault record.
    /// `caught` is a failure that is known already, which happens only on the simulator.
    pub(super) fn track_faults<'u>(
        &mut self,
        uses: impl Iterator<Item = Use<'u>> + Clone,
        checked: Option<RecordWriter>,
        caught: Option<Error>,
    ) {
        let State { faults, streams, .. } = &mut *self.state;
        let record = self.record;
        self.record += usize::from(checked.is_some());
        let mut taint = checked.map_or_else(Taint::default, |record_writer| {
            faults.assign_record(record, record_writer, self.mark)
        });
        if let Some(error) = caught {
            faults.note_caught(error, self.mark, &mut taint, streams);
        }
        faults.propagate(uses, taint);
    }
}

/// Separates a fault that the simulator found in a kernel (`Ok(Some(..))`) from a failure to launch (`Err`).
/// The fault is reported at the next wait, as a panic on a GPU would be.
pub(super) fn simulator_finding(outcome: Result<()>) -> Result<Option<Error>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Panic => Ok(Some(error)),
        outcome => outcome.map(|()| None),
    }
}

impl Queue<'_> {
    /// Provides scratch memory of the sizes `needs` for the current launch, and returns the two addresses.
    pub fn lend_scratch(&mut self, needs: ScratchPair) -> Result<ScratchPair> {
        let (plain, zeros) = (self.grow_scratch(0, needs.plain)?, self.grow_scratch(1, needs.zeros)?);
        if needs.zeros > 0 {
            if !matches!(self.scratch().zeros, Zeros::Certain) {
                // SAFETY: the region has that size, and only this stream or graph uses it.
                unsafe { self.transfer(Transfer::zeros(zeros.address, zeros.bytes as usize))? };
            }
            self.scratch().zeros = Zeros::Certain;
            self.lent_zeros = true;
        }
        Ok(ScratchPair { plain: plain.address, zeros: zeros.address })
    }

    /// Returns region `which` (0 for plain, 1 for zeros), reallocated if it has fewer than `needed` bytes.
    fn grow_scratch(&mut self, which: usize, needed: u64) -> Result<Region> {
        let (old, driver) = (self.scratch().regions[which], self.driver());
        if needed <= old.bytes {
            return Ok(old);
        }
        if needed > driver.properties().total_memory {
            refuse!(OutOfMemory, "a launch needs {needed} bytes of scratch memory, more than the device has");
        }
        if old.bytes > 0 && self.is_recording() {
            self.scratch().outgrown.push(old.address);
        } else if old.bytes > 0 {
            // This waits under the lock. That is rare, because a region grows by at least half each time.
            driver.drain(self.handle())?;
            // SAFETY: only this stream used the region, and the stream has been drained.
            unsafe { driver.release(Object::Memory(old.address))? };
        }
        self.scratch().regions[which] = Region::default();
        let bytes = needed.max(old.bytes + old.bytes / 2).next_multiple_of(4096);
        let address =
            driver.allocate(bytes as usize).map_err(|error| error.context("cannot lend scratch memory"))?;
        self.scratch().regions[which] = Region { address, bytes };
        if which == 1 {
            self.scratch().mark_dirty();
        }
        Ok(Region { address, bytes })
    }
}
