//! Builds crates that depend on Pitchstone as a user's would: from git, or from the output of `cargo package`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{RENAMED, fresh_folder, read, write};
use crate::workspace::{Artifacts, Way, Workspace, output, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARY: [&str; 6] = [
    "pitchstone",
    "pitchstone-codegen",
    "pitchstone-dsl",
    "pitchstone-macros",
    "pitchstone-runtime",
    "pitchstone-simulator",
];
const COMMAND: &str = "pitchstone-cli";

/// Returns a path as a TOML string. JSON's strings are also TOML's.
fn quoted(path: &Path) -> Result<String> {
    Ok(serde_json::to_string(path)?)
}

fn saxpy(workspace: &Workspace) -> Result<String> {
    read(&workspace.root.join("examples/saxpy.rs"))
}

/// Creates a crate and returns its folder. Like a user's, it has no lock file, and gets the newest dependencies.
fn new_crate(workspace: &Workspace, name: &str, dependencies: &str, main: &str) -> Result<PathBuf> {
    let folder = fresh_folder(workspace, name)?;
    let head = format!("[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n[dependencies]");
    write(&folder.join("Cargo.toml"), &format!("{head}\n{dependencies}\n"))?;
    write(&folder.join("src/main.rs"), main)?;
    Ok(folder)
}

/// Builds the crate in `folder`, and returns the path of its program.
fn build(workspace: &Workspace, folder: &Path, program: &str) -> Result<PathBuf> {
    let mut cargo = workspace.cargo();
    cargo.current_dir(folder).args(["build", "--target-dir"]).arg(workspace.target.join("users/target"));
    Ok(Artifacts::build(&mut cargo)?.find("bin", program)?.to_owned())
}

fn run_crate(workspace: &Workspace, name: &str, dependencies: &str, main: &str) -> Result<()> {
    let program = build(workspace, &new_crate(workspace, name, dependencies, main)?, name)?;
    [Way::IR, Way::PTX].into_iter().try_for_each(|way| run(&mut workspace.command_in(way, &program)?))
}

/// Creates a git repository and returns its URL. The repository holds the working tree, committed or not.
pub fn repository(workspace: &Workspace) -> Result<String> {
    let folder = fresh_folder(workspace, "repository")?;
    let git = || {
        let mut git = workspace.command("git");
        git.arg("--git-dir").arg(&folder).args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        // So the same files make the same commit, which cargo has built already.
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2020-01-01T00:00:00Z")));
        git
    };
    run(git().args(["init", "--quiet", "--bare"]))?;
    run(git().args(["--work-tree=.", "add", "--all"]))?;
    run(git().args(["--work-tree=.", "commit", "--quiet", "--no-gpg-sign", "--message=The working tree"]))?;
    Ok(format!("file://{}", folder.display()))
}

pub fn from_git(workspace: &Workspace) -> Result<()> {
    let url = serde_json::to_string(&repository(workspace)?)?;
    run_crate(workspace, "from-git", &format!("pitchstone = {{ git = {url} }}"), &saxpy(workspace)?)?;
    run_crate(workspace, "renamed", &format!("gpu = {{ package = \"pitchstone\", git = {url} }}"), RENAMED)
}

/// Unpacks the output of `cargo package`, and returns the folder of each package.
fn packages(workspace: &Workspace) -> Result<Vec<(&'static str, PathBuf)>> {
    let folder = fresh_folder(workspace, "packages")?;
    let names = || LIBRARY.into_iter().chain([COMMAND]);
    let mut cargo = workspace.cargo();
    cargo.args(["package", "--quiet", "--no-verify", "--allow-dirty", "--target-dir"]).arg(&folder);
    run(cargo.args(names().flat_map(|name| ["--package", name])))?;
    let unpack = |name| {
        // Files are dated now, or cargo would take what it built from an earlier package for current.
        let archive = format!("package/{name}-{VERSION}.crate");
        run(workspace.command("tar").current_dir(&folder).arg("-xzmf").arg(archive))?;
        Ok((name, folder.join(format!("{name}-{VERSION}"))))
    };
    names().map(unpack).collect()
}

pub fn contents(workspace: &Workspace) -> Result<()> {
    for (name, folder) in packages(workspace)? {
        for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
            let same = read(&folder.join(file))? == read(&workspace.root.join(file))?;
            ensure!(same, "{name} has another {file} than the checkout");
        }
        let manifest = read(&folder.join("Cargo.toml"))?;
        for key in ["description", "license", "rust-version", "keywords", "categories"] {
            ensure!(manifest.contains(&format!("\n{key} = ")), "{name} has no {key}");
        }
    }

    let arguments =
        ["tree", "--package=pitchstone", "--edges=normal,build", "--prefix=none", "--format={p} {f}"];
    let tree = output(workspace.cargo().args(arguments))?;
    let needs = |name: &str| tree.lines().any(|line| line.split(' ').next() == Some(name));
    ensure!(LIBRARY.into_iter().all(needs), "cargo tree lacks a part of the library:\n{tree}");
    let tools = ["anyhow", "clap", "insta", "png", "proptest", "serde", "serde_json", "toml", "trybuild"];
    let built: Vec<_> = tools.into_iter().filter(|name| needs(name)).collect();
    ensure!(built.is_empty(), "every user would build {built:?}; put that behind a feature");
    ensure!(
        !tree.contains("test-hooks"),
        "a user's build has the test hooks; only dev-dependencies may turn them on"
    );
    Ok(())
}

