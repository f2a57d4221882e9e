//! Finds and runs the CUDA compilers, and keeps their output in a disk cache.
//!
//! [`Compiler::from_env`] picks nvcc, else NVRTC, else none. [`Compiler::compile`] writes the `.cu` file, and then takes
//! the result from the [`Cache`] or runs the compiler. A cache hit starts no process and loads no library: even a
//! compiler's version is cached, under the sizes and dates of its files.

mod cache;
mod compiled;
mod compiler;
mod discovery;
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
#[cfg(any(test, feature = "test-hooks"))]
mod testing;
#[cfg(all(test, unix))]
mod tests;
mod toolkit;
mod version;

pub use crate::target::{Arch, BadArch};
pub use cache::{Cache, Usage};
pub use compiled::{Compiled, Resources};
pub use compiler::Compiler;
pub use discovery::Kind;
pub use environment::Environment;
pub use error::Error;
pub use headers::Preprocessing;
pub use scratch::Scratch;
pub use search::library_folders;
pub use setup::install;
#[cfg(any(test, feature = "test-hooks"))]
pub use testing::{leave_out, nvcc_for_test, nvrtc_for_test, program_sass_for_test, sass_for_test};
pub use toolkit::{Toolkit, installed};
pub use version::{Gpu, Version};
