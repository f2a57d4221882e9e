//! The benchmark: our algorithms beside CUB's, and everyday kernels beside plain CUDA C, on the same random data in one
//! run, with every result checked.
//!
//! A GPU times them. The simulator counts their work.

// A copy of the library's module, whose tilings are not public. It also shows that a user could have written it.
#[allow(dead_code, unused_imports)]
#[path = "../../src/algorithms/mod.rs"]
mod algorithms;
mod count;
mod cublas;
mod everyday;
mod jobs;
mod options;
mod report;
mod sweep;
mod time;
mod twins;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use jobs::{Job, Rival};
use options::Options;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Algorithm, Cub};
use report::{Report, Row};
use sweep::Sweep;
use time::Gpu;
use twins::Races;

/// The largest products, which take about as long as the other jobs do.
const MOST_SIDE_ON_A_GPU: usize = 4096;
const MOST_SIDE_SIMULATED: usize = 512;

enum Arena {
    Simulator(Cub),
    Gpu(Gpu),
}

struct Bench<'a> {
    arena: Arena,
    with_cub: bool,
    report: &'a mut Report,
}

impl Bench<'_> {
    fn contest<T: Element + Pod, U: Element + Pod>(
        &mut self,
        name: &'static str,
        mut job: Job<T, U>,
    ) -> Result<()> {
        job.rivals.retain(|&rival| self.with_cub || rival == Rival::Cuda(Algorithm::Float4));
        let (results, no_cublas) = match &self.arena {
            Arena::Simulator(cub) => (count::all(&job, cub)?, Some("it needs a GPU".to_owned())),
            Arena::Gpu(gpu) => (gpu.race(&job)?, gpu.cublas.as_ref().err().map(|why| format!("{why:#}"))),
        };
        if let (Some(why), [Rival::Cublas(_)]) = (no_cublas, &job.rivals[..]) {
            self.report.note(format!("cuBLAS did not run: {why}."));
        }
        let len = job.inputs[0].len();
        let row =
            |(contender, figures): (&str, _)| Row { job: name, len, contender: contender.into(), figures };
        self.report.rows.extend(results.into_iter().map(row));
        Ok(())
    }

    fn job(&mut self, name: &'static str, len: usize, side: usize) -> Result<()> {
        match name {
            "saxpy" => self.contest(name, jobs::saxpy_job(len)),
            "sum" => self.contest(name, jobs::sum_job(len)),
            "scan" => self.contest(name, jobs::scan_job(len)),
            "filter" => self.contest(name, jobs::filter_job(len)),
            "histogram" => self.contest(name, jobs::histogram_job(len)),
            "sort" => self.contest(name, jobs::sort_job(len)),
            "transpose" => self.contest(name, jobs::transpose_job(len)),
            "softmax" => self.contest(name, jobs::softmax_job(len)),
            "map-scan-map" => self.contest(name, jobs::map_scan_map_job(len)),
            "matmul" if self.report.rows.iter().any(|row| (row.job, row.len) == (name, side * side)) => {
                Ok(())
            }
            "matmul" => self.contest(name, jobs::matmul_job(side)),
            other => unreachable!("the options admit no job {other}"),
        }
    }
}

/// Adds to `report` as it goes, and calls `save` after each job, so that a run which is cut short keeps what it has.
fn measure(options: &Options, report: &mut Report, save: impl Fn(&Report) -> Result<()>) -> Result<()> {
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
    let side = |len| jobs::shape(len).0.min(most_side);

    if options.sweep {
        report.note("The first row of each job is its default.");
        let len = 1 << sizes[sizes.len() - 1];
        return options.jobs.iter().try_for_each(|&job| {
            match (Sweep { cuda: &cuda, job, len, side: side(len), is_gpu, seen: Default::default() }).run() {
                Ok(rows) => report.rows.extend(rows),
                Err(why) => report.fail(format!("{job}: {why:#}")),
            }
            save(report)
        });
    }
    if !options.jobs.is_empty() {
        let with_cub = options.with_cub;
        let arena = match cuda.is_simulator() {
            true => Arena::Simulator(Cub::load_with(with_cub)?),
            false => Arena::Gpu(Gpu::new(&cuda, is_gpu, with_cub)?),
        };
        let mut bench = Bench { arena, with_cub, report };
        for &job in &options.jobs {
            for &log2 in sizes {
                eprintln!("{job}, 2^{log2}");
                if let Err(why) = bench.job(job, 1 << log2, side(1 << log2)) {
                    bench.report.fail(format!("{job} of 2^{log2}: {why:#}"));
                }
                save(bench.report)?;
            }
        }
        if let Arena::Gpu(gpu) = bench.arena {
            gpu.close()?;
        }
    }
    if !options.everyday.is_empty() {
        let races = Races::new(&cuda, is_gpu)?;
        for kernel in &options.everyday {
            eprintln!("{}", kernel.name);
            if let Err(why) = races.run(kernel, report) {
                report.fail(format!("{}: {why:#}", kernel.name));
            }
            save(report)?;
        }
    }
    Ok(())
}

fn run(options: Options) -> Result<()> {
    let save = |report: &Report| match &options.json {
        Some(path) => {
            std::fs::write(path, report.json()).with_context(|| format!("cannot write {}", path.display()))
        }
        None => Ok(()),
    };
    let mut report = Report::default();
    let outcome = measure(&options, &mut report, save);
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
