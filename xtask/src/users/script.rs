//! `pitchstone run` with the real library. The command's own tests give it an empty one, which builds at once.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{RENAMED, crates, fresh_folder, read, write};
use crate::workspace::{Artifacts, Way, Workspace, output, run};

/// The workspace's debug information, and no optimising, which would take far longer than these scripts run.
const QUICK: &str = r#"
[profile.dev.package]
"*".debug = "line-tables-only"
pitchstone-simulator.opt-level = 0
"#;

/// Runs scripts with the workspace's build of the command, and reuses the dependencies that the workspace has built.
pub fn built(workspace: &Workspace) -> Result<()> {
    let command = fresh_folder(workspace, "my tools")?.join("pitchstone");
    let built =
        Artifacts::build(workspace.cargo().args(["test", "--workspace", "--test=command", "--no-run"]))?;
    fs::copy(built.find("bin", "pitchstone")?, &command)?;
    let scripts = fresh_folder(workspace, "my scripts")?;
    write(&scripts.join(".cargo/config.toml"), QUICK)?;
    run_scripts(workspace, &command, &scripts, &workspace.target.join("users/cache"), Some(&workspace.target))
}

/// Installs the command from a git URL as a user would, deletes that repository, and runs scripts with an empty cache.
pub fn installed(workspace: &Workspace) -> Result<()> {
    let (url, home) = (crates::repository(workspace)?, tempfile::TempDir::with_prefix("a user ")?);
    let mut cargo = workspace.cargo();
    cargo
        .args(["install", "--debug", "--locked", "--git", &url, "pitchstone-cli", "--root"])
        .arg(home.path());
    run(cargo.arg("--target-dir").arg(workspace.target.join("users/target")))?;
    fresh_folder(workspace, "repository")?;
    let at = |name| home.path().join(name);
    run_scripts(workspace, &at("bin/pitchstone"), &at("my scripts"), &at("cache"), None)
}

fn run_scripts(
    workspace: &Workspace,
    command: &Path,
    folder: &Path,
    cache: &Path,
    target: Option<&Path>,
) -> Result<()> {
    let script = |name: &str, text: &str, arguments: &[&str]| {
        write(&folder.join(name), text)?;
        let mut command = workspace.command_in(Way::PTX, command)?;
        command
            .current_dir(std::env::temp_dir())
            .env("PITCHSTONE_CACHE", cache)
            .env_remove("CARGO_TARGET_DIR");
        command.envs(target.map(|target| ("CARGO_TARGET_DIR", target)));
        output(command.arg("run").arg(folder.join(name)).args(arguments))
    };

    let printed = script("saxpy.rs", &read(&workspace.root.join("examples/saxpy.rs"))?, &[])?;
    let cuda_c =
        printed.lines().find_map(|line| line.strip_prefix("CUDA C:")).context("saxpy named no file")?;
    let cuda_c = read(Path::new(cuda_c.trim()))?;
    ensure!(cuda_c.contains("my scripts/saxpy.rs:"), "the CUDA C does not cite the script:\n{cuda_c}");

    script("renamed.rs", &format!("---\n[dependencies]\ngpu.package = \"pitchstone\"\n---\n{RENAMED}"), &[])?;

    let manual = read(&workspace.root.join("docs/command.md"))?;
    let example = manual.split_once("```rust\n").and_then(|(_, rest)| rest.split_once("```"));
    let example = example.context("docs/command.md has no script")?.0;
    let printed =
        script("from Notepad.rs", &format!("\u{feff}{}", example.replace('\n', "\r\n")), &["3", "4"])?;
    ensure!(printed == "5\n", "the manual's script printed {printed:?}");
    Ok(())
}
