//! Launching a function: its shape, its options and what it gives back.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use pitchstone_codegen::ir;

use crate::{Error, Function, Memory, Result, SourceLine, device, machine};

/// Sizes in x, y and z.
pub type Dim3 = [u32; 3];

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks in the grid.
    pub blocks: Dim3,
    /// Threads in each block.
    pub threads: Dim3,
    /// Shared memory for each block, beyond what the function declares.
    pub dynamic_shared_bytes: u32,
}

impl Grid {
    /// A one-dimensional grid with no dynamic shared memory.
    pub fn linear(blocks: u32, threads: u32) -> Grid {
        Grid { blocks: [blocks, 1, 1], threads: [threads, 1, 1], dynamic_shared_bytes: 0 }
    }
}

/// What a kernel is to do with a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionRole {
    /// Nothing more is checked. The region only lends its name to reports.
    Named,
    /// It is only read, so it can have no race, and its reads need no record.
    Input,
    /// Never-written data must not be stored in it.
    Output,
    /// As `Output`, and every element must be written exactly once.
    Scatter,
}

/// An array in global memory, described for the sanitizer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// What reports call it.
    pub name: String,
    /// Its first byte.
    pub address: u64,
    /// In elements.
    pub len: u64,
    /// Its element.
    pub layout: ir::Layout,
    /// What is checked.
    pub role: RegionRole,
}

impl Region {
    pub(crate) fn bytes(&self) -> u64 {
        self.len.saturating_mul(self.layout.size.into())
    }

    #[inline]
    pub(crate) fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes()
    }
}

/// Where a kernel's arrays lie in shared memory, which the PTX that was made from it does not say.
#[derive(Clone, Debug, Default)]
pub struct SharedArrays(Arc<[SharedArray]>);

#[derive(Debug)]
struct SharedArray {
    name: String,
    bytes: Range<u64>,
    element: u32,
    /// The lines that access it.
    lines: Vec<u32>,
}

impl SharedArrays {
    /// Those of a thread-level kernel.
    pub fn of(kernel: &ir::Kernel) -> SharedArrays {
        let mut arrays = BTreeMap::new();
        ir::walk(&kernel.body, &mut |stmt| {
            let Some((place, _)) = stmt.op.access() else { return };
            let buffer = kernel.buffer(place.buffer);
            let ir::Space::Shared { offset, len } = buffer.space else { return };
            let (start, element) = (u64::from(offset), buffer.layout.size);
            let bytes = start..start + u64::from(len) * u64::from(element);
            let new = || SharedArray { name: buffer_name(buffer), bytes, element, lines: Vec::new() };
            arrays.entry(place.buffer).or_insert_with(new).lines.push(stmt.at.line());
        });
        SharedArrays(arrays.into_values().collect())
    }

    /// The name of the array and the index of the element that a line reaches at this address, unless arrays
    /// that take turns there leave it in doubt.
    pub(crate) fn element(&self, address: u64, line: Option<u32>) -> Option<(&str, u64)> {
        let mut here: Vec<_> = self.0.iter().filter(|array| array.bytes.contains(&address)).collect();
        if here.len() > 1 {
            here.retain(|array| line.is_some_and(|line| array.lines.contains(&line)));
        }
        let mut found = here
            .into_iter()
            .map(|array| (&*array.name, (address - array.bytes.start) / u64::from(array.element)));
        found.next().filter(|first| found.all(|other| other == *first))
    }
}

