//! The steps that test `examples/crates/gpt2`.

use std::process::Command;

use anyhow::Result;

use crate::interop;
use crate::workspace::{Artifacts, Step, Way, Workspace, run};

pub const TEST: &[Step] = &[Step {
    name: "gpt2",
    about: "Clippy on GPT-2's crate and its tests",
    run: |workspace| {
        let mut cargo = interop::cargo_in(workspace, "gpt2")?;
        run(cargo
            .args(["clippy", "--all-targets", "--target-dir"])
            .arg(&workspace.target)
            .args(["--", "-Dwarnings"]))
    },
}];

pub const FULL: &[Step] = &[
    Step { name: "gpt2-tiny", about: "GPT-2's layers and command, on a tiny made-up model", run: tiny },
    Step {
        name: "gpt2",
        about: "distilgpt2's text, logits and sectors, on nvcc's PTX with the sanitizer",
        run: distilgpt2,
    },
];

/// Runs the crate's tests on a tiny synthetic model.
fn tiny(workspace: &Workspace) -> Result<()> {
    let mut cargo = interop::cargo_in(workspace, "gpt2")?;
    // The crate's dependencies enable more features of `syn`, so the simulator has to be rebuilt. Optimising
    // it would take longer than running the tiny model unoptimised.
    cargo.args([
        "--config=profile.dev.package.pitchstone-simulator.opt-level=0",
        "--config=profile.dev.debug=0",
    ]);
    let tests = build_tests(workspace, cargo, "dev")?;
    run(&mut workspace.command_in(Way::IR, tests.find("test", "gpt2")?)?)?;
    run(workspace.command_in(Way::DRIVER, tests.find("test", "gpt2")?)?.args(["the_forward_pass", "speed"]))
}

/// Runs the crate's ignored tests, which use the real distilgpt2 model.
fn distilgpt2(workspace: &Workspace) -> Result<()> {
    let tests = build_tests(workspace, interop::cargo_in(workspace, "gpt2")?, "release")?;
    run(workspace.command_in(Way::PTX, tests.find("test", "gpt2")?)?.args(["--ignored", "--nocapture"]))
}

fn build_tests(workspace: &Workspace, mut cargo: Command, profile: &str) -> Result<Artifacts> {
    Artifacts::build(
        cargo.args(["test", "--no-run", "--profile", profile, "--target-dir"]).arg(&workspace.target),
    )
}
