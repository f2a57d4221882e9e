//! The options of a managed pool: its preferred location, and whether it may oversubscribe the device.

use crate::error::refuse;
use crate::{Location, LocationType, Result};

/// Options for [`Cuda::managed_pool`](crate::Cuda::managed_pool). The two location settings combine as in
/// NVIDIA's `cuda.core`:
///
/// | `preferred_location_type` | `preferred_location` | The pool prefers |
/// |---|---|---|
/// | unset | unset | nothing |
/// | unset | -1 | the host |
/// | unset or `Device` | n ≥ 0 | device n |
/// | `Host` | unset | the host |
/// | `HostNuma` | n ≥ 0 | the host's NUMA node n |
/// | `HostNuma` | unset | the NUMA node nearest the pool's device |
///
/// Any other combination is an error. A [`Location`] converts to the options that prefer it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ManagedPoolOptions {
    kind: Option<LocationType>,
    number: Option<i64>,
    pub(crate) oversubscribe: bool,
}

impl ManagedPoolOptions {
    /// Returns the defaults: no preferred location, and no oversubscription.
    pub fn new() -> ManagedPoolOptions {
        ManagedPoolOptions::default()
    }

    /// Sets whether the preferred location is a device, the host, or one of the host's NUMA nodes.
    pub fn preferred_location_type(self, kind: LocationType) -> ManagedPoolOptions {
        ManagedPoolOptions { kind: Some(kind), ..self }
    }

    /// Sets the number of the preferred device or NUMA node. With no location type, -1 means the host.
    pub fn preferred_location(self, number: i32) -> ManagedPoolOptions {
        ManagedPoolOptions { number: Some(number.into()), ..self }
    }

    /// Sets whether the pool may allocate more than the device has free. Kernels then page, which can look
    /// like a hang.
    pub fn oversubscribe(self, allowed: bool) -> ManagedPoolOptions {
        ManagedPoolOptions { oversubscribe: allowed, ..self }
    }

    /// Returns the location that these options select. `nearest` is the NUMA node nearest to the device.
    pub(crate) fn resolve(self, nearest: Option<u32>) -> Result<Option<Location>> {
        use LocationType::{Device, Host, HostNuma};
        Ok(Some(match (self.kind, self.number) {
            (None, None) => return Ok(None),
            (None, Some(-1)) | (Some(Host), None) => Location::Host,
            (None | Some(Device), Some(ordinal @ 0..)) => Location::Device(ordinal as u32),
            (Some(HostNuma), Some(node @ 0..)) => Location::HostNuma(node as u32),
            (Some(HostNuma), None) => match nearest {
                Some(node) => Location::HostNuma(node),
                None => refuse!(
                    InvalidInput,
                    "this device reports no nearest NUMA node; name one with `preferred_location(n)`, or use \
                     `LocationType::Host`"
                ),
            },
            (None, Some(number)) => refuse!(
                InvalidInput,
                "preferred_location is {number}; write a device's number (0 or more), or -1 for the host"
            ),
            (Some(Device), None) => refuse!(
                InvalidInput,
                "`LocationType::Device` needs a device's number; add `preferred_location(n)`, with n 0 or more"
            ),
            (Some(Device), Some(number)) => refuse!(
                InvalidInput,
                "preferred_location is {number}, but `LocationType::Device` needs 0 or more; for the host, use \
                 `LocationType::Host`"
            ),
            (Some(Host), Some(number)) => refuse!(
                InvalidInput,
                "preferred_location is {number}, but `LocationType::Host` takes no number; leave it unset, or use \
                 `LocationType::HostNuma` to name a node"
            ),
            (Some(HostNuma), Some(number)) => refuse!(
                InvalidInput,
                "preferred_location is {number}, but `LocationType::HostNuma` needs 0 or more; leave it unset for \
                 the node nearest the device"
            ),
        }))
    }
}

impl From<Location> for ManagedPoolOptions {
    fn from(location: Location) -> ManagedPoolOptions {
        let (kind, number) = match location {
            Location::Device(ordinal) => (LocationType::Device, Some(ordinal.into())),
            Location::Host => (LocationType::Host, None),
            Location::HostNuma(node) => (LocationType::HostNuma, Some(node.into())),
        };
        ManagedPoolOptions { kind: Some(kind), number, oversubscribe: false }
    }
}
