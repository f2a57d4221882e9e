//! Runs unmodified CUB on the simulator, through a small stand-in for the CUDA runtime.
//!
//! CUB is code that we did not write, so it keeps the simulator honest; and its counts of work are the baseline
//! for our own algorithms.

mod compile;
mod device;
mod queued;

use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub use compile::Build;
use device::Device;
use libloading::Library;
use pitchstone_codegen::ir::{Layout, Type};
use pitchstone_simulator::{Counters, Grid, LaunchOptions, Memory, Module, Region, RegionRole};
pub use queued::{Arrays, Queued};

/// `ALGORITHM` in `cuda/algorithms.cu`.
type Entry = unsafe extern "C" fn(u64, &mut u64, u64, u64, u64, u64, i32, *mut c_void) -> i32;

/// One of CUB's device-wide algorithms or a hand-written kernel, on fixed types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// The sum of `f32`.
    Reduce,
    /// The inclusive sums of `u32`.
    Scan,
    /// The inclusive sums of `f32`.
    ScanF32,
    /// The inclusive sums of `f64`.
    ScanF64,
    /// A radix sort of `u32`.
    Sort,
    /// The odd ones among `u32`.
    Select,
    /// 256 counts of `u8`, as `u32`.
    Histogram,
    /// `2 * x + y` on `f32`. The input is all the `x` and then all the `y`.
    Transform,
    /// The same by a hand-written kernel, for aligned arrays whose length is a multiple of four.
    Float4,
    /// The Gray codes of the inclusive sums of the squares of `u32`, through transform iterators.
    MapScanMap,
    /// The softmax of each row of 1,024 `f32`, in one kernel made of CUB's block-wide parts.
    Softmax,
}

impl Algorithm {
    /// CUB's own, which take any length and alignment.
    pub const ALL: [Algorithm; 6] =
        [Self::Reduce, Self::Scan, Self::Sort, Self::Select, Self::Histogram, Self::Transform];

    /// Its name in lower case.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The bytes of input for each element.
    pub fn input_bytes(self) -> usize {
        match self {
            Algorithm::Histogram => 1,
            Algorithm::Transform | Algorithm::Float4 | Algorithm::ScanF64 => 8,
            _ => 4,
        }
    }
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

/// What one call of an algorithm did.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// Its result.
    pub output: Vec<u8>,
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

/// CUB, compiled and loaded.
pub struct Cub {
    library: Library,
    module: Module,
    log: String,
}

impl Cub {
    /// Compiles CUB with nvcc, unless an earlier run has, and loads it.
    pub fn load() -> Result<Cub> {
        Cub::load_with(true)
    }

    /// The same; without CUB there is only [`Algorithm::Float4`].
    pub fn load_with(with_cub: bool) -> Result<Cub> {
        let compute_capability = pitchstone_simulator::device::COMPUTE_CAPABILITY;
        let (path, log) = compile::library(Build { compute_capability, with_cub, real_runtime: false })?;
        // SAFETY: the library is built from `cuda/`, where this function is declared so. A fat binary starts with
        // a header of 16 bytes, whose last 8 are the size of the rest.
        let (library, module) = unsafe {
            let library = Library::new(&path)?;
            let image = library.get::<extern "C" fn() -> *const u8>("stand_in_image")?();
            let len = 16 + image.add(8).cast::<usize>().read_unaligned();
            (library, Module::from_image(std::slice::from_raw_parts(image, len))?)
        };
        Ok(Cub { library, module, log })
    }

    /// Runs an algorithm on the bytes of its input. Each array starts `skew` elements past an aligned address.
    ///
    /// CUB chooses `Transform`'s tile by the first input that a process gives it, so count the largest first.
    pub fn run(&self, algorithm: Algorithm, input: &[u8], skew: u64, options: &LaunchOptions) -> Result<Run> {
        let (name, each) = (algorithm.name(), algorithm.input_bytes());
        ensure!(
            input.len().is_multiple_of(each),
            "{name} takes {each} bytes for each element, and got {}",
            input.len()
        );
        let n = i32::try_from(input.len() / each).context("the input has too many elements for an `int`")?;
        let (memory, widest) = (Memory::new(), if algorithm == Algorithm::ScanF64 { 8 } else { 4 });
        let array = |bytes: usize, element: u64| {
            Ok::<_, anyhow::Error>(memory.allocate((skew * element + bytes as u64).max(1))? + skew * element)
        };
        let upload = |bytes: &[u8]| {
            let address = array(bytes.len(), each.min(widest) as u64)?;
            Ok::<_, anyhow::Error>(memory.write(address, bytes).map(|()| address)?)
        };
        let (xs, ys) = input.split_at(n as usize * each.min(widest));
        let words = match algorithm {
            Algorithm::Reduce => 1,
            Algorithm::Histogram => 256,
            _ => n as usize * widest / 4,
        };
        let (xs, ys, out, kept) =
            (upload(xs)?, upload(ys)?, array(4 * words, widest as u64)?, memory.allocate(4)?);

        let (len, layout) = (words as u64, Layout::scalar(Type::U32));
        let regions =
            vec![Region { name: "the output".into(), address: out, len, layout, role: RegionRole::Output }];
        let options = &LaunchOptions { regions, ..options.clone() };
        let mut device = Device { cub: self, memory: &memory, options, run: Run::default(), error: None };
        let mut call = |temp: u64, bytes: &mut u64| {
            let hooks = device.hooks();
            // SAFETY: both are declared so in `cuda/`. The hooks outlive the call, and only the simulator follows
            // the addresses.
            let code = unsafe {
                self.library.get::<unsafe extern "C" fn(*const c_void)>("stand_in_attach")?(
                    (&raw const hooks).cast(),
                );
                self.library.get::<Entry>(&*format!("run_{name}"))?(
                    temp,
                    bytes,
                    xs,
                    ys,
                    out,
                    kept,
                    n,
                    std::ptr::null_mut(),
                )
            };
            device.error.take().map_or(Ok(()), Err)?;
            ensure!(code == 0, "CUB's {name} failed with CUDA error {code}");
            Ok(())
        };
        let mut temp_bytes = 0;
        call(0, &mut temp_bytes)?;
        call(memory.allocate(temp_bytes.max(1))?, &mut temp_bytes)?;

        let mut count = (words as u32).to_le_bytes();
        if algorithm == Algorithm::Select {
            memory.read(kept, &mut count)?;
        }
        let mut output = vec![0; 4 * words.min(u32::from_le_bytes(count) as usize)];
        memory.read(out, &mut output)?;
        Ok(Run { output, ..device.run })
    }
}
