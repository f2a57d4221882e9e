//! Pitchstone's warp-wide machine for PTX and its own IR. Not for direct use.
//!
//! A [`Memory`] is one simulated device. A [`Function`] comes from a [`Module`] of PTX or straight from the
//! IR, and [`launch`] runs it to its end on the calling thread. The simulator checks results and counts work;
//! it does not predict time.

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
