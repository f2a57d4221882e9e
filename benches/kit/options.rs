//! Parses the benchmark's command line.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::everyday::{ALL, Everyday};
use crate::host;
use crate::jobs::basic::ROW;
use crate::jobs::{self, Entry};

/// The allowed sizes, as powers of two: from one row of the softmax, to the most that fits CUB's `int`
/// lengths.
const LOG2: RangeInclusive<u32> = ROW.ilog2()..=30;

pub fn usage() -> String {
    let group = |all: &[Entry]| {
        format!("  {}: {}", all[0].group, all.iter().map(|job| job.name).collect::<Vec<_>>().join(", "))
    };
    format!(
        "Options:
  --only JOB,...   some of the jobs below, or of their groups: algorithms, the groups of those, host, basic, varied, assorted
  --log2 N,...     the algorithms' sizes, of 2^N elements; on a GPU 16,20,24,28 and on the simulator 22
  --without-cub    leave out CUB and cuBLAS; CUB takes minutes to compile
  --sweep          try other tilings of our algorithms instead, at the last size
  --json FILE      also write the figures there, after each contender
  --list           only name the jobs that are chosen

Algorithms, by group:
{}

The host's costs: {}

Everyday kernels, each beside plain CUDA C at a size of its own: {}",
        jobs::ALL.chunk_by(|a, b| a.group == b.group).map(group).collect::<Vec<_>>().join("\n"),
        host::NAMES.join(", "),
        ALL.iter().map(|kernel| kernel.name).collect::<Vec<_>>().join(", ")
    )
}

#[derive(Default)]
pub struct Options {
    /// The chosen algorithms.
    pub jobs: Vec<&'static Entry>,
    pub host: Vec<&'static str>,
    pub everyday: Vec<&'static Everyday>,
    /// The sizes from `--log2`. If there are none, the device's default sizes are used.
    pub log2: Vec<u32>,
    pub with_cub: bool,
    pub sweep: bool,
    pub list: bool,
    pub json: Option<PathBuf>,
}

impl Options {
    pub fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Options> {
        let mut options = Options {
            jobs: jobs::ALL.iter().collect(),
            host: host::NAMES.into(),
            everyday: ALL.iter().collect(),
            with_cub: true,
            ..Options::default()
        };
        while let Some(flag) = words.next() {
            let flag = flag.to_string_lossy();
            let mut value = || words.next().with_context(|| format!("{flag} needs a value"));
            match &*flag {
                "--only" => options.choose(&value()?.to_string_lossy())?,
                "--log2" => {
                    options.log2 = value()?.to_string_lossy().split(',').map(log2).collect::<Result<_>>()?
                }
                "--json" => options.json = Some(value()?.into()),
                "--without-cub" => options.with_cub = false,
                "--sweep" => options.sweep = true,
                "--list" => options.list = true,
                // Cargo passes this.
                "--bench" => {}
                _ => bail!("there is no option {flag}"),
            }
        }
        if options.sweep {
            (options.host, options.everyday) = Default::default();
        }
        Ok(options)
    }

    /// Returns the names of all chosen jobs.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.jobs
            .iter()
            .map(|job| job.name)
            .chain(self.host.iter().copied())
            .chain(self.everyday.iter().map(|kernel| kernel.name))
    }

    /// Chooses only the jobs and groups in a comma-separated list.
    fn choose(&mut self, list: &str) -> Result<()> {
        (self.jobs, self.host, self.everyday) = Default::default();
        for name in list.split(',') {
            let before = self.names().count();
            self.jobs
                .extend(jobs::ALL.iter().filter(|job| [job.name, job.group, "algorithms"].contains(&name)));
            self.host.extend(host::NAMES.into_iter().filter(|&job| [job, "host"].contains(&name)));
            self.everyday.extend(ALL.iter().filter(|kernel| [kernel.name, kernel.set()].contains(&name)));
            ensure!(self.names().count() > before, "there is no job {name:?}");
        }
        Ok(())
    }
}

fn log2(text: &str) -> Result<u32> {
    let (least, most) = LOG2.into_inner();
    let parsed = text.parse().ok().filter(|n| LOG2.contains(n));
    parsed.with_context(|| format!("--log2 takes numbers from {least} to {most}, not {text:?}"))
}
