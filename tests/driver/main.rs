//! The public API on the stand-in driver, posing as many machines: what reaches the driver, and what happens
//! when the driver fails. Each test has a driver of its own, which fails the test if it was misused.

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

/// The values of `CUmemLocationType`, and of `CUmemAllocationType`.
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

/// Whatever the environment of the test run says, this takes nvcc and the default kind of memory.
fn builder(driver: &StandIn) -> CudaBuilder {
    Cuda::builder()
        .driver(driver.path())
        .setting("PITCHSTONE_COMPILER", "nvcc")
        .setting("PITCHSTONE_MEMORY", "")
}

fn open(driver: &StandIn, ordinal: u32) -> Cuda {
    builder(driver).device(ordinal).build().unwrap()
}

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

#[track_caller]
fn assert_nothing_live(driver: &StandIn) {
    assert_eq!(driver.report().live, [""; 0]);
}
