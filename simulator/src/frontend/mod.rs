//! The two front ends. Each translates its input to a [`Program`](crate::program::Program) for the machine.

pub mod ir;
pub mod ptx;
