//! Autotuning.
