//! Tells a loop that is stuck from one that is only long.
//!
//! The machine is deterministic. So if a warp returns to an earlier state while nothing outside it has
//! changed, it will repeat until something does. For example, `while flag.load() == 0 {}` has the same
//! registers in every iteration, whereas a loop that counts to a billion never does. A warp's state is
//! sampled each time that it has looped for long, and a block's at each block-wide barrier.

use super::warp::Warp;
use crate::lanes::{LANES, Mask, Row, each};
use crate::program::Reg;

/// A copy of everything in a warp that decides what it does next.
struct Snapshot {
    lane_states: [usize; LANES],
    rows: Vec<Row>,
    local: Vec<u8>,
}

/// Encodes each lane's instruction and whether it can run. A lane that has exited gets zero.
fn lane_states(warp: &Warp) -> [usize; LANES] {
    let mut lane_states = [0; LANES];
    for group in &warp.groups {
        each(group.lanes)
            .for_each(|lane| lane_states[lane] = 2 * group.pc + 1 + usize::from(group.can_run()));
    }
    lane_states
}

impl Snapshot {
    /// Returns whether `warp` is in this state, ignoring the registers that hold lifetime tags.
    fn matches(&self, warp: &Warp, tags: &[Reg]) -> bool {
        let mut differing = (0..self.rows.len()).filter(|&row| self.rows[row] != warp.rows[row]);
        self.lane_states == lane_states(warp)
            && differing.all(|row| tags.iter().any(|tag| tag.index() == row))
            && self.local == warp.local.bytes
    }
}

/// Brent's cycle detection, over the states of a warp or a block that were sampled within one epoch.
#[derive(Default)]
pub struct CycleDetector {
    /// The machine's epoch when the search began. A new epoch means that outside memory may have changed.
    epoch: u64,
    /// The number of states sampled in this epoch.
    seen: u64,
    /// The warps and shared memory as they were when `seen` was last a power of two.
    snapshot: Option<(Vec<Snapshot>, Vec<u8>)>,
    /// The lanes that have looped since the snapshot.
    looped: Mask,
    /// The lanes whose loops have returned to the snapshot's state.
    stuck: Mask,
    /// The instruction and thread of the last poll since the snapshot.
    pub poll: Option<(usize, u32)>,
}

impl CycleDetector {
    /// Copying registers is expensive, so the first snapshot is taken only after this many samples in one
    /// epoch.
    const FIRST_SNAPSHOT: u64 = 16;

    /// Samples the current state, in which `lanes` have just looped.
    pub fn observe(&mut self, epoch: u64, lanes: Mask, warps: &[Warp], shared: &[u8], tags: &[Reg]) {
        if self.epoch != epoch {
            *self = CycleDetector { epoch, ..CycleDetector::default() };
        }
        (self.seen, self.looped) = (self.seen + 1, self.looped | lanes);
        let repeats = self.snapshot.as_ref().is_some_and(|(snapshots, bytes)| {
            snapshots.iter().zip(warps).all(|(snapshot, warp)| snapshot.matches(warp, tags))
                && bytes == shared
        });
        if repeats {
            self.stuck = self.looped;
        } else if self.seen >= CycleDetector::FIRST_SNAPSHOT && self.seen.is_power_of_two() {
            let copy = |warp: &Warp| Snapshot {
                lane_states: lane_states(warp),
                rows: warp.rows.clone(),
                local: warp.local.bytes.clone(),
            };
            let snapshot = Some((warps.iter().map(copy).collect(), shared.to_vec()));
            *self = CycleDetector { epoch, seen: self.seen, snapshot, ..CycleDetector::default() };
        }
    }

    /// Returns the lanes that will keep looping until `epoch` advances.
    #[inline]
    pub fn stuck(&self, epoch: u64) -> Mask {
        if self.epoch == epoch { self.stuck } else { 0 }
    }
}
