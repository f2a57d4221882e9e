//! The jobs for `filter`, `select` and `partition`. Each keeps about half of its input.

use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use rand::distr::{Distribution, StandardUniform};

use crate::job::{AsBytes, Job};

fn job<T: AsBytes>(len: usize, on_host: fn(&T) -> bool, keep: fn(T::Exp) -> Exp<bool>) -> Job
where
    StandardUniform: Distribution<T>,
{
    let xs = random_vec::<T>(len);
    let expected: Vec<T> = xs.iter().copied().filter(on_host).collect();
    Job::counted((xs, vec![(); 0]), (expected, vec![(); 0]), move |v| {
        filter_into(&v.a, keep, &mut v.x, &mut v.count)
    })
}

pub fn of_integers<T: AsBytes + Key + Int + Into<u64>>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
{
    job::<T>(len, |&x| x.into() % 2 == 1, kernel_fn!(|x: T| x & T::ONE == T::ONE))
}

pub fn of_floats<T: AsBytes + Key + Float + Into<f64>>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
{
    job::<T>(len, |&x| x.into() < 0.5, kernel_fn!(|x: T| x < 0.5 as T))
}

pub fn of_pairs(len: usize) -> Job {
    job::<[u32; 2]>(len, |x| x[0] % 2 == 1, kernel_fn!(|x: [u32; 2]| x[0] % 2 == 1))
}

pub fn select_job(len: usize) -> Job {
    let (xs, flags) = (random_vec::<u32>(len), random_vec::<bool>(len));
    let expected: Vec<u32> = xs.iter().zip(&flags).filter_map(|(&x, flag)| flag.then_some(x)).collect();
    Job::counted((xs, flags), (expected, vec![(); 0]), |v| select_into(&v.a, &v.b, &mut v.x, &mut v.count))
}

pub fn partition_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    let (odd, even): (Vec<u32>, Vec<u32>) = xs.iter().partition(|&x| x % 2 == 1);
    let job = Job::new((xs, vec![(); 0]), ([&odd[..], &even].concat(), vec![(); 0]), |v| {
        partition_into(&v.a, kernel_fn!(|x: u32| x % 2 == 1), &mut v.x, &mut v.count)
    });
    job.with_count(odd.len())
}
