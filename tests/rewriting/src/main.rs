//! A fuzzer for what `#[kernel]` does to Rust's syntax. `cargo xtask test rewriting` runs it.
//!
//! A seed gives the source of one function. rustc builds a batch of them plain and under `#[kernel]`, and the batch
//! compares the two on 32 inputs. A kernel may be refused, but it may not give another result or miss a panic.

mod batch;
mod dice;
mod generate;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{env, io, thread};

use batch::Verdict;

const USAGE: &str = "\
Usage: pitchstone-rewriting-fuzzer START..END [LIBRARY FOLDER]

Builds the functions of these seeds in FOLDER, against the rlib of pitchstone at LIBRARY. Without those it prints them.";

/// How many functions rustc builds at a time.
const BATCH: u64 = 50;

/// The run fails if more than this percentage is no valid Rust, or is refused, since it would then show too little.
const MOST_INVALID: usize = 5;
const MOST_REFUSED: usize = 8;

fn main() -> io::Result<ExitCode> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let seeds = arguments.first().and_then(|seeds| {
        let (start, end) = seeds.split_once("..")?;
        Some(start.parse::<u64>().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
    });
    let (seeds, library, folder) = match (seeds, &arguments[..]) {
        (Some(seeds), [_, library, folder]) => (seeds, PathBuf::from(library), PathBuf::from(folder)),
        (Some(seeds), [_]) => {
            seeds.for_each(|seed| println!("{}", generate::function(seed)));
            return Ok(ExitCode::SUCCESS);
        }
        _ => {
            eprintln!("{USAGE}");
            return Ok(ExitCode::from(2));
        }
    };

    let starts = Mutex::new(seeds.clone().step_by(BATCH as usize));
    let work = |worker: usize| -> io::Result<Vec<(u64, Verdict)>> {
        let mut verdicts = Vec::new();
        while let Some(start) = { starts.lock().expect("no worker panics").next() } {
            let batch = start..seeds.end.min(start + BATCH);
            let found = batch::run(batch.clone(), &library, &folder.join(worker.to_string()))?;
            eprintln!(
                "{batch:?}: {} the same",
                found.iter().filter(|(_, verdict)| *verdict == Verdict::Same).count()
            );
            for (seed, verdict) in &found {
                if let Verdict::Different(details) = verdict {
                    println!("seed {seed}: {details}\n{}\n", generate::function(*seed));
                }
            }
            verdicts.extend(found);
        }
        Ok(verdicts)
    };
    let verdicts = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism()?.get()).map(|n| scope.spawn(move || work(n))).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().expect("no worker panics"))
            .collect::<io::Result<Vec<_>>>()
    })?;
    Ok(if report(&verdicts.concat()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints how many functions had each verdict, and says whether the run passed.
fn report(verdicts: &[(u64, Verdict)]) -> bool {
    let mut reasons = BTreeMap::<String, Vec<u64>>::new();
    let [mut same, mut different, mut refused, mut invalid] = [0; 4];
    for (seed, verdict) in verdicts {
        let (count, reason) = match verdict {
            Verdict::Same => (&mut same, None),
            Verdict::Different(_) => (&mut different, None),
            Verdict::Refused(why) => (&mut refused, Some(format!("refused {why}"))),
            Verdict::Invalid(why) => (&mut invalid, Some(format!("not valid Rust: {why}"))),
        };
        *count += 1;
        reason.into_iter().for_each(|reason| reasons.entry(reason).or_default().push(*seed));
    }
    for (reason, seeds) in &mut reasons {
        seeds.sort_unstable();
        println!("{:6}  {reason}; seeds {:?}", seeds.len(), &seeds[..seeds.len().min(4)]);
    }
    println!("{same} the same, {different} different, {refused} refused, {invalid} not valid Rust");
    different == 0
        && 100 * invalid <= MOST_INVALID * verdicts.len()
        && 100 * refused <= MOST_REFUSED * verdicts.len()
}
