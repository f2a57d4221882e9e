//! The `pitchstone` command. `docs/command.md` describes it.

mod builds;
mod cache;
mod doctor;
mod run;
mod setup;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use pitchstone_codegen::toolchain::Environment;

/// CUDA kernels written inline in stable Rust
#[derive(Parser)]
#[command(name = "pitchstone", version)]
#[command(
    after_help = "Exit status: 0 for success, 1 for a failure or a problem found, 2 for bad arguments. \
                        `run` gives the script's own."
)]
enum Command {
    /// Build and run a program that is one Rust file
    ///
    /// The script can use `pitchstone` without declaring it. Other dependencies go between two lines of `---`
    /// at its top, written as in Cargo.toml. All scripts share one build cache, so only the first is slow.
    Run(run::Options),
    /// Check the devices, the compilers, the settings and the cache, and say what to do about each problem
    Doctor,
    /// Install NVIDIA's compilers into your cache folder
    ///
    /// They come from CUDA 13, or from CUDA 12 if your driver or GPU needs that. pip downloads them, with its
    /// own configuration. They take up to 500 MB, and need neither root nor a GPU.
    Setup {
        /// Install them even if this machine has other compilers
        #[arg(long)]
        force: bool,
        /// Install NCCL instead, which collectives between GPUs need. It takes 300 MB
        #[arg(long)]
        nccl: bool,
    },
    /// Show what the cache holds, or clear it
    Cache {
        #[command(subcommand)]
        action: Option<cache::Action>,
    },
}

fn main() -> ExitCode {
    let (environment, out) = (&Environment::current(), &mut io::stdout());
    let outcome = match Command::parse() {
        Command::Run(options) => run::run(environment, &options),
        Command::Doctor => doctor::run(environment, out),
        Command::Setup { force, nccl } => {
            setup::run(environment, force, nccl, out).map(|()| ExitCode::SUCCESS)
        }
        Command::Cache { action } => cache::run(environment, action, out).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        // A broken pipe, as under `| head`, needs no message.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            log(&format!("error: {error:#}"));
        }
        ExitCode::FAILURE
    })
}

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic if the pipe is closed.
fn log(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Returns the message "could not ACTION PATH" lazily, for `with_context`.
fn cannot<'a>(action: &'a str, path: &'a std::path::Path) -> impl FnOnce() -> String + 'a {
    move || format!("could not {action} {}", path.display())
}
