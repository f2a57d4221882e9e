//! Keeps graph replays from corrupting vectors that alias in an arena.
//!
//! A graph can outlive the arena vectors that it was recorded with, and the arena then gives their bytes to
//! other vectors. That is how graphs share memory for their temporaries. It allows two hazards, which are
//! checked before each replay:
//!
//! - The replay writes a dropped vector, and a live vector occupies those bytes.
//! - The replay reads a dropped vector, and another vector has replaced its contents.
//!
//! For example, a graph is recorded that writes `a`, at bytes 0..1024. The user drops `a`, and takes `b` at
//! the same bytes. Replaying the graph would overwrite `b`, so it is an error until `b` is dropped too.
//!
//! To detect both hazards, each arena remembers which vector's contents each byte holds.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Access, Use};
use crate::Result;
use crate::error::refuse;

/// The vectors of one arena, live or dropped, whose contents are still in its memory.
#[derive(Default)]
pub(crate) struct ArenaContents(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The vectors by their first byte. No two overlap.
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
    /// Returns the entries that overlap `extent`, from last to first.
    fn overlapping(&self, extent: &Range<usize>) -> impl Iterator<Item = (&usize, &Entry)> {
        self.by_start.range(..extent.end).rev().take_while(|(_, entry)| entry.end > extent.start)
    }

    /// Removes the entries of dropped vectors that overlap `extent`.
    fn evict(&mut self, extent: &Range<usize>) {
        let first = self.overlapping(extent).last().map_or(extent.end, |(&start, _)| start);
        self.by_start.extract_if(first..extent.end, |_, entry| !entry.is_live).for_each(drop);
    }
}

/// The bytes that one vector occupies in an arena, with a serial number that tells it from other vectors at
/// the same bytes.
pub(crate) struct ArenaRange {
    contents: Arc<ArenaContents>,
    extent: Range<usize>,
    serial: u64,
    /// The range of the arena's own memory, if that is a vector of another arena.
    outer: Option<Arc<ArenaRange>>,
}

impl ArenaRange {
    /// Registers a new vector at `extent`, which no live vector may overlap.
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

    /// Returns whether the arena's memory still holds this vector's contents.
    fn is_intact(&self, entries: &Entries) -> bool {
        entries.by_start.get(&self.extent.start).is_some_and(|entry| entry.serial == self.serial)
    }

    /// Returns a process-wide identifier for the vector `serial` of this range's arena.
    fn name(&self, serial: u64) -> Name {
        (Arc::as_ptr(&self.contents).addr(), serial)
    }
}

/// Identifies a vector by its arena's address and its serial number.
type Name = (usize, u64);

/// A summary of how a graph uses vectors of arenas.
#[derive(Default)]
pub(super) struct ArenaUses {
    /// The vectors whose contents from before the replay the graph depends on.
    read: Vec<Arc<ArenaRange>>,
    /// The vectors that the graph writes, in the order of their first writes.
    written: Vec<Arc<ArenaRange>>,
    /// The vectors that the graph overwrites in full before any other use. One that is still live is an
    /// output of the graph.
    replaced: HashSet<Name>,
}

impl ArenaUses {
    /// Summarises the uses of a graph's steps, in order.
    pub fn of<'a>(steps: impl Iterator<Item = impl Iterator<Item = Use<'a>>>) -> ArenaUses {
        let (mut arena_uses, mut seen, mut written) = (ArenaUses::default(), HashSet::new(), HashSet::new());
        for Use { resource, access } in steps.flatten() {
            let nested = std::iter::successors(resource.arena_range.as_ref(), |range| range.outer.as_ref());
            // If the graph reads a vector of a nested arena, it also reads the outer vectors that contain it.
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

    /// Fails if a replay would overwrite or misread another vector's contents. Otherwise updates the arenas
    /// with what the replay is about to write.
    ///
    /// Call this under the device's lock, so that a vector which is created after the check is also filled
    /// after the replay.
    pub fn check_and_update(&self) -> Result<()> {
        self.check()?;
        for range in &self.written {
            let (mut entries, ArenaRange { extent, serial, .. }) = (range.entries(), &**range);
            let is_whole = range.is_intact(&entries) || self.replaced.contains(&range.name(*serial));
            entries.evict(extent);
            // Register the dropped vector again, since another graph may read what this one leaves in it.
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
