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
pub(crate) struct Tenants(Mutex<Books>);

#[derive(Default)]
struct Books {
    /// No two overlap.
    by_start: BTreeMap<usize, Tenant>,
    serials: u64,
}

struct Tenant {
    end: usize,
    serial: u64,
    /// Whether the user still holds the vector.
    is_live: bool,
}

impl Books {
    fn overlapping(&self, extent: &Range<usize>) -> impl Iterator<Item = (&usize, &Tenant)> {
        self.by_start.range(..extent.end).rev().take_while(|(_, tenant)| tenant.end > extent.start)
    }

    /// Forgets the dropped vectors that overlap `extent`.
    fn evict(&mut self, extent: &Range<usize>) {
        let first = self.overlapping(extent).last().map_or(extent.end, |(&start, _)| start);
        self.by_start.extract_if(first..extent.end, |_, tenant| !tenant.is_live).for_each(drop);
    }
}

/// One vector's time in some bytes of an arena.
pub(crate) struct Tenancy {
    tenants: Arc<Tenants>,
    extent: Range<usize>,
    serial: u64,
    /// Set if the arena's own memory is a vector of another arena.
    outer: Option<Arc<Tenancy>>,
}

impl Tenancy {
    /// Starts the life of a vector. No live one may overlap it.
    pub fn begin(tenants: &Arc<Tenants>, extent: Range<usize>, outer: Option<Arc<Tenancy>>) -> Arc<Tenancy> {
        let mut books = tenants.0.lock().unwrap_or_else(PoisonError::into_inner);
        books.serials += 1;
        let serial = books.serials;
        if !extent.is_empty() {
            books.evict(&extent);
            books.by_start.insert(extent.start, Tenant { end: extent.end, serial, is_live: true });
        }
        Arc::new(Tenancy { tenants: tenants.clone(), extent, serial, outer })
    }

    /// Notes that the user has dropped the vector.
    pub fn end(&self) {
        let mut books = self.books();
        let own = books.by_start.get_mut(&self.extent.start).filter(|tenant| tenant.serial == self.serial);
        own.into_iter().for_each(|tenant| tenant.is_live = false);
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.tenants.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether its contents are still there.
    fn is_intact(&self, books: &Books) -> bool {
        books.by_start.get(&self.extent.start).is_some_and(|tenant| tenant.serial == self.serial)
    }

    fn name(&self, serial: u64) -> Name {
        (Arc::as_ptr(&self.tenants).addr(), serial)
    }
}

/// An arena, and the serial number of one of its vectors.
type Name = (usize, u64);

/// What a graph does to vectors of arenas.
#[derive(Default)]
pub(super) struct Lodgings {
    /// Those whose earlier contents it relies on.
    read: Vec<Arc<Tenancy>>,
    /// In the order of their first writes.
    written: Vec<Arc<Tenancy>>,
    /// Those that it overwrites before any other use. If one still lives, it is an output.
    replaced: HashSet<Name>,
}

impl Lodgings {
    pub fn of<'a>(steps: impl Iterator<Item = impl Iterator<Item = Use<'a>>>) -> Lodgings {
        let (mut lodgings, mut seen, mut written) = (Lodgings::default(), HashSet::new(), HashSet::new());
        for Use { resource, access } in steps.flatten() {
            let nested = std::iter::successors(resource.tenancy.as_ref(), |tenancy| tenancy.outer.as_ref());
            // If an inner vector's contents matter, so do those of the vectors that it lies in.
            let mut is_read = false;
            for (depth, tenancy) in nested.take_while(|tenancy| !tenancy.extent.is_empty()).enumerate() {
                let name = tenancy.name(tenancy.serial);
                let is_first = seen.insert(name);
                is_read |= depth == 0 && is_first && access != Access::Overwrite;
                if is_read && !lodgings.replaced.contains(&name) {
                    lodgings.read.push(tenancy.clone());
                } else if depth == 0 && is_first {
                    lodgings.replaced.insert(name);
                }
                if access != Access::Read && written.insert(name) {
                    lodgings.written.push(tenancy.clone());
                }
            }
        }
        lodgings
    }

    /// Refuses a replay that would touch another vector's contents, or else notes what it is about to replace. It must
    /// be called under the device's lock, so that a vector which begins later is also filled later.
    pub fn move_in(&self) -> Result<()> {
        if self.read.iter().any(|tenancy| !tenancy.is_intact(&tenancy.books())) {
            refuse!(
                InUse,
                "the graph uses the contents of an arena's vector that was dropped, and another vector has had its \
                 memory since; keep it while the graph is in use, or take it inside `Cuda::record`"
            );
        }
        for tenancy in &self.written {
            let books = tenancy.books();
            let is_harmed = |(_, other): (_, &Tenant)| {
                other.is_live
                    && other.serial != tenancy.serial
                    && !self.replaced.contains(&tenancy.name(other.serial))
            };
            if books.overlapping(&tenancy.extent).any(is_harmed) {
                refuse!(
                    InUse,
                    "the graph writes to an arena's vector that was dropped, and a vector that lives now has its memory; \
                     drop that one first"
                );
            }
        }
        for tenancy in &self.written {
            let (mut books, Tenancy { extent, serial, .. }) = (tenancy.books(), &**tenancy);
            let is_whole = tenancy.is_intact(&books) || self.replaced.contains(&tenancy.name(*serial));
            books.evict(extent);
            // Another graph may read what this one leaves in a dropped vector.
            if is_whole && books.overlapping(extent).next().is_none() {
                books
                    .by_start
                    .insert(extent.start, Tenant { end: extent.end, serial: *serial, is_live: false });
            }
        }
        Ok(())
    }
}
