//! `cargo xtask full`: the long runs.

use anyhow::Result;

use crate::workspace::{Step, Way, Workspace, run};
use crate::{kit, test, timing};

pub const STEPS: &[Step] = &[
    Step {
        name: "nvrtc",
        about: "the suite, with NVRTC's cubins on the stand-in driver",
        run: |workspace| test::suite(workspace, Way::NVRTC),
    },
    Step {
        name: "kit-script",
        about: "the GPU kit's script with a few tests, on the stand-in driver",
        run: kit::rehearse,
    },
    Step {
        name: "kit",
        about: "the GPU kit's script with all its tests, on the stand-in driver",
        run: |workspace| kit::rehearse_with(workspace, &["tune", "compare"]),
    },
    Step {
        name: "fuzz",
        about: "20,000 random kernels against plain Rust, 1,000 of them on PTX too",
        run: |workspace| {
            let seeds = [("PITCHSTONE_FUZZ", "0..20000"), ("PITCHSTONE_FUZZ_PTX", "1000")];
            run(workspace.cargo().arg("fuzzer").envs(seeds))
        },
    },
    Step {
        name: "folding",
        about: "every scalar operation folded at capture, on all the operands that the suite runs",
        run: |workspace| {
            let tests = workspace.tests()?;
            let mut suite = workspace.command_in(Way::IR, tests.find("test", "suite")?)?;
            run(suite.env("PITCHSTONE_TEST_LONG", "1").args(["language::integers", "language::floats"]))
        },
    },
    Step {
        name: "capture",
        about: "the time and memory of capture in a debug build, at two sizes and at the limits",
        run: |workspace| {
            let as_for_users = "--config=profile.dev.package.pitchstone-codegen.opt-level=0";
            run(workspace.cargo().args(["bench", "--profile=dev", "--bench=capture", as_for_users]))
        },
    },
    Step {
        name: "warm",
        about: "the time of a capture from the disk cache",
        run: |workspace| run(workspace.cargo().args(["bench", "--bench=capture", "--", "warm"])),
    },
    Step { name: "valgrind", about: "the host's unsafe code, under memcheck", run: valgrind },
    Step {
        name: "launch",
        about: "what a launch costs the host",
        run: |workspace| run(workspace.cargo().args(["bench", "--bench", "launch"])),
    },
    Step {
        name: "compilers",
        about: "how long each compiler takes, and a hit in the cache",
        run: timing::compilers,
    },
    Step {
        name: "cub",
        about: "unmodified CUB on the simulator: its results and its counters",
        run: |workspace| cub(workspace, "check").and_then(|()| cub(workspace, "link")),
    },
    Step {
        name: "speed",
        about: "how fast the simulator runs CUB",
        run: |workspace| cub(workspace, "speed"),
    },
    Step {
        name: "fuzz-ptx",
        about: "ten minutes of fuzzing the simulator's PTX parser",
        run: |workspace| {
            // A debug build, for its overflow checks.
            run(workspace.cargo().args([
                "run",
                "--package=pitchstone-simulator",
                "--example=fuzz_ptx",
                "600",
            ]))
        },
    },
];

fn cub(workspace: &Workspace, command: &str) -> Result<()> {
    run(workspace.cargo().args(["run", "--release", "--package=pitchstone-cudart-stand-in", command]))
}

fn valgrind(workspace: &Workspace) -> Result<()> {
    let tests = workspace.tests()?;
    let (suite, driver) = (tests.find("test", "suite")?, tests.find("test", "driver")?);
    // Those left out would take minutes each.
    let host = ["host::", "--skip=stress", "--skip=huge", "--skip=cache_is", "--skip=thousands"];
    let runs = [
        (Way::IR, tests.find("lib", "pitchstone_runtime")?, &[][..]),
        (Way::IR, suite, &host),
        (Way::DRIVER, suite, &host),
        (Way::IR, driver, &["tour::", "after_a_sticky_error"]),
    ];
    for (way, binary, filters) in runs {
        let mut valgrind = workspace.command_in(way, "valgrind")?;
        valgrind.args(["--quiet", "--error-exitcode=9", "--leak-check=full"]);
        valgrind.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
        run(valgrind.arg(binary).args(filters))?;
    }
    Ok(())
}
