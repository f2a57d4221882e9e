//! Telling a loop that is stuck from one that is only long: it comes back to a state that it has been in.

use super::warp::Warp;
use crate::lanes::{LANES, Mask, Row, each};
use crate::program::Reg;

/// All of a warp that decides what it does next.
struct Snapshot {
    places: [usize; LANES],
    rows: Vec<Row>,
    local: Vec<u8>,
}

fn places(warp: &Warp) -> [usize; LANES] {
    let mut places = [0; LANES];
    for group in &warp.groups {
        each(group.lanes).for_each(|lane| places[lane] = 2 * group.pc + 1 + usize::from(group.can_run()));
    }
    places
}

impl Snapshot {
    fn is_of(&self, warp: &Warp, tags: &[Reg]) -> bool {
        let mut differing = (0..self.rows.len()).filter(|&row| self.rows[row] != warp.rows[row]);
        self.places == places(warp)
            && differing.all(|row| tags.iter().any(|tag| tag.index() == row))
            && self.local == warp.local.bytes
    }
}

/// Brent's search for a cycle, among states that were seen while nothing outside them changed.
#[derive(Default)]
pub struct Stall {
    /// Stands for all that is outside.
    epoch: u64,
    seen: u64,
    /// The state at the last power of two, with the shared memory.
    kept: Option<(Vec<Snapshot>, Vec<u8>)>,
    /// The lanes that have looped since then.
    looped: Mask,
    /// Those whose loops came back to that state.
    idle: Mask,
    /// The last poll since then: its instruction and its thread.
    pub poll: Option<(usize, u32)>,
}

impl Stall {
    /// Copying registers is dear, so a loop first has to look idle for this many rounds.
    const PATIENCE: u64 = 16;

    /// Notes one more state, which `lanes` have just looped to.
    pub fn see(&mut self, epoch: u64, lanes: Mask, warps: &[Warp], shared: &[u8], tags: &[Reg]) {
        if self.epoch != epoch {
            *self = Stall { epoch, ..Stall::default() };
        }
        (self.seen, self.looped) = (self.seen + 1, self.looped | lanes);
        let repeats = self.kept.as_ref().is_some_and(|(snapshots, bytes)| {
            snapshots.iter().zip(warps).all(|(snapshot, warp)| snapshot.is_of(warp, tags)) && bytes == shared
        });
        if repeats {
            self.idle = self.looped;
        } else if self.seen >= Stall::PATIENCE && self.seen.is_power_of_two() {
            let copy = |warp: &Warp| Snapshot {
                places: places(warp),
                rows: warp.rows.clone(),
                local: warp.local.bytes.clone(),
            };
            let kept = Some((warps.iter().map(copy).collect(), shared.to_vec()));
            *self = Stall { epoch, seen: self.seen, kept, ..Stall::default() };
        }
    }

    /// The lanes that will loop until something outside changes.
    #[inline]
    pub fn idle(&self, epoch: u64) -> Mask {
        if self.epoch == epoch { self.idle } else { 0 }
    }
}
