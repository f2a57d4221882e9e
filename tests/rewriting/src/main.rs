//! The macro's fuzzer: checks that `#[kernel]` preserves the meaning of Rust's syntax. `cargo xtask test
//! rewriting` runs it.
//!
//! The macro rewrites source code, so this fuzzer has to generate source text and run rustc on it. (The
//! fuzzer in `tests/fuzz` tests the compiler's passes instead, and needs no rustc.)
//!
//! # Design
//!
//! 1. `generate` turns each seed into the text of one function `fn(u32, u32) -> u32`. The function is full
//!    of side effects, and returns a checksum of its variables, so a change in evaluation order changes the
//!    result.
//! 2. `batch` writes many functions into one program, each of them twice: as plain Rust, and under
//!    `#[kernel]`. The functions use the types and helpers in `program/library.rs`, which is also compiled
//!    both ways.
//! 3. That program (`program/compare.rs`) runs both versions on 32 inputs, the kernel on the simulator.
//! 4. `tally` counts the verdicts.
//!
//! Pitchstone may refuse a function, at compile time or at capture. If it accepts one, the kernel must return
//! plain Rust's results and panic on the same inputs. A run also fails if too many functions are refused or
//! are not valid Rust, since it would then test too little. The generator marks a function as **risky** if it
//! contains something that kernels often refuse.
//!
//! # Adding a case
//!
//! For a method or an operator, add a template to a table in `generate/numbers.rs` or `generate/enums.rs`;
//! `generate/template.rs` describes the notation. For other syntax, add an arm to the `match` that chooses a
//! statement, an expression or a pattern. Put any type or helper that it needs in `program/library.rs`. If
//! kernels often refuse the new syntax, generate it under `Generator::risk`.

mod batch;
mod dice;
mod generate;
mod rustc;
mod tally;

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{env, thread};

use batch::Batch;
use generate::Function;
use rustc::Rustc;
use tally::{Tally, Verdict};

const USAGE: &str = "\
Usage: pitchstone-rewriting-fuzzer START..END [LIBRARY FOLDER]

Builds the functions of these seeds in FOLDER, against the rlib of pitchstone at LIBRARY. Without those it prints them.";

/// The most functions in a batch (risky batches hold twice as many). A larger batch spreads rustc's start-up
/// cost further, but is more likely to contain an error and need rebuilding.
const BATCH: usize = 100;

/// How many functions are generated and divided into batches at a time.
const STRETCH: usize = 1000;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let seeds = arguments.first().and_then(|seeds| {
        let (start, end) = seeds.split_once("..")?;
        Some(start.parse::<u64>().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
    });
    match (seeds, &arguments[..]) {
        (Some(seeds), [_, library, folder]) => match fuzz(seeds, Path::new(library), Path::new(folder)) {
            Ok(true) => Ok(ExitCode::SUCCESS),
            Ok(false) => Ok(ExitCode::FAILURE),
            Err(error) => {
                eprintln!("{error}");
                Ok(ExitCode::FAILURE)
            }
        },
        (Some(seeds), [_]) => {
            seeds.map(generate::function).try_for_each(|function| {
                writeln!(
                    io::stdout(),
                    "{}{}",
                    function.text,
                    if function.is_risky { " // risky" } else { "" }
                )
            })?;
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    }
}

/// Generates the functions of `seeds`, in batches. One compile error means rebuilding the whole batch, so
/// risky functions get batches of their own.
fn batches(seeds: Range<u64>, workers: usize) -> impl Iterator<Item = Vec<Function>> {
    seeds.clone().step_by(STRETCH).flat_map(move |start| {
        let functions = (start..seeds.end).take(STRETCH).map(generate::function);
        let (risky, safe): (Vec<_>, Vec<_>) = functions.partition(|function| function.is_risky);
        // Make at least one batch for each core, even in a short run.
        let size = safe.len().div_ceil(safe.len().div_ceil(BATCH).max(workers)).max(1);
        safe.chunks(size).chain(risky.chunks(2 * BATCH)).map(<[_]>::to_vec).collect::<Vec<_>>()
    })
}

/// Tests the functions of `seeds`, and returns whether the run passed. After each batch it updates two files
/// in `folder`: `report.txt` with the counts, and `functions.txt` with every function that did not match.
fn fuzz(seeds: Range<u64>, library: &Path, folder: &Path) -> io::Result<bool> {
    let workers = thread::available_parallelism()?.get();
    let (rustc, batches) = (Rustc::new(library, folder)?, Mutex::new(batches(seeds, workers)));
    let results = Mutex::new((Tally::default(), File::create(folder.join("functions.txt"))?));
    let work = |worker: usize| -> io::Result<()> {
        while let Some(functions) = { batches.lock().expect("no worker panics").next() } {
            let outcomes = Batch::judge(&functions, &rustc, &folder.join(worker.to_string()))?;
            let (tally, log) = &mut *results.lock().expect("no worker panics");
            for outcome in outcomes {
                tally.add(&outcome);
                if outcome.verdict == Verdict::Different {
                    println!("{outcome}");
                }
                if !matches!(outcome.verdict, Verdict::Same { .. }) {
                    writeln!(log, "{outcome}")?;
                }
            }
            fs::write(folder.join("report.txt"), tally.to_string())?;
            eprintln!("so far {}", tally.totals());
        }
        Ok(())
    };
    let ended = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|n| scope.spawn(move || work(n))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    });
    let (tally, _) = results.into_inner().expect("no worker panics");
    print!("{tally}");
    ended.map(|()| tally.passes())
}
