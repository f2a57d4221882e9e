//! The long steps that test collectives. Each runs tests that are marked `#[ignore]`.

use std::process::Command;

use anyhow::{Result, ensure};
use pitchstone_codegen::toolchain::{Environment, Toolkit, nccl};

use crate::workspace::{Step, Way, Workspace, output, run};

pub const FULL: &[Step] = &[
    Step {
        name: "ranks",
        about: "the sort across 8 and 64 simulated ranks",
        run: |workspace| ignored(&mut tests(workspace, "test", "collective")?, "and_64_ranks"),
    },
    Step {
        name: "nccl",
        about: "NVIDIA's NCCL: its header beside the stand-in, its version and an id",
        run: real,
    },
    Step { name: "mpirun", about: "four processes under Open MPI, of which one is killed", run: mpirun },
];

fn tests(workspace: &Workspace, kind: &str, name: &str) -> Result<Command> {
    workspace.command_in(Way::IR, workspace.tests()?.find(kind, name)?)
}

/// Runs the ignored test whose name contains `filter`, and fails unless exactly one test passes.
fn ignored(tests: &mut Command, filter: &str) -> Result<()> {
    let said = output(tests.args(["--ignored", "--nocapture", filter]))?;
    print!("{said}");
    ensure!(said.contains(" 1 passed"), "no test has {filter} in its name");
    Ok(())
}

/// Installs NVIDIA's NCCL, and runs the tests that need the real library.
fn real(workspace: &Workspace) -> Result<()> {
    let library = nccl::install(&Environment::current(), Toolkit::Cuda13, |line| eprintln!("{line}"))?;
    for (kind, name, filter) in
        [("rlib", "pitchstone_stand_in", "nccl_h"), ("test", "collective", "the_real_library")]
    {
        // Keep NCCL's own sockets on the loopback interface.
        let settings = [("NCCL_SOCKET_IFNAME", "=lo"), ("NCCL_RAS_ENABLE", "0"), ("NCCL_IB_DISABLE", "1")];
        ignored(tests(workspace, kind, name)?.env("PITCHSTONE_NCCL", &library).envs(settings), filter)?;
    }
    Ok(())
}

/// Installs Open MPI and `ip` with apt-get if either is missing, and runs the test that needs `mpirun`.
fn mpirun(workspace: &Workspace) -> Result<()> {
    if ["mpirun", "ip"].iter().any(|program| workspace.command(program).arg("-V").output().is_err()) {
        let install = "apt-get update && apt-get install --yes --no-install-recommends openmpi-bin iproute2";
        let is_root = output(workspace.command("id").arg("-u"))?.trim() == "0";
        run(workspace.command(if is_root { "env" } else { "sudo" }).args(["sh", "-c", install]))?;
    }
    ignored(&mut tests(workspace, "test", "collective")?, "under_mpirun")
}
