//! Runs CUB on the simulator. `docs/simulator.md` describes the commands.

mod check;

use anyhow::{Context, Result, bail};
use check::Algorithm;
use pitchstone_cudart_stand_in::{Build, Cub, Queued};

const USAGE: &str = "\
Usage: cub COMMAND

Commands:
  check               Compare results with plain Rust, and counters with the expected figures.
  link                Build and load some of the benchmark's baselines with NVIDIA's runtime, as a GPU host does.
  speed [ALGORITHM]   Measure the simulator's own speed.

Algorithms: reduce, scan, sort, filter, histogram, transform.";

fn algorithm(name: &str) -> Result<Algorithm> {
    let found = Algorithm::ALL.into_iter().find(|algorithm| algorithm.name() == name);
    found.with_context(|| format!("there is no algorithm `{name}`\n\n{USAGE}"))
}

fn main() -> Result<()> {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["check"] => check::results_and_counters(&Cub::default()),
        ["link"] => {
            let build = Build { compute_capability: (9, 0), real_runtime: true };
            let baselines = Queued::new(build);
            ["float4_saxpy", "reduce", "segmented_sort"]
                .into_iter()
                .try_for_each(|baseline| baselines.load(baseline).map(drop))
        }
        ["speed"] => check::speed(&Cub::default(), &Algorithm::ALL),
        ["speed", name] => algorithm(name).and_then(|one| check::speed(&Cub::default(), &[one])),
        _ => bail!("{USAGE}"),
    }
}
