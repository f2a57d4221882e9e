//! The scheduler: which block starts next, which warp runs next, and for how long.
//!
//! With no seed, one block is resident at a time, and its warps run round-robin. A warp keeps running until
//! it waits at a barrier, polls memory, has looped for long, or has used its time slice. With a seed, two to
//! eight blocks are resident, and warps run in random order for random time slices of up to 2,048
//! instructions. For two blocks A and B, each of two warps and with one barrier:
//!
//! ```text
//! no seed:  A0 A1 | A0 A1, then B0 B1 | B0 B1      `|` is the barrier
//! a seed:   B1 A0 B1 B0 A1 A0 B0 ..                each slice may end at any instruction
//! ```
//!
//! A new block starts only when a resident one finishes. So, as in CUDA, a block that waits for one that has
//! not started may deadlock. A warp that is known to be spinning (see [`livelock`](super::livelock)) is not
//! scheduled until memory changes, and the launch fails when no warp can be scheduled.

use super::warp::Warp;
use super::{Block, Machine, Step, Turn, barrier};
use crate::lanes::{LANES, first};
use crate::sanitizer::BlockOrder;
use crate::{Fault, FaultKind, Grid};

/// The most instructions in one time slice.
const LONGEST_TURN: u64 = 1 << 16;

/// The SplitMix64 generator. It is written out here so that a seed gives the same schedule in every build.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(x ^ x >> 31) * u128::from(bound)) >> 64) as u64
    }
}

/// The order in which blocks start: the permutation `(first + serial * stride) % count`.
pub struct Starts {
    count: u64,
    first: u64,
    /// Coprime with `count`, so that every block occurs once.
    stride: u64,
}

impl Starts {
    /// Creates the ascending order, or a permutation chosen by `seed`.
    pub fn new(grid: Grid, seed: Option<u64>) -> Starts {
        let count = grid.blocks.iter().map(|&blocks| u64::from(blocks)).product();
        let Some(mut random) = seed.map(|seed| Random(!seed)) else {
            return Starts { count, first: 0, stride: 1 };
        };
        fn gcd(a: u64, b: u64) -> u64 {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        let stride = (random.below(count)..).find(|&stride| gcd(stride, count) == 1).unwrap_or(1);
        Starts { count, first: random.below(count), stride }
    }

    /// Returns the index of the block that starts after `serial` others.
    pub fn block(&self, serial: u64) -> u64 {
        ((u128::from(self.first) + u128::from(serial) * u128::from(self.stride)) % u128::from(self.count))
            as u64
    }
}

/// A slot for one resident block. Its storage is reused by the next block to start.
struct Resident {
    block: Block,
    warps: Vec<Warp>,
}

impl Resident {
    fn new(machine: &Machine) -> Resident {
        let warps = machine.grid.threads.iter().product::<u32>().div_ceil(LANES as u32);
        Resident {
            block: Block::default(),
            warps: (0..warps).map(|index| Warp::new(machine, index)).collect(),
        }
    }

