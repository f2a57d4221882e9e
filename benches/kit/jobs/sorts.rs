//! The jobs for sorts, `top_k`, `merge` and binary searches.

use std::cmp::Reverse;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use rand::distr::{Distribution, StandardUniform};

use crate::job::{AsBytes, Job};

/// The number of elements that `top-k` selects. Its baseline has the same constant.
const K: usize = 1000;

fn sorted<T: Ord>(mut xs: Vec<T>) -> Vec<T> {
    xs.sort_unstable();
    xs
}

/// Pairs each key with its index.
fn numbered(keys: &[u32]) -> Vec<[u32; 2]> {
    keys.iter().zip(0..).map(|(&key, i)| [key, i]).collect()
}

pub fn of_integers<T: AsBytes + Key + Ord>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
{
    let xs = random_vec::<T>(len);
    Job::unary(xs.clone(), sorted(xs), sort_into)
}

pub fn of_floats<T: AsBytes + Key + Into<f64>>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
{
    let mut xs = random_vec::<T>(len);
    let unsorted = xs.clone();
    xs.sort_unstable_by(|&a, &b| a.into().total_cmp(&b.into()));
    Job::unary(unsorted, xs, sort_into)
}

pub fn of_pairs(len: usize) -> Job {
    let keys = random_vec::<u32>(len);
    let expected = sorted(numbered(&keys)).into_iter().map(|[key, i]| (key, i)).unzip();
    Job::new((keys, (0..len as u32).collect()), expected, |v| sort_pairs_into(&v.a, &v.b, &mut v.x, &mut v.y))
}

pub fn descending_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    Job::unary(xs.clone(), sorted(xs).into_iter().rev().collect(), sort_descending_into)
}

pub fn by_key_job(len: usize) -> Job {
    let xs = numbered(&random_vec(len));
    Job::unary(xs.clone(), sorted(xs), |xs, out| sort_by_key_into(xs, kernel_fn!(|x: [u32; 2]| x[0]), out))
}

pub fn by_comparison_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    Job::unary(xs.clone(), sorted(xs), |xs, out| {
        sort_by_into(xs, kernel_fn!(|a: u32, b: u32| a.cmp(&b)), out)
    })
}

pub fn argsort_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    let expected = sorted(numbered(&xs)).into_iter().map(|[_, i]| i as usize).collect();
    Job::unary(xs, expected, argsort_into)
}

pub fn top_k_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    let mut all: Vec<_> = xs.iter().map(|&x| Reverse(x)).zip(0usize..).collect();
    all.select_nth_unstable(K);
    let expected = sorted(all[..K].to_vec()).into_iter().map(|(Reverse(x), i)| (x, i)).unzip();
    Job::new((xs, vec![(); 0]), expected, |v| top_k_into(&v.a, K, &mut v.x, &mut v.y))
}

pub fn merge_job(len: usize) -> Job {
    let [a, b] = [(); 2].map(|()| sorted(random_vec::<u32>(len / 2)));
    let mut expected = [&a[..], &b].concat();
    expected.sort();
    let mut job = Job::new((a, b), (expected, vec![(); 0]), |v| merge_into(&v.a, &v.b, &mut v.x));
    job.len = len;
    job
}

/// Makes the job for `upper_bound` or `lower_bound`, with one random query for every 16 elements.
pub fn bound_job<const UPPER: bool>(len: usize) -> Job {
    let (xs, queries) = (sorted(random_vec::<u32>(len)), random_vec::<u32>(len / 16));
    let expected: Vec<usize> =
        queries.iter().map(|query| xs.partition_point(|x| x < query || UPPER && x == query)).collect();
    Job::new((xs, queries), (expected, vec![(); 0]), |v| match UPPER {
        true => upper_bound_into(&v.a, &v.b, &mut v.x),
        false => lower_bound_into(&v.a, &v.b, &mut v.x),
    })
}
