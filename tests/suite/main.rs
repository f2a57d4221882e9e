//! The main test suite. The same binary runs on every back end: the simulator with the IR or with PTX, the
//! stand-in driver (a fake `libcuda`), and a real GPU. The `PITCHSTONE_*` environment variables select which.
//!
//! A test that needs managed memory must have `managed` in its name, so that the GPU kit can skip it.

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
