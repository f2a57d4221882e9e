//! The machine: it runs a [`Program`] one warp at a time, 32 lanes to an instruction.
//!
//! Memory is sequentially consistent, and control passes between warps only at instruction boundaries. So a
//! launch is a pure function of its inputs and its seed. What a weaker memory could do is the sanitizer's business.

mod access;
mod barrier;
mod collective;
mod copies;
mod count;
mod global;
mod matrix;
mod print;
mod report;
mod schedule;
mod stall;
mod tensor_core;
mod texel;
mod turn;
mod warp;

pub use access::Request;
use global::Global;
pub use global::Page;
use warp::Warp;

use crate::memory::{POISON, State};
use crate::program::{Preset, Program, Space};
use crate::sanitizer::{BlockOrder, Releases, Shadow};
use crate::{Counters, Error, Fault, Grid, LaunchOptions, Profile, Result};

/// The result of running something that may fault.
pub type Step<T = ()> = std::result::Result<T, Box<Fault>>;

/// The addresses that a buffer covers in one launch.
#[derive(Clone, Copy)]
struct Span {
    base: u64,
    bytes: u64,
}

/// One launch.
pub struct Machine<'a> {
    pub program: &'a Program,
    grid: Grid,
    params: &'a [u8],
    pub options: &'a LaunchOptions,
    pub global: Global<'a>,
    /// One for each of the program's buffers.
    spans: Vec<Span>,
    pub starts: schedule::Starts,
    /// Advances whenever something happens that could end another warp's wait.
    epoch: u64,
    /// The same for another block's wait.
    global_epoch: u64,
    /// Instructions issued so far.
    issued: u64,
    /// One for each instruction, if counting is on.
    counts: Vec<Counters>,
    pub sanitize: bool,
    /// The sanitizer's report, while the launch runs on to see whether it records a fault of its own.
    pub held: Option<Box<Fault>>,
    pub releases: Releases,
    printed: String,
}

/// A block's shared memory, or a warp's local memory.
#[derive(Default)]
pub struct Scratchpad {
    bytes: Vec<u8>,
    /// For the sanitizer, the tag that each byte was written with; zero if it never was.
    pub tags: Vec<u16>,
}

/// What the warps of a resident block have in common.
#[derive(Default)]
pub struct Block {
    /// In the grid, with x varying fastest.
    pub index: u64,
    pub shared: Scratchpad,
    pub shadow: Shadow,
    pub order: BlockOrder,
    pub copies: copies::Copies,
    gates: [barrier::Gate; 16],
    /// Sees its state at each barrier of the whole block.
    stall: stall::Stall,
}

/// One warp, while it runs.
pub struct Turn<'t, 'a> {
    pub machine: &'t mut Machine<'a>,
    pub block: &'t mut Block,
    pub warp: &'t mut Warp,
}

impl Scratchpad {
    fn reset(&mut self, len: usize, sanitize: bool) {
        self.bytes.resize(len, 0);
        let (words, _) = self.bytes.as_chunks_mut();
        words.fill(POISON.to_le_bytes());
        self.tags.clear();
        self.tags.resize(if sanitize { len } else { 0 }, 0);
    }
}

pub fn run(
    state: &mut State,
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
        starts: schedule::Starts::new(grid, options.seed.filter(|_| program.from_ir)),
        epoch: 0,
        global_epoch: 0,
        issued: 0,
        counts: vec![Counters::default(); if options.count { program.code.len() } else { 0 }],
        sanitize: options.sanitize,
        held: None,
        releases: Releases::new(),
        printed: String::new(),
    };
    machine.spans = machine.spans();
    let ended = schedule::run(&mut machine);
    let panicked = machine.recorded_fault();
    let ended = if panicked {
        ended
    } else {
        machine.held.take().map_or(ended, Err).and_then(|()| machine.find_holes())
    };
    if !options.trial {
        machine.global.finish(machine.sanitize);
        if panicked {
            machine.global.count_outputs_as_written();
        }
    }
    ended.map_err(Error::Fault)?;
    Ok(machine.profile())
}

impl Machine<'_> {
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

    /// The value of a preset that is the same throughout the launch.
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

    fn shared_bytes(&self) -> usize {
        match self.grid.dynamic_shared_bytes {
            0 => self.program.shared_bytes as usize,
            dynamic => (self.program.dynamic_shared_start() + dynamic) as usize,
        }
    }

    /// The bytes from one lane's local memory to the next's.
    pub fn local_stride(&self) -> usize {
        self.program.local_bytes.next_multiple_of(16) as usize
    }

    pub fn recorded_fault(&mut self) -> bool {
        let site = self.options.fault_record.and_then(|address| self.global.peek(address, 8));
        site.is_some_and(|bytes| bytes != [0; 8])
    }
}
