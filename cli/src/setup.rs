//! `pitchstone setup`, which installs NVIDIA's compilers or NCCL into the cache, unless working ones are
//! found.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use pitchstone::__private::describe_nccl;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{Arch, Compiler, Environment, Gpu, Scratch, Toolkit, install, nccl};

use crate::log;

/// A request to install from one toolkit.
struct Setup<'a> {
    environment: &'a Environment,
    toolkit: Toolkit,
    /// The oldest GPU that the toolkit must serve, if the machine has any.
    gpu: Option<Gpu>,
    /// Whether to install even if a working copy is found.
    force: bool,
}

pub fn run(environment: &Environment, force: bool, nccl: bool, out: &mut impl Write) -> Result<()> {
    for (toolkit, gpu) in needed()? {
        let setup = Setup { environment, toolkit, gpu, force };
        match nccl {
            true => set_up_nccl(setup, out)?,
            false => set_up_compilers(setup, out)?,
        }
    }
    Ok(())
}

/// Returns the toolkits that this machine's GPUs need, each with the oldest GPU that it must serve. With no
/// GPU, that is CUDA 13.
fn needed() -> Result<BTreeMap<Toolkit, Option<Gpu>>> {
    // A broken driver counts as no GPU here; `doctor` reports it.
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

/// Installs the toolkit's compilers, checks that they work, and says if another would still be chosen.
fn set_up_compilers(Setup { environment, toolkit, gpu, force }: Setup, out: &mut impl Write) -> Result<()> {
    let names: &[&str] = match toolkit {
        Toolkit::Cuda13 => &["nvcc", "nvrtc"],
        Toolkit::Cuda12 => &["nvrtc"],
    };
    let found = names.iter().map(|name| Ok(format!("\n  {}", working_compiler(environment, name, gpu)?)));
    if !force && let Ok(found) = found.collect::<Result<String>>() {
        return Ok(writeln!(out, "Nothing to install. These work:{found}")?);
    }
    ensure!(!cfg!(target_os = "macos"), "NVIDIA has no compilers for macOS; the simulator needs none");
    if let (Toolkit::Cuda12, Some(Gpu { arch, driver: (major, minor) })) = (toolkit, gpu) {
        log(&format!(
            "CUDA 13 cannot serve {arch} on a driver of CUDA {major}.{minor}, so this installs NVRTC 12"
        ));
    }
    let folder = install(environment, toolkit, log)?;
    writeln!(out, "The compilers are in {}", folder.display())?;

    let own = environment.clone().with("CUDA_HOME", &folder);
    let (name, compiler) = match (working_compiler(&own, names[0], gpu), names) {
        (Err(why), [_, other]) => {
            let compiler =
                working_compiler(&own, other, gpu).context("they are installed, but neither can compile")?;
            writeln!(out, "nvcc cannot compile, so Pitchstone takes NVRTC: {why:#}")?;
            (other, compiler)
        }
        (outcome, _) => (&names[0], outcome.context("they are installed, but cannot compile")?),
    };
    // The search for a compiler tries the installed toolkit last, so another may still win.
    if let Ok(first) = find_compiler(environment, name, gpu)
        && first.path() != compiler.path()
    {
        writeln!(out, "Pitchstone still takes {first}, unless you set CUDA_HOME to that folder")?;
    }
    Ok(())
}

/// Installs the toolkit's NCCL, checks that it loads, and says if another would still be chosen.
fn set_up_nccl(Setup { environment, toolkit, gpu, force }: Setup, out: &mut impl Write) -> Result<()> {
    if !force && let Ok(found) = describe_nccl(environment, gpu) {
        return Ok(writeln!(out, "Nothing to install. This works: {found}")?);
    }
    ensure!(cfg!(target_os = "linux"), "NVIDIA's wheel of NCCL is for Linux; simulated ranks need none");
    let library = nccl::install(environment, toolkit, log)?;
    // The default search must run first. Once the new library is loaded, the dynamic loader returns it for
    // any request by the same name.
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

/// Finds the compiler called `name` (`nvcc` or `nvrtc`), whatever `PITCHSTONE_COMPILER` says.
pub fn find_compiler(environment: &Environment, name: &str, gpu: Option<Gpu>) -> Result<Compiler> {
    Ok(Compiler::find(&environment.clone().with("PITCHSTONE_COMPILER", name), gpu)?)
}

/// Finds the compiler called `name`, and fails unless it suits `gpu` and compiles a small kernel.
fn working_compiler(environment: &Environment, name: &str, gpu: Option<Gpu>) -> Result<Compiler> {
    // The cache is empty, since a hit would not show that the compiler works.
    let cache = Scratch::new(environment)?;
    let compiler = find_compiler(&environment.clone().with("PITCHSTONE_CACHE", cache.path()), name, gpu)?;
    if let Some(why) = gpu.and_then(|gpu| compiler.mismatch(gpu)) {
        bail!("{compiler} does not fit: {why}");
    }
    let arch = gpu.map_or(Arch::SM_90, |gpu| gpu.arch);
    compiler.compile("trial", "extern \"C\" __global__ void trial(int* x) { *x = 1; }", arch)?;
    Ok(compiler)
}
