//! The language's arrays in plain Rust, with one thread. It shares no code with Pitchstone.
//!
//! Besides a result, a run of the model says whether the launch is fit for a test: it must be short, and free of
//! races. A kernel goes on after a panic, so the model notes a bad index or divisor and goes on too, and learns
//! whether the rest of the launch is short.

mod mutable;
mod number;
mod pull;
mod trace;

pub use mutable::Mutable;
pub use pull::Pull;
pub use trace::{Verdict, abandon, run, spans};

/// What stands in for `pitchstone::prelude` and for `twice::on_device`.
pub mod prelude {
    pub use super::mutable::{Mutable, get, set};
    pub use super::number::{Int, Num, quotient, remainder};
    pub use super::pull::{Element, Pull, Push, PushMethods, at, nothing};
    pub use super::trace::{require, spend};

    macro_rules! comptime_on_host {
        ($value:expr) => {
            $value
        };
    }

    pub(crate) use comptime_on_host as comptime;
}
