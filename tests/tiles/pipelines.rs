//! Checks that `#[pipeline(..)]` makes a loop's loads asynchronous without changing its results.

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone::tile::Tile;

use crate::matrices::{Product, small_integers};
use crate::{cuda, is_long};

#[track_caller]
fn assert_copies(source: &str, bytes: u32) {
    assert!(source.contains(&format!("copyAsync{bytes}<")), "no copy of {bytes} bytes in\n{source}");
}

/// Each block walks down its columns 8 rows at a time, loading a tile with a halo, and hashes each column's
/// differences.
#[kernel]
fn stencil(xs: Pull<i32>, rows: usize, cols: usize, #[comptime] stages: usize) -> Push<i32> {
    let image = xs.reshape(rows, cols);
    Pull::indices(cols.div_ceil(32)).per_block(|across| {
        let sums = Mutable::filled(32, 0);
        #[pipeline(stages)]
        for top in (0..rows).step_by(8) {
            let tile = image.tile((top - 1, across * 32 - 1), (9, 34), 7).compute();
            sums.update(|col, sum| {
                (0..8).fold(sum, |sum, row| 3 * sum + tile[row][col] - tile[row + 1][col + 2])
            });
        }
        sums
    })
}

#[test]
fn a_stencil_is_the_same_with_any_stages_and_any_number_of_iterations() -> Result<()> {
    let (cuda, cols) = (cuda(), 45usize);
    for (stages, arch) in [(1, "sm_90"), (2, "sm_90"), (4, "sm_90"), (3, "sm_75")] {
        let kernel = kernel_fn!(|xs: Pull<i32>, rows: usize, cols: usize| stencil(xs, rows, cols, stages));
        let kernel = Capture::new(kernel).threads(64).arch(arch).load(&cuda)?;
        assert_eq!(kernel.source().contains("copyAsync4<"), stages > 1);
        for rows in [0, 1, 8, 17, 32, 50] {
            let xs = random_vec::<i32>(rows * cols);
            let at = |row: usize, col: usize| {
                if (1..=rows).contains(&row) && (1..=cols).contains(&col) {
                    xs[(row - 1) * cols + col - 1]
                } else {
                    7
                }
            };
            let column = |col| {
                (0..rows.next_multiple_of(8))
                    .fold(0, |sum, row| 3 * sum + at(row, col) - at(row + 1, col + 2))
            };
            assert_eq!(
                kernel.call((&cuda.copy_in(&xs)?, rows, cols))?.copy_out()?,
                (0..64).map(column).collect::<Vec<i32>>()
            );
        }
    }
    Ok(())
}

#[test]
fn an_f32_product_keeps_rusts_bits_with_one_barrier_a_step() -> Result<()> {
    let kernel = kernel_fn!(|a: Pull<f32>, b: Pull<f32>, k: usize| Pull::once(()).per_block(|()| {
        let sums = Mutable::filled(16 * 16, -0.0f32);
        #[pipeline(3)]
        for depth in (0..k).step_by(16) {
            let a = a.reshape(16, k).tile((0, depth), (16, 16), -0.0).compute();
            let b = b.reshape(k, 16).tile((depth, 0), (16, 16), 0.0).compute();
            sums.update(|at, sum| (0..16).fold(sum, |sum, n| a[at / 16][n].mul_add(b[n][at % 16], sum)));
        }
        sums
    }));
    let cuda = Cuda::simulator()?;
    let kernel = cuda.capture(64, kernel)?;
    for (k, is_wide) in [(100, true), (37, false)] {
        let (a, b) = (random_vec::<f32>(16 * k), random_vec::<f32>(16 * k));
        let (got, profile) = cuda.profile(|| kernel.call((&cuda.copy_in(&a)?, &cuda.copy_in(&b)?, k)))?;
        let cell =
            |at: usize| (0..k).fold(-0.0, |sum, n| a[at / 16 * k + n].mul_add(b[n * 16 + at % 16], sum));
        assert_eq!(got.copy_out()?, (0..256).map(cell).collect::<Vec<f32>>());
        let counts = profile.__counters();
        assert!(counts.barriers <= k.div_ceil(16) as u64 + 1, "{counts:?}");
        assert_eq!(counts.wide_bytes >= 2 * 16 * 4 * k as u64, is_wide);
    }
    Ok(())
}

/// Sums a row's chunks until one starts with 0, skipping those that start with 1. After the loop it stores
/// another array, which can reuse the pipeline's shared memory.
#[kernel]
fn until_zero(row: Pull<u32>) -> u32 {
    let mut total = 0;
    'rows: for _ in 0..2 {
        #[pipeline(3)]
        for chunk in row.split_up(64) {
            let chunk = chunk.compute();
            match chunk[0] {
                0 if total % 2 == 0 => break,
                0 => break 'rows,
                1 => continue,
                _ => total += chunk.rev().sum(),
            }
        }
    }
    total + Pull::indices(192).map(|i| i as u32).compute().rev().sum()
}

