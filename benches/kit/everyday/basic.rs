//! The basic set: maps, stencils, loops over a row, tables and reductions. The reference kernels are in
//! `basic.cu`.

use pitchstone::prelude::*;

#[kernel]
fn axpy_shifted(xs: Pull<u8>, ys: Pull<u8>) -> Push<u8> {
    xs.zip_with(ys, |x, y| 3 * x + y).push()
}

#[kernel]
fn delay(xs: Pull<f32>) -> Push<f32> {
    Pull::from_fn(xs.len(), |i| if i > 0 { xs[i - 1] } else { 0.0 }).push()
}

#[kernel]
fn stencil_2d(xs: Pull<f32>, rows: usize, cols: usize) -> Push<f32> {
    let m = xs.reshape(rows, cols);
    Pull::indices_2d(rows, cols).per_thread(|(r, c)| {
        if r == 0 || c == 0 || r == rows - 1 || c == cols - 1 {
            m[r][c]
        } else {
            0.25 * (m[r - 1][c] + m[r + 1][c] + m[r][c - 1] + m[r][c + 1])
        }
    })
}

#[kernel]
fn stencil_3d(xs: Pull<f32>, n: usize) -> Push<f32> {
    Pull::from_fn(n * n * n, |i| {
        let (x, y, z) = (i % n, i / n % n, i / (n * n));
        if x == 0 || y == 0 || z == 0 || x == n - 1 || y == n - 1 || z == n - 1 {
            xs[i]
        } else {
            (xs[i - 1] + xs[i + 1] + xs[i - n] + xs[i + n] + xs[i - n * n] + xs[i + n * n]) * 0.125
        }
    })
    .push()
}

#[kernel]
fn bias(xs: Pull<f32>, bias: Pull<f32>) -> Push<f32> {
    xs.enumerate().map(|(i, x)| (x + bias[i % bias.len()]).max(0.0)).push()
}

#[kernel]
fn swiglu(xs: Pull<f16>, hidden: usize) -> Push<f16> {
    let rows = xs.split_up(2 * hidden).map(|row| {
        let (gate, up) = row.split_at(hidden);
        gate.zip_with(up, |g, u| (g as f32 / (1.0 + (-(g as f32)).exp()) * u as f32) as f16)
    });
    rows.flatten().push()
}

#[kernel]
fn product(a: Pull<f32>, b: Pull<f32>, m: usize, n: usize, k: usize) -> Push<f32> {
    Pull::indices_2d(m, n).per_thread(|(r, c)| {
        let mut sum = 0.0;
        for i in 0..k {
            sum += a[r * k + i] * b[i * n + c];
        }
        sum
    })
}

#[kernel]
fn convolve(xs: Pull<f32>, taps: Pull<f32>) -> Push<f32> {
    Pull::indices(xs.len() - taps.len() + 1).per_thread(|i| {
        let mut sum = 0.0;
        for j in 0..taps.len() {
            sum += xs[i + j] * taps[j];
        }
        sum
    })
}

#[kernel]
fn spmv(starts: Pull<u32>, cols: Pull<u32>, values: Pull<f32>, xs: Pull<f32>) -> Push<f32> {
    Pull::indices(starts.len() - 1).per_thread(|r| {
        let mut sum = 0.0;
        for j in starts[r]..starts[r + 1] {
            sum += values[j as usize] * xs[cols[j as usize] as usize];
        }
        sum
    })
}

const TABLE: [u32; 256] = {
    let (mut table, mut i) = ([0; 256], 0);
    while i < 256 {
        table[i] = (i as u32).wrapping_mul(0x9e37_79b9);
        i += 1;
    }
    table
};

#[kernel]
fn look_up(xs: Pull<u8>) -> Push<u32> {
    xs.map(|x| TABLE[x as usize]).push()
}

#[kernel]
fn walk(roots: Pull<u32>) -> Push<u32> {
    roots.per_thread(|root| {
        let mut stack = [0u32; 64];
        let (mut top, mut sum) = (1usize, 0);
        stack[0] = root % 64;
        while top > 0 {
            top -= 1;
            let node = stack[top];
            sum += node;
            if node > 1 {
                stack[top] = node / 2;
                stack[top + 1] = node / 3;
                top += 2;
            }
        }
        sum
    })
}

#[kernel]
fn residual(xs: Mutable<f16>, ys: Pull<f16>) {
    xs.update(|i, x| x + ys[i]);
}

#[kernel]
fn softmax(xs: Pull<f32>, width: usize) -> Push<f32> {
    xs.split_up(width).per_block(|row| {
        let peak = row.reduce(f32::NEG_INFINITY, |a, b| a.max(b));
        let weights = row.map(|x| (x - peak).exp());
        let total = weights.sum();
        weights.map(|w| w / total)
    })
}

#[kernel]
fn row_sums(xs: Pull<bf16>, width: usize) -> Push<f32> {
    xs.split_up(width).per_block(|row| row.map(|x| x as f32).sum())
}

