use pitchstone_codegen::toolchain::nvcc_for_test;
use pitchstone_stand_in::{Pose, StandIn};

use super::*;

/// The doctor, on a machine that the stand-in driver poses as.
fn doctor(machine: &str, settings: &[(&str, &str)], status: i32, words: &[&str]) -> String {
    let (user, driver) = (User::new(), StandIn::new(Pose::Cuda13));
    let mut command = user.command(&["doctor"]);
    command.env("PITCHSTONE_DRIVER", driver.path()).env("PITCHSTONE_STAND_IN", machine);
    command.env("TMPDIR", user.path(""));
    expect(command.envs(settings.iter().copied()), status, words)
}

#[test]
fn no_gpu_is_a_note_and_a_broken_driver_is_a_problem() {
    let none = [("PITCHSTONE_COMPILER", "none")];
    doctor("no-device", &none, 0, &["sees no GPU", "CUDA_VISIBLE_DEVICES", "saxpy is right", "0 problems"]);
    doctor("mismatch", &none, 1, &["PROBLEM", "reinstall the driver", "1 problem."]);
    doctor("no-device", &[none[0], ("PITCHSTONE_DEVICE", "cuda:0")], 1, &["PROBLEM"]);
    doctor("cuda-13", &none, 1, &["PROBLEM"]);
}

#[test]
fn each_gpu_is_listed_with_what_it_lacks() {
    let Some(_) = nvcc_for_test() else { return };
    let report = doctor(
        "two-gpus",
        &[],
        0,
        &["Device 0", "Device 1", "default pool        managed", "saxpy is right"],
    );
    assert!(!report.contains("no managed pools"), "{report}");
    doctor("cuda-12.4", &[], 0, &["no managed pools: the default pool is of device memory", "CUDA 13"]);
    // The trial meets what the search cannot see.
    let no_host = ("NVCC_CCBIN", "/no/such/g++");
    doctor("cuda-13", &[no_host, ("PITCHSTONE_COMPILER", "nvcc")], 1, &["PROBLEM", "could not compile"]);
    doctor("cuda-13", &[no_host], 0, &["saxpy is right", "with the compiler NVRTC"]);
}

#[test]
fn it_advises_on_a_gpu_that_is_old_integrated_or_refuses_pools() {
    let none = [("PITCHSTONE_COMPILER", "none"), ("PITCHSTONE_DEVICE", "sim")];
    let advice = ["from sm_70 on", "PITCHSTONE_MEMORY=device", "ulimit"];
    // Whether it finds a problem depends on whether this machine has a compiler.
    let Some(_) = nvcc_for_test() else { return };
    for (machine, words) in ["pascal", "integrated", "no-address-space"].into_iter().zip(advice) {
        let report = doctor(machine, &none, 0, &[words]);
        assert_eq!(advice.iter().filter(|words| report.contains(*words)).count(), 1, "{report}");
    }
}

#[test]
fn every_setting_ignores_case_and_outer_spaces_and_a_bad_value_lists_the_good_ones() {
    let settings = [
        ("PITCHSTONE_BUDGET", " 100000000 ", "a whole number"),
        ("PITCHSTONE_COMPILER", " None ", "nvcc, nvrtc, none"),
        ("PITCHSTONE_DEVICE", "\tSIM\r", "cuda:N (such as cuda:0), sim"),
        ("PITCHSTONE_MEMORY", " Device", "managed, device"),
        ("PITCHSTONE_PASSES", "REQUIRED ", "all, required"),
        ("PITCHSTONE_SANITIZER", " Off", "on, off, barriers"),
        ("PITCHSTONE_SCHEDULE", " 1 ", "a whole number"),
        ("PITCHSTONE_SEED", " 2 ", "a whole number"),
    ];
    doctor("no-device", &settings.map(|(name, value, _)| (name, value)), 0, &["saxpy is right"]);
    let report = doctor("no-device", &settings.map(|(name, ..)| (name, "bad")), 1, &["8 problems"]);
    for (name, _, good) in settings {
        assert!(report.lines().any(|line| line.contains(name) && line.contains(good)), "{name}: {report}");
    }
    let (user, driver) = (User::new(), StandIn::new(Pose::Cuda13));
    let [cache, library] = [&user.path("spaced"), driver.path()].map(|path| format!(" {} ", path.display()));
    let paths =
        [("PITCHSTONE_CACHE", &*cache), ("PITCHSTONE_DRIVER", &library), ("PITCHSTONE_COMPILER", "none")];
    doctor("no-device", &paths, 0, &["sees no GPU", "/spaced/kernels"]);
    let misspelt = [("PITCHSTONE_DEVCE", "sim"), ("PITCHSTONE_COMPILER", "none")];
    doctor("no-device", &misspelt, 0, &["PITCHSTONE_DEVCE is not a setting", "PITCHSTONE_DEVICE"]);
}

#[test]
fn it_knows_the_settings_that_the_manual_names() {
    let known = pitchstone::__private::check_settings(&pitchstone_codegen::toolchain::Environment::current());
    let manual = concat!(include_str!("../../../docs/host.md"), include_str!("../../../docs/compiling.md"));
    let words = manual.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let named: std::collections::BTreeSet<_> =
        words.filter(|word| word.strip_prefix("PITCHSTONE_").is_some_and(|rest| !rest.is_empty())).collect();
    assert_eq!(named, known.iter().map(|(name, _)| *name).collect());
}
