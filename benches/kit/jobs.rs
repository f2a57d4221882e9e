//! The jobs: their random input, our code, their rivals, and what plain Rust says of a result.

use pitchstone::Result;
use pitchstone::algorithms::*;
use pitchstone::prelude::*;
use pitchstone_cudart_stand_in::Algorithm;

pub const NAMES: [&str; 12] = [
    "saxpy",
    "sum",
    "scan",
    "scan-f32",
    "scan-f64",
    "filter",
    "histogram",
    "sort",
    "transpose",
    "matmul",
    "softmax",
    "map-scan-map",
];

/// The length of a row of the softmax.
pub const ROW: usize = 1024;

/// A job's vectors on the device.
pub struct Vectors<T, U> {
    pub inputs: Vec<CUDAVector<T>>,
    pub out: CUDAVector<U>,
    /// How many elements a filter kept. CUB writes only the low half.
    pub count: CUDAVector<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rival {
    Cuda(Algorithm),
    /// The product of square matrices with this side.
    Cublas(usize),
}

impl Rival {
    pub fn name(self) -> &'static str {
        match self {
            Rival::Cuda(Algorithm::Float4) => "float4 by hand",
            Rival::Cuda(_) => "CUB",
            Rival::Cublas(_) => "cuBLAS",
        }
    }
}

type Queue<T, U> = Box<dyn Fn(&mut Vectors<T, U>) -> Result<()>>;
type Judge<U> = Box<dyn Fn(&[U]) -> bool>;

pub struct Job<T, U> {
    pub inputs: Vec<Vec<T>>,
    /// How many elements the output has room for.
    pub room: usize,
    /// How many the result has.
    pub result_len: usize,
    pub ours: Queue<T, U>,
    pub rivals: Vec<Rival>,
    pub is_right: Judge<U>,
}

impl<T, U: PartialEq + 'static> Job<T, U> {
    fn exact(
        xs: Vec<T>,
        expected: Vec<U>,
        rival: Option<Algorithm>,
        ours: impl Fn(&mut Vectors<T, U>) -> Result<()> + 'static,
    ) -> Job<T, U> {
        Job {
            inputs: vec![xs],
            room: expected.len(),
            result_len: expected.len(),
            ours: Box::new(ours),
            rivals: rival.into_iter().map(Rival::Cuda).collect(),
            is_right: Box::new(move |got| got == expected),
        }
    }
}

impl<T: Element, U: Element> Job<T, U> {
    pub fn upload(&self, cuda: &Cuda) -> Result<Vectors<T, U>> {
        let inputs = self.inputs.iter().map(|input| cuda.copy_in(input)).collect::<Result<_>>()?;
        Ok(Vectors { inputs, out: cuda.vector(self.room)?, count: cuda.vector(1)? })
    }

    pub fn wrote_right(&self, vectors: &Vectors<T, U>) -> Result<bool> {
        let counted = self.room == self.result_len || vectors.count.copy_out()? == [self.result_len];
        Ok(counted && (self.is_right)(&vectors.out.peek(..self.result_len)?))
    }

    /// The least that it can read, and write.
    pub fn least_bytes(&self) -> [usize; 2] {
        [self.inputs.iter().map(|input| size_of_val(&input[..])).sum(), self.result_len * size_of::<U>()]
    }
}

fn near(got: f32, exact: f64, tolerance: f64) -> bool {
    (f64::from(got) - exact).abs() <= tolerance * exact.abs()
}

fn running(xs: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
    xs.scan(0u32, |sum, x| {
        *sum = sum.wrapping_add(x);
        Some(*sum)
    })
}

#[kernel]
pub fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

/// Doubling is exact, so it does not matter whether a rival rounds once or twice.
pub fn saxpy_job(len: usize) -> Job<f32, f32> {
    let (xs, ys) = (random_vec::<f32>(len), random_vec::<f32>(len));
    let expected = xs.iter().zip(&ys).map(|(x, y)| 2.0 * x + y).collect();
    let mut job = Job::exact(xs, expected, Some(Algorithm::Float4), |Vectors { inputs, out, .. }| {
        inputs[0].cuda().capture_once((), 256, saxpy)?.launch((2.0, &inputs[0], &inputs[1]), out)
    });
    job.inputs.push(ys);
    job.rivals.push(Rival::Cuda(Algorithm::Transform));
    job
}

pub fn sum_job(len: usize) -> Job<f32, f32> {
    let xs = random_vec::<f32>(len);
    let exact: f64 = xs.iter().map(|&x| f64::from(x)).sum();
    let job = Job::exact(xs, vec![0.0], Some(Algorithm::Reduce), |v| sum_into(&v.inputs[0], &mut v.out));
    Job { is_right: Box::new(move |got| near(got[0], exact, 1e-5)), ..job }
}

pub fn scan_job(len: usize) -> Job<u32, u32> {
    let xs = random_vec::<u32>(len);
    let expected = running(xs.iter().copied()).collect();
    Job::exact(xs, expected, Some(Algorithm::Scan), |v| inclusive_sum_into(&v.inputs[0], &mut v.out))
}

