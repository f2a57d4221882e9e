//! Compares the device's results with the simulator's, and runs `pitchstone::testing` on the device.
//!
//! On a GPU, these tests validate the simulator. If the device is itself a simulator, they compare it with
//! simulators that use a different schedule.

use std::fmt::Debug;

use pitchstone::prelude::*;
use pitchstone::testing::check;
use pitchstone::tile::Tile;
use pitchstone::{Result, algorithms};

/// Returns two simulators with a seeded schedule. The first runs the IR, and the second uses the device's
/// compiler.
fn simulators() -> [Cuda; 2] {
    let simulator = || Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", "9");
    [simulator().setting("PITCHSTONE_COMPILER", "none"), simulator()].map(|it| it.build().unwrap())
}

/// Asserts that `work` returns the same values on the device and on both simulators, including the signs of
/// zeros.
#[track_caller]
fn same<T: Debug>(work: impl Fn(&Cuda) -> Result<Vec<T>>) {
    let printed = |cuda: &Cuda| work(cuda).unwrap().iter().map(|x| format!("{x:?}")).collect::<Vec<_>>();
    let on_device = printed(&Cuda::new().unwrap());
    assert!(!on_device.is_empty());
    for simulator in simulators() {
        let (simulated, how) = (printed(&simulator), simulator.compiler().unwrap());
        assert_eq!(on_device.len(), simulated.len());
        for (index, (got, simulated)) in on_device.iter().zip(&simulated).enumerate() {
            assert_eq!(
                got,
                simulated,
                "element {index}, simulated with {how}, at PITCHSTONE_SEED={}",
                random_seed()
            );
        }
    }
}

/// Returns every pair of some edge values, followed by pairs of random bit patterns.
fn float_pairs() -> Vec<(f32, f32)> {
    let sizes =
        [0.0, 1e-45, f32::MIN_POSITIVE, 0.5, 1.0, 2.5, 65520.0, 4e9, f32::MAX, f32::INFINITY, f32::NAN];
    let edges = || sizes.into_iter().flat_map(|x| [x, -x]);
    let random =
        random_vec::<(u32, u32)>(2000).into_iter().map(|(a, b)| (f32::from_bits(a), f32::from_bits(b)));
    edges().flat_map(|a| edges().map(move |b| (a, b))).chain(random).collect()
}

#[test]
fn arithmetic_and_conversions_give_the_same_bits() {
    let kernel = kernel_fn!(|xs: Pull<(f32, f32)>| {
        xs.per_thread(|(a, b)| {
            let (x, y, wide) = (a.to_bits(), b.to_bits(), a as f64 / b as f64);
            (
                [a + b, a * b + a, a.mul_add(b, a), a / b, a.sqrt(), a.round(), x as f32, wide as f32],
                (wide, a as i32, a as u8, wide as i64, (a as f16) as f32, (a as bf16) as f32),
                [x * y, x / y.max(1), x << y, (x as i32 >> y) as u32, x.leading_zeros(), x.rotate_left(y)],
            )
        })
    });
    let input = float_pairs();
    same(|cuda| cuda.capture(128, kernel)?.call((&cuda.copy_in(&input)?,))?.copy_out());
}

/// CUDA's math library uses approximate instructions, for which PTX specifies only an error bound, so the
/// device and the simulator may differ slightly.
#[test]
fn library_functions_differ_by_a_few_units_in_the_last_place() {
    let kernel =
        kernel_fn!(|xs: Pull<f32>| xs.per_thread(|x| [x.exp(), x.ln(), x.sin(), x.tanh(), x.powf(2.3)]));
    let input: Vec<f32> = random_vec::<f32>(2000).iter().map(|x| 0.01 + 20.0 * x).collect();
    let run = |cuda: &Cuda| cuda.capture(128, kernel)?.call((&cuda.copy_in(&input)?,))?.copy_out();
    let on_device = run(&Cuda::new().unwrap()).unwrap();
    for simulator in simulators() {
        for ((x, got), simulated) in input.iter().zip(&on_device).zip(run(&simulator).unwrap()) {
            // Each result may be up to 4 ulps from the exact one.
            let is_near = got.iter().zip(simulated).all(|(a, b)| a.to_bits().abs_diff(b.to_bits()) <= 8);
            assert!(is_near, "at {x:?} the device gives {got:?}, and the simulator {simulated:?}");
        }
    }
}

/// The order of the additions depends on neither timing nor the grid, so even the rounding errors must agree.
#[test]
fn sums_and_scans_of_floats_give_the_same_bits() {
    let input: Vec<f32> = random_vec::<f32>(30_011).iter().map(|x| x - 0.5).collect();
    let kernel = kernel_fn!(|xs: Pull<f32>| (xs.grid_sum(), xs.grid_scan(0.0, |a, b| a + b)));
    same(|cuda| {
        let (sum, scan) = cuda.capture(128, kernel)?.call((cuda.copy_in(&input)?.slice(1..)?,))?;
        Ok([sum.copy_out()?, scan.copy_out()?].concat())
    });
}

