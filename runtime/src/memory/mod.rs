//! Pools, and the buffers that come from them.

mod arena;
mod budget;
pub(crate) mod bytes;
mod cast;
mod guard;
mod heap;
mod host_vector;
mod managed;
mod numa;
mod placing;
mod pool;
mod residence;
mod span;
mod staging;
mod store;
mod texture;
mod uniform;
mod vector;

pub use arena::{Arena, BoundArena, Slot};
pub use bytes::device_size_of;
pub use guard::{HostSlice, HostSliceMut};
pub(crate) use host_vector::HostHeaps;
pub use host_vector::{HostVector, Placement};
pub use managed::ManagedPoolOptions;
pub(crate) use numa::HostTopology;
#[cfg(feature = "test-hooks")]
pub use numa::{System, Topology};
pub use pool::Pool;
pub(crate) use span::Span;
use store::Allocation;
pub(crate) use store::Store;
pub use texture::Texture;
pub use uniform::Uniform;
pub use vector::{CUDASlice, CUDASliceMut, CUDAVector, Readable, Writable};

/// What every allocation is aligned to.
const ALIGNMENT: usize = 256;
