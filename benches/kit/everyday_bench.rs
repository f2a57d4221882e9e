//! Compares each everyday kernel with its reference kernel: counted on the simulator, and timed on a GPU.

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, Compiler};

use crate::everyday::pair::{Contender, KernelPair, Scale};
use crate::everyday::{Everyday, ReferenceKernels};
use crate::report::{Figure, OURS, Report, Row};
use crate::time::time_interleaved;
use crate::timing_plan::{ROUNDS, WARM_UPS};

/// The greatest ratio of our time to the reference kernel's that we aim for. The report names each kernel
/// above it.
const AIM: f64 = 1.05;

/// The number of launches between two events. Each launch is long enough to hide the host's overhead.
const CALLS: usize = 3;

/// Runs the everyday kernels and their reference kernels on one device.
pub struct EverydayBench<'a> {
    cuda: &'a Cuda,
    references: ReferenceKernels,
    /// Whether the device's times mean anything.
    is_gpu: bool,
}

impl EverydayBench<'_> {
    /// Compiles the reference kernels. If that fails, the failure is reported, and our kernels run alone.
    pub fn new<'a>(cuda: &'a Cuda, is_gpu: bool, report: &mut Report) -> Result<EverydayBench<'a>> {
        let (major, minor) = cuda.properties().compute_capability;
        let references = ReferenceKernels::compile(&Compiler::from_env()?, Arch::new(major, minor))
            .unwrap_or_else(|why| {
                report.fail(format!("the reference kernels: {why}"));
                ReferenceKernels::default()
            });
        Ok(EverydayBench { cuda, references, is_gpu })
    }

    /// Adds a row for our kernel, and one for its reference kernel if their results agree. Nothing else
    /// checks our result, so if the reference kernel fails, our row is marked as unchecked.
    pub fn run(&self, kernel: &Everyday, report: &mut Report) -> Result<()> {
        let scale = if self.is_gpu { Scale::Timed } else { Scale::Counted };
        let mut pair = kernel.prepare(self.cuda, &self.references, scale)?;
        let (job, len) = (kernel.name, pair.len);
        let resources = pair.resources.into_iter().flat_map(|used| {
            [
                Figure::new("registers", "registers", used.registers.into(), 0),
                Figure::new("spill_bytes", "spills", used.spill_bytes.into(), 0),
            ]
        });
        let ours = |figures: Vec<Figure>| figures.into_iter().chain(resources.clone()).collect();

        // Our row is saved first, since a reference kernel may hang or destroy the context. One profiled
        // launch gives it a rough time.
        let first = self.cuda.profile(|| pair.launch(Contender::Ours))?.1;
        let figures = match first.time() {
            None => counts(&first, len),
            Some(time) => Vec::from_iter(self.is_gpu.then(|| Figure::microseconds(time))),
        };
        self.cuda.sync()?;
        report.add_row(Row {
            job,
            len,
            contender: OURS.into(),
            is_checked: false,
            figures: ours(figures),
        })?;

        let profiles = match pair.check_reference(self.cuda) {
            Ok(reference) => [first, reference],
            Err(why) => {
                if self.is_gpu
                    && let Ok(mut figures) = self.times(&mut pair, &[Contender::Ours])
                {
                    let figures = ours(figures.remove(0));
                    report.add_row(Row { job, len, contender: OURS.into(), is_checked: false, figures })?;
                }
                return Err(why);
            }
        };
        let mut figures = match self.cuda.is_simulator() {
            true => profiles.iter().map(|profile| counts(profile, len)).collect(),
            false => self.times(&mut pair, &[Contender::Ours, Contender::Reference])?,
        };
        if self.is_gpu
            && let ratio = figures[0][0].value / figures[1][0].value
            && ratio > AIM
        {
            report.note(format!(
                "{job} misses the aim of {AIM} times its reference kernel's time, at {ratio:.2}."
            ));
        }
        report.add(job, len, OURS, ours(figures.remove(0)))?;
        report.add(job, len, "plain CUDA C", figures.remove(0))
    }

    /// Times the contenders, and returns the figures of each. On the stand-in driver they run but have no
    /// figures, since its times mean nothing.
    fn times(&self, pair: &mut KernelPair, contenders: &[Contender]) -> Result<Vec<Vec<Figure>>> {
        let repetitions = if self.is_gpu { (WARM_UPS + ROUNDS, CALLS) } else { (1, 1) };
        let times = time_interleaved(self.cuda, contenders.len(), repetitions, |index, calls| {
            Ok((0..calls).try_for_each(|_| pair.launch(contenders[index]))?)
        })?;
        Ok(times
            .into_iter()
            .map(|time| Vec::from_iter(self.is_gpu.then(|| Figure::microseconds(time))))
            .collect())
    }
}

fn counts(profile: &Profile, len: usize) -> Vec<Figure> {
    let each = |count: u64| count as f64 / len as f64;
    vec![
        Figure::new("instructions_per_element", "instructions", each(profile.instructions()), 3).compared(),
        Figure::new("sectors_per_element", "sectors", each(profile.sectors()), 3).compared(),
    ]
}
