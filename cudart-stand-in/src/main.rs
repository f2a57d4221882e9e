//! Runs CUB on the simulator. `docs/simulator.md` describes the commands.

mod check;

use std::fs;

use anyhow::{Context, Result, bail};
use pitchstone_cudart_stand_in::{Algorithm, Cub, Launch};
use pitchstone_simulator::{Counters, LaunchOptions};
use serde_json::{Value, json};

const USAGE: &str = "\
Usage: cub COMMAND

Commands:
  check                         Compare results with plain Rust, and counters with the baseline.
  speed [ALGORITHM]             Measure the simulator's own speed.
  run ALGORITHM INPUT OUTPUT    Run on a file of little-endian elements, and print the counters as JSON.

Algorithms: reduce, scan, sort, select, histogram, transform.";

fn counters(counters: Counters) -> Value {
    counters.named().into_iter().collect()
}

fn algorithm(name: &str) -> Result<Algorithm> {
    let found = Algorithm::ALL.into_iter().find(|algorithm| algorithm.name() == name);
    found.with_context(|| format!("there is no algorithm `{name}`\n\n{USAGE}"))
}

fn run(name: &str, input: &str, output: &str) -> Result<()> {
    let algorithm = algorithm(name)?;
    let input = fs::read(input).with_context(|| format!("cannot read {input}"))?;
    let options = LaunchOptions { count: true, sanitize: false, ..LaunchOptions::default() };
    let run = Cub::load()?.run(algorithm, &input, 0, &options)?;
    fs::write(output, &run.output).with_context(|| format!("cannot write {output}"))?;
    let launch = |launch: &Launch| {
        json!({
            "kernel": launch.kernel,
            "blocks": launch.grid.blocks,
            "threads": launch.grid.threads,
            "registers": launch.registers,
            "counters": counters(launch.counters),
        })
    };
    let report = json!({
        "algorithm": name,
        "elements": input.len() / algorithm.input_bytes(),
        "memsets": run.memsets,
        "launches": run.launches.iter().map(launch).collect::<Value>(),
        "counters": counters(run.total()),
    });
    println!("{report:#}");
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["check"] => check::results_and_counters(&Cub::load()?),
        ["speed"] => check::speed(&Cub::load()?, &Algorithm::ALL),
        ["speed", name] => algorithm(name).and_then(|one| check::speed(&Cub::load()?, &[one])),
        ["run", algorithm, input, output] => run(algorithm, input, output),
        _ => bail!("{USAGE}"),
    }
}