/// Zeros and ones, with so few ones that every sum is exact, in whatever order it is added.
pub fn float_scan_job<T: Num + From<f32> + PartialEq>(len: usize, rival: Algorithm) -> Job<T, T> {
    let rarity = (len >> 22).max(2) as u32;
    let bits: Vec<u32> = random_vec::<u32>(len).into_iter().map(|x| u32::from(x % rarity == 0)).collect();
    let float = |count: u32| T::from(count as f32);
    let (xs, expected) =
        (bits.iter().copied().map(float).collect(), running(bits.into_iter()).map(float).collect());
    Job::exact(xs, expected, Some(rival), |v| inclusive_sum_into(&v.inputs[0], &mut v.out))
}

pub fn filter_job(len: usize) -> Job<u32, u32> {
    let xs = random_vec::<u32>(len);
    let expected = xs.iter().copied().filter(|x| x % 2 == 1).collect();
    let job = Job::exact(xs, expected, Some(Algorithm::Select), |v| {
        filter_into(&v.inputs[0], kernel_fn!(|x: u32| x % 2 == 1), &mut v.out, &mut v.count)
    });
    Job { room: len, ..job }
}

pub fn histogram_job(len: usize) -> Job<u8, u32> {
    let (xs, mut expected) = (random_vec::<u8>(len), vec![0; 256]);
    xs.iter().for_each(|&key| expected[usize::from(key)] += 1);
    Job::exact(xs, expected, Some(Algorithm::Histogram), |v| histogram_into(&v.inputs[0], &mut v.out))
}

pub fn sort_job(len: usize) -> Job<u32, u32> {
    let xs = random_vec::<u32>(len);
    let mut expected = xs.clone();
    expected.sort_unstable();
    Job::exact(xs, expected, Some(Algorithm::Sort), |v| sort_into(&v.inputs[0], &mut v.out))
}

/// The rows and columns of the squarest matrix of `len` elements, which is a power of two.
pub fn shape(len: usize) -> (usize, usize) {
    (1 << (len.ilog2() / 2), len >> (len.ilog2() / 2))
}

pub fn transpose_job(len: usize) -> Job<f32, f32> {
    let (xs, (rows, cols)) = (random_vec::<f32>(len), shape(len));
    let expected = (0..len).map(|i| xs[i % rows * cols + i / rows]).collect();
    Job::exact(xs, expected, None, move |v| transpose_into(&v.inputs[0], rows, cols, &mut v.out))
}

/// Plain Rust would take minutes over a large product, so it checks some elements of every row and column.
pub fn matmul_job(side: usize) -> Job<f32, f32> {
    let (a, b) = (random_vec::<f32>(side * side), random_vec::<f32>(side * side));
    let cells = (0..side).flat_map(|row| [row, (7 * row + 3) % side, side - 1 - row].map(|col| (row, col)));
    let exact = |(row, col): (usize, usize)| {
        let terms = (0..side).map(|k| f64::from(a[row * side + k]) * f64::from(b[k * side + col]));
        (row * side + col, terms.sum())
    };
    let expected: Vec<(usize, f64)> = cells.map(exact).collect();
    Job {
        inputs: vec![a, b],
        room: side * side,
        result_len: side * side,
        ours: Box::new(move |v| matmul_into(&v.inputs[0], &v.inputs[1], side, side, side, &mut v.out)),
        rivals: vec![Rival::Cublas(side)],
        is_right: Box::new(move |got| expected.iter().all(|&(at, exact)| near(got[at], exact, 2e-5))),
    }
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

pub fn softmax_job(len: usize) -> Job<f32, f32> {
    let xs = random_vec::<f32>(len);
    let rows = xs.chunks(ROW).flat_map(|row| {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter().map(move |&x| (f64::from(x).exp() / total) as f32)
    });
    let expected: Vec<f32> = rows.collect();
    Job {
        inputs: vec![xs],
        room: len,
        result_len: len,
        ours: Box::new(|Vectors { inputs, out, .. }| {
            inputs[0].cuda().capture_once((), 128, softmax)?.launch((&inputs[0],), out)
        }),
        rivals: vec![Rival::Cuda(Algorithm::Softmax)],
        is_right: Box::new(move |got| got.iter().zip(&expected).all(|(&got, &e)| near(got, e.into(), 1e-5))),
    }
}

#[kernel]
fn map_scan_map(xs: Pull<u32>) -> Push<u32> {
    xs.map(|x| x * x).grid_scan(0, |a, b| a + b).map(|sum| sum ^ (sum >> 1))
}

pub fn map_scan_map_job(len: usize) -> Job<u32, u32> {
    let xs = random_vec::<u32>(len);
    let expected = running(xs.iter().map(|x| x.wrapping_mul(*x))).map(|sum| sum ^ (sum >> 1)).collect();
    Job::exact(xs, expected, Some(Algorithm::MapScanMap), |Vectors { inputs, out, .. }| {
        inputs[0].cuda().capture_once((), 128, map_scan_map)?.launch((&inputs[0],), out)
    })
}
