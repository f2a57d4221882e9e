//! `f32` matrix multiplication (SGEMM) with register tiling and double-buffered shared memory, in one launch.
//!
//! A block computes one square tile of the result, and each of its threads keeps 8 x 8 cells of that in
//! registers (4 x 4 for a small result). The block steps along `k`, staging a slab of each operand in shared
//! memory. For each `k`, a thread reads 8 values of each operand and does 64 fused multiply-adds, so
//! arithmetic outweighs the loads.

use pitchstone::Result;
use pitchstone::prelude::*;

use super::with_new_vector;

/// The block size. The threads form a 16 x 16 square.
pub(crate) const THREADS: u32 = 256;

/// How far along `k` a block advances in one step, when each thread has 8 x 8 cells.
pub(crate) const DEPTH: usize = 8;

/// Returns the tile's row (or column) for the `n`th row (or column) of a thread, where `thread` is in
/// `0..16`. A thread's rows come in groups of four consecutive ones, so each group is one 16-byte load from
/// shared memory.
#[kernel]
fn tile_index(thread: usize, n: usize) -> usize {
    thread * 4 + n / 4 * 64 + n % 4
}

/// Multiplies the `m` x `k` matrix `a` by the `k` x `n` matrix `b`. Each thread computes `CELLS` x `CELLS`
/// elements, and each block a square with 16 times that side.
///
/// Shared memory has two stages. Each step loads the next slabs into registers, multiplies the current stage,
/// and then stores the registers to the other stage. The global loads overlap the arithmetic, and a step
/// needs only one barrier.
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
            // `a` is padded with -0.0 and `b` with 0.0. Their product is -0.0, and adding that changes no
            // sum, not even a zero's sign.
            let load = |step: usize| {
                let a = a.tile((top, step * DEPTH), (side, DEPTH), -0.0).flatten();
                let b = b.tile((step * DEPTH, left), (DEPTH, side), 0.0).flatten();
                (a.compute().in_registers(), b.compute().in_registers())
            };
            let store = |stage: usize, (a, b): (Pull<f32>, Pull<f32>)| {
                // The slab of `a` is stored transposed, so that a thread's rows are consecutive for each `k`.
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
                            std::array::from_fn(|row| a[depth][tile_index(thread / 16, row)]);
                        let row: [f32; CELLS] =
                            std::array::from_fn(|col| b[depth][tile_index(thread % 16, col)]);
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
                    let (row, col) = (top + tile_index(thread / 16, i), left + tile_index(thread % 16, j));
                    if row < m && col < n {
                        out.write(row * n + col, sums[i][j]);
                    }
                }
            });
        });
    })
}

/// Returns the product of `a`, with `m` rows and `k` columns, and `b`, with `k` rows and `n` columns. All
/// three matrices are row-major.
///
/// Each element is summed from the first term to the last, with `mul_add`.
pub fn matmul(
    a: &impl Readable<Item = f32>,
    b: &impl Readable<Item = f32>,
    m: usize,
    n: usize,
    k: usize,
) -> Result<CUDAVector<f32>> {
    with_new_vector(a.view().pool(), m.saturating_mul(n), |out| matmul_into(a, b, m, n, k, out))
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
    let small = || a.cuda().capture_once((), THREADS, product::<4, 16>);
    let large = || a.cuda().capture_once((), THREADS, product::<8, DEPTH>);
    if a.cuda().is_building_bundle() {
        small().and(large())?;
    }
    // Smaller tiles take more instructions, so they are used only when large ones would leave a
    // multiprocessor idle.
    let kernel = if large_tiles < a.cuda().properties().multiprocessors as usize { small() } else { large() };
    kernel?.launch((a, b, m, n, k), out)
}
