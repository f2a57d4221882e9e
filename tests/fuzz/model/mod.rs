//! The reference model: `Pull`, `Push` and `Mutable` in single-threaded plain Rust. Its operations are
//! written independently of Pitchstone's, so that the two do not share bugs.
//!
//! A run of the model computes the expected result, and also decides whether the launch is usable as a test:
//! it must be short and free of races. A kernel keeps running after a panic, so on a bad index or divisor the
//! model records the panic and continues too. That shows whether the rest of the launch is short.

mod mutable;
mod number;
mod pull;
mod trace;

pub use mutable::Mutable;
pub use pull::Pull;
pub use trace::{Verdict, abandon, run, spans};

/// The plain-Rust replacements for `pitchstone::prelude` and `twice::on_device`.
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
