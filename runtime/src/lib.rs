//! Pitchstone's devices, vectors and launches. Not for direct use: depend on `pitchstone`.
//!
//! The layers, from the bottom up:
//!
//! | Modules | Job |
//! |---|---|
//! | `error`, `properties`, `settings`, `types` | plain values |
//! | `driver` | a thin trait over CUDA or the simulator, which imports only those values |
//! | `device` | orders work across streams, and tracks kernels' panics; start reading here |
//! | `cuda`, `memory`, `kernel`, `stream`, `profile`, `collective`, `interop` | the public API |
//!
//! The feature `test-hooks` adds hidden items for Pitchstone's own tests and benchmarks. Only
//! dev-dependencies turn it on.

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

/// The items that `pitchstone::prelude` re-exports.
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

/// The traits that `pitchstone::bounds` re-exports.
pub mod bounds {
    pub use crate::kernel::args::{Args, Outputs, Returns, Signature};
}

/// The items that `pitchstone::aot` re-exports.
pub mod aot {
    pub use crate::kernel::bundle::{Bundle, BundleBuilder};
}

/// Items for Pitchstone's own macros, crates and command, and with `test-hooks` for its tests. They are not
/// public API.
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
