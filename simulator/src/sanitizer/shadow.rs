//! The latest accesses to each part of a memory, from which races are found.
//!
//! A cell remembers its last plain write, its last strong write, and two reads of each strength. Of reads that
//! are not ordered with each other it keeps the two farthest apart, so a write that no barrier or warp sync puts
//! after them all races with one that was kept. Cells are as wide as the narrowest access to their chunk, and a
//! chunk has records only for the kinds of access that it has seen.

use super::order::{Stamp, Viewer};

const CHUNK: usize = 1024;

/// How an access takes part in races.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl Class {
    pub fn writes(self) -> bool {
        matches!(self, Class::Write | Class::StrongWrite)
    }

    pub fn action(self) -> &'static str {
        match self {
            Class::Read => "reads it",
            Class::Write => "writes it",
            Class::StrongRead => "reads it atomically",
            Class::StrongWrite => "writes it atomically",
        }
    }
}

/// The earlier side of a race.
pub struct Conflict {
    pub stamp: Stamp,
    pub class: Class,
    /// The first byte that both touch.
    pub offset: usize,
}

#[derive(Default)]
struct Chunk {
    /// The logarithm of its number of cells.
    fineness: u32,
    writes: Vec<Stamp>,
    strong_writes: Vec<Stamp>,
    reads: Vec<[Stamp; 2]>,
    /// Those since the last strong write.
    strong_reads: Vec<[Stamp; 2]>,
}

#[derive(Default)]
pub struct Shadow {
    chunks: Vec<Chunk>,
}

impl Shadow {
    /// Forgets every access, and covers this many bytes.
    pub fn reset(&mut self, bytes: usize) {
        self.chunks.resize_with(bytes.div_ceil(CHUNK), Chunk::default);
        for chunk in &mut self.chunks {
            chunk.fineness = 0;
            chunk.writes.clear();
            chunk.strong_writes.clear();
            chunk.reads.clear();
            chunk.strong_reads.clear();
        }
    }

    /// The last plain write to a byte.
    #[inline]
    pub fn writer(&self, offset: usize) -> Option<Stamp> {
        let chunk = self.chunks.get(offset / CHUNK)?;
        chunk
            .writes
            .get(((offset % CHUNK) << chunk.fineness) / CHUNK)
            .copied()
            .filter(|stamp| !stamp.is_none())
    }

    /// Checks and records an aligned access whose size is a power of two.
    #[inline(always)]
    pub fn access(&mut self, offset: usize, size: usize, class: Class, me: &Viewer) -> Result<(), Conflict> {
        let chunk = &mut self.chunks[offset / CHUNK];
        if size << chunk.fineness < CHUNK {
            chunk.refine((CHUNK / size).ilog2());
        }
        let shift = CHUNK.ilog2() - chunk.fineness;
        for i in 0..size >> shift {
            if let Err((stamp, class)) = chunk.access(((offset % CHUNK) >> shift) + i, class, me) {
                return Err(Conflict { stamp, class, offset: offset + (i << shift) });
            }
        }
        Ok(())
    }
}

impl Chunk {
    #[cold]
    fn refine(&mut self, fineness: u32) {
        fn split<T: Copy>(cells: &mut Vec<T>, parts: usize) {
            if !cells.is_empty() {
                *cells = cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, parts)).collect();
            }
        }
        let parts = 1 << (fineness - self.fineness);
        split(&mut self.writes, parts);
        split(&mut self.strong_writes, parts);
        split(&mut self.reads, parts);
        split(&mut self.strong_reads, parts);
        self.fineness = fineness;
    }

    #[inline(always)]
    fn access(&mut self, cell: usize, class: Class, me: &Viewer) -> Result<(), (Stamp, Class)> {
        let after = |stamp: Stamp, class: Class| if me.follows(stamp) { Ok(()) } else { Err((stamp, class)) };
        if let Some(&write) = self.writes.get(cell) {
            after(write, Class::Write)?;
        }
        if matches!(class, Class::Read | Class::Write)
            && let Some(&write) = self.strong_writes.get(cell)
            && !self.observed(cell, me)
        {
            after(write, Class::StrongWrite)?;
        }
        if class.writes()
            && let Some(&[a, b]) = self.reads.get(cell)
        {
            after(a, Class::Read).and(after(b, Class::Read))?;
        }
        if class == Class::Write
            && let Some(&[a, b]) = self.strong_reads.get(cell)
        {
            after(a, Class::StrongRead).and(after(b, Class::StrongRead))?;
        }
        let cells = 1 << self.fineness;
        match class {
            Class::Write => *record(&mut self.writes, cells, cell) = me.stamp,
            Class::Read => keep_read(record(&mut self.reads, cells, cell), me),
            Class::StrongRead => keep_read(record(&mut self.strong_reads, cells, cell), me),
            Class::StrongWrite => {
                *record(&mut self.strong_writes, cells, cell) = me.stamp;
                self.strong_reads.get_mut(cell).map(std::mem::take);
            }
        }
        Ok(())
    }

    /// Whether this thread may have seen the last strong write by a strong read, which PTX takes as order.
    #[inline]
    fn observed(&self, cell: usize, me: &Viewer) -> bool {
        self.strong_reads.get(cell).is_some_and(|&[a, b]| !b.is_none() || (!a.is_none() && me.follows(a)))
    }
}

#[inline(always)]
fn record<T: Copy + Default>(records: &mut Vec<T>, cells: usize, cell: usize) -> &mut T {
    if records.is_empty() {
        std::hint::cold_path();
        records.resize(cells, T::default());
    }
    &mut records[cell]
}

/// A read that this one follows needs no record: whatever follows this one follows it too.
#[inline(always)]
fn keep_read([a, b]: &mut [Stamp; 2], me: &Viewer) {
    match (me.follows(*a), me.follows(*b)) {
        (true, true) => (*a, *b) = (me.stamp, Stamp::default()),
        (true, false) => *a = me.stamp,
        (false, true) => *b = me.stamp,
        (false, false) if a.distance(me.stamp) > a.distance(*b) => *b = me.stamp,
        (false, false) => {}
    }
}
