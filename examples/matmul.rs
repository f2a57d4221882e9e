//! Obsidian's matrix product, and the first step towards a fast one.

use pitchstone::prelude::*;

const M: usize = 24;
const K: usize = 40;
const N: usize = 72;

#[kernel]
fn dot(xs: Pull<f32>, ys: Pull<f32>) -> f32 {
    xs.zip(ys).fold(0.0, |sum, (x, y)| sum + x * y)
}

/// Multiplies with a block for each row and a thread for each column. The transpose is a view, so it moves no
/// data.
#[kernel]
fn matmul(a: Pull<f32>, b: Pull<f32>) -> Push<f32> {
    a.reshape(M, K).per_block(|row| b.reshape(K, N).transpose().map(|column| dot(row, column)))
}

/// Multiplies as [`matmul`] does, but first stores the row in shared memory, since every thread of the block
/// reads all of it.
#[kernel]
fn matmul_shared(a: Pull<f32>, b: Pull<f32>) -> Push<f32> {
    a.reshape(M, K).per_block(|row| {
        let row = row.compute();
        b.reshape(K, N).transpose().map(|column| dot(row, column))
    })
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let (a, b) = (random_vec::<f32>(M * K), random_vec::<f32>(K * N));
    let cell = |i: usize| (0..K).fold(0.0, |sum, k| sum + a[i / N * K + k] * b[k * N + i % N]);
    let expected: Vec<f32> = (0..M * N).map(cell).collect();

    let (a, b) = (cuda.copy_in(&a)?, cuda.copy_in(&b)?);
    for product in [cuda.capture(96, matmul)?, cuda.capture(96, matmul_shared)?] {
        // The additions come in the same order as on the host, so the results are equal bit for bit.
        assert_eq!(product.call((&a, &b))?.copy_out()?, expected, "{}", product.name());
        println!("{}: {M} x {K} times {K} x {N}", product.name());
    }
    Ok(())
}
