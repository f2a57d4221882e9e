//! Checks that capture refuses endless or oversized kernels, and that compile work grows linearly with kernel
//! size.

use pitchstone::prelude::*;

#[track_caller]
fn assert_refused(outcome: pitchstone::Result<String>, lines: std::ops::Range<u32>, words: &str) {
    let text = outcome.expect_err(words).to_string();
    assert!(
        text.contains(words) && lines.into_iter().any(|line| text.contains(&format!("limits.rs:{line}:"))),
        "{text}"
    );
}

#[test]
fn endless_recursion_is_refused() {
    let start = line!();
    #[kernel]
    fn factorial(n: u32) -> u32 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }

    #[kernel]
    fn past_zero(n: i32) -> i32 {
        if n == 0 { 1 } else { past_zero(n - 2) }
    }
    let lines = start..line!();
    assert_refused(
        Capture::new(kernel_fn!(|xs: Pull<u32>| xs.map(factorial).push())).source(),
        lines.clone(),
        "write a loop",
    );
    assert_refused(
        Capture::new(kernel_fn!(|| Pull::once(past_zero(5)).push())).source(),
        lines,
        "write a loop",
    );
}

#[test]
fn endless_unrolling_is_refused() {
    let start = line!();
    let kernel = kernel_fn!(|mut n: u32| {
        #[unroll]
        while n != 1 {
            n = n * 3 + 1;
        }
    });
    assert_refused(Capture::new(kernel).source(), start..line!(), "`#[unroll]` loop");
}

#[test]
fn views_that_double_their_reads_suggest_compute() {
    let start = line!();
    let kernel = kernel_fn!(|mut xs: Pull<u32>| {
        #[unroll]
        for _ in 0..30 {
            xs = xs.zip_with(xs.rev(), |a, b| a * b + 1);
        }
        xs.push()
    });
    assert_refused(Capture::new(kernel).source(), start..line!(), "`compute()`");
}

/// Unrolls `count` rounds of mixing, each with a branch, a bounds check and an exchange through shared
/// memory.
#[kernel]
fn rounds(xs: Pull<u32>, count: usize) -> Push<u32> {
    xs.split_up(64).per_block(|mut tile| {
        #[unroll]
        for round in 0..count {
            tile = tile
                .rev()
                .map(|x| if x % 3 == 0 { xs[x as usize >> 20] } else { x * 5 + round as u32 })
                .compute();
        }
        tile
    })
}

/// Chains `count` pieces of `xs`, whose lengths cycle through 0, 1 and 2.
#[kernel]
fn pieces(xs: Pull<u32>, count: usize) -> Pull<u32> {
    let mut all = xs.take(0);
    #[unroll]
    for j in 0..count {
        all = all.chain(xs.skip(2 * j).take(j % 3));
    }
    all
}

#[kernel]
fn pushed_pieces(xs: Pull<u32>, count: usize) -> Push<u32> {
    let mut all = xs.take(0).push();
    #[unroll]
    for j in 0..count {
        all = all.chain(xs.skip(2 * j).take(j % 3).push());
    }
    all
}

#[test]
fn ten_times_the_chains_make_ten_times_the_work() {
    let pulled = |count: usize| Capture::new(kernel_fn!(|xs: Pull<u32>| pieces(xs, count).push())).program();
    let pushed = |count: usize| Capture::new(kernel_fn!(|xs: Pull<u32>| pushed_pieces(xs, count))).program();
    // Finding an index's piece takes a binary search, so allow a logarithmic factor.
    for programs in [[20, 200].map(pulled), [20, 200].map(pushed)] {
        let [small, large] = programs.map(|program| program.unwrap().kernel.temps.len());
        assert!(large <= 15 * small, "{small} values, then {large}");
    }
}

#[test]
fn a_long_chain_keeps_its_pieces_in_order() {
    let cuda = super::cuda();
    let pulled = cuda.capture(32, kernel_fn!(|xs: Pull<u32>| pieces(xs, 13).push())).unwrap();
    let pushed = cuda.capture(32, kernel_fn!(|xs: Pull<u32>| pushed_pieces(xs, 13))).unwrap();
    for len in [0, 11, 40] {
        let x = random_vec::<u32>(len);
        let expected: Vec<u32> = (0..13).flat_map(|j| x.iter().skip(2 * j).take(j % 3)).copied().collect();
        for kernel in [&pulled, &pushed] {
            assert_eq!(kernel.call((&cuda.copy_in(&x).unwrap(),)).unwrap().copy_out().unwrap(), expected);
        }
    }
}

#[test]
fn a_kernel_of_ten_times_the_size_makes_ten_times_the_work() {
    let [small, large] = [30usize, 300].map(|count| {
        Capture::new(kernel_fn!(|xs: Pull<u32>| rounds(xs, count))).threads(64).program().unwrap()
    });
    // Every pass creates new values, so the number of values measures the work of all the passes.
    assert!(large.kernel.temps.len() <= 10 * small.kernel.temps.len());
    assert_eq!((small.kernel.shared_bytes, large.kernel.shared_bytes), (512, 512));
}
