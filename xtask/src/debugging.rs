//! The steps that test the sanitizer, `pitchstone::testing` and the HTML report.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::outside;
use crate::workspace::{Step, Way, Workspace, output, run};

pub const TEST: &[Step] = &[Step {
    name: "barriers",
    about: "that the sanitizer notices the loss of any one barrier in the examples' kernels",
    run: barriers,
}];

pub const FULL: &[Step] = &[
    Step {
        name: "check",
        about: "how long a typical `testing::check` takes in a debug build",
        run: time_check,
    },
    Step {
        name: "loops",
        about: "that the barriers in 1,500 random nests of loops leave no race",
        run: |workspace| {
            let mut tests = workspace.command_in(Way::IR, workspace.tests()?.find("test", "debugging")?)?;
            run(tests.env("PITCHSTONE_TEST_LONG", "1").arg("barriers::"))
        },
    },
];

/// Prints the best of four timings of a typical `testing::check`, on the IR and on PTX.
fn time_check(workspace: &Workspace) -> Result<()> {
    for way in [Way::IR, Way::PTX] {
        let mut test = workspace.command_in(way, workspace.tests()?.find("test", "suite")?)?;
        test.args(["--exact", "agreement::a_check_passes_what_is_right"]);
        // The first run may have to compile.
        let mut best = f64::INFINITY;
        for _ in 0..4 {
            let start = Instant::now();
            ensure!(output(&mut test)?.contains(" 1 passed"), "the test is gone");
            best = best.min(start.elapsed().as_secs_f64());
        }
        println!("{best:.2} s with the compiler `{}`; the target is 1 s", way.compiler);
    }
    Ok(())
}

/// Runs every example with `PITCHSTONE_SANITIZER=barriers`, which repeats each launch with one barrier
/// removed at a time. Fails if some barrier's removal is never detected.
fn barriers(workspace: &Workspace) -> Result<()> {
    // For each barrier, whether the sanitizer detected its removal in any launch.
    let mut noticed = BTreeMap::<String, bool>::new();
    for source in outside::sources(&workspace.root.join("examples"))? {
        let name = source.file_stem().unwrap_or_default().to_string_lossy();
        let mut example = workspace.command_in(Way::IR, workspace.tests()?.find("example", &name)?)?;
        let output = example.env("PITCHSTONE_SANITIZER", "barriers").output()?;
        let printed = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{name} failed: {printed}");
        for line in printed.lines().filter_map(|line| line.strip_prefix("without ")) {
            if let Some((barrier, outcome)) = line.rsplit_once(" => ") {
                *noticed.entry(barrier.to_owned()).or_default() |= outcome != "unnoticed";
            }
        }
    }
    let idle: Vec<_> = noticed.iter().filter(|(_, noticed)| !**noticed).map(|(barrier, _)| barrier).collect();
    eprintln!("the loss of {} of {} barriers is noticed", noticed.len() - idle.len(), noticed.len());
    ensure!(!noticed.is_empty(), "no barrier was tried");
    ensure!(idle.is_empty(), "these are needless, or the sanitizer is blind to their loss: {idle:#?}");
    Ok(())
}
