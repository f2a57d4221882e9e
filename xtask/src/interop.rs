//! The steps that test interoperation with other CUDA crates, and ahead-of-time builds. They build crates in
//! `examples/crates`, and run them on the stand-in driver: a fake `libcuda` that is backed by the simulator.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{Artifacts, Step, Way, Workspace, run, with_clippy};

pub const TEST: &[Step] = &[
    Step {
        name: "cudarc",
        about: "a crate with cudarc's `cuda-12080` and `dynamic-linking`, on the stand-in driver",
        run: |workspace| cudarc(workspace, &["--features=cudarc/dynamic-linking"]),
    },
    Step { name: "cust", about: "a crate with cust, on the stand-in driver", run: cust },
    Step {
        name: "bundle",
        about: "a bundle from a build script, run with no compiler to be found",
        run: |workspace| bundle(workspace, "dev"),
    },
];

pub const FULL: &[Step] = &[
    Step {
        name: "cudarc",
        about: "the crate with cudarc's `cuda-12080`, loading the driver at run time",
        run: |workspace| cudarc(workspace, &[]),
    },
    Step {
        name: "bundle",
        about: "the same bundle in a release build, whose build script is not optimised",
        run: |workspace| bundle(workspace, "release"),
    },
];

/// Creates a fake CUDA installation and returns its path. Its `lib64` holds the stand-in driver as
/// `libcuda.so.1`, with the usual `libcuda.so` link.
pub fn installation(workspace: &Workspace) -> Result<PathBuf> {
    let root = workspace.target.join("stand-in-cuda");
    fs::create_dir_all(root.join("lib64"))?;
    fs::copy(workspace.stand_in()?, root.join("lib64/libcuda.so.1"))?;
    run(workspace.command("ln").args(["-sf", "libcuda.so.1"]).arg(root.join("lib64/libcuda.so")))?;
    Ok(root)
}

/// Returns a Cargo command that runs in the folder of the example crate `name`, so that the features of the
/// other example crates are not unified with its own.
pub fn cargo_in(workspace: &Workspace, name: &str) -> Result<Command> {
    let crates = workspace.root.join("examples/crates");
    // Use the workspace's lock file, so that dependencies which it has already built are reused.
    fs::copy(workspace.root.join("Cargo.lock"), crates.join("Cargo.lock"))?;
    let mut cargo = workspace.cargo();
    cargo.current_dir(crates.join(name));
    Ok(cargo)
}

fn build(workspace: &Workspace, name: &str, options: &[&str]) -> Result<PathBuf> {
    let mut cargo = cargo_in(workspace, name)?;
    with_clippy(&mut cargo).arg("build").args(options).arg("--target-dir").arg(&workspace.target);
    cargo.env("CUDA_LIBRARY_PATH", installation(workspace)?);
    if options.iter().any(|option| option.ends_with("dynamic-linking")) {
        // A change to this variable rebuilds cudarc, so set it only for the build that needs it.
        cargo.env("CUDA_ROOT", installation(workspace)?);
    }
    Ok(Artifacts::build(&mut cargo)?.find("bin", &format!("with-{name}"))?.to_owned())
}

/// Runs `program`, in which another CUDA crate loads `libcuda` by name and finds the stand-in driver.
/// `machine` is the value of `PITCHSTONE_STAND_IN`, which selects the CUDA version and features that the
/// stand-in imitates.
fn run_beside(workspace: &Workspace, program: &Path, machine: &str) -> Result<()> {
    let mut command = workspace.command_in(Way::PTX, program)?;
    command.env("LD_LIBRARY_PATH", installation(workspace)?.join("lib64"));
    run(command.env("PITCHSTONE_STAND_IN", machine))
}

fn cudarc(workspace: &Workspace, options: &[&str]) -> Result<()> {
    let program = build(workspace, "cudarc-12080", options)?;
    ["cuda-13", "cuda-12.4", "no-pools"]
        .into_iter()
        .try_for_each(|machine| run_beside(workspace, &program, machine))
}

fn cust(workspace: &Workspace) -> Result<()> {
    run_beside(workspace, &build(workspace, "cust", &[])?, "cuda-13")
}

/// Builds the crate that embeds a bundle, and checks that it runs in an empty environment without compiling.
fn bundle(workspace: &Workspace, profile: &str) -> Result<()> {
    let (program, home) = (build(workspace, "bundle", &["--profile", profile])?, tempfile::tempdir()?);
    let mut command = workspace.command(program);
    command.env_clear().current_dir(&home).env("HOME", home.path());
    run(command.env("PITCHSTONE_DEVICE", "cuda:0").env("PITCHSTONE_DRIVER", workspace.stand_in()?))?;
    // The system may have a compiler anyway. If the program had used it, there would be a JIT cache here.
    ensure!(fs::read_dir(&home)?.next().is_none(), "a program with a bundle wrote to its home folder");
    Ok(())
}
