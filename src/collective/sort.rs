//! A sample sort across ranks, which counts before it moves.
//!
//! Each rank sorts its own keys. The ranks then look for a *cut* of the whole order near each multiple of a share:
//!
//! 1. They draw samples from the keys, and every rank gets all the samples.
//! 2. Each counts its keys before each sample, by binary search, and the counts are added up. So a sample is a cut whose
//!    exact place is known, as in histogram sort with sampling (Harsh, Kale and Solomonik, 2019).
//! 3. If a multiple has no cut near enough, they go round again, drawing only from the gap that it lies in.
//!
//! Equal keys are ordered by rank and then by index, so a run of duplicates can be cut anywhere. One all-to-all then moves
//! the keys between each two cuts to their rank, which sorts them.

use std::collections::BTreeMap;
use std::ops::Range;

use pitchstone::order::{Ordered, precedes};
use pitchstone::prelude::*;
use pitchstone::{Error, ErrorKind, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::{Communicator, Reduction};
use crate::algorithms;

const THREADS: u32 = 256;

/// How many samples a round draws for each cut that it is looking for.
const SAMPLES: usize = 64;

/// A cut may miss its place by a share over this.
const TOLERANCE: usize = 16;

/// It takes the keys, so that a panic behind them goes to every rank with their number.
#[kernel]
fn tell<K: Element>(_keys: Pull<K>, number: usize) -> Push<usize> {
    Pull::once(number).push()
}

#[kernel]
fn draw<K: Element>(keys: Pull<K>, indices: Pull<usize>) -> Push<K> {
    keys.gather(indices).push()
}

/// How many of the sorted `keys` come before each sample. The samples are in the order of their ranks, and those from
/// `first` on are this rank's own, at the indices `own`.
#[kernel]
fn count_before<K: Element + PartialOrd>(
    keys: Pull<K>,
    samples: Pull<K>,
    own: Pull<usize>,
    first: usize,
) -> Push<usize> {
    let count = |(slot, sample): (usize, K)| {
        let is_before = |&key: &K| if slot >= first { !precedes(sample, key) } else { precedes(key, sample) };
        if slot - first < own.len() { own[slot - first] } else { keys.partition_point(is_before) }
    };
    samples.enumerate().map(count).push()
}

/// The cuts that are known: for each, how many keys come before it on all ranks, and how many on this one.
struct Cuts {
    known: BTreeMap<usize, usize>,
    total: usize,
    size: usize,
}

type Cut = (usize, usize);

impl Cuts {
    /// For each rank's first key and for the end: the known cut that is nearest to its place, and the gap that the place
    /// lies in, as a range of this rank's keys, if that cut is too far.
    fn nearest(&self) -> impl Iterator<Item = (Cut, Option<Range<usize>>)> {
        (0..=self.size).map(|rank| {
            let place = (rank as u128 * self.total as u128 / self.size as u128) as usize;
            let cut = |found: Option<(&usize, &usize)>| {
                found.map(|(all, own)| (*all, *own)).expect("both ends are cuts")
            };
            let (low, high) =
                (cut(self.known.range(..=place).next_back()), cut(self.known.range(place..).next()));
            let nearest = if place - low.0 <= high.0 - place { low } else { high };
            (
                nearest,
                (nearest.0.abs_diff(place) > self.total / self.size / TOLERANCE).then_some(low.1..high.1),
            )
        })
    }
}

/// Draws `count` of the ranks' candidates: one at random from each of as many equal runs. Every rank draws the same.
/// Gives the first sample that is one of `rank`'s candidates, and the positions of all such among those.
fn choose(
    candidates: &[usize],
    rank: usize,
    count: usize,
    random: &mut Xoshiro256PlusPlus,
) -> (usize, Vec<usize>) {
    let (start, total) = (candidates[..rank].iter().sum::<usize>(), candidates.iter().sum::<usize>());
    let edge = |run: usize| (run as u128 * total as u128 / count as u128) as usize;
    let drawn: Vec<_> = (0..count).map(|run| random.random_range(edge(run)..edge(run + 1))).collect();
    let [first, end] = [start, start + candidates[rank]].map(|bound| drawn.partition_point(|&at| at < bound));
    (first, drawn[first..end].iter().map(|at| at - start).collect())
}

/// The indices at these ascending positions of some ranges that are laid end to end.
fn indices_at(ranges: &[Range<usize>], positions: &[usize]) -> Vec<usize> {
    let (mut indices, mut skipped) = (ranges.iter().cloned().flatten(), 0);
    let next = |&position: &usize| indices.nth(position - std::mem::replace(&mut skipped, position + 1));
    positions.iter().filter_map(next).collect()
}

/// Reads vectors on which all ranks must act alike.
///
/// A read also returns any earlier panic on its stream, which only this rank knows of. Leaving then would strand the others,
/// so such a panic is kept for the end.
#[derive(Default)]
struct Reader {
    unrelated: Option<Error>,
}

impl Reader {
    fn read(&mut self, xs: &CUDAVector<usize>) -> Result<Vec<usize>> {
        xs.copy_out().or_else(|error| {
            let again = if error.kind() == ErrorKind::Panic { xs.copy_out().ok() } else { None };
            let error = self.unrelated.get_or_insert(error);
            again.ok_or_else(|| error.clone())
        })
    }
}

/// This rank's share of all ranks' keys in ascending order, which is that of [`algorithms::sort`]. To sort values with
/// their keys, sort tuples.
///
/// Whatever the keys, and however unevenly they start, a rank ends with its even share give or take an eighth. A key moves
/// between ranks at most once. The call waits for the device, and needs room for twice its input, and then for its input
/// and twice its share.
#[track_caller]
pub fn sort<K: Ordered>(group: &Communicator, keys: &impl Readable<Item = K>) -> Result<CUDAVector<K>> {
    sort_drawing(group, keys.view(), SAMPLES)
}

#[track_caller]
fn sort_drawing<K: Ordered>(
    group: &Communicator,
    keys: CUDASlice<'_, K>,
    samples: usize,
) -> Result<CUDAVector<K>> {
    let (cuda, pool, mut reader) = (group.cuda(), keys.pool().clone(), Reader::default());
    let (tell, draw) =
        (cuda.capture_once((), THREADS, tell::<K>)?, cuda.capture_once((), THREADS, draw::<K>)?);
    let count_before = cuda.capture_once((), THREADS, count_before::<K>)?;
    let mut sorted = pool.unfilled(keys.len())?;
    algorithms::sort_into(&keys, &mut sorted)?;

    let mut candidates = reader.read(&group.all_gather(&tell.call((&sorted, sorted.len()))?)?)?;
    let total = candidates.iter().sum();
    let mut cuts = Cuts { known: [(0, 0), (total, sorted.len())].into(), total, size: group.size() };
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    for round in 0.. {
        let mut gaps: Vec<_> = cuts.nearest().filter_map(|(_, gap)| gap).collect();
        let missing = gaps.len();
        if missing == 0 {
            break;
        }
        gaps.dedup();
        if round > 0 {
            let own: usize = gaps.iter().map(Range::len).sum();
            candidates = reader.read(&group.all_gather(&tell.call((&sorted, own))?)?)?;
        }
        let count = (samples * missing).min(candidates.iter().sum());
        let (first, positions) = choose(&candidates, group.rank(), count, &mut random);
        let own = pool.copy_in(&indices_at(&gaps, &positions))?;

        // One rank has each sample, and the others have zeros there, so the sum of their bytes is the samples.
        let mut samples = pool.vector::<K>(count)?;
        draw.launch((&sorted, &own), &mut samples.slice_mut(first..first + own.len())?)?;
        group.__add_bytes(&mut samples)?;
        let (here, mut everywhere) =
            (count_before.call((&sorted, &samples, &own, first))?, pool.unfilled(count)?);
        everywhere.copy_from_async(&here)?;
        group.all_reduce(&mut everywhere, Reduction::Sum)?;
        cuts.known.extend(reader.read(&everywhere)?.into_iter().zip(reader.read(&here)?));
    }

    let bounds: Vec<_> = cuts.nearest().map(|((_, own), _)| own).collect();
    let sent: Vec<_> = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let received = reader.read(&group.all_to_all(&pool.copy_in(&sent)?)?)?;
    let mut share = pool.unfilled(received.iter().sum())?;
    group.all_to_all_uneven_into(&sorted, &sent, &mut share, &received)?;
    drop(sorted);
    algorithms::sort(&mut share)?;
    reader.unrelated.map_or(Ok(share), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With 64 samples for each cut, a second round is too rare for a test to meet.
    #[test]
    fn with_too_few_samples_more_rounds_reach_the_same_balance() -> Result<()> {
        let inputs =
            [700, 0, 100, 480].map(|len| (0..len).map(|n: u32| n.pow(3) % 11 * (n % 2)).collect::<Vec<_>>());
        let devices = inputs.iter().map(|_| Cuda::simulator()).collect::<Result<Vec<_>>>()?;
        let start = |(group, keys): (Communicator, Vec<u32>)| {
            std::thread::spawn(move || {
                let share = sort_drawing(&group, group.cuda().copy_in(&keys)?.view(), 1)?.copy_out()?;
                assert!((280..=360).contains(&share.len()), "{} keys, where 320 are even", share.len());
                assert!(group.traffic().calls > 5 && (group.traffic().calls - 5).is_multiple_of(3));
                Ok(share)
            })
        };
        let threads: Vec<_> =
            Communicator::local(&devices)?.into_iter().zip(inputs.clone()).map(start).collect();
        let shares = threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()?;
        let mut expected = inputs.concat();
        expected.sort();
        assert_eq!(shares.concat(), expected);
        Ok(())
    }
}
