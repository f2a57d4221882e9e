//! Transposes and products of matrices that are stored row by row.

use super::{THREADS, written};
use pitchstone::Result;
use pitchstone::prelude::*;

/// Eight elements of a tile for each thread, so that each has two loads in flight.
const TRANSPOSE_THREADS: u32 = 128;

#[kernel]
fn transposed<T: Element>(xs: Pull<T>, rows: usize, cols: usize) -> Push<T> {
    let (matrix, side) = (xs.reshape(rows, cols), 32);
    Push::from_fn(xs.len(), |out| {
        Pull::indices_2d(rows.div_ceil(side), cols.div_ceil(side)).for_each_block(|(down, across)| {
            let (top, left) = (down * side, across * side);
            // The padding is never written out, so any element will do.
            let tile = matrix.tile((top, left), (side, side), matrix[top][left]).compute();
            Pull::indices_2d(side, side).for_each(|(col, row)| {
                if left + col < cols && top + row < rows {
                    out.write((left + col) * rows + top + row, tile[row][col]);
                }
            });
        });
    })
}

/// The transpose of a matrix of `rows` rows and `cols` columns.
pub fn transpose<T: Element>(
    xs: &impl Readable<Item = T>,
    rows: usize,
    cols: usize,
) -> Result<CUDAVector<T>> {
    written(xs.view(), xs.view().len(), |out| transpose_into(xs, rows, cols, out))
}

/// Queues [`transpose`], into a vector of the same length.
pub fn transpose_into<T: Element>(
    xs: &impl Readable<Item = T>,
    rows: usize,
    cols: usize,
    out: &mut impl Writable<Item = T>,
) -> Result<()> {
    xs.view().cuda().capture_once((), TRANSPOSE_THREADS, transposed::<T>)?.launch((xs, rows, cols), out)
}

/// A block computes a square of the product with this side, and each thread 8 x 8 cells of that.
const SIDE: usize = 128;

/// How much of the common dimension a block holds in shared memory at a time.
const DEPTH: usize = 16;

/// Row or column `n` of the 8 that one of 16 threads takes. Each four are neighbours, so one access reads them.
#[kernel]
fn line(thread: usize, n: usize) -> usize {
    thread * 4 + n / 4 * (SIDE / 2) + n % 4
}

#[kernel]
fn product(a: Pull<f32>, b: Pull<f32>, m: usize, n: usize, k: usize) -> Push<f32> {
    let (a, b) = (a.reshape(m, k), b.reshape(k, n));
    let (len, overflows) = m.overflowing_mul(n);
    assert!(!overflows, "a product of {m} rows and {n} columns has more elements than a `usize` can count");
    Push::from_fn(len, |out| {
        Pull::indices_2d(m.div_ceil(SIDE), n.div_ceil(SIDE)).for_each_block(|(down, across)| {
            let (top, left) = (down * SIDE, across * SIDE);
            let sums = Mutable::filled(THREADS as usize, [[0.0; 8]; 8]).in_registers();
            for depth in (0..k).step_by(DEPTH) {
                // Read along its rows, and stored by columns. Its padding times the other's is -0.0, which
                // changes no sum.
                let a = a.tile((top, depth), (SIDE, DEPTH), -0.0).flatten();
                let a = a.scatter(SIDE * DEPTH, |i, _| i % DEPTH * SIDE + i / DEPTH).compute().split_up(SIDE);
                let b = b.tile((depth, left), (DEPTH, SIDE), 0.0).compute();
                sums.update(|thread, mut sums| {
                    for step in 0..DEPTH {
                        let lines = [0, 1, 2, 3, 4, 5, 6, 7];
                        let column = lines.map(|row| a[step][line(thread / 16, row)]);
                        let row = lines.map(|col| b[step][line(thread % 16, col)]);
                        #[unroll]
                        for cell in 0..64 {
                            sums[cell / 8][cell % 8] =
                                column[cell / 8].mul_add(row[cell % 8], sums[cell / 8][cell % 8]);
                        }
                    }
                    sums
                });
            }
            sums.pull().enumerate().for_each(|(thread, sums)| {
                #[unroll]
                for cell in 0..64 {
                    let (row, col) = (top + line(thread / 16, cell / 8), left + line(thread % 16, cell % 8));
                    if row < m && col < n {
                        out.write(row * n + col, sums[cell / 8][cell % 8]);
                    }
                }
            });
        });
    })
}

/// The product of `a`, with `m` rows and `k` columns, and `b`, with `k` rows and `n` columns.
///
/// Each element is summed from the first term to the last, by `mul_add`.
pub fn matmul(
    a: &impl Readable<Item = f32>,
    b: &impl Readable<Item = f32>,
    m: usize,
    n: usize,
    k: usize,
) -> Result<CUDAVector<f32>> {
    written(a.view(), m.saturating_mul(n), |out| matmul_into(a, b, m, n, k, out))
}

/// Queues [`matmul`], into a vector of `m * n` elements.
pub fn matmul_into(
    a: &impl Readable<Item = f32>,
    b: &impl Readable<Item = f32>,
    m: usize,
    n: usize,
    k: usize,
    out: &mut impl Writable<Item = f32>,
) -> Result<()> {
    a.view().cuda().capture_once((), THREADS, product)?.launch((a, b, m, n, k), out)
}
