//! GPU architectures, and what lowering may assume about the one that it lowers for.

use std::fmt;
use std::str::FromStr;

/// A GPU architecture to compile for, such as `sm_90` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arch {
    number: u32,
    /// `a` for the features that only this architecture has, or `f` for those of its family.
    suffix: Option<char>,
}

/// The error from parsing an [`Arch`]. It holds the text, which is not of the form `sm_90` or `sm_90a`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadArch(pub String);

/// The GPUs that lowered code is meant for.
///
/// The target guides optimisation, and limits the shared memory that the stages of a pipeline may take. The
/// CUDA C is correct on every architecture, since a helper that needs a newer instruction has a fallback
/// under `#if __CUDA_ARCH__`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// One source serves several architectures, as in a bundle or an export. It is tuned for the newest.
    #[default]
    Portable,
    /// The source is compiled for this architecture.
    Arch(Arch),
}

impl Target {
    /// The first architecture with instructions that add and multiply `bf16`s.
    pub const BF16_ARITHMETIC: u32 = 90;

    /// The first architecture with `cp.async`, and with `mma` for every element type that a tile's product
    /// accepts.
    pub const TENSOR_CORES: u32 = 80;

    /// Returns the most shared memory that a block can have, in bytes.
    pub fn shared_bytes(self) -> u64 {
        let kibibytes = match self {
            Target::Arch(Arch { number: ..70, .. }) => 48,
            Target::Arch(Arch { number: 70..75, .. }) => 96,
            Target::Arch(Arch { number: 75, .. }) => 64,
            Target::Arch(Arch { number: 80 | 87, .. }) => 163,
            Target::Arch(Arch { number: 86 | 89 | 120 | 121, .. }) => 99,
            _ => 227,
        };
        kibibytes << 10
    }

    /// Returns whether the target has the instructions that architecture `first` introduced.
    pub fn has(self, first: u32) -> bool {
        match self {
            Target::Portable => true,
            Target::Arch(arch) => arch.number >= first,
        }
    }
}

impl Arch {
    /// Hopper, the architecture that the simulator reports.
    pub const SM_90: Arch = Arch::new(9, 0);

    /// Returns the architecture of a device with this compute capability.
    pub const fn new(major: u32, minor: u32) -> Arch {
        Arch { number: major * 10 + minor, suffix: None }
    }

    /// Returns the architecture's number: 90 for `sm_90`.
    pub fn number(self) -> u32 {
        self.number
    }

    /// Returns the architecture to request from a compiler that supports only those in `known`.
    ///
    /// A GPU that is newer than the compiler gets the nearest older architecture, whose PTX the driver then
    /// compiles. Returns `None` if there is no older one, or if a suffix demands exactly this architecture.
    pub(crate) fn nearest(self, known: &[u32]) -> Option<Arch> {
        if known.contains(&self.number) {
            return Some(self);
        }
        let older = known.iter().copied().filter(|&number| number < self.number).max()?;
        self.suffix.is_none().then_some(Arch { number: older, suffix: None })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)?;
        self.suffix.map_or(Ok(()), |suffix| write!(f, "{suffix}"))
    }
}

impl FromStr for Arch {
    type Err = BadArch;

    fn from_str(text: &str) -> Result<Arch, BadArch> {
        let lower = text.trim().to_ascii_lowercase();
        let parse = || {
            let rest = lower.strip_prefix("sm_")?;
            let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
            let plain = digits.bytes().all(|byte| byte.is_ascii_digit());
            let number = digits.parse().ok().filter(|number| plain && (10..1000).contains(number))?;
            Some(Arch { number, suffix: rest[digits.len()..].chars().next() })
        };
        parse().ok_or_else(|| BadArch(text.to_owned()))
    }
}
