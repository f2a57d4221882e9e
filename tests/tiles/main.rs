//! Tiles, pipelines, and the algorithms that are made of them.
//!
//! nvcc takes seconds for each of these kernels. So CI runs them on the IR, and `cargo xtask full tiles` also on PTX, with the
//! longer sweeps of shapes that `PITCHSTONE_TEST_LONG` asks for.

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
