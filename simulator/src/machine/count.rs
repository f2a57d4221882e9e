//! The counters: sectors, wavefronts, atomics and divergent branches.
//!
//! Counts are kept for each instruction, and summed by line of source when the launch ends. They come from
//! the addresses of one instruction at a time, with no model of caches or of time.
//!
//! A global access costs one *sector* for each distinct aligned 32-byte segment that its lanes touch, which
//! measures coalescing. A shared access is split into phases of 128 bytes' worth of lanes: the whole warp for
//! accesses of up to 4 bytes, halves for 8 and quarters for 16. A phase costs as many *wavefronts* as the
//! most distinct words in any one of the 32 banks, which measures bank conflicts. For a warp that loads from
//! an aligned `f32` array:
//!
//! | Index | Sectors, if global | Wavefronts, if shared |
//! |---|---|---|
//! | `0` | 1 | 1 |
//! | `lane` | 4 | 1 |
//! | `2 * lane` | 8 | 2 |
//! | `32 * lane` | 32 | 32 |

use super::access::Request;
use super::{Executor, Machine};
use crate::lanes::{LANES, Mask, each, first};
use crate::memory::PAGE;
use crate::program::Space;
use crate::{Counters, Profile};

const SECTOR: u64 = 32;
const BANKS: usize = 32;

/// Returns the wavefronts that one phase of a shared access needs: the most distinct words in any bank.
fn wavefronts_of(request: &Request, lanes: Mask) -> u64 {
    // An aligned access wider than a word has the same conflicts in each of its banks, so the first word
    // decides.
    let word = |lane: usize| request.addresses[lane] / 4;
    let (mut users, mut most) = ([0 as Mask; BANKS], 1);
    for lane in each(lanes) {
        let users = &mut users[word(lane) as usize % BANKS];
        if each(*users).all(|other| word(other) != word(lane)) {
            *users |= 1 << lane;
            most = most.max(users.count_ones());
        }
    }
    most.into()
}

impl Executor<'_, '_> {
    /// Counts a resolved load or store, if counting is on.
    #[inline]
    pub fn count(&mut self, request: &Request) {
        match request.space {
            _ if self.machine.counts.is_empty() => {}
            Space::Shared => self.count_wavefronts(request),
            Space::Global => self.count_sectors(request, request.lanes),
            _ => {}
        }
    }

    pub fn count_atomic(&mut self, request: &Request) {
        let Some(counts) = self.machine.counts.get_mut(request.pc) else { return };
        let lanes = u64::from(request.lanes.count_ones());
        match request.space {
            Space::Global => counts.global_atomics += lanes,
            Space::Shared => {
                counts.shared_atomics += lanes;
                self.count_wavefronts(request);
            }
            _ => {}
        }
    }

    /// Counts a branch at `pc` that splits a group of lanes.
    pub fn count_divergence(&mut self, pc: usize) {
        if let Some(counts) = self.machine.counts.get_mut(pc) {
            counts.divergent_branches += 1;
        }
    }

    /// Counts one piece of a bulk copy's source. A piece other than the first may begin in a sector that the
    /// previous piece has counted.
    pub fn count_bulk(&mut self, request: &Request, is_first: bool) {
        if !self.machine.counts.is_empty() {
            let continues_sector = !is_first && !request.addresses[0].is_multiple_of(SECTOR);
            self.count_sectors(request, request.lanes & !Mask::from(continues_sector));
        }
    }

    fn count_wavefronts(&mut self, request: &Request) {
        let counts = &mut self.machine.counts[request.pc];
        let width = LANES * 4 / request.size.max(4);
        for start in (0..LANES).step_by(width) {
            let phase = request.lanes & (Mask::MAX >> (LANES - width)) << start;
            if phase != 0 {
                counts.wavefronts += wavefronts_of(request, phase);
                counts.conflict_free_wavefronts += 1;
            }
        }
    }

    /// Counts the bytes of all the request's lanes, and the sectors of `lanes`.
    fn count_sectors(&mut self, request: &Request, lanes: Mask) {
        let stores = request.class.writes();
        let (mut seen, mut sectors, mut unique) = ([0; LANES], 0, 0);
        // Addresses usually ascend, and a sector above all earlier ones needs no search for a duplicate.
        let mut highest = request.addresses[first(lanes)] / SECTOR;
        for lane in each(lanes) {
            let sector = request.addresses[lane] / SECTOR;
            if sector <= highest && seen[..sectors].iter().rev().any(|&earlier| earlier == sector) {
                continue;
            }
            (seen[sectors], highest) = (sector, highest.max(sector));
            sectors += 1;
            let page = &mut self.machine.global.pages[request.pages[lane] as usize];
            let (bits, index) =
                (&mut page.sectors[usize::from(stores)], (sector - page.start / SECTOR) as usize);
            bits.resize(PAGE / SECTOR as usize / 64 + 1, 0);
            unique += !bits[index / 64] >> (index % 64) & 1;
            bits[index / 64] |= 1 << (index % 64);
        }
        let counts = &mut self.machine.counts[request.pc];
        let (all, once) = match stores {
            true => (&mut counts.store_sectors, &mut counts.unique_store_sectors),
            false => (&mut counts.load_sectors, &mut counts.unique_load_sectors),
        };
        *all += sectors as u64;
        *once += unique;
        let bytes = u64::from(request.lanes.count_ones()) * request.size as u64;
        counts.global_bytes += bytes;
        counts.fewest_sectors += bytes.div_ceil(SECTOR).min(sectors as u64);
        match request.owner {
            Some(_) => counts.bulk_bytes += bytes,
            None if request.size == 16 => counts.wide_bytes += bytes,
            None => {}
        }
    }
}

impl Machine<'_> {
    /// Sums the counts of the instructions, in total and by line of source.
    pub fn profile(self) -> Profile {
        let mut profile = Profile { printed: self.printed, ..Profile::default() };
        for ((&counts, inst), origin) in self.counts.iter().zip(&self.program.code).zip(&self.program.origins)
        {
            let counts = Counters { divisions: if inst.divides { counts.instructions } else { 0 }, ..counts };
            profile.total += counts;
            if let Some(line) = origin.source.as_ref().filter(|_| counts != Counters::default()) {
                *profile.lines.entry(line.clone()).or_default() += counts;
            }
        }
        profile
    }
}
