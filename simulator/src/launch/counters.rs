//! The work that a launch did.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::SourceLine;

/// Counts of work. `docs/simulator.md` defines each. None of them is a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions issued, each to a converged group of one warp's lanes.
    pub instructions: u64,
    /// Instructions, each weighted by the size of its group.
    pub thread_instructions: u64,
    /// 32-byte global segments loaded, counted for each instruction.
    pub load_sectors: u64,
    /// 32-byte global segments stored to, counted for each instruction.
    pub store_sectors: u64,
    /// The segments that the same loads and stores would take, if the bytes of each lay side by side.
    pub fewest_sectors: u64,
    /// Segments loaded, each counted once in a launch.
    pub unique_load_sectors: u64,
    /// Segments stored to, each counted once in a launch.
    pub unique_store_sectors: u64,
    /// Global bytes loaded and stored.
    pub global_bytes: u64,
    /// Those of them moved 16 bytes to a lane.
    pub wide_bytes: u64,
    /// Those of them moved by bulk copies.
    pub bulk_bytes: u64,
    /// Passes over the shared-memory banks.
    pub wavefronts: u64,
    /// The passes that the same accesses would need with no bank conflict.
    pub conflict_free_wavefronts: u64,
    /// Block-wide barriers completed.
    pub barriers: u64,
    /// Lanes that did an atomic operation on global memory.
    pub global_atomics: u64,
    /// Lanes that did an atomic operation on shared memory.
    pub shared_atomics: u64,
    /// Instructions issued that take an integer quotient or remainder, by a divisor that is not a constant.
    pub divisions: u64,
    /// Branches at which the lanes of a group went different ways.
    pub divergent_branches: u64,
}

impl Counters {
    fn fields(&mut self) -> [(&'static str, &mut u64); 17] {
        [
            ("instructions", &mut self.instructions),
            ("thread_instructions", &mut self.thread_instructions),
            ("load_sectors", &mut self.load_sectors),
            ("store_sectors", &mut self.store_sectors),
            ("fewest_sectors", &mut self.fewest_sectors),
            ("unique_load_sectors", &mut self.unique_load_sectors),
            ("unique_store_sectors", &mut self.unique_store_sectors),
            ("global_bytes", &mut self.global_bytes),
            ("wide_bytes", &mut self.wide_bytes),
            ("bulk_bytes", &mut self.bulk_bytes),
            ("wavefronts", &mut self.wavefronts),
            ("conflict_free_wavefronts", &mut self.conflict_free_wavefronts),
            ("barriers", &mut self.barriers),
            ("global_atomics", &mut self.global_atomics),
            ("shared_atomics", &mut self.shared_atomics),
            ("divisions", &mut self.divisions),
            ("divergent_branches", &mut self.divergent_branches),
        ]
    }

    /// Each count, with its field's name.
    pub fn named(mut self) -> [(&'static str, u64); 17] {
        self.fields().map(|(name, count)| (name, *count))
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.fields().into_iter().zip(other.named()).for_each(|((_, count), (_, more))| *count += more);
    }
}

/// What one launch did. The counts are empty unless [`LaunchOptions::count`](super::LaunchOptions::count) is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// For the whole launch.
    pub total: Counters,
    /// For each line of source that is known and did anything.
    pub lines: BTreeMap<SourceLine, Counters>,
    /// What CUDA C's `printf` wrote. Pitchstone's own `println!` goes to a buffer instead.
    pub printed: String,
}
