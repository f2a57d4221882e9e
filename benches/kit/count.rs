//! A job on the simulator, where its work is counted.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Algorithm, Cub};
use pitchstone_simulator::{Counters, LaunchOptions};

use crate::jobs::Job;
use crate::report::Figure;

/// What one call did. `kernels` gives the registers and the spilt bytes of each.
fn figures<T: Element, U: Element>(
    job: &Job<T, U>,
    calls: u64,
    counts: Counters,
    kernels: &[(u32, u32)],
) -> Vec<Figure> {
    let ([read, written], len) = (job.least_bytes(), job.inputs[0].len() as f64);
    let over = |sectors: u64, least: usize| 32.0 * sectors as f64 / least as f64;
    let conflicts = counts.wavefronts - counts.conflict_free_wavefronts;
    let mut all = vec![
        Figure::new("launches_and_memsets", "calls", calls as f64, 0),
        Figure::new("unique_read_over_least", "read", over(counts.unique_load_sectors, read), 3),
        Figure::new("read_over_least", "read, all", over(counts.load_sectors, read), 3),
        Figure::new("unique_written_over_least", "written", over(counts.unique_store_sectors, written), 3),
        Figure::new("written_over_least", "written, all", over(counts.store_sectors, written), 3),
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

pub fn ours<T: Element, U: Element>(job: &Job<T, U>) -> Result<Vec<Figure>> {
    // A device of its own, which has loaded only this job's kernels.
    let cuda = Cuda::simulator()?;
    let mut vectors = job.upload(&cuda)?;
    // The first call of all also clears the stream's scratch memory.
    (job.ours)(&mut vectors)?;
    vectors.out = cuda.vector(job.room)?;
    let ((), profile) = cuda.profile(|| (job.ours)(&mut vectors))?;
    ensure!(job.wrote_right(&vectors)?, "our result is wrong");
    let kernels = kept_kernels(&cuda).into_iter().filter_map(|(_, resources)| resources);
    let kernels: Vec<_> = kernels.map(|used| (used.registers, used.spill_bytes)).collect();
    Ok(figures(job, profile.launches() + profile.memsets(), profile.__counters(), &kernels))
}

pub fn rival<T: Element + Pod, U: Element + Pod>(
    job: &Job<T, U>,
    algorithm: Algorithm,
    cub: &Cub,
) -> Result<Vec<Figure>> {
    let options = LaunchOptions { count: true, sanitize: false, ..LaunchOptions::default() };
    let run = cub.run(algorithm, cast_slice(&job.inputs.concat()), 0, &options)?;
    let result: Vec<U> = pod_collect_to_vec(&run.output);
    ensure!(result.len() == job.result_len && (job.is_right)(&result), "its result is wrong");
    let kernels: Vec<_> = run.launches.iter().map(|launch| (launch.registers, launch.spill_bytes)).collect();
    Ok(figures(job, run.launches.len() as u64 + run.memsets, run.total(), &kernels))
}
