//! Tests of loading a driver that is missing, broken or incomplete.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::*;

#[test]
fn a_named_driver_that_does_not_open_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let text = folder.path().join("text.so");
    std::fs::write(&text, "no library").unwrap();
    for path in [&folder.path().join("absent.so"), &text, folder.path()] {
        let builder = Cuda::builder().setting("PITCHSTONE_DEVICE", "").setting("PITCHSTONE_DRIVER", path);
        assert_error(builder.build(), ErrorKind::Driver, &[path.to_str().unwrap(), "PITCHSTONE_DRIVER"]);
    }
    assert_error(
        Cuda::builder().driver("libm.so.6").device(0).build(),
        ErrorKind::Driver,
        &["libm.so.6", "cuInit"],
    );
}

#[test]
fn every_missing_required_symbol_is_named() {
    let driver = StandIn::lacking(Pose::Cuda13, &["cuLaunchKernel", "cuEventQuery"]);
    let path = driver.path().to_str().unwrap();
    let result = builder(&driver).setting("PITCHSTONE_DEVICE", "").build();
    assert_error(result, ErrorKind::Driver, &[path, "cuLaunchKernel", "cuEventQuery"]);
}

#[test]
fn with_no_gpu_the_simulator_serves_unless_a_gpu_was_asked_for() {
    for (pose, words) in [(Pose::Stub, "stub"), (Pose::NoDevice, "no GPU")] {
        let driver = StandIn::new(pose);
        let path = driver.path().to_str().unwrap();
        assert_error(builder(&driver).device(0).build(), ErrorKind::NoDevice, &[path, words]);
        let named = builder(&driver).setting("PITCHSTONE_DEVICE", " CUDA:0 ").build();
        assert_error(named, ErrorKind::NoDevice, &[path, words]);
        assert!(builder(&driver).setting("PITCHSTONE_DEVICE", "").build().unwrap().is_simulator());
    }
}

#[test]
fn a_driver_that_does_not_start_is_never_replaced_by_the_simulator() {
    let driver = StandIn::new(Pose::Mismatch);
    let result = builder(&driver).setting("PITCHSTONE_DEVICE", "").build();
    let words = [driver.path().to_str().unwrap(), "cuInit", "SYSTEM_DRIVER_MISMATCH"];
    assert_eq!(assert_error(result, ErrorKind::Driver, &words).driver_code(), Some(803));
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    let driver = StandIn::new(Pose::TwoGpus);
    assert_error(builder(&driver).device(2).build(), ErrorKind::InvalidInput, &["no GPU 2", "sees 2"]);
    assert_nothing_live(&driver);
}

#[test]
fn a_gpu_needs_a_compiler() {
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = builder(&driver).device(0).setting("PITCHSTONE_COMPILER", "none").build().unwrap();
    assert_error(cuda.capture(64, saxpy), ErrorKind::Compiler, &["PITCHSTONE_COMPILER"]);
}

#[test]
fn a_missing_optional_symbol_turns_off_only_its_own_capability() {
    let Some(_) = nvcc_for_test() else { return };
    let all = open(&StandIn::new(Pose::Cuda13), 0).capabilities();
    assert!(!format!("{all:?}").contains("false"), "{all:?}");
    type Loss = fn(&mut Capabilities);
    let losses: [(&[&str], Loss); 8] = [
        (&["cuGraphInstantiateWithFlags"], |can| can.graphs = false),
        (&["cuSurfObjectCreate"], |can| can.textures = false),
        (&["cuMemAdvise_v2"], |can| can.numa_advice = false),
        (&["cuMemAdvise_v2", "cuMemPrefetchAsync"], |can| {
            (can.numa_advice, can.location_advice) = (false, false)
        }),
        (&["cuMemPoolTrimTo"], |can| {
            (can.pools, can.managed_pools, can.host_pools, can.host_numa_pools) =
                (false, false, false, false);
        }),
        // These symbols have older equivalents, or only supply the text of errors.
        (&["cuEventElapsedTime_v2", "cuDevicePrimaryCtxRelease_v2"], |_| ()),
        (&["cuGetErrorName"], |_| ()),
        // These symbols are only optimisations.
        (&["cuMemsetD2D32Async", "cuLaunchHostFunc"], |_| ()),
    ];
    for (symbols, loss) in losses {
        let driver = StandIn::lacking(Pose::Cuda13, symbols);
        let mut expected = all;
        loss(&mut expected);
        assert_eq!(open(&driver, 0).capabilities(), expected, "{symbols:?}");
        tour::tour(&driver).unwrap_or_else(|error| panic!("{symbols:?}: {error}"));
        assert_nothing_live(&driver);
    }
    let driver = StandIn::lacking(Pose::Cuda13, &["cuTexObjectCreate"]);
    assert_error(
        open(&driver, 0).texture_1d(&[1.0f32], Sampler::new()),
        ErrorKind::Unsupported,
        &["textures"],
    );
}

const CHILD: &str = "PITCHSTONE_TEST_CHILD";

