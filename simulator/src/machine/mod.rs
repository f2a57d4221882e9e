//! The interpreter, which runs a [`Program`] one warp at a time and issues each instruction to 32 lanes at
//! once.
//!
//! A [`Machine`] holds the state of one launch. The scheduler ([`schedule`]) picks a warp of a resident block
//! and gives it a time slice. An [`Executor`] then issues that warp's instructions ([`execute`]), with its
//! lanes diverging and reconverging as [`warp`] describes. Most other modules here add the methods for one
//! kind of instruction to `Executor`.
//!
//! Memory is sequentially consistent, and control passes between warps only at instruction boundaries. So a
//! launch is a pure function of its inputs and its seed. Bugs that only a weaker memory model would expose
//! are found by the sanitizer, as data races.

mod access;
mod barrier;
mod collective;
mod copies;
mod count;
mod execute;
mod global;
mod livelock;
mod matrix;
mod print;
mod report;
mod schedule;
mod tensor_core;
mod texel;
mod warp;

pub use access::Request;
pub use copies::CopyConflict;
use global::Global;
pub use global::Page;
use warp::Warp;

use crate::memory::{DeviceState, POISON};
use crate::program::{Preset, Program, Space};
use crate::sanitizer::{BlockOrder, Releases, Shadow};
use crate::{Counters, Error, Fault, Grid, LaunchOptions, Profile, Result};

/// The result of executing something that may fault.
pub type Step<T = ()> = std::result::Result<T, Box<Fault>>;

/// The addresses that a buffer covers in one launch.
#[derive(Clone, Copy)]
struct Span {
    base: u64,
    bytes: u64,
}

/// The state of one launch, apart from that of its blocks and warps.
pub struct Machine<'a> {
    pub program: &'a Program,
    grid: Grid,
    params: &'a [u8],
    pub options: &'a LaunchOptions,
    pub global: Global<'a>,
    /// The address range of each of the program's buffers.
    spans: Vec<Span>,
    pub block_sequence: schedule::BlockSequence,
    /// A counter that advances at every event that could end another warp's wait: a store, or a barrier's
    /// arrival or release. A spinning warp is run again only after it changes.
    epoch: u64,
    /// A counter that advances at every event that could end another block's wait: a store to global memory.
    global_epoch: u64,
    /// Instructions issued so far.
    issued: u64,
    /// The counts for each instruction. It is empty if counting is off.
    counts: Vec<Counters>,
    pub sanitize: bool,
    /// A sanitizer report that is withheld while the launch continues. It is dropped if the kernel records a
    /// panic.
    pub deferred_report: Option<Box<Fault>>,
    /// The release clocks of global addresses, at device scope.
    pub releases: Releases,
    printed: String,
}

/// A block's shared memory, or a warp's local memory.
#[derive(Default)]
pub struct Scratchpad {
    bytes: Vec<u8>,
    /// For the sanitizer, the lifetime tag that each byte was written with, or zero if it was never written.
    pub tags: Vec<u16>,
}

/// The state that the warps of one resident block share.
#[derive(Default)]
pub struct BlockState {
    /// The block's linear index in the grid, with x varying fastest.
    pub index: u64,
    pub shared: Scratchpad,
    /// The sanitizer's record of accesses to shared memory.
    pub shadow: Shadow,
    pub order: BlockOrder,
    pub copies: copies::Copies,
    barriers: [barrier::BarrierState; 16],
    /// Detects loops that span barriers, by observing the block's state at each block-wide barrier.
    cycles: livelock::CycleDetector,
}

/// Executes instructions for one warp, during one time slice.
pub struct Executor<'t, 'a> {
    pub machine: &'t mut Machine<'a>,
    pub block: &'t mut BlockState,
    pub warp: &'t mut Warp,
}

impl Scratchpad {
    /// Resizes to `len` bytes of poison, none of which has been written.
    fn reset(&mut self, len: usize, sanitize: bool) {
        self.bytes.resize(len, 0);
        let (words, _) = self.bytes.as_chunks_mut();
        words.fill(POISON.to_le_bytes());
        self.tags.clear();
        self.tags.resize(if sanitize { len } else { 0 }, 0);
    }
}

/// Runs a validated launch to completion.
pub fn run(
    state: &mut DeviceState,
    program: &Program,
    grid: Grid,
    params: &[u8],
    options: &LaunchOptions,
) -> Result<Profile> {
    let mut machine = Machine {
        program,
        grid,
        params,
        options,
        global: Global::new(state, options),
        spans: Vec::new(),
        block_sequence: schedule::BlockSequence::new(grid, options.seed.filter(|_| program.from_ir)),
        epoch: 0,
        global_epoch: 0,
        issued: 0,
        counts: vec![Counters::default(); if options.count { program.code.len() } else { 0 }],
        sanitize: options.sanitize,
        deferred_report: None,
        releases: Releases::new(),
        printed: String::new(),
    };
    machine.spans = machine.spans();
    let ended = schedule::run(&mut machine);
    let panicked = machine.recorded_fault();
    let ended = if panicked {
        ended
    } else {
        machine.deferred_report.take().map_or(ended, Err).and_then(|()| machine.find_holes())
    };
    if !options.dry_run {
        machine.global.finish(machine.sanitize);
        if panicked {
            machine.global.count_outputs_as_written();
        }
    }
    ended.map_err(Error::Fault)?;
    Ok(machine.profile())
}

impl Machine<'_> {
    /// Computes each buffer's address range. A global buffer of unknown size takes that of the region at its
    /// address.
    fn spans(&self) -> Vec<Span> {
        let span = |buffer: &crate::program::Buffer| {
            let base = self.uniform(buffer.base).unwrap_or(0);
            let here = self.options.regions.iter().filter(|region| region.address == base);
            let described = here.map(|region| region.bytes()).max();
            let open = buffer.space == Space::Global && buffer.bytes == u64::MAX;
            Span { base, bytes: described.filter(|_| open).unwrap_or(buffer.bytes) }
        };
        self.program.buffers.iter().map(span).collect()
    }

    /// Returns the value of `preset` if it is the same in every thread of the launch.
    fn uniform(&self, preset: Preset) -> Option<u64> {
        Some(match preset {
            Preset::Constant(value) => value,
            Preset::Param { offset, size } => {
                let mut bytes = [0; 8];
                bytes[..size as usize].copy_from_slice(&self.params[offset as usize..][..size as usize]);
                u64::from_le_bytes(bytes)
            }
            Preset::DynamicShared => self.program.dynamic_shared_start().into(),
            Preset::DynamicSharedBytes => self.grid.dynamic_shared_bytes.into(),
            Preset::Threads(axis) => self.grid.threads[axis].into(),
            Preset::Blocks(axis) => self.grid.blocks[axis].into(),
            _ => return None,
        })
    }

    /// Returns the size of a block's shared memory, static and dynamic.
    fn shared_bytes(&self) -> usize {
        match self.grid.dynamic_shared_bytes {
            0 => self.program.shared_bytes as usize,
            dynamic => (self.program.dynamic_shared_start() + dynamic) as usize,
        }
    }

    /// Returns the distance in bytes between adjacent lanes' local memory.
    pub fn local_stride(&self) -> usize {
        self.program.local_bytes.next_multiple_of(16) as usize
    }

    /// Returns whether the kernel has recorded a panic in its fault record.
    pub fn recorded_fault(&mut self) -> bool {
        let site = self.options.fault_record.and_then(|address| self.global.peek(address, 8));
        site.is_some_and(|bytes| bytes != [0; 8])
    }
}
