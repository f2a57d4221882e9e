//! Developers' commands. `docs/development.md` describes them.

mod algorithms;
mod api;
mod bench;
mod debugging;
mod full;
mod gpt2;
mod interop;
mod kit;
mod neighbours;
mod outside;
mod ranks;
mod release;
mod rewriting;
mod tensor;
mod test;
mod timing;
mod users;
mod workspace;

use std::process::ExitCode;

use workspace::Workspace;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

Commands:
  test [STEP...]      Run every test, each way that needs no GPU. Installs the CUDA compilers if there are none.
  full [STEP...]      Do the long runs that CI leaves out.
  bench [OPTION...]   Run our algorithms beside CUB, and everyday kernels beside plain CUDA C:
                      timed on a GPU, counted on the simulator.
  records FOLDER      Check the tensor cores' rounding against results that were recorded on GPUs.
  api                 Write the public API to public-api.txt.
  release COMMIT      Record in tests/released what COMMIT promises to users.
  gpu-kit             Fill gpu-kit/ with what a GPU host needs to test and benchmark without Rust.
  setup               Only install the CUDA compilers.

With no STEP, all run. An unknown one lists them.";

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        ["test", ref steps @ ..] => workspace::run_steps(
            &[
                test::STEPS,
                algorithms::TEST,
                rewriting::TEST,
                debugging::TEST,
                interop::TEST,
                gpt2::TEST,
                release::TEST,
                users::TEST,
            ]
            .concat(),
            steps,
        ),
        ["full", ref steps @ ..] => workspace::run_steps(
            &[
                full::STEPS,
                algorithms::FULL,
                rewriting::FULL,
                debugging::FULL,
                interop::FULL,
                neighbours::FULL,
                ranks::FULL,
                gpt2::FULL,
                tensor::FULL,
                users::FULL,
            ]
            .concat(),
            steps,
        ),
        ["bench", ref options @ ..] => bench::run(options),
        ["records", folder] => tensor::records(folder),
        ["api"] => release::write_api(),
        ["release", commit] => release::record(commit),
        ["gpu-kit"] => kit::build(),
        ["setup"] => Workspace::with_toolkit().map(drop),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
