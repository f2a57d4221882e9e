//! A caching allocator with size classes, for memory that the driver cannot pool.
//!
//! A freed block keeps the marks of its uses, and its next owner inherits them. Reuse is thus ordered as in
//! the driver's stream-ordered pools, and neither allocating nor freeing has to wait.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use memmap2::MmapMut;

use super::HostTopology;
use crate::device::{Device, Marks};
use crate::driver::Object;
use crate::error::refuse;
use crate::{Advice, ErrorKind, Location, PoolStats, Result};

/// The smallest page of any host.
const PAGE: usize = 4096;

/// The kind of memory that a heap allocates.
pub(super) enum BlockSource {
    Device,
    /// Managed memory, with this preferred location.
    Managed(Option<Location>),
    /// Pinned host pages, optionally from this NUMA node.
    Host(Option<(u32, HostTopology)>),
}

/// One allocation from the driver or the operating system.
pub(super) struct Block {
    /// The device address.
    pub address: u64,
    bytes: usize,
    pages: Option<MmapMut>,
    /// Whether the block is newly allocated, and not reused from the cache.
    pub is_fresh: bool,
}

impl Block {
    /// Returns the host address, if the block consists of host pages that we mapped.
    pub fn host(&mut self) -> Option<u64> {
        self.pages.as_mut().map(|pages| pages.as_mut_ptr().expose_provenance() as u64)
    }

    /// Waits for the block's uses, and returns it to the system.
    fn release(mut self, device: &Device, marks: &Marks) {
        let object = self.host().map_or(Object::Memory(self.address), Object::Registration);
        // SAFETY: we own the block, and `marks` are those of its last owner, which inherited all earlier
        // ones.
        if !unsafe { device.release_after(marks, [object]) } {
            // The device may still write to the pages, so leak them.
            std::mem::forget(self.pages);
        }
    }
}

pub(super) struct Heap {
    source: BlockSource,
    state: Mutex<HeapState>,
    /// Whether a user has given advice on any block. If so, the advice is reset whenever a block is reused.
    pub advised: AtomicBool,
    /// The reason why some pages are not on the requested NUMA node.
    pub refusal: OnceLock<String>,
}

#[derive(Default)]
struct HeapState {
    /// The cached blocks by size class, each with the marks of its last owner.
    free: BTreeMap<usize, Vec<(Block, Marks)>>,
    stats: PoolStats,
    threshold: u64,
}

/// Rounds `bytes` up to its size class, so that similar sizes share blocks. Classes are at most an eighth
/// apart, and are multiples of `least`.
fn size_class(bytes: usize, least: usize) -> usize {
    bytes.next_multiple_of((1 << bytes.ilog2().saturating_sub(3)).max(least))
}

impl Heap {
    pub fn new(source: BlockSource) -> Heap {
        let (state, advised, refusal) = Default::default();
        Heap { source, state, advised, refusal }
    }

    fn state(&self) -> MutexGuard<'_, HeapState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stats(&self) -> PoolStats {
        self.state().stats
    }

    pub fn set_threshold(&self, bytes: u64) {
        self.state().threshold = bytes;
    }

    /// Returns a block of at least `bytes`, and the marks of the work that may still be using it. `bytes`
    /// must be from 1 to `isize::MAX`.
    pub fn allocate(&self, device: &Device, bytes: usize) -> Result<(Block, Marks)> {
        device.driver.bind()?;
        let bytes = size_class(bytes, if matches!(self.source, BlockSource::Host(_)) { PAGE } else { 256 });
        let cached = self.state().free.get_mut(&bytes).and_then(Vec::pop);
        let (block, marks) = match cached {
            Some(cached) => cached,
            None => match self.fresh(device, bytes) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && self.trim(device, 0) => {
                    (self.fresh(device, bytes)?, Marks::default())
                }
                block => (block?, Marks::default()),
            },
        };
        {
            let stats = &mut self.state().stats;
            stats.reserved += if block.is_fresh { bytes as u64 } else { 0 };
            stats.used += bytes as u64;
            stats.raise_peaks();
        }
        match self.advise(device, &block) {
            Ok(()) => Ok((block, marks)),
            Err(error) => {
                self.state().stats.used -= bytes as u64;
                self.release(device, block, &marks);
                Err(error)
            }
        }
    }

    /// Sets a managed block's advice to the pool's preferred location, and removes any other advice.
    fn advise(&self, device: &Device, block: &Block) -> Result<()> {
        let advise = |advice| device.driver.advise(block.address, block.bytes, advice);
        match self.source {
            BlockSource::Managed(Some(location)) if block.is_fresh => {
                advise(Advice::PreferredLocation(location))
            }
            BlockSource::Managed(location) if !block.is_fresh && self.advised.load(Ordering::Relaxed) => {
                advise(Advice::UnsetReadMostly)?;
                advise(location.map_or(Advice::UnsetPreferredLocation, Advice::PreferredLocation))
            }
            _ => Ok(()),
        }
    }

    /// Allocates a new block from the driver or the operating system.
    fn fresh(&self, device: &Device, bytes: usize) -> Result<Block> {
        let driver = &*device.driver;
        let block = |address, pages| Block { address, bytes, pages, is_fresh: true };
        let node = match &self.source {
            BlockSource::Device => return Ok(block(driver.allocate(bytes)?, None)),
            BlockSource::Managed(_) => return Ok(block(driver.allocate_managed(bytes)?, None)),
            BlockSource::Host(node) => node,
        };
        let mut pages = match MmapMut::map_anon(bytes) {
            Ok(pages) => pages,
            Err(error) => refuse!(OutOfMemory, "the host has no room: {error}"),
        };
        let host = pages.as_mut_ptr().expose_provenance();
        if let Some((node, topology)) = node
            && let Err(error) = topology.bind(host, bytes, *node)
        {
            self.refusal.get_or_init(|| format!("the system refused to place pages on node {node}: {error}"));
        }
        // Linux picks a page's node at the first write, so touch every page.
        pages.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0);
        // SAFETY: the pages are unmapped only after they are unregistered, and no work uses them yet.
        let address = unsafe {
            driver.register(host as u64, bytes)?;
            driver.or_discard(driver.device_address(host as u64), Object::Registration(host as u64))?
        };
        Ok(block(address, Some(pages)))
    }

    /// Puts a block in the cache. If that would exceed the release threshold, waits for the block's uses and
    /// releases it instead.
    pub fn free(&self, device: &Device, block: Block, marks: Marks) {
        let mut state = self.state();
        state.stats.used -= block.bytes as u64;
        if state.stats.reserved - state.stats.used <= state.threshold {
            state.free.entry(block.bytes).or_default().push((Block { is_fresh: false, ..block }, marks));
        } else {
            drop(state);
            self.release(device, block, &marks);
        }
    }

    fn release(&self, device: &Device, block: Block, marks: &Marks) {
        self.state().stats.reserved -= block.bytes as u64;
        block.release(device, marks);
    }

    /// Releases cached blocks, largest first, as long as `keep` bytes stay reserved. Returns whether it
    /// released any.
    pub fn trim(&self, device: &Device, keep: u64) -> bool {
        let take = || {
            let HeapState { free, stats, .. } = &mut *self.state();
            let spare = usize::try_from(stats.reserved.saturating_sub(keep)).unwrap_or(usize::MAX);
            free.range_mut(..=spare).rev().find_map(|(_, blocks)| blocks.pop())
        };
        std::iter::from_fn(take).map(|(block, marks)| self.release(device, block, &marks)).count() > 0
    }
}
