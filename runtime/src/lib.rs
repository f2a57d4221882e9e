//! Pitchstone's devices, vectors and launches. Not for direct use: depend on `pitchstone`.
//!
//! From the bottom up: `error`, `properties`, `settings` and `types` hold plain values; `driver` is a thin trait over
//! CUDA or the simulator, and imports only those; `device` orders work on it and follows faults; `memory`, `kernel`,
//! `stream` and `collective` are what users hold.

pub mod collective;
mod cuda;
#[doc(hidden)]
pub mod debugging;
mod device;
mod driver;
mod error;
pub mod interop;
mod kernel;
#[cfg(test)]
mod layering;
mod memory;
mod profile;
mod properties;
mod settings;
mod stream;
mod types;

pub use error::{Error, ErrorKind, Result};
pub use prelude::*;

/// What `pitchstone::prelude` takes from here.
pub mod prelude {
    pub use pitchstone_dsl::texture::{Surface, Texel};

    pub use crate::cuda::{Cuda, CudaBuilder, devices, with_cuda};
    pub use crate::kernel::{
        Capture, Compiled, Fingerprint, Kernel, Resources, TextureExp, UniformExp, WithBlocks,
    };
    pub use crate::memory::{
        Arena, BoundArena, CUDASlice, CUDASliceMut, CUDAVector, HostSlice, HostSliceMut, HostVector,
        ManagedPoolOptions, Placement, Pool, Readable, Slot, Texture, Uniform, Writable, device_size_of,
    };
    pub use crate::profile::Profile;
    pub use crate::properties::{Capabilities, Properties, SharedMemConfig};
    pub use crate::stream::{Event, Graph, Stream};
    pub use crate::types::{
        AddressMode, Advice, FilterMode, Location, LocationType, PoolKind, PoolStats, Sampler,
    };
}

/// What `pitchstone::aot` takes from here.
pub mod aot {
    pub use crate::kernel::bundle::{Bundle, BundleBuilder};
}

/// What only macros, tests and benchmarks use.
#[doc(hidden)]
pub mod __private {
    pub use crate::driver::nccl::describe_nccl;
    pub use crate::error::new_error;
    pub use crate::kernel::args::Reborrow;
    #[cfg(feature = "test-hooks")]
    pub use crate::kernel::{kept_kernels, load_program};
    #[cfg(feature = "test-hooks")]
    pub use crate::memory::{System, Topology};
    pub use crate::settings::{check_settings, random_seed};
}

mod sealed {
    pub trait Sealed {}
}
