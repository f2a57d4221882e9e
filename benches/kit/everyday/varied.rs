//! The varied set: images, pooling, sparse formats, odd widths and a model's layers. The reference kernels
//! are in `varied.cu`.

use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Rgb {
    r: u8,
    g: u8,
    b: u8,
}

#[kernel]
fn grey(pixels: Pull<Rgb>) -> Push<u8> {
    pixels.map(|p| ((77 * p.r as u32 + 150 * p.g as u32 + 29 * p.b as u32) >> 8) as u8).push()
}

/// Replaces each pixel by the mean of the 3 x 3 pixels around it, with clamped edges.
#[kernel]
fn blur(image: Pull<u8>, rows: usize, cols: usize) -> Push<u8> {
    Pull::indices_2d(rows, cols).per_thread(|(r, c)| {
        let mut sum = 0u32;
        for dy in -1..=1 {
            for dx in -1..=1 {
                let y = (r as i32 + dy).clamp(0, rows as i32 - 1) as usize;
                let x = (c as i32 + dx).clamp(0, cols as i32 - 1) as usize;
                sum += image[y * cols + x] as u32;
            }
        }
        (sum / 9) as u8
    })
}

/// Resizes an image by bilinear interpolation.
#[kernel]
fn resize(image: Pull<f32>, rows: usize, cols: usize, new_rows: usize, new_cols: usize) -> Push<f32> {
    let image = image.reshape(rows, cols);
    let (down, across) = (rows as f32 / new_rows as f32, cols as f32 / new_cols as f32);
    Pull::indices_2d(new_rows, new_cols).per_thread(|(r, c)| {
        let (y, x) = (r as f32 * down, c as f32 * across);
        let (top, left) = (y as usize, x as usize);
        let (bottom, right) = ((top + 1).min(rows - 1), (left + 1).min(cols - 1));
        let (dy, dx) = (y - top as f32, x - left as f32);
        let upper = image[top][left] * (1.0 - dx) + image[top][right] * dx;
        let lower = image[bottom][left] * (1.0 - dx) + image[bottom][right] * dx;
        upper * (1.0 - dy) + lower * dy
    })
}

/// Maps each byte through a curve that the host may change between launches.
#[kernel]
fn tone_curve(image: Pull<u8>, curve: Uniform<[f32; 256]>) -> Push<f32> {
    let curve = curve.get();
    image.map(|x| curve[x as usize]).push()
}

/// Takes the maximum of each 3 x 3 window, with a stride of 2, in square planes.
#[kernel]
fn max_pool(xs: Pull<f32>, planes: usize, side: usize) -> Push<f32> {
    let n = (side - 3) / 2 + 1;
    Pull::from_fn(planes * n * n, |i| {
        let (plane, r, c) = (i / (n * n), i / n % n, i % n);
        let mut peak = f32::NEG_INFINITY;
        for y in 0..3 {
            for x in 0..3 {
                peak = peak.max(xs[(plane * side + 2 * r + y) * side + 2 * c + x]);
            }
        }
        peak
    })
    .push()
}

/// Takes the mean of each square window. The windows do not overlap.
#[kernel]
fn average_pool(xs: Pull<f32>, rows: usize, cols: usize, window: usize) -> Push<f32> {
    let xs = xs.reshape(rows, cols);
    Pull::indices_2d(rows / window, cols / window).per_thread(|(r, c)| {
        let mut sum = 0.0;
        for y in 0..window {
            for x in 0..window {
                sum += xs[r * window + y][c * window + x];
            }
        }
        sum / (window * window) as f32
    })
}

/// Convolves `channels` square planes with `filters` filters of `channels` x `k` x `k` weights, without
/// padding.
#[kernel]
fn conv2d(
    xs: Pull<f32>,
    weights: Pull<f32>,
    filters: usize,
    channels: usize,
    side: usize,
    k: usize,
) -> Push<f32> {
    let n = side - k + 1;
    Pull::indices(filters * n * n).per_thread(|i| {
        let (filter, r, c) = (i / (n * n), i / n % n, i % n);
        let mut sum = 0.0;
        for channel in 0..channels {
            for y in 0..k {
                for x in 0..k {
                    let weight = weights[((filter * channels + channel) * k + y) * k + x];
                    sum += weight * xs[(channel * side + r + y) * side + c + x];
                }
            }
        }
        sum
    })
}

/// Multiplies a sparse matrix in ELLPACK format by a vector. Slot `j` of row `r` is at `j * rows + r`, and an
/// empty slot has the column -1.
#[kernel]
fn ell_spmv(cols: Pull<i32>, values: Pull<f32>, xs: Pull<f32>, rows: usize) -> Push<f32> {
    Pull::indices(rows).per_thread(|r| {
        let mut sum = 0.0;
        for j in 0..cols.len() / rows {
            let col = cols[j * rows + r];
            if col >= 0 {
                sum += values[j * rows + r] * xs[col as usize];
            }
        }
        sum
    })
}

