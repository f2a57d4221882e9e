//! The table of fault records in device memory.
//!
//! The table grows by adding pages and never moves, because queued launches hold the addresses of their
//! records.

use std::ops::Range;

use pitchstone_codegen::ir::FaultRecord;

use crate::Result;
use crate::driver::{Driver, Object, Transfer};

/// The records in one page. This is about as many launches as a GPU's queue holds, so waiting for a free
/// record costs little.
pub(super) const PAGE_RECORDS: usize = 1024;
pub(super) const RECORD_BYTES: usize = size_of::<FaultRecord>();

/// A table of fault records, as the device address of each page.
#[derive(Default)]
pub(super) struct Table(Vec<u64>);

/// Splits a range of records at page boundaries.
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

    /// Grows the table to at least `count` records. The contents of new records are unspecified.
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

    /// Returns the memsets that zero `records`.
    pub fn zeros(&self, records: Range<usize>) -> impl Iterator<Item = Transfer> {
        by_page(records).map(|part| Transfer::zeros(self.address(part.start), part.len() * RECORD_BYTES))
    }

    /// Returns the transfers that copy this table's first `count` records into the table `to`, starting at
    /// its record `first`.
    pub fn copies(&self, count: usize, to: &Table, first: usize) -> impl Iterator<Item = Transfer> {
        let parts = by_page(0..count).flat_map(move |part| by_page(first + part.start..first + part.end));
        parts.map(move |part| Transfer::Copy {
            to: to.address(part.start),
            from: self.address(part.start - first),
            bytes: part.len() * RECORD_BYTES,
        })
    }
}
