//! Runs one family's seeds on all cores and reports the outcome. Seeds are grouped into batches, so that one
//! run of nvcc compiles many kernels.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{env, thread};

use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, Compiler, Environment, nvcc_for_test};

use crate::case::Case;
use crate::dice::Dice;
use crate::{FAMILIES, compare};

/// The default range of seeds, and how many of those seeds also run on PTX.
const USUAL: (Range<u64>, u64) = (0..440, 22);

/// How many seeds share one run of nvcc. Each seed has two kernels: with and without the optional passes.
const BATCH: usize = 16;

/// The fewest launches for which [`Family::panics`] is checked. With fewer, the percentage is mostly noise.
const ENOUGH_LAUNCHES: usize = 90;

/// A generator of one kind of random kernel.
pub struct Family {
    pub name: &'static str,
    /// The family's weight: out of every (sum of all shares) consecutive seeds, it gets this many.
    pub share: usize,
    /// The range in which the percentage of panicking launches must lie, so that both outcomes are well
    /// tested.
    pub panics: Range<usize>,
    pub case: fn(&mut Dice) -> Case,
}

#[derive(Default)]
struct Tally {
    launches: usize,
    panics: usize,
    failures: Vec<u64>,
}

fn family_named(name: &str) -> &'static Family {
    FAMILIES.iter().find(|family| family.name == name).expect("the family is in the table")
}

fn family_of(seed: u64) -> &'static Family {
    let round = || FAMILIES.iter().flat_map(|family| std::iter::repeat_n(family, family.share));
    round().nth(seed as usize % round().count()).expect("the index is below the count")
}

/// Returns the seeds to run, and the first seed that runs only on the IR and not on PTX.
fn seeds() -> (Range<u64>, u64) {
    let (seeds, on_ptx) = env::var("PITCHSTONE_FUZZ").map_or(USUAL, |range| {
        let parsed = range
            .split_once("..")
            .and_then(|(first, end)| Some(first.trim().parse().ok()?..end.trim().parse().ok()?));
        (parsed.expect("PITCHSTONE_FUZZ is a range of seeds, such as 0..5000"), 1000)
    });
    let on_ptx = env::var("PITCHSTONE_FUZZ_PTX")
        .map_or(on_ptx, |count| count.trim().parse().expect("PITCHSTONE_FUZZ_PTX is a number of kernels"));
    (seeds.clone(), seeds.start.saturating_add(on_ptx))
}

/// Returns nvcc, if tests may use it. `ptxas` is told not to optimise, since only the PTX is run.
fn nvcc() -> Option<Compiler> {
    nvcc_for_test()?;
    let quick = Environment::current().with("NVCC_APPEND_FLAGS", "-Xptxas=-O0");
    Some(Compiler::find(&quick.with("PITCHSTONE_COMPILER", "nvcc"), None).unwrap())
}

/// Runs the seeds that belong to the family `name`, and panics if any of them fails.
pub fn run_family(name: &str) {
    let (family, (seeds, end_of_ptx), start) = (family_named(name), seeds(), Instant::now());
    let (on_ptx, on_ir): (Vec<u64>, Vec<u64>) =
        seeds.filter(|&seed| family_of(seed).name == name).partition(|&seed| seed < end_of_ptx);
    let nvcc = if on_ptx.is_empty() { None } else { nvcc() };
    let batches = on_ptx.chunks(BATCH).map(|seeds| (seeds, nvcc.as_ref()));
    let batches = Mutex::new(batches.chain(on_ir.chunks(BATCH).map(|seeds| (seeds, None))));
    let (next, tally) = (|| batches.lock().unwrap().next(), Mutex::default());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((seeds, nvcc)) = next() {
                    run_batch(family, seeds, nvcc, &tally);
                }
            });
        }
    });

    let Tally { launches, panics, mut failures } = tally.into_inner().unwrap();
    let percent = 100 * panics / launches.max(1);
    println!(
        "{name}: {} kernels, {} of them on PTX, in {:.1?}; {percent}% of {launches} launches panic, as in Rust",
        on_ptx.len() + on_ir.len(),
        nvcc.map_or(0, |_| on_ptx.len()),
        start.elapsed(),
    );
    failures.sort_unstable();
    assert_eq!(failures, [], "the kernels of these seeds disagree with plain Rust");
    assert!(
        launches < ENOUGH_LAUNCHES || family.panics.contains(&percent),
        "{percent}% of the launches panic, and to test both outcomes that must be in {:?}",
        family.panics
    );
}

