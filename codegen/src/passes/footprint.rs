//! Which threads have touched which memory since the last barrier, and what must stand between two such sets.

use rustc_hash::{FxHashMap, FxHashSet};

use super::threads::{Active, Threads};
use crate::build::Builder;
use crate::ir::{AtomicOp, BufferId, Level, Op, Ordering, Role, Space, Stmt, WARP};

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

/// Reads commute with reads, and additions whose result nobody sees with each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Read,
    Add,
    Write,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    /// One word of shared memory.
    Shared(u32),
    /// A whole buffer in global memory.
    Global(BufferId),
}

#[derive(Clone, Default)]
pub(super) struct Footprint {
    /// By [`Kind`].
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
        let mut anywhere = FxHashSet::default();
        threads.walk(b, stmts, active, &mut |threads, Stmt { op, .. }, active| {
            let executing = || (0..active.len()).filter(|&thread| active[thread]);
            let all = || executing().fold(Who::Nobody, |who, thread| who.and(Who::Thread(thread as u16)));
            // An ordered access speaks for the accesses of its whole block or warp.
            if matches!(*op, Op::Fence(ordering) | Op::Atomic { ordering, .. } if ordering != Ordering::Relaxed) {
                let pointers = b.kernel.params.iter().filter_map(|param| param.buffer());
                anywhere.extend(pointers.map(|id| (id, Kind::Write, all())));
            }
            let Some((place, _)) = op.access() else { return };
            let kind = match op {
                Op::Load { .. } | Op::Atomic { op: AtomicOp::Load, .. } => Kind::Read,
                Op::Atomic { old: None, op: AtomicOp::Add, .. } => Kind::Add,
                _ => Kind::Write,
            };
            let buffer = b.kernel.buffer(place.buffer);
            if let Space::Shared { offset, len } = buffer.space {
                footprint.buffers.insert(place.buffer);
                if let Some(indices) = threads.values(b, place.index) {
                    for thread in executing().filter(|&thread| indices[thread] < len.into()) {
                        let start = offset + indices[thread] as u32 * buffer.layout.size + place.offset;
                        footprint.touch_shared(start, op.access_bytes(), kind, Who::Thread(thread as u16));
                    }
                    return;
                }
            }
            anywhere.insert((place.buffer, kind, all()));
        });
        for (id, kind, who) in anywhere {
            let buffer = b.kernel.buffer(id);
            match buffer.space {
                Space::Shared { offset, len } => {
                    footprint.touch_shared(offset, len * buffer.layout.size, kind, who)
                }
                Space::Global(Role::Mutable(_) | Role::Scratch(_) | Role::Log) if global => {
                    footprint.touch(Cell::Global(id), kind, who)
                }
                _ => {}
            }
        }
        footprint
    }

    fn touch(&mut self, cell: Cell, kind: Kind, who: Who) {
        let before = &mut self.cells.entry(cell).or_default()[kind as usize];
        *before = before.and(who);
    }

    fn touch_shared(&mut self, start: u32, bytes: u32, kind: Kind, who: Who) {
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
                if first != second || first == Kind::Write as usize {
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
        self.cells.retain(|cell, _| matches!(cell, Cell::Shared(_)));
    }
}
