//! A test double of `libcuda` over Pitchstone's simulator, so that code which calls the CUDA driver can be
//! tested with no GPU.
//!
//! It gives only the guarantees that CUDA's documentation does. Work stays queued until something waits for
//! it. A call that the documentation forbids or leaves undefined is a *violation*: it is refused, printed and
//! logged. A process that ends with a violation in the log exits with status 70, even if the caller ignored
//! the error.
//!
//! Point `PITCHSTONE_DRIVER` at the shared library, and choose the machine that it emulates, its [`Pose`],
//! with `PITCHSTONE_STAND_IN`. Or load a private copy in a test with [`StandIn`], to inject failures and ask
//! what it saw. `docs/stand-in-driver.md` lists the checks.
//!
//! The same library has NCCL's entry points, so `PITCHSTONE_NCCL` may name it too.

#![cfg(target_os = "linux")]

mod allocation;
mod api;
mod capture;
mod control;
mod driver;
mod entry;
mod image;
mod nccl;
mod order;
mod pose;
mod status;
mod work;

pub use control::{Failure, Received, Report, StandIn};
pub use pose::Pose;
