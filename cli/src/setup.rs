//! `pitchstone setup`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use pitchstone::__private::describe_nccl;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, Compiler, Environment, Gpu, Scratch, Toolkit, install, nccl};

use crate::tell;

pub fn run(environment: &Environment, force: bool, nccl: bool, out: &mut impl Write) -> Result<()> {
    for (toolkit, gpu) in needed()? {
        match nccl {
            true => set_up_nccl(environment, toolkit, gpu, force, out)?,
            false => set_up(environment, toolkit, gpu, force, out)?,
        }
    }
    Ok(())
}

/// The toolkits that this machine's GPUs need, each with the oldest GPU that it is to serve.
fn needed() -> Result<BTreeMap<Toolkit, Option<Gpu>>> {
    // A driver that is broken is for `doctor` to report.
    let mut gpus = Cuda::builder().device(0).__devices().unwrap_or_default();
    gpus.sort_by_key(|gpu| gpu.compute_capability);
    let mut needed = BTreeMap::new();
    for gpu in gpus.iter().map(Properties::__gpu) {
        let (major, minor) = gpu.driver;
        let Some(toolkit) = Toolkit::serving(gpu) else {
            bail!(
                "the driver is of CUDA {major}.{minor}; install NVIDIA's driver for CUDA 12 or later first"
            );
        };
        needed.entry(toolkit).or_insert(Some(gpu));
    }
    Ok(if needed.is_empty() { [(Toolkit::Cuda13, None)].into() } else { needed })
}

fn set_up(
    environment: &Environment,
    toolkit: Toolkit,
    gpu: Option<Gpu>,
    force: bool,
    out: &mut impl Write,
) -> Result<()> {
    let names: &[&str] = match toolkit {
        Toolkit::Cuda13 => &["nvcc", "nvrtc"],
        Toolkit::Cuda12 => &["nvrtc"],
    };
    let found = names.iter().map(|name| Ok(format!("\n  {}", working(environment, name, gpu)?)));
    if !force && let Ok(found) = found.collect::<Result<String>>() {
        return Ok(writeln!(out, "Nothing to install. These work:{found}")?);
    }
    ensure!(!cfg!(target_os = "macos"), "NVIDIA has no compilers for macOS; the simulator needs none");
    if let (Toolkit::Cuda12, Some(Gpu { arch, driver: (major, minor) })) = (toolkit, gpu) {
        tell(&format!(
            "CUDA 13 cannot serve {arch} on a driver of CUDA {major}.{minor}, so this installs NVRTC 12"
        ));
    }
    let folder = install(environment, toolkit, tell)?;
    writeln!(out, "The compilers are in {}", folder.display())?;

    let own = environment.clone().with("CUDA_HOME", &folder);
    let (name, compiler) = match (working(&own, names[0], gpu), names) {
        (Err(why), [_, other]) => {
            let compiler =
                working(&own, other, gpu).context("they are installed, but neither can compile")?;
            writeln!(out, "nvcc cannot compile, so Pitchstone takes NVRTC: {why:#}")?;
            (other, compiler)
        }
        (outcome, _) => (&names[0], outcome.context("they are installed, but cannot compile")?),
    };
    // The search comes to this toolkit last.
    if let Ok(first) = named(environment, name, gpu)
        && first.path() != compiler.path()
    {
        writeln!(out, "Pitchstone still takes {first}, unless you set CUDA_HOME to that folder")?;
    }
    Ok(())
}

fn set_up_nccl(
    environment: &Environment,
    toolkit: Toolkit,
    gpu: Option<Gpu>,
    force: bool,
    out: &mut impl Write,
) -> Result<()> {
    if !force && let Ok(found) = describe_nccl(environment, gpu) {
        return Ok(writeln!(out, "Nothing to install. This works: {found}")?);
    }
    ensure!(cfg!(target_os = "linux"), "NVIDIA's wheel of NCCL is for Linux; simulated ranks need none");
    let library = nccl::install(environment, toolkit, tell)?;
    // The search comes first, since the loader gives a library that is open already to all who ask for its name.
    let first = describe_nccl(environment, gpu);
    let own = describe_nccl(&environment.clone().with("PITCHSTONE_NCCL", library), gpu)?;
    writeln!(out, "Installed {own}")?;
    match first {
        Ok(first) if first == own => {}
        Ok(first) => {
            writeln!(out, "Pitchstone still takes {first}, unless you set PITCHSTONE_NCCL to the new one")?
        }
        Err(why) => writeln!(out, "Set PITCHSTONE_NCCL to that file, since otherwise Pitchstone {why}")?,
    }
    Ok(())
}

/// The compiler of this kind, whatever `PITCHSTONE_COMPILER` says.
pub fn named(environment: &Environment, name: &str, gpu: Option<Gpu>) -> Result<Compiler> {
    Ok(Compiler::find(&environment.clone().with("PITCHSTONE_COMPILER", name), gpu)?)
}

fn working(environment: &Environment, name: &str, gpu: Option<Gpu>) -> Result<Compiler> {
    // An empty cache, since a hit would prove nothing.
    let cache = Scratch::new(environment)?;
    let compiler = named(&environment.clone().with("PITCHSTONE_CACHE", cache.path()), name, gpu)?;
    if let Some(why) = gpu.and_then(|gpu| compiler.mismatch(gpu)) {
        bail!("{compiler} does not fit: {why}");
    }
    let arch = gpu.map_or(Arch::SM_90, |gpu| gpu.arch);
    compiler.compile("trial", "extern \"C\" __global__ void trial(int* x) { *x = 1; }", arch)?;
    Ok(compiler)
}
