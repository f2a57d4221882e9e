//! Builds and tests the GPU kit: the test suite and the benchmark as two compressed binaries, and a script
//! that runs them. The kit is for a host that has a GPU and nvcc, but no Rust toolchain and no network.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::workspace::{Artifacts, Way, Workspace, output, run};

const MOST_BYTES: u64 = 60 << 20;

/// Implements `cargo xtask gpu-kit`: builds the kit in `gpu-kit/`.
pub fn build() -> Result<()> {
    let workspace = Workspace::new()?;
    let bench = Artifacts::build(workspace.cargo().args(["bench", "--bench", "kit", "--no-run"]))?;
    let folder = workspace.root.join("gpu-kit");
    let bytes = assemble(&workspace, bench.find("bench", "kit")?, &folder)?;
    println!(
        "{} holds {:.1} MiB. On the GPU host: gpu-kit/run.sh RESULTS_FOLDER [STEP...]",
        folder.display(),
        mib(bytes)
    );
    Ok(())
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// Writes the kit into `folder`, and returns its size in bytes. The suite is a debug build, since the debug
/// assertions are part of the test.
fn assemble(workspace: &Workspace, bench: &Path, folder: &Path) -> Result<u64> {
    fs::create_dir_all(folder)?;
    for (name, binary) in [("suite", workspace.tests()?.find("test", "suite")?), ("bench", bench)] {
        run(workspace.command("strip").arg("-o").arg(folder.join(name)).arg(binary))?;
        run(workspace.command("gzip").arg("--force").arg(folder.join(name)))?;
    }
    let script = fs::read_to_string(workspace.root.join("xtask/gpu-kit.sh"))?;
    let revision = output(workspace.command("git").args(["describe", "--always", "--dirty"]));
    fs::copy(workspace.root.join("xtask/gpu-kit.sh"), folder.join("run.sh"))?;
    fs::write(
        folder.join("run.sh"),
        script.replace("@REVISION@", revision.as_deref().unwrap_or("unknown").trim()),
    )?;

    let bytes = fs::read_dir(folder)?.map(|entry| Ok(entry?.metadata()?.len())).sum::<Result<u64>>()?;
    ensure!(bytes < MOST_BYTES, "{} holds {:.1} MiB, and must stay under 60", folder.display(), mib(bytes));
    Ok(bytes)
}

/// Runs a few of the kit's tests and a small benchmark on the stand-in driver.
pub fn rehearse(workspace: &Workspace) -> Result<()> {
    rehearse_with(
        workspace,
        &[
            "--filter",
            "host::",
            "--only",
            "saxpy,scan-f32,transpose,host,basic/residual,varied/grey",
            "--without-cub",
        ],
    )
}

/// Assembles a kit of debug builds in a temporary folder, runs it on the stand-in driver with `options`, and
/// checks its results archive. Then checks that the script reports several kinds of failure correctly.
pub fn rehearse_with(workspace: &Workspace, options: &[&str]) -> Result<()> {
    let bench =
        Artifacts::build(workspace.cargo().args(["test", "--workspace", "--bench", "kit", "--no-run"]))?;
    let host = tempfile::TempDir::with_prefix("GPU host ")?;
    let bytes = assemble(workspace, bench.find("bench", "kit")?, &host.path().join("kit"))?;
    eprintln!("The kit holds {:.1} MiB", mib(bytes));

    let script = |arguments: &[&str]| -> Result<std::process::Command> {
        let mut command = workspace.command_in(Way::DRIVER, host.path().join("kit/run.sh"))?;
        command.current_dir(host.path()).env_remove("PITCHSTONE_DEVICE").args(arguments);
        // This makes a test fail if it needs managed memory but lacks "managed" in its name, by which the kit
        // skips it.
        command.env("PITCHSTONE_STAND_IN", "no-managed-memory");
        Ok(command)
    };
    let read = |results: &str, file: &str| {
        let archive = host.path().join(results).join("results.tar.gz");
        output(workspace.command("tar").arg("-xzOf").arg(archive).arg(format!("results/{file}")))
    };

    run(script(&["good", "info", "tests", "bench", "--log2", "12"])?.args(options))?;
    ensure!(read("good", "tests.log")?.contains("test result: ok"), "the archive has no test results");
    let measured = read("good", "bench.json")?;
    serde_json::from_str::<serde_json::Value>(&measured).context("bench.json is not JSON")?;
    ensure!(measured.contains("simulator"), "bench.json does not say that its device is a simulator");
    ensure!(
        measured.contains("float4 by hand")
            && measured.contains("plain CUDA C")
            && ["cudarc", "one by one", "copy_to"].iter().all(|contender| measured.contains(contender))
            && !measured.contains("microseconds"),
        "bench.json is wrong: {measured}"
    );

    run(script(&["ranks", "nccl"])?.env("PITCHSTONE_STAND_IN", "two-gpus"))?;
    let log = read("ranks", "nccl.log")?;
    ensure!(
        log.contains("of 1 x") && log.contains("of 2 x"),
        "the step `nccl` left out a communicator: {log}"
    );

    // A run that lacks its device, its tests, its tool or enough time must not be reported as a success.
    let mishaps: [(&[&str], _, _); 5] = [
        (&["bench"], ("PITCHSTONE_STAND_IN", "no-device"), "FAILED"),
        (&["tests", "--filter", "no such test"], ("PITCHSTONE_STAND_IN", ""), "FAILED"),
        (&["memcheck"], ("COMPUTE_SANITIZER", "false"), "FAILED"),
        (&["racecheck"], ("COMPUTE_SANITIZER", "no-such-tool"), "not run"),
        (
            &["bench", "tests", "--only", "sort", "--without-cub", "--log2", "26", "--deadline", "1"],
            ("PITCHSTONE_STAND_IN", ""),
            "FAILED: stopped",
        ),
    ];
    for (arguments, (variable, value), verdict) in mishaps {
        let status = script(&["mishap"])?.args(arguments).env(variable, value).output()?.status;
        let summary = read("mishap", "summary.txt")?;
        let right = summary.contains(verdict) && status.success() != verdict.starts_with("FAILED");
        ensure!(right, "{arguments:?} with {variable}={value} gave {status} and: {summary}");
    }

    // Pitchstone's kernels use NVRTC here, so these nvcc settings break only the CUDA C baseline.
    let breakages = [
        (("NVCC_CCBIN", "/no/such/g++"), "could not compile"),
        (("NVCC_APPEND_FLAGS", "-DblockIdx=threadIdx"), "result is wrong"),
    ];
    for ((variable, value), why) in breakages {
        let mut alone = script(&["alone", "bench", "--only", "saxpy", "--log2", "12", "--without-cub"])?;
        alone.env("PITCHSTONE_COMPILER", "nvrtc").env(variable, value);
        fs::read_dir(host.path().join("kit"))?.flatten().try_for_each(|entry| {
            match entry.path().is_dir() {
                true => fs::remove_dir_all(entry.path()),
                false => Ok(()),
            }
        })?;
        let (status, measured) = (alone.output()?.status, read("alone", "bench.json")?);
        let rows = serde_json::from_str::<serde_json::Value>(&measured)?["results"].to_string();
        let is_ours_kept = rows.contains("Pitchstone") && !rows.contains("float4");
        ensure!(
            !status.success() && is_ours_kept && measured.contains(why),
            "a baseline built with {variable}={value} gave {status} and: {measured}"
        );
    }

    let mut managed = script(&["asked", "managed", "--only", "call", "--log2", "12"])?;
    let status = managed.env_remove("PITCHSTONE_STAND_IN").output()?.status;
    let measured = read("asked", "managed.json")?;
    ensure!(
        status.success() && measured.contains(r#""memory": "managed""#),
        "`managed` gave {status}: {measured}"
    );
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    /// A fake test suite. Test `b` fails together with every later test in its process, as happens after a
    /// GPU fault. Test `d` hangs, and is selected only by an argument that contains `hang`.
    const SUITE: &str = r#"#!/bin/bash
        tests="a b c"; [[ $* == *hang* ]] && tests="a d"; [[ $1 == --exact ]] && tests=$2
        [[ $1 == --list ]] && exec printf '%s: test\n' $tests
        echo "running tests"; verdict=ok
        for test in $tests; do
            [[ $test == b ]] && verdict=FAILED; [[ $test == d ]] && exec sleep 60
            echo "test $test ... $verdict"
        done
        [[ $verdict == ok ]]"#;

    /// Runs the kit's script on the fake suite, through `command`, and expects it to fail. Returns the
    /// summary and the log of the step `tests`.
    fn run_script(command: &[&str], arguments: &[&str]) -> Result<[String; 2]> {
        let kit = tempfile::tempdir()?;
        for name in ["suite", "bench"] {
            fs::write(kit.path().join(name), SUITE)?;
            run(Command::new("gzip").current_dir(&kit).arg(name))?;
        }
        fs::write(kit.path().join("run.sh"), include_str!("../gpu-kit.sh"))?;
        let mut script = Command::new(command[0]);
        script.current_dir(&kit).args(&command[1..]).args(["run.sh", "out"]).args(arguments);
        ensure!(!script.stdout(std::process::Stdio::null()).status()?.success());
        Ok(["summary.txt", "tests.log"]
            .map(|name| fs::read_to_string(kit.path().join("out").join(name)).unwrap()))
    }

    #[test]
    fn a_test_that_fails_is_run_again_alone_which_tells_the_culprit() -> Result<()> {
        let [summary, log] = run_script(&["bash"], &["tests"])?;
        assert!(summary.contains("FAILED; alone, 1 passed and 1 failed (b)"), "{summary}");
        assert!(log.contains("-- c, alone") && !log.contains("-- a"), "{log}");
        Ok(())
    }

    #[test]
    fn one_deadline_ends_all_the_steps() -> Result<()> {
        let start = std::time::Instant::now();
        let [summary, _] =
            run_script(&["bash"], &["tests", "compare", "--filter", "hang", "--deadline", "2"])?;
        assert!(
            summary.matches("FAILED: stopped").count() == 2 && summary.contains("no time for"),
            "{summary}"
        );
        assert!(start.elapsed().as_secs() < 30);
        Ok(())
    }

    #[test]
    fn a_run_that_the_host_kills_keeps_its_log() -> Result<()> {
        let killing = ["timeout", "--signal=KILL", "3", "bash"];
        let [summary, log] = run_script(&killing, &["tests", "--filter", "hang", "--limit", "6"])?;
        assert!(summary.contains("cut off") && log.contains("test a ... ok"), "{summary}{log}");
        Ok(())
    }
}
