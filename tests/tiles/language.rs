//! Compares the operations of `Tile` with plain Rust.

use pitchstone::Result;
use pitchstone::prelude::*;
use pitchstone::tile::Tile;

use crate::matrices::{Product, small_integers};
use crate::{cuda, is_long};

fn wide(xs: Vec<f32>) -> Vec<f64> {
    xs.into_iter().map(f64::from).collect()
}

/// The operands' rows span 2, 3, 5, 6, 8 and 12 chunks of 16 bytes, so every swizzle pattern is used.
#[test]
fn any_grid_of_warps_multiplies_with_no_bank_conflict() -> Result<()> {
    let cuda = cuda();
    for (threads, m, n, k) in [(32, 16, 24, 16), (96, 48, 40, 48), (128, 32, 96, 64), (256, 64, 32, 32)] {
        let kernel = kernel_fn!(|a: Pull<f16>, b: Pull<f16>| {
            Pull::once(()).per_block(|()| {
                Tile::filled(m, n, 0.0f32).add_product(a.reshape(m, k), b.reshape(k, n)).push()
            })
        });
        let (a, b, kernel) =
            (small_integers::<f16>(m * k), small_integers::<f16>(k * n), cuda.capture(threads, kernel)?);
        let (got, profile) = cuda.profile(|| kernel.call((&cuda.copy_in(&a)?, &cuda.copy_in(&b)?)))?;
        assert_eq!(
            (wide(got.copy_out()?), profile.bank_conflicts()),
            (Product::new(m, n, k).plain(&a, &b), 0)
        );
    }
    Ok(())
}

#[kernel]
fn dequantised(xs: Pull<f16>, packed: Pull<u8>, scales: Pull<f16>) -> Push<f32> {
    let weights = Pull::indices_2d(16, 32).map(|(row, col)| {
        let nibble = (packed[row * 16 + col / 2] >> (col % 2 * 4)) & 15;
        (nibble as f16 - 8.0) * scales[row]
    });
    xs.split_up(16 * 32).per_warp(|xs| {
        let masked = xs.enumerate().map(|(at, x)| if at % 32 <= at / 32 { x } else { f16::ZERO });
        Tile::filled(16, 16, 1.0).add_product(masked.split_up(32), weights.split_up(32).transpose()).push()
    })
}

#[test]
fn a_factor_is_any_view_on_every_architecture_and_with_no_optional_pass() -> Result<()> {
    let (cuda, product) = (cuda(), Product { transposed: [false, true], ..Product::new(3 * 16, 16, 32) });
    let (xs, packed, scales) =
        (small_integers::<f16>(3 * 512), random_vec::<u8>(256), small_integers::<f16>(16));
    let weight =
        |at: usize| f16::from_f32(f32::from((packed[at / 2] >> (at % 2 * 4)) & 15) - 8.0) * scales[at / 32];
    let masked: Vec<f16> =
        (0..xs.len()).map(|at| if at % 32 <= at / 32 % 16 { xs[at] } else { f16::ZERO }).collect();
    let expected: Vec<f64> =
        product.plain(&masked, &(0..512).map(weight).collect::<Vec<_>>()).iter().map(|x| x + 1.0).collect();
    let arguments = (&cuda.copy_in(&xs)?, &cuda.copy_in(&packed)?, &cuda.copy_in(&scales)?);
    for (arch, optimised) in [("sm_90", true), ("sm_90", false), ("sm_75", true)] {
        let kernel =
            Capture::new(dequantised).threads(64).arch(arch).optional_passes(optimised).load(&cuda)?;
        assert_eq!(wide(kernel.call(arguments)?.copy_out()?), expected);
    }
    Ok(())
}

#[test]
fn bytes_multiply_exactly_and_their_sums_wrap() -> Result<()> {
    let kernel = kernel_fn!(|a: Pull<i8>, b: Pull<i8>| Pull::once(()).per_block(|()| {
        let (a, b) = (a.reshape(32, 64), b.reshape(64, 16));
        Tile::filled(32, 16, i32::MAX).add_product(a, b).add_product(Tile::load(a), b).push()
    }));
    let (cuda, a, b) = (cuda(), random_vec::<i8>(32 * 64), random_vec::<i8>(64 * 16));
    let dot = |at: usize| {
        (0..64).map(|k| i32::from(a[at / 16 * 64 + k]) * i32::from(b[k * 16 + at % 16])).sum::<i32>()
    };
    let expected: Vec<i32> = (0..32 * 16).map(|at| i32::MAX.wrapping_add(2 * dot(at))).collect();
    for arch in &["sm_90", "sm_75"][..1 + usize::from(is_long())] {
        let kernel = Capture::new(kernel).threads(64).arch(*arch).load(&cuda)?;
        assert_eq!(kernel.call((&cuda.copy_in(&a)?, &cuda.copy_in(&b)?))?.copy_out()?, expected);
    }
    Ok(())
}

