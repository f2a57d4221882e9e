//! The GPU kit's benchmark. It compares our algorithms with CUB and cuBLAS, compares everyday kernels with
//! plain CUDA C, and measures the host's overhead. All contenders get the same random data, and every result
//! is checked.
//!
//! On a GPU the jobs are timed. On the simulator their work is counted.

// The library's module is compiled again here, because the sweep needs its private tilings. That also shows
// that the algorithms use only the public API.
#[allow(dead_code, unused_imports)]
#[path = "../../src/algorithms/mod.rs"]
mod algorithms;
mod baselines;
mod count;
mod cublas;
mod everyday;
mod everyday_bench;
mod host;
mod job;
mod jobs;
mod options;
mod report;
mod sweep;
mod tensor_sweep;
mod time;
mod timing_plan;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use baselines::Baselines;
use everyday_bench::EverydayBench;
use host::Host;
use job::Baseline;
use jobs::Entry;
use options::Options;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Cub, prepare};
use report::{OURS, Report};
use sweep::Sweep;
use time::TimedJob;

/// The largest side of a matrix product, chosen so that it takes about as long as the other jobs.
const MOST_SIDE_ON_A_GPU: usize = 4096;
const MOST_SIDE_SIMULATED: usize = 512;

/// Runs the baselines: directly on the simulator, or through a driver, which may be the stand-in.
enum BaselineRunner {
    Simulator(Cub),
    Gpu(Baselines),
}

struct Bench<'a> {
    cuda: &'a Cuda,
    runner: BaselineRunner,
    is_gpu: bool,
    with_cub: bool,
}

impl Bench<'_> {
    /// Runs one algorithm and its baselines at one size, unless the report has that size already. A matrix
    /// product or an attention uses `side` in place of `len`.
    fn job(&self, entry: &Entry, len: usize, side: usize, report: &mut Report) -> Result<()> {
        let (name, len) =
            (entry.name, if entry.name == "matmul" || entry.group == "tensor" { side * side } else { len });
        if report.rows.iter().any(|row| (row.job, row.len) == (name, len)) {
            return Ok(());
        }
        let mut job = (entry.make)(len);
        job.baselines.extend(entry.baseline.filter(|_| self.with_cub).map(Baseline::Cub));
        let no_cublas = match &self.runner {
            BaselineRunner::Simulator(_) => Some("it needs a GPU".to_owned()),
            BaselineRunner::Gpu(baselines) => baselines.cublas.as_ref().err().map(|why| format!("{why:#}")),
        };
        if let (Some(why), [Baseline::Cublas(_) | Baseline::CublasHalf(_)]) = (no_cublas, &job.baselines[..])
        {
            report.note(format!("cuBLAS did not run: {why}."));
            job.baselines.clear();
        }
        let cub = match &self.runner {
            BaselineRunner::Gpu(baselines) => {
                return TimedJob::new(self.cuda, baselines, &job, self.is_gpu).run(name, report);
            }
            BaselineRunner::Simulator(cub) => cub,
        };
        report.add(name, len, OURS, count::ours(&job)?)?;
        for &baseline in &job.baselines {
            let Some(function) = baseline.function() else { continue };
            match count::baseline(&job, function, cub) {
                Ok(figures) => report.add(name, len, baseline.name(), figures)?,
                Err(why) => report.fail(format!("{name} of {len}: {}: {why:#}", baseline.name())),
            }
        }
        Ok(())
    }
}

/// Runs one job, and prints its verdict in the style of a test, for the kit's script to read. Returns an
/// error only if nothing more can run in this process.
fn attempt(
    cuda: &Cuda,
    name: &str,
    report: &mut Report,
    job: impl FnOnce(&mut Report) -> Result<()>,
) -> Result<()> {
    let before = report.failures.len();
    if let Err(why) = job(report) {
        report.fail(format!("{name}: {why:#}"));
    }
    eprintln!("job {name} ... {}", if report.failures.len() == before { "ok" } else { "FAILED" });
    report.save()?;
    // The first wait may just return a kernel's panic. An error from the second means that the context is
    // lost.
    Ok(cuda.sync().or_else(|_| cuda.sync())?)
}

