//! The interpreter of this family's programs in plain Rust. `device.rs` is its counterpart as kernel code.
//!
//! A view is lazy, so it panics only if a bad element is read. An array here is therefore a vector of
//! `Option`s, in which `None` stands for an element that panics when it is read.

use std::panic;

use super::generate::{End, Len, Step, Top};
use super::scalar::IDENTITY;
use super::scalar::on_host::{apply, then};

pub const BINS: usize = 7;

type Lazy = Vec<Option<u32>>;

fn read(xs: &[Option<u32>]) -> Option<Vec<u32>> {
    xs.iter().copied().collect()
}

fn resized(xs: &[Option<u32>], len: usize, pad: u32) -> Lazy {
    (0..len).map(|i| *xs.get(i).unwrap_or(&Some(pad))).collect()
}

fn scan(xs: Vec<u32>, inclusive: bool) -> Vec<u32> {
    let mut product = IDENTITY;
    let step = |x: u32| {
        let before = product;
        product = then(before, x | IDENTITY);
        if inclusive { product } else { before }
    };
    xs.into_iter().map(step).collect()
}

fn product(xs: Vec<u32>) -> u32 {
    scan(xs, true).pop().unwrap_or(IDENTITY)
}

/// Applies one step to `xs`. Returns `None` if the step panics even when its result is not read.
fn step(which: &Step, xs: &[Option<u32>], arg: u32, input: &[u32]) -> Option<Lazy> {
    let length = |len| match len {
        Len::Known(n) => n,
        Len::Below(n) => arg as usize % n,
    };
    let minus = |total: u32| xs.iter().map(|&x| Some(x? - total)).collect();
    let (len, half) = (xs.len(), xs.len() / 2);
    Some(match *which {
        Step::Same => xs.to_vec(),
        Step::Then(first, second) => step(second, &step(first, xs, arg, input)?, arg, input)?,
        Step::Map(stmt) => {
            let mapped = xs
                .iter()
                .enumerate()
                .map(|(i, &x)| x.and_then(|x| panic::catch_unwind(|| apply(stmt, i, x, arg, input)).ok()));
            mapped.collect()
        }
        Step::Rev => xs.iter().rev().copied().collect(),
        Step::Take(n) => xs.iter().take(length(n)).copied().collect(),
        Step::Skip(n) => xs.iter().skip(length(n)).copied().collect(),
        Step::Every(n) => xs.iter().step_by(n).copied().collect(),
        Step::Resize(n) => resized(xs, length(n), 9),
        Step::Chain(other) => [xs, &step(other, xs, arg, input)?].concat(),
        Step::ZipRev => xs.iter().zip(xs.iter().rev()).map(|(&a, &b)| Some(3 * a? + b?)).collect(),
        Step::Riffle => (0..len).map(|i| xs[i / 2 + if i % 2 == 0 { half } else { 0 }]).collect(),
        Step::Gather => (0..len).map(|i| xs[(i * 5 + arg as usize) % len]).collect(),
        Step::Windows(n) => xs.windows(n).map(|w| w.iter().try_fold(0, |a, &b| Some(3 * a + b?))).collect(),
        Step::ChunkSums(n) => xs.chunks(n).map(|c| c.iter().copied().sum()).collect(),
        Step::RevChunks(n) => xs.chunks(n).flat_map(|c| c.iter().rev().copied()).collect(),
        Step::Pairs => xs.chunks_exact(2).map(|pair| Some(pair[0]? - pair[1]?)).collect(),
        Step::Tile(rows, cols) => {
            let cell = |i: usize| xs.chunks(cols).nth(arg as usize % 3 - 1 + i / 8)?.get(i % 8 - 1).copied();
            (0..rows * 8).map(|i| cell(i).unwrap_or(Some(1))).collect()
        }
        Step::MinusSum => minus(read(xs)?.iter().sum()),
        Step::MinusProduct => minus(product(read(xs)?)),
        _ => stored(which, xs, arg, input)?.into_iter().map(Some).collect(),
    })
}

/// Applies a step that stores its result, and so evaluates all of it. Returns `None` if that panics.
fn stored(which: &Step, xs: &[Option<u32>], arg: u32, input: &[u32]) -> Option<Vec<u32>> {
    let first = |n| read(&resized(xs, n, 2));
    Some(match *which {
        Step::Compute(n) => first(n)?,
        Step::Transpose(rows, cols) => {
            let cells = first(rows * cols)?;
            (0..cols).flat_map(|col| cells[col..].iter().step_by(cols).copied()).collect()
        }
        Step::Scatter(n) => {
            let mut cells = first(n)?;
            cells.rotate_right(arg as usize % n);
            cells
        }
        Step::Scan(n, inclusive) => scan(first(n)?, inclusive),
        Step::Sort(n) => {
            let mut cells = first(n)?;
            cells.sort_unstable();
            cells
        }
        Step::Rotations(n) => {
            let mut cells = first(n)?;
            for round in 0..cells[0] % 4 {
                match cells[n - 1] % 3 {
                    0 => cells[n / 2] += 1,
                    _ => cells = (0..n).map(|i| cells[i] * 3 + cells[(i + 1) % n] + round).collect(),
                }
            }
            cells
        }
        Step::Histogram(n) => {
            let mut counts = vec![1; n];
            read(xs)?.into_iter().for_each(|x| counts[x as usize % n] += x);
            counts
        }
        Step::Inner(n, each, _, inner) => per_chunk(&resized(xs, n, 2), each, inner, Some(each), arg, input)?,
        _ => unreachable!("{which:?} is a view"),
    })
}

fn per_chunk(
    xs: &[Option<u32>],
    size: usize,
    inner: &Step,
    len: Option<usize>,
    arg: u32,
    input: &[u32],
) -> Option<Vec<u32>> {
    let results = xs
        .chunks(size)
        .map(|chunk| read(&resized(&step(inner, chunk, arg, input)?, len.unwrap_or(chunk.len()), 4)));
    Some(results.collect::<Option<Vec<_>>>()?.concat())
}

/// Runs a whole program. Returns the output and the histogram bins, or `None` if the program panics.
pub fn top((view, end): Top, input: &[u32], arg: u32) -> Option<(Vec<u32>, Vec<u32>)> {
    let xs = step(view, &input.iter().copied().map(Some).collect::<Lazy>(), arg, input)?;
    let mut bins = vec![0; BINS];
    let out = match end {
        End::Push => read(&xs)?,
        End::Per(_, size, inner, len) => {
            bins[0] = xs.len().div_ceil(size) as u32;
            per_chunk(&xs, size, inner, len, arg, input)?
        }
        End::Sum => vec![read(&xs)?.iter().sum()],
        End::Product => vec![product(read(&xs)?)],
        End::Scan => scan(read(&xs)?, true),
        End::Count => read(&xs)?.into_iter().inspect(|&x| bins[x as usize % BINS] += x).collect(),
    };
    Some((out, bins))
}
