//! `pitchstone doctor`, which checks the settings, the GPUs, the compilers, NCCL and the cache, and then runs
//! a kernel.
//!
//! Each finding is `ok`, a *note* or a *problem*. A problem would make a program fail, and sets the exit
//! status. A note is a missing feature that Pitchstone works around, or advice.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use pitchstone::__private::{check_settings, describe_nccl};
use pitchstone::ErrorKind;
use pitchstone::prelude::*;
use pitchstone_codegen::toolchain::{self, Environment, Gpu, Scratch};

use crate::cache::{self, count};
use crate::{run, setup};

/// Prints the findings, and counts the problems among them.
struct Report<'a> {
    out: &'a mut dyn Write,
    problems: usize,
}

impl Report<'_> {
    fn heading(&mut self, title: &str) -> io::Result<()> {
        writeln!(self.out, "{title}")
    }

    fn row(&mut self, verdict: &str, text: impl Display) -> io::Result<()> {
        writeln!(self.out, "  {verdict:9}{}", format!("{text:#}").replace('\n', "\n           "))
    }

    fn ok(&mut self, text: impl Display) -> io::Result<()> {
        self.row("ok", text)
    }

    fn note(&mut self, text: impl Display) -> io::Result<()> {
        self.row("note", text)
    }

    fn problem(&mut self, text: impl Display) -> io::Result<()> {
        self.problems += 1;
        self.row("PROBLEM", text)
    }
}

