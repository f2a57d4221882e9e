//! The assorted set: borders, searches, loops that end early, and changes of layout. The reference kernels
//! are in `assorted.cu`.

use pitchstone::prelude::*;

/// Computes the Sobel edge strength at each pixel, and zero on the border.
#[kernel]
fn sobel(image: Pull<u8>, rows: usize, cols: usize) -> Push<u8> {
    let image = image.reshape(rows, cols);
    Pull::indices_2d(rows, cols).per_thread(|(r, c)| {
        if r < 1 || c < 1 || r + 1 >= rows || c + 1 >= cols {
            return 0;
        }
        let at = |y: usize, x: usize| image[r + y - 1][c + x - 1] as i32;
        let across = at(0, 2) + 2 * at(1, 2) + at(2, 2) - at(0, 0) - 2 * at(1, 0) - at(2, 0);
        let down = at(2, 0) + 2 * at(2, 1) + at(2, 2) - at(0, 0) - 2 * at(0, 1) - at(0, 2);
        ((across.abs() + down.abs()) / 8) as u8
    })
}

/// Applies a square filter to an image that is padded with zeros.
#[kernel]
fn padded_filter(xs: Pull<f32>, weights: Pull<f32>, rows: i32, cols: i32, radius: i32) -> Push<f32> {
    Pull::from_fn(xs.len(), |i| {
        let (r, c) = (i as i32 / cols, i as i32 % cols);
        let mut sum = 0.0;
        for dy in -radius..=radius {
            for dx in -radius..=radius {
                let (y, x) = (r + dy, c + dx);
                if y < 0 || y >= rows || x < 0 || x >= cols {
                    continue;
                }
                let tap = (dy + radius) * (2 * radius + 1) + dx + radius;
                sum += xs[(y * cols + x) as usize] * weights[tap as usize];
            }
        }
        sum
    })
    .push()
}

/// Scales an image to twice its size, by the nearest pixel.
#[kernel]
fn upsample(xs: Pull<f32>, rows: usize, cols: usize) -> Push<f32> {
    Pull::indices_2d(2 * rows, 2 * cols).per_thread(|(r, c)| xs[r / 2 * cols + c / 2])
}

/// Converts three interleaved channels of bytes to three planes of floats.
#[kernel]
fn planar(bytes: Pull<u8>) -> Push<f32> {
    let pixels = bytes.len() / 3;
    Pull::from_fn(bytes.len(), |i| bytes[i % pixels * 3 + i / pixels] as f32 * (1.0 / 255.0)).push()
}

/// Scales and shifts each channel of a batch of images.
#[kernel]
fn batch_norm(xs: Pull<f32>, scale: Pull<f32>, shift: Pull<f32>, pixels: usize) -> Push<f32> {
    let normalised = xs.enumerate().map(|(i, x)| {
        let channel = i / pixels % scale.len();
        x * scale[channel] + shift[channel]
    });
    normalised.push()
}

/// Joins two matrices side by side.
#[kernel]
fn concatenate(left: Pull<f32>, right: Pull<f32>, rows: usize) -> Push<f32> {
    let (a, b) = (left.len() / rows, right.len() / rows);
    Pull::indices_2d(rows, a + b)
        .per_thread(|(r, c)| if c < a { left[r * a + c] } else { right[r * b + c - a] })
}

/// Computes one step of Conway's Game of Life on a torus.
#[kernel]
fn life(cells: Pull<u8>, n: usize) -> Push<u8> {
    Pull::indices_2d(n, n).per_thread(|(r, c)| {
        let mut alive = 0;
        for y in [(r + n - 1) % n, r, (r + 1) % n] {
            for x in [(c + n - 1) % n, c, (c + 1) % n] {
                alive += cells[y * n + x];
            }
        }
        (alive == 3 || alive == 4 && cells[r * n + c] == 1) as u8
    })
}

/// Writes one step of diffusion to the interior of `next`, with a block for each row.
#[kernel]
fn diffuse(next: Mutable<f32>, xs: Pull<f32>, n: usize) {
    Pull::indices(n - 2).for_each_block(|r| {
        Pull::indices(n - 2).for_each(|c| {
            let i = (r + 1) * n + c + 1;
            next[i] = xs[i] + 0.1 * (xs[i - 1] + xs[i + 1] + xs[i - n] + xs[i + n]);
        })
    })
}

