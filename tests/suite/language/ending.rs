//! Checks that a kernel ends promptly after a panic, in each kind of loop and at each level.

use pitchstone::prelude::*;
use pitchstone_codegen::ir::{self, LoopHint, Op};
use pitchstone_dsl::KernelFn;

use super::assert_panics;

type Signature = fn(Pull<usize>, Pull<f32>) -> Push<f32>;

/// Runs `kernel` on `counts` and three floats, with the optional passes on and off. Asserts that it panics
/// with `words` within about two million instructions. If nothing stopped it, it would run for about 2^40
/// iterations or more.
fn assert_ends<A>(kernel: impl KernelFn<A, Signature = Signature> + Copy, counts: &[usize], words: &str) {
    let cuda = Cuda::simulator().unwrap();
    let (counts, xs) = (cuda.copy_in(counts).unwrap(), cuda.copy_in(&[1.0, 3.0, 2.0]).unwrap());
    for optional in [true, false] {
        let kernel = Capture::new(kernel).threads(64).optional_passes(optional).load(&cuda).unwrap();
        let (outcome, profile) = cuda.profile(|| Ok(kernel.call((&counts, &xs))?.copy_out())).unwrap();
        assert_panics(outcome, words);
        assert!((1..1 << 21).contains(&profile.instructions()), "{profile}");
    }
}

const OUT_OF_BOUNDS: &str = "index out of bounds";

#[test]
fn a_loop_whose_count_has_wrapped() {
    let variation = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_thread(|n| {
        let mut sum = 0.0;
        for i in 0..n - 1 {
            sum += (xs[i + 1] - xs[i]).abs();
        }
        sum
    }));
    assert_ends(variation, &[3, 0], OUT_OF_BOUNDS);
}

#[test]
fn a_loop_in_another_thread_than_the_one_that_panics() {
    let repeated = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_block(|n| {
        let mut sum = 0.0;
        for i in 0..n {
            sum += xs[i % (n % 5 + 1)];
        }
        sum
    }));
    // The first item panics immediately, and the second never does.
    assert_ends(repeated, &[4, 5 << 40], OUT_OF_BOUNDS);
}

#[test]
fn nested_loops_that_are_each_short() {
    let cube = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_warp(|n| {
        let mut sum = xs.sum();
        for i in 0..10_000usize {
            for j in 0..10_000 {
                for k in 0..10_000 {
                    sum += xs[(i ^ j ^ k) + n];
                }
            }
        }
        sum
    }));
    assert_ends(cube, &[0], OUT_OF_BOUNDS);
}

#[test]
fn a_reduction_by_a_warp_or_a_block() {
    let by_warp = kernel_fn!(|offsets: Pull<usize>, xs: Pull<f32>| {
        offsets.windows(2).per_warp(|ends| Pull::from_fn(ends[1] - ends[0], |j| xs[ends[0] + j]).sum())
    });
    assert_ends(by_warp, &[0, 3, 2], OUT_OF_BOUNDS);
    let in_order = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| {
        lens.per_block(|n| Pull::from_fn(n, |j| xs[j]).reduce(0.0, |a, b| a + b + 0.0 * a))
    });
    assert_ends(in_order, &[1 << 50], OUT_OF_BOUNDS);
}

#[test]
fn the_items_of_a_block_or_of_its_warps() {
    let by_threads = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_block(|n| {
        let total = Mutable::filled(1, 0.0f32);
        Pull::indices(n).for_each(|i| _ = total.atomic_add(0, xs[i]));
        total[0]
    }));
    assert_ends(by_threads, &[usize::MAX >> 1], OUT_OF_BOUNDS);
    let by_warps = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_block(|n| {
        let total = Mutable::filled(1, 0.0f32);
        Pull::indices(n).for_each_warp(|i| _ = total.atomic_add(0, xs[i] + xs.sum()));
        total[0]
    }));
    assert_ends(by_warps, &[1 << 44], OUT_OF_BOUNDS);
}

#[test]
fn a_loop_with_no_check_after_a_failed_assertion() {
    let halved = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_block(|n| {
        let mut x = xs.sum();
        assert!(n > 0, "a row is empty");
        for _ in 0..n - 1 {
            x = 0.5 * x + 1.0;
        }
        x
    }));
    assert_ends(halved, &[0], "a row is empty");
}

#[test]
fn a_loop_with_no_check_in_an_item_after_the_one_that_panics() {
    let halved = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_block(|n| {
        let mut x = xs[n % 5];
        for _ in 0..n {
            x = 0.5 * x + 1.0;
        }
        x
    }));
    let cuda = Cuda::simulator().unwrap();
    let (counts, xs) = (cuda.copy_in(&[4, 5 << 40]).unwrap(), cuda.copy_in(&[1.0, 3.0, 2.0]).unwrap());
    let outcome = cuda.capture(32, halved).unwrap().with_blocks(1).call((&counts, &xs)).unwrap().copy_out();
    assert_panics(outcome, OUT_OF_BOUNDS);
}

#[test]
fn a_kernel_that_the_budget_stops_after_a_panic_says_both() {
    // The second item's loop has no check and starts before the panic, so only the instruction budget can end
    // it.
    let spin = kernel_fn!(|xs: Pull<u32>| xs.per_thread(|mut x| {
        assert!(x != 7, "seven");
        while x != 1 {
            x = 5 * x + 2;
        }
        x
    }));
    let cuda = Cuda::builder().simulator().setting("PITCHSTONE_BUDGET", "100000").build().unwrap();
    let spin = cuda.capture(32, spin).unwrap();
    let text = spin.call((&cuda.copy_in(&[7, 2]).unwrap(),)).unwrap().copy_out().unwrap_err().to_string();
    assert!(
        text.contains("panicked at") && text.contains("seven") && text.contains("PITCHSTONE_BUDGET"),
        "{text}"
    );
    assert_eq!(spin.call((&cuda.copy_in(&[1]).unwrap(),)).unwrap().copy_out().unwrap(), [1]);
}

#[test]
fn no_iteration_of_a_loop_with_no_check_reads_the_fault_record() {
    let kernel = kernel_fn!(|lens: Pull<usize>, xs: Pull<f32>| lens.per_thread(|n| {
        let mut x = xs[n];
        for _ in 0..n {
            x = 0.5 * x + 1.0;
        }
        while x < 100.0 {
            x += x * x;
        }
        x
    }));
    let program = Capture::new(kernel).program().unwrap();
    let polls = |op: &Op| {
        let is_own = matches!(op, Op::Loop { .. } | Op::For { hint: LoopHint::None, .. });
        is_own && op.blocks().any(|body| ir::any(body, &|op| matches!(op, Op::Faulted(_))))
    };
    assert!(!ir::any(program.kernel.usual_body(), &polls), "{}", program.source);
}
