//! `pitchstone run`.
//!
//! Stable rustc does not take front matter, so each script gets a Cargo package in the cache, around a copy of its
//! Rust. A file there is written only when it changes, so cargo rebuilds by the script's content, not by its date.

mod front_matter;
mod library;
mod manifest;

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use pitchstone_codegen::toolchain::Environment;
use serde_json::Value;

use crate::builds::Builds;
use crate::{cannot, tell};

/// The folder of a package that stands for the script's own.
const MIRROR: &str = "script";

#[derive(clap::Args)]
pub struct Options {
    /// Optimise the host code. Kernels are the same either way
    #[arg(short, long)]
    release: bool,
    /// Show what cargo does
    #[arg(short, long)]
    verbose: bool,
    /// The script, then its own arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "SCRIPT")]
    words: Vec<OsString>,
}

pub fn run(environment: &Environment, options: &Options) -> Result<ExitCode> {
    let (script, arguments) = options.words.split_first().context("there is no script to run")?;
    let mut program = Command::new(build(environment, options, Path::new(script))?);
    // As after `cargo run`, a first `--` only ends our own arguments.
    program.args(arguments.strip_prefix(&["--".into()]).unwrap_or(arguments));
    start(&mut program, script).with_context(cannot("start", Path::new(script)))
}

/// The script takes this process's place, with its signals and its exit status.
#[cfg(unix)]
fn start(program: &mut Command, script: &OsString) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    Err(program.arg0(script).exec())
}

#[cfg(not(unix))]
fn start(program: &mut Command, _: &OsString) -> io::Result<ExitCode> {
    std::process::exit(program.status()?.code().unwrap_or(1))
}

/// Gives the script's program.
fn build(environment: &Environment, options: &Options, script: &Path) -> Result<PathBuf> {
    let text = String::from_utf8(fs::read(script).with_context(cannot("read", script))?);
    let text =
        text.map_err(|_| anyhow!("{} is not in UTF-8, as Rust must be; save it so", script.display()))?;
    let in_script = || format!("in the front matter of {}", script.display());
    let parts = front_matter::split(&text).with_context(in_script)?;

    // On Windows a canonical path has a prefix that other programs refuse.
    let whole = fs::canonicalize(script).ok().filter(|_| cfg!(unix));
    let whole = whole.map_or_else(|| std::path::absolute(script), Ok)?;
    let folder = whole.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let name = &package_name(&whole);
    let source = &format!("{MIRROR}/{}", whole.file_name().unwrap_or_default().display());

    let builds = Builds::locate(environment)?;
    let _lock = builds.lock()?;
    let (package, library) = (builds.packages().join(name), library::unpack(&builds)?);
    let around = manifest::Surroundings { name, source, folder, library: library.as_deref() };
    let manifest = manifest::complete(&parts.manifest, &around).with_context(in_script)?;
    let is_new = update(&package.join("Cargo.toml"), manifest.as_bytes())?;
    if let Some(versions) = library::lock_file().filter(|_| is_new) {
        update(&package.join("Cargo.lock"), versions)?;
    }
    update(&package.join(source), parts.rust.as_bytes())?;
    #[cfg(unix)]
    link_neighbours(folder, &package.join(MIRROR), &parts.rust);

    let target = env::var_os("CARGO_TARGET_DIR").filter(|target| !target.is_empty());
    let target = std::path::absolute(target.map_or_else(|| builds.target(), PathBuf::from))?;
    let is_first = !target.join(if options.release { "release" } else { "debug" }).exists();
    if is_first {
        tell("pitchstone: the first script also builds the library, which takes a minute or two");
    }
    let mut cargo = cargo();
    // From there it reads the configuration that the user would expect.
    cargo.current_dir(folder).args(["rustc", "--message-format=json-render-diagnostics"]);
    cargo.arg("--manifest-path").arg(package.join("Cargo.toml")).arg("--target-dir").arg(target);
    let is_watched = (is_new || is_first) && io::stderr().is_terminal();
    cargo.args(options.release.then_some("--release"));
    cargo.args((!options.verbose && !is_watched).then_some("--quiet"));
    // So rustc's messages, panics and the comments in CUDA C name the script, and not its copy.
    cargo.arg("--").arg(format!("--remap-path-prefix={MIRROR}={}", folder.display()));

    let output = cargo.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context(NO_CARGO)?;
    ensure!(output.status.success(), "could not build {}", script.display());
    let lines = output.stdout.split(|&byte| byte == b'\n');
    let mut messages = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let program = messages.rfind(|message| message["target"]["name"] == **name);
    program.and_then(|it| Some(it["executable"].as_str()?.into())).context("cargo named no program")
}

/// All scripts share a target folder, so two with one file name must differ here.
fn package_name(script: &Path) -> String {
    let mut hash = DefaultHasher::new();
    script.hash(&mut hash);
    let stem = script.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.flat_map(|word| word.chars().chain(['_'])).take(40).collect();
    format!("script_{stem}{:016x}", hash.finish())
}

/// Writes a file unless it has this content already, and says whether it did.
fn update(path: &Path, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(false);
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.with_context(cannot("write", path)).map(|()| true)
}

/// Lets `mod` and `include_str!` find what lies beside the script, through links beside the copy.
#[cfg(unix)]
fn link_neighbours(folder: &Path, mirror: &Path, rust: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name.to_str().is_some_and(|name| rust.contains(name.trim_end_matches(".rs"))) {
            // The link may be there already. If it is not and is needed, rustc says so.
            let _ = std::os::unix::fs::symlink(path, mirror.join(name));
        }
    }
}

const NO_CARGO: &str =
    concat!("cargo did not start; scripts need Rust ", env!("CARGO_PKG_RUST_VERSION"), " or later on PATH");

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Which cargo would build scripts, or why none can.
pub fn cargo_version() -> Result<String> {
    let output = cargo().arg("--version").output().context(NO_CARGO)?;
    ensure!(output.status.success(), "{NO_CARGO}: {}", String::from_utf8_lossy(&output.stderr).trim());
    let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let numbers = |text: &str| text.split([' ', '.']).filter_map(|it| it.parse().ok()).collect::<Vec<u32>>();
    let needed = env!("CARGO_PKG_RUST_VERSION");
    ensure!(
        numbers(&version) >= numbers(needed),
        "{version} is too old for scripts, which need Rust {needed}"
    );
    Ok(version)
}
