//! The simulator as its drivers use it.

mod host;
mod ir;
mod memory;
mod ptx;