#[kernel]
fn column_sums(xs: Pull<f32>, rows: usize, cols: usize) -> Push<f32> {
    xs.reshape(rows, cols).transpose().per_thread(|column| column.sum())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Quantised {
    scale: f16,
    values: [i8; 32],
}

#[kernel]
fn quantised_gemv(weights: Pull<Quantised>, xs: Pull<Quantised>) -> Push<f32> {
    weights.split_up(xs.len()).per_warp(|row| {
        let terms = row.zip_with(xs, |w, x| {
            let mut dot = 0i32;
            for j in 0..32 {
                dot += w.values[j] as i32 * x.values[j] as i32;
            }
            w.scale as f32 * x.scale as f32 * dot as f32
        });
        terms.sum()
    })
}

/// One function for each kernel, which makes its inputs and chooses the reference kernel's grid.
pub mod pairs {
    use pitchstone::Result;
    use pitchstone::prelude::*;

    use super::super::pair::{KernelPair, Setup, flat, pair, tiled};
    use super::Quantised;

    /// Returns the length of a one-dimensional input.
    fn len(setup: &Setup) -> usize {
        setup.size(1 << 16, 1 << 26)
    }

    pub fn axpy_shifted(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(1 << 16, 1 << 27);
        let bytes = setup.random::<u8>(n + 1)?;
        pair!(setup, axpy_shifted, flat(n), (bytes.slice(1..)?, bytes.slice(..n)?))
    }

    pub fn delay(setup: &Setup) -> Result<KernelPair> {
        let xs = setup.random::<f32>(len(setup))?;
        pair!(setup, delay, flat(len(setup)), (&xs,))
    }

    pub fn stencil_2d(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(256, 8192);
        let xs = setup.random::<f32>(n * n)?;
        pair!(setup, stencil_2d, tiled(n, n, 1), (&xs, n, n))
    }

    pub fn stencil_3d(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(64, 384);
        let xs = setup.random::<f32>(n * n * n)?;
        pair!(setup, stencil_3d, tiled(n, n, n), (&xs, n))
    }

    pub fn bias(setup: &Setup) -> Result<KernelPair> {
        let (xs, offsets) = (setup.random::<f32>(len(setup))?, setup.random::<f32>(1000)?);
        pair!(setup, bias, flat(len(setup)), (&xs, &offsets))
    }

    pub fn swiglu(setup: &Setup) -> Result<KernelPair> {
        let (rows, hidden) = (setup.size(16, 16_384), 4096);
        let xs = setup.converted(rows * 2 * hidden, f16::from_f32)?;
        pair!(setup, swiglu, ((hidden / 256, rows), 256), (&xs, hidden))
    }

    pub fn product(setup: &Setup) -> Result<KernelPair> {
        let (n, k) = setup.size((64, 256), (2048, 2048));
        let (a, b) = (setup.random::<f32>(n * k)?, setup.random::<f32>(k * n)?);
        pair!(setup, product, tiled(n, n, 1), (&a, &b, n, n, k))
    }

    pub fn convolve(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(8192, 1 << 24);
        let (signal, taps) = (setup.random::<f32>(n + 63)?, setup.random::<f32>(64)?);
        pair!(setup, convolve, flat(n), (&signal, &taps))
    }

    pub fn spmv(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = setup.size((2048, 1000), (1 << 21, 1 << 20));
        let starts = setup.cuda.copy_in(&(0..=rows as u32).map(|row| row * 32).collect::<Vec<_>>())?;
        let (cols, values) = (setup.indices(rows * 32, width)?, setup.random::<f32>(rows * 32)?);
        let xs = setup.random::<f32>(width)?;
        pair!(setup, spmv, flat(rows), (&starts, &cols, &values, &xs))
    }

    pub fn look_up(setup: &Setup) -> Result<KernelPair> {
        let bytes = setup.random::<u8>(len(setup))?;
        pair!(setup, look_up, flat(len(setup)), (&bytes,))
    }

    pub fn walk(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(4096, 1 << 24);
        let roots = setup.indices(n, 1000)?;
        pair!(setup, walk, flat(n), (&roots,))
    }

    pub fn residual(setup: &Setup) -> Result<KernelPair> {
        let state: Vec<f16> = random_vec(len(setup)).into_iter().map(f16::from_f32).collect();
        let update = setup.converted(len(setup), f16::from_f32)?;
        pair!(setup, residual, flat(len(setup)), in_place state, (&update))
    }

    pub fn softmax(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = (setup.size(32, 65_536), 1001);
        let xs = setup.random::<f32>(rows * width)?;
        pair!(setup, softmax, (rows, 256), (&xs, width))
    }

    pub fn row_sums(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = (setup.size(8, 2112), 50_257);
        let logits = setup.converted(rows * width, bf16::from_f32)?;
        pair!(setup, row_sums, (rows, 256), (&logits, width))
    }

    pub fn column_sums(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = (256, setup.size(256, 1 << 18));
        let xs = setup.random::<f32>(rows * cols)?;
        pair!(setup, column_sums, flat(cols), (&xs, rows, cols))
    }

    pub fn quantised_gemv(setup: &Setup) -> Result<KernelPair> {
        // The reference kernel does not check its row's index, so the rows must fill whole blocks of 8 warps.
        let (rows, blocks) = (8 * setup.size(2, 4096), 128);
        let block =
            |values: [i8; 32]| Quantised { scale: f16::from_f32(0.01), values: values.map(|v| v & 127) };
        let (weights, xs) = (setup.converted(rows * blocks, block)?, setup.converted(blocks, block)?);
        pair!(setup, quantised_gemv, flat(rows * 32), (&weights, &xs))
    }
}
