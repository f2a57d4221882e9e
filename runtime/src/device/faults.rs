//! Which launch panicked, and which vectors hold what came of it.
//!
//! A launch that can panic borrows one record of a table in device memory, until the host has waited for it and
//! read the record. Meanwhile each resource has one bit for every record that its contents depend on. When a
//! record is read, its bit is cleared everywhere, and turns into poison if the launch did panic.
//!
//! A replay borrows the records of all its launches at once, so a large graph makes the table grow. A collective on
//! NCCL borrows records too, in which it receives the status of the other ranks.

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

/// A set of records, as bits. It allocates only for those past the table's first page.
#[derive(Clone, Default)]
pub(super) struct RecordSet(SmallVec<[u64; PAGE_RECORDS / 64]>);

impl RecordSet {
    fn words(&mut self, len: usize) -> &mut [u64] {
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        &mut self.0
    }

    pub fn insert(&mut self, record: usize) {
        self.words(record / 64 + 1)[record / 64] |= 1 << (record % 64);
    }

    /// Each page of the table that has some of the records, with their bits.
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

/// The launches behind a resource's contents that may have panicked, and the first that did.
#[derive(Clone, Default)]
pub(super) struct Taint {
    pub unread: RecordSet,
    poison: Option<Failure>,
}

impl Taint {
    pub fn poisoned(error: Error) -> Taint {
        Taint { poison: Some(Failure { sequence: 0, error }), ..Taint::default() }
    }

    pub fn poison(&self) -> Option<&Error> {
        self.poison.as_ref().map(|failure| &failure.error)
    }

    fn is_clean(&self) -> bool {
        self.poison.is_none() && self.unread.first().is_none()
    }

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

/// What wrote a record, and so tells what its contents mean.
#[derive(Clone)]
pub(super) enum RecordWriter {
    Kernel(Arc<Program>),
    Collective(Arc<StatusReader>),
}

/// A launch or a collective whose record has not been read yet.
struct Pending {
    record_writer: RecordWriter,
    /// For a collective, its number among its rank's calls.
    call_number: u64,
    mark: Mark,
    sequence: u64,
    /// Whether its stream was closed, so that the default stream reports it.
    is_stream_closed: bool,
}

#[derive(Default)]
struct Record {
    pending: Option<Pending>,
    /// Whether it still holds an old fault.
    dirty: bool,
    /// The `sequence` of the last collective that reads it on the device. Until that has ended it is not lent again.
    held_by: u64,
}

#[derive(Default)]
pub(super) struct Faults {
    pub table: Table,
    records: Vec<Record>,
    pending: usize,
    next: usize,
    sequence: u64,
    /// The `sequence` of the last collective that is known to have ended. Collectives end in order.
    ended_collective: u64,
    /// For each resource that is not clean, its place in `tainted`.
    positions: Vec<Option<u32>>,
    /// It has room for every resource, so that a launch never allocates.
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
    /// Makes room for `count` records. New ones are cleared on `stream`, which is waited for.
    pub fn reserve(&mut self, driver: &(dyn Driver + 'static), count: usize, stream: Handle) -> Result<()> {
        let old = self.records.len();
        self.table.reserve(driver, count)?;
        // SAFETY: no launch has been lent these records, and the stream is drained before one is.
        let zero = |transfer| unsafe { driver.transfer(transfer, stream) };
        let cleared = self.table.zeros(old..self.table.len()).try_for_each(zero);
        cleared.and(driver.drain(stream))?;
        self.records.resize_with(self.table.len(), Record::default);
        Ok(())
    }

    pub fn capacity(&self) -> usize {
        self.records.len()
    }

    pub fn add_resource(&mut self) {
        self.positions.push(None);
        self.tainted.reserve(self.positions.len() - self.tainted.len());
    }

    /// The first of `count` free records in a row, or else a stream to wait for.
    pub fn find_free(&self, count: usize) -> FreeRecords {
        // Only what needs them takes records past the first page, which would make taints allocate.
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

    /// Lends a free record to the launch at `mark`, and returns the doubt that this casts on its outputs.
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

    /// Keeps records as they are until the last collective that has a record has ended, since its rank reads them.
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

    /// The taints of some resources, as one.
    pub fn taint_of(&self, ids: impl Iterator<Item = u32>) -> Taint {
        let mut all = Taint::default();
        ids.filter_map(|id| self.taint(id)).for_each(|taint| all.add(taint));
        all
    }

    /// Notes that the launch at `mark` is known to have gone wrong.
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

    /// Passes `taint`, and that of all that a piece of work reads, on to all that it writes.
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

    pub fn clear(&mut self, id: u32) {
        if let Some(position) = self.positions[id as usize].take() {
            self.tainted.swap_remove(position as usize);
            if let Some((moved, _)) = self.tainted.get(position as usize) {
                self.positions[*moved as usize] = Some(position);
            }
        }
    }

    /// A stream with an unread record that the resource depends on.
    pub fn stream_to_wait_for(&self, id: u32) -> Option<StreamId> {
        Some(self.records[self.taint(id)?.unread.first()?].pending.as_ref()?.mark.stream)
    }

    pub fn poison(&self, id: u32) -> Option<Error> {
        self.taint(id)?.poison().cloned()
    }

    fn is_pending_before(&self, record: usize, mark: Mark) -> bool {
        self.records[record].pending.as_ref().is_some_and(|pending| mark.includes(pending.mark))
    }

    /// A range that holds the record of every launch up to `mark`.
    pub fn pending_before(&self, mark: Mark) -> Range<usize> {
        let searched = if self.pending == 0 { 0..0 } else { 0..self.records.len() };
        let mut found = searched.filter(|&record| self.is_pending_before(record, mark));
        found.next().map_or(0..0, |first| first..found.next_back().unwrap_or(first) + 1)
    }

    /// Takes in records that were read after `mark`. Those of other launches are passed over.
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

    pub fn note_stream_closed(&mut self, stream: StreamId) {
        let pending = self.records.iter_mut().filter_map(|record| record.pending.as_mut());
        pending.filter(|it| it.mark.stream == stream).for_each(|it| it.is_stream_closed = true);
    }
}

fn panic(program: &Program, record: FaultRecord) -> Error {
    let kernel = &program.kernel;
    let message = match kernel.fault(record) {
        Some(fault) => format!("kernel `{}` panicked at {}: {}", kernel.name, fault.at, fault.message),
        None => format!("kernel `{}` left a damaged fault record: {record:?}", kernel.name),
    };
    Error::new(ErrorKind::Panic, message)
}
