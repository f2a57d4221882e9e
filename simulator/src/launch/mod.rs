//! Launching a function: its options, and the checks of its shape and parameters.

mod counters;
mod grid;
mod regions;

pub use counters::{Counters, Profile};
pub use grid::{Dim3, Grid};
use pitchstone_codegen::ir;
pub(crate) use regions::buffer_name;
pub use regions::{Region, RegionRole, SharedArrays};

use crate::{Error, Function, Memory, Result, device, machine};

/// How to run a launch. The default runs blocks in order, with the sanitizer on and the counters off.
#[derive(Clone, Debug)]
pub struct LaunchOptions {
    /// A seed with which to interleave warps and resident blocks at random. One seed always gives the same
    /// schedule.
    pub seed: Option<u64>,
    /// Whether to look for races, uses of uninitialised data, holes and collisions.
    pub sanitize: bool,
    /// Whether to fill in the counts of the [`Profile`].
    pub count: bool,
    /// How many instructions may be issued with no block finishing before the launch fails as an endless
    /// loop.
    pub budget: u64,
    /// The arrays that the kernel works on, as far as the caller knows them.
    pub regions: Vec<Region>,
    /// The names of the kernel's shared arrays, for reports on PTX, which does not have them.
    pub shared: SharedArrays,
    /// The address of the kernel's [`ir::FaultRecord`], where it records a panic. After a panic the outputs
    /// are unspecified, so the sanitizer drops its report and the caller reports the panic.
    pub fault_record: Option<u64>,
    /// Whether to run on private copies of the pages touched, leaving memory unchanged. A dry run may use any
    /// amount of shared memory, and its fault record need not lie in an allocation.
    pub dry_run: bool,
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
            dry_run: false,
        }
    }
}

impl LaunchOptions {
    /// Sets `regions` and `fault_record` for a launch of `kernel`, or of the PTX made from it. `words` has
    /// one value for each of `kernel.params`, and `lens` one for each of `kernel.lens`.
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

/// Runs `function` to completion. `params` holds each parameter at its offset in [`Function::params`].
///
/// Launches on one [`Memory`] run one at a time. After an [`Error::Fault`], the kernel's outputs are
/// unspecified.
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
    if shared > most.into() && !options.dry_run {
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
