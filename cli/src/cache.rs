//! `pitchstone cache`, which shows the size of each part of the cache, or clears it.

use std::io::Write;

use anyhow::Result;
use pitchstone_codegen::toolchain::{Cache, Environment, Toolkit, installed, nccl};

use crate::builds::{Builds, size};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show where each part is, and its size (the default)
    Show,
    /// Remove compiled kernels and builds of scripts; tuning results and the installed compilers stay
    Clear {
        /// Remove only this part
        #[arg(ignore_case = true)]
        part: Option<Part>,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Generated CUDA C, and what was compiled from it
    Kernels,
    /// What `pitchstone run` built
    Scripts,
}

pub fn run(environment: &Environment, action: Option<Action>, out: &mut impl Write) -> Result<()> {
    let Some(Action::Clear { part }) = action else {
        return Ok(rows(environment)?.iter().try_for_each(|(name, row)| writeln!(out, "{name:11}{row}"))?);
    };
    let (kernels, scripts) = (Cache::locate(environment), Builds::locate(environment)?);
    let mut freed = 0;
    if part != Some(Part::Scripts) {
        freed += kernels.usage().bytes;
        kernels.clear()?;
    }
    if part != Some(Part::Kernels) {
        freed += scripts.usage().1;
        scripts.clear()?;
    }
    Ok(writeln!(out, "Removed {}", format_bytes(freed))?)
}

/// Returns the name and a one-line description of each part of the cache.
pub fn rows(environment: &Environment) -> Result<Vec<(&'static str, String)>> {
    let (kernels, scripts) = (Cache::locate(environment), Builds::locate(environment)?);
    let mut rows = Vec::new();
    if let Some(folder) = kernels.folder() {
        let usage = kernels.usage();
        let (bytes, files) = (format_bytes(usage.bytes), count(usage.files, "file"));
        rows.push(("kernels", format!("{bytes} in {files}, at {}", folder.display())));
    }
    let (built, bytes) = scripts.usage();
    let (bytes, built) = (format_bytes(bytes), count(built, "script"));
    rows.push(("scripts", format!("{bytes} for {built}, at {}", scripts.folder.display())));
    for folder in installed(environment) {
        let bytes = format_bytes(size(&folder));
        rows.push(("compilers", format!("{bytes} at {}; delete it to uninstall", folder.display())));
    }
    let libraries = [Toolkit::Cuda13, Toolkit::Cuda12].map(|toolkit| nccl::installed(environment, toolkit));
    // The library is in `nvidia/nccl/lib`, four levels below the folder that was installed.
    for folder in libraries.iter().flatten().filter_map(|library| library.ancestors().nth(4)) {
        rows.push((
            "nccl",
            format!("{} at {}; delete it to uninstall", format_bytes(size(folder)), folder.display()),
        ));
    }
    Ok(rows)
}

/// Formats a number with a noun, as in "1 file" or "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn format_bytes(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}
