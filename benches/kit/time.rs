//! Times a job's contenders on a GPU, by events.

use std::time::Duration;

use anyhow::{Result, ensure};
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Arrays;

use crate::baselines::{Baselines, Buffers};
use crate::job::{Baseline, Job, Ours};
use crate::report::{Figure, OURS, Report};
use crate::timing_plan::{TimingPlan, WARM_UPS};

/// The code that a contender runs, with its copies of the data.
enum Code {
    Ours(Vec<Box<dyn Ours>>),
    Baseline {
        baseline: Baseline,
        copies: Vec<Buffers>,
        arrays: Vec<Arrays>,
        temp: CUDAVector<u8>,
    },
    /// A device-to-device copy that moves as many bytes as the job must, to show the attainable bandwidth.
    /// Each call copies one part of `from` to the matching part of `to`.
    Copy {
        from: CUDAVector<u8>,
        to: CUDAVector<u8>,
    },
}

struct Contender {
    name: &'static str,
    code: Code,
    /// The number of calls made so far, which chooses the next copy of the data.
    calls: usize,
}

/// Times one job at one size.
pub struct TimedJob<'a> {
    cuda: &'a Cuda,
    baselines: &'a Baselines,
    job: &'a Job,
    plan: TimingPlan,
    bytes: usize,
}

impl<'a> TimedJob<'a> {
    pub fn new(cuda: &'a Cuda, baselines: &'a Baselines, job: &'a Job, is_real: bool) -> Self {
        let (bytes, cache_bytes) = (job.least_bytes(), cuda.properties().l2_cache_size as usize);
        let plan = if is_real { TimingPlan::new(bytes, cache_bytes) } else { TimingPlan::REHEARSAL };
        TimedJob { cuda, baselines, job, plan, bytes }
    }

    /// Times our code, each baseline and a plain copy, and adds their rows. Our code is first timed and saved
    /// alone, since a baseline may hang or destroy the context.
    pub fn run(&self, name: &'static str, report: &mut Report) -> Result<()> {
        let len = self.job.len;
        let mut contenders = vec![self.prepare(None)?];
        let alone = self.time(&mut contenders)?.remove(0);
        self.check(&contenders[0])?;
        report.add(name, len, OURS, alone)?;

        let fail = |report: &mut Report, who, why| report.fail(format!("{name} of {len}: {who}: {why:#}"));
        for &baseline in &self.job.baselines {
            match self.prepare(Some(baseline)) {
                Ok(contender) => contenders.push(contender),
                Err(why) => fail(report, baseline.name(), why),
            }
        }
        let half = self.bytes / 2 * self.plan.copies;
        let code = Code::Copy { from: self.cuda.filled(half, 1)?, to: self.cuda.vector(half)? };
        contenders.push(Contender { name: "copy", code, calls: 0 });
        for (figures, contender) in self.time(&mut contenders)?.into_iter().zip(&contenders) {
            match self.check(contender) {
                Ok(()) => report.add(name, len, contender.name, figures)?,
                Err(why) if contender.name == OURS => {
                    report.rows.retain(|row| (row.job, row.len) != (name, len));
                    return Err(why);
                }
                Err(why) => fail(report, contender.name, why),
            }
        }
        Ok(())
    }

    /// Uploads the data for a baseline, or for our code if given `None`. It then runs that contender once,
    /// and checks the result.
    fn prepare(&self, baseline: Option<Baseline>) -> Result<Contender> {
        let indices = 0..self.plan.copies;
        let code = match baseline {
            None => Code::Ours(indices.map(|_| (self.job.upload)(self.cuda)).collect::<Result<_, _>>()?),
            Some(baseline) => {
                let mut copies =
                    indices.map(|_| Buffers::new(self.cuda, self.job)).collect::<Result<Vec<_>>>()?;
                let arrays = copies
                    .iter_mut()
                    .map(|copy| self.baselines.addresses(copy))
                    .collect::<Result<Vec<_>>>()?;
                // SAFETY: with empty scratch memory, `queue` only returns the size that it needs.
                let needed = unsafe {
                    self.baselines.queue(baseline, arrays[..1].iter().copied(), &mut self.cuda.vector(0)?)?
                };
                Code::Baseline {
                    baseline,
                    copies,
                    arrays,
                    temp: self.cuda.vector(needed.max(1).try_into()?)?,
                }
            }
        };
        let mut contender = Contender { name: baseline.map_or(OURS, Baseline::name), code, calls: 0 };
        self.queue(&mut contender, 1)?;
        self.check(&contender).map(|()| contender)
    }

