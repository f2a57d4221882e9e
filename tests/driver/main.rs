//! Tests of the runtime's use of the CUDA driver API: which calls it makes, and what happens when they fail.
//!
//! The tests use the public API on the stand-in driver, a fake `libcuda` that is backed by the simulator. The
//! stand-in can imitate many machines and CUDA versions, count calls and inject errors. Each test loads its
//! own copy, which fails the test if the runtime misuses the API.

#![cfg(target_os = "linux")]

mod economy;
mod failures;
mod loading;
mod locations;
mod machines;
mod refusals;
mod tour;
mod tuning;

use pitchstone::prelude::*;
use pitchstone::{Error, ErrorKind, Result};
use pitchstone_codegen::toolchain::nvcc_for_test;
use pitchstone_stand_in::{Failure, Pose, Received, StandIn};

/// Values of `CUmemLocationType` (`NONE` to `HOST_NUMA`) and of `CUmemAllocationType` (`PINNED` and
/// `MANAGED`).
const NONE: u32 = 0;
const DEVICE: u32 = 1;
const HOST: u32 = 2;
const HOST_NUMA: u32 = 3;
const PINNED: u32 = 1;
const MANAGED: u32 = 2;

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

/// Returns a builder that uses `driver`, nvcc and the default kind of memory, whatever the environment says.
fn builder(driver: &StandIn) -> CudaBuilder {
    Cuda::builder()
        .driver(driver.path())
        .setting("PITCHSTONE_COMPILER", "nvcc")
        .setting("PITCHSTONE_MEMORY", "")
}

fn open(driver: &StandIn, ordinal: u32) -> Cuda {
    builder(driver).device(ordinal).build().unwrap()
}

/// Asserts that `result` is an error of the given kind, whose message contains all of `parts`. Returns the
/// error.
#[track_caller]
fn assert_error<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let Err(error) = result else { panic!("no error, where one was to say {parts:?}") };
    assert!(
        error.kind() == kind && parts.iter().all(|part| error.to_string().contains(part)),
        "{:?}: {error}",
        error.kind()
    );
    error
}

/// Asserts that every resource of the driver has been released.
#[track_caller]
fn assert_nothing_live(driver: &StandIn) {
    assert_eq!(driver.report().live, [""; 0]);
}
