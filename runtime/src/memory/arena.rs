//! Arenas: vectors that are declared first with their live ranges, and then bound to one allocation.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pitchstone_codegen::intervals::{Interval, Order, Placement, first_fit};
use pitchstone_dsl::Element;

use super::ALIGNMENT;
use super::span::{Memory, size_of_many};
use crate::device::{ArenaContents, ArenaRange};
use crate::error::refuse;
use crate::{CUDAVector, Result};

/// A plan for several vectors in one allocation. Vectors that are never live at the same time share memory.
///
/// Time is counted in steps of your choosing, such as the layers of a network.
#[derive(Debug)]
pub struct Arena {
    id: u64,
    /// The size and the live range of each declared vector.
    parts: Vec<Interval>,
    /// The bytes that the vectors would take if none shared memory.
    total: usize,
    /// Computed when first needed, and forgotten by each declaration.
    placement: OnceLock<Placement>,
}

/// Names one vector of an [`Arena`].
#[derive(Clone, Copy, Debug)]
pub struct Slot<T> {
    arena: u64,
    index: usize,
    len: usize,
    element: PhantomData<T>,
}

/// An [`Arena`] with its memory, from which the vectors are taken.
pub struct BoundArena {
    arena: Arena,
    shared: Arc<Shared>,
}

struct Shared {
    memory: Memory,
    live: Mutex<Live>,
    contents: Arc<ArenaContents>,
}

/// The slots whose vectors exist now, as `(step, slot)` pairs, sorted by their first step and by their end.
#[derive(Default)]
struct Live {
    starts: BTreeSet<(usize, usize)>,
    ends: BTreeSet<(usize, usize)>,
}

impl Live {
    /// Returns a slot that stops slot `index` from being taken: that slot itself if it is taken already, or a taken
    /// slot whose declared steps do not meet `steps`, and which may therefore use the same bytes.
    fn clash(&self, index: usize, steps: &Range<usize>) -> Option<usize> {
        let earlier = self.ends.first().filter(|(end, _)| *end <= steps.start);
        let later = self.starts.last().filter(|(start, _)| *start >= steps.end);
        self.starts.get(&(steps.start, index)).or(earlier).or(later).map(|&(_, other)| other)
    }
}

/// Marks a slot as taken until its vector is dropped. A graph may keep the memory for longer, but not the slot.
pub(super) struct Lease {
    shared: Arc<Shared>,
    index: usize,
    steps: Range<usize>,
    arena_range: Arc<ArenaRange>,
}

impl Shared {
    fn live(&self) -> MutexGuard<'_, Live> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.arena_range.end();
        let mut live = self.shared.live();
        live.starts.remove(&(self.steps.start, self.index));
        live.ends.remove(&(self.steps.end, self.index));
    }
}

impl Default for Arena {
    fn default() -> Arena {
        Arena::new()
    }
}

impl Arena {
    /// Returns a plan with no vectors.
    pub fn new() -> Arena {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arena {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            parts: Vec::new(),
            total: 0,
            placement: OnceLock::new(),
        }
    }

    /// Adds a vector of `len` elements that lives during `steps`.
    pub fn declare<T: Element>(&mut self, len: usize, steps: Range<usize>) -> Result<Slot<T>> {
        if steps.is_empty() {
            refuse!(InvalidInput, "a vector must live for at least one step, and {steps:?} has none");
        }
        let bytes = size_of_many::<T>(len)?.next_multiple_of(ALIGNMENT);
        // With this, no offset can overflow.
        self.total = size_of_many::<u8>(self.total.saturating_add(bytes))?;
        self.placement.take();
        self.parts.push(Interval { bytes: bytes as u64, live: steps });
        Ok(Slot { arena: self.id, index: self.parts.len() - 1, len, element: PhantomData })
    }

    fn placement(&self) -> &Placement {
        self.placement.get_or_init(|| first_fit(&self.parts, Order::LargestFirst))
    }

    /// Returns the bytes of memory that the arena needs.
    pub fn size(&self) -> usize {
        self.placement().size as usize
    }

    /// Returns the alignment that the arena's memory needs, which every [`CUDAVector`] has.
    pub fn align(&self) -> usize {
        ALIGNMENT
    }

    /// Binds the arena to `memory`, which may come from any pool and must have at least [`size`](Arena::size) bytes.
    pub fn bind(self, memory: CUDAVector<u8>) -> Result<BoundArena> {
        let (needed, given) = (self.size(), memory.len());
        if given < needed {
            refuse!(InvalidInput, "the arena needs {needed} bytes, and was given {given}; see `Arena::size`");
        }
        let shared =
            Arc::new(Shared { memory: memory.memory, live: Mutex::default(), contents: Arc::default() });
        Ok(BoundArena { arena: self, shared })
    }
}

impl BoundArena {
    /// Returns the vector of `slot`, filled with zeros. Once that is dropped, the slot can be taken again.
    ///
    /// Fails while another vector of the arena exists whose declared steps do not meet this one's.
    pub fn vector<T: Element>(&self, slot: Slot<T>) -> Result<CUDAVector<T>> {
        if slot.arena != self.arena.id {
            refuse!(InvalidInput, "this slot was declared in another arena");
        }
        let (Slot { index, len, .. }, parts) = (slot, &self.arena.parts);
        let mut live = self.shared.live();
        // The declared steps decide, so that a mistake shows whether or not the two happen to share memory.
        if let Some(other) = live.clash(index, &parts[index].live) {
            let (steps, others) = (&parts[index].live, &parts[other].live);
            refuse!(
                InUse,
                "cannot take the vector for steps {steps:?} while that for steps {others:?} lives; drop it first"
            );
        }
        live.starts.insert((parts[index].live.start, index));
        live.ends.insert((parts[index].live.end, index));
        drop(live);

        let (whole, offset, bytes) =
            (&self.shared.memory, self.arena.placement().offsets[index] as usize, len * T::__SIZE);
        let arena_range = ArenaRange::begin(
            &self.shared.contents,
            offset..offset + bytes,
            whole.resource.arena_range.clone(),
        );
        let (steps, offset) = (parts[index].live.clone(), offset as u64);
        let memory = Memory {
            _lease: Some(Lease {
                shared: self.shared.clone(),
                index,
                steps,
                arena_range: arena_range.clone(),
            }),
            resource: whole.resource.part(arena_range),
            address: whole.address + offset,
            host: whole.host.map(|host| host + offset),
            bytes,
            pool: whole.pool.clone(),
        };
        memory.span().initialise(&[0], memory.bytes)?;
        Ok(CUDAVector::over(memory, len))
    }
}

impl fmt::Debug for BoundArena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundArena").field("arena", &self.arena).finish_non_exhaustive()
    }
}
