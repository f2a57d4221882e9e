//! The simulator's results against the device's.