pub fn run(environment: &Environment, out: &mut dyn Write) -> Result<ExitCode> {
    let report = &mut Report { out, problems: 0 };
    settings(report, environment)?;
    let gpus = gpus(report)?;
    compilers(report, environment, &gpus)?;
    collectives(report, environment, &gpus)?;
    caches(report, environment)?;
    // After a problem, the trial kernel would only fail for the same reason.
    if report.problems == 0 {
        report.heading("A trial kernel")?;
        match trial(environment) {
            Ok(text) => report.ok(text)?,
            Err(error) => report.problem(error)?,
        }
    }
    writeln!(report.out, "\nFound {}.", count(report.problems, "problem"))?;
    Ok(if report.problems == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Reports each `PITCHSTONE_*` variable that is set, and whether its name and value are valid.
fn settings(report: &mut Report, environment: &Environment) -> io::Result<()> {
    report.heading("Settings")?;
    let known = check_settings(environment);
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let ours = names.filter(|name| name.to_uppercase().starts_with("PITCHSTONE_"));
    let mut set: Vec<_> = ours.filter_map(|name| Some((environment.var(&name)?, name))).collect();
    set.sort_by(|a, b| a.1.cmp(&b.1));
    if set.is_empty() {
        report.ok("no PITCHSTONE_* variable is set")?;
    }
    for (value, name) in set {
        match known.iter().find(|(known, _)| *known == name) {
            // The token is a secret, and people paste this report in public.
            Some(_) if name == "PITCHSTONE_TOKEN" => report.ok(format!("{name} is set"))?,
            Some((_, Ok(()))) => report.ok(format!("{name}={}", value.display()))?,
            Some((_, Err(error))) => report.problem(error)?,
            None => {
                let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                report.note(format!("{name} is not a setting. These are:\n{}", names.join(", ")))?;
            }
        }
    }
    Ok(())
}

/// Reports each GPU and its capabilities, and returns the GPUs that could be opened.
fn gpus(report: &mut Report) -> io::Result<Vec<Gpu>> {
    report.heading("Devices")?;
    // These settings are overridden, since a bad one has been reported already and must not hide the GPUs.
    let builder = Cuda::builder()
        .__override_variable("PITCHSTONE_MEMORY", "")
        .__override_variable("PITCHSTONE_SEED", "");
    let builder = builder.__override_variable("PITCHSTONE_DEVICE", "cuda:0");
    let all = match builder.__devices() {
        Ok(all) => all,
        Err(error) if error.kind() == ErrorKind::NoDevice => {
            let advice = "To use a GPU, install NVIDIA's driver for CUDA 12 or later, and see that \
                          CUDA_VISIBLE_DEVICES does not hide it";
            return report
                .note(format!("{error}, so kernels run on the simulator.\n{advice}"))
                .map(|()| Vec::new());
        }
        Err(error) => return report.problem(error).map(|()| Vec::new()),
    };
    let mut open = Vec::new();
    for properties in all {
        match builder.clone().device(properties.ordinal).build() {
            Ok(cuda) => {
                open.push(properties.__gpu());
                report.ok(format!("{properties}\n  default pool        {}", cuda.pool().kind()))?;
                capabilities(report, cuda.capabilities())?;
                advice(report, &cuda)?;
            }
            Err(error) => report.problem(format!("{properties}\nIt does not open: {error}"))?,
        }
    }
    Ok(open)
}

/// Adds notes on a GPU that is too old, is integrated, or cannot create a memory pool.
fn advice(report: &mut Report, cuda: &Cuda) -> io::Result<()> {
    let (properties, pool) = (cuda.properties(), cuda.pool());
    if properties.__gpu().arch.number() < Gpu::LEAST_ARCH {
        report.note(format!(
            "Pitchstone supports GPUs from sm_{} on. On {}, sums, scans, filters and sorts do not compile",
            Gpu::LEAST_ARCH,
            properties.arch()
        ))?;
    }
    if properties.is_integrated && pool.kind() == PoolKind::Managed {
        report.note(
            "it shares the host's memory, and may not cache managed memory. Unless a program needs `as_slice`, set \
             PITCHSTONE_MEMORY=device",
        )?;
    }
    if cuda.capabilities().pools && !pool.is_native() {
        report
            .note("the driver refuses to make a pool, so Pitchstone pools memory itself; see `ulimit -v`")?;
    }
    Ok(())
}

/// Lists the capabilities that a GPU has, and notes what happens without each that it lacks.
fn capabilities(report: &mut Report, can: Capabilities) -> io::Result<()> {
    const OLD: &str = "a driver for CUDA 13 may add them";
    let all = [
        (can.pools, "device pools", "Pitchstone pools memory itself"),
        (can.managed_memory, "managed memory", "use device or pinned memory"),
        (can.concurrent_managed_access, "concurrent managed access", "prefer device or pinned memory"),
        (can.managed_pools, "managed pools", &format!("the default pool is of device memory; {OLD}")),
        (can.host_pools, "host pools", &format!("Pitchstone pins pages itself; {OLD}")),
        (can.host_numa_pools, "NUMA pools", &format!("Pitchstone places pages itself; {OLD}")),
        (can.location_advice, "location advice", "managed memory has no preferred location"),
        (can.numa_advice, "NUMA advice", "managed memory cannot prefer a node; that needs CUDA 12.2"),
        (can.graphs, "graphs", "a replay queues its steps one by one; update the driver"),
        (can.textures, "textures", "making one is an error; update the driver"),
    ];
    let present: Vec<_> = all.iter().filter(|(has, ..)| *has).map(|(_, name, _)| *name).collect();
    if !present.is_empty() {
        report.ok(format!("it has {}", present.join(", ")))?;
    }
    let mut absent = all.iter().filter(|(has, ..)| !has);
    absent.try_for_each(|(_, name, outcome)| report.note(format!("no {name}: {outcome}")))
}

/// Reports nvcc, NVRTC and cargo, and whether the compiler suits each GPU.
fn compilers(report: &mut Report, environment: &Environment, gpus: &[Gpu]) -> io::Result<()> {
    report.heading("Compilers")?;
    let mut any = false;
    for (name, label) in [("nvcc", "nvcc"), ("nvrtc", "NVRTC")] {
        match setup::find_compiler(environment, name, gpus.first().copied()) {
            Ok(compiler) => {
                any = true;
                report.ok(compiler)?;
            }
            Err(error) => match error.downcast_ref() {
                Some(toolchain::Error::NotFound { tried, .. }) => {
                    report.note(format!(
                        "no working {label}; `pitchstone setup` installs one\n{}",
                        tried.join("\n")
                    ))?;
                }
                _ => report.problem(error)?,
            },
        }
    }
    for &gpu in gpus {
        // A mismatch is only a note, since forward-compatibility libraries may let the driver load newer
        // code. The trial kernel decides.
        if let Ok(compiler) = toolchain::Compiler::find(environment, Some(gpu))
            && let Some(why) = compiler.mismatch(gpu)
        {
            report
                .note(format!("{compiler} does not fit: {why}. `pitchstone setup` installs one that does"))?;
        }
    }
    match (any, !gpus.is_empty()) {
        (false, true) => {
            report.problem("a GPU needs a compiler to capture kernels; run `pitchstone setup`")?
        }
        (false, false) => report.ok("the simulator needs neither")?,
        (true, _) => {}
    }
    match run::cargo_version() {
        Ok(version) => report.ok(format!("{version}, for scripts")),
        Err(error) => report.note(error),
    }
}

/// Reports whether NCCL can be loaded.
fn collectives(report: &mut Report, environment: &Environment, gpus: &[Gpu]) -> io::Result<()> {
    report.heading("Collectives")?;
    match describe_nccl(environment, gpus.first().copied()) {
        Ok(found) => report.ok(found),
        // Most programs do not use NCCL, so its absence is a problem only if the user has named a library.
        Err(error) if environment.var("PITCHSTONE_NCCL").is_none() => report.note(error),
        Err(error) => report.problem(error),
    }
}

/// Reports the parts of the cache, and whether it is writable.
fn caches(report: &mut Report, environment: &Environment) -> io::Result<()> {
    report.heading("Cache")?;
    match cache::rows(environment) {
        Ok(rows) => rows.iter().try_for_each(|(name, row)| report.ok(format!("{name}: {row}")))?,
        Err(error) => return report.note(error),
    }
    let folder = environment.cache().unwrap_or_default();
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    if let Err(error) = tempfile::tempfile_in(nearest) {
        report.note(format!(
            "cannot write to {}: {error}.\nEach run compiles its kernels again, and scripts cannot be built; \
             set PITCHSTONE_CACHE to another folder",
            folder.display()
        ))?;
    }
    Ok(())
}

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

/// Compiles and runs saxpy as a program would, with the user's settings.
fn trial(environment: &Environment) -> Result<String> {
    // The cache is empty, since a hit would not show that the compiler works. It is kept after an error,
    // whose message names a file in it.
    let cache = Scratch::new(environment)?;
    let outcome = saxpy_on(&Cuda::builder().__override_variable("PITCHSTONE_CACHE", cache.path()).build()?);
    outcome.inspect_err(|_| drop(cache.keep()))
}

fn saxpy_on(cuda: &Cuda) -> Result<String> {
    let (x, y) = (random_vec::<f32>(1000), random_vec::<f32>(1000));
    let found = cuda.capture(128, saxpy)?.call((2.0, &cuda.copy_in(&x)?, &cuda.copy_in(&y)?))?.copy_out()?;
    let text = format!("on {}, with the compiler {}", cuda.properties().name, cuda.compiler()?);
    ensure!(
        found.iter().copied().eq(x.iter().zip(&y).map(|(x, y)| 2.0 * x + y)),
        "saxpy is wrong {text}. Please report this; PITCHSTONE_PASSES=required or another compiler may avoid it"
    );
    Ok(format!("saxpy is right {text}"))
}
