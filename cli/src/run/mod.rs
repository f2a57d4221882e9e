//! `pitchstone run`, which builds and runs a single-file script.
//!
//! Stable rustc does not accept front matter, so each script gets a Cargo package in the cache, with a copy
//! of its Rust. A file of that package is written only when its content changes, so touching a script does
//! not rebuild it.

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
use semver::{Version, VersionReq};
use serde_json::Value;

use crate::builds::Builds;
use crate::{cannot, log};

/// The subfolder of a script's package that mirrors the script's own folder.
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
    // As with `cargo run`, a leading `--` only ends our own options, and is not passed on.
    program.args(arguments.strip_prefix(&["--".into()]).unwrap_or(arguments));
    start(&mut program, script).with_context(cannot("start", Path::new(script)))
}

/// Replaces this process with the script's, so that signals and the exit status are the script's own.
#[cfg(unix)]
fn start(program: &mut Command, script: &OsString) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    Err(program.arg0(script).exec())
}

#[cfg(not(unix))]
fn start(program: &mut Command, _: &OsString) -> io::Result<ExitCode> {
    std::process::exit(program.status()?.code().unwrap_or(1))
}

/// Builds the script, and returns the path of its executable.
fn build(environment: &Environment, options: &Options, script: &Path) -> Result<PathBuf> {
    let text = String::from_utf8(fs::read(script).with_context(cannot("read", script))?);
    let text =
        text.map_err(|_| anyhow!("{} is not in UTF-8, as Rust must be; save it so", script.display()))?;
    let in_script = || format!("in the front matter of {}", script.display());
    let parts = front_matter::split(&text).with_context(in_script)?;

    // On Windows a canonical path has a `\\?\` prefix that other programs reject, so it is only made
    // absolute.
    let whole = fs::canonicalize(script).ok().filter(|_| cfg!(unix));
    let whole = whole.map_or_else(|| std::path::absolute(script), Ok)?;
    let folder = whole.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."));
    let name = &package_name(&whole);
    let source = &format!("{MIRROR}/{}", whole.file_name().unwrap_or_default().display());

    let builds = Builds::locate(environment)?;
    let _lock = builds.lock()?;
    let (package, library) = (builds.packages().join(name), library::unpack(&builds)?);
    let context = manifest::ScriptContext { name, source, folder, library: library.as_deref() };
    let manifest = manifest::complete(&parts.manifest, &context).with_context(in_script)?;
    let is_new = update(&package.join("Cargo.toml"), manifest.as_bytes())?;
    if let Some(versions) = library::lock_file().filter(|_| is_new) {
        update(&package.join("Cargo.lock"), versions)?;
    }
    update(&package.join(source), parts.rust.as_bytes())?;
    #[cfg(unix)]
    link_neighbours(folder, &package.join(MIRROR), &parts.rust);

    compile(&builds, &Package { name, path: &package, script_folder: folder, is_new }, options, script)
}

/// A script's Cargo package, once it has been written to the cache.
struct Package<'a> {
    name: &'a str,
    path: &'a Path,
    script_folder: &'a Path,
    /// Whether the manifest has just been created or changed.
    is_new: bool,
}