#[kernel]
fn moving_average(xs: Pull<f32>, window: usize) -> Push<f32> {
    xs.windows(window).per_thread(|values| values.sum() / window as f32)
}

/// Multiplies a sparse matrix in CSR format by a vector, with a warp for each row.
#[kernel]
fn warp_spmv(starts: Pull<u32>, cols: Pull<u32>, values: Pull<f32>, xs: Pull<f32>) -> Push<f32> {
    starts.windows(2).per_warp(|ends| {
        let (start, len) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
        Pull::from_fn(len, |j| values[start + j] * xs[cols[start + j] as usize]).sum()
    })
}

/// Finds each key's insertion point in a sorted table, by binary search.
#[kernel]
fn search(keys: Pull<u32>, table: Pull<u32>) -> Push<u32> {
    keys.per_thread(|key| {
        let (mut low, mut high) = (0, table.len());
        while low < high {
            let middle = (low + high) / 2;
            if table[middle] < key { low = middle + 1 } else { high = middle }
        }
        low as u32
    })
}

/// Finds the index of the nearest centre to each point.
#[kernel]
fn nearest(points: Pull<f32>, centres: Pull<f32>, dim: usize) -> Push<u32> {
    let centres = centres.split_up(dim);
    points.split_up(dim).per_thread(|point| {
        let (mut best, mut least) = (0, f32::INFINITY);
        for k in 0..centres.len() {
            let distance = point.zip_with(centres[k], |x, y| (x - y).abs()).sum();
            if distance < least {
                (best, least) = (k as u32, distance);
            }
        }
        best
    })
}

const CRC: [u32; 256] = {
    let (mut table, mut i) = ([0; 256], 0);
    while i < 8 * 256 {
        let so_far = if i % 8 == 0 { i as u32 / 8 } else { table[i / 8] };
        table[i / 8] = (so_far >> 1) ^ ((so_far & 1) * 0xedb8_8320);
        i += 1;
    }
    table
};

/// Computes the CRC-32 of each packet.
#[kernel]
fn checksum(bytes: Pull<u8>, packet: usize) -> Push<u32> {
    bytes
        .split_up(packet)
        .per_thread(|bytes| !bytes.fold(!0u32, |crc, x| CRC[(crc as u8 ^ x) as usize] ^ (crc >> 8)))
}

#[kernel]
fn rms_norm(xs: Pull<f16>, gain: Pull<f16>) -> Push<f16> {
    xs.split_up(gain.len()).per_warp(|row| {
        let squares = row.map(|x| x as f32 * x as f32).sum();
        let scale = fast::rsqrt(squares / row.len() as f32 + 1e-6);
        row.zip_with(gain, |x, g| (x as f32 * scale * g as f32) as f16)
    })
}

/// Finds the position of the first greatest element in each row.
#[kernel]
fn arg_max(xs: Pull<f32>, width: usize) -> Push<u32> {
    xs.split_up(width).per_block(|row| {
        let pairs = row.enumerate().map(|(i, x)| (x, i as u32));
        pairs.reduce((f32::NEG_INFINITY, 0), |a, b| if b.0 > a.0 { b } else { a }).1
    })
}

/// Averages each pair of neighbouring samples.
#[kernel]
fn mono(stereo: Pull<f32>) -> Push<f32> {
    stereo.evens().zip_with(stereo.odds(), |left, right| 0.5 * (left + right)).push()
}

/// One function for each kernel, which makes its inputs and chooses the reference kernel's grid.
pub mod pairs {
    use pitchstone::Result;
    use pitchstone::prelude::*;

    use super::super::pair::{KernelPair, Setup, flat, pair, tiled};

    pub fn sobel(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = setup.size((121, 161), (8641, 15_361));
        let image = setup.random::<u8>(rows * cols)?;
        pair!(setup, sobel, tiled(rows, cols, 1), (&image, rows, cols))
    }

    pub fn padded_filter(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = setup.size((48, 96), (4320, 7680));
        let (xs, weights) = (setup.random::<f32>(rows * cols)?, setup.random::<f32>(25)?);
        pair!(setup, padded_filter, tiled(rows, cols, 1), (&xs, &weights, rows as i32, cols as i32, 2))
    }

    pub fn upsample(setup: &Setup) -> Result<KernelPair> {
        let (rows, cols) = setup.size((90, 160), (2880, 5120));
        let xs = setup.random::<f32>(rows * cols)?;
        pair!(setup, upsample, tiled(2 * rows, 2 * cols, 1), (&xs, rows, cols))
    }

