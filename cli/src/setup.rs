//! `pitchstone setup`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use pitchstone_codegen::toolchain::{Arch, Compiler, Environment, install};

use crate::tell;

pub fn run(environment: &Environment, force: bool, out: &mut impl Write) -> Result<()> {
    let found = |environment| ["nvcc", "nvrtc"].map(|name| working(environment, name));
    if !force && let [Ok(nvcc), Ok(nvrtc)] = found(environment) {
        return Ok(writeln!(out, "Nothing to install. These work:\n  {nvcc}\n  {nvrtc}")?);
    }
    ensure!(!cfg!(target_os = "macos"), "NVIDIA has no compilers for macOS; the simulator needs none");
    let toolkit = install(environment, tell)?;
    writeln!(out, "The compilers are in {}", toolkit.display())?;

    let nvcc = working(&environment.clone().with("CUDA_HOME", &toolkit), "nvcc");
    let nvcc = nvcc.context("they are installed, but nvcc cannot compile")?;
    // The search comes to this toolkit last.
    if let Ok(first) = named(environment, "nvcc")
        && first.path() != nvcc.path()
    {
        writeln!(out, "Pitchstone still takes {first}, unless you set CUDA_HOME to that folder")?;
    }
    Ok(())
}

/// The compiler of this kind, whatever `PITCHSTONE_COMPILER` says.
pub fn named(environment: &Environment, name: &str) -> Result<Compiler> {
    Ok(Compiler::find(&environment.clone().with("PITCHSTONE_COMPILER", name), None)?)
}

fn working(environment: &Environment, name: &str) -> Result<Compiler> {
    // An empty cache, since a hit would prove nothing.
    let cache = tempfile::tempdir()?;
    let compiler = named(&environment.clone().with("PITCHSTONE_CACHE", cache.path()), name)?;
    compiler.compile("trial", "extern \"C\" __global__ void trial(int* x) { *x = 1; }", Arch::SM_90)?;
    Ok(compiler)
}
