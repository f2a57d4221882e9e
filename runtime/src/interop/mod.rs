//! Sharing streams and memory with other CUDA libraries. `pitchstone::interop` re-exports this module, and
//! `device::external` explains how the two sides are ordered.

mod cudarc;
mod operands;
pub mod raw;

pub use self::cudarc::{borrow, borrow_mut, lend, lend_mut, share_stream};
pub use crate::kernel::foreign::{Foreign, ForeignKernel};
