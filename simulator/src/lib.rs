//! Pitchstone's warp-wide machine for PTX and its own IR. Not for direct use.
