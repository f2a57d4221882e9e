//! The jobs for maps, reductions, histograms and matrices.

use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use rand::distr::{Distribution, StandardUniform};

use crate::job::{AsBytes, Baseline, Job};

/// The length of a row of the softmax.
pub const ROW: usize = 1024;

fn near(got: f32, exact: f64, tolerance: f64) -> bool {
    (f64::from(got) - exact).abs() <= tolerance * exact.abs()
}

#[kernel]
pub fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

/// Makes the saxpy job. Its factor is 2, so the product is exact whether or not a baseline fuses it with the
/// sum.
pub fn saxpy_job(len: usize) -> Job {
    let (xs, ys) = (random_vec::<f32>(len), random_vec::<f32>(len));
    let expected: Vec<f32> = xs.iter().zip(&ys).map(|(x, y)| 2.0 * x + y).collect();
    let mut job = Job::new((xs, ys), (expected, vec![(); 0]), |v| {
        v.a.cuda().capture_once((), 256, saxpy)?.launch((2.0, &v.a, &v.b), &mut v.x)
    });
    job.baselines.push(Baseline::Float4);
    job
}

pub fn sum_job(len: usize) -> Job {
    let xs = random_vec::<f32>(len);
    let exact: f64 = xs.iter().map(|&x| f64::from(x)).sum();
    Job::unary(xs, vec![0.0], sum_into).validated_by(move |got| near(got[0], exact, 1e-5))
}

pub fn extreme_job<const GREATEST: bool>(len: usize) -> Job {
    let xs = random_vec::<f32>(len);
    let best = xs
        .iter()
        .copied()
        .enumerate()
        .min_by(|a, b| if GREATEST { b.1.total_cmp(&a.1) } else { a.1.total_cmp(&b.1) });
    Job::unary(xs, vec![best], |xs, out| if GREATEST { argmax_into(xs, out) } else { argmin_into(xs, out) })
}

pub fn histogram_job(len: usize) -> Job {
    let (xs, mut expected) = (random_vec::<u8>(len), vec![0; 256]);
    xs.iter().for_each(|&key| expected[usize::from(key)] += 1);
    Job::unary(xs, expected, histogram_into)
}

pub fn histogram_even_job(len: usize) -> Job {
    let (xs, mut expected) = (random_vec::<f32>(len), vec![0; 256]);
    xs.iter().for_each(|x| expected[(x * 256.0) as usize] += 1);
    Job::unary(xs, expected, |xs, counts| histogram_even_into(xs, 0.0..1.0, counts))
}

/// Returns the rows and columns of the squarest matrix with `len` elements. `len` is a power of two.
pub fn shape(len: usize) -> (usize, usize) {
    (1 << (len.ilog2() / 2), len >> (len.ilog2() / 2))
}

pub fn transpose_job<T: AsBytes>(len: usize) -> Job
where
    StandardUniform: Distribution<T>,
{
    let (xs, (rows, cols)) = (random_vec::<T>(len), shape(len));
    let expected = (0..len).map(|i| xs[i % rows * cols + i / rows]).collect();
    Job::unary(xs, expected, move |xs, out| transpose_into(xs, rows, cols, out))
}

/// Makes the job for a square `f32` product. A whole reference product would take minutes, so only three
/// elements of each row are checked, which between them cover every column.
pub fn matmul_job(len: usize) -> Job {
    let (side, a, b) = (len.isqrt(), random_vec::<f32>(len), random_vec::<f32>(len));
    let cells = (0..side).flat_map(|row| [row, (7 * row + 3) % side, side - 1 - row].map(|col| (row, col)));
    let exact = |(row, col): (usize, usize)| {
        let terms = (0..side).map(|k| f64::from(a[row * side + k]) * f64::from(b[k * side + col]));
        (row * side + col, terms.sum())
    };
    let expected: Vec<(usize, f64)> = cells.map(exact).collect();
    let mut job = Job::new((a, b), (vec![0.0; len], vec![(); 0]), move |v| {
        matmul_into(&v.a, &v.b, side, side, side, &mut v.x)
    });
    job.baselines.push(Baseline::Cublas(side));
    job.validated_by(move |got| expected.iter().all(|&(at, exact)| near(got[at], exact, 2e-5)))
}

#[kernel]
fn softmax(xs: Pull<f32>) -> Push<f32> {
    xs.split_up(ROW).per_warp(|row| {
        let row = row.compute();
        let peak = row.reduce_unordered(f32::NEG_INFINITY, |a, b| a.max(b));
        let weights = row.map(|x| (x - peak).exp()).compute();
        let total = weights.sum();
        weights.map(|weight| weight / total)
    })
}

pub fn softmax_job(len: usize) -> Job {
    let xs = random_vec::<f32>(len);
    let rows = xs.chunks(ROW).flat_map(|row| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter().map(move |&x| (f64::from(x).exp() / total) as f32)
    });
    let expected: Vec<f32> = rows.collect();
    Job::unary(xs, vec![0.0; len], |xs, out| xs.cuda().capture_once((), 128, softmax)?.launch((xs,), out))
        .validated_by(move |got| got.iter().zip(&expected).all(|(&got, &e)| near(got, e.into(), 1e-5)))
}