    /// Resets the slot to run the block that starts after `serial` others.
    fn start(&mut self, machine: &Machine, serial: u64) {
        let block = &mut self.block;
        block.index = machine.starts.block(serial);
        block.shared.reset(machine.shared_bytes(), machine.sanitize);
        block.shadow.reset(block.shared.tags.len());
        block.order = BlockOrder::new(serial as u32);
        block.copies.reset();
        (block.gates, block.stall) = Default::default();
        self.warps.iter_mut().for_each(|warp| warp.start(machine, block.index));
    }
}

/// Chooses among the warps that can run.
struct Chooser {
    random: Option<Random>,
    /// The warp that ran last, for round-robin scheduling.
    last: usize,
    /// The slot of a block that is mostly passed over, so that the others get well ahead of it. It may be out
    /// of range, and then no block lags.
    laggard: u64,
    candidates: Vec<usize>,
}

impl Chooser {
    /// Chooses the next warp to run, or returns `None` if no warp can make progress.
    fn choose(&mut self, residents: &[Resident], machine: &Machine) -> Option<(usize, usize, u64)> {
        let warps = residents[0].warps.len();
        let ready = |&at: &usize| {
            let Resident { block, warps: own } = &residents[at / warps];
            own[at % warps].can_progress(machine.epoch) && block.stall.idle(machine.global_epoch) == 0
        };
        let Some(random) = &mut self.random else {
            self.last = (self.last + 1..warps).chain(0..warps).find(ready)?;
            return Some((0, self.last, LONGEST_TURN));
        };
        self.candidates.clear();
        self.candidates.extend((0..residents.len() * warps).filter(ready));
        if random.below(256) == 0 {
            self.laggard = random.below(2 * residents.len() as u64);
        }
        let mut draw = || self.candidates.get(random.below(self.candidates.len() as u64) as usize).copied();
        let mut chosen = draw()?;
        for _ in 0..3 {
            if (chosen / warps) as u64 == self.laggard {
                chosen = draw()?;
            }
        }
        let longest = 2 << random.below(11);
        Some((chosen / warps, chosen % warps, 1 + random.below(longest)))
    }
}

/// Runs every block of the launch to completion.
pub fn run(machine: &mut Machine) -> Step {
    let mut random = machine.options.seed.map(Random);
    let room = random.as_mut().map_or(1, |random| 2 + random.below(7));
    let mut started = room.min(machine.starts.count);
    let mut residents: Vec<Resident> = (0..started).map(|_| Resident::new(machine)).collect();
    (0..).zip(&mut residents).for_each(|(serial, resident)| resident.start(machine, serial));
    let mut chooser = Chooser { random, last: usize::MAX - 1, laggard: 0, candidates: Vec::new() };
    let mut last_end = 0;
    while !residents.is_empty() {
        let Some((at, index, fuel)) = chooser.choose(&residents, machine) else {
            return Err(standstill(machine, &residents, machine.starts.count - started));
        };
        let Resident { block, warps } = &mut residents[at];
        let budget = machine.options.budget;
        let mut turn = Turn { machine, block, warp: &mut warps[index] };
        let left = budget.saturating_sub(turn.machine.issued - last_end);
        if left == 0 {
            let group = *turn.warp.groups.iter().find(|group| group.can_run()).expect("it was chosen to run");
            let why = format!(
                "no block has ended within the budget of {budget} instructions; if the loop is only long, raise \
                 PITCHSTONE_BUDGET"
            );
            return Err(turn.fault(FaultKind::EndlessLoop, why, group.pc, first(group.lanes), "still runs"));
        }
        turn.run(fuel.min(left))?;
        if !warps[index].groups.iter().any(|group| group.can_run()) {
            barrier::settle(machine, block, warps, index)?;
        }
        if warps.iter().all(|warp| warp.alive == 0) {
            (last_end, chooser.last) = (machine.issued, usize::MAX - 1);
            if started < machine.starts.count {
                residents[at].start(machine, started);
                started += 1;
            } else {
                residents.swap_remove(at);
            }
        }
    }
    Ok(())
}

/// Builds the report for a launch in which no warp can progress: an endless loop if a stuck loop polls
/// nothing, and otherwise a deadlock.
fn standstill(machine: &Machine, residents: &[Resident], unstarted: u64) -> Box<Fault> {
    let mut loops = Vec::new();
    for Resident { block, warps } in residents {
        for warp in warps {
            let Some(group) = warp.groups.iter().find(|group| group.can_run()) else { continue };
            let stall = if block.stall.idle(machine.global_epoch) != 0 { &block.stall } else { &warp.stall };
            loops.push((block.index, (group.pc, warp.thread(first(group.lanes))), stall.poll));
        }
    }
    if let Some(&(block, (pc, thread), _)) = loops.iter().find(|(.., poll)| poll.is_none()) {
        let (why, side) = ("a loop goes round and changes nothing", machine.side(block, thread, pc, "loops"));
        return machine.fault(FaultKind::EndlessLoop, why.into(), vec![side]);
    }
    if let Some(&(block, _, Some((pc, thread)))) = loops.first() {
        let mut why = "threads wait for a write that no running thread will make".to_owned();
        if unstarted > 0 {
            why += &format!(
                ". {unstarted} blocks have not started, and need not start before these end: wait only for the \
                 holder of an earlier ticket"
            );
        }
        return machine.fault(FaultKind::Deadlock, why, vec![machine.side(block, thread, pc, "polls")]);
    }
    let Resident { block, warps } = &residents[0];
    let waiting = warps.iter().filter_map(|warp| Some((warp, warp.groups.first()?)));
    let mut sides: Vec<_> = waiting
        .map(|(warp, at)| machine.side(block.index, warp.thread(first(at.lanes)), at.pc, "waits"))
        .collect();
    sides.dedup_by_key(|side| side.ptx_line);
    machine.fault(FaultKind::Deadlock, "warps wait at barriers that too few threads reach".into(), sides)
}
