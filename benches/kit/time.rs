//! A job on a GPU, where it is timed.

use std::time::Duration;

use anyhow::{Result, ensure};
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Arrays;

use crate::effort::{Effort, WARM_UPS};
use crate::job::{Job, Ours, Rival};
use crate::report::{Figure, OURS, Report};
use crate::rivals::{Buffers, Rivals};

/// What a contender runs, with its copies of the data.
enum Code {
    Ours(Vec<Box<dyn Ours>>),
    Rival {
        rival: Rival,
        copies: Vec<Buffers>,
        arrays: Vec<Arrays>,
        temp: CUDAVector<u8>,
    },
    /// A copy that moves as many bytes as the job must, from and to a part of these.
    Copy {
        from: CUDAVector<u8>,
        to: CUDAVector<u8>,
    },
}

struct Contender {
    name: &'static str,
    code: Code,

    /// How many calls it has made.
    calls: usize,
}

/// One job at one size.
pub struct Heat<'a> {
    cuda: &'a Cuda,
    rivals: &'a Rivals,
    job: &'a Job,
    effort: Effort,
    bytes: usize,
}

impl<'a> Heat<'a> {
    pub fn new(cuda: &'a Cuda, rivals: &'a Rivals, job: &'a Job, is_real: bool) -> Self {
        let (bytes, cache_bytes) = (job.least_bytes(), cuda.properties().l2_cache_size as usize);
        let effort = if is_real { Effort::new(bytes, cache_bytes) } else { Effort::REHEARSAL };
        Heat { cuda, rivals, job, effort, bytes }
    }

    /// Ours, each rival, and a copy. Ours is timed and saved alone first, since a rival may hang or end the context.
    pub fn run(&self, name: &'static str, report: &mut Report) -> Result<()> {
        let len = self.job.len;
        let mut contenders = vec![self.enter(None)?];
        let alone = self.time(&mut contenders)?.remove(0);
        self.check(&contenders[0])?;
        report.add(name, len, OURS, alone)?;

        let fail = |report: &mut Report, who, why| report.fail(format!("{name} of {len}: {who}: {why:#}"));
        for &rival in &self.job.rivals {
            match self.enter(Some(rival)) {
                Ok(contender) => contenders.push(contender),
                Err(why) => fail(report, rival.name(), why),
            }
        }
        let half = self.bytes / 2 * self.effort.copies;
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

    /// A contender with data of its own, which has been seen to run once.
    fn enter(&self, rival: Option<Rival>) -> Result<Contender> {
        let turns = 0..self.effort.copies;
        let code = match rival {
            None => Code::Ours(turns.map(|_| (self.job.upload)(self.cuda)).collect::<Result<_, _>>()?),
            Some(rival) => {
                let mut copies =
                    turns.map(|_| Buffers::new(self.cuda, self.job)).collect::<Result<Vec<_>>>()?;
                let arrays =
                    copies.iter_mut().map(|copy| self.rivals.addresses(copy)).collect::<Result<Vec<_>>>()?;
                // SAFETY: with no scratch memory it queues nothing.
                let needed = unsafe {
                    self.rivals.queue(rival, arrays[..1].iter().copied(), &mut self.cuda.vector(0)?)?
                };
                Code::Rival { rival, copies, arrays, temp: self.cuda.vector(needed.max(1).try_into()?)? }
            }
        };
        let mut contender = Contender { name: rival.map_or(OURS, Rival::name), code, calls: 0 };
        self.queue(&mut contender, 1)?;
        self.check(&contender).map(|()| contender)
    }

    fn queue(&self, contender: &mut Contender, calls: usize) -> Result<()> {
        let (first, half) = (contender.calls, self.bytes / 2);
        let mut turns = (first..first + calls).map(|call| self.effort.copy_for(call));
        contender.calls += calls;
        match &mut contender.code {
            Code::Ours(copies) => turns.try_for_each(|at| copies[at].queue())?,
            Code::Rival { rival, arrays, temp, .. } => {
                // SAFETY: the addresses are of the contender's own vectors, which are what the job's rivals take.
                _ = unsafe { self.rivals.queue(*rival, turns.map(|at| arrays[at]), temp)? }
            }
            Code::Copy { from, to } => turns.try_for_each(|at| {
                let part = at * half..(at + 1) * half;
                to.slice_mut(part.clone())?.copy_from_async(&from.slice(part)?)
            })?,
        }
        Ok(())
    }

    /// Checks the first result and the latest.
    fn check(&self, contender: &Contender) -> Result<()> {
        let (latest, half) = (self.effort.copy_for(contender.calls - 1), self.bytes / 2);
        for at in [0, latest].into_iter().skip(usize::from(latest == 0)) {
            let is_right = match &contender.code {
                Code::Copy { to, .. } => to.peek(at * half..(at + 1) * half)?.iter().all(|&byte| byte == 1),
                Code::Ours(copies) => self.job.is_right(&copies[at].outcome()?),
                Code::Rival { copies, .. } => self.job.is_right(&copies[at].outcome()?),
            };
            ensure!(is_right, "{}'s result is wrong", contender.name);
        }
        Ok(())
    }

    fn time(&self, contenders: &mut [Contender]) -> Result<Vec<Vec<Figure>>> {
        let Effort { rounds, calls, .. } = self.effort;
        let is_real = self.effort != Effort::REHEARSAL;
        if is_real {
            // Data that was only just uploaded may be in the cache still.
            self.cuda.vector::<u8>(2 * self.cuda.properties().l2_cache_size as usize)?;
        }
        let times = take_turns(self.cuda, contenders.len(), (rounds, calls), |turn, calls| {
            self.queue(&mut contenders[turn], calls)
        })?;
        let figures = |time| [Figure::microseconds(time), Figure::bandwidth(self.bytes, time)];
        Ok(times.into_iter().map(|time| figures(time).into_iter().filter(|_| is_real).collect()).collect())
    }
}

/// The median time of one call of each contender. They take turns, so that all see the same clocks and temperature.
pub fn take_turns(
    cuda: &Cuda,
    contenders: usize,
    (rounds, calls): (usize, usize),
    mut queue: impl FnMut(usize, usize) -> Result<()>,
) -> Result<Vec<Duration>> {
    let (stream, mut times) = (cuda.default_stream(), vec![Vec::new(); contenders]);
    for _ in 0..rounds {
        for (turn, times) in times.iter_mut().enumerate() {
            // One call ahead of the first event hides the host's time, just where a stream of such calls would.
            queue(turn, 1)?;
            let start = stream.event()?;
            queue(turn, calls)?;
            let end = stream.event()?;
            end.sync()?;
            times.push(end.duration_since(&start)? / calls as u32);
        }
    }
    Ok(times.into_iter().map(median).collect())
}

/// Of the rounds after the warm-up.
pub fn median(mut times: Vec<Duration>) -> Duration {
    let counted = &mut times.split_off(WARM_UPS.min(times.len() - 1));
    counted.sort();
    counted[counted.len() / 2]
}
