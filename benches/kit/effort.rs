//! How often a job is timed, and on how many copies of its data.

pub const WARM_UPS: usize = 3;
pub const ROUNDS: usize = 21;

/// A smaller job is queued several times between two events, up to [`MOST_CALLS`].
const BYTES_BETWEEN_EVENTS: usize = 1 << 28;
const MOST_CALLS: usize = 50;

/// A contender comes back to a copy of its data only after it has moved this many times the L2 cache's size.
const CACHES_BETWEEN_USES: usize = 3;

/// How hard a job is timed.
#[derive(Debug, PartialEq)]
pub struct Effort {
    pub rounds: usize,
    /// Between two events.
    pub calls: usize,
    /// Of each contender's data. Its calls take them in rotation, so that none finds its data in the L2 cache.
    pub copies: usize,
}

impl Effort {
    /// On the stand-in driver the results are checked, but the events' times mean nothing.
    pub const REHEARSAL: Effort = Effort { rounds: 1, calls: 2, copies: 2 };

    pub fn new(bytes: usize, cache_bytes: usize) -> Effort {
        let (rounds, calls) = (WARM_UPS + ROUNDS, (BYTES_BETWEEN_EVENTS / bytes).clamp(1, MOST_CALLS));
        let copies = (CACHES_BETWEEN_USES * cache_bytes).div_ceil(bytes).clamp(1, rounds * (calls + 1));
        Effort { rounds, calls, copies }
    }

    /// The copy that a contender's call with this number takes.
    pub fn copy_for(&self, call: usize) -> usize {
        call % self.copies
    }
}
