//! Capture: running a kernel's Rust once on the host, to record its IR.
//!
//! - `entry` binds the kernel function's parameters and results.
//! - `recorder` holds the IR while it grows.
//! - `staging` holds the functions that `#[kernel]` calls in place of syntax that Rust cannot overload.

pub mod entry;
pub mod recorder;
#[allow(missing_docs)]
pub mod staging;
