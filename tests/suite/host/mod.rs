//! Tests of the host API: vectors, launches, pools, streams and graphs.

mod arena;
mod capture;
mod elements;
mod graphs;
mod host_vectors;
mod launches;
mod panics;
mod pools;
mod settings;
mod streams;
mod stress;
mod textures;
mod vectors;

use std::fmt::Debug;

use pitchstone::prelude::*;
use pitchstone::{ErrorKind, Result};

type Saxpy = Kernel<fn(f32, Pull<f32>, Pull<f32>) -> Push<f32>>;
type Add = Kernel<fn(u32, Pull<u32>) -> Push<u32>>;
type LookUp = Kernel<fn(Pull<u32>, Pull<u32>) -> Push<u32>>;

// The tests share these kernels, because each new kernel costs a run of nvcc.

#[kernel]
fn saxpy(a: f32, xs: Pull<f32>, ys: Pull<f32>) -> Push<f32> {
    xs.zip_with(ys, |x, y| a * x + y).push()
}

#[kernel]
fn add(amount: u32, xs: Pull<u32>) -> Push<u32> {
    xs.map(|x| x + amount).push()
}

/// Gathers `table[i]` for each index, and panics if one is out of bounds.
#[kernel]
fn look_up(table: Pull<u32>, indices: Pull<u32>) -> Push<u32> {
    indices.map(|i| table[i as usize]).push()
}
const LOOK_UP_LINE: u32 = line!() - 2;

/// Sums `table[i]` over the indices, and panics if one is out of bounds. The reduction uses scratch memory
/// that the kernel itself resets for the next launch.
#[kernel]
fn sum_of(table: Pull<u32>, indices: Pull<u32>) -> Push<u32> {
    indices.map(|i| table[i as usize]).grid_sum()
}

#[kernel]
fn count_into(totals: Mutable<u32>, bins: Pull<u32>) {
    bins.for_each(|bin| {
        totals.atomic_add(bin as usize, 1);
    });
}

/// Asserts that `outcome` is an error of the given kind, whose message contains `words`.
#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.expect_err(words);
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

/// Opens the second GPU if there is one, and otherwise a second `Cuda` on the default device.
fn another_device() -> Result<Cuda> {
    if devices()?.len() > 1 { Cuda::device(1) } else { Cuda::new() }
}

fn plus(amount: u32, data: &[u32]) -> Vec<u32> {
    data.iter().map(|x| x.wrapping_add(amount)).collect()
}
