//! Working beside other CUDA code.
