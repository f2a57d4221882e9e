//! Fault records in device memory. The table grows by pages, since queued launches hold the addresses of records.

use std::ops::Range;

use pitchstone_codegen::ir::FaultRecord;

use crate::Result;
use crate::driver::{Driver, Object, Transfer};

/// As many launches as a GPU's queue holds, so running out of records costs little.
pub(super) const PAGE_RECORDS: usize = 1024;
pub(super) const RECORD_BYTES: usize = size_of::<FaultRecord>();

/// The address of each page.
#[derive(Default)]
pub(super) struct Table(Vec<u64>);

/// The parts of a range of records that each lie in one page.
pub(super) fn by_page(records: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = records.start;
    std::iter::from_fn(move || {
        let end = (start + 1).next_multiple_of(PAGE_RECORDS).min(records.end);
        (start < end).then(|| std::mem::replace(&mut start, end)..end)
    })
}

impl Table {
    pub fn len(&self) -> usize {
        self.0.len() * PAGE_RECORDS
    }

    /// Makes room for `count` records. What new ones hold is unspecified.
    pub fn reserve(&mut self, driver: &dyn Driver, count: usize) -> Result<()> {
        while self.len() < count {
            self.0.push(driver.allocate(PAGE_RECORDS * RECORD_BYTES)?);
        }
        Ok(())
    }

    pub fn address(&self, record: usize) -> u64 {
        self.0[record / PAGE_RECORDS] + (record % PAGE_RECORDS * RECORD_BYTES) as u64
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.0.iter().copied().map(Object::Memory)
    }

    /// The fills that clear some records.
    pub fn zeros(&self, records: Range<usize>) -> impl Iterator<Item = Transfer> {
        by_page(records).map(|part| Transfer::zeros(self.address(part.start), part.len() * RECORD_BYTES))
    }

    /// The copies that bring its first `count` records to another table, from that one's record `first` on.
    pub fn copies(&self, count: usize, to: &Table, first: usize) -> impl Iterator<Item = Transfer> {
        let parts = by_page(0..count).flat_map(move |part| by_page(first + part.start..first + part.end));
        parts.map(move |part| Transfer::Copy {
            to: to.address(part.start),
            from: self.address(part.start - first),
            bytes: part.len() * RECORD_BYTES,
        })
    }
}
