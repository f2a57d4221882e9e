//! The product of matrices that are stored row by row, with a block of sums in each thread's registers.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::written;

/// One for each 8 x 8 cells of a block's square.
pub(crate) const THREADS: u32 = 256;

/// A block computes a square of the product with this side, and each thread 8 x 8 cells of that.
const SIDE: usize = 128;

/// How much of the common dimension a block holds in shared memory at a time.
pub(crate) const DEPTH: usize = 16;

/// Row or column `n` of the 8 that one of 16 threads takes. Each four are neighbours, so one access reads them.
#[kernel]
fn line(thread: usize, n: usize) -> usize {
    thread * 4 + n / 4 * (SIDE / 2) + n % 4
}

#[kernel]
pub(crate) fn product<const DEPTH: usize>(
    a: Pull<f32>,
    b: Pull<f32>,
    m: usize,
    n: usize,
    k: usize,
) -> Push<f32> {
    let (a, b) = (a.reshape(m, k), b.reshape(k, n));
    let (len, overflows) = m.overflowing_mul(n);
    assert!(!overflows, "a product of {m} rows and {n} columns has more elements than a `usize` can count");
    Push::from_fn(len, |out| {
        Pull::indices_2d(m.div_ceil(SIDE), n.div_ceil(SIDE)).for_each_block(|(down, across)| {
            let (top, left) = (down * SIDE, across * SIDE);
            let sums = Mutable::filled(THREADS as usize, [[0.0; 8]; 8]).in_registers();
            // The padding of one times that of the other is -0.0, which changes no sum.
            let a_at = |depth: usize| a.tile((top, depth), (SIDE, DEPTH), -0.0).flatten();
            let b_at = |depth: usize| b.tile((depth, left), (DEPTH, SIDE), 0.0).flatten();
            let (next_a, next_b) =
                (a_at(0).compute_mut().in_registers(), b_at(0).compute_mut().in_registers());
            for depth in (0..k).step_by(DEPTH) {
                // Read along its rows, and stored by columns.
                let a = next_a.pull().scatter(SIDE * DEPTH, |i, _| i % DEPTH * SIDE + i / DEPTH);
                let (a, b) = (a.compute().split_up(SIDE), next_b.pull().compute().split_up(SIDE));
                // The next tiles arrive while these are multiplied.
                a_at(depth + DEPTH).push().write_to(next_a);
                b_at(depth + DEPTH).push().write_to(next_b);
                sums.update(|thread, mut sums| {
                    #[unroll]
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
    written(a.view().pool(), m.saturating_mul(n), |out| matmul_into(a, b, m, n, k, out))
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
    a.view().cuda().capture_once((), THREADS, product::<DEPTH>)?.launch((a, b, m, n, k), out)
}
