//! Loading and running kernels on the simulator, with the checks that the `PITCHSTONE_*` settings select.

use std::cell::Cell;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use pitchstone_codegen::toolchain::{Environment, Resources};
use pitchstone_codegen::{Linkage, Program, cuda_source, ir};
use pitchstone_simulator::{self as sim, mutation};

use super::convert;
use crate::driver::{Code, Launch};
use crate::error::refuse;
use crate::settings::{self, Sanitizer};
use crate::{Error, ErrorKind, Result};

thread_local!(static SCHEDULE: Cell<Option<Option<u64>>> = const { Cell::new(None) });

/// Runs `body` with `seed` as the schedule of this thread's simulated launches, overriding
/// `PITCHSTONE_SCHEDULE`. `None` selects the default order.
pub fn with_schedule<R>(seed: Option<u64>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Option<u64>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCHEDULE.set(self.0);
        }
    }
    let _restore = Restore(SCHEDULE.replace(Some(seed)));
    body()
}

/// The settings with which a simulator runs its launches.
#[derive(Clone, Copy)]
pub(crate) struct Checks {
    /// Seeds the order in which warps and blocks run.
    schedule: Option<u64>,
    sanitizer: Sanitizer,
    budget: u64,
}

impl Checks {
    pub fn from_settings(environment: &Environment) -> Result<Checks> {
        Ok(Checks {
            schedule: settings::schedule(environment)?,
            sanitizer: settings::sanitizer(environment)?,
            budget: settings::budget(environment)?.unwrap_or(sim::LaunchOptions::default().budget),
        })
    }
}

/// A kernel that is loaded on the simulator, with its IR and PTX for reports.
pub struct Module {
    /// The function that the simulator runs.
    pub function: sim::Function,
    /// The kernel's IR. `None` for a foreign kernel.
    pub kernel: Option<ir::Kernel>,
    /// The kernel's PTX. `None` if the simulator runs the IR.
    pub ptx: Option<String>,
    /// The registers and spills that `ptxas` reported.
    pub resources: Option<Resources>,
    shared: sim::SharedArrays,
    sanitizer: Sanitizer,
    /// A second form of the kernel, in which the sanitizer looks for races between the items of a parallel
    /// loop, even those that one thread runs. `None` if there can be no such race.
    items: Option<sim::ItemCheck>,
    /// For `PITCHSTONE_SANITIZER=barriers`: the barriers whose removal has already caused a fault, by index.
    missed: Mutex<Vec<usize>>,
}

/// One simulated launch inside a profile.
#[derive(Clone, Debug)]
pub struct Launched {
    /// The kernel that ran.
    pub module: Arc<Module>,
    /// The number of blocks in the grid.
    pub blocks: u32,
    /// The number of threads in each block.
    pub threads: u32,
    /// The dynamic shared memory of each block, in bytes.
    pub dynamic_shared_bytes: u32,
    /// The simulator's counters for the launch.
    pub profile: sim::Profile,
}

/// The launches of one piece of work.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counted(pub Vec<Launched>);

impl Counted {
    /// Returns the sum of the launches' counters.
    pub fn total(&self) -> sim::Counters {
        let mut sum = sim::Counters::default();
        self.0.iter().for_each(|launched| sum += launched.profile.total);
        sum
    }
}

impl Module {
    /// Translates a kernel for the simulator: from PTX if it was compiled, and otherwise from its IR.
    pub(super) fn load(code: Code<'_>, checks: Checks) -> Result<Module> {
        let kernel = code.program.map(|program| &program.kernel);
        let sanitizer = if code.sanitized { checks.sanitizer } else { Sanitizer::Off };
        let marked =
            code.program.filter(|_| sanitizer != Sanitizer::Off).and_then(Program::with_items_marked);
        let function = match (code.compiled, kernel) {
            (Some(compiled), _) => {
                sim::Module::from_ptx(&compiled.ptx).and_then(|it| it.function(code.symbol))
            }
            (None, Some(kernel)) => sim::Function::from_ir(kernel),
            (None, None) => refuse!(Compiler, "the simulator needs a compiler to run CUDA C"),
        };
        Ok(Module {
            function: function.map_err(convert)?,
            kernel: kernel.cloned(),
            ptx: code.compiled.map(|compiled| compiled.ptx.clone()),
            resources: code.compiled.and_then(|compiled| compiled.resources(code.symbol)),
            shared: kernel.map(sim::SharedArrays::of).unwrap_or_default(),
            sanitizer,
            items: marked.map(sim::ItemCheck::new).transpose().map_err(convert)?,
            missed: Mutex::default(),
        })
    }