/// With several warps, a tile of 16 rows has to be split by columns. Row reductions then cross warps, and the
/// tile goes through shared memory to become an operand of the product.
#[test]
fn rows_reduce_and_a_tile_becomes_a_factor_however_the_warps_lie() -> Result<()> {
    let kernel = kernel_fn!(|a: Pull<bf16>, b: Pull<bf16>| Pull::once(()).per_block(|()| {
        let tile = Tile::load(a.reshape(32, 16).transpose());
        let least = tile.reduce_rows(|x, y| if x < y { x } else { y });
        let raised = tile.zip_with(least, |x, least| x - least);
        let product = Tile::filled(16, 32, 0.0f32).add_product(raised, b.reshape(32, 32));
        (product.push(), product.reduce_rows(|x, y| x + y).push())
    }));
    let (cuda, a, b) = (cuda(), small_integers::<bf16>(16 * 32), small_integers::<bf16>(32 * 32));
    let least = |row: usize| a[row..].iter().step_by(16).copied().fold(bf16::MAX, bf16::min);
    let raised: Vec<bf16> = (0..16 * 32).map(|at| a[at % 32 * 16 + at / 32] - least(at / 32)).collect();
    let expected = Product::new(16, 32, 32).plain(&raised, &b);
    let totals: Vec<f64> = expected.chunks(32).map(|row| row.iter().sum()).collect();
    for (threads, arch) in [(32, "sm_75"), (128, "sm_90")] {
        let kernel = Capture::new(kernel).threads(threads).arch(arch).load(&cuda)?;
        let (product, sums) = kernel.call((&cuda.copy_in(&a)?, &cuda.copy_in(&b)?))?;
        assert_eq!((&wide(product.copy_out()?), &wide(sums.copy_out()?)), (&expected, &totals));
    }
    Ok(())
}

#[test]
fn partial_reductions_keep_columns_apart_modulo_eight() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<u64>| xs.split_up(32 * 24).per_block(|xs| {
        let or_until_full = |mut a: u64, b: u64| {
            while a | b != a {
                a |= b & !a & (b & !a).wrapping_neg();
            }
            a
        };
        Tile::load(xs.split_up(24)).reduce_rows_partly(|a, b| or_until_full(a, b)).push()
    }));
    let (cuda, xs) = (cuda(), random_vec::<u64>(32 * 24));
    let expected: Vec<u64> =
        xs.chunks(24).flat_map(|row| (0..8).map(|at| row[at] | row[at + 8] | row[at + 16])).collect();
    assert_eq!(cuda.capture(64, kernel)?.call((&cuda.copy_in(&xs)?,))?.copy_out()?, expected);
    Ok(())
}

#[kernel]
struct Pair {
    first: Tile<u32>,
    second: Tile<u32>,
}

#[test]
fn control_flow_carries_tiles_as_values() -> Result<()> {
    let kernel = kernel_fn!(|counts: Pull<u32>| counts.per_warp(|count| {
        let start = Tile::from_fn(16, 8, |(row, col)| (row * 8 + col) as u32);
        let (mut pair, mut third) = (Pair { first: start, second: start.map(|x| x + 1) }, None);
        for turn in 0..count {
            pair = Pair { first: pair.second, second: pair.first.zip_with(pair.second, |a, b| a + b) };
            if turn == 2 {
                third = Some(pair.first);
            }
        }
        let chosen = if count % 2 == 0 { pair.first } else { pair.second };
        chosen.zip_with(third.unwrap_or(start), |a, b| a * b).push()
    }));
    let plain = |count: u32, start: u32| {
        let after = |turns| (0..turns).fold((start, start + 1), |(a, b), _| (b, a + b));
        (if count.is_multiple_of(2) { after(count).0 } else { after(count).1 })
            * if count > 2 { after(3).0 } else { start }
    };
    let (cuda, counts) = (cuda(), [0, 1, 2, 3, 6]);
    let expected: Vec<u32> =
        counts.iter().flat_map(|&count| (0..128).map(move |start| plain(count, start))).collect();
    assert_eq!(cuda.capture(64, kernel)?.call((&cuda.copy_in(&counts)?,))?.copy_out()?, expected);
    Ok(())
}

#[test]
fn an_epilogue_runs_once_for_each_element_even_of_a_column() -> Result<()> {
    let kernel = kernel_fn!(|bias: Pull<u32>, totals: Mutable<u32>| Pull::once(()).for_each_block(|()| {
        let bias = bias.resize(16, 0).compute();
        let tile = Tile::filled(16, 16, 1u32).map_indexed(|(row, col), x| x + bias[col] * row as u32);
        tile.for_each(|(_, col), x| _ = totals.atomic_add(col, x));
        tile.reduce_rows(|a, b| a + b).for_each(|(row, _), x| _ = totals.atomic_add(16 + row, x));
    }));
    let (cuda, bias) = (cuda(), Vec::from_iter(5..21u32));
    let mut totals = cuda.vector::<u32>(32)?;
    cuda.capture(64, kernel)?.exec((&cuda.copy_in(&bias)?, &mut totals))?;
    let rows = (0..16).map(|row| 16 + row * bias.iter().sum::<u32>());
    assert_eq!(totals.copy_out()?, bias.iter().map(|x| 16 + 120 * x).chain(rows).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn a_closure_panics_as_in_rust() -> Result<()> {
    let kernel = kernel_fn!(|xs: Pull<usize>| Pull::once(())
        .per_warp(|()| { Tile::from_fn(16, 8, |(row, _)| xs[row]).map(|x| xs[x]).push() }));
    let (cuda, mut xs) = (cuda(), vec![3; 16]);
    xs[11] = 99;
    let error = cuda.capture(32, kernel)?.call((&cuda.copy_in(&xs)?,))?.copy_out().unwrap_err().to_string();
    assert!(error.contains("language.rs") && error.contains("the len is 16 but the index is 99"), "{error}");
    Ok(())
}
