//! Finds the fastest form of a kernel.
