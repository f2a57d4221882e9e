//! Pitchstone's IR, passes, CUDA C printer and compiler driver. Not for direct use: depend on `pitchstone`.

pub mod ir;
pub mod toolchain;
