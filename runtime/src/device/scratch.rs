//! Scratch memory: global memory that a kernel needs only while it runs.
//!
//! Launches on one stream never overlap, so each stream has one scratch area that all its launches reuse.
//! Each graph has its own.
//!
//! The area has two regions. The *plain* region holds arbitrary bytes. The *zeros* region is for
//! self-resetting buffers, such as counters, which a kernel expects to find zeroed and zeroes again before it
//! ends. That saves a memset before each launch. A kernel that panics may not reset them, so the region is
//! zeroed again unless the previous launch cannot panic or is known not to have.

use crate::driver::Object;

/// One number for each scratch region: the bytes that a launch needs, or the address at which they start.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScratchPair {
    /// For buffers that the launch fills, or writes before it reads.
    pub plain: u64,
    /// For buffers that the launch expects to be zeroed, and leaves zeroed unless it panics.
    pub zeros: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Region {
    pub address: u64,
    pub bytes: u64,
}

/// The scratch memory of one stream or graph.
#[derive(Default)]
pub(super) struct Scratch {
    /// The plain region, then the zeros region.
    pub regions: [Region; 2],
    pub zeros: Zeros,
    /// The addresses of regions that were replaced by larger ones, but that a graph's earlier steps still
    /// use.
    pub outgrown: Vec<u64>,
}

/// What is known about the contents of the zeros region.
#[derive(Clone, Copy, Default)]
pub(super) enum Zeros {
    #[default]
    Unknown,
    /// The region is zeroed, unless the launch at this tick panicked.
    Unless(u64),
    Certain,
}

impl Scratch {
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let regions = self.regions.iter().filter(|region| region.bytes > 0).map(|region| region.address);
        regions.chain(self.outgrown.iter().copied()).map(Object::Memory)
    }

    /// Notes that the launch at `tick` uses the zeros region, and may leave it dirty by panicking.
    pub fn note_may_panic(&mut self, tick: u64) {
        self.zeros = Zeros::Unless(tick);
    }

    /// Notes that the launch at `tick` did not panic.
    pub fn note_succeeded(&mut self, tick: u64) {
        if matches!(self.zeros, Zeros::Unless(last) if last == tick) {
            self.zeros = Zeros::Certain;
        }
    }

    /// Notes that the zeros region must be zeroed before its next use.
    pub fn mark_dirty(&mut self) {
        self.zeros = Zeros::Unknown;
    }
}
