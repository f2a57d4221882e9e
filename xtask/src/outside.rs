//! Builds and runs `tests/programs` as a user would: in a crate of their own whose one dependency is `pitchstone`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::workspace::{Artifacts, Way, Workspace, run_all, with_clippy};

/// The workspace's own profile, so that dependencies which it has built are not built again.
const PROFILE: &str = r#"
[profile.dev]
debug = "line-tables-only"

[profile.dev.package.pitchstone-simulator]
opt-level = 3

[profile.dev.package.pitchstone-codegen]
opt-level = 1
"#;

pub fn run_programs(workspace: &Workspace) -> Result<()> {
    let programs = build(workspace)?;
    // The driver's way comes after the others have ended, so that it finds nvcc's output in the cache.
    for ways in [&[Way::IR, Way::PTX][..], &[Way::DRIVER]] {
        let runs = programs
            .iter()
            .flat_map(|program| ways.iter().map(move |&way| workspace.command_in(way, program)));
        run_all(runs.collect::<Result<_>>()?)?;
    }
    Ok(())
}

/// Returns the Rust files in a folder, sorted. It fails if there are none.
pub fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).with_context(|| format!("could not read {}", folder.display()))?;
    let mut sources = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    sources.sort();
    ensure!(!sources.is_empty(), "there are no programs in {}", folder.display());
    Ok(sources)
}

fn build(workspace: &Workspace) -> Result<Vec<PathBuf>> {
    let sources = sources(&workspace.root.join("tests/programs"))?;

    // JSON's strings are also TOML's.
    let quote = serde_json::to_string::<PathBuf>;
    let mut manifest = format!(
        "[workspace]\n\n[package]\nname = \"outside\"\nedition = \"2024\"\n\n\
         [dependencies]\npitchstone = {{ path = {} }}\n{PROFILE}",
        quote(&workspace.root)?
    );
    let mut names = Vec::new();
    for source in &sources {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        manifest += &format!("\n[[bin]]\nname = \"{name}\"\npath = {}\n", quote(source)?);
        names.push(name);
    }
    let outside = workspace.target.join("outside");
    fs::create_dir_all(&outside)?;
    fs::write(outside.join("Cargo.toml"), manifest)?;
    fs::copy(workspace.root.join("Cargo.lock"), outside.join("Cargo.lock"))?;
    let mut cargo = workspace.cargo();
    with_clippy(&mut cargo);
    let built =
        Artifacts::build(cargo.current_dir(outside).args(["build", "--target-dir"]).arg(&workspace.target))?;
    names.iter().map(|name| Ok(built.find("bin", name)?.to_owned())).collect()
}
