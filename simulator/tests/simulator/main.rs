//! Tests of the simulator through its public interface.

mod host;
mod ir;
mod memory;
mod ptx;
