//! Running nvcc and the tools beside it.

use std::env::consts::EXE_SUFFIX;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::compiled::Output;
use super::compiler::Facts;
use super::headers::is_plain;
use super::{Arch, Environment, Error, Preprocessing, Scratch, Version};

/// The PTX stays plain, so that one image serves a driver and the simulator.
pub(super) const OPTIONS: &[&str] = &["-fatbin", "--no-compress", "-lineinfo", "-std=c++17", "-Xptxas=-v"];

/// nvcc includes `<cmath>` unasked, and spends a quarter of a small compile on libstdc++'s Bessel functions
/// and their kind, which no kernel can call. This is that header's guard. Code that needs the header fails to
/// compile, and is then compiled without this.
const SHORTCUT: &str = "-D_GLIBCXX_BITS_SPECFUN_H";

const SOURCE: &str = "kernel.cu";

/// What nvcc reads from its environment.
const VARIABLES: &[&str] = &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

/// The files whose change makes this another compiler. pip upgrades them one by one.
pub(super) fn files(nvcc: &Path) -> [PathBuf; 3] {
    let beside = |name: &str| nvcc.with_file_name(format!("{name}{EXE_SUFFIX}"));
    [nvcc.to_owned(), beside("ptxas"), beside("../nvvm/bin/cicc")]
}

pub(super) fn probe(nvcc: &Path) -> Result<Facts, String> {
    let banner = run(Command::new(nvcc).arg("--version"))?;
    let version = banner.split(", V").nth(1).and_then(|rest| Version::parse(rest.split_whitespace().next()?));
    let version = version.ok_or_else(|| format!("--version printed no version: {:?}", banner.trim()))?;
    let listing = run(Command::new(nvcc).arg("--list-gpu-code"))?;
    let archs = listing.lines().filter_map(|line| line.parse().ok()).map(Arch::number).collect();
    Ok(Facts { version, archs })
}

/// nvcc's variables that are set.
pub(super) fn variables(environment: &Environment) -> Vec<(&'static str, OsString)> {
    VARIABLES.iter().filter_map(|&variable| Some((variable, environment.var(variable)?))).collect()
}

/// nvcc, in a folder that holds `source` as [`SOURCE`].
///
/// nvcc hands its arguments to a shell, which would expand `$` and quotes in a path, and it splits some at commas. So all
/// its files, the temporary ones too, have plain names in its working folder.
fn prepare<'a>(
    nvcc: &'a Path,
    environment: &'a Environment,
    scratch: &'a Scratch,
    source: &str,
) -> Result<impl Fn() -> Command + use<'a>, Error> {
    let copy = scratch.path().join(SOURCE);
    fs::write(&copy, source).map_err(Error::io("write", &copy))?;
    Ok(move || {
        let mut command = Command::new(nvcc);
        command.current_dir(scratch.path()).env("TMPDIR", ".").envs(variables(environment));
        command
    })
}

/// The inner error says why nvcc has no host compiler that it can use.
pub(super) fn try_host_compiler(nvcc: &Path, environment: &Environment) -> Result<Result<(), String>, Error> {
    let scratch = Scratch::new(environment)?;
    let command = prepare(nvcc, environment, &scratch, "")?;
    Ok(run(command().args(["-E", SHORTCUT, "-o", "image", SOURCE])).map(drop))
}

/// A name for an include folder that nvcc passes on as it is.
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

/// The inner error is what nvcc printed.
pub(super) fn compile(
    nvcc: &Path,
    environment: &Environment,
    source: &str,
    preprocessing: &Preprocessing,
    arch: Arch,
) -> Result<Result<Output, String>, Error> {
    let scratch = Scratch::new(environment)?;
    let command = prepare(nvcc, environment, &scratch, source)?;
    let folders = preprocessing.folders.iter().enumerate();
    let folders: Vec<_> =
        folders.map(|(index, folder)| include_option(folder, index, &scratch)).collect::<Result<_, _>>()?;
    let attempt = |extra: &[&str]| {
        let mut command = command();
        command.args(OPTIONS).args(extra).args(&folders).args(preprocessing.options());
        run(command.arg(format!("-arch={arch}")).args(["-o", "image", SOURCE]))
    };
    let log = attempt(&[SHORTCUT]).or_else(|_| attempt(&[]));
    Ok(log.map_err(with_advice).and_then(|log| {
        let image =
            fs::read(scratch.path().join("image")).map_err(|error| format!("no output: {error}\n{log}"))?;
        let ptx = embedded_ptx(&image).ok_or_else(|| format!("its output holds no plain PTX\n{log}"))?;
        Ok(Output { ptx: ptx.to_owned(), image, log })
    }))
}

fn with_advice(output: String) -> String {
    let signs = ["host compiler", "cc1plus", "unsupported GNU version", "cl.exe"];
    if signs.iter().any(|sign| output.contains(sign)) {
        output + "\nnvcc needs a supported C++ compiler, such as g++; PITCHSTONE_COMPILER=nvrtc does not."
    } else {
        output
    }
}

/// In a fat binary that is not compressed, PTX is a C string.
pub(super) fn embedded_ptx(image: &[u8]) -> Option<&str> {
    let mut texts = image.split(|&byte| byte == 0).filter_map(|piece| std::str::from_utf8(piece).ok());
    texts.rfind(|text| text.contains("\n.version ") && text.contains("\n.target "))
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

/// Everything that the command printed, whether it worked or not.
pub(super) fn run(command: &mut Command) -> Result<String, String> {
    let output =
        command.stdin(Stdio::null()).output().map_err(|error| format!("it did not start: {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{} ({})", text.trim(), output.status)) }
}
