//! Distributed sorting, by histogram sort with sampling (Harsh, Kale and Solomonik, 2019).
//!
//! Each rank sorts its own keys. The ranks then look for *splitters*: keys that cut the global order near
//! each multiple of `total / ranks`.
//!
//! 1. They draw random samples from the keys, and every rank gets all the samples.
//! 2. Each rank counts its keys before each sample, by binary search, and an all-reduce adds the counts. Each
//!    sample is then a splitter whose exact global position is known.
//! 3. If some multiple has no splitter near enough, they repeat, and draw only from the gap around it.
//!
//! Equal keys are ordered by rank and then by index, so a splitter can fall inside a run of duplicates.
//! Finally one all-to-all moves the keys between adjacent splitters to their rank, which sorts them again.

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

/// The number of samples that a round draws for each splitter that is still missing.
const SAMPLES: usize = 64;

/// A splitter may miss its target by `1 / TOLERANCE` of a rank's even share.
const TOLERANCE: usize = 16;

/// Puts `number` on the device, for an all-gather. It takes the keys as an argument so that, if a panic
/// produced them, that panic reaches every rank with the number.
#[kernel]
fn share_count<K: Element>(_keys: Pull<K>, number: usize) -> Push<usize> {
    Pull::once(number).push()
}

#[kernel]
fn gather_samples<K: Element>(keys: Pull<K>, indices: Pull<usize>) -> Push<K> {
    keys.gather(indices).push()
}

/// Returns how many of the sorted `keys` come before each sample. The samples are in rank order. Those from
/// slot `first` on are this rank's own, and `own` holds their indices in `keys`.
#[kernel]
fn count_before<K: Element + PartialOrd>(
    keys: Pull<K>,
    samples: Pull<K>,
    own: Pull<usize>,
    first: usize,
) -> Push<usize> {
    let count = |(slot, sample): (usize, K)| {
        // Ties are broken by rank: a key equal to the sample comes before it only if the sample is a later
        // rank's.
        let is_before = |&key: &K| if slot >= first { !precedes(sample, key) } else { precedes(key, sample) };
        if slot - first < own.len() { own[slot - first] } else { keys.partition_point(is_before) }
    };
    samples.enumerate().map(count).push()
}

/// The splitters that have been found so far.
struct Splitters {
    /// Maps the number of keys before a splitter on all ranks to the number on this rank.
    known: BTreeMap<usize, usize>,
    /// The number of keys on all ranks.
    total: usize,
    /// The number of ranks.
    size: usize,
}

/// An entry of [`Splitters::known`]: the global position, and the position in this rank's keys.
type Splitter = (usize, usize);

impl Splitters {
    /// Returns the splitter nearest to each of the `size + 1` target positions, from 0 to `total`. If that
    /// splitter is too far off, it comes with the range of this rank's keys between the splitters on either
    /// side of the target.
    fn nearest(&self) -> impl Iterator<Item = (Splitter, Option<Range<usize>>)> {
        (0..=self.size).map(|rank| {
            let target = (rank as u128 * self.total as u128 / self.size as u128) as usize;
            let splitter = |found: Option<(&usize, &usize)>| {
                found.map(|(all, own)| (*all, *own)).expect("both ends are cuts")
            };
            let (low, high) = (
                splitter(self.known.range(..=target).next_back()),
                splitter(self.known.range(target..).next()),
            );
            let nearest = if target - low.0 <= high.0 - target { low } else { high };
            (
                nearest,
                (nearest.0.abs_diff(target) > self.total / self.size / TOLERANCE).then_some(low.1..high.1),
            )
        })
    }
}

/// Draws `count` samples from all ranks' candidates, by stratified sampling: one at random from each of
/// `count` equal ranges. `candidates` holds each rank's number of candidates. All ranks use the same seed, so
/// they draw the same samples.
///
/// Returns the slot of the first sample that belongs to `rank`, and the positions of its samples among its
/// candidates.
fn choose_samples(
    candidates: &[usize],
    rank: usize,
    count: usize,
    random: &mut Xoshiro256PlusPlus,
) -> (usize, Vec<usize>) {
    let (start, total) = (candidates[..rank].iter().sum::<usize>(), candidates.iter().sum::<usize>());
    let edge = |stratum: usize| (stratum as u128 * total as u128 / count as u128) as usize;
    let drawn: Vec<_> =
        (0..count).map(|stratum| random.random_range(edge(stratum)..edge(stratum + 1))).collect();
    let [first, end] = [start, start + candidates[rank]].map(|bound| drawn.partition_point(|&at| at < bound));
    (first, drawn[first..end].iter().map(|at| at - start).collect())
}

/// Returns the elements at the given ascending `positions` in the concatenation of `ranges`.
fn indices_at(ranges: &[Range<usize>], positions: &[usize]) -> Vec<usize> {
    let (mut indices, mut skipped) = (ranges.iter().cloned().flatten(), 0);
    let next = |&position: &usize| indices.nth(position - std::mem::replace(&mut skipped, position + 1));
    positions.iter().filter_map(next).collect()
}

