//! Decides how often a job is timed, and on how many copies of its data.
//!
//! A job that finds its data in the L2 cache would seem faster than memory allows. So each contender has
//! several copies of the data, and its calls use them in rotation.

/// The rounds that run before the measured ones.
pub const WARM_UPS: usize = 3;
/// The measured rounds, of which the median is reported.
pub const ROUNDS: usize = 21;

/// The bytes to move between two events. A smaller job is queued several times, up to [`MOST_CALLS`].
const BYTES_BETWEEN_EVENTS: usize = 1 << 28;
const MOST_CALLS: usize = 50;

/// A contender reuses a copy of its data only after it has moved this many times the L2 cache's size.
const CACHES_BETWEEN_USES: usize = 3;

/// The repetitions with which a job is timed.
#[derive(Debug, PartialEq)]
pub struct TimingPlan {
    pub rounds: usize,
    /// The number of calls between the two events of a round.
    pub calls: usize,
    /// The number of copies of each contender's data.
    pub copies: usize,
}

impl TimingPlan {
    /// The plan for the stand-in driver, where results are checked but times mean nothing.
    pub const REHEARSAL: TimingPlan = TimingPlan { rounds: 1, calls: 2, copies: 2 };

    /// Plans the timing of a job that moves `bytes`, on a GPU with `cache_bytes` of L2 cache.
    pub fn new(bytes: usize, cache_bytes: usize) -> TimingPlan {
        let (rounds, calls) = (WARM_UPS + ROUNDS, (BYTES_BETWEEN_EVENTS / bytes).clamp(1, MOST_CALLS));
        let copies = (CACHES_BETWEEN_USES * cache_bytes).div_ceil(bytes).clamp(1, rounds * (calls + 1));
        TimingPlan { rounds, calls, copies }
    }

    /// Returns the index of the copy that a contender's call number `call` uses.
    pub fn copy_for(&self, call: usize) -> usize {
        call % self.copies
    }
}
