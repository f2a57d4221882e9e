//! The emulated machines, contexts, injected failures, and the checks at exit.

use std::process::Command;

use pitchstone_stand_in::Failure;

use super::*;

#[test]
fn each_broken_machine_fails_in_its_own_way() {
    for (pose, code) in [(Pose::Stub, 34), (Pose::NoDevice, 100), (Pose::Mismatch, 803)] {
        assert_eq!(Cuda::load(StandIn::new(pose)).call("cuInit", &[0]), code);
    }
}

#[test]
fn older_and_smaller_machines_lack_what_they_should() {
    let old = Cuda::new(Pose::Cuda12_4);
    // SAFETY: the symbol is not called.
    let has = |cuda: &Cuda, name: &str| unsafe { cuda.library.get::<fn()>(name) }.is_ok();
    assert!(
        has(&old, "cuMemAdvise_v2") && has(&old, "cuEventElapsedTime") && !has(&old, "cuEventElapsedTime_v2")
    );
    assert!(!has(&Cuda::new(Pose::Cuda12_0), "cuMemAdvise_v2"));
    assert!(!has(&Cuda::load(StandIn::lacking(Pose::Cuda13, &["cuGraphLaunch"])), "cuGraphLaunch"));
    assert_eq!(old.try_make("cuDeviceGetAttribute", &[142, 0]), Err(INVALID_VALUE));
    old.refuses_to_make("cuMemPoolCreate", &[at(&props(MANAGED, HOST))], "allocation type 2");
    old.refuses_to_make("cuMemPoolCreate", &[at(&props(PINNED, HOST))], "location type 2");

    for pose in [Pose::MixedGpus, Pose::NoConcurrentAccess, Pose::NoPools] {
        let code =
            Cuda::new(pose).refuses_to_make("cuMemPoolCreate", &[at(&props(MANAGED, device(0)))], "pool");
        assert_eq!(code, NOT_SUPPORTED);
    }
    let nearest = |pose, device| Cuda::new(pose).make("cuDeviceGetAttribute", &[134, device]) as i32;
    assert_eq!([nearest(Pose::NoNuma, 0), nearest(Pose::TwoGpus, 0), nearest(Pose::TwoGpus, 1)], [-1, 1, 0]);
}

#[test]
fn a_context_is_per_thread_and_ends_with_its_last_release() {
    let cuda = Cuda::load(StandIn::new(Pose::Cuda13));
    cuda.refuses_to_make("cuDeviceGetCount", &[], "cuInit");
    cuda.ok("cuInit", &[0]);
    cuda.enter(0);
    std::thread::scope(|scope| {
        _ = scope.spawn(|| cuda.refuses_to_make("cuMemAlloc_v2", &[4], "no current context"))
    });
    cuda.refuses("cuDevicePrimaryCtxReset_v2", &[0], "other libraries");
    let (stream, plain) = (cuda.stream(), cuda.allocate(4));
    let pooled = cuda.make("cuMemAllocAsync", &[4, stream]);
    assert_eq!(cuda.driver.report().live, ["allocation", "allocation", "context", "stream"]);

    cuda.ok("cuDevicePrimaryCtxRelease_v2", &[0]);
    cuda.refuses("cuDevicePrimaryCtxRelease_v2", &[0], "more often");
    cuda.refuses("cuMemFree_v2", &[pooled], "was released");
    cuda.enter(0);
    cuda.refuses("cuMemFree_v2", &[plain], "freed twice");
    cuda.ok("cuMemFree_v2", &[pooled]);
    // What went down with the context was still leaked.
    assert_eq!(cuda.driver.report().live, ["allocation", "context", "stream"]);
}

#[test]
fn the_chosen_call_fails_once_and_a_sticky_error_stays() {
    let cuda = Cuda::new(Pose::Cuda13);
    let allocations = || [(); 3].map(|()| cuda.try_make("cuMemAlloc_v2", &[4]).err());
    cuda.driver.report();
    cuda.driver.fail(Failure { call: None, skip: 1, code: 999 });
    assert_eq!(allocations(), [None, Some(999), None]);
    let report = cuda.driver.report();
    assert_eq!((report.failed, report.count("MemAlloc")), (Some("cuMemAlloc_v2"), 3));
    assert_eq!(report.live, ["allocation", "allocation", "context"]);

    cuda.driver.fail(Failure { call: Some("cuMemAlloc_v2"), skip: 1, code: 700 });
    let stream = cuda.stream();
    assert_eq!(allocations(), [None, Some(700), Some(700)]);
    assert_eq!(cuda.call("cuStreamSynchronize", &[stream]), 700);
}

#[test]
fn an_idle_driver_does_no_work() {
    let cuda = Cuda::new(Pose::Idle);
    let (stream, memory) = (cuda.stream(), cuda.allocate(4));
    cuda.driver.report();
    cuda.ok("cuMemsetD32Async", &[memory, 7, 1, stream]);
    cuda.ok("cuLaunchKernel", &[]);
    assert_ne!(cuda.make("cuCtxGetCurrent", &[]), 0);
    assert_eq!((cuda.read(memory, stream), cuda.driver.report().count("cu")), (0, 0));
}

/// Runs the calling test again in a process of its own, and gives that process's status. There, gives `None`.
pub fn in_child() -> Option<std::process::ExitStatus> {
    const CHILD: &str = "PITCHSTONE_TEST_CHILD";
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD, "1");
    std::env::var_os(CHILD).is_none().then(|| child.output().unwrap().status)
}

#[test]
fn an_unclaimed_violation_fails_the_process() {
    match in_child() {
        Some(status) => assert_eq!(status.code(), Some(70)),
        None => {
            let cuda = Cuda::new(Pose::Cuda13);
            cuda.call("cuMemFree_v2", &[0x1234]);
            std::fs::remove_dir_all(cuda.driver.path().parent().unwrap()).unwrap();
            std::mem::forget(cuda);
        }
    }
}

#[test]
fn a_leak_fails_a_process_that_no_test_steers() {
    if let Some(status) = in_child() {
        return assert_eq!(status.code(), Some(70));
    }
    let driver = StandIn::new(Pose::Cuda13);
    let copy = driver.path().with_extension("copy");
    std::fs::copy(driver.path(), &copy).unwrap();
    // SAFETY: it is the stand-in.
    let cuda = Cuda { library: unsafe { Library::new(copy) }.unwrap(), driver };
    cuda.ok("cuInit", &[0]);
    cuda.enter(0);
    cuda.stream();
    cuda.ok("cuDevicePrimaryCtxRelease_v2", &[0]);
}
