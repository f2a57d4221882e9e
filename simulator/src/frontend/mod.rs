//! The two front ends. Each translates its input to the one [`Program`](crate::program::Program) that the machine runs.

pub mod ir;
pub mod ptx;