/// Copies vectors to the host without letting this rank leave the algorithm alone.
///
/// A read also reports any earlier, unrelated panic on its stream, which only this rank knows about.
/// Returning then would leave the other ranks waiting in their next collective, so that error is deferred
/// until the sort ends.
#[derive(Default)]
struct LockstepReader {
    deferred: Option<Error>,
}

impl LockstepReader {
    /// Copies `xs` to the host. An unrelated panic is reported only once, so a second failure means that `xs`
    /// itself is bad, which every rank sees.
    fn read(&mut self, xs: &CUDAVector<usize>) -> Result<Vec<usize>> {
        xs.copy_out().or_else(|error| {
            let again = if error.kind() == ErrorKind::Panic { xs.copy_out().ok() } else { None };
            let error = self.deferred.get_or_insert(error);
            again.ok_or_else(|| error.clone())
        })
    }
}

/// Sorts all ranks' keys in the order of [`algorithms::sort()`], and returns this rank's part of the result.
/// To sort values with their keys, sort tuples.
///
/// Whatever the keys are, and however unevenly they are distributed, each rank ends with its even share to
/// within an eighth. A key moves between ranks at most once. The call waits for the device. It needs memory
/// for twice its input, and later for its input and twice its share.
#[track_caller]
pub fn sort<K: Ordered>(group: &Communicator, keys: &impl Readable<Item = K>) -> Result<CUDAVector<K>> {
    sort_with_samples(group, keys.view(), SAMPLES)
}

/// Does what [`sort`] does, with `samples` samples per round for each missing splitter.
#[track_caller]
fn sort_with_samples<K: Ordered>(
    group: &Communicator,
    keys: CUDASlice<'_, K>,
    samples: usize,
) -> Result<CUDAVector<K>> {
    let (cuda, pool, mut reader) = (group.cuda(), keys.pool().clone(), LockstepReader::default());
    let (share_count, gather_samples) = (
        cuda.capture_once((), THREADS, share_count::<K>)?,
        cuda.capture_once((), THREADS, gather_samples::<K>)?,
    );
    let count_before = cuda.capture_once((), THREADS, count_before::<K>)?;
    let mut sorted = pool.unfilled(keys.len())?;
    algorithms::sort_into(&keys, &mut sorted)?;

    let mut candidates = reader.read(&group.all_gather(&share_count.call((&sorted, sorted.len()))?)?)?;
    let total = candidates.iter().sum();
    let mut splitters =
        Splitters { known: [(0, 0), (total, sorted.len())].into(), total, size: group.size() };
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    for round in 0.. {
        let mut gaps: Vec<_> = splitters.nearest().filter_map(|(_, gap)| gap).collect();
        let missing = gaps.len();
        if missing == 0 {
            break;
        }
        gaps.dedup();
        if round > 0 {
            let own: usize = gaps.iter().map(Range::len).sum();
            candidates = reader.read(&group.all_gather(&share_count.call((&sorted, own))?)?)?;
        }
        let count = (samples * missing).min(candidates.iter().sum());
        let (first, positions) = choose_samples(&candidates, group.rank(), count, &mut random);
        let own = pool.copy_in(&indices_at(&gaps, &positions))?;

        // Each sample is on one rank, and the others have zeros in its slot, so summing the bytes gives every
        // rank all the samples.
        let mut samples = pool.vector::<K>(count)?;
        gather_samples.launch((&sorted, &own), &mut samples.slice_mut(first..first + own.len())?)?;
        group.__add_bytes(&mut samples)?;
        let (here, mut everywhere) =
            (count_before.call((&sorted, &samples, &own, first))?, pool.unfilled(count)?);
        everywhere.copy_from_async(&here)?;
        group.all_reduce(&mut everywhere, Reduction::Sum)?;
        splitters.known.extend(reader.read(&everywhere)?.into_iter().zip(reader.read(&here)?));
    }

    let bounds: Vec<_> = splitters.nearest().map(|((_, own), _)| own).collect();
    let sent: Vec<_> = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let received = reader.read(&group.all_to_all(&pool.copy_in(&sent)?)?)?;
    let mut share = pool.unfilled(received.iter().sum())?;
    group.all_to_all_uneven_into(&sorted, &sent, &mut share, &received)?;
    drop(sorted);
    algorithms::sort(&mut share)?;
    reader.deferred.map_or(Ok(share), Err)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the default number of samples a second round is too rare to test, so this uses one sample per
    /// splitter.
    #[test]
    fn with_too_few_samples_more_rounds_reach_the_same_balance() -> Result<()> {
        let inputs =
            [700, 0, 100, 480].map(|len| (0..len).map(|n: u32| n.pow(3) % 11 * (n % 2)).collect::<Vec<_>>());
        let devices = inputs.iter().map(|_| Cuda::simulator()).collect::<Result<Vec<_>>>()?;
        let start = |(group, keys): (Communicator, Vec<u32>)| {
            std::thread::spawn(move || {
                let share = sort_with_samples(&group, group.cuda().copy_in(&keys)?.view(), 1)?.copy_out()?;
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
