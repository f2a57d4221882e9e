//! Finding and running CUDA compilers, and the disk cache.
//!
//! # Model
//! [`Compiler::from_env`] picks nvcc, else NVRTC, else none. [`Compiler::compile`] writes the `.cu` file,
//! then takes the result from the [`Cache`] or runs the compiler. A warm hit starts no process and loads no
//! library: even a compiler's version is remembered, under the size and date of its files.

mod cache;
mod compiled;
mod compiler;
mod environment;
mod error;
mod headers;
mod lines;
pub mod nccl;
mod nvcc;
mod nvrtc;
mod scratch;
mod search;
mod setup;
mod testing;
#[cfg(all(test, unix))]
mod tests;

pub use crate::target::{Arch, BadArch};
pub use cache::{Cache, Usage};
pub use compiled::{Compiled, Resources};
pub use compiler::{Compiler, Gpu, Kind, Version};
pub use environment::Environment;
pub use error::Error;
pub use headers::Preprocessing;
pub use scratch::Scratch;
pub use search::library_folders;
pub use setup::{Toolkit, install, installed};
pub use testing::{leave_out, nvcc_for_test, nvrtc_for_test, program_sass_for_test, sass_for_test};
