//! Shadow memory: the stamps of the latest accesses to each location, against which new accesses are checked.
//!
//! Memory is divided into *chunks* of 1 KiB, and each chunk into equal *cells*. A cell remembers its last
//! plain write, its last strong write, two plain reads and two strong reads. Among reads that are not ordered
//! with each other, it keeps the two whose threads are farthest apart. For example, after reads by threads 0,
//! 1 and 40 it keeps 0 and 40. A write that no barrier or warp sync orders after all the reads then races
//! with one that was kept.
//!
//! Three things keep the shadow small:
//!
//! - Cells are as wide as the narrowest access that their chunk has seen.
//! - A chunk has stamps only for the classes of access that it has seen.
//! - While only whole warps access a chunk, contiguously, one stamp stands for a *row* of 32 cells.

use super::order::{Accessor, Stamp};
use crate::lanes::LANES;

/// The bytes in a chunk.
const CHUNK: usize = 1024;

/// The kind of an access, for race detection. A *strong* access is atomic or volatile, and two of those never
/// race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessClass {
    Read,
    Write,
    StrongRead,
    StrongWrite,
}

impl AccessClass {
    pub fn writes(self) -> bool {
        matches!(self, AccessClass::Write | AccessClass::StrongWrite)
    }

    /// Returns the words for this access in a report.
    pub fn action(self) -> &'static str {
        match self {
            AccessClass::Read => "reads it",
            AccessClass::Write => "writes it",
            AccessClass::StrongRead => "reads it atomically",
            AccessClass::StrongWrite => "writes it atomically",
        }
    }
}

/// The earlier access of a race.
pub struct Conflict {
    pub stamp: Stamp,
    pub class: AccessClass,
    /// The offset of the first byte that both accesses touch.
    pub offset: usize,
}

/// One stamp for each cell of a chunk. It is empty until the first is set.
#[derive(Default)]
struct Stamps(Vec<Stamp>);

/// The shadow of [`CHUNK`] bytes.
#[derive(Default)]
struct Chunk {
    /// The base-2 logarithm of the number of cells.
    log_cells: u32,
    /// Whether there is a stamp for each cell. If not, `writes` and `reads[0]` hold lane 0's stamp for each
    /// row.
    by_cell: bool,
    writes: Stamps,
    strong_writes: Stamps,
    /// The plain reads. The second entry is used only for cells with readers that are not ordered with each
    /// other.
    reads: [Stamps; 2],
    /// The strong reads since the last strong write.
    strong_reads: [Stamps; 2],
}

/// The shadow of a block's shared memory, or of one page of global memory.
#[derive(Default)]
pub struct Shadow {
    chunks: Vec<Chunk>,
}

impl Shadow {
    /// Forgets every access, and resizes the shadow to cover `bytes`.
    pub fn reset(&mut self, bytes: usize) {
        self.chunks.resize_with(bytes.div_ceil(CHUNK), Chunk::default);
        // Cells keep their width, since the next block will make the same accesses as this one.
        for chunk in &mut self.chunks {
            chunk.records().for_each(|Stamps(cells)| cells.clear());
            chunk.by_cell = false;
        }
    }

    /// Returns the stamp of the last plain write to the byte at `offset`.
    #[inline]
    pub fn writer(&self, offset: usize) -> Option<Stamp> {
        let chunk = self.chunks.get(offset / CHUNK)?;
        let cell = ((offset % CHUNK) << chunk.log_cells) / CHUNK;
        if chunk.by_cell {
            chunk.writes.get(cell)
        } else {
            Some(chunk.writes.get(cell / LANES)?.in_lane(cell % LANES))
        }
    }

    /// Checks and records an aligned access whose size is a power of two.
    #[inline(always)]
    pub fn access(
        &mut self,
        offset: usize,
        size: usize,
        class: AccessClass,
        me: &Accessor,
    ) -> Result<(), Conflict> {
        let chunk = &mut self.chunks[offset / CHUNK];
        if !chunk.by_cell {
            chunk.spread_rows();
        }
        if size << chunk.log_cells < CHUNK {
            chunk.refine((CHUNK / size).ilog2());
        }
        let shift = CHUNK.ilog2() - chunk.log_cells;
        for i in 0..size >> shift {
            if let Err((stamp, class)) = chunk.access(((offset % CHUNK) >> shift) + i, class, me) {
                return Err(Conflict { stamp, class, offset: offset + (i << shift) });
            }
        }
        Ok(())
    }

    /// The fast path for a whole warp's plain access to an aligned row of adjacent cells. Returns whether it
    /// recorded the access.
    ///
    /// It applies if the chunk has seen only such accesses, of the same size, and a horizon orders them
    /// before this one. Otherwise each lane must be passed to [`Shadow::access`].
    #[inline(always)]
    pub fn access_row(&mut self, offset: usize, size: usize, writes: bool, warp: &Accessor) -> bool {
        let (chunk, bytes) = (&mut self.chunks[offset / CHUNK], LANES * size);
        if chunk.by_cell || offset & (bytes - 1) != 0 {
            return false;
        }
        let log_cells = CHUNK.ilog2() - size.ilog2();
        if chunk.writes.0.is_empty() && chunk.reads[0].0.is_empty() {
            chunk.log_cells = log_cells;
        }
        // Each lane meets the stamp of the lane with the same number, so lane 0's answer holds for all of
        // them.
        let row = (offset % CHUNK) >> bytes.ilog2();
        let follows = |stamps: &Stamps| stamps.get(row).is_none_or(|stamp| warp.follows_by_horizon(stamp));
        let fits = chunk.log_cells == log_cells && follows(&chunk.writes) && follows(&chunk.reads[0]);
        if fits {
            let own = if writes { &mut chunk.writes } else { &mut chunk.reads[0] };
            own.set(log_cells - LANES.ilog2(), row, warp.stamp);
        }
        fits
    }
}

