//! A test-only libcuda over Pitchstone's simulator.
