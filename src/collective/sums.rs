//! Sums and prefix sums across ranks.
//!
//! Each rank sums its own elements, and an all-gather gives every rank all the totals. Each rank then adds
//! those up itself, so the order of a float sum is fixed here, and does not depend on NCCL's choice of
//! algorithm.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::Communicator;
use crate::algorithms;

const THREADS: u32 = 256;

/// Returns the last of a rank's prefix sums, which is its total. If there is none, the index wraps out of
/// range, and the result is -0.0, the identity of float addition.
#[kernel]
fn last_sum<T: Num>(sums: Pull<T>) -> Push<T> {
    Pull::once(sums.get_or(sums.len() - 1, -0.0f32 as T)).push()
}

/// Adds the total of all earlier ranks to each of `sums`. `totals` are the inclusive prefix sums of the
/// ranks' totals.
#[kernel]
fn add_earlier_ranks<T: Num>(sums: Mutable<T>, totals: Pull<T>, rank: usize) {
    let earlier = totals.get_or(rank - 1, -0.0f32 as T);
    sums.update(|_, sum| earlier + sum)
}

/// Returns the sum of all ranks' elements, on every rank. Integers wrap.
///
/// A float sum has the same bits on every rank and in every run. It may round differently if the elements are
/// distributed differently among the ranks.
#[track_caller]
pub fn sum<T: Num>(group: &Communicator, xs: &impl Readable<Item = T>) -> Result<T> {
    let mut own = xs.view().pool().unfilled(1)?;
    algorithms::sum_into(xs, &mut own)?;
    algorithms::sum(&group.all_gather(&own)?)
}

/// Returns this rank's part of the inclusive prefix sum of all ranks' elements. It only queues the work.
#[track_caller]
pub fn inclusive_sum<T: Num>(group: &Communicator, xs: &impl Readable<Item = T>) -> Result<CUDAVector<T>> {
    let (cuda, mut sums) = (group.cuda(), algorithms::inclusive_sum(xs)?);
    let own = cuda.capture_once((), THREADS, last_sum::<T>)?.call((&sums,))?;
    let totals = algorithms::inclusive_sum(&group.all_gather(&own)?)?;
    cuda.capture_once((), THREADS, add_earlier_ranks::<T>)?.exec((&mut sums, &totals, group.rank()))?;
    Ok(sums)
}
