//! Dependence analysis between threads: finds which barrier, if any, must separate two pieces of code.
//!
//! A [`Footprint`] is a set of accesses. It divides memory into *cells*, and records for each cell which
//! threads read it, add to it and write it. [`Footprint::barrier_before`] compares an earlier footprint with
//! a later one, cell by cell. Two accesses conflict unless both are reads or both are atomic additions. A
//! conflict needs no barrier if one thread makes both accesses, `__syncwarp` if one warp does, and otherwise
//! `__syncthreads`.
//!
//! In a block of 64 threads, where `%t` is the thread's index:
//!
//! ```text
//! store %x to @row[%t]          word w is written by thread w
//!
//! %y: u32 = load @row[%t]       word w is read by thread w: no barrier after the store
//!
//! %1: u64 = xor %t, 1
//! %y: u32 = load @row[%1]       word w is read by thread w ^ 1, of the same warp: a warp barrier
//!
//! %2: u64 = sub 63, %t
//! %y: u32 = load @row[%2]       word w is read by thread 63 - w, of the other warp: a block barrier
//! ```
//!
//! # Soundness
//!
//! A footprint over-approximates, which can only add barriers:
//!
//! - An index that depends on the thread alone is [evaluated](super::threads) for each thread, which is
//!   exact.
//! - An index that also depends on a loop or on data is known modulo some number. Each thread is taken to
//!   access every element in the index's interval that has its residue. At worst the modulus is 1, and every
//!   thread accesses them all.
//! - A thread counts as executing an access unless an enclosing condition or the guard is known to be false
//!   for it.
//! - Shared memory is tracked by address and not by buffer, so buffers that `allocate` overlaid conflict with
//!   each other.
//! - A whole global buffer or surface is one cell. Inputs are never written and outputs never read, so
//!   neither is tracked.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::{Active, Threads, gcd};
use crate::builder::Builder;
use crate::ir::{Access, AccessKind, BufferId, Level, Place, Role, Space, Stmt, Target, Value, WARP};

/// The bytes in one cell of shared memory.
const WORD: u32 = 4;

/// The set of threads that have accessed a cell, rounded up to one thread, one warp or the block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Accessors {
    #[default]
    Nobody,
    Thread(u16),
    /// Any threads of this warp.
    Warp(u16),
    /// Threads of this warp, before the warp's last `__syncwarp`. Later accesses by that warp are ordered
    /// after these, but those of other warps are not.
    SyncedWarp(u16),
    /// Threads of more than one warp.
    Many,
}

impl Accessors {
    /// Returns the warp that holds all of these threads, if there is exactly one.
    fn warp(self) -> Option<u16> {
        match self {
            Accessors::Thread(thread) => Some(thread / WARP as u16),
            Accessors::Warp(warp) | Accessors::SyncedWarp(warp) => Some(warp),
            Accessors::Nobody | Accessors::Many => None,
        }
    }

    /// Returns the union of two sets.
    fn and(self, other: Accessors) -> Accessors {
        match (self, other, self.warp().filter(|&warp| Some(warp) == other.warp())) {
            _ if self == other => self,
            (Accessors::Nobody, only, _) | (only, Accessors::Nobody, _) => only,
            (Accessors::SyncedWarp(_), later, Some(_)) | (later, Accessors::SyncedWarp(_), Some(_)) => later,
            (.., Some(warp)) => Accessors::Warp(warp),
            (.., None) => Accessors::Many,
        }
    }

    /// Returns the barrier that orders an access by these threads before a conflicting access by `later`.
    /// `Level::Thread` means that none is needed.
    fn barrier_before(self, later: Accessors) -> Level {
        let one_warp = self.warp().is_some() && self.warp() == later.warp();
        match (self, later) {
            (Accessors::Nobody, _) | (_, Accessors::Nobody) => Level::Thread,
            (Accessors::Thread(_), _) if self == later => Level::Thread,
            (Accessors::SyncedWarp(_), _) if one_warp => Level::Thread,
            _ if one_warp => Level::Warp,
            _ => Level::Block,
        }
    }
}

/// The unit of memory by which conflicts are found.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    /// One word of shared memory, by its number.
    Shared(u32),
    /// In the shared area that starts at this offset and is sized at launch, all the elements whose index has
    /// this residue modulo [`period`].
    Column(Value, u64),
    /// A whole buffer in global memory.
    Global(BufferId),
    /// A whole texture or surface, by the parameter that holds its object.
    Image(Value),
}

/// An access whose index is known only by its interval and its residues. Marking its cells takes a sweep over
/// the buffer, so each distinct one is marked only once.
#[derive(PartialEq, Eq, Hash)]
struct Sweep {
    buffer: BufferId,
    offset: i32,
    kind: AccessKind,
    bytes: u32,
    /// The indices that the access may have.
    range: Range<u64>,
    modulus: u64,
    /// The threads whose index has each residue.
    owners: BTreeMap<u64, Accessors>,
}

