//! Other CUDA code and ahead-of-time builds, on the stand-in driver and the simulator.
//!
//! The stand-in runs only the work that a wait covers, and checks each allocation and free against the order of the
//! streams. So a missing event gives a wrong value or a violation, and never passes by luck.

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

/// What `gather` says of index 7 in a table of 3, as Rust does.
const BAD_INDEX: &str = "index out of bounds: the len is 3 but the index is 7";

/// The file and the line at which `gather` panics.
fn gather_line() -> String {
    let line = include_str!("main.rs").lines().position(|line| line.contains("table[i as usize]")).unwrap();
    format!("{}:{}:", file!(), line + 1)
}

/// cudarc takes the first driver of the process for good, so its tests share that one, and take turns.
static OF_CUDARC: LazyLock<Mutex<StandIn>> = LazyLock::new(|| Mutex::new(StandIn::for_cudarc(Pose::TwoGpus)));

fn cudarcs_driver() -> MutexGuard<'static, StandIn> {
    OF_CUDARC.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A driver that no other test sees.
fn own_driver(pose: Pose) -> StandIn {
    LazyLock::force(&OF_CUDARC);
    StandIn::new(pose)
}

/// Whatever the environment of the test run says, this takes nvcc and the default kind of memory.
fn builder() -> CudaBuilder {
    Cuda::builder().setting("PITCHSTONE_COMPILER", "nvcc").setting("PITCHSTONE_MEMORY", "")
}

#[track_caller]
fn assert_error<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("no error, where one was to say {parts:?}") };
    let says = |part: &&str| error.to_string().contains(part);
    assert!(error.kind() == kind && parts.iter().all(says), "{:?}: {error}", error.kind());
}
