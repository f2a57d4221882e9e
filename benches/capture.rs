//! Measures the time and memory that capture takes, without the CUDA compiler: for one kernel at several
//! sizes, and for kernels whose capture would never end. With the argument `warm`, it times a capture from
//! the disk cache instead.
//!
//! Each case runs in a process of its own, so that peak memory is measured separately.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use pitchstone::prelude::*;

/// Mixes `xs` for `count` unrolled rounds. Each has a branch, a checked read, a loop, and an exchange through
/// shared memory.
#[kernel]
fn rounds(xs: Pull<u32>, count: usize) -> Push<u32> {
    xs.split_up(256).per_block(|mut tile| {
        #[unroll]
        for round in 0..count {
            let mixed = tile.rev().map(|mut x| {
                while x % 3 == 0 {
                    x = xs[x as usize >> 20] + 1;
                }
                x * 5 + round as u32
            });
            tile = mixed.compute();
        }
        tile
    })
}

/// Recurses on a run-time value, so its capture never ends.
#[kernel]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

/// Unrolls a loop on a run-time condition, so its capture never ends.
#[kernel]
fn unrolled(mut n: u32) {
    #[unroll]
    while n != 1 {
        n = n * 3 + 1;
    }
}

/// Chains 30 views that each read their source twice, which would take 2^30 reads.
#[kernel]
fn doubling(mut xs: Pull<u32>) -> Push<u32> {
    #[unroll]
    for _ in 0..30 {
        xs = xs.zip_with(xs.rev(), |a, b| a * b + 1);
    }
    xs.push()
}

fn measure(case: &str) {
    let start = Instant::now();
    let outcome = match case {
        "recursion" => Capture::new(kernel_fn!(|xs: Pull<u32>| xs.map(factorial).push())).source(),
        "unrolling" => Capture::new(unrolled).source(),
        "views" => Capture::new(doubling).source(),
        count => {
            let count: usize = count.parse().expect("a number of rounds");
            Capture::new(kernel_fn!(|xs: Pull<u32>| rounds(xs, count))).source()
        }
    };
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim();
    let outcome = outcome.map_or("refused".to_owned(), |source| format!("{} lines", source.lines().count()));
    println!("{case:>10} {outcome:>14} {seconds:8.2} s {peak:>12}");
}

/// Times a process's first capture, which must find the compiler. The kernel comes from the disk cache if an
/// earlier process left it there.
fn warm(case: &str) -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let (mut nothing, start) = (cuda.vector::<u32>(0)?, Instant::now());
    if case == "sort" {
        pitchstone::algorithms::sort(&mut nothing)?;
    } else {
        cuda.capture(
            256,
            kernel_fn!(|a: f32, xs: Pull<f32>, ys: Pull<f32>| xs.zip_with(ys, |x, y| a * x + y).push()),
        )?;
    }
    println!("{case:>10} {:8.1} ms, with {}", start.elapsed().as_secs_f64() * 1e3, cuda.compiler()?);
    Ok(())
}

fn main() {
    const CASE: &str = "PITCHSTONE_BENCH_CASE";
    if let Ok(case) = env::var(CASE) {
        return if matches!(&*case, "saxpy" | "sort") { warm(&case).unwrap() } else { measure(&case) };
    }
    let limits = vec!["20", "200", "2000", "100000", "recursion", "unrolling", "views"];
    for case in
        if env::args().any(|word| word == "warm") { [["saxpy"; 4], ["sort"; 4]].concat() } else { limits }
    {
        let program = env::current_exe().expect("its own path");
        assert!(
            Command::new(program).env(CASE, case).status().is_ok_and(|status| status.success()),
            "{case}"
        );
    }
}
