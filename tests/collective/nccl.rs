//! Tests of the calls that Pitchstone makes to NCCL, and of an NCCL that fails or is missing.

use std::time::Instant;

use pitchstone::__private::describe_nccl;
use pitchstone::collective::UniqueId;
use pitchstone_codegen::toolchain::Environment;
use pitchstone_stand_in::Failure;

use super::*;

const PATIENCE: Duration = Duration::from_secs(20);

/// Uses every NCCL entry point except `ncclCommAbort`, on two ranks. A rank that gets no error must get the
/// right values.
fn tour(driver: &StandIn) -> Result<()> {
    let devices = (0..2).map(|ordinal| gpu(driver, ordinal).build()).collect::<Result<Vec<_>>>()?;
    let groups = Communicator::builder().timeout(PATIENCE).local(&devices)?;
    let outcomes = on_threads(groups, |group| {
        let (cuda, peer) = (group.cuda(), 1 - group.rank());
        let (mut xs, mut theirs) = (cuda.copy_in(&[1u32, 2 + peer as u32])?, cuda.vector::<u32>(2)?);
        group.exchange().send(&xs, peer).recv(&mut theirs, peer).run()?;
        let graph = cuda.record(|| group.broadcast(&mut xs, 1))?;
        graph.launch()?;
        drop(graph);
        let all = group.all_gather(&group.reduce_scatter(&theirs, Reduction::Sum)?)?;
        assert_eq!((all.copy_out()?, xs.copy_out()?), (vec![2, 5], vec![1, 2]));
        Ok(())
    });
    outcomes.into_iter().collect()
}

#[test]
fn each_call_of_nccls_fails_in_turn_and_nothing_hangs_panics_or_leaks() {
    const SYSTEM_ERROR: u32 = 2;
    let driver = StandIn::new(Pose::EightGpus);
    tour(&driver).unwrap();
    let calls: Vec<_> =
        driver.report().calls.into_iter().filter(|(name, _)| name.starts_with("nccl")).collect();
    assert_eq!(calls.len(), 14, "{calls:?}");
    for (call, count) in calls {
        // The number of polls depends on timing, but is at least 20.
        for skip in 0..if call == "ncclCommGetAsyncError" { 20 } else { count } {
            driver.fail(Failure { call: Some(call), skip, code: SYSTEM_ERROR });
            let (start, outcome, report) = (Instant::now(), tour(&driver), driver.report());
            assert!(
                start.elapsed() < PATIENCE,
                "{call}, after {skip}, held on until the deadline: {outcome:?}"
            );
            let is_told = outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.to_string().contains("unhandled system error"));
            // Only a failure after the last result may go unreported.
            let may_pass = ["Finalize", "Destroy", "AsyncError"].iter().any(|name| call.ends_with(name))
                || call.starts_with("ncclGroup") && skip + 1 == count;
            let is_right = is_told && (outcome.is_err() || may_pass) && report.failed == Some(call);
            assert!(is_right && report.live.is_empty(), "{call}, after {skip}: {outcome:?}, {report:?}");
            assert_eq!(driver.violations(), [""; 0], "{call}, after {skip}");
        }
    }
    // Also fail `ncclCommAbort`, which is called after a rank has left.
    driver.fail(Failure { call: Some("ncclCommAbort"), skip: 0, code: SYSTEM_ERROR });
    let first = Communicator::local(&gpus(&driver, 2)).unwrap().swap_remove(0);
    assert_fails(first.barrier(), ErrorKind::Collective, &["dropped"]);
    drop(first);
    let report = driver.report();
    assert!(report.failed.is_some() && report.live.is_empty(), "{report:?}");
}

#[test]
fn the_drivers_calls_for_a_communicator_fail_in_turn_too() {
    const UNKNOWN: u32 = 999;
    let driver = StandIn::new(Pose::EightGpus);
    let calls =
        ["cuMemHostRegister_v2", "cuMemHostGetDevicePointer_v2", "cuModuleLoadData", "cuModuleGetFunction"];
    for call in calls.into_iter().chain(["cuLaunchKernel", "cuGraphLaunch"]) {
        for skip in 0..2 {
            driver.fail(Failure { call: Some(call), skip, code: UNKNOWN });
            let (outcome, report) = (tour(&driver), driver.report());
            assert!(
                outcome.is_err() && report.live.is_empty(),
                "{call}, after {skip}: {outcome:?}, {report:?}"
            );
        }
    }
}