/// Runs `work`, and turns a panic in the compiler or the simulator into an error, so that only one seed
/// fails.
fn contained<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("Pitchstone panicked".to_owned()))
}

/// Captures and lowers the case's kernel twice: first with the optional passes, then without.
fn lower(case: &Case, seed: u64) -> Result<Vec<Arc<Program>>, String> {
    let lower = |(passes, optional)| {
        let program = (case.lower)(format!("fuzz{seed}_{passes}"), optional);
        let program = program.map_err(|error| format!("capture with {passes} passes: {error}"))?;
        // If nvcc knows the size of a shared array, it may speculate a conditional read of it, and the
        // sanitizer then reports a race.
        match program.source.lines().find(|line| line.contains("__shared__") && !line.contains("extern")) {
            Some(line) => Err(format!("shared memory must be dynamic: {line}")),
            None => Ok(Arc::new(program)),
        }
    };
    [("all", true), ("required", false)].into_iter().map(lower).collect()
}

/// Generates, compiles and checks the cases of `seeds`, and adds the outcomes to `tally`.
fn run_batch(family: &Family, seeds: &[u64], nvcc: Option<&Compiler>, tally: &Mutex<Tally>) {
    let fail = |seed: u64, case: &Case, problem: &str| {
        let repeat = format!("PITCHSTONE_FUZZ={seed}..{}", seed + 1);
        eprintln!(
            "\nseed {seed} of the family `{}` fails; {repeat} repeats it\n{case}\n{problem}",
            family.name
        );
        tally.lock().unwrap().failures.push(seed);
    };
    let mut lowered = Vec::new();
    for &seed in seeds {
        let mut dice = Dice::new(seed);
        // A program may have no usable launch, for example if its threads always race. Generate another then.
        let case = std::iter::repeat_with(|| (family.case)(&mut dice)).find(|case| !case.trials.is_empty());
        let case = case.expect("the search has no end");
        match contained(|| lower(&case, seed)) {
            Ok(programs) => lowered.push((seed, case, programs)),
            Err(problem) => fail(seed, &case, &problem),
        }
    }

    let compile = |programs: &mut dyn Iterator<Item = &Arc<Program>>| {
        let apart = |it: &Arc<Program>| format!("namespace of_{} {{\n{}}}\n", it.kernel.name, it.source);
        nvcc.map(|nvcc| nvcc.compile("fuzz", &programs.map(apart).collect::<String>(), Arch::SM_90))
            .transpose()
            .map_err(|error| error.to_string())
    };
    let together = compile(&mut lowered.iter().flat_map(|(_, _, programs)| programs));
    for (seed, case, programs) in &lowered {
        if env::var_os("PITCHSTONE_FUZZ_SHOW").is_some() {
            let launches: String = case.trials.iter().map(|trial| format!("{trial}\n")).collect();
            println!("seed {seed}\n{case}\n{launches}{}", programs[0].source);
        }
        let outcome = contained(|| match &together {
            Ok(compiled) => compare::check(*seed, case, programs, compiled.as_ref()),
            // nvcc rejected the batch. Compile each kernel alone to find out which one is at fault.
            Err(_) => compare::check(*seed, case, programs, compile(&mut programs.iter())?.as_ref()),
        });
        if let Err(problem) = outcome {
            fail(*seed, case, &problem);
        }
        let mut tally = tally.lock().unwrap();
        tally.launches += case.trials.len();
        tally.panics += case.trials.iter().filter(|trial| trial.expected.is_none()).count();
    }
}
