//! Pitchstone's procedural macros. Not for direct use.
