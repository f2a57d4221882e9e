//! Compares a kernel with plain Rust.
