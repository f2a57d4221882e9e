//! A job on a GPU, where it is timed.

use std::time::Duration;

use anyhow::{Result, ensure};
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Arrays;

use crate::effort::{Effort, WARM_UPS};
use crate::jobs::{Job, Rival, Vectors};
use crate::report::{Figure, OURS, Report};
use crate::rivals::Rivals;

enum Code {
    Ours,
    Rival {
        rival: Rival,
        arrays: Vec<Arrays>,
        temp: CUDAVector<u8>,
    },
    /// A copy that moves as many bytes as the job must, from and to a part of these.
    Copy {
        from: CUDAVector<u8>,
        to: CUDAVector<u8>,
    },
}

struct Contender<T, U> {
    name: &'static str,
    code: Code,
    copies: Vec<Vectors<T, U>>,
    /// How many calls it has made.
    calls: usize,
}

/// One job at one size.
pub struct Heat<'a, T, U> {
    cuda: &'a Cuda,
    rivals: &'a Rivals,
    job: &'a Job<T, U>,
    effort: Effort,
    bytes: usize,
}

impl<'a, T: Element, U: Element> Heat<'a, T, U> {
    pub fn new(cuda: &'a Cuda, rivals: &'a Rivals, job: &'a Job<T, U>, is_real: bool) -> Self {
        let (bytes, cache_bytes) = (job.least_bytes().iter().sum(), cuda.properties().l2_cache_size as usize);
        let effort = if is_real { Effort::new(bytes, cache_bytes) } else { Effort::REHEARSAL };
        Heat { cuda, rivals, job, effort, bytes }
    }

    /// Ours, each rival, and a copy. Ours is timed and saved alone first, since a rival may hang or end the context.
    pub fn run(&self, name: &'static str, report: &mut Report) -> Result<()> {
        let len = self.job.inputs[0].len();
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
        contenders.push(Contender { name: "copy", code, copies: Vec::new(), calls: 0 });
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
    fn enter(&self, rival: Option<Rival>) -> Result<Contender<T, U>> {
        let copies = (0..self.effort.copies).map(|_| self.job.upload(self.cuda));
        let mut copies = copies.collect::<Result<Vec<_>, _>>()?;
        let mut code = Code::Ours;
        if let Some(rival) = rival {
            let arrays =
                copies.iter_mut().map(|copy| self.rivals.addresses(copy)).collect::<Result<Vec<_>>>()?;
            // SAFETY: with no scratch memory it queues nothing.
            let needed =
                unsafe { self.rivals.queue(rival, arrays[..1].iter().copied(), &mut self.cuda.vector(0)?)? };
            code = Code::Rival { rival, arrays, temp: self.cuda.vector(needed.max(1).try_into()?)? };
        }
        let mut contender = Contender { name: rival.map_or(OURS, Rival::name), code, copies, calls: 0 };
        self.queue(&mut contender, 1)?;
        self.check(&contender).map(|()| contender)
    }

    fn queue(&self, contender: &mut Contender<T, U>, calls: usize) -> Result<()> {
        let (first, half) = (contender.calls, self.bytes / 2);
        let mut turns = (first..first + calls).map(|call| self.effort.copy_for(call));
        contender.calls += calls;
        match &mut contender.code {
            Code::Ours => turns.try_for_each(|at| (self.job.ours)(&mut contender.copies[at]))?,
            Code::Rival { rival, arrays, temp } => {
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
    fn check(&self, contender: &Contender<T, U>) -> Result<()> {
        let (latest, half) = (self.effort.copy_for(contender.calls - 1), self.bytes / 2);
        for at in [0, latest].into_iter().skip(usize::from(latest == 0)) {
            let is_right = match &contender.code {
                Code::Copy { to, .. } => to.peek(at * half..(at + 1) * half)?.iter().all(|&byte| byte == 1),
                _ => self.job.wrote_right(&contender.copies[at])?,
            };
            ensure!(is_right, "{}'s result is wrong", contender.name);
        }
        Ok(())
    }

    fn time(&self, contenders: &mut [Contender<T, U>]) -> Result<Vec<Vec<Figure>>> {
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
