//! Runs unmodified CUB on the simulator, through a small stand-in for the CUDA runtime.
//!
//! CUB was not written for the simulator, so it is an independent test of it. Its counts of work are also
//! what Pitchstone's own algorithms are compared with. A *baseline* is a function in `cuda/baselines` that
//! calls CUB, or a plain CUDA C kernel, on particular types.

mod compile;
mod device;
mod queued;
mod simulated;

use std::ffi::c_void;

pub use compile::{Build, prepare};
pub use queued::Queued;
pub use simulated::{Cub, Input, Launch, Run};

/// The signature that `BASELINE` in `cuda/baselines/baseline.cuh` exports.
type Entry = unsafe extern "C" fn(u64, &mut u64, &Arrays, *mut c_void) -> i32;

/// The device addresses that a baseline works on.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Arrays {
    /// The addresses of the inputs.
    pub inputs: [u64; 2],
    /// The addresses of the outputs.
    pub outputs: [u64; 2],
    /// The address of a `u64` that receives the outputs' length, where that depends on the data.
    pub count: u64,
    /// How many elements each input has.
    pub lens: [i32; 2],
}
