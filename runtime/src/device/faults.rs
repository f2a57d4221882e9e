//! Tracks which launches panicked, and which resources hold data derived from them.
//!
//! The [parent module](super) explains the model. A launch that can panic is assigned one record of the
//! [`Table`], and keeps it until the host has waited for the launch and read the record. Meanwhile, each
//! resource's [`Taint`] has a bit for every record that its contents depend on. Reading a record clears its
//! bit everywhere, and poisons the resources that had the bit if the launch did panic.
//!
//! A graph replay needs records for all of its launches at once, so a large graph makes the table grow. A
//! collective on NCCL takes records too, in which it receives the status of the other ranks.

use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::Program;
use pitchstone_codegen::ir::FaultRecord;
use smallvec::SmallVec;

use super::collective::StatusReader;
use super::order::{Failure, Streams};
use super::table::{PAGE_RECORDS, Table};
use super::{Access, Mark, StreamId, Use};
use crate::driver::{Driver, Handle};
use crate::{Error, ErrorKind, Result};

/// A bit set of record indices. It allocates only for records beyond the table's first page.
#[derive(Clone, Default)]
pub(super) struct RecordSet(SmallVec<[u64; PAGE_RECORDS / 64]>);

impl RecordSet {
    /// Returns the words of the set, grown to at least `len`.
    fn words(&mut self, len: usize) -> &mut [u64] {
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        &mut self.0
    }

    pub fn insert(&mut self, record: usize) {
        self.words(record / 64 + 1)[record / 64] |= 1 << (record % 64);
    }

    /// Returns the index and the bits of each page of the table that has a record in the set.
    pub fn pages(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.0.chunks(PAGE_RECORDS / 64).enumerate().filter(|(_, words)| words.iter().any(|&word| word != 0))
    }

    fn contains(&self, record: usize) -> bool {
        self.0.get(record / 64).is_some_and(|word| word >> (record % 64) & 1 == 1)
    }

    fn add(&mut self, other: &RecordSet) {
        self.words(other.0.len()).iter_mut().zip(&other.0).for_each(|(word, more)| *word |= more);
    }

    fn remove(&mut self, other: &RecordSet) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, gone)| *word &= !gone);
    }

    fn first(&self) -> Option<usize> {
        let (index, word) = self.0.iter().enumerate().find(|(_, word)| **word != 0)?;
        Some(index * 64 + word.trailing_zeros() as usize)
    }
}

/// The launches that contributed to a resource's contents and may have panicked (`unread`, by their fault
/// records), and the earliest that is known to have panicked (`poison`).
#[derive(Clone, Default)]
pub(super) struct Taint {
    pub unread: RecordSet,
    poison: Option<Failure>,
}

impl Taint {
    /// Returns a taint for data that is known to be invalid because of `error`.
    pub fn poisoned(error: Error) -> Taint {
        Taint { poison: Some(Failure { sequence: 0, error }), ..Taint::default() }
    }

    pub fn poison(&self) -> Option<&Error> {
        self.poison.as_ref().map(|failure| &failure.error)
    }

    fn is_clean(&self) -> bool {
        self.poison.is_none() && self.unread.first().is_none()
    }

    /// Sets the poison to `failure`, unless it holds an earlier failure, which is then the root cause.
    fn poison_with(&mut self, failure: &Failure) {
        if self.poison.as_ref().is_none_or(|first| failure.sequence < first.sequence) {
            self.poison = Some(failure.clone());
        }
    }

    fn add(&mut self, other: &Taint) {
        self.unread.add(&other.unread);
        other.poison.iter().for_each(|failure| self.poison_with(failure));
    }
}

/// The work that writes a fault record, which determines how to decode the record.
#[derive(Clone)]
pub(super) enum RecordWriter {
    Kernel(Arc<Program>),
    Collective(Arc<StatusReader>),
}

/// A launch or a collective whose record has not been read yet.
struct Pending {
    record_writer: RecordWriter,
    /// For a collective, its position among its rank's calls. Zero for a launch.
    call_number: u64,
    mark: Mark,
    sequence: u64,
    /// Whether its stream has been closed, in which case the default stream reports its fault.
    is_stream_closed: bool,
}

/// The host's view of one fault record.
#[derive(Default)]
struct Record {
    pending: Option<Pending>,
    /// Whether the record in device memory still holds an old fault, and must be zeroed before reuse.
    dirty: bool,
    /// The `sequence` of the last collective whose status kernel reads this record. The record is not reused
    /// until that collective has finished.
    held_by: u64,
}

/// The fault records of one device, and the taints of its resources.
#[derive(Default)]
pub(super) struct Faults {
    pub table: Table,
    records: Vec<Record>,
    pending: usize,
    next: usize,
    sequence: u64,
    /// The `sequence` of the last collective that is known to have finished. Collectives finish in order.
    ended_collective: u64,
    /// For each resource id, the resource's position in `tainted`, or `None` if it is clean.
    positions: Vec<Option<u32>>,
    /// The id and taint of each resource that is not clean. The capacity covers every resource, so that a
    /// launch never allocates.
    tainted: Vec<(u32, Taint)>,
}

