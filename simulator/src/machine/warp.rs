//! A warp: its registers, and where each lane is.
//!
//! Lanes at one instruction form a group. The group that is furthest behind runs first, and groups that meet
//! merge, so lanes reconverge after a branch. A group that seems to wait for another is set aside for a while.

use smallvec::SmallVec;

use super::stall::Stall;
use super::{Machine, Scratchpad};
use crate::device;
use crate::lanes::{LANES, Mask, Row};
use crate::program::{Preset, Reg};
use crate::sanitizer::{Taints, WarpOrder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// It runs again when no group is ready.
    Aside,
    /// It waits at the collective at its `pc`.
    Collective,
    /// It waits at the barrier at its `pc`.
    Barrier,
}

#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub pc: usize,
    pub lanes: Mask,
    pub state: State,
}

impl Group {
    pub fn can_run(&self) -> bool {
        matches!(self.state, State::Ready | State::Aside)
    }
}

#[derive(Default)]
pub struct Warp {
    pub index: u32,
    pub rows: Vec<Row>,
    /// Every live lane, but for those that are running.
    pub groups: SmallVec<[Group; 4]>,
    /// The lanes that have a thread.
    pub present: Mask,
    pub alive: Mask,
    pub local: Scratchpad,
    /// Whether it has polled since its last backward branch.
    pub polled: bool,
    /// A measure of how long the running group has looped.
    pub laps: u32,
    /// The same for all its lanes together, which goes on if they part and meet again within a lap.
    pub whole_laps: u32,
    pub stall: Stall,
    pub order: WarpOrder,
    pub taints: Taints,
}

impl Warp {
    /// Warp `index` of some block, with everything that is the same in all blocks.
    pub fn new(machine: &Machine, index: u32) -> Warp {
        let (program, [x, y, z]) = (machine.program, machine.grid.threads);
        let mut rows = vec![Row::ZERO; program.registers];
        for &(reg, preset) in &program.presets {
            let of_lane = |lane: usize| {
                let thread = index * LANES as u32 + lane as u32;
                match preset {
                    Preset::Thread(axis) => [thread % x, thread / x % y, thread / x / y][axis],
                    Preset::Lane => lane as u32,
                    Preset::Warp => index,
                    Preset::LaneMask(chosen) => {
                        let parts = [(1 << lane) - 1, 1 << lane, !1 << lane];
                        parts.iter().zip(chosen).map(|(part, chosen)| if chosen { *part } else { 0 }).sum()
                    }
                    _ => 0,
                }
            };
            let varying = || Row(std::array::from_fn(|lane| of_lane(lane).into()));
            rows[reg.index()] = machine.uniform(preset).map_or_else(varying, Row::splat);
        }
        let present = Mask::MAX >> (LANES as u32 * (index + 1)).saturating_sub(x * y * z);
        Warp { index, rows, present, ..Warp::default() }
    }

    /// Puts it at the first instruction of a block.
    pub fn start(&mut self, machine: &Machine, block: u64) {
        let [x, y, _] = machine.grid.blocks.map(u64::from);
        for &(reg, preset) in &machine.program.presets {
            self.rows[reg.index()] = Row::splat(match preset {
                Preset::Block(axis) => [block % x, block / x % y, block / x / y][axis],
                Preset::Multiprocessor => block % u64::from(device::MULTIPROCESSORS),
                _ => continue,
            });
        }
        self.alive = self.present;
        self.push(0, self.alive, State::Ready);
        self.local.reset(machine.local_stride() * LANES, machine.sanitize);
        (self.polled, self.laps, self.whole_laps, self.stall) = (false, 0, 0, Stall::default());
        self.order = WarpOrder::new(self.thread(0));
        self.taints.reset();
    }

    #[inline]
    pub fn row(&self, reg: Reg) -> &Row {
        &self.rows[reg.index()]
    }

    /// Writes values that owe nothing to never-written memory.
    #[inline]
    pub fn write(&mut self, reg: Reg, values: &Row, lanes: Mask) {
        self.rows[reg.index()].blend(values, lanes);
        self.taints.clear(reg, lanes);
    }

    pub fn thread(&self, lane: usize) -> u32 {
        self.index * LANES as u32 + lane as u32
    }

    #[inline]
    pub fn push(&mut self, pc: usize, lanes: Mask, state: State) {
        if lanes != 0 {
            self.groups.push(Group { pc, lanes, state });
        }
    }

    /// Removes the lanes to run next. Gives their instruction, and the next one at which others are ready.
    #[inline]
    pub fn take_next(&mut self) -> Option<(usize, Mask, usize)> {
        if !self.groups.iter().any(|group| group.state == State::Ready) {
            self.groups
                .iter_mut()
                .filter(|group| group.can_run())
                .for_each(|group| group.state = State::Ready);
        }
        let pc =
            self.groups.iter().filter(|group| group.state == State::Ready).map(|group| group.pc).min()?;
        let (mut lanes, mut stop) = (0, usize::MAX);
        self.groups.retain(|group| {
            let joins = group.can_run() && group.pc == pc;
            if joins {
                lanes |= group.lanes;
            } else if group.state == State::Ready {
                stop = stop.min(group.pc);
            }
            !joins
        });
        Some((pc, lanes, stop))
    }

    fn runnable(&self) -> Mask {
        self.groups.iter().filter(|group| group.can_run()).fold(0, |all, group| all | group.lanes)
    }

    /// Whether running it could change anything.
    pub fn can_progress(&self, epoch: u64) -> bool {
        self.runnable() & !self.stall.idle(epoch) != 0
    }

    /// Sets aside lanes that have looped for long. If nothing in memory or in the warp has changed since the
    /// last time, their loop will not end by itself.
    pub fn set_aside(&mut self, pc: usize, lanes: Mask, machine: &Machine) {
        self.push(pc, lanes, State::Aside);
        (self.laps, self.whole_laps) = (0, 0);
        let mut stall = std::mem::take(&mut self.stall);
        stall.see(machine.epoch, lanes, std::slice::from_ref(self), &[], &machine.program.tags);
        self.stall = stall;
    }
}
