//! Checks the SASS that ptxas makes of the everyday kernels for `sm_90`. Counts of PTX understate the cost of
//! 64-bit arithmetic and of division.

use pitchstone_codegen::toolchain::{Arch, program_sass_for_test, sass_for_test};

use crate::everyday::{ALL, ReferenceKernels};
use crate::loops::{self, Loop};
use crate::{Measured, measure};

/// The most instructions for each multiply-add of a naive product or convolution.
const MOST_PER_ITERATION: f64 = 8.0;

fn sass(kernel: &Measured) -> Option<&str> {
    kernel.sass.get_or_init(|| program_sass_for_test(&kernel.program, Arch::SM_90)).as_deref()
}

/// Returns a loop's unroll factor, given that each iteration in the source multiplies two floats once.
fn unroll_factor(unrolled: &Loop<'_>) -> usize {
    unrolled.body.iter().filter(|it| it.is("FMUL") || it.is("FFMA")).count()
}

/// Returns the instructions for each source iteration of the most unrolled hot loop, and that loop. The other
/// loops only handle the remainder.
fn main_loop(sass: &str) -> (f64, Loop<'_>) {
    let multiplying = loops::hot(sass).into_iter().filter(|it| unroll_factor(it) > 0);
    let main = multiplying.min_by_key(|it| (std::cmp::Reverse(unroll_factor(it)), it.body.len()));
    let main = main.unwrap_or_else(|| panic!("no hot loop multiplies:\n{sass}"));
    (main.body.len() as f64 / unroll_factor(&main) as f64, main)
}

fn assert_short_iterations(name: &str) {
    let Some(sass) = measure(name).and_then(sass) else { return };
    let (each, main) = main_loop(sass);
    println!("{name}: {each:.2} instructions an iteration");
    assert!(
        each <= MOST_PER_ITERATION && !main.is_checked,
        "{name} has {each:.2} instructions an iteration:\n{}",
        main.listing()
    );
}

/// Checks the measurement itself: an iteration needs two loads and a multiply-add, and plain CUDA C meets the
/// limit.
#[test]
fn an_iteration_of_a_reference_kernel_is_from_3_to_8_instructions() {
    let Some(sass) = sass_for_test("reference_kernels", ReferenceKernels::SOURCE, Arch::SM_90) else {
        return;
    };
    for name in ["product", "convolve"] {
        let function = sass.split("Function : ").find(|text| text.split_whitespace().next() == Some(name));
        let (each, main) = main_loop(function.expect(name));
        assert!((3.0..=MOST_PER_ITERATION).contains(&each), "{name} has {each}:\n{}", main.listing());
    }
}

#[test]
fn an_iteration_of_the_product_is_at_most_8_instructions() {
    assert_short_iterations("basic/product");
}

#[test]
fn an_iteration_of_the_convolution_is_at_most_8_instructions() {
    assert_short_iterations("basic/convolve");
}

#[test]
fn the_stencil_takes_at_most_32_registers() {
    let Some(stencil) = measure("basic/stencil_2d") else { return };
    assert!(stencil.resources.registers <= 32, "it takes {}", stencil.resources.registers);
}

/// Fails if any kernel has a hot loop for which `is_wrong` holds. The message names those kernels, and lists
/// one such loop.
fn assert_no_hot_loop(what: &str, is_wrong: fn(&Measured, &Loop<'_>) -> bool) {
    let (mut names, mut example) = (Vec::new(), String::new());
    for kernel in ALL {
        let Some((kernel, sass)) = measure(kernel.name).and_then(|it| Some((it, sass(it)?))) else { return };
        if let Some(wrong) = loops::hot(sass).iter().find(|it| is_wrong(kernel, it)) {
            names.push(kernel.name);
            example = wrong.listing();
        }
    }
    assert!(names.is_empty(), "a hot loop {what} in each of {names:?}. That of the last is:\n{example}");
}

/// No kernel here divides by data: each divisor is constant for a launch.
#[test]
fn no_hot_loop_divides() {
    assert_no_hot_loop("divides", |_, hot| hot.divides);
}

/// Catches the divisions that `no_hot_loop_divides` misses. ptxas can hoist a divisor's reciprocal out of a
/// loop, and the rest then looks like any other arithmetic, but the simulator still counts the division.
#[test]
fn no_kernel_runs_a_division() {
    let Some(all) = ALL.iter().map(|kernel| measure(kernel.name)).collect::<Option<Vec<_>>>() else { return };
    let dividing: Vec<_> =
        all.iter().map(|it| (it.name, it.counters.divisions)).filter(|it| it.1 > 0).collect();
    assert!(dividing.is_empty(), "these kernels' warps issued divisions: {dividing:?}");
}

/// A thread's own array is in local memory too, so a local access counts only if ptxas also reports spills.
#[test]
fn no_hot_loop_spills() {
    assert_no_hot_loop("spills", |kernel, hot| {
        kernel.resources.spill_bytes > 0 && hot.body.iter().any(|it| it.touches_local_memory())
    });
}
