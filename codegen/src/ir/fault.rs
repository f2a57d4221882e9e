//! How a kernel reports what would be a panic in Rust.

use std::fmt;
use std::sync::Arc;

use super::{Format, Location};

/// An index into [`Kernel::sites`](super::Kernel::sites).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub u32);

/// One check in the user's source.
#[derive(Clone)]
pub struct Site {
    /// Where it is.
    pub at: Location,
    /// What went wrong, given its two details.
    pub message: Format,
}

/// The device memory in which a launch records its first fault. It starts as zeros.
///
/// A failing thread claims it by an atomic compare-and-swap of `site` from zero, then writes the details.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct FaultRecord {
    /// Zero, or one more than the [`SiteId`].
    pub site: u64,
    /// The check's details.
    pub details: [u64; 2],
}

/// A failed check, ready to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where the check is.
    pub at: Location,
    /// What went wrong.
    pub message: String,
}

impl Site {
    /// A check whose message is made from its two details.
    pub fn new(at: Location, message: impl Fn(u64, u64) -> String + Send + Sync + 'static) -> Site {
        Site { at, message: Arc::new(move |details| message(details[0], details[1])) }
    }

    /// The fault that this check reports with these details.
    pub fn fault(&self, details: [u64; 2]) -> Fault {
        Fault { at: self.at, message: (self.message)(&details) }
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Site").field("at", &self.at).finish_non_exhaustive()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.message)
    }
}

impl std::error::Error for Fault {}
