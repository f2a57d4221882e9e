//! Which launch panicked, and which vectors hold what came of it.
//!
//! A launch that can panic borrows one record of a table in device memory, until the host has waited for it and
//! read the record. Meanwhile each resource has one bit for every record that its contents depend on. When a
//! record is read, its bit is cleared everywhere, and turns into poison if the launch did panic.

use std::ops::Range;
use std::sync::Arc;

use pitchstone_codegen::Program;
use pitchstone_codegen::ir::FaultRecord;

use super::order::Streams;
use super::{Access, Mark, StreamId, Use};
use crate::{Error, ErrorKind};

/// As many launches as a GPU's queue holds, so running out of records costs little.
pub(super) const RECORDS: usize = 1024;
pub(super) const RECORD_BYTES: usize = size_of::<FaultRecord>();

/// A launch that went wrong. Of several, the one with the least `sequence` is the cause.
#[derive(Clone)]
pub(super) struct Failure {
    pub sequence: u64,
    pub error: Error,
}

/// What casts doubt on a resource's contents.
#[derive(Clone, Default)]
pub(super) struct Taint {
    suspects: [u64; RECORDS / 64],
    poison: Option<Failure>,
}

impl Taint {
    pub fn poisoned(error: Error) -> Taint {
        Taint { poison: Some(Failure { sequence: 0, error }), ..Taint::default() }
    }

    fn is_clean(&self) -> bool {
        self.poison.is_none() && self.suspects.iter().all(|&word| word == 0)
    }

    fn poison_with(&mut self, failure: &Failure) {
        if self.poison.as_ref().is_none_or(|first| failure.sequence < first.sequence) {
            self.poison = Some(failure.clone());
        }
    }

    fn add(&mut self, other: &Taint) {
        self.suspects.iter_mut().zip(other.suspects).for_each(|(word, more)| *word |= more);
        other.poison.iter().for_each(|failure| self.poison_with(failure));
    }

    /// Clears a record's bit, and returns whether it was set.
    fn acquit(&mut self, record: usize) -> bool {
        let (word, bit) = (&mut self.suspects[record / 64], 1 << (record % 64));
        std::mem::replace(word, *word & !bit) & bit != 0
    }
}

/// A launch whose record has not been read yet.
struct Pending {
    program: Arc<Program>,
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
}

pub(super) struct Faults {
    /// The address of the records.
    pub table: u64,
    records: Vec<Record>,
    pending: usize,
    next: usize,
    sequence: u64,
    /// For each resource that is not clean, its place in `tainted`.
    places: Vec<Option<u32>>,
    /// It has room for every resource, so that a launch never allocates.
    tainted: Vec<(u32, Taint)>,
}

impl Default for Faults {
    fn default() -> Faults {
        let records = std::iter::repeat_with(Record::default).take(RECORDS).collect();
        Faults {
            table: 0,
            records,
            pending: 0,
            next: 0,
            sequence: 0,
            places: Vec::new(),
            tainted: Vec::new(),
        }
    }
}

impl Faults {
    pub fn add_resource(&mut self) {
        self.places.push(None);
        self.tainted.reserve(self.places.len() - self.tainted.len());
    }

    /// The first of `count` free records in a row, or else a stream to wait for.
    pub fn find_free(&self, count: usize) -> Result<usize, StreamId> {
        let is_free = |first: &usize| {
            let run = self.records.get(*first..first + count);
            run.is_some_and(|run| run.iter().all(|record| record.pending.is_none()))
        };
        (self.next..RECORDS).chain(0..self.next).find(is_free).ok_or_else(|| {
            let pending = self.records.iter().filter_map(|record| record.pending.as_ref());
            pending.min_by_key(|it| it.sequence).map_or(StreamId::DEFAULT, |oldest| oldest.mark.stream)
        })
    }

    pub fn address(&self, record: usize) -> u64 {
        self.table + (record * RECORD_BYTES) as u64
    }

    pub fn dirty(&mut self, record: usize) -> &mut bool {
        &mut self.records[record].dirty
    }

    /// Lends a free record to the launch at `mark`, and returns the doubt that this casts on its outputs.
    pub fn watch(&mut self, record: usize, program: &Arc<Program>, mark: Mark) -> Taint {
        self.sequence += 1;
        let pending = Pending { program: program.clone(), mark, sequence: self.sequence, disowned: false };
        self.records[record].pending = Some(pending);
        (self.pending, self.next) = (self.pending + 1, record + 1);
        let mut taint = Taint::default();
        taint.suspects[record / 64] = 1 << (record % 64);
        taint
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
        for read in uses.clone().filter(|it| matches!(it.access, Access::Read | Access::Modify)) {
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
        let (index, word) = self.taint(id)?.suspects.iter().enumerate().find(|(_, word)| **word != 0)?;
        Some(self.records[index * 64 + word.trailing_zeros() as usize].pending.as_ref()?.mark.stream)
    }

    pub fn poison(&self, id: u32) -> Option<Error> {
        Some(self.taint(id)?.poison.as_ref()?.error.clone())
    }

    fn is_pending_before(&self, record: usize, mark: Mark) -> bool {
        self.records[record].pending.as_ref().is_some_and(|pending| mark.includes(pending.mark))
    }

    /// A range that holds the record of every launch up to `mark`.
    pub fn pending_before(&self, mark: Mark) -> Range<usize> {
        let searched = if self.pending == 0 { 0..0 } else { 0..RECORDS };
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
        for (index, contents) in read {
            let record = &mut self.records[index];
            let Some(pending) = record.pending.take_if(|pending| mark.includes(pending.mark)) else {
                continue;
            };
            self.pending -= 1;
            record.dirty = contents.site != 0;
            let failure = record
                .dirty
                .then(|| Failure { sequence: pending.sequence, error: panic(&pending, contents) });
            for (_, taint) in &mut self.tainted {
                if let (true, Some(failure)) = (taint.acquit(index), &failure) {
                    taint.poison_with(failure);
                }
            }
            match failure {
                Some(failure) => {
                    streams.fail(if pending.disowned { Mark::default() } else { pending.mark }, failure)
                }
                None => streams[mark.stream].scratch.acquit(pending.mark),
            }
        }
        for place in (0..self.tainted.len()).rev() {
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

fn panic(pending: &Pending, record: FaultRecord) -> Error {
    let kernel = &pending.program.kernel;
    let message = match kernel.fault(record) {
        Some(fault) => format!("kernel `{}` panicked at {}: {}", kernel.name, fault.at, fault.message),
        None => format!("kernel `{}` left a damaged fault record: {record:?}", kernel.name),
    };
    Error::new(ErrorKind::Panic, message)
}
