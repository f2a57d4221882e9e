//! Which of an arena's vectors has each of its bytes, so that a replay never touches another's.
//!
//! A graph outlives the vectors that it was recorded with, and the arena gives their bytes to later ones. That is how
//! graphs share memory for their temporaries. But a replay must not write over a vector that lives now, and must not read
//! a dropped vector whose contents another has replaced. So each arena remembers the last *tenant* of each byte.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Access, Use};
use crate::Result;
use crate::error::refuse;

/// The vectors of one arena whose contents are still in its memory.
#[derive(Default)]
pub(crate) struct ArenaContents(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// No two overlap.
    by_start: BTreeMap<usize, Entry>,
    serials: u64,
}

struct Entry {
    end: usize,
    serial: u64,
    /// Whether the user still holds the vector.
    is_live: bool,
}

impl Entries {
    fn overlapping(&self, extent: &Range<usize>) -> impl Iterator<Item = (&usize, &Entry)> {
        self.by_start.range(..extent.end).rev().take_while(|(_, entry)| entry.end > extent.start)
    }

    /// Forgets the dropped vectors that overlap `extent`.
    fn evict(&mut self, extent: &Range<usize>) {
        let first = self.overlapping(extent).last().map_or(extent.end, |(&start, _)| start);
        self.by_start.extract_if(first..extent.end, |_, entry| !entry.is_live).for_each(drop);
    }
}

/// One vector's time in some bytes of an arena.
pub(crate) struct ArenaRange {
    contents: Arc<ArenaContents>,
    extent: Range<usize>,
    serial: u64,
    /// Set if the arena's own memory is a vector of another arena.
    outer: Option<Arc<ArenaRange>>,
}

impl ArenaRange {
    /// Starts the life of a vector. No live one may overlap it.
    pub fn begin(
        contents: &Arc<ArenaContents>,
        extent: Range<usize>,
        outer: Option<Arc<ArenaRange>>,
    ) -> Arc<ArenaRange> {
        let mut entries = contents.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.serials += 1;
        let serial = entries.serials;
        if !extent.is_empty() {
            entries.evict(&extent);
            entries.by_start.insert(extent.start, Entry { end: extent.end, serial, is_live: true });
        }
        Arc::new(ArenaRange { contents: contents.clone(), extent, serial, outer })
    }

    /// Notes that the user has dropped the vector.
    pub fn end(&self) {
        let mut entries = self.entries();
        let own = entries.by_start.get_mut(&self.extent.start).filter(|entry| entry.serial == self.serial);
        own.into_iter().for_each(|entry| entry.is_live = false);
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.contents.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether its contents are still there.
    fn is_intact(&self, entries: &Entries) -> bool {
        entries.by_start.get(&self.extent.start).is_some_and(|entry| entry.serial == self.serial)
    }

    fn name(&self, serial: u64) -> Name {
        (Arc::as_ptr(&self.contents).addr(), serial)
    }
}

/// An arena, and the serial number of one of its vectors.
type Name = (usize, u64);

/// What a graph does to vectors of arenas.
#[derive(Default)]
pub(super) struct ArenaUses {
    /// Those whose earlier contents it relies on.
    read: Vec<Arc<ArenaRange>>,
    /// In the order of their first writes.
    written: Vec<Arc<ArenaRange>>,
    /// Those that it overwrites before any other use. If one still lives, it is an output.
    replaced: HashSet<Name>,
}

impl ArenaUses {
    pub fn of<'a>(steps: impl Iterator<Item = impl Iterator<Item = Use<'a>>>) -> ArenaUses {
        let (mut arena_uses, mut seen, mut written) = (ArenaUses::default(), HashSet::new(), HashSet::new());
        for Use { resource, access } in steps.flatten() {
            let nested = std::iter::successors(resource.arena_range.as_ref(), |range| range.outer.as_ref());
            // If an inner vector's contents matter, so do those of the vectors that it lies in.
            let mut is_read = false;
            for (depth, range) in nested.take_while(|range| !range.extent.is_empty()).enumerate() {
                let name = range.name(range.serial);
                let is_first = seen.insert(name);
                is_read |= depth == 0 && is_first && access != Access::Overwrite;
                if is_read && !arena_uses.replaced.contains(&name) {
                    arena_uses.read.push(range.clone());
                } else if depth == 0 && is_first {
                    arena_uses.replaced.insert(name);
                }
                if access != Access::Read && written.insert(name) {
                    arena_uses.written.push(range.clone());
                }
            }
        }
        arena_uses
    }

    /// Refuses a replay that would touch another vector's contents, or else notes what it is about to replace. It must
    /// be called under the device's lock, so that a vector which begins later is also filled later.
    pub fn check_and_update(&self) -> Result<()> {
        self.check()?;
        for range in &self.written {
            let (mut entries, ArenaRange { extent, serial, .. }) = (range.entries(), &**range);
            let is_whole = range.is_intact(&entries) || self.replaced.contains(&range.name(*serial));
            entries.evict(extent);
            // Another graph may read what this one leaves in a dropped vector.
            if is_whole && entries.overlapping(extent).next().is_none() {
                entries
                    .by_start
                    .insert(extent.start, Entry { end: extent.end, serial: *serial, is_live: false });
            }
        }
        Ok(())
    }

    /// Fails if a replay would read replaced contents, or overwrite a live vector.
    fn check(&self) -> Result<()> {
        if self.read.iter().any(|range| !range.is_intact(&range.entries())) {
            refuse!(
                InUse,
                "the graph uses the contents of an arena's vector that was dropped, and another vector has had its \
                 memory since; keep it while the graph is in use, or take it inside `Cuda::record`"
            );
        }
        for range in &self.written {
            let entries = range.entries();
            let is_overwritten = |(_, other): (_, &Entry)| {
                other.is_live
                    && other.serial != range.serial
                    && !self.replaced.contains(&range.name(other.serial))
            };
            if entries.overlapping(&range.extent).any(is_overwritten) {
                refuse!(
                    InUse,
                    "the graph writes to an arena's vector that was dropped, and a vector that lives now has its memory; \
                     drop that one first"
                );
            }
        }
        Ok(())
    }
}