/// Multiplies a sparse matrix in coordinate format by a vector, and adds the product to `ys`.
#[kernel]
fn coo_spmv(ys: Mutable<f32>, rows: Pull<u32>, cols: Pull<u32>, values: Pull<f32>, xs: Pull<f32>) {
    Pull::indices(values.len()).for_each(|i| {
        ys.atomic_add(rows[i] as usize, values[i] * xs[cols[i] as usize]);
    })
}

/// Counts values into equal bins from `low` to `high`, ignoring those outside that range.
#[kernel]
fn histogram(bins: Mutable<u32>, xs: Pull<f32>, low: f32, high: f32) {
    let scale = bins.len() as f32 / (high - low);
    xs.for_each(|x| {
        if x >= low && x < high {
            bins.atomic_add((((x - low) * scale) as usize).min(bins.len() - 1), 1);
        }
    })
}

#[kernel]
fn transpose(xs: Pull<f32>, rows: usize, cols: usize) -> Push<f32> {
    xs.reshape(rows, cols).transpose().flatten().push()
}

#[kernel]
fn layer_norm(xs: Pull<f32>, gain: Pull<f32>, shift: Pull<f32>) -> Push<f32> {
    let width = gain.len();
    xs.split_up(width).per_block(|row| {
        let mean = row.sum() / width as f32;
        let variance = row.map(|x| (x - mean) * (x - mean)).sum() / width as f32;
        let scale = 1.0 / (variance + 1e-5).sqrt();
        row.enumerate().map(|(i, x)| (x - mean) * scale * gain[i] + shift[i])
    })
}

#[kernel]
fn embed(tokens: Pull<u32>, table: Pull<f16>, width: usize) -> Push<f16> {
    Pull::indices_2d(tokens.len(), width).per_thread(|(t, i)| table[tokens[t] as usize * width + i])
}

/// Applies a rotary position embedding. Each position has a row of angles, and `heads` vectors whose first
/// and second halves are paired.
#[kernel]
fn rope(xs: Pull<f32>, cos: Pull<f32>, sin: Pull<f32>, heads: usize, dim: usize) -> Push<f32> {
    let half = dim / 2;
    Pull::from_fn(xs.len(), |i| {
        let (position, j) = (i / (heads * dim), i % dim);
        let angle = position * half + j % half;
        let partner = if j < half { -xs[i + half] } else { xs[i - half] };
        xs[i] * cos[angle] + partner * sin[angle]
    })
    .push()
}