    /// Runs one launch to completion. `count` turns on the counters.
    pub(super) fn launch(
        &self,
        memory: &sim::Memory,
        launch: &Launch<'_>,
        checks: Checks,
        count: bool,
    ) -> Result<sim::Profile> {
        let mut options = sim::LaunchOptions {
            seed: SCHEDULE.get().unwrap_or(checks.schedule),
            sanitize: self.sanitizer != Sanitizer::Off,
            count,
            budget: checks.budget,
            shared: self.shared.clone(),
            ..Default::default()
        };
        let (shape, whole) = (launch.grid, |x, [y, z]: [u32; 2]| [x, y, z]);
        let grid = sim::Grid {
            blocks: whole(shape.blocks, shape.blocks_yz),
            threads: whole(shape.threads, shape.threads_yz),
            dynamic_shared_bytes: shape.dynamic_shared_bytes,
        };
        let params = self.function.pack(launch.words).map_err(convert)?;
        let Some(kernel) = &self.kernel else {
            return sim::launch(memory, &self.function, grid, &params, &options).map_err(convert);
        };
        options.describe(kernel, launch.words, launch.lens);
        if self.sanitizer == Sanitizer::Barriers {
            self.try_without_barriers(memory, kernel, grid, launch).map_err(convert)?;
        }
        let race = match &self.items {
            Some(items) => items.find_race(memory, kernel, launch.words, grid, &options).map_err(convert)?,
            None => None,
        };
        let outcome = sim::launch(memory, &self.function, grid, &params, &options);
        let recorded =
            || options.fault_record.and_then(|address| Some((address, panic_at(memory, address, kernel)?)));
        match (outcome, race) {
            // A panic takes priority over a race between items, as it does over a race between threads.
            (Ok(_), Some(race)) if recorded().is_none() => Err(convert(sim::Error::Fault(race))),
            (Err(sim::Error::Fault(stop)), _) if stop.kind == sim::FaultKind::EndlessLoop => {
                let Some((address, ir::Fault { at, message })) = recorded() else {
                    return Err(convert(sim::Error::Fault(stop)));
                };
                // Clear the record. The runtime would otherwise report only the panic, as if the kernel had
                // ended.
                memory.write(address, &[0; size_of::<ir::FaultRecord>()]).map_err(convert)?;
                let name = &kernel.name;
                let both =
                    format!("kernel `{name}` panicked at {at}: {message}\nand then did not end: {stop}");
                Err(Error::new(ErrorKind::Panic, both))
            }
            (outcome, _) => outcome.map_err(convert),
        }
    }

    /// Reruns the launch with each barrier removed in turn, and prints the fault that results, if any. Skips
    /// barriers that an earlier launch has shown to be needed.
    fn try_without_barriers(
        &self,
        memory: &sim::Memory,
        kernel: &ir::Kernel,
        grid: sim::Grid,
        launch: &Launch<'_>,
    ) -> sim::Result<()> {
        // Several kernels may share a name, so add a hash of the source.
        let mut code = DefaultHasher::new();
        cuda_source(kernel, Linkage::C).0.hash(&mut code);
        let name = format!("{}/{:08x}", kernel.name, code.finish() as u32);
        let mut missed = self.missed.lock().unwrap_or_else(PoisonError::into_inner);
        let kernel = &mutation::version_for(kernel, launch.words);
        for (index, (level, at)) in mutation::barriers(kernel).into_iter().enumerate() {
            if !missed.contains(&index) {
                let fault =
                    mutation::without_barrier(memory, kernel, index, grid, launch.words, launch.lens)?;
                missed.extend(fault.map(|_| index));
                let outcome = fault.map_or("unnoticed".into(), |kind| kind.to_string());
                eprintln!("without barrier {index} of {name} ({level:?}, {at}) => {outcome}");
            }
        }
        Ok(())
    }
}

/// Returns the panic in the fault record at `address`, if there is one.
fn panic_at(memory: &sim::Memory, address: u64, kernel: &ir::Kernel) -> Option<ir::Fault> {
    let mut words = [[0; 8]; 3];
    memory.read(address, words.as_flattened_mut()).ok()?;
    let [site, details @ ..] = words.map(u64::from_le_bytes);
    kernel.fault(ir::FaultRecord { site, details })
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.function.fmt(f)
    }
}
