//! The steps that run the fuzzer of the `#[kernel]` macro, which is in `tests/rewriting`.

use anyhow::Result;

use crate::workspace::{Step, Workspace, run};

pub const TEST: &[Step] = &[Step {
    name: "rewriting",
    about: "100 random functions, built plain and under `#[kernel]`",
    run: |workspace| fuzz(workspace, "0..100"),
}];

pub const FULL: &[Step] = &[Step {
    name: "rewriting",
    about: "20,000 random functions, built plain and under `#[kernel]`",
    run: |workspace| fuzz(workspace, "0..20000"),
}];

/// Runs the fuzzer on the seeds in `PITCHSTONE_FUZZ`, or on the range `usual` if that is not set.
fn fuzz(workspace: &Workspace, usual: &str) -> Result<()> {
    let seeds = std::env::var("PITCHSTONE_FUZZ").unwrap_or_else(|_| usual.to_owned());
    let mut cargo = workspace.cargo();
    cargo.args(["run", "--quiet", "--package=pitchstone-rewriting-fuzzer", "--", &seeds]);
    run(cargo.arg(workspace.tests()?.library("pitchstone")?).arg(workspace.target.join("rewriting")))
}