#[kernel]
fn gemv(matrix: Pull<f32>, xs: Pull<f32>) -> Push<f32> {
    matrix.split_up(xs.len()).per_warp(|row| row.zip_with(xs, |a, x| a * x).sum())
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Body {
    x: f32,
    y: f32,
    z: f32,
    mass: f32,
}

/// Computes the acceleration of each body due to all the others.
#[kernel]
fn n_body(bodies: Pull<Body>) -> Push<[f32; 3]> {
    bodies.per_thread(|own| {
        let (mut ax, mut ay, mut az) = (0.0, 0.0, 0.0);
        for other in bodies {
            let (dx, dy, dz) = (other.x - own.x, other.y - own.y, other.z - own.z);
            let inverse = fast::rsqrt(dx * dx + dy * dy + dz * dz + 0.01);
            let pull = other.mass * inverse * inverse * inverse;
            ax += dx * pull;
            ay += dy * pull;
            az += dz * pull;
        }
        [ax, ay, az]
    })
}

/// One function for each kernel, which makes its inputs and chooses the reference kernel's grid.
pub mod pairs {
    use pitchstone::Result;
    use pitchstone::prelude::*;

    use super::super::pair::{KernelPair, Setup, flat, pair, tiled};
    use super::{Body, Rgb};

    pub fn grey(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(1 << 16, 1 << 26);
        let pixels = setup.random::<Rgb>(n)?;
        pair!(setup, grey, flat(n), (&pixels,))
    }

    pub fn blur(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = setup.size((120, 160), (8640, 15_360));
        let image = setup.random::<u8>(rows * cols)?;
        pair!(setup, blur, tiled(rows, cols, 1), (&image, rows, cols))
    }

    pub fn resize(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = setup.size((90, 160), (2880, 5120));
        let (new_rows, new_cols) = (rows * 3 / 2, cols * 3 / 2);
        // The reference kernel fuses multiply-adds, so its weights differ in their last bits. Pixels far from
        // zero keep that within the relative tolerance.
        let image = setup.converted(rows * cols, |x: f32| x + 1.0)?;
        pair!(setup, resize, tiled(new_rows, new_cols, 1), (&image, rows, cols, new_rows, new_cols))
    }

    pub fn tone_curve(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(1 << 16, 1 << 26);
        let (image, curve) = (setup.random::<u8>(n)?, setup.cuda.uniform(random_vec::<[f32; 256]>(1)[0])?);
        pair!(setup, tone_curve, flat(n), (&image, &curve))
    }

    pub fn max_pool(setup: &Setup) -> Result<KernelPair> {
        let (planes, side) = (setup.size(4, 4096), 113);
        let xs = setup.random::<f32>(planes * side * side)?;
        pair!(setup, max_pool, tiled(side / 2, side / 2, planes), (&xs, planes, side))
    }

    pub fn average_pool(setup: &Setup) -> Result<KernelPair> {
        let (n, window) = (setup.size(96, 2720), 3);
        let side = n * window;
        let xs = setup.random::<f32>(side * side)?;
        pair!(setup, average_pool, tiled(n, n, 1), (&xs, side, side, window))
    }

    pub fn conv2d(setup: &Setup) -> Result<KernelPair> {
        let ((filters, channels, n), k) = (setup.size((4, 8, 32), (64, 64, 256)), 3);
        let side = n + k - 1;
        let xs = setup.random::<f32>(channels * side * side)?;
        let weights = setup.random::<f32>(filters * channels * k * k)?;
        pair!(setup, conv2d, tiled(n, n, filters), (&xs, &weights, filters, channels, side, k))
    }

    pub fn ell_spmv(setup: &Setup) -> Result<KernelPair> {
        let (rows, slots) = (setup.size(4000, 4_000_000), 12);
        // The entries lie in a band around the diagonal, and each row fills from 8 to all of its slots.
        let filled = random_vec::<u8>(rows);
        let col = |(i, offset): (usize, u8)| {
            let (slot, row) = (i / rows, i % rows);
            if slot < 8 + usize::from(filled[row] % 5) {
                ((row + usize::from(offset)) % rows) as i32
            } else {
                -1
            }
        };
        let cols: Vec<i32> = random_vec(rows * slots).into_iter().enumerate().map(col).collect();
        let (cols, values) = (setup.cuda.copy_in(&cols)?, setup.random::<f32>(rows * slots)?);
        let xs = setup.random::<f32>(rows)?;
        pair!(setup, ell_spmv, flat(rows), (&cols, &values, &xs, rows))
    }

    pub fn coo_spmv(setup: &Setup) -> Result<KernelPair> {
        let side = setup.size(3000, 3_000_000);
        let n = 10 * side;
        let rows = setup.cuda.copy_in(&(0..n as u32).map(|i| i / 10).collect::<Vec<_>>())?;
        let (cols, values, xs) =
            (setup.indices(n, side)?, setup.random::<f32>(n)?, setup.random::<f32>(side)?);
        pair!(setup, coo_spmv, flat(n), in_place vec![0.0f32; side], (&rows, &cols, &values, &xs))
    }

    pub fn histogram(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(1 << 16, 1 << 26);
        let xs = setup.random::<f32>(n)?;
        pair!(setup, histogram, flat(n), in_place vec![0u32; 1000], (&xs, 0.05, 0.95))
    }

    pub fn transpose(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(257, 8193);
        let xs = setup.random::<f32>(n * n)?;
        pair!(setup, transpose, tiled(n, n, 1), (&xs, n, n))
    }

    pub fn layer_norm(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = (setup.size(32, 65_536), 770);
        let xs = setup.random::<f32>(rows * width)?;
        let (gain, shift) = (setup.random::<f32>(width)?, setup.random::<f32>(width)?);
        pair!(setup, layer_norm, (rows, 256), (&xs, &gain, &shift))
    }

    pub fn embed(setup: &Setup) -> Result<KernelPair> {
        let ((n, vocabulary), width) = (setup.size((64, 200), (131_072, 50_257)), 768);
        let (tokens, table) = (setup.indices(n, vocabulary)?, setup.random::<f16>(vocabulary * width)?);
        pair!(setup, embed, (n, 256), (&tokens, &table, width))
    }

    pub fn rope(setup: &Setup) -> Result<KernelPair> {
        let (positions, heads, dim) = (setup.size(32, 32_768), 12, 128);
        let xs = setup.random::<f32>(positions * heads * dim)?;
        let angles: Vec<f32> = (0..positions * dim / 2)
            .map(|i| (i / (dim / 2)) as f32 * 1e4f32.powf(-2.0 * (i % (dim / 2)) as f32 / dim as f32))
            .collect();
        let table =
            |f: fn(f32) -> f32| setup.cuda.copy_in(&angles.iter().copied().map(f).collect::<Vec<_>>());
        let (cos, sin) = (table(f32::cos)?, table(f32::sin)?);
        pair!(setup, rope, ((positions, heads), dim), (&xs, &cos, &sin, heads, dim))
    }

    pub fn gemv(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = (setup.size(64, 65_536), 1001);
        let (matrix, xs) = (setup.random::<f32>(rows * cols)?, setup.random::<f32>(cols)?);
        pair!(setup, gemv, flat(rows * 32), (&matrix, &xs))
    }

    pub fn n_body(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(512, 1 << 17);
        let bodies = setup.converted(n, |body: Body| Body { mass: body.mass / n as f32, ..body })?;
        pair!(setup, n_body, flat(n), (&bodies,))
    }
}
