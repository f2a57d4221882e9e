//! The jobs for algorithms over runs of equal keys, and over segments.

use pitchstone::algorithms::*;
use pitchstone::prelude::*;

use crate::job::Job;

#[kernel]
fn add(a: u32, b: u32) -> u32 {
    a + b
}

fn total(xs: &[u32]) -> u32 {
    xs.iter().fold(0, |sum, &x| sum.wrapping_add(x))
}

/// Returns sorted random keys, in runs of 8 equal keys on average.
pub fn keys(len: usize) -> Vec<u32> {
    let mut key = 0;
    let next = |x: u32| {
        key += u32::from(x.is_multiple_of(8));
        key
    };
    random_vec(len).into_iter().map(next).collect()
}

/// Yields the key of each run of equal keys, with the run's part of `values`.
fn runs<'a>(keys: &'a [u32], mut values: &'a [u32]) -> impl Iterator<Item = (u32, &'a [u32])> {
    keys.chunk_by(u32::eq).map(move |run| (run[0], values.split_off(..run.len()).unwrap_or_default()))
}

pub fn unique_job(len: usize) -> Job {
    let xs = keys(len);
    let expected: Vec<u32> = runs(&xs, &xs).map(|run| run.0).collect();
    Job::counted((xs, vec![(); 0]), (expected, vec![(); 0]), |v| unique_into(&v.a, &mut v.x, &mut v.count))
}

pub fn run_lengths_job(len: usize) -> Job {
    let xs = keys(len);
    let expected = runs(&xs, &xs).map(|(key, run)| (key, run.len())).unzip();
    Job::counted((xs, vec![(); 0]), expected, |v| run_lengths_into(&v.a, &mut v.x, &mut v.y, &mut v.count))
}

pub fn reduce_by_key_job(len: usize) -> Job {
    let (keys, values) = (keys(len), random_vec::<u32>(len));
    let expected = runs(&keys, &values).map(|(key, run)| (key, total(run))).unzip();
    Job::counted((keys, values), expected, |v| {
        reduce_by_key_into(&v.a, &v.b, 0, add, &mut v.x, &mut v.y, &mut v.count)
    })
}

pub fn scan_by_key_job(len: usize) -> Job {
    let (keys, values) = (keys(len), random_vec::<u32>(len));
    let mut expected = values.clone();
    (1..len)
        .filter(|&i| keys[i] == keys[i - 1])
        .for_each(|i| expected[i] = expected[i].wrapping_add(expected[i - 1]));
    Job::new((keys, values), (expected, vec![(); 0]), |v| scan_by_key_into(&v.a, &v.b, 0, add, &mut v.x))
}

/// Returns the offsets that cut `len` elements into segments, with random lengths from 0 to twice `mean`.
pub fn offsets(len: usize, mean: u32) -> Vec<u32> {
    let mut all = vec![0];
    for x in random_vec::<u32>(len / mean as usize * 2 + 1) {
        let end = all[all.len() - 1] + x % (2 * mean + 1);
        all.extend((end < len as u32).then_some(end));
        if end >= len as u32 {
            break;
        }
    }
    all.push(len as u32);
    all
}

pub fn segmented_reduce_job<const MEAN: u32>(len: usize) -> Job {
    let (xs, offsets) = (random_vec::<u32>(len), offsets(len, MEAN));
    let expected: Vec<u32> =
        offsets.windows(2).map(|ends| total(&xs[ends[0] as usize..ends[1] as usize])).collect();
    Job::new((xs, offsets), (expected, vec![(); 0]), |v| segmented_reduce_into(&v.a, &v.b, 0, add, &mut v.x))
}

pub fn segmented_sort_job<const MEAN: u32>(len: usize) -> Job {
    let (xs, offsets) = (random_vec::<u32>(len), offsets(len, MEAN));
    let mut expected = xs.clone();
    offsets.windows(2).for_each(|ends| expected[ends[0] as usize..ends[1] as usize].sort_unstable());
    Job::new((xs, offsets), (expected, vec![(); 0]), |v| segmented_sort_into(&v.a, &v.b, &mut v.x))
}
