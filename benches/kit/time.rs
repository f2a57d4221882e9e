//! A job on a GPU, where it is timed.

use std::ffi::c_void;
use std::time::Duration;

use anyhow::{Result, ensure};
use pitchstone::interop::raw;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::{Arrays, Build, Queued};

use crate::cublas::Cublas;
use crate::jobs::{Job, Rival, Vectors};
use crate::report::{Figure, OURS};

pub const WARM_UPS: usize = 3;
pub const ROUNDS: usize = 21;

/// A smaller job is queued several times between two events, up to [`MOST_CALLS`].
const BYTES_BETWEEN_EVENTS: usize = 1 << 28;
const MOST_CALLS: usize = 50;

pub struct Gpu {
    cuda: Cuda,
    stream: *mut c_void,
    rivals: Queued,
    /// Or why there is none.
    pub cublas: Result<Cublas>,
    /// On the stand-in driver the results are checked, but the events' times mean nothing.
    is_real: bool,
}

/// What one contender works on.
struct Contender<T, U> {
    rival: Option<Rival>,
    vectors: Vectors<T, U>,
    temp: CUDAVector<u8>,
}

impl Gpu {
    pub fn new(cuda: &Cuda, is_real: bool, with_cub: bool) -> Result<Gpu> {
        let (stream, compute_capability) =
            (raw::stream(&cuda.default_stream())?, cuda.properties().compute_capability);
        let rivals = Queued::load(Build { compute_capability, with_cub, real_runtime: is_real })?;
        let cublas = match is_real {
            // SAFETY: the stream is the `Cuda`'s, which outlives the handle; `lend` makes its context current.
            true => unsafe { raw::lend(&cuda.vector::<u8>(1)?, stream, |_| Cublas::new(stream))? },
            false => Err(anyhow::anyhow!("it needs NVIDIA's driver")),
        };
        Ok(Gpu { cuda: cuda.clone(), stream, rivals, cublas, is_real })
    }

    pub fn close(self) -> Result<()> {
        let Gpu { cuda, stream, rivals, cublas, .. } = self;
        let anything = cuda.vector::<u8>(1)?;
        cuda.sync()?;
        // SAFETY: all work has ended, and `lend` makes the context current.
        unsafe {
            raw::lend(&anything, stream, |_| {
                drop(cublas);
                rivals.close()
            })?
        }
    }

    /// Queues a rival `calls` times, and gives how many bytes of `temp` it needs. It queues nothing while `temp` is empty.
    fn queue_rival<T: Element, U: Element>(
        &self,
        rival: Rival,
        own: &mut Contender<T, U>,
        calls: usize,
    ) -> Result<u64> {
        let (Contender { vectors: Vectors { inputs, out, count }, temp, .. }, stream) = (own, self.stream);
        let (len, temp_bytes) = (inputs[0].len().try_into()?, temp.len() as u64);
        let queue = |inputs: [u64; 2], out, kept, temp| {
            let temp = if temp_bytes == 0 { 0 } else { temp };
            // SAFETY: each job's vectors are what its rivals take, and they are lent for work on this stream.
            unsafe {
                match (rival, &self.cublas) {
                    (Rival::Cuda(algorithm), _) => self.rivals.queue(
                        algorithm,
                        Arrays { inputs, len, out, kept, temp, temp_bytes },
                        stream,
                        calls,
                    ),
                    (Rival::Cublas(side), Ok(cublas)) if temp != 0 => {
                        (0..calls).try_for_each(|_| cublas.multiply(inputs, out, side)).map(|()| 0)
                    }
                    _ => Ok(0),
                }
            }
        };
        // SAFETY: the stream is the vectors' own, and all use of the addresses is queued on it.
        unsafe {
            raw::lend(&inputs[0], stream, |xs| {
                raw::lend(&inputs[inputs.len() - 1], stream, |ys| {
                    raw::lend_mut(out, stream, |out| {
                        raw::lend_mut(count, stream, |kept| {
                            raw::lend_mut(temp, stream, |temp| queue([xs, ys], out, kept, temp))?
                        })?
                    })?
                })?
            })?
        }
    }

    /// Ours, each rival, and a copy that moves as many bytes as the job must.
    pub fn race<T: Element, U: Element>(&self, job: &Job<T, U>) -> Result<Vec<(&'static str, Vec<Figure>)>> {
        let (cuda, bytes) = (&self.cuda, job.least_bytes().iter().sum::<usize>());
        let rivals = job.rivals.iter().filter(|rival| matches!(rival, Rival::Cuda(_)) || self.cublas.is_ok());
        let mut contenders = Vec::new();
        for rival in [None].into_iter().chain(rivals.copied().map(Some)) {
            let mut own = Contender { rival, vectors: job.upload(cuda)?, temp: cuda.vector(0)? };
            if let Some(rival) = rival {
                own.temp = cuda.vector(self.queue_rival(rival, &mut own, 1)?.max(1).try_into()?)?;
            }
            contenders.push(own);
        }
        let (from, mut to) = (cuda.filled(bytes / 2, 1u8)?, cuda.vector::<u8>(bytes / 2)?);

        let calls = if self.is_real { (BYTES_BETWEEN_EVENTS / bytes).clamp(1, MOST_CALLS) } else { 2 };
        let rounds = if self.is_real { WARM_UPS + ROUNDS } else { 1 };
        let times = take_turns(cuda, contenders.len() + 1, (rounds, calls), |turn, calls| match contenders
            .get_mut(turn)
        {
            Some(own) => match own.rival {
                Some(rival) => self.queue_rival(rival, own, calls).map(drop),
                None => Ok((0..calls).try_for_each(|_| (job.ours)(&mut own.vectors))?),
            },
            None => Ok((0..calls).try_for_each(|_| to.copy_from_async(&from))?),
        })?;

        let mut names = Vec::new();
        for Contender { rival, vectors, .. } in &contenders {
            names.push(rival.map_or(OURS, Rival::name));
            ensure!(job.wrote_right(vectors)?, "{}'s result is wrong", names[names.len() - 1]);
        }
        ensure!(to.copy_out()?.iter().all(|&byte| byte == 1), "the copy is wrong");
        let figures = |time: Duration| {
            let speed = bytes as f64 / time.as_secs_f64() / 1e9;
            let time = Figure::new("microseconds", "microseconds", time.as_secs_f64() * 1e6, 1).compared();
            let all = [time, Figure::new("gigabytes_per_second", "GB/s", speed, 1).compared()];
            all.into_iter().filter(|_| self.is_real).collect()
        };
        Ok(names.into_iter().chain(["copy"]).zip(times.into_iter().map(figures)).collect())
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
    let median = |mut times: Vec<Duration>| {
        let counted = &mut times[WARM_UPS.min(rounds - 1)..];
        counted.sort();
        counted[counted.len() / 2]
    };
    Ok(times.into_iter().map(median).collect())
}
