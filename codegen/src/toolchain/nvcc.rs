//! Runs nvcc and the tools beside it.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::compiled::Output;
use super::headers::is_plain;
use super::version::Capabilities;
use super::{Arch, Environment, Error, Preprocessing, Scratch, Version};
use crate::image::plain_ptx;

/// The fat binary is not compressed, so that the simulator can read the PTX in the image that a driver would load.
pub(super) const OPTIONS: &[&str] = &["-fatbin", "--no-compress", "-lineinfo", "-Xptxas=-v"];

/// The version of C++ to compile as.
#[derive(Clone, Copy, Debug)]
pub(super) enum Standard {
    /// For generated kernels, which need nothing newer. nvcc always includes `<cmath>`, and C++17 adds Bessel functions
    /// and the like to that, which take over a quarter of the time of a small compile.
    Cpp14,
    /// For users' own CUDA C.
    Cpp17,
}

impl Standard {
    fn option(self) -> &'static str {
        match self {
            Standard::Cpp14 => "-std=c++14",
            Standard::Cpp17 => "-std=c++17",
        }
    }
}

const SOURCE: &str = "kernel.cu";

/// The environment variables that change what nvcc does.
const VARIABLES: &[&str] = &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

/// Returns the programs that make up this nvcc. pip upgrades them one by one, so the cache's keys cover all three.
pub(super) fn files(nvcc: &Path) -> [PathBuf; 3] {
    let beside = |name: &str| nvcc.with_file_name(format!("{name}{EXE_SUFFIX}"));
    [nvcc.to_owned(), beside("ptxas"), beside("../nvvm/bin/cicc")]
}

/// Runs nvcc to learn its version and its architectures.
pub(super) fn probe(nvcc: &Path) -> Result<Capabilities, String> {
    let banner = run(Command::new(nvcc).arg("--version"))?;
    let version = banner.split(", V").nth(1).and_then(|rest| Version::parse(rest.split_whitespace().next()?));
    let version = version.ok_or_else(|| format!("--version printed no version: {:?}", banner.trim()))?;
    let listing = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let archs = listing.lines().filter_map(|line| line.parse().ok()).map(Arch::number).collect();
    Ok(Capabilities { version, archs })
}

/// Returns those of [`VARIABLES`] that are set, with their values.
pub(super) fn variables(environment: &Environment) -> Vec<(&'static str, OsString)> {
    VARIABLES.iter().filter_map(|&variable| Some((variable, environment.var(variable)?))).collect()
}

/// Writes `source` to [`SOURCE`] in `scratch`, and returns a command that runs nvcc in that folder.
///
/// nvcc hands its arguments to a shell, which would expand `$` and quotes in a path, and it splits some at commas. So all
/// its files, the temporary ones too, have plain names in its working folder.
fn command(
    nvcc: &Path,
    environment: &Environment,
    scratch: &Scratch,
    source: &str,
) -> Result<Command, Error> {
    let copy = scratch.path().join(SOURCE);
    fs::write(&copy, source).map_err(Error::io("write", &copy))?;
    let mut command = Command::new(nvcc);
    command.current_dir(scratch.path()).env("TMPDIR", ".").envs(variables(environment));
    Ok(command)
}

/// Preprocesses an empty file, for which nvcc needs a host compiler. The inner error is what nvcc printed if it has none.
pub(super) fn try_host_compiler(nvcc: &Path, environment: &Environment) -> Result<Result<(), String>, Error> {
    let scratch = Scratch::new(environment)?;
    let mut command = command(nvcc, environment, &scratch, "")?;
    Ok(run(command.args(["-E", Standard::Cpp14.option(), "-o", "image", SOURCE])).map(drop))
}

/// Returns the `-I` option for `folder`. If nvcc would mangle the folder's name, the option names a link to it.
#[cfg_attr(not(unix), allow(unused_variables))]
fn include_option(folder: &Path, index: usize, scratch: &Scratch) -> Result<OsString, Error> {
    let mut name = folder.to_owned();
    if cfg!(unix) && !is_plain(&folder.to_string_lossy()) {
        name = format!("include{index}").into();
        #[cfg(unix)]
        std::os::unix::fs::symlink(folder, scratch.path().join(&name))
            .map_err(Error::io("link to", folder))?;
    }
    Ok([OsStr::new("-I"), name.as_os_str()].into_iter().collect())
}

/// Compiles `source`. The outer error is from the file system, and the inner one is what nvcc printed.
pub(super) fn compile(
    nvcc: &Path,
    environment: &Environment,
    source: &str,
    preprocessing: &Preprocessing,
    standard: Standard,
    arch: Arch,
) -> Result<Result<Output, String>, Error> {
    let scratch = Scratch::new(environment)?;
    let mut command = command(nvcc, environment, &scratch, source)?;
    let folders = preprocessing.folders.iter().enumerate();
    let folders: Vec<_> =
        folders.map(|(index, folder)| include_option(folder, index, &scratch)).collect::<Result<_, _>>()?;
    command.args(OPTIONS).arg(standard.option()).args(folders).args(preprocessing.options());
    let log = run(command.arg(format!("-arch={arch}")).args(["-o", "image", SOURCE]));
    Ok(log.map_err(with_advice).and_then(|log| {
        let image =
            fs::read(scratch.path().join("image")).map_err(|error| format!("no output: {error}\n{log}"))?;
        let ptx = plain_ptx(&image).ok_or_else(|| format!("its output holds no plain PTX\n{log}"))?;
        Ok(Output { ptx: ptx.to_owned(), image, log })
    }))
}

/// Adds a remedy to nvcc's output if that complains about the host compiler.
fn with_advice(output: String) -> String {
    let signs = ["host compiler", "cc1plus", "unsupported GNU version", "cl.exe"];
    if signs.iter().any(|sign| output.contains(sign)) {
        output + "\nnvcc needs a supported C++ compiler, such as g++; PITCHSTONE_COMPILER=nvrtc does not."
    } else {
        output
    }
}

pub(super) fn disassemble(
    cuobjdump: &Path,
    image: &[u8],
    environment: &Environment,
) -> Result<String, Error> {
    let scratch = Scratch::new(environment)?;
    let path = scratch.path().join("image");
    fs::write(&path, image).map_err(Error::io("write", &path))?;
    let mut command = Command::new(cuobjdump);
    command
        .current_dir(scratch.path())
        .env("TMPDIR", ".")
        .args(["-sass", "image"])
        .env("NVDISASM_PATH", cuobjdump.parent().unwrap_or(cuobjdump));
    run(&mut command).map_err(|output| Error::Disassembly(format!("{}: {output}", cuobjdump.display())))
}

/// Runs a command, and returns all that it printed: as `Ok` if it succeeded, and as `Err` if it failed.
pub(super) fn run(command: &mut Command) -> Result<String, String> {
    let output =
        command.stdin(Stdio::null()).output().map_err(|error| format!("it did not start: {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{} ({})", text.trim(), output.status)) }
}
