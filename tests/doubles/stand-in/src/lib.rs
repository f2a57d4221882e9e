//! A test-only `libcuda` over Pitchstone's simulator, so that the code which will face a GPU runs without
//! one.
//!
//! It is as unhelpful as CUDA's documents allow. Work stays queued until something waits for it. A call that
//! those documents forbid, or leave undefined, is a *violation*: it is refused, printed and remembered,
//! and a process that ends with one unclaimed exits with status 70, even if the caller dropped the error.
//!
//! Point `PITCHSTONE_DRIVER` at the shared library and choose a [`Pose`] with `PITCHSTONE_STAND_IN`; or let a
//! test load a copy of its own with [`StandIn`], to steer it and ask what it saw. `docs/development.md` lists
//! the checks.
//!
//! The same library has the entry points of NCCL, so `PITCHSTONE_NCCL` may name it too.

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