/// Runs `test` in a child process with the variables `settings`, and returns its standard error. The system's
/// driver is located once for each process, so every case needs a new one.
fn run_alone(test: &str, settings: &[(&str, &OsStr)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--nocapture", "--exact", &format!("loading::{test}")]).env(CHILD, "1");
    child.env_remove("PITCHSTONE_DEVICE").env_remove("PITCHSTONE_DRIVER").env_remove("PITCHSTONE_STAND_IN");
    let output = child.envs(settings.iter().copied()).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
fn the_toolkits_stub_never_hides_a_driver() {
    if std::env::var_os(CHILD).is_some() {
        return eprintln!("{:?}", Cuda::new().map(|cuda| cuda.properties().name.clone()));
    }
    // Imitate NVIDIA's stub: a file `libcuda.so` with the driver's SONAME, whose calls fail with
    // `CUDA_ERROR_STUB_LIBRARY` (34).
    let (driver, stubs) = (StandIn::new(Pose::Cuda13), tempfile::tempdir().unwrap());
    let (source, stub) = (stubs.path().join("stub.c"), stubs.path().join("libcuda.so"));
    std::fs::write(&source, "int cuInit(unsigned flags) { return 34; }").unwrap();
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-Wl,-soname,libcuda.so.1", "-o"])
            .args([&stub, &source])
            .status()
            .unwrap()
            .success()
    );

    let real = driver.path().parent().unwrap();
    let check = |folders: [&Path; 2], preloaded: &Path| {
        let folders = std::env::join_paths(folders).unwrap();
        let settings = [("LD_LIBRARY_PATH", &*folders), ("LD_PRELOAD", preloaded.as_os_str())];
        let said = run_alone("the_toolkits_stub_never_hides_a_driver", &settings);
        assert!(said.starts_with("Ok(") && said.contains("stand-in"), "{settings:?}: {said}");
    };
    check([real, stubs.path()], Path::new(""));
    check([real, stubs.path()], &stub);
    std::os::unix::fs::symlink(&stub, stubs.path().join("libcuda.so.1")).unwrap();
    check([stubs.path(), real], Path::new(""));
}

#[test]
fn with_cuda_keeps_the_context_for_the_next_unless_an_error_has_ended_it() {
    if std::env::var_os(CHILD).is_none() {
        run_alone("with_cuda_keeps_the_context_for_the_next_unless_an_error_has_ended_it", &[]);
        return;
    }
    let driver = StandIn::for_cudarc(Pose::Cuda13);
    for _ in 0..3 {
        with_cuda(|cuda| cuda.vector::<u8>(1).map(drop)).unwrap();
        assert_eq!(driver.report().live, ["context"]);
    }
    driver.fail(Failure { call: Some("cuMemAllocFromPoolAsync"), skip: 0, code: 700 });
    assert_error(with_cuda(|cuda| cuda.vector::<u8>(1)), ErrorKind::Driver, &["ILLEGAL_ADDRESS"]);
    assert!(!driver.report().live.contains(&"context"));
}

#[test]
fn the_systems_driver_is_found_by_its_name() {
    if std::env::var_os(CHILD).is_some() {
        let names =
            |devices: Vec<Properties>| devices.into_iter().map(|device| device.name).collect::<Vec<_>>();
        eprintln!(
            "opened {:?}, among {:?}",
            Cuda::new().map(|cuda| cuda.is_simulator()),
            devices().map(names)
        );
        return;
    }
    let run = |folder: &Path, pose: &str| {
        let settings = [("LD_LIBRARY_PATH", folder.as_os_str()), ("PITCHSTONE_STAND_IN", pose.as_ref())];
        run_alone("the_systems_driver_is_found_by_its_name", &settings)
    };
    let driver = StandIn::new(Pose::Cuda13);
    let folder = driver.path().parent().unwrap();
    std::os::unix::fs::symlink(driver.path(), folder.join("libcuda.so")).unwrap();

    let said = run(folder, "two-gpus");
    assert!(said.starts_with("opened Ok(false)") && said.matches("stand-in").count() == 2, "{said}");
    let said = run(folder, "mismatch");
    assert!(said.starts_with("opened Err(") && said.contains("cuInit") && said.contains("803"), "{said}");

    // Stop here if the machine has a real driver, since the remaining cases would find it.
    let elsewhere = tempfile::tempdir().unwrap();
    let said = run(elsewhere.path(), "");
    if !said.contains("opened Ok(true)") || said.contains("no GPU") {
        return;
    }
    assert!(said.contains("no CUDA driver") && said.contains("libcuda.so.1"), "{said}");
    for (pose, words) in [("stub", "stub"), ("no-device", "no GPU")] {
        let said = run(folder, pose);
        let [notice, opened] = said.lines().collect::<Vec<_>>()[..] else { panic!("not one notice: {said}") };
        assert!(
            notice.contains(words) && notice.contains("simulator") && opened.starts_with("opened Ok(true)"),
            "{said}"
        );
    }
    std::fs::write(elsewhere.path().join("libcuda.so.1"), "cut short by a full disk").unwrap();
    let said = run(elsewhere.path(), "");
    assert!(said.starts_with("opened Err(") && said.contains("libcuda.so.1"), "{said}");
}
