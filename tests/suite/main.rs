//! The one test binary that runs every way: on the IR, on PTX, on the stand-in driver and on a GPU.
//!
//! Only `PITCHSTONE_*` variables steer it. A test that needs managed memory has `managed` in its name.

mod agreement;
mod algorithms;
mod host;
mod language;
mod matrices;
mod nccl;
mod profile;
mod rng;
mod sass;
mod tensor_cores;
mod tune;
mod work;