pub fn from_packages(workspace: &Workspace) -> Result<()> {
    let packages = packages(workspace)?;
    let mut patch = String::from("\n[patch.crates-io]\n");
    for (name, folder) in packages.iter().filter(|(name, _)| *name != COMMAND) {
        patch += &format!("{name} = {{ path = {} }}\n", quoted(folder)?);
    }
    let dependency =
        format!("pitchstone = {{ version = \"{VERSION}\", features = [\"report\", \"testing\"] }}");
    run_crate(workspace, "from-packages", &(dependency + &patch), &saxpy(workspace)?)?;

    // A packaged command embeds no library, so its scripts depend on the registry's. The patch stands in for that.
    let (_, command) = packages.last().context("there are no packages")?;
    write(&command.join("Cargo.toml"), &(read(&command.join("Cargo.toml"))? + "\n[workspace]" + &patch))?;
    let (command, scripts) = (build(workspace, command, "pitchstone")?, fresh_folder(workspace, "patched")?);
    write(&scripts.join("saxpy.rs"), &format!("---{patch}---\n{}", saxpy(workspace)?))?;
    let mut command = workspace.command_in(Way::IR, command)?;
    run(command.env("PITCHSTONE_CACHE", &scripts).arg("run").arg(scripts.join("saxpy.rs")))
}

pub fn platforms(workspace: &Workspace) -> Result<()> {
    let oldest = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");
    let rustup = |arguments: &[&str]| run(workspace.command("rustup").args(arguments));
    if !output(workspace.command("rustup").args(["toolchain", "list"]))?.contains(oldest) {
        rustup(&["toolchain", "install", "--profile=minimal", oldest])?;
    }
    for target in ["x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc", "aarch64-apple-darwin"] {
        rustup(&["target", "add", "--toolchain", oldest, target])?;
        let mut cargo = workspace.command("rustup");
        cargo.args(["run", oldest, "cargo", "check", "--locked", "--all-features", "--target", target]);
        run(cargo.args(["--package=pitchstone", "--package", COMMAND]).env("RUSTFLAGS", "-Dwarnings"))?;
    }
    Ok(())
}

pub fn build_times(workspace: &Workspace) -> Result<()> {
    let (url, main) = (serde_json::to_string(&repository(workspace)?)?, saxpy(workspace)?);
    let folder = new_crate(workspace, "one-kernel", &format!("pitchstone = {{ git = {url} }}"), &main)?;
    run(workspace.cargo().current_dir(&folder).arg("fetch"))?;
    let edited = main.replace("a * x + y", "y + x * a");
    ensure!(edited != main, "the example no longer has the line to edit");
    for (case, main) in [("cold", &main), ("after an edit", &edited)] {
        write(&folder.join("src/main.rs"), main)?;
        let mut bash = workspace.command("bash");
        bash.current_dir(&folder).env("TIMEFORMAT", format!("{case}: %1R s, with %1U + %1S s of CPU time"));
        run(bash.args(["-c", "time cargo build --quiet --jobs=2 --target-dir=target"]))?;
    }
    Ok(fs::remove_dir_all(folder)?)
}
