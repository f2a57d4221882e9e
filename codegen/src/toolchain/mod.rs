//! Finding and running CUDA compilers, and the disk cache.
