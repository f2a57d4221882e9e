//! The counts of work that a launch reports. `machine::count` explains how they are taken.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::SourceLine;

/// Counts of work, as `docs/simulator.md` defines them. None of them is a time.
///
/// A *sector* is an aligned 32-byte segment of global memory. A *wavefront* is one pass over the 32 banks of
/// shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions issued, each to a converged group of one warp's lanes.
    pub instructions: u64,
    /// Instructions issued, each weighted by the number of lanes in its group.
    pub thread_instructions: u64,
    /// The distinct sectors that each load instruction touched, summed.
    pub load_sectors: u64,
    /// The distinct sectors that each store instruction touched, summed.
    pub store_sectors: u64,
    /// The sectors that the loads and stores would have touched if each were perfectly coalesced.
    pub fewest_sectors: u64,
    /// Sectors loaded, each counted once in a launch.
    pub unique_load_sectors: u64,
    /// Sectors stored to, each counted once in a launch.
    pub unique_store_sectors: u64,
    /// Global bytes loaded and stored.
    pub global_bytes: u64,
    /// The part of `global_bytes` moved by 16-byte accesses.
    pub wide_bytes: u64,
    /// The part of `global_bytes` moved by bulk copies.
    pub bulk_bytes: u64,
    /// Wavefronts of shared-memory accesses, including those that bank conflicts add.
    pub wavefronts: u64,
    /// The wavefronts that the accesses would need with no bank conflict.
    pub conflict_free_wavefronts: u64,
    /// Block-wide barriers completed.
    pub barriers: u64,
    /// Lanes that did an atomic operation on global memory.
    pub global_atomics: u64,
    /// Lanes that did an atomic operation on shared memory.
    pub shared_atomics: u64,
    /// Integer division and remainder instructions issued, except those with a constant divisor.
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

    /// Returns each count with the name of its field.
    pub fn named(mut self) -> [(&'static str, u64); 17] {
        self.fields().map(|(name, count)| (name, *count))
    }
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Counters) {
        self.fields().into_iter().zip(other.named()).for_each(|((_, count), (_, more))| *count += more);
    }
}

/// The work that one launch did. The counts are empty unless
/// [`LaunchOptions::count`](super::LaunchOptions::count) is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    /// The counts for the whole launch.
    pub total: Counters,
    /// The counts for each known line of source that did any work.
    pub lines: BTreeMap<SourceLine, Counters>,
    /// What CUDA C's `printf` wrote. Pitchstone's own `println!` goes to a buffer instead.
    pub printed: String,
}
