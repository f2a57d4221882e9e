//! `mma`, `wmma`, `ldmatrix` and `stmatrix`, against plain sums of products.

use std::sync::LazyLock;

use half::{bf16, f16};
use pitchstone_simulator::FaultKind;

use super::*;
use crate::host::fault;

static MODULE: LazyLock<Option<Module>> = LazyLock::new(|| compile("matrices", include_str!("matrices.cu")));

#[derive(Clone, Copy)]
enum Type {
    F16,
    BF16,
    F32,
    S8,
    U8,
    S32,
}
use Type::*;

impl Type {
    fn bytes(self, xs: &[f64]) -> Vec<u8> {
        let bytes = |&x: &f64| match self {
            F16 => f16::from_f64(x).to_le_bytes().to_vec(),
            BF16 => bf16::from_f64(x).to_le_bytes().to_vec(),
            F32 => (x as f32).to_le_bytes().to_vec(),
            S8 | U8 => vec![x as i32 as u8],
            S32 => (x as i32).to_le_bytes().to_vec(),
        };
        xs.iter().flat_map(bytes).collect()
    }

    /// Whole numbers whose products and sums are exact.
    fn random(self, len: usize, rng: &mut StdRng) -> Vec<f64> {
        let range = match self {
            S8 => -128..128,
            U8 => 0..256,
            _ => -9..10,
        };
        (0..len).map(|_| rng.random_range(range.clone()).into()).collect()
    }
}

/// Runs a warp on three arrays, and gives the last as it is afterwards.
fn third_after(module: &Module, name: &str, arrays: [Vec<u8>; 3]) -> Vec<u8> {
    let memory = Memory::new();
    let words = arrays.each_ref().map(|array| upload(&memory, array));
    let outcome = run(&memory, module, name, Grid::linear(1, 32), &words, &LaunchOptions::default());
    outcome.unwrap_or_else(|error| panic!("{name}: {error}"));
    download(&memory, words[2], arrays[2].len())
}

#[test]
fn each_form_of_mma_adds_the_product() {
    let (Some(module), mut rng) = (&*MODULE, StdRng::seed_from_u64(1)) else { return };
    for (name, [left, right, sum], k) in [
        ("mma_f16", [F16, F16, F32], 16),
        ("mma_f16_sums", [F16, F16, F16], 16),
        ("mma_bf16", [BF16, BF16, F32], 16),
        ("mma_tf32", [F32, F32, F32], 8),
        ("mma_s8", [S8, S8, S32], 32),
        ("mma_u8_s8", [U8, S8, S32], 32),
    ] {
        let (a, b, c) =
            (left.random(16 * k, &mut rng), right.random(8 * k, &mut rng), sum.random(128, &mut rng));
        let cell = |at: usize| (0..k).fold(c[at], |sum, n| sum + a[at / 8 * k + n] * b[at % 8 * k + n]);
        let got = third_after(module, name, [left.bytes(&a), right.bytes(&b), sum.bytes(&c)]);
        assert_eq!(got, sum.bytes(&(0..128).map(cell).collect::<Vec<_>>()), "{name}");
    }
}

#[test]
fn sums_truncate_wrap_or_saturate_as_on_hardware() {
    let Some(module) = &*MODULE else { return };
    let (ulp, max) = (f64::from(f32::EPSILON), f64::from(i32::MAX));
    for (name, [factor, sum], k, [a, b, c], expected) in [
        // The exact sum is three quarters of the way to the next `f32`.
        ("mma_f16", [F16, F32], 16, [3.0 / 8192.0, 1.0 / 4096.0, 1.0], 1.0),
        ("mma_f16", [F16, F32], 16, [3.0 / 4096.0, -1.0 / 4096.0, -1.0], -1.0 - ulp),
        ("mma_f16", [F16, F32], 16, [f64::INFINITY, -2.0, 1.0], f64::NEG_INFINITY),
        // A `tf32` has 10 bits of fraction, and the other 13 are ignored.
        ("mma_tf32", [F32, F32], 8, [1.0 + 8191.0 * ulp, 3.0, 0.0], 3.0),
        ("mma_s8", [S8, S32], 32, [1.0, 2.0, max], -max),
        ("mma_saturating", [S8, S32], 32, [1.0, 2.0, max], max),
    ] {
        let first = |x: f64, len: usize| [vec![x], vec![0.0; len - 1]].concat();
        let arrays =
            [factor.bytes(&first(a, 16 * k)), factor.bytes(&first(b, 8 * k)), sum.bytes(&first(c, 128))];
        assert_eq!(third_after(module, name, arrays)[..4], sum.bytes(&[expected]), "{name}: {a} * {b} + {c}");
    }
}

#[test]
fn wmma_multiplies_each_shape_in_each_layout() {
    let (Some(module), mut rng) = (&*MODULE, StdRng::seed_from_u64(2)) else { return };
    // The steps between rows and between columns.
    let (row, col) = ([32, 1], [1, 32]);
    for (name, [m, n, k], [factor, sum], left, right) in [
        ("wmma_square", [16, 16, 16], [F16, F32], row, col),
        ("wmma_tall", [32, 8, 16], [F16, F16], col, row),
        ("wmma_wide", [8, 32, 16], [F16, F32], row, row),
        ("wmma_bf16", [8, 32, 16], [BF16, F32], col, col),
        ("wmma_tf32", [16, 16, 8], [F32, F32], row, col),
        ("wmma_s8", [32, 8, 16], [S8, S32], row, row),
    ] {
        let (a, b, c) =
            (factor.random(1024, &mut rng), factor.random(1024, &mut rng), sum.random(2048, &mut rng));
        let mut expected = c.clone();
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let term = |at: usize| a[i * left[0] + at * left[1]] * b[at * right[0] + j * right[1]];
            expected[1024 + j * 32 + i] = (0..k).fold(c[i * 32 + j], |sum, at| sum + term(at));
        }
        let got = third_after(module, name, [factor.bytes(&a), factor.bytes(&b), sum.bytes(&c)]);
        assert!(got == sum.bytes(&expected), "{name}");
    }
}

#[test]
fn matrices_move_by_rows_and_need_a_barrier_after_another_lanes_store() {
    let Some(module) = &*MODULE else { return };
    let xs: Vec<u16> = (0..256).collect();
    let transposed: Vec<u16> = (0..256).map(|at| at / 64 * 64 + at % 8 * 8 + at / 8 % 8).collect();
    for (name, held) in [("transposing_load", &transposed), ("transposing_store", &xs)] {
        let memory = Memory::new();
        let [data, registers] = [upload(&memory, &xs), upload(&memory, &xs)];
        let go = |barrier| {
            run(
                &memory,
                module,
                name,
                Grid::linear(1, 32),
                &[data, registers, barrier],
                &LaunchOptions::default(),
            )
        };
        go(1).unwrap_or_else(|error| panic!("{error}"));
        // A lane has two neighbours from each matrix.
        let expected: Vec<u16> = (0..256).map(|at| held[at / 2 % 4 * 64 + at / 8 * 2 + at % 2]).collect();
        assert_eq!(download::<u16>(&memory, registers, 256), expected, "{name}");
        assert_eq!(download::<u16>(&memory, data, 256), transposed, "{name}");
        fault(go(0), FaultKind::Race, "");
    }
}
