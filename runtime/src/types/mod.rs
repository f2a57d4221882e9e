//! Plain values that users pass and the driver takes. They lie below both, so that the driver needs nothing above it.

mod location;
mod pool;
mod sampler;

pub use location::{Advice, Location, LocationType};
pub use pool::{PoolKind, PoolStats};
pub use sampler::{AddressMode, FilterMode, Sampler};
