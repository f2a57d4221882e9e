//! Runs a job on the simulator, and counts the work of our code and of a baseline.

use anyhow::{Result, ensure};

use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Cub;
use pitchstone_simulator::{Counters, LaunchOptions};

use crate::job::Job;
use crate::report::Figure;

/// Turns the counters of one run of `job` into its figures. `calls` is the number of launches and memsets,
/// and `kernels` holds the registers and the spilled bytes of each kernel.
fn figures(job: &Job, calls: u64, counts: Counters, kernels: &[(u32, u32)]) -> Vec<Figure> {
    let (least, len) = (job.least_bytes(), job.len as f64);
    let over = |sectors: u64| 32.0 * sectors as f64 / least as f64;
    let conflicts = counts.wavefronts - counts.conflict_free_wavefronts;
    let mut all = vec![
        Figure::new("launches_and_memsets", "calls", calls as f64, 0).compared(),
        Figure::new(
            "unique_bytes_over_least",
            "unique bytes",
            over(counts.unique_load_sectors + counts.unique_store_sectors),
            3,
        )
        .compared(),
        Figure::new("sectors_over_least", "sectors", over(counts.load_sectors + counts.store_sectors), 3)
            .compared(),
        Figure::new("share_in_16_bytes", "16-byte", counts.wide_bytes as f64 / counts.global_bytes as f64, 2),
        Figure::new("instructions_per_element", "instructions", counts.instructions as f64 / len, 3)
            .compared(),
        Figure::new("wavefronts_per_element", "wavefronts", counts.wavefronts as f64 / len, 4).compared(),
        Figure::new("bank_conflicts_per_element", "conflicts", conflicts as f64 / len, 4),
    ];
    if let Some(registers) = kernels.iter().map(|kernel| kernel.0).max() {
        let spills: u32 = kernels.iter().map(|kernel| kernel.1).max().unwrap_or(0);
        all.push(Figure::new("registers", "registers", registers.into(), 0));
        all.push(Figure::new("spill_bytes", "spills", spills.into(), 0));
    }
    all
}

/// Runs our code for `job` and returns its figures. Fails if the result is wrong.
pub fn ours(job: &Job) -> Result<Vec<Figure>> {
    // A fresh simulator, so that `kept_kernels` lists only this job's kernels.
    let cuda = Cuda::simulator()?;
    // A stream's first call also clears its scratch memory, so that call is not counted.
    (job.upload)(&cuda)?.queue()?;
    let mut ours = (job.upload)(&cuda)?;
    let ((), profile) = cuda.profile(|| ours.queue())?;
    ensure!(job.is_right(&ours.outcome()?), "our result is wrong");
    let kernels = kept_kernels(&cuda).into_iter().filter_map(|(_, resources)| resources);
    let kernels: Vec<_> = kernels.map(|used| (used.registers, used.spill_bytes)).collect();
    Ok(figures(job, profile.launches() + profile.memsets(), profile.__counters(), &kernels))
}

/// Runs the baseline `function` for `job` and returns its figures. Fails if the result is wrong.
pub fn baseline(job: &Job, function: &str, cub: &Cub) -> Result<Vec<Figure>> {
    let options = LaunchOptions { count: true, sanitize: false, ..LaunchOptions::default() };
    let mut run = cub.run(function, &job.inputs, (job.output_bytes, 0), &options)?;
    ensure!(job.is_right(&(std::mem::take(&mut run.outputs), run.count)), "its result is wrong");
    let kernels: Vec<_> = run.launches.iter().map(|launch| (launch.registers, launch.spill_bytes)).collect();
    Ok(figures(job, run.launches.len() as u64 + run.memsets, run.total(), &kernels))
}
