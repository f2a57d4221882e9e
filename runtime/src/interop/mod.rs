//! Sharing streams and memory with other CUDA libraries. `pitchstone::interop` is the public face of this.

mod cudarc;
mod operands;
pub mod raw;

pub use self::cudarc::{borrow, borrow_mut, lend, lend_mut, share_stream};
pub use crate::kernel::foreign::{Foreign, ForeignKernel};