/// How to run a launch. The default runs blocks in order, with the sanitizer on and the counters off.
#[derive(Clone, Debug)]
pub struct LaunchOptions {
    /// Interleaves warps and resident blocks at random. One seed always gives one schedule.
    pub seed: Option<u64>,
    /// Looks for races, never-written data, holes and collisions.
    pub sanitize: bool,
    /// Fills in the [`Profile`].
    pub count: bool,
    /// The most instructions that may be issued with no block ending, before a loop is taken to be endless.
    pub budget: u64,
    /// The arrays that the kernel works on, as far as the caller knows them.
    pub regions: Vec<Region>,
    /// Names for the shared memory of PTX.
    pub shared: SharedArrays,
    /// The address of the kernel's [`ir::FaultRecord`]. Once that is claimed the outputs are unspecified, so
    /// the sanitizer keeps quiet and the caller reports the record.
    pub fault_record: Option<u64>,
}

impl Default for LaunchOptions {
    fn default() -> Self {
        LaunchOptions {
            seed: None,
            sanitize: true,
            count: false,
            budget: 1 << 30,
            regions: Vec::new(),
            shared: SharedArrays::default(),
            fault_record: None,
        }
    }
}

impl LaunchOptions {
    /// Sets `regions` and `fault_record` for a launch of `kernel`, or of the PTX made from it. `words` has one
    /// value for each of `kernel.params`, and `lens` one for each of `kernel.lens`.
    pub fn describe(&mut self, kernel: &ir::Kernel, words: &[u64], lens: &[u64]) {
        let params = || kernel.params.iter().zip(words);
        self.fault_record = params().find(|(param, _)| **param == ir::Param::Fault).map(|(_, word)| *word);
        let argument_len = |position: usize| {
            params().find(|(param, _)| matches!(param, ir::Param::Len { arg, .. } if *arg == position))
        };
        let region = |(param, &address): (&ir::Param, &u64)| {
            let ir::Param::Pointer(id) = *param else { return None };
            let buffer = kernel.buffer(id);
            let ir::Space::Global(role) = &buffer.space else { return None };
            let len = match role {
                ir::Role::Input(arg) | ir::Role::Mutable(arg) => *argument_len(*arg)?.1,
                _ => *kernel.lens.iter().zip(lens).find(|((of, _), _)| *of == id)?.1,
            };
            let role = match role {
                ir::Role::Output { may_have_holes: true, .. } => RegionRole::Scatter,
                ir::Role::Output { .. } | ir::Role::Mutable(_) => RegionRole::Output,
                ir::Role::Input(_) => RegionRole::Input,
                _ => RegionRole::Named,
            };
            Some(Region { name: buffer_name(buffer), address, len, layout: buffer.layout.clone(), role })
        };
        self.regions = params().filter_map(region).collect();
    }
}

/// What reports call a buffer.
pub(crate) fn buffer_name(buffer: &ir::Buffer) -> String {
    match (buffer.name, &buffer.space) {
        (_, ir::Space::Global(ir::Role::Output { index: 0, .. })) => "the output".into(),
        (_, ir::Space::Global(ir::Role::Output { index, .. })) => format!("output {index}"),
        (Some(name), _) => format!("`{name}`"),
        (None, ir::Space::Global(_)) => "an array in global memory".into(),
        (None, ir::Space::Local { .. }) => "a thread's own array".into(),
        (None, _) => "an array in shared memory".into(),
    }
}

/// Counts of work. `docs/simulator.md` defines each. None of them is a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions issued, each to a converged group of one warp's lanes.
    pub instructions: u64,
    /// Instructions, each weighted by the size of its group.
    pub thread_instructions: u64,
    /// 32-byte global segments loaded, counted for each instruction.
    pub load_sectors: u64,
    /// 32-byte global segments stored to, counted for each instruction.
    pub store_sectors: u64,
    /// The segments that the same loads and stores would take, if the bytes of each lay side by side.
    pub fewest_sectors: u64,
    /// Segments loaded, each counted once in a launch.
    pub unique_load_sectors: u64,
    /// Segments stored to, each counted once in a launch.
    pub unique_store_sectors: u64,
    /// Global bytes loaded and stored.
    pub global_bytes: u64,
    /// Those of them moved 16 bytes to a lane.
    pub wide_bytes: u64,
    /// Those of them moved by bulk copies.
    pub bulk_bytes: u64,
    /// Passes over the shared-memory banks.
    pub wavefronts: u64,
    /// The passes that the same accesses would need with no bank conflict.
    pub conflict_free_wavefronts: u64,
    /// Block-wide barriers completed.
    pub barriers: u64,
    /// Lanes that did an atomic operation on global memory.
    pub global_atomics: u64,
}

