//! CUDA kernels written inline in stable Rust.
