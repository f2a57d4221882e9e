//! The long steps that test tensor cores. They check the simulator against "witnesses", which are other
//! projects' kernels and recorded hardware results, and run our kernels on many shapes.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace::{Step, Way, Workspace, run};

/// The Python packages for the witnesses. Triton can compile without a GPU, and CUTLASS's package holds its
/// headers. Neither needs its dependencies for that.
const PACKAGES: [&str; 2] = ["triton==3.9.0", "nvidia-cutlass==4.2.0.0"];

pub const FULL: &[Step] = &[
    Step {
        name: "witnesses",
        about: "CUTLASS's and Triton's kernels on the simulator, and ours beside them",
        run: witnesses,
    },
    Step {
        name: "tiles",
        about: "tiles, pipelines, `Gemm` and `Attention` as IR, and at many shapes on nvcc's PTX",
        run: |workspace| {
            run(workspace.cargo_test(Way::IR)?.args(["--test", "tiles"]))?;
            run(workspace.cargo_test(Way::PTX)?.args(["--test", "tiles"]).env("PITCHSTONE_TEST_LONG", "1"))
        },
    },
];

/// Returns the command that runs `tests/witnesses` on the files in `folder`.
fn tests(workspace: &Workspace, folder: &Path) -> Result<Command> {
    let mut cargo = workspace.cargo_test(Way::PTX)?;
    cargo.env("PITCHSTONE_WITNESSES", folder).args(["--test", "witnesses", "--", "--nocapture"]);
    Ok(cargo)
}

/// Installs Triton and CUTLASS, compiles their kernels to PTX, and runs the tests on that PTX.
fn witnesses(workspace: &Workspace) -> Result<()> {
    let (sources, folder) = (workspace.root.join("tests/witnesses"), workspace.target.join("witnesses"));
    let packages = folder.join(PACKAGES.join("+").replace("==", "-"));
    if !packages.is_dir() {
        let partial = folder.join("partial");
        let mut pip = workspace.command("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--upgrade", "--no-deps", "--no-compile", "--target"]);
        run(pip.arg(&partial).args(PACKAGES))?;
        std::fs::rename(partial, &packages)?;
    }

    let mut triton = workspace.command("python3");
    triton.env("PYTHONPATH", &packages).env("TRITON_CACHE_DIR", folder.join("triton-cache"));
    run(triton.env("TRITON_DEFAULT_FP_FUSION", "1").arg(sources.join("triton_kernels.py")).arg(&folder))?;

    let mut nvcc = workspace.command(workspace.compiler("nvcc")?.path().context("nvcc has no path")?);
    nvcc.args(["-ptx", "-arch=sm_80", "-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG", "-I"]);
    nvcc.arg(packages.join("cutlass_library/source/include")).arg(sources.join("cutlass_gemm.cu"));
    run(nvcc.arg("-o").arg(folder.join("cutlass_gemm.ptx")))?;

    run(tests(workspace, &folder)?.args(["--skip", "records::"]))
}

/// Implements `cargo xtask records FOLDER`: compares the simulator with the tensor-core results recorded in
/// `folder`.
pub fn records(folder: &str) -> Result<()> {
    let folder = Path::new(folder).canonicalize().with_context(|| format!("cannot find {folder}"))?;
    for file in ["A100_f16.txt", "H100_f16.txt"] {
        ensure!(
            folder.join(file).is_file(),
            "{} has no {file}; docs/development.md describes it",
            folder.display()
        );
    }
    run(tests(&Workspace::with_toolkit()?, &folder)?.arg("records::"))
}
