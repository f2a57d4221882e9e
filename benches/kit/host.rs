//! Measures the host's overhead: of a launch, a `call`, a graph, and copies to and from host memory.
//!
//! The host's clock times each, from the first call until the last call's work has ended.

use std::panic::catch_unwind;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use pitchstone::prelude::*;

use crate::jobs::basic::saxpy;
use crate::report::{Figure, OURS, Report};
use crate::time::median;
use crate::timing_plan::{ROUNDS, WARM_UPS};

pub const NAMES: [&str; 5] = ["launch", "call", "graph", "upload", "download"];

/// The length of a small launch: so short that the GPU keeps up with the host.
const FEW: usize = 256;

/// The number of launches in the graph.
const STEPS: usize = 32;

/// One of the jobs in [`NAMES`], and the report that receives its figures.
pub struct Host<'a> {
    pub cuda: &'a Cuda,
    pub job: &'static str,
    /// Whether the device is a real GPU. On any other, each contender runs and is checked, but has no
    /// figures.
    pub is_gpu: bool,
    pub report: &'a mut Report,
}

impl Host<'_> {
    pub fn run(&mut self) -> Result<()> {
        match self.job {
            "launch" => self.launch(),
            "call" => self.call(),
            "graph" => self.graph(),
            "upload" => self.upload(),
            _ => self.download(),
        }
    }

    /// Returns the median time of one call. Each round makes `calls` calls, and then waits. For a copy of
    /// `bytes`, the figures include the bandwidth.
    fn time(
        &self,
        (calls, bytes): (u32, Option<usize>),
        mut call: impl FnMut() -> Result<()>,
        wait: impl Fn() -> Result<()>,
    ) -> Result<Vec<Figure>> {
        let (rounds, calls) = if self.is_gpu { (WARM_UPS + ROUNDS, calls) } else { (1, 2) };
        let round = |_| {
            let start = Instant::now();
            (0..calls).try_for_each(|_| call())?;
            wait().map(|()| start.elapsed() / calls)
        };
        let time = median((0..rounds).map(round).collect::<Result<_>>()?);
        let figures =
            [Figure::microseconds(time)].into_iter().chain(bytes.map(|bytes| Figure::bandwidth(bytes, time)));
        Ok(figures.filter(|_| self.is_gpu).collect())
    }

    fn time_ours(
        &self,
        workload: (u32, Option<usize>),
        mut call: impl FnMut() -> pitchstone::Result<()>,
    ) -> Result<Vec<Figure>> {
        self.time(workload, || Ok(call()?), || Ok(self.cuda.sync()?))
    }

    fn add(&mut self, contender: &str, len: usize, figures: Vec<Figure>, is_right: bool) -> Result<()> {
        ensure!(is_right, "{contender}'s result is wrong");
        self.report.add(self.job, len, contender, figures)
    }

    fn launch(&mut self) -> Result<()> {
        let (kernel, xs) = (self.cuda.capture(256, saxpy)?, self.cuda.filled(FEW, 1.0)?);
        let mut out = self.cuda.vector(FEW)?;
        let figures = self.time_ours((500, None), || kernel.launch((2.0, &xs, &xs), &mut out))?;
        self.add(OURS, FEW, figures, out.copy_out()? == [3.0; FEW])?;
        if self.cuda.is_simulator() {
            self.report.note("cudarc did not run: it needs a driver.");
            return Ok(());
        }
        // cudarc panics if it finds no driver, or the driver lacks a symbol.
        let outcome = catch_unwind(std::panic::AssertUnwindSafe(|| self.launch_with_cudarc()));
        outcome.unwrap_or_else(|_| Err(anyhow!("cudarc panicked")))
    }

    /// Times cudarc's launch of saxpy. It uses stream 0, where cudarc records no events and so is at its
    /// fastest.
    fn launch_with_cudarc(&mut self) -> Result<()> {
        const SOURCE: &str = r#"extern "C" __global__ void saxpy(float a, const float* xs, const float* ys, float* out) {
            out[threadIdx.x] = a * xs[threadIdx.x] + ys[threadIdx.x];
        }"#;
        let (properties, compiler) =
            (self.cuda.properties(), pitchstone_codegen::toolchain::Compiler::from_env()?);
        let image = compiler
            .compile(
                "saxpy",
                SOURCE,
                properties.arch().parse().map_err(pitchstone_codegen::toolchain::Error::from)?,
            )?
            .image;
        let context = CudaContext::new(properties.ordinal as usize)?;
        let function = context.load_module(cudarc::nvrtc::Ptx::from_binary(image))?.load_function("saxpy")?;
        let stream = context.default_stream();
        let (xs, mut out) = (stream.clone_htod(&[1.0f32; FEW])?, stream.alloc_zeros::<f32>(FEW)?);
        let shape = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (FEW as u32, 1, 1), shared_mem_bytes: 0 };
        let launch = || {
            let mut launch = stream.launch_builder(&function);
            launch.arg(&2.0f32).arg(&xs).arg(&xs).arg(&mut out);
            // SAFETY: the arguments match the kernel's parameters, and each array has an element for each
            // thread.
            unsafe { launch.launch(shape) }?;
            Ok(())
        };
        let figures = self.time((500, None), launch, || Ok(stream.synchronize()?))?;
        let result = stream.clone_dtoh(&out)?;
        stream.synchronize()?;
        self.add("cudarc", FEW, figures, result == [3.0; FEW])
    }

    /// Times `call`, which allocates its output, beside `launch`. The larger size would reveal page faults.
    fn call(&mut self) -> Result<()> {
        let kernel = self.cuda.capture(256, saxpy)?;
        for (len, calls) in [(FEW, 500), (self.large(), 10)] {
            let (xs, mut out) = (self.cuda.filled(len, 1.0)?, self.cuda.vector(len)?);
            let is_right =
                |result: &CUDAVector<f32>| result.copy_out().map(|all| all.iter().all(|&x| x == 3.0));
            let figures = self.time_ours((calls, None), || kernel.call((2.0, &xs, &xs)).map(drop))?;
            self.add(OURS, len, figures, is_right(&kernel.call((2.0, &xs, &xs))?)?)?;
            let figures = self.time_ours((calls, None), || kernel.launch((2.0, &xs, &xs), &mut out))?;
            self.add("`launch`", len, figures, is_right(&out)?)?;
        }
        Ok(())
    }

    /// Times a chain of launches, each of which adds one, both as a graph and launched one by one.
    fn graph(&mut self) -> Result<()> {
        let (cuda, kernel) = (self.cuda, self.cuda.capture(256, saxpy)?);
        let ones = cuda.filled(FEW, 1.0)?;
        let chain = |[even, odd]: &mut [CUDAVector<f32>; 2]| {
            even.fill(0.0)?;
            (0..STEPS / 2).try_for_each(|_| {
                kernel.launch((1.0, &ones, &*even), &mut *odd)?;
                kernel.launch((1.0, &ones, &*odd), &mut *even)
            })
        };
        let pair = || Ok::<_, pitchstone::Error>([cuda.vector(FEW)?, cuda.vector(FEW)?]);
        let (mut recorded, mut direct) = (pair()?, pair()?);
        let graph = cuda.record(|| chain(&mut recorded))?;
        let figures = self.time_ours((20, None), || graph.launch())?;
        self.add(OURS, STEPS, figures, recorded[0].copy_out()? == [STEPS as f32; FEW])?;
        let figures = self.time_ours((20, None), || chain(&mut direct))?;
        self.add("one by one", STEPS, figures, direct[0].copy_out()? == [STEPS as f32; FEW])
    }

    /// Returns the length of a large vector, which takes 64 MiB on a GPU.
    fn large(&self) -> usize {
        if self.is_gpu { 1 << 24 } else { 1 << 10 }
    }

    fn upload(&mut self) -> Result<()> {
        for (len, calls) in [(FEW, 100), (self.large(), 1)] {
            let (cuda, data, workload) = (self.cuda, random_vec::<u32>(len), (calls, Some(4 * len)));
            let figures = self.time_ours(workload, || cuda.copy_in(&data).map(drop))?;
            self.add("`copy_in`", len, figures, cuda.copy_in(&data)?.copy_out()? == data)?;

            let mut xs = cuda.vector(len)?;
            let figures = self.time_ours(workload, || xs.copy_from(&data))?;
            self.add("`copy_from`", len, figures, xs.copy_out()? == data)?;

            let (mut xs, mut pinned) = (cuda.vector(len)?, cuda.host_vector(len, Placement::NearDevice)?);
            pinned.as_mut_slice()?.copy_from_slice(&data);
            let figures = self.time_ours(workload, || xs.copy_from_async(&pinned))?;
            self.add("a `HostVector`", len, figures, xs.copy_out()? == data)?;
        }
        Ok(())
    }

    fn download(&mut self) -> Result<()> {
        for (len, calls) in [(FEW, 100), (self.large(), 1)] {
            let (data, workload) = (random_vec::<u32>(len), (calls, Some(4 * len)));
            let (xs, mut target) = (self.cuda.copy_in(&data)?, vec![0; len]);
            let figures = self.time_ours(workload, || xs.copy_out().map(drop))?;
            self.add("`copy_out`", len, figures, xs.copy_out()? == data)?;

            let figures = self.time_ours(workload, || xs.copy_to(&mut target))?;
            self.add("`copy_to`", len, figures, target == data)?;

            let mut pinned = self.cuda.host_vector(len, Placement::NearDevice)?;
            let figures = self.time_ours(workload, || pinned.copy_from_async(&xs))?;
            self.add("a `HostVector`", len, figures, *pinned.as_slice()? == data)?;
        }
        Ok(())
    }
}