/// Returns the modulus by which an area of unknown length is divided into cells. It is a multiple of every
/// stride by which a block's threads step through an array together.
fn period(b: &Builder) -> u64 {
    16 * u64::from(b.kernel.threads)
}

fn executing(active: &Active) -> impl Iterator<Item = usize> {
    (0..active.len()).filter(|&thread| active[thread])
}

/// The memory that some code accesses, and the threads that access each part.
#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// The threads that access each cell, indexed by [`AccessKind`].
    cells: FxHashMap<Cell, [Accessors; 3]>,
    /// The shared buffers that are accessed.
    buffers: FxHashSet<BufferId>,
}

impl Footprint {
    /// Computes the footprint of `stmts` when the threads in `active` run them. Global memory and surfaces
    /// are included only if `global`.
    pub fn of(
        b: &Builder,
        threads: &mut Threads,
        stmts: &[Stmt],
        active: &Active,
        global: bool,
    ) -> Footprint {
        let mut footprint = Footprint::default();
        let mut swept = FxHashSet::default();
        threads.walk(b, stmts, active, &mut |threads, Stmt { op, .. }, active| {
            let effects = op.effects();
            let all = || {
                executing(active)
                    .fold(Accessors::Nobody, |who, thread| who.and(Accessors::Thread(thread as u16)))
            };
            let is_written = |id: BufferId| {
                matches!(
                    b.kernel.buffer(id).space,
                    Space::Global(Role::Mutable(_) | Role::Scratch(_) | Role::Log)
                )
            };
            // A fence or an ordered atomic publishes or acquires on behalf of its whole block or warp.
            // Treating it as a write to every writable buffer puts a barrier between it and the other
            // threads' accesses.
            if global && effects.orders && effects.team.is_none() {
                for id in
                    b.kernel.params.iter().filter_map(|param| param.buffer()).filter(|&id| is_written(id))
                {
                    footprint.touch(Cell::Global(id), AccessKind::Write, all());
                }
            }
            for access in effects.accesses {
                match access.target {
                    Target::Memory(place) if is_written(place.buffer) && global => {
                        footprint.touch(Cell::Global(place.buffer), access.kind, all())
                    }
                    Target::Image(object) if global => {
                        footprint.touch(Cell::Image(object), access.kind, all())
                    }
                    Target::Memory(place)
                        if let Space::SizedAtLaunch { start } = b.kernel.buffer(place.buffer).space =>
                    {
                        footprint.columns(b, threads, start, (place, access), active)
                    }
                    Target::Memory(place) => footprint.shared(
                        b,
                        threads,
                        (place, access, effects.team.is_some()),
                        active,
                        &mut swept,
                    ),
                    // A thread's variables are its own, and the fault record is only ever claimed atomically.
                    Target::Image(_) | Target::Fresh(_) | Target::Variable(_) | Target::FaultRecord => {}
                }
            }
        });
        footprint
    }

    /// Adds an access if it is to a `Shared` buffer, and ignores it otherwise.
    ///
    /// `swept` holds the sweeps that have been marked already. A `collective` access, such as `ldmatrix`,
    /// counts as made by the whole warp, since a lane receives bytes that other lanes address.
    fn shared(
        &mut self,
        b: &Builder,
        threads: &mut Threads,
        (place, access, collective): (Place, Access, bool),
        active: &Active,
        swept: &mut FxHashSet<Sweep>,
    ) {
        let buffer = b.kernel.buffer(place.buffer);
        let Space::Shared { offset, len } = buffer.space else { return };
        let start =
            |index: u64| (offset + index as u32 * buffer.layout.size).wrapping_add_signed(place.offset);
        let who = |thread: usize| match collective {
            true => Accessors::Warp(thread as u16 / WARP as u16),
            false => Accessors::Thread(thread as u16),
        };
        self.buffers.insert(place.buffer);
        if let Some(indices) = threads.values(b, place.index) {
            for thread in executing(active).filter(|&thread| indices[thread] < len.into()) {
                self.touch_shared(start(indices[thread]), access.bytes, access.kind, who(thread));
            }
            return;
        }
        let (columns, bounds) = (threads.columns(b, place.index), b.bounds(place.index));
        let mut owners = BTreeMap::<u64, Accessors>::new();
        for thread in executing(active) {
            let owner = owners.entry(columns.residues[thread]).or_default();
            *owner = owner.and(who(thread));
        }
        let range = bounds.low as u64..bounds.high.min(i128::from(len) - 1) as u64 + 1;
        let sweep = Sweep {
            buffer: place.buffer,
            offset: place.offset,
            kind: access.kind,
            bytes: access.bytes,
            range: range.clone(),
            modulus: columns.modulus,
            owners: owners.clone(),
        };
        if swept.insert(sweep) {
            for (residue, who) in owners {
                let skipped = (residue + columns.modulus - range.start % columns.modulus) % columns.modulus;
                for index in
                    (range.start.saturating_add(skipped)..range.end).step_by(columns.modulus as usize)
                {
                    self.touch_shared(start(index), access.bytes, access.kind, who);
                }
            }
        }
    }

