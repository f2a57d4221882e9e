//! The jobs on tensor cores, all with `f16` inputs. A job's `len` is the square of its long dimensions'
//! length.

use pitchstone::algorithms::{Attention, Gemm};
use pitchstone::prelude::*;

use crate::job::{Baseline, Job};

/// Returns random numbers from -1 to 1.
pub fn halves(len: usize) -> Vec<f16> {
    random_vec::<f32>(len).into_iter().map(|x| f16::from_f32(2.0 * x - 1.0)).collect()
}

fn dot<'a>(xs: &[f16], ys: impl IntoIterator<Item = &'a f16>) -> f64 {
    xs.iter().zip(ys).map(|(x, y)| x.to_f64() * y.to_f64()).sum()
}

/// Makes `job` check only a sample of its result, since a whole reference would take minutes. `cells` holds
/// the index and the exact value of each sampled element.
fn validated_at(job: Job, len: usize, cells: Vec<(usize, f64)>, tolerance: f64) -> Job {
    let mut job = job.validated_as(move |got: &[f16]| {
        cells.iter().all(|&(at, exact)| (got[at].to_f64() - exact).abs() <= tolerance)
    });
    job.len = len;
    job
}

/// Returns the `[m, n, k]` of a job's product.
pub fn product_shape(is_thin: bool, side: usize) -> [usize; 3] {
    [if is_thin { 8 } else { side }, side, side]
}

pub fn gemm_job<const IS_THIN: bool>(len: usize) -> Job {
    let shape @ [m, n, k] = product_shape(IS_THIN, len.isqrt());
    let (a, b) = (halves(m * k), halves(k * n));
    let cells = (0..n).flat_map(|at| [at, (7 * at + 3) % n, n - 1 - at].map(|col| (at % m, col)));
    let cells = cells
        .map(|(row, col)| (row * n + col, dot(&a[row * k..][..k], b[col..].iter().step_by(n))))
        .collect();
    let mut job = Job::new((a, b), (vec![f16::ZERO; m * n], vec![(); 0]), move |v| {
        Gemm::new(m, n, k).run_into(&v.a, &v.b, &mut v.x)
    });
    job.baselines.push(Baseline::CublasHalf(shape));
    // A sum stays below twice the root of its depth, and an `f16` keeps 11 bits of that.
    validated_at(job, len, cells, (k as f64).sqrt() / 512.0)
}

/// The shape of a job's causal attention.
#[derive(Clone, Copy)]
pub struct Heads {
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub width: usize,
}

impl Heads {
    /// Chooses the shape for a sequence of `side` keys. A decoding step has one query for each head, and four
    /// heads share each head of keys.
    pub fn new(is_decoding: bool, side: usize, width: usize) -> Heads {
        let key_heads = side.div_ceil(256);
        let (heads, queries) = if is_decoding { (4 * key_heads, 1) } else { (key_heads, side) };
        Heads { heads, key_heads, queries, keys: side, width }
    }

    /// Returns random queries, and a cache that holds the keys followed by the values.
    pub fn inputs(self) -> (Vec<f16>, Vec<f16>) {
        (halves(self.heads * self.queries * self.width), halves(2 * self.key_heads * self.keys * self.width))
    }

    /// Computes one row of the result in plain Rust.
    fn plain(self, (q, cache): &(Vec<f16>, Vec<f16>), row: usize) -> Vec<f64> {
        let Heads { heads, key_heads, queries, keys, width } = self;
        let (start, seen) = (row / queries / (heads / key_heads) * keys, keys - queries + row % queries + 1);
        let [k, v] = [0, cache.len() / 2].map(|half| cache[half + start * width..].chunks(width).take(seen));
        let weights: Vec<f64> =
            k.map(|key| (dot(key, &q[row * width..]) / (width as f64).sqrt()).exp()).collect();
        let total: f64 = weights.iter().sum();
        (0..width)
            .map(|col| {
                v.clone().zip(&weights).map(|(value, weight)| value[col].to_f64() * weight / total).sum()
            })
            .collect()
    }
}

pub fn attention_job<const IS_DECODING: bool, const WIDTH: usize>(len: usize) -> Job {
    let shape @ Heads { heads, key_heads, queries, keys, .. } = Heads::new(IS_DECODING, len.isqrt(), WIDTH);
    let (inputs, rows) = (shape.inputs(), heads * queries);
    let sample = (0..rows).step_by((rows / 64) | 1).chain([rows - 1]);
    let cells = sample.flat_map(|row| (row * WIDTH..).zip(shape.plain(&inputs, row))).collect();
    let attention = Attention::new(heads, queries, keys, WIDTH).key_heads(key_heads).causal();
    let job = Job::new(inputs, (vec![f16::ZERO; rows * WIDTH], vec![(); 0]), move |v| {
        let half = v.b.len() / 2;
        attention.run_into(&v.a, &v.b.slice(..half)?, &v.b.slice(half..)?, &mut v.x)
    });
    validated_at(job, len, cells, 3e-3)
}
