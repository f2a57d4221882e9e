//! Plain value types that both the public API and the driver use. They are in the lowest layer, so that the
//! driver imports nothing from above.

mod location;
mod pool;
mod sampler;

pub use location::{Advice, Location, LocationType};
pub use pool::{PoolKind, PoolStats};
pub use sampler::{AddressMode, FilterMode, Sampler};
