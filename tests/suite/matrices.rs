//! Helpers that check `Gemm` and `Attention` against plain Rust. The suite, `tests/tiles` and
//! `tests/witnesses` share them.

use pitchstone::algorithms::{Attention, Gemm};
use pitchstone::prelude::*;

/// A float type that the tests can convert from and to `f64`.
pub trait Real: Float {
    fn of(x: f64) -> Self;
    fn wide(self) -> f64;
}

macro_rules! reals {
    ($($T:ty: $of:expr;)*) => {$(
        impl Real for $T {
            fn of(x: f64) -> $T {
                $of(x)
            }

            fn wide(self) -> f64 {
                self.into()
            }
        }
    )*};
}

reals! {
    f16: f16::from_f64;
    bf16: bf16::from_f64;
    f32: |x| x as f32;
    f64: |x| x;
}

/// Returns random integers from -3 to 3. Sums of their products are exact on every GPU.
pub fn small_integers<T: Real>(len: usize) -> Vec<T> {
    random_vec::<u32>(len).into_iter().map(|x| T::of(f64::from(x % 7) - 3.0)).collect()
}

/// Returns random numbers between `-size` and `size`.
pub fn spread<T: Real>(len: usize, size: f64) -> Vec<T> {
    random_vec::<f64>(len).into_iter().map(|x| T::of((2.0 * x - 1.0) * size)).collect()
}

/// Copies `xs` to the device, with `skip` NaNs before it and 8 after. The NaNs reveal any access outside the
/// slice.
fn guarded<T: Real>(cuda: &Cuda, xs: &[T], skip: usize) -> CUDAVector<T> {
    cuda.copy_in(&[&vec![T::NAN; skip], xs, &[T::NAN; 8]].concat()).unwrap()
}

/// Returns the `len` elements inside a [`guarded`] vector, and asserts that the NaNs around them are intact.
#[track_caller]
fn written<T: Real>(out: &CUDAVector<T>, skip: usize, len: usize) -> Vec<f64> {
    let mut all: Vec<f64> = out.copy_out().unwrap().into_iter().map(T::wide).collect();
    let inside = all.drain(skip..skip + len).collect();
    assert!(all.iter().all(|x| x.is_nan()), "an element outside the output was written");
    inside
}

/// The shape of a `Gemm` test. `sides` is `[m, n, k]`, and `transposed` applies to `a` and `b`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Product {
    pub batch: usize,
    pub sides: [usize; 3],
    pub transposed: [bool; 2],
    /// The offsets of `a`, `b` and the result within their vectors, which control their alignment.
    pub skips: [usize; 3],
}

impl Product {
    pub fn new(m: usize, n: usize, k: usize) -> Product {
        Product { batch: 1, sides: [m, n, k], ..Product::default() }
    }

    pub fn gemm(self) -> Gemm {
        let [m, n, k] = self.sides;
        let gemm = Gemm::new(m, n, k).batch(self.batch);
        let gemm = if self.transposed[0] { gemm.transpose_a() } else { gemm };
        if self.transposed[1] { gemm.transpose_b() } else { gemm }
    }

    pub fn plain<T: Real>(self, a: &[T], b: &[T]) -> Vec<f64> {
        let ([m, n, k], [a, b]) =
            (self.sides, [a, b].map(|xs| xs.iter().map(|x| x.wide()).collect::<Vec<_>>()));
        let (a_steps, b_steps) = (
            if self.transposed[0] { (1, m) } else { (k, 1) },
            if self.transposed[1] { (k, 1) } else { (1, n) },
        );
        let cell = |at: usize| {
            let (matrix, row, col) = (at / (m * n), at / n % m, at % n);
            let (mut left, mut right, mut sum) =
                (matrix * m * k + row * a_steps.0, matrix * k * n + col * b_steps.0, 0.0);
            for _ in 0..k {
                sum += a[left] * b[right];
                (left, right) = (left + a_steps.1, right + b_steps.1);
            }
            sum
        };
        (0..self.batch * m * n).map(cell).collect()
    }

