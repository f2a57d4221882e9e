//! Pitchstone's GPU simulator, which interprets PTX or Pitchstone's own IR. Not for direct use.
//!
//! A [`Memory`] is one simulated device. A [`Function`] is a kernel, loaded from a [`Module`] of PTX or
//! straight from the IR, and [`launch()`] runs it to completion on the calling thread. The simulator checks
//! results and counts work; it does not predict time.
//!
//! The source follows a kernel's path:
//!
//! | Module | Job |
//! |---|---|
//! | `frontend` | translates PTX or thread-level IR to a `Program` |
//! | `program` | defines the instruction set that both front ends produce |
//! | `launch` | validates a launch, and defines its options and counters |
//! | `machine` | schedules warps and executes their instructions, 32 lanes at a time |
//! | `sanitizer` | looks for data races and uses of uninitialised memory |
//! | `memory`, `texture` | hold the device's state between launches |

pub mod device;
mod error;
mod frontend;
mod items;
mod lanes;
mod launch;
mod machine;
mod memory;
mod module;
pub mod mutation;
mod program;
mod sanitizer;
mod texture;

pub use error::{Error, Fault, FaultKind, Result, Side, SourceLine};
pub use items::ItemCheck;
pub use launch::{Counters, Dim3, Grid, LaunchOptions, Profile, Region, RegionRole, SharedArrays, launch};
pub use memory::{Allocation, AllocationKind, Memory, POISON};
pub use module::{Function, Module, Param};
pub use texture::{AddressMode, Filter, Format, Image, Texture};
