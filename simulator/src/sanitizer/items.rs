//! Which of a thread's earlier accesses were made for other items than the one that it is running.
//!
//! Only a kernel that marks its items has such records; `pitchstone_codegen` explains the marks.

use std::ops::Range;

use pitchstone_codegen::ir::{Boundary, Level};

/// For each of the thread, its warp and its block: the times at which that ran the current statement's earlier items.
#[derive(Clone, Default)]
pub struct EarlierItems([Range<u32>; 3]);

impl EarlierItems {
    /// The thread passes a mark at the time `now`.
    pub fn pass(&mut self, level: Level, boundary: Boundary, now: u32) {
        let times = &mut self.0[level as usize];
        *times = if boundary == Boundary::Item { times.start..now } else { now..now };
    }

    /// Whether an access at `time` belongs to another item, if its thread is at this `distance` from this one.
    ///
    /// `owner` is the level of the code that made the array. Each item of that level or above has an array of its own,
    /// even where two use the same bytes in turn.
    pub fn include(&self, time: u32, distance: u32, owner: Level) -> bool {
        self.0.iter().take(owner as usize).skip(distance as usize).any(|times| times.contains(&time))
    }
}