    pub fn planar(setup: &Setup) -> Result<KernelPair> {
        let pixels = setup.size(150 * 150, 5000 * 5000);
        let bytes = setup.random::<u8>(3 * pixels)?;
        pair!(setup, planar, ((pixels.div_ceil(256), 3), 256), (&bytes,))
    }

    pub fn batch_norm(setup: &Setup) -> Result<KernelPair> {
        let (planes, pixels) = (setup.size(2, 2048) * 24, 35 * 35);
        let xs = setup.random::<f32>(planes * pixels)?;
        let (scale, shift) = (setup.random::<f32>(24)?, setup.random::<f32>(24)?);
        pair!(setup, batch_norm, flat(planes * pixels), (&xs, &scale, &shift, pixels))
    }

    pub fn concatenate(setup: &Setup) -> Result<KernelPair> {
        let rows = setup.size(128, 1 << 17);
        let (left, right) = (setup.random::<f32>(rows * 301)?, setup.random::<f32>(rows * 211)?);
        pair!(setup, concatenate, tiled(rows, 512, 1), (&left, &right, rows))
    }

    pub fn life(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(160, 12_000);
        let cells = setup.converted(n * n, |x: u8| x % 2)?;
        pair!(setup, life, tiled(n, n, 1), (&cells, n))
    }

    pub fn diffuse(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(400, 8000);
        let xs = setup.random::<f32>(n * n)?;
        pair!(setup, diffuse, (n - 2, 256), in_place vec![0.0f32; n * n], (&xs, n))
    }

    pub fn moving_average(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(10_000, 1 << 25);
        let xs = setup.random::<f32>(n + 20)?;
        pair!(setup, moving_average, flat(n), (&xs, 21))
    }

    pub fn warp_spmv(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = setup.size((256, 1000), (1 << 19, 1 << 20));
        let mut starts = vec![0];
        for len in random_vec::<u8>(rows) {
            starts.push(starts[starts.len() - 1] + u32::from(len));
        }
        let entries = starts[rows] as usize;
        let (cols, values) = (setup.indices(entries, width)?, setup.random::<f32>(entries)?);
        let (starts, xs) = (setup.cuda.copy_in(&starts)?, setup.random::<f32>(width)?);
        pair!(setup, warp_spmv, flat(rows * 32), (&starts, &cols, &values, &xs))
    }

    pub fn search(setup: &Setup) -> Result<KernelPair> {
        let (n, mut table) = (setup.size(8192, 1 << 25), random_vec::<u32>(setup.size(5000, 1 << 20)));
        table.sort_unstable();
        let (keys, table) = (setup.random::<u32>(n)?, setup.cuda.copy_in(&table)?);
        pair!(setup, search, flat(n), (&keys, &table))
    }

    pub fn nearest(setup: &Setup) -> Result<KernelPair> {
        let (n, dim) = (setup.size(2048, 1 << 22), 10);
        let (points, centres) = (setup.random::<f32>(n * dim)?, setup.random::<f32>(16 * dim)?);
        pair!(setup, nearest, flat(n), (&points, &centres, dim))
    }

    pub fn checksum(setup: &Setup) -> Result<KernelPair> {
        let (n, packet) = (setup.size(1024, 1 << 20), 188);
        let bytes = setup.random::<u8>(n * packet)?;
        pair!(setup, checksum, flat(n), (&bytes, packet))
    }

    pub fn rms_norm(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = (setup.size(64, 1 << 17), 897);
        let (xs, gain) =
            (setup.converted(rows * width, f16::from_f32)?, setup.converted(width, f16::from_f32)?);
        pair!(setup, rms_norm, flat(rows * 32), (&xs, &gain))
    }

    pub fn arg_max(setup: &Setup) -> Result<KernelPair> {
        let (rows, width) = (setup.size(8, 2112), 32_003);
        let xs = setup.random::<f32>(rows * width)?;
        pair!(setup, arg_max, (rows, 256), (&xs, width))
    }

    pub fn mono(setup: &Setup) -> Result<KernelPair> {
        let n = setup.size(1 << 15, 1 << 25);
        let stereo = setup.random::<f32>(2 * n)?;
        pair!(setup, mono, flat(n), (&stereo,))
    }
}
