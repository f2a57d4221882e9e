//! The steps that do what a new user does: depend on the packages, and install the command.

mod crates;
mod script;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace::{Step, Workspace};

pub const TEST: &[Step] = &[Step {
    name: "contents",
    about: "what each package holds, and what a plain build needs",
    run: crates::contents,
}];

pub const FULL: &[Step] = &[
    Step { name: "script", about: "`pitchstone run`, with the library that it carries", run: script::built },
    Step {
        name: "git",
        about: "a new crate with a git dependency, plain and renamed",
        run: crates::from_git,
    },
    Step {
        name: "packages",
        about: "a new crate and the command, from `cargo package`",
        run: crates::from_packages,
    },
    Step { name: "install", about: "`cargo install` of the command, and scripts", run: script::installed },
    Step {
        name: "platforms",
        about: "`cargo check` with the oldest Rust, for Linux, Windows and macOS",
        run: crates::platforms,
    },
    Step {
        name: "builds",
        about: "how long a crate with one kernel takes to build",
        run: crates::build_times,
    },
];

/// A program that uses every macro, from a crate that calls Pitchstone `gpu`.
const RENAMED: &str = include_str!("users/renamed.rs");

/// Creates an empty folder and returns it. Its path is the same from run to run, so that cargo can reuse what it built there.
pub fn fresh_folder(workspace: &Workspace, name: &str) -> Result<PathBuf> {
    let folder = workspace.target.join("users").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("could not read {}", path.display()))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("could not write {}", path.display()))
}
