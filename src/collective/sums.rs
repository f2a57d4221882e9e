//! Sums across ranks. Every rank gathers each rank's total and adds them up itself, so the order of a float sum is ours,
//! and not NCCL's.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::Communicator;
use crate::algorithms;

const THREADS: u32 = 256;

// Only -0.0 leaves every float as it is.

#[kernel]
fn last_sum<T: Num>(sums: Pull<T>) -> Push<T> {
    Pull::once(sums.get_or(sums.len() - 1, -0.0f32 as T)).push()
}

#[kernel]
fn add_earlier_ranks<T: Num>(sums: Mutable<T>, totals: Pull<T>, rank: usize) {
    let earlier = totals.get_or(rank - 1, -0.0f32 as T);
    sums.update(|_, sum| earlier + sum)
}

/// The sum of all ranks' elements, which every rank gets. Integers wrap.
///
/// A float sum has the same bits on every rank and in every run. It may round otherwise if the elements are shared out
/// otherwise.
#[track_caller]
pub fn sum<T: Num>(group: &Communicator, xs: &impl Readable<Item = T>) -> Result<T> {
    let mut own = xs.view().pool().unfilled(1)?;
    algorithms::sum_into(xs, &mut own)?;
    algorithms::sum(&group.all_gather(&own)?)
}

/// For each of this rank's elements, the sum of it and all before it, those of earlier ranks included. It only queues work.
#[track_caller]
pub fn inclusive_sum<T: Num>(group: &Communicator, xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    let (cuda, mut sums) = (group.cuda(), algorithms::inclusive_sum(xs)?);
    let own = cuda.capture_once((), THREADS, last_sum::<T>)?.call((&sums,))?;
    let totals = algorithms::inclusive_sum(&group.all_gather(&own)?)?;
    cuda.capture_once((), THREADS, add_earlier_ranks::<T>)?.exec((&mut sums, &totals, group.rank()))?;
    Ok(sums)
}
