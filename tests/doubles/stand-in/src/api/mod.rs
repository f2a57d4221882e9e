//! The driver's entry points, by subject. Each has the name and the parameters that `cuda.h` gives it.

mod contexts;
mod copies;
mod devices;
mod events;
mod graphs;
#[cfg(test)]
mod header;
mod kernels;
mod managed;
mod memory;
mod pools;
mod streams;
mod textures;

pub use events::Event;
pub use graphs::Executable;
pub use kernels::{Function, Module};
pub use pools::Pool;
pub use textures::Array;

use crate::driver::Driver;
use crate::status::{Result, require, violation};

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct Location {
    kind: u32,
    id: i32,
}

/// The values of `CUmemLocationType`.
const NOWHERE: u32 = 0;
const DEVICE: u32 = 1;
const HOST: u32 = 2;
const HOST_NUMA: u32 = 3;
const HOST_NUMA_CURRENT: u32 = 4;

impl Location {
    /// Checks that the location exists and has one of the `allowed` types. Returns its device, if it names
    /// one.
    fn check(self, driver: &Driver, allowed: &[u32]) -> Result<Option<usize>> {
        let Location { kind, id } = self;
        require!(allowed.contains(&kind), INVALID_VALUE, "location type {kind} is not one of {allowed:?}");
        match kind {
            DEVICE => driver.device(id).map(Some),
            HOST_NUMA if !driver.pose.has_node(id) => violation!(INVALID_VALUE, "there is no NUMA node {id}"),
            _ => Ok(None),
        }
    }

    fn pair(self) -> (u32, i32) {
        (self.kind, self.id)
    }
}