#[test]
fn a_call_waits_for_nothing_and_adds_one_launch_one_fill_and_one_small_reduction() {
    let Some(_) = nvrtc_for_test() else { return };
    let driver = StandIn::new(Pose::Cuda13);
    let group = Communicator::local(&gpus(&driver, 1)).unwrap().remove(0);
    let mut xs = looked_up(group.cuda(), false).unwrap();
    driver.report();
    group.all_reduce(&mut xs, Reduction::Sum).unwrap();
    let mut calls = driver.report().calls;
    calls.retain(|name, _| !["cuCtxGetCurrent", "ncclCommGetAsyncError"].contains(name));
    let expected = [
        ("cuLaunchKernel", 1),
        ("cuMemsetD32Async", 1),
        ("ncclAllReduce", 2),
        ("ncclGroupEnd", 1),
        ("ncclGroupStart", 1),
    ];
    assert_eq!(calls, expected.into());
}

#[test]
fn a_library_that_is_missing_or_too_old_is_named() {
    let (driver, old) =
        (StandIn::new(Pose::EightGpus), StandIn::lacking(Pose::Cuda13, &["ncclCommFinalize"]));
    let with = |path: &std::path::Path| {
        Communicator::local(&[gpu(&driver, 0).setting("PITCHSTONE_NCCL", path).build()?])
    };
    assert_fails(
        with("/no/such/libnccl.so.2".as_ref()),
        ErrorKind::Collective,
        &["cannot use /no/such/libnccl.so.2"],
    );
    assert_fails(
        with(old.path()),
        ErrorKind::Collective,
        &["lacks ncclCommFinalize", "2.14", "setup --nccl"],
    );

    let devices = [gpus(&driver, 1), gpus(&driver, 1), simulators(1)].concat();
    assert_fails(Communicator::local(&devices[..2]), ErrorKind::InvalidInput, &["same device"]);
    assert_fails(Communicator::local(&devices[1..]), ErrorKind::InvalidInput, &["simulators, or GPUs"]);
}

#[test]
fn nvidias_assembler_takes_the_status_kernel() {
    let Some(nvcc) = pitchstone_codegen::toolchain::nvcc_for_test() else { return };
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/src/device/collective/status.ptx");
    let mut ptxas = std::process::Command::new(nvcc.path().unwrap().with_file_name("ptxas"));
    assert!(
        ptxas
            .args(["--gpu-name=sm_90", "--warning-as-error", "--output-file=/dev/null", source])
            .status()
            .unwrap()
            .success()
    );
}

/// The real NCCL cannot run on the stand-in driver, so the test ends when NCCL refuses to create a
/// communicator.
#[test]
#[ignore = "needs NVIDIA's wheel; `cargo xtask full nccl` runs it"]
fn the_real_library_loads_gives_its_version_and_makes_an_id() {
    let (environment, driver) = (Environment::current(), StandIn::new(Pose::Cuda13));
    assert!(
        environment.var("NCCL_SOCKET_IFNAME").is_some_and(|name| name == "=lo"),
        "its sockets must stay on loopback"
    );
    assert!(describe_nccl(&environment, None).unwrap().starts_with("NCCL 2.32.7 at "));
    let cuda = Cuda::builder().driver(driver.path()).device(0).build().unwrap();
    let [first, second] = [(); 2].map(|()| UniqueId::new(&cuda).unwrap());
    assert!(first != second && first.to_bytes().windows(4).any(|window| window == [127, 0, 0, 1]));
    let refused = Communicator::builder().cuda(&cuda).rank(0, 1).id(first).timeout(10 * SHORT).join();
    assert_fails(refused, ErrorKind::Collective, &["cannot join", "unhandled cuda error"]);
}
