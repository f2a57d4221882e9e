//! What `pitchstone::testing` and `pitchstone::report` are built on. Users cannot reach it.

pub use crate::driver::simulator::{Launched, Module, with_schedule};
pub use crate::kernel::args::{Arg, Args, Outputs, Returns, Signature};
