//! `cargo xtask test`: every test, each way that needs no GPU.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::outside;
use crate::workspace::{Step, Way, Workspace, run, run_all};

pub const STEPS: &[Step] = &[
    Step {
        name: "ir",
        about: "every test, with kernels as IR on the simulator",
        run: |workspace| run(workspace.cargo_test(Way::IR)?.arg("--no-fail-fast")),
    },
    Step {
        name: "ptx",
        about: "the suite, with nvcc's PTX on the simulator",
        run: |workspace| suite(workspace, Way::PTX),
    },
    Step { name: "driver", about: "the suite, through cudarc on the stand-in driver", run: driver },
    Step {
        name: "programs",
        about: "tests/programs, from a crate outside the workspace, each way",
        run: outside::run_programs,
    },
    Step { name: "examples", about: "every example, as IR and as nvcc's PTX", run: examples },
];

pub fn suite(workspace: &Workspace, way: Way) -> Result<()> {
    // nvcc takes minutes over the kernels of these, so `cargo xtask full algorithms` runs them on PTX.
    let skipped = ["algorithms::of_u32", "algorithms::edges", "algorithms::fused::a_", "work::by_sectors"]
        .map(|name| format!("--skip={name}"));
    run(workspace.cargo_test(way)?.args(["--test", "suite", "--"]).args(skipped))
}

/// Runs the suite on the stand-in driver. If the step `ptx` has passed, every kernel must be in the cache already, which
/// checks that generated code is deterministic.
fn driver(workspace: &Workspace) -> Result<()> {
    let before = cached(workspace)?;
    suite(workspace, Way::DRIVER)?;
    let new: Vec<_> = cached(workspace)?.difference(&before).cloned().collect();
    ensure!(
        new.is_empty() || !workspace.passed.contains(&"ptx"),
        "generated CUDA C differs from run to run: {new:#?}"
    );
    Ok(())
}

fn examples(workspace: &Workspace) -> Result<()> {
    let example = |name: &str, way| workspace.command_in(way, workspace.tests()?.find("example", name)?);
    let sources = outside::sources(&workspace.root.join("examples"))?;
    // One way at a time, since both runs of an example may write the same file.
    for way in [Way::IR, Way::PTX] {
        let names = sources.iter().map(|source| source.file_stem().unwrap_or_default().to_string_lossy());
        run_all(names.map(|name| example(&name, way)).collect::<Result<_>>()?)?;
    }
    run(&mut example("tpch", Way::IR)?)
}

fn cached(workspace: &Workspace) -> Result<BTreeSet<PathBuf>> {
    let compiler = workspace.compiler("nvcc")?;
    let folder = compiler.cache().folder().context("there is no cache folder")?;
    std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}
