//! Compiling a crate of kernels with rustc's own `nvptx64-nvidia-cuda` target, from a build script.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pitchstone::{Error, ErrorKind, Result};
use pitchstone_codegen::toolchain::{self, Arch};

use crate::__private::new_error;

const TARGET: &str = "nvptx64-nvidia-cuda";

/// The functions that the driver provides to every module, so that PTX may leave them undefined.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// Compiles a `no_std` crate of `extern "ptx-kernel"` functions to PTX, for
/// [`Foreign::ptx`](super::Foreign::ptx). Its API follows Rust-CUDA's `CudaBuilder`. It needs only the
/// current Rust toolchain, with the component `rust-src`.
///
/// ```no_run
/// // build.rs
/// let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
/// pitchstone::interop::PtxBuilder::new("gpu").copy_to(out.join("gpu.ptx")).build()?;
/// # Ok::<(), pitchstone::Error>(())
/// ```
///
/// The crate is built in release mode, and linked with its dependencies and `core`. A panic, such as a failed
/// bounds check, becomes a trap, which destroys the CUDA context. The target is unstable, so the inner cargo
/// runs with `RUSTC_BOOTSTRAP=1`.
#[derive(Clone, Debug)]
#[must_use]
pub struct PtxBuilder {
    folder: PathBuf,
    arch: String,
    copy: Option<PathBuf>,
}

fn compiler_error(message: String) -> Error {
    new_error(ErrorKind::Compiler, message)
}

/// Returns a function for `map_err` that adds the action and the path to an I/O error.
fn cannot(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |why| compiler_error(format!("cannot {action} {}: {why}", path.display()))
}

impl PtxBuilder {
    /// Creates a builder for the crate in `folder`.
    pub fn new(folder: impl AsRef<Path>) -> PtxBuilder {
        PtxBuilder { folder: folder.as_ref().into(), arch: "sm_75".into(), copy: None }
    }

    /// Sets the oldest architecture that the PTX runs on. The default is `"sm_75"`.
    pub fn arch(self, arch: impl Into<String>) -> PtxBuilder {
        PtxBuilder { arch: arch.into(), ..self }
    }

    /// Also writes the PTX to this file.
    pub fn copy_to(self, path: impl AsRef<Path>) -> PtxBuilder {
        PtxBuilder { copy: Some(path.as_ref().into()), ..self }
    }

    /// Builds the crate under `OUT_DIR`, and returns the path of the PTX. It also tells cargo to run the
    /// build script again when the crate's sources change.
    pub fn build(self) -> Result<PathBuf> {
        let invalid = |message: String| new_error(ErrorKind::InvalidInput, message);
        let arch =
            self.arch.parse::<Arch>().map_err(|why| invalid(toolchain::Error::from(why).to_string()))?;
        let out = env::var_os("OUT_DIR")
            .ok_or_else(|| invalid("OUT_DIR is not set; use `PtxBuilder` in a build script".into()))?;
        let manifest = self.folder.join("Cargo.toml");
        let manifest = manifest.canonicalize().map_err(cannot("find", &manifest))?;
        let folder = manifest.parent().unwrap_or(&manifest);

        // Each crate and architecture gets its own target folder, so that none picks up another's PTX.
        let name = BuildHasherDefault::<DefaultHasher>::new().hash_one((folder, arch.to_string()));
        let target = Path::new(&out).join(format!("nvptx-{name:016x}"));
        let ptx = target.join("kernels.ptx");
        run(cargo(&manifest, arch, &target).arg(format!("--emit=asm={}", ptx.display())), folder)?;

        for source in sources(&target.join(TARGET).join("release"))?.iter().chain([&manifest]) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
        let text = fs::read_to_string(&ptx).map_err(cannot("read", &ptx))?;
        check(&text).map_err(|why| compiler_error(format!("the crate in {} {why}", folder.display())))?;
        match self.copy {
            Some(copy) => fs::write(&copy, text).map_err(cannot("write", &copy)).map(|()| copy),
            None => Ok(ptx),
        }
    }
}

/// Returns the `cargo rustc` command, ending in `--` so that the caller can add options for the crate itself.
fn cargo(manifest: &Path, arch: Arch, target: &Path) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // The target's linker may not be installed. A static library with fat LTO needs none, and is a single
    // module that holds everything it calls.
    cargo.args([
        "rustc",
        "--lib",
        "--release",
        "--crate-type=staticlib",
        "-Zbuild-std=core",
        "--target",
        TARGET,
    ]);
    cargo.args(["--config=profile.release.lto='fat'", "--config=profile.release.codegen-units=1"]);
    cargo.arg("--manifest-path").arg(manifest).arg("--target-dir").arg(target).arg("--");
    // These flags replace those of the outer build, which are for the host. Without `immediate-abort` a panic
    // would need a handler, and would pull in all of `core::fmt`.
    let flags = format!("-Zunstable-options\x1f-Cpanic=immediate-abort\x1f-Ctarget-cpu={arch}");
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("RUSTC_BOOTSTRAP", "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    // The outer cargo holds the lock on its own build folder, so sharing that would deadlock.
    cargo.env("CARGO_BUILD_BUILD_DIR", target);
    cargo
}

fn run(cargo: &mut Command, folder: &Path) -> Result<()> {
    let output = cargo.output().map_err(cannot("run", cargo.get_program().as_ref()))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(()),
        false if stderr.contains("add rust-src") => Err(compiler_error(
            "kernels for nvptx64 need the source of Rust's library; install it with `rustup component add rust-src`".into(),
        )),
        false => Err(compiler_error(format!("cannot compile the crate in {} for {TARGET}:\n{stderr}", folder.display()))),
    }
}

/// Returns the source files of the crate and its local dependencies, from the dep-info (`.d`) files that
/// cargo wrote in `folder`.
fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    let files = fs::read_dir(folder).map_err(cannot("read", folder))?.flatten().map(|entry| entry.path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "d")) {
        let rule = fs::read_to_string(&file).map_err(cannot("read", &file))?.replace("\\ ", "\0");
        sources.extend(rule.split_whitespace().skip(1).map(|word| PathBuf::from(word.replace('\0', " "))));
    }
    Ok(sources)
}

/// Fails if the PTX calls an undefined function, which no driver would load, or has no kernel.
fn check(ptx: &str) -> Result<(), String> {
    // A declaration looks like `.extern .func (.param .b32 result) name`.
    let declarations = ptx.lines().filter_map(|line| line.strip_prefix(".extern .func"));
    let names = declarations.filter_map(|rest| {
        let rest = if rest.trim_start().starts_with('(') { rest.split_once(')')?.1 } else { rest };
        rest.split(['(', ';']).next().map(str::trim)
    });
    let missing: Vec<_> = names.filter(|name| !SYSTEM_CALLS.contains(name)).collect();
    if !missing.is_empty() {
        return Err(format!(
            "calls {}, which nothing defines: there is no C library and no libdevice",
            missing.join(", ")
        ));
    }
    if !ptx.contains(".entry ") {
        return Err("has no kernel; write `#[unsafe(no_mangle)] pub unsafe extern \"ptx-kernel\" fn`".into());
    }
    Ok(())
}
