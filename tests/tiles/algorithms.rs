//! Tests of `Gemm` and `Attention` at every tiling, and on invalid input.

use pitchstone::algorithms::{Attention, Gemm};
use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

use crate::matrices::{Heads, Product, Real, spread};
use crate::{cuda, is_long};

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

fn blocks(profile: &Profile) -> u32 {
    profile.__launches().next().expect("it ran on the simulator").blocks
}

#[test]
fn every_transpose_is_exact_whatever_the_alignment() {
    let cuda = cuda();
    for transposed in TRANSPOSES {
        let aligned = Product { transposed, batch: 2, ..Product::new(40, 56, 72) }.check::<f16, f32>(&cuda);
        assert_eq!(aligned.bank_conflicts(), 0);
        Product { transposed, ..Product::new(37, 61, 35) }.check::<f16, f32>(&cuda);
        for skips in [[1, 0, 0], [0, 4, 0], [0, 0, 1]] {
            Product { transposed, skips, ..Product::new(40, 56, 40) }.check::<f16, f32>(&cuda);
        }
    }
}

#[test]
fn every_tiling_is_exact() {
    let (cuda, mut sides) = (cuda(), vec![(24, 40), (72, 8), (1, 1), (1160, 72)]);
    if is_long() {
        let edges = [1, 16, 17, 32, 33, 64, 65, 128, 136];
        sides.extend(edges.into_iter().flat_map(|m| edges.map(|n| (m, n))));
    }
    for &transposed in &TRANSPOSES[..if is_long() { 4 } else { 1 }] {
        for (&(m, n), k) in sides.iter().flat_map(|sides| [0, 1, 40].map(|k| (sides, k))) {
            Product { transposed, ..Product::new(m, n, k) }.check::<bf16, f16>(&cuda);
        }
    }
}

#[test]
fn the_largest_tile_gives_the_widest_float() {
    Product::new(72, 72, 8).check::<f16, f64>(&cuda());
}

#[test]
fn blocks_cover_each_tile_once_in_bands_of_any_height() {
    Product::new(9 * 128 + 8, 2 * 128 + 8, 8).check::<bf16, f16>(&cuda());
}

#[test]
fn a_thin_product_fills_the_gpu_and_reads_its_matrix_once() {
    let (cuda, n, k) = (Cuda::simulator().unwrap(), 768, 768);
    let profile = Product { transposed: [false, true], ..Product::new(1, n, k) }.check::<f16, f32>(&cuda);
    assert!(blocks(&profile) >= cuda.properties().multiprocessors, "{}", blocks(&profile));
    assert!(profile.sectors() as f64 <= 1.1 * (2 * n * k / 32) as f64, "{profile}");
    Product { transposed: [false, true], batch: 3, ..Product::new(5, 7, 1001) }.check::<f16, f32>(&cuda);
}

#[test]
fn an_odd_width_of_the_result_leaves_the_loads_wide() {
    let (cuda, (m, n, k)) = (Cuda::simulator().unwrap(), (1, 33, 128));
    let profile = Product { transposed: [false, true], ..Product::new(m, n, k) }.check::<f16, f32>(&cuda);
    assert_eq!(profile.__counters().wide_bytes, 2 * ((2 * m + n) * k) as u64);
}

/// Checks the error bound that the manual states. The terms are positive, so the truncation errors all
/// accumulate.
#[test]
fn a_long_sum_keeps_within_its_error_bound() -> Result<()> {
    let (cuda, product, k) = (cuda(), Product::new(40, 56, 1000), 1000.0);
    let [a, b] = [40, 56]
        .map(|side| spread::<f16>(side * 1000, 1.0).into_iter().map(|x| x.max(-x)).collect::<Vec<_>>());
    let got: CUDAVector<f32> = product.gemm().run(&cuda.copy_in(&a)?, &cuda.copy_in(&b)?)?;
    for (got, exact) in got.copy_out()?.into_iter().zip(product.plain(&a, &b)) {
        assert!((got.wide() - exact).abs() <= (k + 16.0) * 2f64.powi(-23) * exact, "{got} against {exact}");
    }
    Ok(())
}

#[test]
fn infinities_and_nans_reach_only_their_own_row() -> Result<()> {
    let (cuda, mut a) = (cuda(), vec![f16::ONE; 40 * 40]);
    (a[3], a[40 + 39]) = (f16::INFINITY, f16::NAN);
    let got: Vec<f32> =
        Gemm::new(40, 56, 40).run(&cuda.copy_in(&a)?, &cuda.filled(40 * 56, f16::ONE)?)?.copy_out()?;
    assert!(
        got[..56] == [f32::INFINITY; 56]
            && got[56..112].iter().all(|x| x.is_nan())
            && got[112..] == [40.0; 38 * 56]
    );
    Ok(())
}