impl Stamps {
    #[inline(always)]
    fn get(&self, cell: usize) -> Option<Stamp> {
        self.0.get(cell).copied().filter(|stamp| !stamp.is_none())
    }

    /// Returns the cell's stamp if it does not happen before the access by `me`.
    #[inline(always)]
    fn unordered(&self, cell: usize, me: &Accessor) -> Option<Stamp> {
        self.0.get(cell).copied().filter(|&stamp| !me.follows(stamp))
    }

    #[inline(always)]
    fn set(&mut self, log_cells: u32, cell: usize, stamp: Stamp) {
        if self.0.is_empty() {
            std::hint::cold_path();
            self.0.resize(1 << log_cells, Stamp::default());
        }
        self.0[cell] = stamp;
    }

    #[inline(always)]
    fn clear(&mut self, cell: usize) {
        self.0.get_mut(cell).map(std::mem::take);
    }
}

impl Chunk {
    fn records(&mut self) -> impl Iterator<Item = &mut Stamps> {
        [&mut self.writes, &mut self.strong_writes]
            .into_iter()
            .chain(&mut self.reads)
            .chain(&mut self.strong_reads)
    }

    /// Expands each row's stamp to one stamp for each cell.
    #[cold]
    fn spread_rows(&mut self) {
        for Stamps(cells) in self.records() {
            cells.resize(cells.len() * LANES, Stamp::default());
            for cell in (0..cells.len()).rev() {
                cells[cell] = cells[cell / LANES].in_lane(cell % LANES);
            }
        }
        self.by_cell = true;
    }

    /// Splits the cells until there are `2^log_cells` of them. Each new cell inherits the stamps of the old
    /// one.
    #[cold]
    fn refine(&mut self, log_cells: u32) {
        let finer = log_cells - self.log_cells;
        for Stamps(cells) in self.records().filter(|Stamps(cells)| !cells.is_empty()) {
            *cells = (0..1 << log_cells).map(|cell| cells[cell >> finer]).collect();
        }
        self.log_cells = log_cells;
    }

    /// Checks an access to one cell and records it. On a race, returns the earlier access's stamp and class.
    #[inline(always)]
    fn access(&mut self, cell: usize, class: AccessClass, me: &Accessor) -> Result<(), (Stamp, AccessClass)> {
        #[inline(always)]
        fn after(
            earlier: &Stamps,
            class: AccessClass,
            cell: usize,
            me: &Accessor,
        ) -> Result<(), (Stamp, AccessClass)> {
            earlier.unordered(cell, me).map_or(Ok(()), |stamp| Err((stamp, class)))
        }
        after(&self.writes, AccessClass::Write, cell, me)?;
        if matches!(class, AccessClass::Read | AccessClass::Write)
            && let Err(conflict) = after(&self.strong_writes, AccessClass::StrongWrite, cell, me)
            && !self.observed(cell, me)
        {
            return Err(conflict);
        }
        if class.writes() {
            after(&self.reads[0], AccessClass::Read, cell, me)?;
            after(&self.reads[1], AccessClass::Read, cell, me)?;
        }
        match class {
            AccessClass::Read => keep_read(&mut self.reads, self.log_cells, cell, me),
            AccessClass::StrongRead => keep_read(&mut self.strong_reads, self.log_cells, cell, me),
            AccessClass::Write => {
                after(&self.strong_reads[0], AccessClass::StrongRead, cell, me)?;
                after(&self.strong_reads[1], AccessClass::StrongRead, cell, me)?;
                self.writes.set(self.log_cells, cell, me.stamp);
            }
            AccessClass::StrongWrite => {
                self.strong_writes.set(self.log_cells, cell, me.stamp);
                self.strong_reads.iter_mut().for_each(|reads| reads.clear(cell));
            }
        }
        Ok(())
    }

    /// Returns whether this thread may have observed the last strong write through a strong read, which
    /// orders the two in PTX's memory model.
    fn observed(&self, cell: usize, me: &Accessor) -> bool {
        let [first, second] = &self.strong_reads;
        second.get(cell).is_some() || first.get(cell).is_some_and(|read| me.follows(read))
    }
}

/// Records a read in a cell's two slots. It replaces any read that happens before it, since a write ordered
/// after this read is ordered after that one too. Of three unordered reads, the two farthest apart are kept.
#[inline(always)]
fn keep_read([first, second]: &mut [Stamps; 2], log_cells: u32, cell: usize, me: &Accessor) {
    match (first.unordered(cell, me), second.unordered(cell, me)) {
        (None, None) => {
            first.set(log_cells, cell, me.stamp);
            second.clear(cell);
        }
        (None, Some(_)) => first.set(log_cells, cell, me.stamp),
        (Some(a), Some(b)) if a.distance(me.stamp) <= a.distance(b) => {}
        (Some(_), _) => second.set(log_cells, cell, me.stamp),
    }
}
