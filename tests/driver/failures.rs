//! Fault injection: tests of the runtime when driver calls fail.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pitchstone::interop::Foreign;

use super::tour::{is_sticky, tour};
use super::*;

const OUT_OF_MEMORY: u32 = 2;
const ILLEGAL_ADDRESS: u32 = 700;
/// An error code that no driver has, and so is missing from cudarc's enum.
const FROM_THE_FUTURE: u32 = 987;

/// Runs the tour once for each of its driver calls, with that call failing with `code`. The tour must report
/// the error, or recover and get the right values. It must not leak or misuse the driver.
fn fail_each_call(pose: Pose, code: u32) {
    let Some(_) = nvcc_for_test() else { return };
    let mut driver = StandIn::new(pose);
    tour(&driver).unwrap();
    let (calls, mut wrong) = (driver.report().calls, Vec::new());
    assert!(calls.contains_key("cuLaunchKernel") && calls.contains_key("cuDevicePrimaryCtxRelease_v2"));
    // Count the calls of each function separately. The overall sequence varies, since the number of context
    // switches depends on which device's lock has the lower address.
    for call in calls.into_keys() {
        for skip in 0.. {
            driver.restart();
            driver.fail(Failure { call: Some(call), skip, code });
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                tour(&driver).map_err(|error| (error.driver_code(), error))
            }));
            let (report, violations) = (driver.report(), driver.violations());
            if report.failed.is_none() {
                assert!(skip > 0 && matches!(outcome, Ok(Ok(()))), "{call}: {outcome:?}");
                break;
            }
            // A sticky error destroys the context, so nothing can be freed after it.
            let leaked = if code == ILLEGAL_ADDRESS { &[][..] } else { &report.live };
            let told =
                matches!(outcome, Ok(Ok(()))) || matches!(outcome, Ok(Err((Some(it), _))) if it == code);
            if !told || !leaked.is_empty() || !violations.is_empty() {
                wrong.push(format!("{call}, after {skip}: {outcome:?}, leaked {leaked:?}, {violations:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_call_fails_in_turn_on_two_gpus() {
    fail_each_call(Pose::TwoGpus, FROM_THE_FUTURE);
}

#[test]
fn each_call_fails_in_turn_on_cuda_12() {
    fail_each_call(Pose::Cuda12_4, FROM_THE_FUTURE);
}

#[test]
fn each_call_runs_out_of_memory_in_turn() {
    fail_each_call(Pose::Cuda13, OUT_OF_MEMORY);
}

#[test]
fn each_call_runs_out_of_memory_in_turn_without_pools() {
    fail_each_call(Pose::NoPools, OUT_OF_MEMORY);
}

#[test]
fn each_call_ends_the_context_in_turn() {
    fail_each_call(Pose::TwoGpus, ILLEGAL_ADDRESS);
}

#[test]
fn a_failed_call_leaves_data_whole_and_the_device_usable() {
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let mut xs = cuda.copy_in(&[1u32, 2, 3]).unwrap();
    let fail = |call| driver.fail(Failure { call: Some(call), skip: 0, code: 999 });
    fail("cuMemcpyHtoDAsync_v2");
    assert_error(
        xs.copy_from(&[4, 5, 6]),
        ErrorKind::Driver,
        &["cuMemcpyHtoDAsync_v2", "CUDA_ERROR_UNKNOWN"],
    );
    fail("cuMemAllocFromPoolAsync");
    assert_error(cuda.vector::<u32>(3), ErrorKind::Driver, &["cuMemAllocFromPoolAsync"]);

    let (device, managed) = (cuda.device_pool().unwrap(), cuda.pool());
    let _most = device.vector::<u8>(5 << 30).unwrap();
    assert_error(device.vector::<u8>(4 << 30), ErrorKind::OutOfMemory, &["4294967296 bytes"]);
    assert_error(managed.vector::<u8>(4 << 30), ErrorKind::OutOfMemory, &["oversubscribe"]);
    assert_eq!(xs.copy_out().unwrap(), [1, 2, 3]);
}

#[test]
fn after_a_sticky_error_every_call_reports_the_first() {
    let Some(_) = nvcc_for_test() else { return };
    let driver = StandIn::new(Pose::Cuda13);
    let cuda = open(&driver, 0);
    let (kernel, stream) = (cuda.capture(64, saxpy).unwrap(), cuda.stream().unwrap());
    let (xs, mut ys) = (cuda.filled(3, 1.0f32).unwrap(), cuda.filled(3, 1.0f32).unwrap());
    let (event, graph) = (stream.event().unwrap(), cuda.record(|| ys.fill(2.0)).unwrap());
    let staging = cuda.host_vector::<u8>(1, Placement::default()).unwrap();
    cuda.sync().unwrap();

    let stray = Foreign::cuda_c("extern \"C\" __global__ void stray(int* p) { *p = 1; }");
    // SAFETY: the stand-in checks the bad address and faults, as a GPU would.
    let stray = unsafe { stray.load::<fn(u64)>(&cuda, "stray") }.unwrap();
    exec!((1, stray) <> 8u64).unwrap();
    let first = assert_error(cuda.sync(), ErrorKind::Driver, &["CUDA_ERROR_ILLEGAL_ADDRESS", "restart"]);
    assert!(is_sticky(&first));

    let later = [
        cuda.sync(),
        cuda.vector::<u8>(1).map(drop),
        cuda.vector::<u8>(0).map(drop),
        cuda.copy_in(&[1u8]).map(drop),
        cuda.capture(64, saxpy).map(drop),
        cuda.stream().map(drop),
        cuda.device_pool().map(drop),
        cuda.managed_pool(Location::Host).map(drop),
        cuda.host_vector::<u8>(1, Placement::default()).map(drop),
        cuda.texture_1d(&[1.0f32], Sampler::new()).map(drop),
        cuda.record(|| Ok(())).map(drop),
        cuda.pool().stats().map(drop),
        cuda.pool().trim(0),
        kernel.call((1.0, &xs, &xs)).map(drop),
        kernel.launch((1.0, &xs, &xs), &mut ys),
        xs.copy_out().map(drop),
        xs.as_slice().map(drop),
        xs.prefetch(Location::Host),
        xs.advise(Advice::ReadMostly),
        ys.fill(0.0),
        staging.as_slice().map(drop),
        stream.sync(),
        stream.wait(&event),
        event.sync(),
        event.is_done().map(drop),
        graph.launch(),
        std::thread::scope(|scope| scope.spawn(|| xs.peek(..1).map(drop)).join().unwrap()),
    ];
    for (index, result) in later.into_iter().enumerate() {
        assert_eq!(result.map_err(|error| error.to_string()), Err(first.to_string()), "call {index}");
    }
}