#[test]
fn warps_shared_memory_and_atomics_give_the_same_results() {
    let kernel = kernel_fn!(|counts: Mutable<u32>, xs: Pull<u32>| {
        xs.split_up(128).per_block(|chunk| {
            chunk.sort().split_up(32).per_warp(|row| {
                simt::lanes(|lane| {
                    let x = row[lane.index()];
                    counts.atomic_add(x as usize % 16, x);
                    lane.shuffle(x, x as usize) ^ lane.ballot(x % 3 == 0) ^ lane.match_any(x >> 28)
                })
            })
        })
    });
    let input = random_vec::<u32>(20 * 128);
    same(|cuda| {
        let mut counts = cuda.vector::<u32>(16)?;
        let mixed = cuda.capture(64, kernel)?.call((&mut counts, &cuda.copy_in(&input)?))?;
        Ok([mixed.copy_out()?, counts.copy_out()?].concat())
    });
}

/// Each GPU generation rounds differently. The simulator rounds like the generation that the PTX targets.
#[test]
fn tensor_cores_give_the_same_bits() {
    let kernel = kernel_fn!(|xs: Pull<f32>| xs.split_up(3 * 256).per_warp(|xs| {
        let [a, b, c] = [0, 1, 2].map(|n| xs.split_up(256)[n]);
        let sums = Tile::load(c.split_up(16));
        let halves = sums.add_product(a.map(|x| x as f16).split_up(16), b.map(|x| x as f16).split_up(16));
        halves.add_product(b.map(|x| x as bf16).split_up(16), a.map(|x| x as bf16).split_up(16)).push()
    }));
    // Each successive warp gets a wider range of exponents, until some values are subnormal as `f16`s.
    let number = |(at, (x, exponent)): (usize, (f32, u8))| {
        (x - 0.5) / 2f32.powi(i32::from(exponent) % (1 + at as i32 / 768))
    };
    let input: Vec<f32> = random_vec(24 * 768).into_iter().enumerate().map(number).collect();
    let (device, [_, simulator]) = (Cuda::new().unwrap(), simulators());
    let (major, minor) = device.properties().compute_capability.min((9, 0));
    let [on_device, simulated] =
        [(&device, device.properties().arch()), (&simulator, format!("sm_{major}{minor}"))].map(
            |(cuda, arch)| {
                let kernel = Capture::new(kernel).threads(64).arch(arch).load(cuda).unwrap();
                kernel.call((&cuda.copy_in(&input).unwrap(),)).unwrap().copy_out().unwrap()
            },
        );
    let differing = on_device.iter().zip(&simulated).filter(|(a, b)| a.to_bits() != b.to_bits()).count();
    assert_eq!((differing, simulated.len()), (0, 24 * 256), "at PITCHSTONE_SEED={}", random_seed());
}

#[test]
fn the_librarys_scan_gives_the_same_results() {
    let input = random_vec::<u32>(20_003);
    same(|cuda| algorithms::inclusive_sum(&cuda.copy_in(&input)?)?.copy_out());
}

#[test]
fn a_panic_has_the_same_words() {
    let kernel = kernel_fn!(|xs: Pull<u32>| xs.map(|x| xs[x as usize]).push());
    same(|cuda| {
        let outcome = cuda.capture(32, kernel)?.call((&cuda.copy_in(&[0, 1, 77, 2])?,))?.copy_out();
        Ok(vec![outcome.expect_err("index 77 is out of bounds")])
    });
}

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

#[test]
fn a_check_passes_what_is_right() {
    check(saxpy).against(|a, xs, ys| xs.iter().zip(ys).map(|(x, y)| a * x + y).collect());
}

#[test]
fn a_check_compares_mutables() {
    let tally = kernel_fn!(|counts: Mutable<u32>, keys: Pull<u8>| {
        keys.for_each(|key| _ = counts.atomic_add(key as usize, 1))
    });
    check(tally).threads([64]).prepare(|counts, _| *counts = vec![0; 256]).against(|counts, keys| {
        keys.iter().for_each(|&key| counts[usize::from(key)] += 1);
    });
}

#[test]
#[should_panic(expected = "argument 2: [0.0]\n  argument 3: [1.0]\n")]
fn a_check_shrinks_what_is_wrong() {
    check(saxpy).floats(0.0..=9.0).against(|a, xs, ys| xs.iter().zip(ys).map(|(x, y)| a * x - y).collect());
}
