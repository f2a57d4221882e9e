//! The jobs for scans.

use std::num::Wrapping;
use std::ops::Add;

use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use rand::distr::{Distribution, StandardUniform};

use crate::job::{AsBytes, Job};

fn running<T: Copy>(mut xs: Vec<T>, add: impl Fn(T, T) -> T) -> Vec<T> {
    (1..xs.len()).for_each(|i| xs[i] = add(xs[i - 1], xs[i]));
    xs
}

pub fn of_integers<T: AsBytes + Int>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
    Wrapping<T>: Add<Output = Wrapping<T>>,
{
    let xs = random_vec::<T>(len);
    Job::unary(xs.clone(), running(xs, |a, b| (Wrapping(a) + Wrapping(b)).0), inclusive_sum_into)
}

/// Makes a job that scans floats. The input is zeros and ones, with so few ones that every sum is exact in
/// any order of addition.
pub fn of_floats<T: AsBytes + Num + From<u8> + Add<Output = T>>(len: usize) -> Job {
    let rarity = (len >> 22).max(2) as u32;
    let xs: Vec<T> = random_vec::<u32>(len).into_iter().map(|x| u8::from(x % rarity == 0).into()).collect();
    Job::unary(xs.clone(), running(xs, |a, b| a + b), inclusive_sum_into)
}

pub fn of_pairs(len: usize) -> Job {
    let xs = random_vec::<[u32; 2]>(len);
    let expected = running(xs.clone(), |a, b| [0, 1].map(|n| a[n].wrapping_add(b[n])));
    Job::unary(xs, expected, |xs, out| {
        scan_into(xs, [0; 2], kernel_fn!(|a: [u32; 2], b: [u32; 2]| [a[0] + b[0], a[1] + b[1]]), out)
    })
}

#[kernel]
fn map_scan_map(xs: Pull<u32>) -> Push<u32> {
    xs.map(|x| x * x).grid_scan(0, |a, b| a + b).map(|sum| sum ^ (sum >> 1))
}

pub fn map_scan_map_job(len: usize) -> Job {
    let xs = random_vec::<u32>(len);
    let sums = running(xs.iter().map(|x| x.wrapping_mul(*x)).collect(), u32::wrapping_add);
    let expected = sums.into_iter().map(|sum| sum ^ (sum >> 1)).collect();
    Job::unary(xs, expected, |xs, out| xs.cuda().capture_once((), 128, map_scan_map)?.launch((xs,), out))
}
