//! The GPU kit's benchmark: our kernels beside hand-written CUDA C and a plain copy, in one run.
//!
//! `cargo bench --bench kit -- [--log2 N] [--json FILE]`. On a simulator it checks results, and times nothing.

mod report;
mod saxpy;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use pitchstone::prelude::*;

const USAGE: &str = "usage: bench [--log2 N] [--json FILE], where N is from 2 to 32";

#[derive(Default)]
struct Options {
    log2: Option<u32>,
    json: Option<PathBuf>,
}

fn options() -> Option<Options> {
    let (mut options, mut args) = (Options::default(), std::env::args_os().skip(1));
    while let Some(flag) = args.next() {
        match flag.to_str()? {
            "--log2" => {
                options.log2 = Some(args.next()?.to_str()?.parse().ok().filter(|n| (2..=32).contains(n))?)
            }
            "--json" => options.json = Some(args.next()?.into()),
            // Cargo passes this.
            "--bench" => {}
            _ => return None,
        }
    }
    Some(options)
}

fn run(options: Options) -> Result<(), Box<dyn Error>> {
    let cuda = Cuda::new()?;
    let is_gpu = !cuda.properties().name.to_lowercase().contains("simulator");
    let len = 1 << options.log2.unwrap_or(if is_gpu { 28 } else { 16 });
    let report = report::Report {
        device: cuda.properties().name.clone(),
        compiler: cuda.compiler()?,
        memory: cuda.pool().kind(),
        len,
        rows: saxpy::run(&cuda, len, is_gpu)?,
    };
    print!("{report}");
    if let Some(path) = options.json {
        std::fs::write(&path, report.json())
            .map_err(|why| format!("cannot write {}: {why}", path.display()))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let Some(options) = options() else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    match run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
