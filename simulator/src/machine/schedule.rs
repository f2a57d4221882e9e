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
use super::{BlockState, Executor, Machine, Step, barrier};
use crate::lanes::{LANES, first};
use crate::sanitizer::BlockOrder;
use crate::{Fault, FaultKind, Grid};

/// The most instructions in one time slice.
const MAX_TIME_SLICE: u64 = 1 << 16;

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
pub struct BlockSequence {
    count: u64,
    first: u64,
    /// Coprime with `count`, so that every block occurs once.
    stride: u64,
}

impl BlockSequence {
    /// Creates the ascending order, or a permutation chosen by `seed`.
    pub fn new(grid: Grid, seed: Option<u64>) -> BlockSequence {
        let count = grid.blocks.iter().map(|&blocks| u64::from(blocks)).product();
        let Some(mut random) = seed.map(|seed| Random(!seed)) else {
            return BlockSequence { count, first: 0, stride: 1 };
        };
        fn gcd(a: u64, b: u64) -> u64 {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        let stride = (random.below(count)..).find(|&stride| gcd(stride, count) == 1).unwrap_or(1);
        BlockSequence { count, first: random.below(count), stride }
    }

    /// Returns the index of the block that starts after `serial` others.
    pub fn block(&self, serial: u64) -> u64 {
        ((u128::from(self.first) + u128::from(serial) * u128::from(self.stride)) % u128::from(self.count))
            as u64
    }
}

/// A slot for one resident block. Its storage is reused by the next block to start.
struct Resident {
    block: BlockState,
    warps: Vec<Warp>,
}

impl Resident {
    fn new(machine: &Machine) -> Resident {
        let warps = machine.grid.threads.iter().product::<u32>().div_ceil(LANES as u32);
        Resident {
            block: BlockState::default(),
            warps: (0..warps).map(|index| Warp::new(machine, index)).collect(),
        }
    }

    /// Resets the slot to run the block that starts after `serial` others.
    fn start(&mut self, machine: &Machine, serial: u64) {
        let block = &mut self.block;
        block.index = machine.block_sequence.block(serial);
        block.shared.reset(machine.shared_bytes(), machine.sanitize);
        block.shadow.reset(block.shared.tags.len());
        block.order = BlockOrder::new(serial as u32);
        block.copies.reset();
        (block.barriers, block.cycles) = Default::default();
        self.warps.iter_mut().for_each(|warp| warp.start(machine, block.index));
    }
}

/// A warp that has been chosen to run, and for how long.
struct TimeSlice {
    /// The index of the warp's block among the residents.
    resident: usize,
    warp: usize,
    /// The most instructions that the warp may issue.
    fuel: u64,
}

/// Chooses among the warps that can run.
struct Scheduler {
    random: Option<Random>,
    /// The warp that ran last, for round-robin scheduling.
    last: usize,
    /// The slot of a block that is mostly passed over, so that the others get well ahead of it. It may be out
    /// of range, and then no block lags.
    laggard: u64,
    candidates: Vec<usize>,
}

impl Scheduler {
    /// Chooses the next warp to run, or returns `None` if no warp can make progress.
    fn choose(&mut self, residents: &[Resident], machine: &Machine) -> Option<TimeSlice> {
        let warps = residents[0].warps.len();
        let ready = |&at: &usize| {
            let Resident { block, warps: own } = &residents[at / warps];
            own[at % warps].can_progress(machine.epoch) && block.cycles.stuck(machine.global_epoch) == 0
        };
        let Some(random) = &mut self.random else {
            self.last = (self.last + 1..warps).chain(0..warps).find(ready)?;
            return Some(TimeSlice { resident: 0, warp: self.last, fuel: MAX_TIME_SLICE });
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
        Some(TimeSlice { resident: chosen / warps, warp: chosen % warps, fuel: 1 + random.below(longest) })
    }
}

/// Runs every block of the launch to completion.
pub fn run(machine: &mut Machine) -> Step {
    let mut random = machine.options.seed.map(Random);
    let max_resident = random.as_mut().map_or(1, |random| 2 + random.below(7));
    let mut started = max_resident.min(machine.block_sequence.count);
    let mut residents: Vec<Resident> = (0..started).map(|_| Resident::new(machine)).collect();
    (0..).zip(&mut residents).for_each(|(serial, resident)| resident.start(machine, serial));
    let mut scheduler = Scheduler { random, last: usize::MAX - 1, laggard: 0, candidates: Vec::new() };
    let mut last_end = 0;
    while !residents.is_empty() {
        let Some(TimeSlice { resident: at, warp: index, fuel }) = scheduler.choose(&residents, machine)
        else {
            return Err(diagnose_standstill(machine, &residents, machine.block_sequence.count - started));
        };
        let Resident { block, warps } = &mut residents[at];
        let budget = machine.options.budget;
        let mut executor = Executor { machine, block, warp: &mut warps[index] };
        let left = budget.saturating_sub(executor.machine.issued - last_end);
        if left == 0 {
            let group =
                *executor.warp.groups.iter().find(|group| group.can_run()).expect("it was chosen to run");
            let why = format!(
                "no block has ended within the budget of {budget} instructions; if the loop is only long, raise \
                 PITCHSTONE_BUDGET"
            );
            return Err(executor.fault(
                FaultKind::EndlessLoop,
                why,
                group.pc,
                first(group.lanes),
                "still runs",
            ));
        }
        executor.run(fuel.min(left))?;
        if !warps[index].groups.iter().any(|group| group.can_run()) {
            barrier::on_warp_blocked(machine, block, warps, index)?;
        }
        if warps.iter().all(|warp| warp.alive == 0) {
            (last_end, scheduler.last) = (machine.issued, usize::MAX - 1);
            if started < machine.block_sequence.count {
                residents[at].start(machine, started);
                started += 1;
            } else {
                residents.swap_remove(at);
            }
        }
    }
    Ok(())
}

/// A thread in a loop that is stuck.
struct StuckLoop {
    block: u64,
    thread: u32,
    pc: usize,
    /// The instruction and thread of the loop's last poll, if it polls.
    poll: Option<(usize, u32)>,
}

/// Builds the report for a launch in which no warp can progress: an endless loop if a stuck loop polls
/// nothing, and otherwise a deadlock.
fn diagnose_standstill(machine: &Machine, residents: &[Resident], unstarted: u64) -> Box<Fault> {
    let mut loops = Vec::new();
    for Resident { block, warps } in residents {
        for warp in warps {
            let Some(group) = warp.groups.iter().find(|group| group.can_run()) else { continue };
            let cycles =
                if block.cycles.stuck(machine.global_epoch) != 0 { &block.cycles } else { &warp.cycles };
            let thread = warp.thread(first(group.lanes));
            loops.push(StuckLoop { block: block.index, thread, pc: group.pc, poll: cycles.poll });
        }
    }
    if let Some(&StuckLoop { block, thread, pc, .. }) = loops.iter().find(|stuck| stuck.poll.is_none()) {
        let (why, side) = ("a loop goes round and changes nothing", machine.side(block, thread, pc, "loops"));
        return machine.fault(FaultKind::EndlessLoop, why.into(), vec![side]);
    }
    if let Some(&StuckLoop { block, poll: Some((pc, thread)), .. }) = loops.first() {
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
