//! The jobs that race an everyday kernel against its twin: counted on the simulator, and timed on a GPU.

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, Compiler};

use crate::everyday::race::{Contender, Race, Scale};
use crate::everyday::{Everyday, Twins};
use crate::report::{Figure, OURS, Report, Row};
use crate::time::{ROUNDS, WARM_UPS, take_turns};

/// The aim: the most time that a kernel should take, over its twin's.
const AIM: f64 = 1.05;

/// The launches between two events. Each is long enough to hide the host's time.
const CALLS: usize = 3;

pub struct Races<'a> {
    cuda: &'a Cuda,
    twins: Twins,
    /// Whether the device's times mean anything.
    is_gpu: bool,
}

impl Races<'_> {
    pub fn new(cuda: &Cuda, is_gpu: bool) -> Result<Races<'_>> {
        let (major, minor) = cuda.properties().compute_capability;
        Ok(Races { cuda, twins: Twins::compile(&Compiler::from_env()?, Arch::new(major, minor))?, is_gpu })
    }

    /// Adds a row for the kernel and one for its twin, if their results agree.
    pub fn run(&self, kernel: &Everyday, report: &mut Report) -> Result<()> {
        let scale = if self.is_gpu { Scale::Timed } else { Scale::Counted };
        let mut race = kernel.prepare(self.cuda, &self.twins, scale)?;
        let profiles = race.check(self.cuda)?;
        let mut figures = match self.cuda.is_simulator() {
            true => profiles.map(|profile| counts(&profile, race.len)),
            false => self.times(kernel, &mut race, report)?,
        };
        figures[0].extend(race.resources.into_iter().flat_map(|used| {
            [
                Figure::new("registers", "registers", used.registers.into(), 0),
                Figure::new("spill_bytes", "spills", used.spill_bytes.into(), 0),
            ]
        }));
        let row = |(contender, figures): (&str, _)| Row {
            job: kernel.name,
            len: race.len,
            contender: contender.into(),
            figures,
        };
        report.rows.extend([OURS, "plain CUDA C"].into_iter().zip(figures).map(row));
        Ok(())
    }

    /// The stand-in driver runs the same code, but its times mean nothing, so it gives no figures.
    fn times(&self, kernel: &Everyday, race: &mut Race, report: &mut Report) -> Result<[Vec<Figure>; 2]> {
        let effort = if self.is_gpu { (WARM_UPS + ROUNDS, CALLS) } else { (1, 1) };
        let times = take_turns(self.cuda, 2, effort, |turn, calls| {
            Ok((0..calls).try_for_each(|_| race.launch([Contender::Ours, Contender::Twin][turn]))?)
        })?;
        if !self.is_gpu {
            return Ok(Default::default());
        }
        let [ours, twin] = [times[0], times[1]].map(|time| time.as_secs_f64() * 1e6);
        if ours > AIM * twin {
            report.note(format!(
                "{} misses the aim of {AIM} times its twin's time, at {:.2}.",
                kernel.name,
                ours / twin
            ));
        }
        Ok([ours, twin].map(|time| vec![Figure::new("microseconds", "microseconds", time, 1).compared()]))
    }
}

fn counts(profile: &Profile, len: usize) -> Vec<Figure> {
    let each = |count: u64| count as f64 / len as f64;
    vec![
        Figure::new("instructions_per_element", "instructions", each(profile.instructions()), 3).compared(),
        Figure::new("sectors_per_element", "sectors", each(profile.sectors()), 3).compared(),
    ]
}
