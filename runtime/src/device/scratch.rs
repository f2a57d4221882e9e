//! Memory that a stream or a graph lends to each of its launches in turn.

use super::{Mark, Queue};
use crate::Result;
use crate::driver::{Object, Transfer};
use crate::error::refuse;

/// Bytes of scratch memory, or the addresses at which they start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Memory that the launch fills, or writes before it reads.
    pub loose: u64,
    /// Memory that the launch finds as zeros, and leaves so unless it panics.
    pub zeros: u64,
}

#[derive(Clone, Copy, Default)]
struct Block {
    address: u64,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// The loose block, then the block of zeros.
    blocks: [Block; 2],
    zeros: Zeros,
    /// Blocks that a graph's earlier steps still name.
    outgrown: Vec<u64>,
}

/// Whether the block of zeros holds zeros.
#[derive(Clone, Copy, Default)]
enum Zeros {
    #[default]
    Unknown,
    /// Unless the launch at this tick panicked.
    Unless(u64),
    Certain,
}

impl Scratch {
    pub fn objects(&self) -> impl Iterator<Item = Object> {
        let blocks = self.blocks.iter().filter(|block| block.bytes > 0).map(|block| block.address);
        blocks.chain(self.outgrown.iter().copied()).map(Object::Memory)
    }

    /// Notes that the launch at `mark` may leave the zeros spoilt.
    pub fn suspect(&mut self, mark: Mark) {
        self.zeros = Zeros::Unless(mark.tick);
    }

    /// Notes that the launch at `mark` did not panic.
    pub fn acquit(&mut self, mark: Mark) {
        if matches!(self.zeros, Zeros::Unless(tick) if tick == mark.tick) {
            self.zeros = Zeros::Certain;
        }
    }

    pub fn spoil(&mut self) {
        self.zeros = Zeros::Unknown;
    }
}

impl Queue<'_> {
    /// Lends scratch memory to the launch that has begun.
    pub fn lend_scratch(&mut self, needs: Needs) -> Result<Needs> {
        let (loose, zeros) = (self.grow_scratch(0, needs.loose)?, self.grow_scratch(1, needs.zeros)?);
        if needs.zeros > 0 {
            if !matches!(self.scratch().zeros, Zeros::Certain) {
                // SAFETY: the block is that long, and only this stream or graph uses it.
                unsafe { self.transfer(Transfer::zeros(zeros.address, zeros.bytes as usize))? };
            }
            self.scratch().zeros = Zeros::Certain;
            self.lent_zeros = true;
        }
        Ok(Needs { loose: loose.address, zeros: zeros.address })
    }

    fn grow_scratch(&mut self, which: usize, needed: u64) -> Result<Block> {
        let (old, driver) = (self.scratch().blocks[which], self.driver());
        if needed <= old.bytes {
            return Ok(old);
        }
        if needed > driver.properties().total_memory {
            refuse!(OutOfMemory, "a launch needs {needed} bytes of scratch memory, more than the device has");
        }
        if old.bytes > 0 && self.is_recording() {
            self.scratch().outgrown.push(old.address);
        } else if old.bytes > 0 {
            // This waits under the lock, but each block is half as large again as the last, so it is rare.
            driver.drain(self.handle())?;
            // SAFETY: only this stream used it.
            unsafe { driver.release(Object::Memory(old.address))? };
        }
        self.scratch().blocks[which] = Block::default();
        let bytes = needed.max(old.bytes + old.bytes / 2).next_multiple_of(4096);
        let address =
            driver.allocate(bytes as usize).map_err(|error| error.context("cannot lend scratch memory"))?;
        self.scratch().blocks[which] = Block { address, bytes };
        if which == 1 {
            self.scratch().spoil();
        }
        Ok(Block { address, bytes })
    }
}
