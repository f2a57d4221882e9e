//! Memory that a stream or a graph lends to each of its launches in turn.

use crate::driver::Object;

/// Bytes of scratch memory, or the addresses at which they start.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScratchPair {
    /// Memory that the launch fills, or writes before it reads.
    pub plain: u64,
    /// Memory that the launch finds as zeros, and leaves so unless it panics.
    pub zeros: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Region {
    pub address: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// The loose block, then the block of zeros.
    pub regions: [Region; 2],
    pub zeros: Zeros,
    /// Blocks that a graph's earlier steps still name.
    pub outgrown: Vec<u64>,
}

/// Whether the block of zeros holds zeros.
#[derive(Clone, Copy, Default)]
pub(super) enum Zeros {
    #[default]
    Unknown,
    /// Unless the launch at this tick panicked.
    Unless(u64),
    Certain,
}

impl Scratch {
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let regions = self.regions.iter().filter(|region| region.bytes > 0).map(|region| region.address);
        regions.chain(self.outgrown.iter().copied()).map(Object::Memory)
    }

    /// Notes that the launch at `mark` may leave the zeros spoilt.
    pub fn note_may_panic(&mut self, tick: u64) {
        self.zeros = Zeros::Unless(tick);
    }

    /// Notes that the launch at `mark` did not panic.
    pub fn note_succeeded(&mut self, tick: u64) {
        if matches!(self.zeros, Zeros::Unless(last) if last == tick) {
            self.zeros = Zeros::Certain;
        }
    }

    pub fn mark_dirty(&mut self) {
        self.zeros = Zeros::Unknown;
    }
}
