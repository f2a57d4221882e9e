//! Pitchstone's devices, vectors and launches. Not for direct use.
