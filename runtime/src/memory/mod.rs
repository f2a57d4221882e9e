//! Pools, and the vectors and other buffers that come from them.
//!
//! - [`CUDAVector`] and its slices are typed views of an untyped `Memory` or `Span`, which implement the
//!   copies and fills. `bytes` converts elements to bytes and back.
//! - A [`Pool`] is a handle to a `Store`, which allocates from the driver's stream-ordered pool, or else from
//!   a `Heap` of our own. `budget` and `residence` add the policies of managed memory.
//! - [`HostVector`], [`Uniform`], [`Texture`] and [`Arena`] are buffers for particular purposes.
//!
//! Each allocation is a `device::Resource`, which orders the work on it and delays its release.

mod arena;
mod budget;
pub(crate) mod bytes;
mod cast;
mod guard;
mod heap;
mod host_vector;
mod managed;
mod numa;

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

/// The alignment of every allocation, in bytes.
const ALIGNMENT: usize = 256;
