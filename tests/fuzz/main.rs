//! Random kernels, against plain Rust: on the IR and on nvcc's PTX, with the optional passes on and off.
//!
//! `PITCHSTONE_FUZZ=first..end` chooses the seeds, one for each kernel. A failure prints its seed and its kernel.

mod device;
mod generate;
mod host;
mod scalar;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::{env, panic};

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};
use pitchstone_codegen::Program;
use pitchstone_codegen::toolchain::{Arch, Compiled, nvcc_for_test};

use generate::{Case, Launch};

/// How many kernels share one call of nvcc. Each is there twice.
const BATCH: usize = 25;

type Fuzzed = Kernel<fn(Pull<u32>, u32, Mutable<u32>) -> Push<u32>>;

thread_local! {
    /// Whether a panic of this thread is the reference's answer, and not worth printing.
    static QUIET: Cell<bool> = const { Cell::new(false) };
}

/// The usual seeds include 51, where nvcc would read shared memory past a guard if it knew its size.
fn seeds() -> Range<u64> {
    let Ok(range) = env::var("PITCHSTONE_FUZZ") else { return 25..75 };
    let parsed = range
        .split_once("..")
        .and_then(|(first, end)| Some(first.trim().parse().ok()?..end.trim().parse().ok()?));
    parsed.expect("PITCHSTONE_FUZZ is a range of seeds, such as 0..5000")
}

fn lower(case: &Case, optional: bool) -> Result<Arc<Program>> {
    let top = case.top;
    let kernel = kernel_fn!(|xs: Pull<u32>, arg: u32, bins: Mutable<u32>| device::top(top, xs, arg, bins));
    let name = format!("fuzz{}_{optional}", case.seed);
    Ok(Arc::new(Capture::new(kernel).name(name).threads(case.threads).optional_passes(optional).program()?))
}

/// The output and the bins, or `None` if the kernel panics.
fn outcome(cuda: &Cuda, kernel: &Fuzzed, launch: &Launch) -> Result<Option<(Vec<u32>, Vec<u32>)>> {
    let padded = cuda.copy_in(&[&vec![0; launch.offset], &launch.xs[..]].concat())?;
    let (xs, mut bins) = (padded.slice(launch.offset..)?, cuda.vector::<u32>(host::BINS)?);
    match kernel
        .with_blocks(launch.blocks)
        .call((&xs, launch.arg, &mut bins))
        .and_then(|out| cuda.sync().map(|()| out))
    {
        Ok(out) => Ok(Some((out.copy_out()?, bins.copy_out()?))),
        // What the simulator catches is of the kind `Panic` too, but is never the right answer.
        Err(error)
            if error.kind() == ErrorKind::InvalidInput || error.to_string().contains("panicked at") =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Gives how many of its launches panic, or what went wrong.
fn check(case: &Case, programs: &[Arc<Program>], compiled: Option<&Compiled>) -> Result<usize, String> {
    let cuda =
        Cuda::builder().simulator().setting("PITCHSTONE_SCHEDULE", case.seed.to_string()).build().unwrap();
    let expected: Vec<_> =
        case.launches.iter().map(|launch| host::top(case.top, &launch.xs, launch.arg)).collect();
    for (program, image) in programs
        .iter()
        .flat_map(|program| [None].into_iter().chain(compiled.map(Some)).map(move |image| (program, image)))
    {
        let way = format!("{} on {}", program.kernel.name, if image.is_some() { "PTX" } else { "the IR" });
        // SAFETY: the image holds this program's source, and the program has this signature.
        let kernel: Fuzzed = unsafe { pitchstone::__private::load_program(&cuda, program.clone(), image) }
            .map_err(|error| format!("{way}: {error}"))?;
        for (launch, expected) in case.launches.iter().zip(&expected) {
            let got = outcome(&cuda, &kernel, launch).map_err(|error| format!("{way}: {error}"))?;
            if got != *expected {
                let [got, expected] = [&got, expected]
                    .map(|outcome| format!("{outcome:?}").chars().take(300).collect::<String>());
                return Err(format!(
                    "{way}, {} elements:\n     got {got}\nexpected {expected}",
                    launch.xs.len()
                ));
            }
        }
    }
    Ok(expected.iter().filter(|outcome| outcome.is_none()).count())
}

#[test]
fn random_kernels_agree_with_plain_rust() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !QUIET.get() {
            report(info)
        }
    }));
    let nvcc = env::var_os("PITCHSTONE_FUZZ_IR_ONLY").map_or_else(nvcc_for_test, |_| None);
    let (seeds, mut failures, mut panicked): (Vec<u64>, _, _) = (seeds().collect(), Vec::new(), 0);
    for batch in seeds.chunks(BATCH) {
        let mut fail = |case: &Case, problem: String| {
            eprintln!("seed {}, {} threads: {problem}\n{:?}\n", case.seed, case.threads, case.top);
            failures.push(case.seed);
        };
        let mut lowered = Vec::new();
        for case in batch.iter().map(|&seed| generate::case(seed)) {
            match panic::catch_unwind(|| {
                [true, false]
                    .into_iter()
                    .map(|optional| lower(&case, optional).map_err(|error| error.to_string()))
                    .collect()
            }) {
                Ok(Ok::<Vec<_>, _>(programs)) => lowered.push((case, programs)),
                Ok(Err(error)) => fail(&case, error),
                Err(_) => fail(&case, "the compiler panicked".to_owned()),
            }
        }
        let programs = lowered.iter().flat_map(|(_, programs)| programs);
        let source: String = programs
            .map(|program| format!("namespace of_{} {{\n{}}}\n", program.kernel.name, program.source))
            .collect();
        let compiled = nvcc.as_ref().map(|nvcc| nvcc.compile("fuzz", &source, Arch::SM_90).unwrap());
        for (case, programs) in &lowered {
            match check(case, programs, compiled.as_ref()) {
                Ok(count) => panicked += count,
                Err(problem) => fail(case, problem),
            }
        }
    }
    let launches = seeds.len() * generate::LAUNCHES;
    println!("{} kernels; {panicked} of their {launches} launches panic, as in Rust", seeds.len());
    assert_eq!(failures, [], "the kernels of these seeds disagree with plain Rust");
    assert!(seeds.len() < BATCH || 3 * panicked < launches, "too few launches have a result to compare");
}