fn measure(options: &Options, report: &mut Report) -> Result<()> {
    let cuda = Cuda::new()?;
    // The stand-in driver's device says so in its name.
    let is_gpu = !cuda.properties().name.to_lowercase().contains("simulator");
    report.setting = vec![
        ("device", cuda.properties().name.clone()),
        ("compiler", cuda.compiler()?),
        ("memory", cuda.pool().kind().to_string()),
        ("seed", random_seed().to_string()),
    ];
    if !is_gpu {
        report.note("Nothing was timed, since this is no GPU. Instructions, sectors, wavefronts and conflicts are for each element.");
    }
    let (default_sizes, most_side) =
        if is_gpu { (&[16, 20, 24, 28][..], MOST_SIDE_ON_A_GPU) } else { (&[22][..], MOST_SIDE_SIMULATED) };
    let sizes = if options.log2.is_empty() { default_sizes } else { &options.log2 };
    let side = |len| jobs::basic::shape(len).0.min(most_side);

    if options.sweep {
        report.note("The first row of each job is its default.");
        let len = 1 << sizes[sizes.len() - 1];
        return options.jobs.iter().try_for_each(|&Entry { name: job, .. }| {
            let sweep = Sweep { cuda: &cuda, job, len, side: side(len), is_gpu, seen: Default::default() };
            attempt(&cuda, job, report, |report| sweep.run().map(|rows| report.rows.extend(rows)))
        });
    }
    // The host's jobs come first, since they are quick and need no baseline to be compiled.
    for &job in &options.host {
        attempt(&cuda, job, report, |report| Host { cuda: &cuda, job, is_gpu, report }.run())?;
    }
    if !options.jobs.is_empty() {
        let with_cub = options.with_cub;
        let functions: Vec<_> =
            options.jobs.iter().filter_map(|entry| entry.baseline.filter(|_| with_cub)).collect();
        let runner = match cuda.is_simulator() {
            true => {
                prepare(Cub::BUILD, &functions);
                BaselineRunner::Simulator(Cub::default())
            }
            false => BaselineRunner::Gpu(Baselines::new(&cuda, is_gpu, &functions)?),
        };
        let bench = Bench { cuda: &cuda, runner, is_gpu, with_cub };
        for &entry in &options.jobs {
            let job = entry.name;
            attempt(&cuda, job, report, |report| {
                for &log2 in sizes {
                    eprintln!("{job}, 2^{log2}");
                    if let Err(why) = bench.job(entry, 1 << log2, side(1 << log2), report) {
                        report.fail(format!("{job} of 2^{log2}: {why:#}"));
                        cuda.sync().or_else(|_| cuda.sync())?;
                    }
                }
                Ok(())
            })?;
        }
        if let BaselineRunner::Gpu(baselines) = bench.runner {
            baselines.close()?;
        }
    }
    if !options.everyday.is_empty() {
        let bench = EverydayBench::new(&cuda, is_gpu, report)?;
        for kernel in &options.everyday {
            attempt(&cuda, kernel.name, report, |report| bench.run(kernel, report))?;
        }
    }
    Ok(())
}

fn run(options: Options) -> Result<()> {
    if options.list {
        options.names().for_each(|name| println!("{name}"));
        return Ok(());
    }
    let mut report = Report { path: options.json.clone(), ..Report::default() };
    let outcome = measure(&options, &mut report);
    if !report.rows.is_empty() {
        print!("{report}");
    }
    outcome?;
    ensure!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    Ok(())
}

fn main() -> ExitCode {
    if std::env::args_os().any(|word| word == "--help") {
        println!("{}", options::usage());
        return ExitCode::SUCCESS;
    }
    let options = match Options::parse(std::env::args_os().skip(1)) {
        Ok(options) => options,
        Err(why) => {
            eprintln!("error: {why}\n\n{}", options::usage());
            return ExitCode::from(2);
        }
    };
    match run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
