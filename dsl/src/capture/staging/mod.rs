//! What the macro calls in place of syntax that Rust cannot overload.
//!
//! The macro sees no types. Where the meaning depends on one, it calls a method on a [`Probe`] behind several
//! references, and method lookup picks the first implementation that applies.

mod index;
mod locals;
mod report;
mod tiers;
mod unchanged;

pub(crate) use index::Slot;
pub use index::{Get, in_bounds};
pub use locals::{Tracked, keep, track};
pub use report::{Shown, panic_unless, print};
pub use tiers::{AsHost, AsStaged, Comptime, Probe, host, probe, twin_of};
pub use unchanged::{ArrayElement, CapturedVariable, HostValue, unchanged};

/// The traits whose methods the macro's output calls.
pub mod methods {
    pub use super::index::{Get as _, GetFromHost as _, Slots as _};
    pub use super::locals::{ByReference as _, ByValue as _};
    pub use super::tiers::{
        ElementTier as _, HeldHost as _, HeldReference as _, HeldValue as _, HostEquality as _,
        HostPart as _, HostTier as _, NamedHost as _, NamedValue as _, ScalarTier as _, StagedEquality as _,
        StagedPart as _,
    };
    pub use crate::control::Iterate as _;
}
