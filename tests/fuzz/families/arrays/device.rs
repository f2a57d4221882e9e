//! The interpreter of this family's programs as kernel code. `host.rs` is its counterpart in plain Rust.

use pitchstone::prelude::*;

use super::generate::{End, Len, Step, Top};
use super::host::BINS;
use super::scalar::IDENTITY;
use super::scalar::on_device::{apply, then};

#[kernel]
fn length(#[comptime] len: Len, arg: u32) -> usize {
    match len {
        Len::Known(n) => n,
        Len::Below(n) => arg as usize % n,
    }
}

#[kernel]
fn step(#[comptime] which: &'static Step, xs: Pull<u32>, arg: u32, input: Pull<u32>) -> Pull<u32> {
    match *which {
        Step::Same => xs,
        Step::Then(first, second) => step(second, step(first, xs, arg, input), arg, input),
        Step::Map(stmt) => xs.enumerate().map(|(i, x)| apply(stmt, i, x, arg, input)),
        Step::Rev => xs.rev(),
        Step::Take(len) => xs.take(length(len, arg)),
        Step::Skip(len) => xs.skip(length(len, arg)),
        Step::Every(n) => xs.step_by(n),
        Step::Resize(len) => xs.resize(length(len, arg), 9),
        Step::Chain(other) => xs.chain(step(other, xs, arg, input)),
        Step::ZipRev => xs.zip_with(xs.rev(), |a, b| 3 * a + b),
        Step::Riffle => xs.halve().1.interleave(xs.halve().0),
        Step::Gather => xs.gather(Pull::from_fn(xs.len(), |i| (i * 5 + arg as usize) % xs.len())),
        Step::Windows(n) => xs.windows(n).map(|w| w.fold(0, |a, b| 3 * a + b)),
        Step::ChunkSums(n) => xs.chunks(n).map(|c| c.sum()),
        Step::RevChunks(n) => xs.chunks(n).map(|c| c.rev()).flatten(),
        Step::Pairs => xs.array_chunks::<2>().map(|[a, b]| a - b),
        Step::Tile(rows, cols) => xs.chunks(cols).tile((arg as usize % 3 - 1, 0 - 1), (rows, 8), 1).flatten(),
        Step::MinusSum => {
            let sum = xs.sum();
            xs.map(|x| x - sum)
        }
        Step::MinusProduct => {
            let product = xs.map(|x| x | IDENTITY).reduce(IDENTITY, then);
            xs.map(|x| x - product)
        }
        Step::Compute(n) => xs.resize(n, 2).compute(),
        Step::Transpose(rows, cols) => {
            xs.resize(rows * cols, 2).split_up(cols).compute().transpose().flatten()
        }
        Step::Scatter(n) => xs.resize(n, 2).scatter(n, |i, _| (i + arg as usize) % n).compute(),
        Step::Scan(n, inclusive) => {
            let maps = xs.resize(n, 2).map(|x| x | IDENTITY);
            if inclusive { maps.scan(IDENTITY, then) } else { maps.exclusive_scan(IDENTITY, then) }
        }
        Step::Sort(n) => xs.resize(n, 2).sort(),
        Step::Rotations(n) => {
            let cells = xs.resize(n, 2).compute_mut();
            for round in 0..cells[0] % 4 {
                let old = cells.pull().compute();
                if old.last() % 3 == 0 {
                    cells[n / 2] += 1;
                    continue;
                }
                cells.update(|i, x| x * 3 + old[(i + 1) % n] + round);
            }
            cells.pull()
        }
        Step::Histogram(n) => {
            let counts = Mutable::filled(n, 1u32);
            xs.for_each(|x| _ = counts.atomic_add(x as usize % n, x));
            counts.pull()
        }
        Step::Inner(n, each, by_warps, inner) => {
            let (chunks, f) =
                (xs.resize(n, 2).split_up(each), |c: Pull<u32>| step(inner, c, arg, input).resize(each, 4));
            if by_warps { chunks.per_warp(f) } else { chunks.per_thread(f) }.compute()
        }
    }
}

#[kernel]
pub fn top(#[comptime] (view, end): Top, input: Pull<u32>, arg: u32, bins: Mutable<u32>) -> Push<u32> {
    let xs = step(view, input, arg, input);
    match end {
        End::Push => xs.push(),
        End::Per(level, size, inner, result) => {
            let f = |chunk: Pull<u32>| {
                let len = match result {
                    Some(len) => len,
                    None => chunk.len(),
                };
                bins.atomic_add(0, 1);
                step(inner, chunk, arg, input).resize(len, 4)
            };
            match level {
                0 => xs.chunks(size).per_block(f),
                1 => xs.chunks(size).per_warp(f),
                _ => xs.chunks(size).per_thread(f),
            }
        }
        End::Sum => xs.grid_sum(),
        End::Product => xs.map(|x| x | IDENTITY).grid_reduce(IDENTITY, then),
        End::Scan => xs.map(|x| x | IDENTITY).grid_scan(IDENTITY, then),
        End::Count => xs.per_thread(|x| {
            bins.atomic_add(x as usize % BINS, x);
            x
        }),
    }
}
