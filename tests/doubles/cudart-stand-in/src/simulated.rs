//! The rivals on the simulator.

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

/// One input of a rival.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// Its elements.
    pub bytes: Vec<u8>,
    /// How many they are.
    pub len: usize,
}

/// One kernel launch of CUB's.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its mangled name.
    pub kernel: String,
    /// Its shape.
    pub grid: Grid,
    /// For each thread, as ptxas says.
    pub registers: u32,
    /// What its code stores because registers ran out.
    pub spill_bytes: u32,
    /// Its work, if the options asked for that.
    pub counters: Counters,
}

/// What one call of a rival did.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// All the room for its results.
    pub outputs: [Vec<u8>; 2],
    /// How many elements it says that they have, or zero.
    pub count: usize,
    /// Its launches, in order.
    pub launches: Vec<Launch>,
    /// Its calls of `cudaMemsetAsync`.
    pub memsets: u64,
    /// How long the simulator took. It says nothing about a GPU.
    pub simulating: Duration,
}

impl Run {
    /// The work of all its launches.
    pub fn total(&self) -> Counters {
        let mut total = Counters::default();
        self.launches.iter().for_each(|launch| total += launch.counters);
        total
    }
}

/// One unit of rivals, compiled and loaded.
pub struct Loaded {
    library: Library,
    pub module: Module,
    pub log: String,
}

impl Loaded {
    fn new(unit: &str) -> Result<Loaded> {
        let (path, log) = compile::library(Cub::BUILD, unit)?;
        // SAFETY: the library is built from `cuda/`, where this function is declared so. A fat binary starts with
        // a header of 16 bytes, whose last 8 are the size of the rest.
        let (library, module) = unsafe {
            let library = Library::new(&path)?;
            let image = library.get::<extern "C" fn() -> *const u8>("stand_in_image")?();
            let len = 16 + image.add(8).cast::<usize>().read_unaligned();
            (library, Module::from_image(std::slice::from_raw_parts(image, len))?)
        };
        Ok(Loaded { library, module, log })
    }
}

/// The rivals. Each is compiled with nvcc when it is first run, unless an earlier process has done that.
#[derive(Default)]
pub struct Cub(RefCell<HashMap<&'static str, Loaded>>);

impl Cub {
    /// How they are built.
    pub const BUILD: Build =
        Build { compute_capability: pitchstone_simulator::device::COMPUTE_CAPABILITY, real_runtime: false };

    /// Runs a rival, with `room` bytes for each result. Each array starts `skew` bytes past an aligned address.
    ///
    /// CUB chooses the tile of `transform` by the first input that a process gives it, so count the largest first.
    pub fn run(
        &self,
        rival: &str,
        inputs: &[Input; 2],
        (room, skew): ([usize; 2], u64),
        options: &LaunchOptions,
    ) -> Result<Run> {
        let (unit, mut units, memory) = (compile::unit_of(rival)?, self.0.borrow_mut(), Memory::new());
        let cub: &Loaded = match units.entry(unit) {
            Slot::Occupied(loaded) => loaded.into_mut(),
            Slot::Vacant(place) => place.insert(Loaded::new(unit)?),
        };
        let mut arrays = Arrays { count: memory.allocate(8)?, ..Arrays::default() };
        memory.write(arrays.count, &[0; 8])?;
        for (n, input) in inputs.iter().enumerate() {
            let array =
                |bytes: usize| memory.allocate((skew + bytes as u64).max(1)).map(|address| address + skew);
            (arrays.inputs[n], arrays.outputs[n]) = (array(input.bytes.len())?, array(room[n])?);
            arrays.lens[n] = input.len.try_into().context("the input has too many elements for an `int`")?;
            memory.write(arrays.inputs[n], &input.bytes)?;
        }

        let region = |n: usize| Region {
            name: format!("output {n}"),
            address: arrays.outputs[n],
            len: room[n] as u64,
            layout: Layout::scalar(Type::U8),
            role: RegionRole::Output,
        };
        let options = &LaunchOptions { regions: vec![region(0), region(1)], ..options.clone() };
        let mut device = Device { cub, memory: &memory, options, run: Run::default(), error: None };
        let mut call = |temp: u64, bytes: &mut u64| {
            let hooks = device.hooks();
            // SAFETY: both are declared so in `cuda/`. The hooks outlive the call, and only the simulator follows
            // the addresses.
            let code = unsafe {
                cub.library.get::<unsafe extern "C" fn(*const c_void)>("stand_in_attach")?(
                    (&raw const hooks).cast(),
                );
                cub.library.get::<Entry>(&*format!("run_{rival}"))?(
                    temp,
                    bytes,
                    &arrays,
                    std::ptr::null_mut(),
                )
            };
            device.error.take().map_or(Ok(()), Err)?;
            ensure!(code == 0, "CUB's {rival} failed with CUDA error {code}");
            Ok(())
        };
        let mut temp_bytes = 0;
        call(0, &mut temp_bytes)?;
        call(memory.allocate(temp_bytes.max(1))?, &mut temp_bytes)?;

        let (mut outputs, mut count) = (room.map(|bytes| vec![0; bytes]), [0; 8]);
        outputs
            .iter_mut()
            .zip(arrays.outputs)
            .try_for_each(|(bytes, address)| memory.read(address, bytes))?;
        memory.read(arrays.count, &mut count)?;
        Ok(Run { outputs, count: usize::from_le_bytes(count), ..device.run })
    }
}
