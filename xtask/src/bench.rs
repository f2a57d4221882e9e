//! `cargo xtask bench`: runs the GPU kit's benchmark locally.

use anyhow::Result;

use crate::workspace::{self, Workspace};

/// Builds and runs the benchmark with `options`. Unlike the test steps, it passes on the caller's
/// `PITCHSTONE_*` variables, so the developer chooses the device and the kind of memory.
pub fn run(options: &[&str]) -> Result<()> {
    let workspace = Workspace::with_toolkit()?;
    let mut cargo = workspace.cargo();
    cargo.envs(std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PITCHSTONE_")));
    cargo.args(["bench", "--bench", "kit", "--", "--json"]).arg(workspace.target.join("bench.json"));
    workspace::run(cargo.args(options))
}
