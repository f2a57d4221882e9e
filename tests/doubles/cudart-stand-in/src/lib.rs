//! Runs unmodified CUB on the simulator, through a small stand-in for the CUDA runtime.
//!
//! CUB is code that we did not write, so it keeps the simulator honest; and its counts of work are the baseline
//! for our own algorithms. Each *rival* is a function in `cuda/rivals` that calls CUB on fixed types.

mod compile;
mod device;
mod queued;
mod simulated;

use std::ffi::c_void;

pub use compile::{Build, prepare};
pub use queued::Queued;
pub use simulated::{Cub, Input, Launch, Run};

/// `RIVAL` in `cuda/rivals/rival.cuh`.
type Entry = unsafe extern "C" fn(u64, &mut u64, &Arrays, *mut c_void) -> i32;

/// The device addresses that a rival works on.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Arrays {
    /// Its inputs.
    pub inputs: [u64; 2],
    /// Its results.
    pub outputs: [u64; 2],
    /// A `u64` that receives how many elements the results have, where that depends on the data.
    pub count: u64,
    /// How many elements each input has.
    pub lens: [i32; 2],
}
