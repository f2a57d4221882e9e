//! Memory locations, and advice on managed memory.

use std::fmt;
use std::str::FromStr;

use crate::error::refuse;
use crate::{Error, Result};

/// A device, the host, or one of the host's NUMA nodes.
///
/// `FromStr` accepts `device:N`, `host` and `host_numa:N`, ignoring case and outer spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// The device with this number.
    Device(u32),
    /// The host, on any NUMA node.
    Host,
    /// The host, on this NUMA node.
    HostNuma(u32),
}

/// The kind of a [`Location`].
///
/// `FromStr` accepts `device`, `host` and `host_numa`, ignoring case and outer spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LocationType {
    /// A device.
    Device,
    /// The host, on any NUMA node.
    Host,
    /// The host, on one NUMA node.
    HostNuma,
}

/// A hint on how managed memory will be used, as in `cuMemAdvise`. It never changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Each reader may keep its own copy of the pages, and a write is costly. This overrides a preferred
    /// location.
    ReadMostly,
    /// Undoes `ReadMostly`.
    UnsetReadMostly,
    /// The pages should stay at this location. Setting this does not move them.
    PreferredLocation(Location),
    /// Undoes `PreferredLocation`.
    UnsetPreferredLocation,
    /// This device, or the host, should keep the pages mapped wherever they are, so that it takes no page
    /// faults.
    AccessedBy(Location),
    /// Undoes `AccessedBy`.
    UnsetAccessedBy(Location),
}

impl FromStr for LocationType {
    type Err = Error;

    fn from_str(text: &str) -> Result<LocationType> {
        match text.trim().to_ascii_lowercase().as_str() {
            "device" => Ok(LocationType::Device),
            "host" => Ok(LocationType::Host),
            "host_numa" | "hostnuma" => Ok(LocationType::HostNuma),
            _ => refuse!(InvalidInput, "{text:?} is not a location type; write device, host or host_numa"),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Location> {
        let (kind, number) = text.split_once(':').map_or((text, None), |(kind, rest)| (kind, Some(rest)));
        match (kind.parse(), number.map(|number| number.trim().parse())) {
            (Ok(LocationType::Device), Some(Ok(ordinal))) => Ok(Location::Device(ordinal)),
            (Ok(LocationType::Host), None) => Ok(Location::Host),
            (Ok(LocationType::HostNuma), Some(Ok(node))) => Ok(Location::HostNuma(node)),
            _ => refuse!(
                InvalidInput,
                "{text:?} is not a location; write device:N, host or host_numa:N, N from 0"
            ),
        }
    }
}

impl fmt::Display for LocationType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            LocationType::Device => "device",
            LocationType::Host => "host",
            LocationType::HostNuma => "host_numa",
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Device(ordinal) => write!(f, "{}:{ordinal}", LocationType::Device),
            Location::Host => LocationType::Host.fmt(f),
            Location::HostNuma(node) => write!(f, "{}:{node}", LocationType::HostNuma),
        }
    }
}
