//! The product of matrices that are stored row by row, with a block of sums in each thread's registers.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::written;

/// They stand in a square of 16 by 16.
pub(crate) const THREADS: u32 = 256;

/// How much of the common dimension a block multiplies in one step, if its threads have 8 x 8 cells each.
pub(crate) const DEPTH: usize = 8;

/// Row or column `n` of those that one of 16 threads takes. Each four are neighbours, so one access reads them.
#[kernel]
fn line(thread: usize, n: usize) -> usize {
    thread * 4 + n / 4 * 64 + n % 4
}

/// Each thread computes `CELLS` x `CELLS` sums, and a block a square with 16 times that side.
///
/// Shared memory has two stages. The tiles of the next step are loaded before one stage is multiplied, and stored in the other
/// after that, so a step needs one barrier.
#[kernel]
pub(crate) fn product<const CELLS: usize, const DEPTH: usize>(
    a: Pull<f32>,
    b: Pull<f32>,
    m: usize,
    n: usize,
    k: usize,
) -> Push<f32> {
    simt::min_blocks(2);
    let (a, b, side) = (a.reshape(m, k), b.reshape(k, n), 16 * CELLS);
    let (len, overflows) = m.overflowing_mul(n);
    assert!(!overflows, "a product of {m} rows and {n} columns has more elements than a `usize` can count");
    Push::from_fn(len, |out| {
        Pull::indices_2d(m.div_ceil(side), n.div_ceil(side)).for_each_block(|(down, across)| {
            let (top, left, area) = (down * side, across * side, side * DEPTH);
            let sums = Mutable::filled(THREADS as usize, [[0.0; CELLS]; CELLS]).in_registers();
            let stages = || Mutable::filled(2 * area, 0.0f32).split_up(area);
            let (a_stages, b_stages) = (stages(), stages());
            // The padding of one times that of the other is -0.0, which changes no sum.
            let load = |step: usize| {
                let a = a.tile((top, step * DEPTH), (side, DEPTH), -0.0).flatten();
                let b = b.tile((step * DEPTH, left), (DEPTH, side), 0.0).flatten();
                (a.compute().in_registers(), b.compute().in_registers())
            };
            let store = |stage: usize, (a, b): (Pull<f32>, Pull<f32>)| {
                // It is read along its rows, and stored by columns.
                a.scatter(area, |i, _| i % DEPTH * side + i / DEPTH).write_to(a_stages[stage]);
                b.push().write_to(b_stages[stage]);
            };
            store(0, load(0));
            for step in 0..k.div_ceil(DEPTH) {
                let next = load(step + 1);
                let (a, b) =
                    (a_stages[step % 2].pull().split_up(side), b_stages[step % 2].pull().split_up(side));
                sums.update(|thread, mut sums| {
                    #[unroll]
                    for depth in 0..DEPTH {
                        let column: [f32; CELLS] =
                            std::array::from_fn(|row| a[depth][line(thread / 16, row)]);
                        let row: [f32; CELLS] = std::array::from_fn(|col| b[depth][line(thread % 16, col)]);
                        #[unroll]
                        for cell in 0..CELLS * CELLS {
                            let (i, j) = (cell / CELLS, cell % CELLS);
                            sums[i][j] = column[i].mul_add(row[j], sums[i][j]);
                        }
                    }
                    sums
                });
                store((step + 1) % 2, next);
            }
            sums.pull().enumerate().for_each(|(thread, sums)| {
                #[unroll]
                for cell in 0..CELLS * CELLS {
                    let (i, j) = (cell / CELLS, cell % CELLS);
                    let (row, col) = (top + line(thread / 16, i), left + line(thread % 16, j));
                    if row < m && col < n {
                        out.write(row * n + col, sums[i][j]);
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
    let (a, large_tiles) = (a.view(), m.div_ceil(128).saturating_mul(n.div_ceil(128)));
    // Smaller tiles take more instructions, but leave no multiprocessor idle.
    let kernel = if large_tiles < a.cuda().properties().multiprocessors as usize {
        a.cuda().capture_once((), THREADS, product::<4, 16>)
    } else {
        a.cuda().capture_once((), THREADS, product::<8, DEPTH>)
    };
    kernel?.launch((a, b, m, n, k), out)
}
