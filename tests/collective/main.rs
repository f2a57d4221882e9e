//! Tests of collectives across many ranks. Most run twice: on simulators, and through the NCCL backend.
//!
//! The second run uses the stand-in, a fake of both the CUDA driver and NCCL that is backed by the simulator.
//! It fails any test that misuses either API.

#![cfg(target_os = "linux")]

mod algorithms;
mod calls;
mod faults;
mod joining;
mod mismatches;
mod nccl;
mod processes;

use std::fmt::Debug;
use std::thread;
use std::time::Duration;

use pitchstone::collective::{self, Communicator, Reduction};
use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};
use pitchstone_codegen::toolchain::nvrtc_for_test;
use pitchstone_stand_in::{Pose, StandIn};

/// A timeout that a passing test never reaches.
const LONG: Duration = Duration::from_secs(100);
/// A timeout for tests that expect it to expire.
const SHORT: Duration = Duration::from_millis(400);

/// Gathers `table[i]` for each index, and panics if one is out of bounds.
#[kernel]
fn look_up(table: Pull<u32>, indices: Pull<u32>) -> Push<u32> {
    indices.map(|i| table[i as usize]).push()
}

/// Returns the output of a launch that the host has not waited for: `[10, 20]`, or a poisoned vector if
/// `is_bad`, in which case the launch panics.
fn looked_up(cuda: &Cuda, is_bad: bool) -> Result<CUDAVector<u32>> {
    let (table, indices) = (cuda.copy_in(&[10, 20])?, cuda.copy_in(&[0, 1 + u32::from(is_bad)])?);
    cuda.capture_once((), 32, look_up)?.call((&table, &indices))
}

fn simulators(size: usize) -> Vec<Cuda> {
    (0..size).map(|_| Cuda::simulator().unwrap()).collect()
}

/// Returns a builder for one GPU of the stand-in, which also serves as NCCL. It uses NVRTC, the faster
/// compiler.
fn gpu(driver: &StandIn, ordinal: usize) -> CudaBuilder {
    let builder = Cuda::builder().driver(driver.path()).device(ordinal as u32);
    builder.setting("PITCHSTONE_NCCL", driver.path()).setting("PITCHSTONE_COMPILER", "nvrtc")
}

fn gpus(driver: &StandIn, size: usize) -> Vec<Cuda> {
    (0..size).map(|ordinal| gpu(driver, ordinal).build().unwrap()).collect()
}

/// Runs `body` on each item in its own thread, and returns the results in order.
fn on_threads<T: Send, R: Send>(items: impl IntoIterator<Item = T>, body: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| body(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Creates a communicator over `devices`, and runs `body` for each rank in its own thread.
fn on_ranks<R: Send>(devices: &[Cuda], timeout: Duration, body: impl Fn(Communicator) -> R + Sync) -> Vec<R> {
    on_threads(Communicator::builder().timeout(timeout).local(devices).unwrap(), body)
}

/// Runs `test` on `size` simulators, and then, if NVRTC is available, on `size` of the stand-in's GPUs. The
/// second run must leak no resource.
fn each_way(size: usize, test: impl Fn(&[Cuda])) {
    test(&simulators(size));
    let Some(_) = nvrtc_for_test() else { return };
    let driver = StandIn::new(Pose::EightGpus);
    test(&gpus(&driver, size));
    assert_eq!(driver.report().live, [""; 0]);
}

/// Runs `body` on each of `size` ranks, on both backends of [`each_way`]. Every rank must succeed.
fn as_each_rank(size: usize, body: impl Fn(&Communicator) -> Result<()> + Sync) {
    each_way(size, |devices| {
        let outcomes = on_ranks(devices, LONG, |group| body(&group));
        assert!(outcomes.iter().all(Result::is_ok), "on {:?}: {outcomes:#?}", devices[0]);
    });
}

/// Asserts that `outcome` is an error of the given kind, whose message contains all of `parts`.
#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let error = outcome.expect_err(&parts.join(", "));
    let text = error.to_string();
    assert!(
        error.kind() == kind && parts.iter().all(|part| text.contains(part)),
        "{:?}: {text}",
        error.kind()
    );
}