/// Runs cargo on a script's package, and returns the path of its executable.
fn compile(builds: &Builds, package: &Package, options: &Options, script: &Path) -> Result<PathBuf> {
    let Package { name, path: package, script_folder: folder, is_new } = *package;
    let target = env::var_os("CARGO_TARGET_DIR").filter(|target| !target.is_empty());
    let target = std::path::absolute(target.map_or_else(|| builds.target(), PathBuf::from))?;
    let is_first = !target.join(if options.release { "release" } else { "debug" }).exists();
    if is_first {
        log("pitchstone: the first script also builds the library, which takes a minute or two");
    }
    let mut cargo = cargo();
    // Cargo runs in the script's folder, so that it finds the `.cargo/config.toml` that the user expects.
    cargo.current_dir(folder).args(["rustc", "--message-format=json-render-diagnostics"]);
    cargo.arg("--manifest-path").arg(package.join("Cargo.toml")).arg("--target-dir").arg(target);
    let shows_progress = (is_new || is_first) && io::stderr().is_terminal();
    cargo.args(options.release.then_some("--release"));
    cargo.args((!options.verbose && !shows_progress).then_some("--quiet"));
    // This makes rustc's messages, panics and the comments in CUDA C name the script, and not its copy.
    cargo.arg("--").arg(format!("--remap-path-prefix={MIRROR}={}", folder.display()));

    let output = cargo.stdin(Stdio::null()).stderr(Stdio::inherit()).output().context(NO_CARGO)?;
    ensure!(output.status.success(), "could not build {}", script.display());
    let lines = output.stdout.split(|&byte| byte == b'\n');
    let mut messages = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let program = messages.rfind(|message| message["target"]["name"] == name);
    program.and_then(|it| Some(it["executable"].as_str()?.into())).context("cargo named no program")
}

/// Returns a package name from the script's file name and a hash of its path. All scripts share a target
/// folder, so two with the same file name need different packages.
fn package_name(script: &Path) -> String {
    let mut hash = DefaultHasher::new();
    script.hash(&mut hash);
    let stem = script.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem: String = words.flat_map(|word| word.chars().chain(['_'])).take(40).collect();
    format!("script_{stem}{:016x}", hash.finish())
}

/// Writes a file unless it already has this content. Returns whether it wrote.
fn update(path: &Path, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(false);
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.with_context(cannot("write", path)).map(|()| true)
}

/// Links into `mirror` each file or folder beside the script whose name occurs in its source, so that `mod`
/// and `include_str!` find them from the copy.
#[cfg(unix)]
fn link_neighbours(folder: &Path, mirror: &Path, rust: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, path) = (entry.file_name(), entry.path());
        if name.to_str().is_some_and(|name| rust.contains(name.trim_end_matches(".rs"))) {
            // The link may exist already. After any other failure, rustc reports the missing file if it is
            // needed.
            let _ = std::os::unix::fs::symlink(path, mirror.join(name));
        }
    }
}

const NO_CARGO: &str =
    concat!("cargo did not start; scripts need Rust ", env!("CARGO_PKG_RUST_VERSION"), " or later on PATH");

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// Returns the version line of the cargo that would build scripts. Fails if there is none, or if it is too
/// old.
pub fn cargo_version() -> Result<String> {
    let output = cargo().arg("--version").output().context(NO_CARGO)?;
    ensure!(output.status.success(), "{NO_CARGO}: {}", String::from_utf8_lossy(&output.stderr).trim());
    let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    let needed = env!("CARGO_PKG_RUST_VERSION");
    ensure!(is_at_least(&version, needed), "{version} is too old for scripts, which need Rust {needed}");
    Ok(version)
}

/// Returns whether the output of `cargo --version` names at least the Rust version `needed`. A nightly or a
/// beta counts as its release, as it does for cargo's own `rust-version`.
fn is_at_least(version_line: &str, needed: &str) -> bool {
    let found = version_line.split(' ').find_map(|word| Version::parse(word).ok());
    let needed = VersionReq::parse(&format!(">={needed}")).expect("cargo has checked `rust-version`");
    found.is_some_and(|found| needed.matches(&Version::new(found.major, found.minor, found.patch)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_compare_as_numbers_and_a_nightly_counts_as_its_release() {
        for (version, is_enough) in
            [("1.95.0", true), ("1.95.0-nightly", true), ("1.100.1", true), ("1.94.9", false), ("?", false)]
        {
            let line = format!("cargo {version} (0123abc 2026-01-01)");
            assert_eq!(super::is_at_least(&line, "1.95"), is_enough, "{line}");
        }
    }
}