    /// Runs the product on small integers, and asserts that it is exact apart from the final rounding to `O`.
    /// Returns the profile.
    #[track_caller]
    pub fn check<T: Real, O: Real>(self, cuda: &Cuda) -> Profile {
        let (Product { batch, sides: [m, n, k], skips, .. }, len) =
            (self, self.batch * self.sides[0] * self.sides[1]);
        let (a, b) = (small_integers::<T>(batch * m * k), small_integers::<T>(batch * k * n));
        let inputs = [guarded(cuda, &a, skips[0]), guarded(cuda, &b, skips[1])];
        let mut out = guarded(cuda, &vec![O::NAN; len], skips[2]);
        let run = || {
            let (a, b) = (
                inputs[0].slice(skips[0]..skips[0] + a.len())?,
                inputs[1].slice(skips[1]..skips[1] + b.len())?,
            );
            self.gemm().run_into(&a, &b, &mut out.slice_mut(skips[2]..skips[2] + len)?)
        };
        let ((), profile) = cuda.profile(run).unwrap_or_else(|error| panic!("{self:?}: {error}"));
        for (at, (got, exact)) in written(&out, skips[2], len).into_iter().zip(self.plain(&a, &b)).enumerate()
        {
            assert_eq!(
                got,
                O::of(exact).wide(),
                "element {at} of {self:?}, at PITCHSTONE_SEED={}",
                random_seed()
            );
        }
        profile
    }
}

/// The shape of an `Attention` test.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// The number of unused positions after the keys in each head's cache. They hold NaNs.
    pub unused: usize,
    pub width: usize,
    pub causal: bool,
    /// The offset of each array within its vector, which controls its alignment.
    pub skip: usize,
    /// The largest magnitude of the values in `q` and `k`. The values in `v` are at most 1.
    pub size: f64,
}

impl Heads {
    pub fn new(heads: usize, queries: usize, keys: usize, width: usize) -> Heads {
        Heads { heads, key_heads: heads, queries, keys, unused: 0, width, causal: false, skip: 0, size: 2.0 }
    }

    pub fn attention(self) -> Attention {
        let attention = Attention::new(self.heads, self.queries, self.keys, self.width);
        let attention = attention.key_heads(self.key_heads).capacity(self.keys + self.unused);
        if self.causal { attention.causal() } else { attention }
    }

    pub fn inputs<T: Real>(self) -> [Vec<T>; 3] {
        let head =
            |size| [spread(self.keys * self.width, size), vec![T::NAN; self.unused * self.width]].concat();
        let cache = |size| (0..self.key_heads).flat_map(|_| head(size)).collect();
        [spread(self.heads * self.queries * self.width, self.size), cache(self.size), cache(1.0)]
    }

    pub fn plain<T: Real>(self, inputs: &[Vec<T>; 3]) -> Vec<f64> {
        let Heads { heads, key_heads, queries, keys, unused, width, causal, .. } = self;
        let [q, k, v] = inputs.each_ref().map(|xs| xs.iter().map(|x| x.wide()).collect::<Vec<_>>());
        let row = |(at, query): (usize, &[f64])| {
            let first = at / queries / (heads / key_heads) * (keys + unused) * width;
            let seen = if causal { at % queries + keys - queries + 1 } else { keys };
            let score =
                |key: &[f64]| key.iter().zip(query).map(|(x, y)| x * y).sum::<f64>() / (width as f64).sqrt();
            let scores: Vec<f64> = k[first..].chunks(width).take(seen).map(score).collect();
            let (peak, mut sums, mut total) =
                (scores.iter().copied().fold(f64::MIN, f64::max), vec![0.0; width], 0.0);
            for (weight, value) in
                scores.iter().map(|score| (score - peak).exp()).zip(v[first..].chunks(width))
            {
                sums.iter_mut().zip(value).for_each(|(sum, x)| *sum += weight * x);
                total += weight;
            }
            sums.into_iter().map(move |sum| sum / total)
        };
        q.chunks(width).enumerate().flat_map(row).collect()
    }

    /// Runs attention on random inputs, and asserts that each result is within 3e-3 of plain Rust's, plus the
    /// error of rounding to `O`. Returns the profile.
    #[track_caller]
    pub fn check<T: Real, O: Real>(self, cuda: &Cuda) -> Profile {
        let (inputs, skip) = (self.inputs::<T>(), self.skip);
        let (on_device, len) = (inputs.each_ref().map(|xs| guarded(cuda, xs, skip)), inputs[0].len());
        let mut out = guarded(cuda, &vec![O::NAN; len], skip);
        let run = || {
            let [q, k, v] = [0, 1, 2].map(|at| on_device[at].slice(skip..skip + inputs[at].len()));
            self.attention().run_into(&q?, &k?, &v?, &mut out.slice_mut(skip..skip + len)?)
        };
        let ((), profile) = cuda.profile(run).unwrap_or_else(|error| panic!("{self:?}: {error}"));
        for (at, (got, exact)) in written(&out, skip, len).into_iter().zip(self.plain(&inputs)).enumerate() {
            let is_near = (got - exact).abs() <= 3e-3 + exact.abs() * O::EPSILON.wide() / 2.0;
            assert!(
                is_near,
                "element {at} of {self:?} is {got}, not {exact}, at PITCHSTONE_SEED={}",
                random_seed()
            );
        }
        profile
    }
}