#[test]
fn a_block_or_a_warp_can_leave_a_pipeline_early() -> Result<()> {
    let (cuda, mut xs) = (cuda(), random_vec::<u32>(40 * 5 * 64));
    xs.iter_mut().step_by(64).for_each(|first| *first %= 5);
    let plain = |row: &[u32]| {
        let once: u32 =
            row.chunks(64).take_while(|chunk| chunk[0] != 0).filter(|chunk| chunk[0] != 1).flatten().sum();
        let leaves = once % 2 == 1 && row.chunks(64).any(|chunk| chunk[0] == 0);
        (if leaves { once } else { 2 * once }) + 191 * 96
    };
    let expected: Vec<u32> = xs.chunks(5 * 64).map(plain).collect();
    let by_blocks =
        cuda.capture(64, kernel_fn!(|xs: Pull<u32>, len: usize| xs.split_up(len).per_block(until_zero)))?;
    let by_warps =
        cuda.capture(64, kernel_fn!(|xs: Pull<u32>, len: usize| xs.split_up(len).per_warp(until_zero)))?;
    for kernel in [by_blocks, by_warps] {
        assert_copies(kernel.source(), 16);
        assert_eq!(kernel.with_blocks(3).call((&cuda.copy_in(&xs)?, 5 * 64))?.copy_out()?, expected);
    }
    Ok(())
}

#[test]
fn a_load_that_runs_ahead_panics_only_if_its_iteration_comes() -> Result<()> {
    let kernel = kernel_fn!(|table: Pull<(u64, f32)>, pages: Pull<u32>, wanted: usize| Pull::once(())
        .per_block(|()| {
            let mut total = 0;
            #[pipeline(3)]
            for (at, page) in pages.enumerate() {
                let page = table.split_up(32)[page as usize].compute();
                total += page.rev().map(|(x, y)| x + y as u64).sum();
                if at + 1 == wanted {
                    break;
                }
            }
            total
        }));
    let (cuda, table) = (cuda(), (0..96).map(|x| (x, 1.0)).collect::<Vec<(u64, f32)>>());
    let (kernel, table, pages) =
        (cuda.capture(32, kernel)?, cuda.copy_in(&table)?, cuda.copy_in(&[2, 0, 77, 88, 1])?);
    assert_copies(kernel.source(), 8);
    assert_eq!(kernel.call((&table, &pages, 2))?.copy_out()?, [(65..=96).chain(1..=32).sum::<u64>()]);
    let error = kernel.call((&table, &pages, 5))?.copy_out().unwrap_err().to_string();
    assert!(error.contains("the len is 3 but the index is 77"), "{error}");
    Ok(())
}

#[test]
fn pipelines_nest_and_take_a_short_last_chunk() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u32>, ys: Pull<u32>| Pull::once(()).per_block(|()| {
        let mut total = 0;
        #[pipeline(2)]
        for left in xs.chunks(128) {
            let left = left.compute();
            #[pipeline(3)]
            for right in ys.chunks(64) {
                total = 3 * total + right.compute().rev().sum() * left.rev().sum();
            }
        }
        total
    }));
    let cuda = cuda();
    let kernel = cuda.capture(64, kernel)?;
    assert_copies(kernel.source(), 16);
    for (xs, ys) in [(300, 200), (301, 65), (5, 0)].map(|(x, y)| (random_vec::<u32>(x), random_vec::<u32>(y)))
    {
        let terms = xs
            .chunks(128)
            .flat_map(|left| ys.chunks(64).map(|right| left.iter().sum::<u32>() * right.iter().sum::<u32>()));
        let got = kernel.call((&cuda.copy_in(&xs)?, &cuda.copy_in(&ys)?))?.copy_out()?;
        assert_eq!(got, [terms.fold(0, |total, term| 3 * total + term)]);
    }
    Ok(())
}

/// A product with quantised weights. They are loaded asynchronously as bytes, and converted to `f16` as they
/// are copied to a second shared array. `ballast` adds that many operations, only to make the kernel larger.
#[kernel]
fn quantised(a: Pull<f16>, b: Pull<i8>, k: usize, #[comptime] ballast: usize) -> Push<f32> {
    Pull::once(()).per_block(|()| {
        let mut sums = Tile::filled(16, 16, 0.0);
        #[pipeline(3)]
        for depth in (0..k).step_by(32) {
            let bytes = b.reshape(k, 16).tile((depth, 0), (32, 16), 0).flatten().compute();
            let left = a.reshape(16, k).tile((0, depth), (16, 32), f16::ONE);
            sums = sums.add_product(left, bytes.map(|x| x as f16).split_up(16));
        }
        let mut zero = k as u32;
        #[unroll]
        for n in 0..ballast {
            zero = zero.rotate_left(3) ^ n as u32;
        }
        sums.map(|x| if zero == 12345 { -x } else { x }).push()
    })
}

/// With ballast, the kernel is too large to be compiled in a version for each alignment, so it tests
/// alignment at run time.
#[test]
fn a_changed_factor_is_staged_unchanged_in_kernels_of_any_size() -> Result<()> {
    let cuda = cuda();
    for (ballast, arch) in
        [(0, "sm_90"), (1300, "sm_90"), (0, "sm_75")].into_iter().take(2 + usize::from(is_long()))
    {
        let kernel = kernel_fn!(|a: Pull<f16>, b: Pull<i8>, k: usize| quantised(a, b, k, ballast));
        assert_eq!(Capture::new(kernel).threads(64).program()?.kernel.versions.is_empty(), ballast > 0);
        let kernel = Capture::new(kernel).threads(64).arch(arch).load(&cuda)?;
        assert_copies(kernel.source(), 16);
        for k in [104, 99] {
            let (a, b) = (small_integers::<f16>(16 * k), small_integers::<f16>(16 * k));
            let bytes: Vec<i8> = b.iter().map(|x| x.to_f32() as i8).collect();
            let got = kernel.call((&cuda.copy_in(&a)?, &cuda.copy_in(&bytes)?, k))?.copy_out()?;
            assert_eq!(
                got.into_iter().map(f64::from).collect::<Vec<_>>(),
                Product::new(16, 16, k).plain(&a, &b)
            );
        }
    }
    Ok(())
}