/// The result of [`Faults::find_free`].
pub(super) enum FreeRecords {
    /// Enough consecutive records are free, starting at this one.
    StartAt(usize),
    /// Too few are free. Waiting for this stream frees the oldest record that is in use.
    WaitFor(StreamId),
}

impl Faults {
    /// Grows the table to at least `count` records. Zeroes the new ones on `stream`, and waits for that.
    pub fn reserve(&mut self, driver: &(dyn Driver + 'static), count: usize, stream: Handle) -> Result<()> {
        let old = self.records.len();
        self.table.reserve(driver, count)?;
        // SAFETY: no launch has been assigned these records, and the stream is drained before any is.
        let zero = |transfer| unsafe { driver.transfer(transfer, stream) };
        let cleared = self.table.zeros(old..self.table.len()).try_for_each(zero);
        cleared.and(driver.drain(stream))?;
        self.records.resize_with(self.table.len(), Record::default);
        Ok(())
    }

    pub fn capacity(&self) -> usize {
        self.records.len()
    }

    /// Extends the per-resource tables for one more resource id.
    pub fn add_resource(&mut self) {
        self.positions.push(None);
        self.tainted.reserve(self.positions.len() - self.tainted.len());
    }

    /// Looks for `count` consecutive free records, starting after the last one assigned.
    pub fn find_free(&self, count: usize) -> FreeRecords {
        // Records beyond the first page make taints allocate, so only work that needs more than a page takes
        // them.
        let end = if count <= PAGE_RECORDS { PAGE_RECORDS } else { self.records.len() };
        let search = |start: usize| {
            let mut run = 0;
            let is_last = |record: &usize| {
                let Record { pending, held_by, .. } = &self.records[*record];
                run = if pending.is_none() && *held_by <= self.ended_collective { run + 1 } else { 0 };
                run == count
            };
            Some((start..end).find(is_last)? + 1 - count)
        };
        search(self.next).or_else(|| search(0)).map(FreeRecords::StartAt).unwrap_or_else(|| {
            let pending = self.records.iter().filter_map(|record| record.pending.as_ref());
            let oldest = pending.min_by_key(|it| it.sequence);
            FreeRecords::WaitFor(oldest.map_or(StreamId::DEFAULT, |oldest| oldest.mark.stream))
        })
    }

    pub fn dirty(&mut self, record: usize) -> &mut bool {
        &mut self.records[record].dirty
    }

    /// Assigns a free record to the work at `mark`, and returns the taint that the work's outputs get from
    /// it.
    pub fn assign_record(&mut self, record: usize, record_writer: RecordWriter, mark: Mark) -> Taint {
        self.sequence += 1;
        let call_number =
            if let RecordWriter::Collective(reader) = &record_writer { reader.call_number() } else { 0 };
        let pending =
            Pending { record_writer, call_number, mark, sequence: self.sequence, is_stream_closed: false };
        self.records[record].pending = Some(pending);
        (self.pending, self.next) = (self.pending + 1, record + 1);
        let mut taint = Taint::default();
        taint.unread.insert(record);
        taint
    }

    /// Keeps the `held` records from reuse until the latest pending collective has finished, because its
    /// status kernel reads them on the device.
    pub fn hold(&mut self, held: &RecordSet) {
        if held.first().is_none() {
            return;
        }
        let pending = self.records.iter().filter_map(|record| record.pending.as_ref());
        let last = pending
            .filter(|it| matches!(it.record_writer, RecordWriter::Collective(_)))
            .map(|it| it.sequence)
            .max();
        for (_, record) in self.records.iter_mut().enumerate().filter(|(index, _)| held.contains(*index)) {
            record.held_by = last.unwrap_or(0);
        }
    }

    /// Returns the union of the taints of the resources `ids`.
    pub fn taint_of(&self, ids: impl Iterator<Item = u32>) -> Taint {
        let mut all = Taint::default();
        ids.filter_map(|id| self.taint(id)).for_each(|taint| all.add(taint));
        all
    }

    /// Notes that the work at `mark` is already known to have failed: poisons `taint`, and stores the error
    /// for the stream to report.
    pub fn note_caught(&mut self, error: Error, mark: Mark, taint: &mut Taint, streams: &mut Streams) {
        self.sequence += 1;
        let failure = Failure { sequence: self.sequence, error };
        taint.poison_with(&failure);
        streams.fail(mark, failure);
    }

    #[inline]
    pub fn all_clean(&self) -> bool {
        self.tainted.is_empty()
    }

    /// Adds `taint`, and the taints of every resource that a piece of work reads, to every resource that it
    /// writes. A resource that is overwritten in full loses its old taint first.
    pub fn propagate<'a>(&mut self, uses: impl Iterator<Item = Use<'a>> + Clone, mut taint: Taint) {
        for read in uses.clone().filter(Use::reads) {
            self.taint(read.resource.id).into_iter().for_each(|other| taint.add(other));
        }
        for written in uses.filter(|it| it.access != Access::Read) {
            let id = written.resource.id;
            if written.access == Access::Overwrite {
                self.clear(id);
            }
            match self.positions[id as usize] {
                Some(position) => self.tainted[position as usize].1.add(&taint),
                None if taint.is_clean() => {}
                None => {
                    self.positions[id as usize] = Some(self.tainted.len() as u32);
                    self.tainted.push((id, taint.clone()));
                }
            }
        }
    }

