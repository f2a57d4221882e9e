//! What ptxas makes of the everyday kernels for `sm_90`. Counts of PTX flatter 64-bit arithmetic and division.

use pitchstone_codegen::toolchain::{Arch, program_sass_for_test, sass_for_test};

use crate::everyday::{ALL, Twins};
use crate::loops::{self, Loop};
use crate::{Measured, measure};

/// The most instructions for each multiply-add of a naive product or convolution.
const MOST_FOR_A_TURN: f64 = 8.0;

fn sass(kernel: &Measured) -> Option<&str> {
    kernel.sass.get_or_init(|| program_sass_for_test(&kernel.program, Arch::SM_90)).as_deref()
}

/// The turns of the source's loop that one pass of a loop makes. Each multiplies two floats once.
fn turns(unrolled: &Loop<'_>) -> usize {
    unrolled.body.iter().filter(|it| it.is("FMUL") || it.is("FFMA")).count()
}

/// The instructions for each turn of the most unrolled hot loop, and that loop. Others only take the remainder.
fn main_loop(sass: &str) -> (f64, Loop<'_>) {
    let multiplying = loops::hot(sass).into_iter().filter(|it| turns(it) > 0);
    let main = multiplying.min_by_key(|it| (std::cmp::Reverse(turns(it)), it.body.len()));
    let main = main.unwrap_or_else(|| panic!("no hot loop multiplies:\n{sass}"));
    (main.body.len() as f64 / turns(&main) as f64, main)
}

fn assert_short_turns(name: &str) {
    let Some(sass) = measure(name).and_then(sass) else { return };
    let (each, main) = main_loop(sass);
    println!("{name}: {each:.2} instructions a turn");
    assert!(
        each <= MOST_FOR_A_TURN && !main.is_checked,
        "{name} has {each:.2} instructions a turn:\n{}",
        main.listing()
    );
}

/// This checks the measure itself: a turn needs two loads and a multiply-add, and plain CUDA C meets the limit.
#[test]
fn a_turn_of_a_twin_is_from_3_to_8_instructions() {
    let Some(sass) = sass_for_test("twins", Twins::SOURCE, Arch::SM_90) else { return };
    for name in ["product", "convolve"] {
        let function = sass.split("Function : ").find(|text| text.split_whitespace().next() == Some(name));
        let (each, main) = main_loop(function.expect(name));
        assert!((3.0..=MOST_FOR_A_TURN).contains(&each), "{name} has {each}:\n{}", main.listing());
    }
}

#[test]
fn a_turn_of_the_product_is_at_most_8_instructions() {
    assert_short_turns("basic/product");
}

#[test]
fn a_turn_of_the_convolution_is_at_most_8_instructions() {
    assert_short_turns("basic/convolve");
}

#[test]
fn the_stencil_takes_at_most_32_registers() {
    let Some(stencil) = measure("basic/stencil_2d") else { return };
    assert!(stencil.resources.registers <= 32, "it takes {}", stencil.resources.registers);
}

/// Fails with the kernels that have a hot loop for which `is_wrong` holds, and one such loop.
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

/// ptxas can hoist the reciprocal of a divisor out of a loop, and what it leaves there cannot be told from other
/// arithmetic. The simulator counts those divisions too.
#[test]
fn no_kernel_runs_a_division() {
    let Some(all) = ALL.iter().map(|kernel| measure(kernel.name)).collect::<Option<Vec<_>>>() else { return };
    let dividing: Vec<_> =
        all.iter().map(|it| (it.name, it.counters.divisions)).filter(|it| it.1 > 0).collect();
    assert!(dividing.is_empty(), "these kernels' warps issued divisions: {dividing:?}");
}

/// A thread's own array is in local memory too, but ptxas does not count it as spilt.
#[test]
fn no_hot_loop_spills() {
    assert_no_hot_loop("spills", |kernel, hot| {
        kernel.resources.spill_bytes > 0 && hot.body.iter().any(|it| it.touches_local_memory())
    });
}
