//! Which threads have touched which memory since the last barrier, and what must stand between two such sets.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::{Active, Threads, gcd};
use crate::builder::Builder;
use crate::ir::{Access, AccessKind, BufferId, Level, Place, Role, Space, Stmt, Target, Value, WARP};

const WORD: u32 = 4;

/// Who has accessed a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Who {
    #[default]
    Nobody,
    Thread(u16),
    Warp(u16),
    /// Threads of this warp, before its last `__syncwarp`.
    Settled(u16),
    Many,
}

impl Who {
    fn warp(self) -> Option<u16> {
        match self {
            Who::Thread(thread) => Some(thread / WARP as u16),
            Who::Warp(warp) | Who::Settled(warp) => Some(warp),
            Who::Nobody | Who::Many => None,
        }
    }

    fn and(self, other: Who) -> Who {
        match (self, other, self.warp().filter(|&warp| Some(warp) == other.warp())) {
            _ if self == other => self,
            (Who::Nobody, only, _) | (only, Who::Nobody, _) => only,
            (Who::Settled(_), later, Some(_)) | (later, Who::Settled(_), Some(_)) => later,
            (.., Some(warp)) => Who::Warp(warp),
            (.., None) => Who::Many,
        }
    }

    /// The barrier that orders these threads' access before `later`'s. `Thread` stands for none.
    fn barrier_before(self, later: Who) -> Level {
        let one_warp = self.warp().is_some() && self.warp() == later.warp();
        match (self, later) {
            (Who::Nobody, _) | (_, Who::Nobody) => Level::Thread,
            (Who::Thread(_), _) if self == later => Level::Thread,
            (Who::Settled(_), _) if one_warp => Level::Thread,
            _ if one_warp => Level::Warp,
            _ => Level::Block,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    /// One word of shared memory.
    Shared(u32),
    /// In the area that starts here, and whose length only the launch knows, the elements whose indices have one
    /// residue by [`period`].
    Column(Value, u64),
    /// A whole buffer in global memory.
    Global(BufferId),
    /// A whole texture or surface, by the parameter that holds its object.
    Image(Value),
}

/// An access, the indices that it may have, and who owns each of their residues by a modulus.
type Sweep = ((BufferId, i32, AccessKind, u32), Range<u64>, u64, BTreeMap<u64, Who>);

/// A multiple of every stride by which a block's threads step through an array together.
fn period(b: &Builder) -> u64 {
    16 * u64::from(b.kernel.threads)
}

fn executing(active: &Active) -> impl Iterator<Item = usize> {
    (0..active.len()).filter(|&thread| active[thread])
}

#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// By [`AccessKind`].
    cells: FxHashMap<Cell, [Who; 3]>,
    /// The shared buffers among them.
    buffers: FxHashSet<BufferId>,
}

impl Footprint {
    /// What `stmts` touch. Global memory counts only if `global`.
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
            let all =
                || executing(active).fold(Who::Nobody, |who, thread| who.and(Who::Thread(thread as u16)));
            let is_written = |id: BufferId| {
                matches!(
                    b.kernel.buffer(id).space,
                    Space::Global(Role::Mutable(_) | Role::Scratch(_) | Role::Log)
                )
            };
            // An ordered access speaks for the accesses of its whole block or warp.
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

    /// Adds an access, if it is to shared memory. `swept` holds the patterns that have already been laid over a buffer.
    /// In an access that is `collective`, any lane may get the bytes that another names.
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
            true => Who::Warp(thread as u16 / WARP as u16),
            false => Who::Thread(thread as u16),
        };
        self.buffers.insert(place.buffer);
        if let Some(indices) = threads.values(b, place.index) {
            for thread in executing(active).filter(|&thread| indices[thread] < len.into()) {
                self.touch_shared(start(indices[thread]), access.bytes, access.kind, who(thread));
            }
            return;
        }
        let (columns, bounds) = (threads.columns(b, place.index), b.bounds(place.index));
        let mut owners = BTreeMap::<u64, Who>::new();
        for thread in executing(active) {
            let owner = owners.entry(columns.residues[thread]).or_default();
            *owner = owner.and(who(thread));
        }
        let range = bounds.low as u64..bounds.high.min(i128::from(len) - 1) as u64 + 1;
        let whole = (place.buffer, place.offset, access.kind, access.bytes);
        if swept.insert((whole, range.clone(), columns.modulus, owners.clone())) {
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

    /// Adds an access to the area at `start`, whose length is not known.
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
        let mut owners = BTreeMap::<u64, Who>::new();
        for thread in executing(active) {
            for lane in 0..u64::from(access.bytes / size) {
                let further = i64::from(place.offset / size as i32).rem_euclid(modulus as i64) as u64 + lane;
                let owner = owners.entry((residues[thread] % modulus + further) % modulus).or_default();
                *owner = owner.and(Who::Thread(thread as u16));
            }
        }
        for (residue, who) in owners {
            for column in (residue..period).step_by(modulus as usize) {
                self.touch(Cell::Column(start, column), access.kind, who);
            }
        }
    }

    fn touch(&mut self, cell: Cell, kind: AccessKind, who: Who) {
        let before = &mut self.cells.entry(cell).or_default()[kind as usize];
        *before = before.and(who);
    }

    fn touch_shared(&mut self, start: u32, bytes: u32, kind: AccessKind, who: Who) {
        (start / WORD..(start + bytes).div_ceil(WORD))
            .for_each(|word| self.touch(Cell::Shared(word), kind, who));
    }

    pub fn add(&mut self, other: &Footprint) {
        for (cell, theirs) in &other.cells {
            let mine = self.cells.entry(*cell).or_default();
            *mine = [0, 1, 2].map(|kind| mine[kind].and(theirs[kind]));
        }
        self.buffers.extend(&other.buffers);
    }

    /// The barrier that must stand between these accesses and `later` ones. `Thread` stands for none.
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

    /// Whether bytes are reused for another type. Even one thread needs a barrier then, or C++ may reorder.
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

    /// What is still unordered for other warps once every warp has synchronised itself.
    pub fn settle_warps(&mut self) {
        for who in self.cells.values_mut().flatten() {
            *who = who.warp().map_or(*who, Who::Settled);
        }
        self.buffers.clear();
    }

    pub fn forget_global(&mut self) {
        self.cells.retain(|cell, _| matches!(cell, Cell::Shared(_) | Cell::Column(..)));
    }
}
