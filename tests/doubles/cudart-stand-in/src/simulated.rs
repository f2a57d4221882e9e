//! Runs the baselines directly on the simulator.

use std::cell::RefCell;
use std::collections::hash_map::{Entry as Slot, HashMap};
use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use pitchstone_codegen::ir::{Layout, Type};
use pitchstone_simulator::{Counters, Grid, LaunchOptions, Memory, Module, Region, RegionRole};

use crate::device::Device;
use crate::{Arrays, Build, Entry, compile};

/// One input of a baseline.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// The bytes of the elements.
    pub bytes: Vec<u8>,
    /// The number of elements.
    pub len: usize,
}

/// One kernel launch that a baseline made.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's mangled name.
    pub kernel: String,
    /// The launch's shape.
    pub grid: Grid,
    /// The registers for each thread, according to ptxas.
    pub registers: u32,
    /// The bytes of spill stores, according to ptxas.
    pub spill_bytes: u32,
    /// The counts of work, if the options asked for them.
    pub counters: Counters,
}

/// What one call of a baseline did.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The whole contents of the output buffers.
    pub outputs: [Vec<u8>; 2],
    /// The outputs' length as the baseline reported it, or zero if it reports none.
    pub count: usize,
    /// The launches, in order.
    pub launches: Vec<Launch>,
    /// The number of calls to `cudaMemsetAsync`.
    pub memsets: u64,
    /// How long the simulator took. It says nothing about a GPU.
    pub simulating: Duration,
}

impl Run {
    /// Returns the counts of all the launches together.
    pub fn total(&self) -> Counters {
        let mut total = Counters::default();
        self.launches.iter().for_each(|launch| total += launch.counters);
        total
    }
}

/// One unit of baselines, compiled and loaded.
pub struct Loaded {
    library: Library,
    pub module: Module,
    pub log: String,
}

impl Loaded {
    fn new(unit: &str) -> Result<Loaded> {
        let (path, log) = compile::library(Cub::BUILD, unit)?;
        // SAFETY: the library is built from `cuda/`, where this function has this signature. A fat binary
        // starts with a header of 16 bytes, whose last 8 are the size of the rest.
        let (library, module) = unsafe {
            let library = Library::new(&path)?;
            let image = library.get::<extern "C" fn() -> *const u8>("stand_in_image")?();
            let len = 16 + image.add(8).cast::<usize>().read_unaligned();
            (library, Module::from_image(std::slice::from_raw_parts(image, len))?)
        };
        Ok(Loaded { library, module, log })
    }
}

/// The baselines on the simulator. Each is compiled with nvcc on first use, unless an earlier process has
/// cached it.
#[derive(Default)]
pub struct Cub(RefCell<HashMap<&'static str, Loaded>>);

impl Cub {
    /// How the baselines are built for the simulator.
    pub const BUILD: Build =
        Build { compute_capability: pitchstone_simulator::device::COMPUTE_CAPABILITY, real_runtime: false };

    /// Runs a baseline, with `output_bytes` for each output. Each array starts `skew` bytes past an aligned
    /// address.
    ///
    /// CUB chooses the tile size of `transform` from the first input that it sees in a process, so count the
    /// largest input first.
    pub fn run(
        &self,
        baseline: &str,
        inputs: &[Input; 2],
        (output_bytes, skew): ([usize; 2], u64),
        options: &LaunchOptions,
    ) -> Result<Run> {
        let (unit, mut units, memory) = (compile::unit_of(baseline)?, self.0.borrow_mut(), Memory::new());
        let cub: &Loaded = match units.entry(unit) {
            Slot::Occupied(loaded) => loaded.into_mut(),
            Slot::Vacant(place) => place.insert(Loaded::new(unit)?),
        };
        let mut arrays = Arrays { count: memory.allocate(8)?, ..Arrays::default() };
        memory.write(arrays.count, &[0; 8])?;
        for (n, input) in inputs.iter().enumerate() {
            let array =
                |bytes: usize| memory.allocate((skew + bytes as u64).max(1)).map(|address| address + skew);
            (arrays.inputs[n], arrays.outputs[n]) = (array(input.bytes.len())?, array(output_bytes[n])?);
            arrays.lens[n] = input.len.try_into().context("the input has too many elements for an `int`")?;
            memory.write(arrays.inputs[n], &input.bytes)?;
        }

        let region = |n: usize| Region {
            name: format!("output {n}"),
            address: arrays.outputs[n],
            len: output_bytes[n] as u64,
            layout: Layout::scalar(Type::U8),
            role: RegionRole::Output,
        };
        let options = &LaunchOptions { regions: vec![region(0), region(1)], ..options.clone() };
        let mut device = Device { cub, memory: &memory, options, run: Run::default(), error: None };
        let mut call = |temp: u64, bytes: &mut u64| {
            let hooks = device.hooks();
            // SAFETY: both functions have these signatures in `cuda/`. The hooks outlive the call, and only
            // the simulator dereferences the device addresses.
            let code = unsafe {
                cub.library.get::<unsafe extern "C" fn(*const c_void)>("stand_in_attach")?(
                    (&raw const hooks).cast(),
                );
                cub.library.get::<Entry>(&*format!("run_{baseline}"))?(
                    temp,
                    bytes,
                    &arrays,
                    std::ptr::null_mut(),
                )
            };
            device.error.take().map_or(Ok(()), Err)?;
            ensure!(code == 0, "CUB's {baseline} failed with CUDA error {code}");
            Ok(())
        };
        let mut temp_bytes = 0;
        call(0, &mut temp_bytes)?;
        call(memory.allocate(temp_bytes.max(1))?, &mut temp_bytes)?;

        let (mut outputs, mut count) = (output_bytes.map(|bytes| vec![0; bytes]), [0; 8]);
        outputs
            .iter_mut()
            .zip(arrays.outputs)
            .try_for_each(|(bytes, address)| memory.read(address, bytes))?;
        memory.read(arrays.count, &mut count)?;
        Ok(Run { outputs, count: usize::from_le_bytes(count), ..device.run })
    }
}
