//! The long steps that test the example crates which are separate workspaces: a candle custom op, element
//! types from other crates, and kernels that rustc compiles to PTX.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::interop;
use crate::workspace::{Step, Way, Workspace, run};

pub const FULL: &[Step] = &[
    Step {
        name: "candle",
        about: "a custom op, with candle's `cuda` feature, on the stand-in driver",
        run: candle,
    },
    Step { name: "elements", about: "num-complex, mint and ndarray, as IR and as nvcc's PTX", run: elements },
    Step { name: "nvptx", about: "kernels that rustc compiles in a build script", run: nvptx },
];

/// Returns a Cargo command that runs in the example crate `name`, with kernels run as `way` says. These
/// crates have different profiles from the workspace, so they build in the subfolder `target` of its target
/// folder.
fn cargo_in(workspace: &Workspace, name: &str, way: Way, target: &str) -> Result<Command> {
    let mut cargo = workspace.command_in(way, workspace.cargo().get_program())?;
    cargo
        .current_dir(workspace.root.join("examples/crates").join(name))
        .env("CARGO_TARGET_DIR", workspace.target.join(target));
    Ok(cargo)
}

fn elements(workspace: &Workspace) -> Result<()> {
    let cargo = |way| cargo_in(workspace, "elements", way, "others");
    run(cargo(Way::IR)?.args(["fmt", "--check"]))?;
    [Way::IR, Way::PTX]
        .into_iter()
        .try_for_each(|way| run(cargo(way)?.arg("test")).and(run(cargo(way)?.arg("run"))))
}

/// Creates a folder whose `lib64` holds every library that candle links to, under the names that the linker
/// looks for, and returns its path. The cuBLAS and cuRAND libraries are stubs.
fn libraries(workspace: &Workspace, toolkit: &Path) -> Result<PathBuf> {
    let root = workspace.target.join("linked-cuda");
    let lib = root.join("lib64");
    fs::create_dir_all(&lib)?;
    let driver = interop::installation(workspace)?.join("lib64/libcuda.so.1");
    let [runtime, nvrtc] = ["libcudart.so.13", "libnvrtc.so.13"].map(|name| toolkit.join("lib").join(name));
    for (name, file) in [
        ("libcuda.so", &driver),
        ("libcuda.so.1", &driver),
        ("libcudart.so", &runtime),
        ("libnvrtc.so", &nvrtc),
    ] {
        run(workspace.command("ln").arg("-sf").arg(file).arg(lib.join(name)))?;
    }
    for name in ["libcublas.so", "libcublasLt.so", "libcurand.so"] {
        run(workspace
            .command("cc")
            .args(["-shared", "-fPIC", "tests/doubles/math_libraries.c", "-o"])
            .arg(lib.join(name)))?;
    }
    Ok(root)
}

fn candle(workspace: &Workspace) -> Result<()> {
    let nvcc = workspace.compiler("nvcc")?;
    let bin = nvcc.path().and_then(Path::parent).context("nvcc has no folder")?;
    let toolkit = bin.parent().context("nvcc is in no toolkit")?;
    let libraries = libraries(workspace, toolkit)?;
    let path = env::join_paths(
        [bin.to_owned()].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
    )?;

    let cargo = || cargo_in(workspace, "candle", Way::PTX, "candle");
    run(cargo()?.args(["fmt", "--check"]))?;
    let mut cargo = cargo()?;
    cargo.env("PATH", path).env("CUDA_ROOT", &libraries);
    cargo.env("LD_LIBRARY_PATH", env::join_paths([libraries.join("lib64"), toolkit.join("lib")])?);
    // candle compiles its own kernels. To save time, do that for one architecture and with little
    // optimisation.
    cargo.env("CUDA_COMPUTE_CAP", "80").env("NVCC_APPEND_FLAGS", "--Ofast-compile=max");
    run(cargo.args(["run", "--features=cuda"]))
}

fn nvptx(workspace: &Workspace) -> Result<()> {
    run(workspace.command("rustup").args(["component", "add", "rust-src"]))?;
    let runs = [
        (Way::IR, &["fmt", "--check"][..]),
        (Way::IR, &["run"]),
        (Way::DRIVER, &["run"]),
        (Way::IR, &["test"]),
    ];
    runs.into_iter()
        .try_for_each(|(way, arguments)| run(cargo_in(workspace, "nvptx", way, "others")?.args(arguments)))
}