    /// Adds an access to the shared area at `start`, which is sized at launch.
    fn columns(
        &mut self,
        b: &Builder,
        threads: &mut Threads,
        start: Value,
        (place, access): (Place, Access),
        active: &Active,
    ) {
        let (period, size) = (period(b), b.kernel.buffer(place.buffer).layout.size);
        let (residues, modulus) = match threads.values(b, place.index) {
            Some(indices) => (indices.to_vec(), period),
            None => {
                let columns = threads.columns(b, place.index);
                (columns.residues, gcd(columns.modulus.into(), period.into()) as u64)
            }
        };
        let mut owners = BTreeMap::<u64, Accessors>::new();
        for thread in executing(active) {
            for lane in 0..u64::from(access.bytes / size) {
                let further = i64::from(place.offset / size as i32).rem_euclid(modulus as i64) as u64 + lane;
                let owner = owners.entry((residues[thread] % modulus + further) % modulus).or_default();
                *owner = owner.and(Accessors::Thread(thread as u16));
            }
        }
        for (residue, who) in owners {
            for column in (residue..period).step_by(modulus as usize) {
                self.touch(Cell::Column(start, column), access.kind, who);
            }
        }
    }

    fn touch(&mut self, cell: Cell, kind: AccessKind, who: Accessors) {
        let before = &mut self.cells.entry(cell).or_default()[kind as usize];
        *before = before.and(who);
    }

    fn touch_shared(&mut self, start: u32, bytes: u32, kind: AccessKind, who: Accessors) {
        (start / WORD..(start + bytes).div_ceil(WORD))
            .for_each(|word| self.touch(Cell::Shared(word), kind, who));
    }

    /// Adds all the accesses of `other`.
    pub fn add(&mut self, other: &Footprint) {
        for (cell, theirs) in &other.cells {
            let mine = self.cells.entry(*cell).or_default();
            *mine = [0, 1, 2].map(|kind| mine[kind].and(theirs[kind]));
        }
        self.buffers.extend(&other.buffers);
    }

    /// Returns the narrowest barrier that orders these accesses before the conflicting ones in `later`.
    /// `Level::Thread` means that none is needed.
    pub fn barrier_before(&self, b: &Builder, later: &Footprint) -> Level {
        let mut needed = if self.changes_type(b, later) { Level::Warp } else { Level::Thread };
        for (before, after) in
            later.cells.iter().filter_map(|(cell, after)| Some((self.cells.get(cell)?, after)))
        {
            for (first, second) in (0..3).flat_map(|first| (0..3).map(move |second| (first, second))) {
                if first != second || first == AccessKind::Write as usize {
                    needed = needed.max(before[first].barrier_before(after[second]));
                }
            }
            if needed == Level::Block {
                break;
            }
        }
        needed
    }

    /// Returns whether `later` reuses some of these bytes of shared memory for another type. Even a single
    /// thread needs a barrier then, since C++'s strict aliasing lets nvcc reorder the two accesses.
    fn changes_type(&self, b: &Builder, later: &Footprint) -> bool {
        let extent = |&id: &BufferId| match b.kernel.buffer(id) {
            crate::ir::Buffer { space: Space::Shared { offset, len }, layout, .. } => {
                Some((*offset, offset + len * layout.size, layout))
            }
            _ => None,
        };
        self.buffers.iter().filter_map(extent).any(|old| {
            later
                .buffers
                .iter()
                .filter_map(extent)
                .any(|new| old.0 < new.1 && new.0 < old.1 && old.2 != new.2)
        })
    }

    /// Applies a `__syncwarp` in every warp. The accesses stay in the footprint, since they are still
    /// unordered with those of other warps.
    pub fn sync_warps(&mut self) {
        for who in self.cells.values_mut().flatten() {
            *who = who.warp().map_or(*who, Accessors::SyncedWarp);
        }
        self.buffers.clear();
    }

    /// Removes the accesses to global memory and to surfaces.
    pub fn forget_global(&mut self) {
        self.cells.retain(|cell, _| matches!(cell, Cell::Shared(_) | Cell::Column(..)));
    }
}
