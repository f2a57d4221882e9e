//! The jobs that race an everyday kernel against its twin: counted on the simulator, and timed on a GPU.

use anyhow::Result;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, Compiler};

use crate::effort::{ROUNDS, WARM_UPS};
use crate::everyday::race::{Contender, Race, Scale};
use crate::everyday::{Everyday, Twins};
use crate::report::{Figure, OURS, Report, Row};
use crate::time::take_turns;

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
    /// If the twins do not compile, that is reported, and our kernels run alone.
    pub fn new<'a>(cuda: &'a Cuda, is_gpu: bool, report: &mut Report) -> Result<Races<'a>> {
        let (major, minor) = cuda.properties().compute_capability;
        let twins = Twins::compile(&Compiler::from_env()?, Arch::new(major, minor)).unwrap_or_else(|why| {
            report.fail(format!("the twins: {why}"));
            Twins::default()
        });
        Ok(Races { cuda, twins, is_gpu })
    }

    /// Adds a row for the kernel, and one for its twin if their results agree. Only the twin can check ours, so without
    /// it our row says that it is unchecked.
    pub fn run(&self, kernel: &Everyday, report: &mut Report) -> Result<()> {
        let scale = if self.is_gpu { Scale::Timed } else { Scale::Counted };
        let mut race = kernel.prepare(self.cuda, &self.twins, scale)?;
        let (job, len) = (kernel.name, race.len);
        let resources = race.resources.into_iter().flat_map(|used| {
            [
                Figure::new("registers", "registers", used.registers.into(), 0),
                Figure::new("spill_bytes", "spills", used.spill_bytes.into(), 0),
            ]
        });
        let ours = |figures: Vec<Figure>| figures.into_iter().chain(resources.clone()).collect();

        // Ours is saved first, since a twin may hang or end the context. Its one profiled launch gives a rough time.
        let first = self.cuda.profile(|| race.launch(Contender::Ours))?.1;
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

        let profiles = match race.check_twin(self.cuda) {
            Ok(twin) => [first, twin],
            Err(why) => {
                if self.is_gpu
                    && let Ok(mut figures) = self.times(&mut race, &[Contender::Ours])
                {
                    let figures = ours(figures.remove(0));
                    report.add_row(Row { job, len, contender: OURS.into(), is_checked: false, figures })?;
                }
                return Err(why);
            }
        };
        let mut figures = match self.cuda.is_simulator() {
            true => profiles.iter().map(|profile| counts(profile, len)).collect(),
            false => self.times(&mut race, &[Contender::Ours, Contender::Twin])?,
        };
        if self.is_gpu
            && let ratio = figures[0][0].value / figures[1][0].value
            && ratio > AIM
        {
            report.note(format!("{job} misses the aim of {AIM} times its twin's time, at {ratio:.2}."));
        }
        report.add(job, len, OURS, ours(figures.remove(0)))?;
        report.add(job, len, "plain CUDA C", figures.remove(0))
    }

    /// The stand-in driver runs the same code, but its times mean nothing, so it gives no figures.
    fn times(&self, race: &mut Race, contenders: &[Contender]) -> Result<Vec<Vec<Figure>>> {
        let effort = if self.is_gpu { (WARM_UPS + ROUNDS, CALLS) } else { (1, 1) };
        let times = take_turns(self.cuda, contenders.len(), effort, |turn, calls| {
            Ok((0..calls).try_for_each(|_| race.launch(contenders[turn]))?)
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
