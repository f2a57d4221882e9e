//! A fuzzer for what `#[kernel]` does to Rust's syntax. `cargo xtask test rewriting` runs it.
//!
//! A seed gives the source of one function. rustc builds a batch of them plain and under `#[kernel]`, and the batch
//! compares the two on 32 inputs. A kernel may be refused, but it may not give another result or miss a panic.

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

/// The most functions that rustc builds at a time. More would share its fixed costs, but be built again more often.
const BATCH: usize = 100;

/// How many seeds are sorted into batches at a time.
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

/// One refusal makes rustc build its whole batch again, so the functions that risk one are kept together.
fn batches(seeds: Range<u64>, workers: usize) -> impl Iterator<Item = Vec<Function>> {
    seeds.clone().step_by(STRETCH).flat_map(move |start| {
        let functions = (start..seeds.end).take(STRETCH).map(generate::function);
        let (risky, safe): (Vec<_>, Vec<_>) = functions.partition(|function| function.is_risky);
        // Even a short run has a batch for each core.
        let size = safe.len().div_ceil(safe.len().div_ceil(BATCH).max(workers)).max(1);
        safe.chunks(size).chain(risky.chunks(2 * BATCH)).map(<[_]>::to_vec).collect::<Vec<_>>()
    })
}

/// Says whether the run passed. The files `report.txt` and `functions.txt` in `folder` are current after each batch.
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
