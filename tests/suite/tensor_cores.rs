//! A few tests of `Gemm` and `Attention`. nvcc takes seconds for each kernel, so most cases are in
//! `tests/tiles`.

use pitchstone::__private::kept_kernels;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, program_sass_for_test};

use crate::matrices::{Heads, Product};
use crate::sass::shortest_loop_with;

#[test]
fn gemm_is_exact_at_ragged_shapes_and_on_misaligned_slices() {
    let cuda = Cuda::new().unwrap();
    Product { batch: 2, ..Product::new(72, 136, 104) }.check::<f16, f32>(&cuda);
    Product::new(129, 67, 33).check::<f16, f32>(&cuda);
    for skips in [[1, 0, 0], [0, 0, 1]] {
        Product { skips, ..Product::new(65, 72, 40) }.check::<f16, f32>(&cuda);
    }
}

/// The last shape uses split-K: several blocks share the inner dimension.
#[test]
fn a_thin_gemm_is_exact_with_both_factors_transposed() {
    let cuda = Cuda::new().unwrap();
    for (m, n, k) in [(8, 40, 200), (3, 33, 77), (8, 40, 520)] {
        Product { transposed: [true; 2], ..Product::new(m, n, k) }.check::<bf16, bf16>(&cuda);
    }
}

#[test]
fn attention_is_near_plain_rust() {
    let cuda = Cuda::new().unwrap();
    Heads::new(1, 16, 100, 32).check::<f16, f32>(&cuda);
    for skip in [0, 1] {
        Heads { key_heads: 2, causal: true, unused: 3, skip, ..Heads::new(4, 7, 38, 32) }
            .check::<f16, f32>(&cuda);
    }
}

/// CUTLASS executes 4.6 instructions for each `mma` at this shape. `cargo xtask full witnesses` compares the
/// two.
#[test]
fn gemm_reads_each_tile_once_and_feeds_tensor_cores_asynchronously() {
    let (cuda, (m, n, k)) = (Cuda::simulator().unwrap(), (128, 128, 256));
    let profile = Product::new(m, n, k).check::<f16, f32>(&cuda);
    assert_eq!((profile.sectors(), profile.bank_conflicts()), ((2 * k * (m + n) + 4 * m * n) as u64 / 32, 0));
    if cuda.compiler().unwrap().starts_with("nvcc 13.0") {
        let (program, used) = kept_kernels(&cuda).remove(0);
        assert!(profile.instructions() <= (9 * m * n * k / 2048 / 2) as u64, "{profile}");
        assert_eq!(used.unwrap().spill_bytes, 0);
        let Some(sass) = program_sass_for_test(&program, Arch::SM_90) else { return };
        let body = shortest_loop_with(&sass, "LDGSTS");
        let counts = ["HMMA", "LDSM", "LDGSTS", "BAR.SYNC"]
            .map(|name| body.iter().filter(|it| it.contains(name)).count());
        assert_eq!(
            counts,
            [64, 16, 2 * 8, 1],
            "the copies have a path for whole tiles, and one for ragged ones"
        );
    }
}
