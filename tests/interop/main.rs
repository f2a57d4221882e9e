//! Tests of interoperation with other CUDA code, and of ahead-of-time builds.
//!
//! They run on the simulator and on the stand-in driver, a fake `libcuda`. The stand-in defers queued work
//! until a wait requires it, and checks each allocation and free against stream order. So a missing event
//! always causes a wrong value or a reported violation, and cannot be hidden by timing.

#![cfg(target_os = "linux")]

mod bundles;
mod export;
mod foreign;
mod theirs;
mod with_cudarc;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};
use pitchstone_codegen::toolchain::nvcc_for_test;
use pitchstone_stand_in::{Failure, Pose, StandIn};

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

#[kernel]
fn gather(table: Pull<f32>, indices: Pull<u32>) -> Push<f32> {
    indices.map(|i| table[i as usize]).push()
}

/// The panic message of `gather` for index 7 in a table of 3. It is the same as Rust's.
const BAD_INDEX: &str = "index out of bounds: the len is 3 but the index is 7";

/// Returns `file:line:` for the line on which `gather` panics.
fn gather_line() -> String {
    let line = include_str!("main.rs").lines().position(|line| line.contains("table[i as usize]")).unwrap();
    format!("{}:{}:", file!(), line + 1)
}

/// The stand-in that cudarc uses. cudarc keeps the first driver that it loads for the life of the process, so
/// its tests share this one, behind a lock.
static OF_CUDARC: LazyLock<Mutex<StandIn>> = LazyLock::new(|| Mutex::new(StandIn::for_cudarc(Pose::TwoGpus)));

fn cudarcs_driver() -> MutexGuard<'static, StandIn> {
    OF_CUDARC.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns a stand-in that no other test uses. cudarc's is loaded first, so that cudarc cannot bind to this
/// one.
fn own_driver(pose: Pose) -> StandIn {
    LazyLock::force(&OF_CUDARC);
    StandIn::new(pose)
}

/// Returns a builder that uses nvcc and the default kind of memory, whatever the environment says.
fn builder() -> CudaBuilder {
    Cuda::builder().setting("PITCHSTONE_COMPILER", "nvcc").setting("PITCHSTONE_MEMORY", "")
}

/// Asserts that `result` is an error of the given kind, whose message contains all of `parts`.
#[track_caller]
fn assert_error<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("no error, where one was to say {parts:?}") };
    let says = |part: &&str| error.to_string().contains(part);
    assert!(error.kind() == kind && parts.iter().all(says), "{:?}: {error}", error.kind());
}
