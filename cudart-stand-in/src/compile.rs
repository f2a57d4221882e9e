//! Building CUB and the runtime into one shared library.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use pitchstone_codegen::toolchain::{Compiler, Environment};
use pitchstone_simulator::device;

const SOURCES: [(&str, &str); 2] = [
    ("algorithms.cu", include_str!("../cuda/algorithms.cu")),
    ("runtime.cpp", include_str!("../cuda/runtime.cpp")),
];

/// `-Bsymbolic` keeps CUB on this runtime even if the process has loaded NVIDIA's.
const OPTIONS: &str = "-O3 -std=c++17 -lineinfo --no-compress -Xptxas=-v -cudart none --cudadevrt none \
                       --no-device-link -shared -Xcompiler=-fPIC -Xlinker=-Bsymbolic -Xlinker=--no-undefined";

/// The library, and what ptxas said. Both are kept beside this program, since nvcc takes a while.
pub fn library() -> Result<(PathBuf, String)> {
    let compiler = Compiler::find(&Environment::current().with("PITCHSTONE_COMPILER", "nvcc"), None)?;
    let mut key = DefaultHasher::new();
    (SOURCES, OPTIONS, device::ARCH, compiler.to_string()).hash(&mut key);
    let kept = env::current_exe()?.with_file_name(format!("cub-{:016x}", key.finish()));
    if !kept.exists() {
        eprintln!("compiling CUB with {compiler}");
        let folder = tempfile::tempdir_in(kept.parent().context("this program is in no folder")?)?;
        SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        let mut nvcc = Command::new(compiler.path().context("nvcc has no path")?);
        nvcc.current_dir(folder.path()).args(OPTIONS.split_whitespace()).args(SOURCES.map(|(name, _)| name));
        let (major, minor) = device::COMPUTE_CAPABILITY;
        nvcc.args([format!("-arch={}", device::ARCH), format!("-DARCH={major}{minor}")]);
        let output = nvcc.args(["-o", "cub.so"]).output().context("nvcc did not start")?;
        let log = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "nvcc could not compile CUB:\n{}", String::from_utf8_lossy(&log));
        fs::write(folder.path().join("ptxas.log"), log)?;
        // Another process may have got there first.
        fs::rename(folder.path(), &kept).or_else(|error| if kept.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok((kept.join("cub.so"), fs::read_to_string(kept.join("ptxas.log"))?))
}

/// The registers that ptxas gave a kernel. CUB chooses its grids by them.
pub fn registers(log: &str, kernel: &str) -> Option<u32> {
    let (_, report) = log.split_once(&format!("entry function '{kernel}'"))?;
    report.split_once("Used ")?.1.split(' ').next()?.parse().ok()
}