    fn queue(&self, contender: &mut Contender, calls: usize) -> Result<()> {
        let (first, half) = (contender.calls, self.bytes / 2);
        let mut indices = (first..first + calls).map(|call| self.plan.copy_for(call));
        contender.calls += calls;
        match &mut contender.code {
            Code::Ours(copies) => indices.try_for_each(|at| copies[at].queue())?,
            Code::Baseline { baseline, arrays, temp, .. } => {
                // SAFETY: the addresses belong to the contender's own vectors, which were made for this job.
                _ = unsafe { self.baselines.queue(*baseline, indices.map(|at| arrays[at]), temp)? }
            }
            Code::Copy { from, to } => indices.try_for_each(|at| {
                let part = at * half..(at + 1) * half;
                to.slice_mut(part.clone())?.copy_from_async(&from.slice(part)?)
            })?,
        }
        Ok(())
    }

    /// Checks the results in the first copy of the data, and in the copy that was used last.
    fn check(&self, contender: &Contender) -> Result<()> {
        let (latest, half) = (self.plan.copy_for(contender.calls - 1), self.bytes / 2);
        for at in [0, latest].into_iter().skip(usize::from(latest == 0)) {
            let is_right = match &contender.code {
                Code::Copy { to, .. } => to.peek(at * half..(at + 1) * half)?.iter().all(|&byte| byte == 1),
                Code::Ours(copies) => self.job.is_right(&copies[at].outcome()?),
                Code::Baseline { copies, .. } => self.job.is_right(&copies[at].outcome()?),
            };
            ensure!(is_right, "{}'s result is wrong", contender.name);
        }
        Ok(())
    }

    fn time(&self, contenders: &mut [Contender]) -> Result<Vec<Vec<Figure>>> {
        let TimingPlan { rounds, calls, .. } = self.plan;
        let is_real = self.plan != TimingPlan::REHEARSAL;
        if is_real {
            // Flush the L2 cache, which may still hold data that was just uploaded.
            self.cuda.vector::<u8>(2 * self.cuda.properties().l2_cache_size as usize)?;
        }
        let times = time_interleaved(self.cuda, contenders.len(), (rounds, calls), |index, calls| {
            self.queue(&mut contenders[index], calls)
        })?;
        let figures = |time| [Figure::microseconds(time), Figure::bandwidth(self.bytes, time)];
        Ok(times.into_iter().map(|time| figures(time).into_iter().filter(|_| is_real).collect()).collect())
    }
}

/// Returns the median time of one call of each contender. `queue(contender, calls)` queues the calls. Every
/// round runs all contenders, so that they see the same clocks and temperature.
pub fn time_interleaved(
    cuda: &Cuda,
    contenders: usize,
    (rounds, calls): (usize, usize),
    mut queue: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Vec<Duration>> {
    let (stream, mut times) = (cuda.default_stream(), vec![Vec::new(); contenders]);
    for _ in 0..rounds {
        for (index, times) in times.iter_mut().enumerate() {
            // A call before the first event keeps the GPU busy while the host queues the rest, as it would be
            // in a steady stream of such calls.
            queue(index, 1)?;
            let start = stream.event()?;
            queue(index, calls)?;
            let end = stream.event()?;
            end.sync()?;
            times.push(end.duration_since(&start)? / calls as u32);
        }
    }
    Ok(times.into_iter().map(median).collect())
}

/// Returns the median of the rounds after the warm-up.
pub fn median(mut times: Vec<Duration>) -> Duration {
    let counted = &mut times.split_off(WARM_UPS.min(times.len() - 1));
    counted.sort();
    counted[counted.len() / 2]
}
