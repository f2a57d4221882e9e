//! Pitchstone's devices, vectors and launches. Not for direct use: depend on `pitchstone`.
//!
//! From the bottom up: `driver` is a thin trait over CUDA or the simulator; `device` orders work on it and follows
//! faults; `memory`, `kernel` and `stream` are what users hold.

mod cuda;
#[doc(hidden)]
pub mod debugging;
mod device;
mod driver;
mod error;
pub mod interop;
mod kernel;
mod memory;
mod profile;
mod properties;
mod settings;
mod stream;

pub use error::{Error, ErrorKind, Result};
pub use prelude::*;

/// What `pitchstone::prelude` takes from here.
pub mod prelude {
    pub use crate::cuda::{Cuda, CudaBuilder, devices, with_cuda};
    pub use crate::kernel::{
        Capture, Compiled, Fingerprint, Kernel, Resources, Surface, TextureExp, UniformExp, WithBlocks,
    };
    pub use crate::memory::{
        AddressMode, Advice, Arena, BoundArena, CUDASlice, CUDASliceMut, CUDAVector, FilterMode, HostSlice,
        HostSliceMut, HostVector, Location, LocationType, ManagedPoolOptions, Placement, Pool, PoolKind,
        PoolStats, Readable, Sampler, Slot, Texel, Texture, Uniform, Writable,
    };
    pub use crate::profile::Profile;
    pub use crate::properties::{Capabilities, Properties, SharedMemConfig};
    pub use crate::stream::{Event, Graph, Stream};
}

/// What `pitchstone::aot` takes from here.
pub mod aot {
    pub use crate::kernel::bundle::{Bundle, BundleBuilder};
}

/// What only macros, tests and benchmarks use.
#[doc(hidden)]
pub mod __private {
    pub use pitchstone_dsl::element::declared::Shape;

    pub use crate::error::new_error;
    pub use crate::kernel::args::Reborrow;
    pub use crate::kernel::{kept_kernels, load_program};
    pub use crate::memory::{System, Topology};
    pub use crate::settings::{check_settings, random_seed};
}

mod sealed {
    pub trait Sealed {}
}