#[test]
fn attention_is_near_plain_rust_and_stores_only_its_result() {
    let (cuda, mut widths) = (Cuda::simulator().unwrap(), vec![64]);
    widths.extend([1, 20, 32, 40, 80, 96, 128, 160, 256].into_iter().filter(|_| is_long()));
    for width in widths {
        for (queries, keys, causal) in [(136, 136, true), (70, 131, false), (65, 190, true)] {
            let profile = Heads { causal, ..Heads::new(1, queries, keys, width) }.check::<f16, f32>(&cuda);
            assert_eq!(profile.bytes_written(), (4 * queries * width).next_multiple_of(32) as u64);
        }
        // A tile of queries spans several heads, and the scores are large enough to overflow a naive `exp`.
        Heads { key_heads: 2, causal: true, size: 30.0, ..Heads::new(6, 30, 41, width) }
            .check::<f16, f32>(&cuda);
    }
}

#[test]
fn attention_takes_bf16_and_every_tiling() {
    let (cuda, mut shapes) = (cuda(), vec![(20, 24), (40, 128)]);
    shapes.extend(
        [1, 17, 33, 65]
            .into_iter()
            .flat_map(|queries| [32, 64, 128, 200].map(|width| (queries, width)))
            .filter(|_| is_long()),
    );
    for (queries, width) in shapes {
        Heads { causal: true, ..Heads::new(2, queries, 70, width) }.check::<bf16, bf16>(&cuda);
    }
}

#[test]
fn one_query_fills_the_gpu_and_reads_each_key_once() {
    let cuda = Cuda::simulator().unwrap();
    let profile =
        Heads { key_heads: 9, causal: true, ..Heads::new(18, 1, 2000, 32) }.check::<f16, f16>(&cuda);
    assert!(blocks(&profile) >= 108, "{} blocks do not fill an A100", blocks(&profile));
    assert!(profile.sectors() as f64 <= 1.15 * (9 * 2000 * 32 * 4 / 32) as f64, "{profile}");
    // The keys are split among blocks, and the causal mask hides all of the last part from the early queries.
    Heads { causal: true, unused: 5, ..Heads::new(1, 16, 1025, 32) }.check::<f16, f16>(&cuda);
}

#[test]
fn empty_shapes_give_empty_results() -> Result<()> {
    let (cuda, huge) = (cuda(), usize::MAX);
    let (none, six) = (cuda.vector::<f16>(0)?, cuda.vector::<f16>(6)?);
    assert!(Gemm::new(0, 2, 3).run::<_, f32>(&none, &six)?.is_empty());
    assert!(Gemm::new(huge, huge, huge).batch(0).run::<_, f32>(&none, &none)?.is_empty());
    assert!(Attention::new(1, 0, 2, 3).causal().run::<_, f32>(&none, &six, &six)?.is_empty());
    assert!(Attention::new(0, 5, 5, 8).run::<_, f32>(&none, &none, &none)?.is_empty());
    assert!(Attention::new(huge, huge, huge, 0).run::<_, f32>(&none, &none, &none)?.is_empty());
    Ok(())
}

#[test]
fn shapes_that_disagree_or_overflow_are_refused_before_anything_runs() -> Result<()> {
    let (cuda, big) = (cuda(), 1 << 40);
    let (none, six, mut five) = (cuda.vector::<f16>(0)?, cuda.vector::<f16>(6)?, cuda.vector::<f32>(5)?);
    let product = |gemm: Gemm, a, b| gemm.run::<f16, f32>(a, b).map(drop);
    let attend = |attention: Attention, kv| attention.run::<f16, f32>(&six, kv, kv).map(drop);
    let (outcomes, profile) = cuda.profile(|| {
        Ok([
            (
                product(Gemm::new(2, 2, 2), &six, &six),
                "`a` of this `Gemm` needs batch x m x k = 1 x 2 x 2 = 4 elements, but has 6",
            ),
            (product(Gemm::new(2, 3, 3), &six, &six), "`b` of this `Gemm` needs batch x k x n"),
            (product(Gemm::new(2, 2, 3).batch(2), &six, &six), "2 x 2 x 3 = 12"),
            (product(Gemm::new(big, big, 0), &none, &none), "overflows"),
            (product(Gemm::new(big, 1, big), &none, &none), "overflows"),
            (Gemm::new(2, 2, 3).run_into(&six, &six, &mut five), "the result of this `Gemm` needs"),
            (attend(Attention::new(1, 2, 3, 3), &six), "`k` of this `Attention` needs"),
            (attend(Attention::new(2, 2, 2, 3), &six), "`q` of this `Attention` needs"),
            (attend(Attention::new(big, big, 2, 3), &six), "overflows"),
            (attend(Attention::new(3, 1, 1, 2).key_heads(2), &six), "key heads that divide its 3 heads"),
            (attend(Attention::new(3, 1, 1, 2).key_heads(0), &none), "key heads that divide its 3 heads"),
            (attend(Attention::new(1, 2, 0, 3), &none), "for each of its 2 queries to see one"),
            (attend(Attention::new(1, 3, 2, 2).causal(), &six), "at least 3 keys"),
            (attend(Attention::new(1, 2, 3, 3).capacity(2), &six), "a capacity of at least its 3 keys"),
            (attend(Attention::new(1, 1, 1, 257), &six), "a width of at most 256"),
            (
                Attention::new(1, 2, 2, 3).run_into(&six, &six, &six, &mut five),
                "the result of this `Attention` needs",
            ),
        ])
    })?;
    assert_eq!(profile.launches(), 0);
    for (outcome, words) in outcomes {
        let error = outcome.expect_err(words);
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{error}");
    }
    Ok(())
}
