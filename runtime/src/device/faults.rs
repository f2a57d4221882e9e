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

use super::collective::Receipt;
use super::order::Streams;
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

/// A launch that went wrong. Of several, the one with the least `sequence` is the cause.
#[derive(Clone)]
pub(super) struct Failure {
    pub sequence: u64,
    pub error: Error,
}

/// The launches behind a resource's contents that may have panicked, and the first that did.
#[derive(Clone, Default)]
pub(super) struct Taint {
    pub suspects: RecordSet,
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
        self.poison.is_none() && self.suspects.first().is_none()
    }

    fn poison_with(&mut self, failure: &Failure) {
        if self.poison.as_ref().is_none_or(|first| failure.sequence < first.sequence) {
            self.poison = Some(failure.clone());
        }
    }

    fn add(&mut self, other: &Taint) {
        self.suspects.add(&other.suspects);
        other.poison.iter().for_each(|failure| self.poison_with(failure));
    }
}

/// What wrote a record, and so tells what its contents mean.
#[derive(Clone)]
pub(super) enum Source {
    Kernel(Arc<Program>),
    Collective(Arc<Receipt>),
}

/// A launch or a collective whose record has not been read yet.
struct Pending {
    source: Source,
    /// For a collective, its number among its rank's calls.
    ticket: u64,
    mark: Mark,
    sequence: u64,
    /// Whether its stream was closed, so that the default stream reports it.
    disowned: bool,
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
    places: Vec<Option<u32>>,
    /// It has room for every resource, so that a launch never allocates.
    tainted: Vec<(u32, Taint)>,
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
        self.places.push(None);
        self.tainted.reserve(self.places.len() - self.tainted.len());
    }

    /// The first of `count` free records in a row, or else a stream to wait for.
    pub fn find_free(&self, count: usize) -> Result<usize, StreamId> {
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
        search(self.next).or_else(|| search(0)).ok_or_else(|| {
            let pending = self.records.iter().filter_map(|record| record.pending.as_ref());
            pending.min_by_key(|it| it.sequence).map_or(StreamId::DEFAULT, |oldest| oldest.mark.stream)
        })
    }

    pub fn dirty(&mut self, record: usize) -> &mut bool {
        &mut self.records[record].dirty
    }

    /// Lends a free record to the launch at `mark`, and returns the doubt that this casts on its outputs.
    pub fn watch(&mut self, record: usize, source: Source, mark: Mark) -> Taint {
        self.sequence += 1;
        let ticket = if let Source::Collective(receipt) = &source { receipt.ticket() } else { 0 };
        let pending = Pending { source, ticket, mark, sequence: self.sequence, disowned: false };
        self.records[record].pending = Some(pending);
        (self.pending, self.next) = (self.pending + 1, record + 1);
        let mut taint = Taint::default();
        taint.suspects.insert(record);
        taint
    }

    /// Keeps records as they are until the last collective that has a record has ended, since its rank reads them.
    pub fn hold(&mut self, held: &RecordSet) {
        if held.first().is_none() {
            return;
        }
        let pending = self.records.iter().filter_map(|record| record.pending.as_ref());
        let last =
            pending.filter(|it| matches!(it.source, Source::Collective(_))).map(|it| it.sequence).max();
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
    pub fn caught(&mut self, error: Error, mark: Mark, taint: &mut Taint, streams: &mut Streams) {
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
    pub fn spread<'a>(&mut self, uses: impl Iterator<Item = Use<'a>> + Clone, mut taint: Taint) {
        for read in uses.clone().filter(Use::reads) {
            self.taint(read.resource.id).into_iter().for_each(|other| taint.add(other));
        }
        for written in uses.filter(|it| it.access != Access::Read) {
            let id = written.resource.id;
            if written.access == Access::Overwrite {
                self.clear(id);
            }
            match self.places[id as usize] {
                Some(place) => self.tainted[place as usize].1.add(&taint),
                None if taint.is_clean() => {}
                None => {
                    self.places[id as usize] = Some(self.tainted.len() as u32);
                    self.tainted.push((id, taint.clone()));
                }
            }
        }
    }

    fn taint(&self, id: u32) -> Option<&Taint> {
        self.places[id as usize].map(|place| &self.tainted[place as usize].1)
    }

    pub fn clear(&mut self, id: u32) {
        if let Some(place) = self.places[id as usize].take() {
            self.tainted.swap_remove(place as usize);
            if let Some((moved, _)) = self.tainted.get(place as usize) {
                self.places[*moved as usize] = Some(place);
            }
        }
    }

    /// A stream with an unread record that the resource depends on.
    pub fn suspect(&self, id: u32) -> Option<StreamId> {
        Some(self.records[self.taint(id)?.suspects.first()?].pending.as_ref()?.mark.stream)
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
    pub fn settle(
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
            let error = match &pending.source {
                Source::Kernel(program) => record.dirty.then(|| panic(program, contents)),
                Source::Collective(receipt) => {
                    self.ended_collective = self.ended_collective.max(pending.sequence);
                    receipt.verdict(pending.ticket, contents)
                }
            };
            let failure = error.map(|error| Failure { sequence: pending.sequence, error });
            settled.insert(index);
            match failure {
                Some(failure) => {
                    let taints = self.tainted.iter_mut().filter(|(_, taint)| taint.suspects.contains(index));
                    taints.for_each(|(_, taint)| taint.poison_with(&failure));
                    streams.fail(if pending.disowned { Mark::default() } else { pending.mark }, failure)
                }
                None => streams[mark.stream].scratch.acquit(pending.mark),
            }
        }
        for place in (0..self.tainted.len()).rev() {
            self.tainted[place].1.suspects.remove(&settled);
            if self.tainted[place].1.is_clean() {
                self.clear(self.tainted[place].0);
            }
        }
    }

    pub fn disown(&mut self, stream: StreamId) {
        let pending = self.records.iter_mut().filter_map(|record| record.pending.as_mut());
        pending.filter(|it| it.mark.stream == stream).for_each(|it| it.disowned = true);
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
