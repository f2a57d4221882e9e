//! Which block starts next, and which warp runs next.
//!
//! With no seed, one block is resident at a time and its warps take turns. With a seed, up to eight are, and
//! warps run in random order for random whiles. Either way a block that has not started is promised nothing, as
//! in CUDA: whoever waits for one may deadlock.

use super::warp::Warp;
use super::{Block, Machine, Step, Turn, barrier};
use crate::lanes::{LANES, first};
use crate::sanitizer::BlockOrder;
use crate::{Fault, FaultKind, Grid};

/// The most instructions in one turn.
const LONGEST_TURN: u64 = 1 << 16;

/// SplitMix64. It is our own so that a seed means the same schedule in every build.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(x ^ x >> 31) * u128::from(bound)) >> 64) as u64
    }
}

/// The order in which blocks start.
pub struct Starts {
    count: u64,
    first: u64,
    /// It has no factor in common with `count`.
    stride: u64,
}

impl Starts {
    /// Ascending, or shuffled by a seed.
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

    /// The block that starts after `serial` others.
    pub fn block(&self, serial: u64) -> u64 {
        ((u128::from(self.first) + u128::from(serial) * u128::from(self.stride)) % u128::from(self.count))
            as u64
    }
}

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
    /// The warp that ran last, counting through all resident blocks.
    last: usize,
    /// A block that is mostly passed over, so that others get well ahead of it.
    laggard: u64,
    candidates: Vec<usize>,
}

impl Chooser {
    /// A resident block, one of its warps, and the length of its turn.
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

/// Why nothing can run.
fn standstill(machine: &Machine, residents: &[Resident], unstarted: u64) -> Box<Fault> {
    // Each loop that is stuck: its block, a thread in it and where that is, and its poll if it has one.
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
