//! How a kernel reports what would be a panic in Rust.

use std::fmt;

use super::Location;

/// An index into [`Kernel::sites`](super::Kernel::sites).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SiteId(pub u32);

/// One check in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// Where it is.
    pub at: Location,
    /// The text before, between and after its details. One piece shows no detail, and three show both.
    pub message: Vec<String>,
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
    /// The fault that this check reports with these details.
    pub fn fault(&self, details: [u64; 2]) -> Fault {
        let mut message = self.message.first().cloned().unwrap_or_default();
        for (detail, text) in details.iter().zip(self.message.iter().skip(1)) {
            message += &format!("{detail}{text}");
        }
        Fault { at: self.at, message }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.message)
    }
}

impl std::error::Error for Fault {}
