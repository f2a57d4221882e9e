//! Pitchstone's staged values and arrays. Not for direct use.
