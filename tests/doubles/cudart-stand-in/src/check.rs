//! Checks CUB's results against plain Rust and its counts against an independent interpreter's, and measures
//! the simulator's speed.

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, pod_collect_to_vec};
use pitchstone_cudart_stand_in::{Cub, Input, Run};
use pitchstone_simulator::LaunchOptions;
use rand::prelude::*;

/// The baselines that are checked here. They accept any length and alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Reduce,
    Scan,
    Sort,
    Filter,
    Histogram,
    /// `2 * x + y`. The input is all the `x` followed by all the `y`.
    Transform,
}

impl Algorithm {
    pub const ALL: [Algorithm; 6] =
        [Self::Reduce, Self::Scan, Self::Sort, Self::Filter, Self::Histogram, Self::Transform];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Returns the bytes of input for each element.
    fn input_bytes(self) -> usize {
        match self {
            Algorithm::Histogram => 1,
            Algorithm::Transform => 8,
            _ => 4,
        }
    }
}

/// The number of elements for which [`EXPECTED`] was counted.
const LARGE: usize = 1 << 22;

const FIGURES: [&str; 11] = [
    "launches",
    "memsets",
    "instructions/element",
    "load ratio",
    "  unique",
    "store ratio",
    "  unique",
    "16-byte share",
    "wavefronts/element",
    "  conflict-free",
    "global atomics",
];

/// The [`FIGURES`] of CUB 3.0.1 for each of [`Algorithm::ALL`], as a separate PTX interpreter in C++ counted
/// them. The reduction's store ratios are large because it stores 1,025 sectors, 129 of them unique, for a
/// result of 4 bytes.
const EXPECTED: [[f64; 11]; 6] = [
    [2., 0., 0.222, 1.000, 1.000, 8200., 1032., 1.00, 0.0037, 0.0037, 0.],
    [2., 0., 0.365, 1.023, 1.001, 1.006, 1.001, 0.00, 0.198, 0.136, 0.],
    [6., 6., 13.50, 5.267, 5.134, 6.045, 4.134, 0.00, 2.209, 1.070, 1_623_824.],
    [2., 0., 0.954, 1.011, 1.000, 1.238, 1.001, 0.00, 0.187, 0.147, 0.],
    [2., 0., 0.328, 3.002, 1.000, 1.031, 1.031, 0.00, 0.100, 0.032, 67_584.],
    [1., 0., 0.946, 1.000, 1.000, 1.000, 1.000, 0.00, 0.0625, 0.0625, 0.],
];

/// The relative tolerance. The expected figures have three digits, and were counted on other random data.
const TOLERANCE: f64 = 0.02;

fn input(algorithm: Algorithm, n: usize) -> Vec<u8> {
    let (rng, bytes) = (SmallRng::seed_from_u64(n as u64), n * algorithm.input_bytes());
    match algorithm {
        Algorithm::Reduce | Algorithm::Transform => {
            cast_slice(&rng.random_iter().take(bytes / 4).collect::<Vec<f32>>()).to_vec()
        }
        _ => rng.random_iter().take(bytes).collect(),
    }
}

fn is_right(algorithm: Algorithm, input: &[u8], output: &[u8]) -> bool {
    let (words, floats) = (pod_collect_to_vec::<u8, u32>(input), pod_collect_to_vec::<u8, f32>(input));
    let expected: Vec<u32> = match algorithm {
        Algorithm::Reduce => {
            let exact: f64 = floats.iter().map(|&x| f64::from(x)).sum();
            return (f64::from(pod_collect_to_vec::<u8, f32>(output)[0]) - exact).abs() <= 1e-6 * exact;
        }
        Algorithm::Scan => words
            .iter()
            .scan(0u32, |sum, &x| {
                *sum = sum.wrapping_add(x);
                Some(*sum)
            })
            .collect(),
        Algorithm::Sort => {
            let mut sorted = words;
            sorted.sort_unstable();
            sorted
        }
        Algorithm::Filter => words.into_iter().filter(|x| x % 2 == 1).collect(),
        Algorithm::Histogram => input.iter().fold(vec![0; 256], |mut counts, &key| {
            counts[usize::from(key)] += 1;
            counts
        }),
        Algorithm::Transform => {
            let (xs, ys) = floats.split_at(floats.len() / 2);
            xs.iter().zip(ys).map(|(x, y)| (2.0 * x + y).to_bits()).collect()
        }
    };
    cast_slice::<u32, u8>(&expected) == output
}

