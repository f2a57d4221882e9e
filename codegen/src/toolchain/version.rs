//! What a compiler can compile for, and what a GPU and its driver can load.

use std::fmt;

use super::Arch;

/// A compiler's CUDA version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// 13 in 13.0.88.
    pub major: u32,
    /// 0 in 13.0.88.
    pub minor: u32,
    /// 88 in 13.0.88. NVRTC does not report it.
    pub patch: Option<u32>,
}

impl Version {
    pub(super) fn parse(text: &str) -> Option<Version> {
        let mut numbers = text.split('.').map(|digits| digits.parse().ok());
        Some(Version { major: numbers.next()??, minor: numbers.next()??, patch: numbers.next().flatten() })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

/// The GPU and the driver that are to load what is compiled.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// The GPU's own architecture.
    pub arch: Arch,
    /// The newest CUDA that the driver supports, major and minor.
    pub driver: (u32, u32),
}

impl Gpu {
    /// The number of the oldest architecture that has every instruction which Pitchstone's library uses.
    pub const LEAST_ARCH: u32 = 70;
}

/// What a compiler says about itself when it is run.
#[derive(Debug)]
pub(super) struct Capabilities {
    pub version: Version,
    /// The numbers of the architectures that it compiles for, such as 90.
    pub archs: Vec<u32>,
}