    fn taint(&self, id: u32) -> Option<&Taint> {
        self.positions[id as usize].map(|position| &self.tainted[position as usize].1)
    }

    /// Makes a resource clean.
    pub fn clear(&mut self, id: u32) {
        if let Some(position) = self.positions[id as usize].take() {
            self.tainted.swap_remove(position as usize);
            if let Some((moved, _)) = self.tainted.get(position as usize) {
                self.positions[*moved as usize] = Some(position);
            }
        }
    }

    /// Returns a stream that has an unread record in the resource's taint, or `None` if all its records have
    /// been read.
    pub fn stream_to_wait_for(&self, id: u32) -> Option<StreamId> {
        Some(self.records[self.taint(id)?.unread.first()?].pending.as_ref()?.mark.stream)
    }

    /// Returns the error that the resource is poisoned with, as far as the records read so far show.
    pub fn poison(&self, id: u32) -> Option<Error> {
        self.taint(id)?.poison().cloned()
    }

    fn is_pending_before(&self, record: usize, mark: Mark) -> bool {
        self.records[record].pending.as_ref().is_some_and(|pending| mark.includes(pending.mark))
    }

    /// Returns a range that covers the unread record of every launch up to `mark`. It may cover other records
    /// too.
    pub fn pending_before(&self, mark: Mark) -> Range<usize> {
        let searched = if self.pending == 0 { 0..0 } else { 0..self.records.len() };
        let mut found = searched.filter(|&record| self.is_pending_before(record, mark));
        found.next().map_or(0..0, |first| first..found.next_back().unwrap_or(first) + 1)
    }

    /// Processes records that were downloaded after `mark`: frees each, and turns a panic into poison and
    /// into an error for its stream. Records of work that `mark` does not include are skipped.
    pub fn resolve(
        &mut self,
        mark: Mark,
        read: impl Iterator<Item = (usize, FaultRecord)>,
        streams: &mut Streams,
    ) {
        let mut settled = RecordSet::default();
        for (index, contents) in read {
            let record = &mut self.records[index];
            let Some(pending) = record.pending.take_if(|pending| mark.includes(pending.mark)) else {
                continue;
            };
            self.pending -= 1;
            record.dirty = contents.site != 0;
            let error = match &pending.record_writer {
                RecordWriter::Kernel(program) => record.dirty.then(|| panic(program, contents)),
                RecordWriter::Collective(reader) => {
                    self.ended_collective = self.ended_collective.max(pending.sequence);
                    reader.error_in(pending.call_number, contents)
                }
            };
            let failure = error.map(|error| Failure { sequence: pending.sequence, error });
            settled.insert(index);
            match failure {
                Some(failure) => {
                    let taints = self.tainted.iter_mut().filter(|(_, taint)| taint.unread.contains(index));
                    taints.for_each(|(_, taint)| taint.poison_with(&failure));
                    streams
                        .fail(if pending.is_stream_closed { Mark::default() } else { pending.mark }, failure)
                }
                None => streams[mark.stream].scratch.note_succeeded(pending.mark.tick),
            }
        }
        for position in (0..self.tainted.len()).rev() {
            self.tainted[position].1.unread.remove(&settled);
            if self.tainted[position].1.is_clean() {
                self.clear(self.tainted[position].0);
            }
        }
    }

    /// Redirects the pending faults of a closed stream to the default stream.
    pub fn note_stream_closed(&mut self, stream: StreamId) {
        let pending = self.records.iter_mut().filter_map(|record| record.pending.as_mut());
        pending.filter(|it| it.mark.stream == stream).for_each(|it| it.is_stream_closed = true);
    }
}

/// Converts a kernel's fault record to the error that the user sees.
fn panic(program: &Program, record: FaultRecord) -> Error {
    let kernel = &program.kernel;
    let message = match kernel.fault(record) {
        Some(fault) => format!("kernel `{}` panicked at {}: {}", kernel.name, fault.at, fault.message),
        None => format!("kernel `{}` left a damaged fault record: {record:?}", kernel.name),
    };
    Error::new(ErrorKind::Panic, message)
}