fn checked_run(cub: &Cub, algorithm: Algorithm, n: usize, skew: u64, options: &LaunchOptions) -> Result<Run> {
    let (input, seed) = (input(algorithm, n), options.seed);
    let case = || format!("{} of {n} elements, offset by {skew}, with schedule {seed:?}", algorithm.name());
    let (xs, ys) = input.split_at(n * algorithm.input_bytes().min(4));
    let inputs = [xs, ys].map(|bytes| Input { bytes: bytes.to_vec(), len: n });
    let words = match algorithm {
        Algorithm::Reduce => 1,
        Algorithm::Histogram => 256,
        _ => n,
    };
    let mut run =
        cub.run(&algorithm.name(), &inputs, ([4 * words, 0], 4 * skew), options).with_context(case)?;
    if algorithm == Algorithm::Filter {
        run.outputs[0].truncate(4 * run.count);
    }
    ensure!(is_right(algorithm, &input, &run.outputs[0]), "{} gave a wrong result", case());
    Ok(run)
}

fn figures(algorithm: Algorithm, run: &Run) -> [f64; 11] {
    let total = run.total();
    let per_element = |count: u64| count as f64 / LARGE as f64;
    let of_input = |sectors: u64| 32.0 * per_element(sectors) / algorithm.input_bytes() as f64;
    let of_output = |sectors: u64| 32.0 * sectors as f64 / run.outputs[0].len() as f64;
    [
        run.launches.len() as f64,
        run.memsets as f64,
        per_element(total.instructions),
        of_input(total.load_sectors),
        of_input(total.unique_load_sectors),
        of_output(total.store_sectors),
        of_output(total.unique_store_sectors),
        (100.0 * total.wide_bytes as f64 / total.global_bytes as f64).round() / 100.0,
        per_element(total.wavefronts),
        per_element(total.conflict_free_wavefronts),
        total.global_atomics as f64,
    ]
}

/// Runs every algorithm under the sanitizer: once on a large input with the counters on, and then at awkward
/// sizes under several schedules.
pub fn results_and_counters(cub: &Cub) -> Result<()> {
    let mut disagreements = 0;
    for (algorithm, expected_figures) in Algorithm::ALL.into_iter().zip(EXPECTED) {
        let run = checked_run(
            cub,
            algorithm,
            LARGE,
            0,
            &LaunchOptions { count: true, ..LaunchOptions::default() },
        )?;
        println!("{:<24}{:>14}{:>14}", format!("{}: right", algorithm.name()), "counted", "expected");
        for ((name, counted), expected) in FIGURES.iter().zip(figures(algorithm, &run)).zip(expected_figures)
        {
            let agrees = (counted - expected).abs() <= TOLERANCE * expected;
            println!(
                "  {name:<22}{counted:>14.4}{expected:>14.4}{}",
                if agrees { "" } else { "  disagrees" }
            );
            disagreements += usize::from(!agrees);
        }
        for (seed, n) in (0..).zip([1, 31, 33, 1000, 4097, 70_001, 300_007]) {
            for (seed, skew) in [(None, seed % 2), (Some(seed), 0), (Some(100 + seed), 1)] {
                checked_run(cub, algorithm, n, skew, &LaunchOptions { seed, ..LaunchOptions::default() })?;
            }
        }
    }
    ensure!(
        disagreements == 0,
        "{disagreements} counters are more than {TOLERANCE} from the expected figures"
    );
    Ok(())
}

/// Prints the simulator's speed in millions of thread-instructions a second, as the best of three runs.
pub fn speed(cub: &Cub, algorithms: &[Algorithm]) -> Result<()> {
    println!("million thread-instructions a second, on one core");
    println!(
        "{:<10}{:>10}{:>10}{:>10}{:>20}",
        "", "unchecked", "counting", "sanitizer", "sanitizer/unchecked"
    );
    for &algorithm in algorithms {
        let n = if algorithm == Algorithm::Sort { LARGE / 8 } else { LARGE };
        let (mut best, mut work) = ([f64::INFINITY; 3], 0);
        for _ in 0..3 {
            for (best, (count, sanitize)) in
                best.iter_mut().zip([(false, false), (true, false), (false, true)])
            {
                let run = checked_run(
                    cub,
                    algorithm,
                    n,
                    0,
                    &LaunchOptions { count, sanitize, ..LaunchOptions::default() },
                )?;
                (*best, work) =
                    (best.min(run.simulating.as_secs_f64()), work.max(run.total().thread_instructions));
            }
        }
        let [unchecked, counting, checked] = best.map(|seconds| work as f64 / seconds / 1e6);
        println!(
            "{:<10}{unchecked:>10.0}{counting:>10.0}{checked:>10.0}{:>20.2}",
            algorithm.name(),
            checked / unchecked
        );
    }
    println!("The targets, for reduce: 250 unchecked, and 0.20 of that with the sanitizer.");
    Ok(())
}
