//! Runs a case's trials in every configuration, and compares the results with plain Rust's.

use std::sync::Arc;

use pitchstone::ErrorKind;
use pitchstone::prelude::Cuda;
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::Compiled;

use crate::case::{Case, Output, Trial};
use crate::dice::Dice;
use crate::launch::Placement;

/// The largest relative error allowed in a sum of positive `f32`s.
const TOLERANCE: f32 = 2e-5;

/// Runs the trials of `case` on the IR, and then on PTX if `compiled` is given. Returns a report of the first
/// mismatch.
///
/// `programs` holds the kernel with the optional passes and then without. `compiled` holds the PTX of both.
pub fn check(
    seed: u64,
    case: &Case,
    programs: &[Arc<Program>],
    compiled: Option<&Compiled>,
) -> Result<(), String> {
    let cuda = Cuda::builder().simulator().setting("PITCHSTONE_SANITIZER", "on");
    // The instruction budget is far above the needs of any launch that the model ran within its fuel.
    let cuda = cuda.setting("PITCHSTONE_BUDGET", "10000000").setting("PITCHSTONE_SCHEDULE", seed.to_string());
    let cuda = cuda.build().map_err(|error| error.to_string())?;
    let mut first_results = vec![None; case.trials.len()];
    for image in [None].into_iter().chain(compiled.map(Some)) {
        // Reseed, so that the IR and the PTX get the same placements.
        let mut dice = Dice::new(!seed);
        for (program, optimised) in programs.iter().zip([true, false]) {
            let way =
                format!("{} on {}", program.kernel.name, if image.is_some() { "PTX" } else { "the IR" });
            let launcher = (case.load)(&cuda, program, image).map_err(|error| format!("{way}: {error}"))?;
            for (trial, first) in case.trials.iter().zip(&mut first_results) {
                if trial.may_be_long && !optimised {
                    continue;
                }
                // An optimised kernel may have a vectorised body for aligned arguments, so it also runs
                // aligned.
                let aligned = optimised.then(|| Placement::aligned(&mut dice));
                for placement in aligned.into_iter().chain([Placement::any(&mut dice)]) {
                    let len = trial.expected.as_ref().map(|expected| expected.out.len());
                    judge(case, trial, launcher(&trial.launch, placement, len), first)
                        .map_err(|problem| format!("{trial}\n{way}, {placement:?}:\n{problem}"))?;
                }
            }
        }
    }
    Ok(())
}

/// Returns whether the error is a panic of the kernel's code, or a rejected launch. Faults that the simulator
/// detects, such as races, also have the kind `Panic`, but are always a failure.
fn is_panic(error: &pitchstone::Error) -> bool {
    error.kind() == ErrorKind::InvalidInput || error.to_string().contains("panicked at")
}

/// Compares one run's result with plain Rust's, and bit for bit with `first`, the result of the trial's first
/// run. Fills `first` if it is empty.
fn judge(
    case: &Case,
    trial: &Trial,
    got: pitchstone::Result<Output>,
    first: &mut Option<Output>,
) -> Result<(), String> {
    let (got, expected) = match (got, &trial.expected) {
        (Ok(got), Some(expected)) => (got, expected),
        (Ok(_), None) => return Err("plain Rust panics, and the kernel does not".to_owned()),
        (Err(error), None) if is_panic(&error) => return Ok(()),
        (Err(error), _) => return Err(error.to_string()),
    };
    let exact = |a, b| a == b;
    let near = |a, b| {
        let [a, b] = [a, b].map(|bits| f32::from_bits(bits as u32));
        (a - b).abs() <= TOLERANCE * b
    };
    difference(&got, expected, if case.rounds_differently { near } else { exact }, "plain Rust")?;
    difference(&got, first.get_or_insert_with(|| got.clone()), exact, "the first run")
}

/// Fails with a description of the first element on which `got` and `other` disagree. `whose` names `other`.
fn difference(
    got: &Output,
    other: &Output,
    agree: fn(u128, u128) -> bool,
    whose: &str,
) -> Result<(), String> {
    for (name, got, other) in [("out", &got.out, &other.out), ("cells", &got.cells, &other.cells)] {
        if got.len() != other.len() {
            return Err(format!("`{name}` has {} elements, and in {whose} {}", got.len(), other.len()));
        }
        let mut wrong = (0..got.len()).filter(|&i| !agree(got[i], other[i]));
        if let Some(i) = wrong.next() {
            let (more, len) = (wrong.count(), got.len());
            return Err(format!(
                "{name}[{i}] is {:#x}, and in {whose} {:#x}; {more} more of its {len} elements differ",
                got[i], other[i]
            ));
        }
    }
    Ok(())
}
