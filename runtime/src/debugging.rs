//! The internals that `pitchstone::testing` and `pitchstone::report` are built on. `pitchstone` does not
//! re-export them.

pub use crate::driver::simulator::{Launched, Module, with_schedule};
pub use crate::kernel::args::{Arg, Args, Outputs, Returns, Signature};
