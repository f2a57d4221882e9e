//! `cargo xtask bench`: the GPU kit's benchmark, on this machine.

use anyhow::Result;

use crate::workspace::{self, Workspace};

/// Unlike the tests, it keeps the developer's choice of device and memory.
pub fn run(options: &[&str]) -> Result<()> {
    let workspace = Workspace::with_toolkit()?;
    let mut cargo = workspace.cargo();
    cargo.envs(std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("PITCHSTONE_")));
    cargo.args(["bench", "--bench", "kit", "--", "--json"]).arg(workspace.target.join("bench.json"));
    workspace::run(cargo.args(options))
}
