//! Vectors that are declared first, and bound to memory later.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pitchstone_dsl::Element;

use super::ALIGNMENT;
use super::span::{Memory, size_of_many};
use crate::error::refuse;
use crate::{CUDAVector, Result};

/// A plan for several vectors in one allocation, in which those that never live together share memory.
///
/// Time is counted in steps of your choosing, such as the layers of a network.
#[derive(Debug)]
pub struct Arena {
    id: u64,
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    /// Rounded up to the alignment.
    bytes: usize,
    steps: Range<usize>,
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
    offsets: Vec<usize>,
    shared: Arc<Shared>,
}

struct Shared {
    memory: Memory,
    /// The slots that are taken.
    live: Mutex<Vec<usize>>,
}

/// Keeps a slot taken while its vector lives. A graph may keep the memory for longer, but not the slot.
pub(super) struct Lease {
    shared: Arc<Shared>,
    index: usize,
}

impl Shared {
    fn live(&self) -> MutexGuard<'_, Vec<usize>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shared.live().retain(|&index| index != self.index);
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Default for Arena {
    fn default() -> Arena {
        Arena::new()
    }
}

impl Arena {
    /// A plan with no vectors.
    pub fn new() -> Arena {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arena { id: NEXT.fetch_add(1, Ordering::Relaxed), parts: Vec::new() }
    }

    /// Adds a vector of `len` elements that lives during `steps`.
    pub fn declare<T: Element>(&mut self, len: usize, steps: Range<usize>) -> Result<Slot<T>> {
        if steps.is_empty() {
            refuse!(InvalidInput, "a vector must live for at least one step, and {steps:?} has none");
        }
        let bytes = size_of_many::<T>(len)?.next_multiple_of(ALIGNMENT);
        // With this, no offset can overflow.
        size_of_many::<u8>(self.parts.iter().fold(bytes, |sum, part| sum.saturating_add(part.bytes)))?;
        self.parts.push(Part { bytes, steps });
        Ok(Slot { arena: self.id, index: self.parts.len() - 1, len, element: PhantomData })
    }

    /// Places the largest first, each in the lowest gap that those living beside it leave.
    fn offsets(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.parts.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(self.parts[index].bytes));
        let mut offsets = vec![0; self.parts.len()];
        for (placed, &index) in order.iter().enumerate() {
            let Part { bytes, steps } = &self.parts[index];
            let beside = order[..placed].iter().filter(|&&other| overlap(steps, &self.parts[other].steps));
            let mut taken: Vec<_> = beside.map(|&other| self.extent(&offsets, other)).collect();
            taken.sort_by_key(|range| range.start);
            let fit = |at: usize, range: &Range<usize>| {
                if at + bytes <= range.start { at } else { at.max(range.end) }
            };
            offsets[index] = taken.iter().fold(0, fit);
        }
        offsets
    }

    fn extent(&self, offsets: &[usize], index: usize) -> Range<usize> {
        offsets[index]..offsets[index] + self.parts[index].bytes
    }

    /// The bytes that it needs.
    pub fn size(&self) -> usize {
        let offsets = self.offsets();
        (0..offsets.len()).map(|index| self.extent(&offsets, index).end).max().unwrap_or(0)
    }

    /// The alignment that it needs, which every [`CUDAVector`] has.
    pub fn align(&self) -> usize {
        ALIGNMENT
    }

    /// Gives it memory, from any pool, of at least [`size`](Arena::size) bytes.
    pub fn bind(self, memory: CUDAVector<u8>) -> Result<BoundArena> {
        let (needed, given) = (self.size(), memory.len());
        if given < needed {
            refuse!(InvalidInput, "the arena needs {needed} bytes, and was given {given}; see `Arena::size`");
        }
        let shared = Arc::new(Shared { memory: memory.memory, live: Mutex::default() });
        Ok(BoundArena { offsets: self.offsets(), arena: self, shared })
    }
}

impl BoundArena {
    /// Starts the life of a vector, as zeros. Dropping it ends that life, and the slot can then be taken again.
    ///
    /// It is an error while a vector lives that was declared never to live beside this one.
    pub fn vector<T: Element>(&self, slot: Slot<T>) -> Result<CUDAVector<T>> {
        if slot.arena != self.arena.id {
            refuse!(InvalidInput, "this slot was declared in another arena");
        }
        let (Slot { index, len, .. }, parts) = (slot, &self.arena.parts);
        let mut live = self.shared.live();
        // The declared steps decide, so that a mistake shows whether or not the two happen to share memory.
        if let Some(&other) =
            live.iter().find(|&&other| other == index || !overlap(&parts[index].steps, &parts[other].steps))
        {
            let (steps, others) = (&parts[index].steps, &parts[other].steps);
            refuse!(
                InUse,
                "cannot take the vector for steps {steps:?} while that for steps {others:?} lives; drop it first"
            );
        }
        live.push(index);
        drop(live);

        let (whole, offset) = (&self.shared.memory, self.offsets[index] as u64);
        let memory = Memory {
            _lease: Some(Lease { shared: self.shared.clone(), index }),
            resource: whole.resource.part(),
            address: whole.address + offset,
            host: whole.host.map(|host| host + offset),
            bytes: len * size_of::<T>(),
            pool: whole.pool.clone(),
        };
        memory.span().initialise(&[0], memory.bytes)?;
        Ok(CUDAVector::over(memory, len))
    }
}

impl fmt::Debug for BoundArena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoundArena")
            .field("arena", &self.arena)
            .field("offsets", &self.offsets)
            .finish_non_exhaustive()
    }
}
