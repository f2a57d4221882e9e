//! Tracks which earlier accesses were made for other items of the current parallel statement.
//!
//! Items are unordered, so program order and barriers must not order the accesses of two items, even if one
//! thread runs both. Only a kernel that marks its items has these records; see
//! [`ItemCheck`](crate::ItemCheck).

use std::ops::Range;

use pitchstone_codegen::ir::{Boundary, Level};

/// For each of the thread, warp and block levels, the range of times during which this thread ran earlier
/// items of the current statement at that level.
#[derive(Clone, Default)]
pub struct EarlierItems([Range<u32>; 3]);

impl EarlierItems {
    /// Records that the thread passes a boundary at time `now`. An item's start extends the range up to now,
    /// and a statement's start or end empties it.
    pub fn pass_boundary(&mut self, level: Level, boundary: Boundary, now: u32) {
        let times = &mut self.0[level as usize];
        *times = if boundary == Boundary::Item { times.start..now } else { now..now };
    }

    /// Returns whether an access made at `time`, by a thread at this `distance`, belongs to another item.
    ///
    /// `owner` is the level of the code that allocated the array. Each item at that level or above has its
    /// own instance of the array, even where two instances reuse the same bytes, so those levels are ignored.
    pub fn include(&self, time: u32, distance: u32, owner: Level) -> bool {
        self.0.iter().take(owner as usize).skip(distance as usize).any(|times| times.contains(&time))
    }
}