impl Counters {
    fn fields(&mut self) -> [(&'static str, &mut u64); 14] {
        [
            ("instructions", &mut self.instructions),
            ("thread_instructions", &mut self.thread_instructions),
            ("load_sectors", &mut self.load_sectors),
            ("store_sectors", &mut self.store_sectors),
            ("fewest_sectors", &mut self.fewest_sectors),
            ("unique_load_sectors", &mut self.unique_load_sectors),
            ("unique_store_sectors", &mut self.unique_store_sectors),
            ("global_bytes", &mut self.global_bytes),
            ("wide_bytes", &mut self.wide_bytes),
            ("bulk_bytes", &mut self.bulk_bytes),
            ("wavefronts", &mut self.wavefronts),
            ("conflict_free_wavefronts", &mut self.conflict_free_wavefronts),
            ("barriers", &mut self.barriers),
            ("global_atomics", &mut self.global_atomics),
        ]
    }

    /// Each count, with its field's name.
    pub fn named(mut self) -> [(&'static str, u64); 14] {
        self.fields().map(|(name, count)| (name, *count))
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.fields().into_iter().zip(other.named()).for_each(|((_, count), (_, more))| *count += more);
    }
}

/// What one launch did. The counts are empty unless [`LaunchOptions::count`] is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// For the whole launch.
    pub total: Counters,
    /// For each line of source that is known and did anything.
    pub lines: BTreeMap<SourceLine, Counters>,
    /// What CUDA C's `printf` wrote. Pitchstone's own `println!` goes to a buffer instead.
    pub printed: String,
}

/// Runs `function` to its end. `params` holds each parameter at its offset in [`Function::params`].
///
/// Launches on one [`Memory`] take turns. After an [`Error::Fault`], what the kernel writes is unspecified.
pub fn launch(
    memory: &Memory,
    function: &Function,
    grid: Grid,
    params: &[u8],
    options: &LaunchOptions,
) -> Result<Profile> {
    let refuse =
        |why: String| Err(Error::InvalidLaunch(format!("cannot launch `{}`: {why}", function.name())));
    let within = |dim: Dim3, most: Dim3| (0..3).all(|axis| (1..=most[axis]).contains(&dim[axis]));
    if !within(grid.blocks, device::MAX_GRID_DIM) {
        return refuse(format!("{:?} blocks is not from 1 to {:?}", grid.blocks, device::MAX_GRID_DIM));
    }
    let most = function.max_threads();
    if !within(grid.threads, device::MAX_BLOCK_DIM) || grid.threads.iter().product::<u32>() > most {
        return refuse(format!("a block of {:?} threads is not from 1 to {most} in all", grid.threads));
    }
    let shared = u64::from(function.static_shared_bytes()) + u64::from(grid.dynamic_shared_bytes);
    let most = device::SHARED_BYTES_PER_BLOCK_OPT_IN;
    if shared > most.into() {
        return refuse(format!("it needs {shared} bytes of shared memory, and a block can have {most}"));
    }
    if params.len() != function.param_bytes() as usize {
        return refuse(format!(
            "it takes {} bytes of parameters, not {}",
            function.param_bytes(),
            params.len()
        ));
    }
    if let Some(required) = function.program.required_threads.filter(|&required| required != grid.threads) {
        return refuse(format!("it was made for blocks of {required:?} threads, not {:?}", grid.threads));
    }
    let mut state = memory.with_variables(&function.variables)?;
    machine::run(&mut state, &function.program, grid, params, options)
}
