//! Tests of the tiles and pipelines that capture refuses, and of the alternatives that its errors suggest.

use pitchstone::ErrorKind;
use pitchstone::prelude::*;
use pitchstone::tile::Tile;
use pitchstone_dsl::KernelFn;

use crate::cuda;

#[track_caller]
fn refused_for<A>(arch: &str, kernel: impl KernelFn<A>, words: &str) {
    let error = Capture::new(kernel).threads(128).arch(arch).load(&cuda()).map(drop).expect_err(words);
    let text = error.to_string();
    assert!(
        error.kind() == ErrorKind::Capture && text.contains(words) && text.contains("refusals.rs"),
        "{text}"
    );
}

/// For each `"words": body;`, asserts that capturing `body` inside `per_block` fails with an error that
/// contains the words. In the body, `xs` is a `Pull<f16>` and `n` is a `usize`.
macro_rules! refusals {
    (|$xs:ident, $n:ident| $($words:literal: $body:expr;)*) => {$(
        #[allow(unused_variables)]
        let kernel = kernel_fn!(|$xs: Pull<f16>, $n: usize| Pull::indices($n).per_block(|_| $body));
        refused_for("sm_90", kernel, $words);
    )*};
}

#[kernel]
fn matrix(xs: Pull<f16>, rows: usize, cols: usize) -> Pull<Pull<f16>> {
    xs.resize(rows * cols, f16::ZERO).split_up(cols)
}

#[test]
fn a_tile_that_the_hardware_cannot_hold() {
    refusals! { |xs, n|
        "but this is 20 by 12; 32 by 16 would fit": Tile::filled(20, 12, 0u32).push();
        "but this is 0 by 0; 16 by 8 would fit": Tile::filled(0, 0, 0u32).push();
        "at most 28672 elements fit, such as 160 by 160": Tile::filled(256, 256, 0f32).push();
        "does not fit in the registers": Tile::filled(1 << 40, 1 << 40, 0f32).push();
        "4 warps cannot share a tile of 16 by 16 evenly": Tile::filled(16, 16, 0f32).push();
        "blocks of 96 threads would fit, and so would 64 rows": Tile::filled(48, 8, 0f32).push();
        "must be known at capture": Tile::filled(64, n, 0f32).push();
        "numbers of up to 64 bits": Tile::filled(64, 8, 0u128).push();
    }
    refused_for("sm_90", kernel_fn!(|x: f32| Tile::filled(64, 8, x).push()), "belongs to a block or a warp");
}

#[test]
fn shapes_and_levels_that_disagree() {
    refusals! { |xs, n|
        "a product of 64 by 16 and 32 by 8 cannot be added": Tile::filled(64, 8, 0f32).add_product(matrix(xs, 64, 16), matrix(xs, 32, 8)).push();
        "a multiple of 16, but it is 24; 32 would fit": Tile::filled(64, 8, 0f32).add_product(matrix(xs, 64, 24), matrix(xs, 24, 8)).push();
        "but not of `half::binary16::f16` to `f64`": Tile::filled(64, 8, 0f64).add_product(matrix(xs, 64, 16), matrix(xs, 16, 8)).push();
        "or of 64 by 1, but this is 64 by 16": Tile::filled(64, 8, 0u32).zip_with(Tile::filled(64, 16, 0u32), |a, b| a + b).push();
        "keeps one shape through an `if` or a loop": (if n > 1 { Tile::filled(64, 8, 0u32) } else { Tile::filled(64, 16, 1u32) }).push();
        "a block holds this tile, so the code of a warp cannot use it": {
            let tile = Tile::filled(64, 8, 0u32);
            Pull::indices(4).per_warp(|_| tile.push())
        };
        "cannot be chosen from a long array": {
            let (zero, one) = (Tile::filled(64, 8, 0u32), Tile::filled(64, 8, 1u32));
            [zero, one, zero, one, one, zero, zero, one, zero, one, one, one][n].push()
        };
    }
}

#[kernel]
fn sum_of_chunks(xs: Pull<f16>, #[comptime] len: usize, stages: usize) -> f16 {
    let mut total = f16::ZERO;
    #[pipeline(stages)]
    for chunk in xs.split_up(len) {
        total += chunk.compute()[7];
    }
    total
}

#[test]
fn a_pipeline_that_cannot_be_honoured() {
    refusals! { |xs, n|
        "15 stages of 16384 bytes need more than the 232448 bytes of shared memory that a block can have; at most 14 stages fit":
            sum_of_chunks(xs, 8192, 15);
        "two stages fit if each has at most 116224 bytes": sum_of_chunks(xs, 65536, 2);
        "at most 14 stages fit": sum_of_chunks(xs, 8192, usize::MAX);
        "known at capture, and at least 1": sum_of_chunks(xs, 64, 0);
        "known at capture, and at least 1": sum_of_chunks(xs, 64, n);
        "no load that a pipeline could start early": sum_of_chunks(xs.map(|x| x * x), 64, 2);
    }
    let kernel = kernel_fn!(|xs: Pull<f16>| Pull::once(()).per_block(|()| sum_of_chunks(xs, 8192, 7)));
    refused_for("sm_89", kernel, "at most 6 stages fit");
    let kernel = kernel_fn!(|xs: Pull<f16>| Pull::once(()).per_thread(|()| sum_of_chunks(xs, 8, 2)));
    refused_for("sm_90", kernel, "put this loop inside `per_block` or `per_warp`");
}
