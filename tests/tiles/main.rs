//! Tests of tiles, software pipelines, and the algorithms that are built from them.
//!
//! nvcc takes seconds to compile each of these kernels, so CI runs them only on the IR. `cargo xtask full
//! tiles` also runs them on PTX, and sets `PITCHSTONE_TEST_LONG` to try many more shapes.

mod algorithms;
mod language;
#[path = "../suite/matrices.rs"]
mod matrices;
mod pipelines;
mod refusals;

use pitchstone::prelude::*;

fn cuda() -> Cuda {
    Cuda::new().expect("a device")
}

fn is_long() -> bool {
    std::env::var_os("PITCHSTONE_TEST_LONG").is_some()
}
