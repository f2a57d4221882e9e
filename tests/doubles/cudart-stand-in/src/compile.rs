//! Compiles one file of baselines, called a *unit*, together with a CUDA runtime into a shared library.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use pitchstone_codegen::toolchain::{Compiler, Environment};

const SOURCES: [(&str, &str); 4] = [
    ("hooks.h", include_str!("../cuda/hooks.h")),
    ("over_driver.cpp", include_str!("../cuda/over_driver.cpp")),
    ("baseline.cuh", include_str!("../cuda/baselines/baseline.cuh")),
    ("runtime.cpp", include_str!("../cuda/runtime.cpp")),
];

macro_rules! units {
    ($($name:literal)*) => { [$(include_str!(concat!("../cuda/baselines/", $name, ".cu"))),*] };
}

const UNITS: [&str; 10] =
    units!("plain" "reductions" "scans" "filters" "runs" "segments" "merges" "sorts" "pair_sorts" "curand");

/// Returns the source of the unit that defines a baseline.
pub fn unit_of(baseline: &str) -> Result<&'static str> {
    let defines =
        |line: &str| line.split_once('(').is_some_and(|(_, rest)| rest.split(',').next() == Some(baseline));
    UNITS
        .into_iter()
        .find(|unit| unit.lines().any(defines))
        .with_context(|| format!("there is no baseline `{baseline}`"))
}

/// Compiles the units of these baselines in parallel. Errors are ignored here, and recur when the baseline is
/// run.
pub fn prepare(build: Build, baselines: &[&str]) {
    let units: BTreeSet<&str> = baselines.iter().filter_map(|baseline| unit_of(baseline).ok()).collect();
    let waiting = Mutex::new(units.into_iter());
    let next = || waiting.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|unit| _ = library(build, unit)));
        }
    });
}

/// `-Bsymbolic` keeps CUB on its own runtime even if the process has loaded another.
const OPTIONS: &str = "-O3 -std=c++17 -lineinfo --no-compress -Xptxas=-v --cudadevrt none --no-device-link -shared \
                       -Xcompiler=-fPIC -Xlinker=-Bsymbolic -Xlinker=--no-undefined -ldl -o cub.so baselines.cu";

/// How to build the baselines.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Build {
    /// The compute capability of the device.
    pub compute_capability: (u32, u32),

    /// Whether to link NVIDIA's CUDA runtime, which needs NVIDIA's driver, rather than the stand-in runtime.
    pub real_runtime: bool,
}

/// Builds one unit, and returns the library's path and ptxas's log. Both are cached beside the running
/// program, since nvcc is slow.
pub fn library(build: Build, unit: &str) -> Result<(PathBuf, String)> {
    let compiler = Compiler::find(&Environment::current().with("PITCHSTONE_COMPILER", "nvcc"), None)?;
    let mut key = DefaultHasher::new();
    (SOURCES, unit, OPTIONS, build, compiler.to_string()).hash(&mut key);
    let kept = env::current_exe()?.with_file_name(format!("cub-{:016x}", key.finish()));
    if !kept.exists() {
        let folder = tempfile::tempdir_in(kept.parent().context("this program is in no folder")?);
        let folder = folder.context("the folder of this program must be writable; copy it to one that is")?;
        eprintln!("compiling some baselines with {compiler}");
        SOURCES
            .into_iter()
            .chain([("baselines.cu", unit)])
            .try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
        let path = compiler.path().context("nvcc has no path")?;
        let mut nvcc = Command::new(path);
        nvcc.current_dir(folder.path()).args(OPTIONS.split_whitespace());
        let (major, minor) = build.compute_capability;
        nvcc.args([format!("-arch=sm_{major}{minor}"), format!("-DARCH={major}{minor}")]);

        match build.real_runtime {
            // nvcc looks in `lib64`, which NVIDIA's wheels call `lib`.
            true => nvcc.arg("-L").arg(path.with_file_name("../lib")),
            false => nvcc.args(["-cudart", "none", "runtime.cpp", "over_driver.cpp"]),
        };
        let output = nvcc.output().context("nvcc did not start")?;
        let log = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "nvcc could not compile CUB:\n{}", String::from_utf8_lossy(&log));
        fs::write(folder.path().join("ptxas.log"), log)?;
        // Another process may have got there first.
        fs::rename(folder.path(), &kept).or_else(|error| if kept.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok((kept.join("cub.so"), fs::read_to_string(kept.join("ptxas.log"))?))
}

/// Returns a kernel's register count from ptxas's log. CUB's grid sizes depend on it, through occupancy.
pub fn registers(log: &str, kernel: &str) -> Option<u32> {
    let (_, report) = log.split_once(&format!("entry function '{kernel}'"))?;
    report.split_once("Used ")?.1.split(' ').next()?.parse().ok()
}

/// Returns the bytes of a kernel's spill stores from ptxas's log.
pub fn spill_bytes(log: &str, kernel: &str) -> Option<u32> {
    let (_, report) = log.split_once(&format!("entry function '{kernel}'"))?;
    report.split_once(" bytes spill stores")?.0.rsplit(' ').next()?.parse().ok()
}
