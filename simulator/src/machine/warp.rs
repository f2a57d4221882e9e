//! A warp's state: its registers, and the position of each lane. This module models divergence and
//! reconvergence.
//!
//! Lanes that are at the same instruction form a *group*, and a divergent branch splits a group in two. The
//! ready group with the lowest program counter always runs first, and groups that reach the same instruction
//! merge. So lanes reconverge where the paths of a branch join, with no analysis of the control flow:
//!
//! ```text
//! 0: @odd bra 3      the group splits: the even lanes are at 1, and the odd lanes at 3
//! 1: a = ..          the even lanes run, since 1 < 3
//! 2: bra 4           they are at 4, so the odd lanes are now behind
//! 3: b = ..          the odd lanes run
//! 4: c = ..          the groups merge, and all 32 lanes run together
//! ```
//!
//! That rule alone would starve a lane that holds a lock while others spin at a lower address. So a group
//! that has looped for long is *deferred* until no other group is ready. This gives each lane the forward
//! progress that independent thread scheduling promises.

use smallvec::SmallVec;

use super::livelock::CycleDetector;
use super::{Machine, Scratchpad};
use crate::device;
use crate::lanes::{LANES, Mask, Row};
use crate::program::{Preset, Reg};
use crate::sanitizer::{Taints, WarpOrder};

/// Whether a group can run, or what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Ready,
    /// Has looped for long, and runs again when no other group is ready.
    Deferred,
    /// Waits for the other members of the collective at its `pc`.
    Collective,
    /// Waits at the barrier at its `pc`.
    Barrier,
}

/// Lanes of one warp that are at the same instruction.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub pc: usize,
    pub lanes: Mask,
    pub state: GroupState,
}

impl Group {
    pub fn can_run(&self) -> bool {
        matches!(self.state, GroupState::Ready | GroupState::Deferred)
    }
}

/// The lanes that a warp runs next.
pub struct NextGroup {
    pub pc: usize,
    pub lanes: Mask,
    /// The next instruction at which other lanes are ready. These lanes pause there, so that the groups
    /// merge.
    pub stop: usize,
}

/// The registers, local memory and control state of 32 threads.
#[derive(Default)]
pub struct Warp {
    /// The warp's index in its block.
    pub index: u32,
    /// The registers, indexed by [`Reg`].
    pub rows: Vec<Row>,
    /// The groups of all lanes that have not exited, except the group that is running.
    pub groups: SmallVec<[Group; 4]>,
    /// The lanes that have a thread. A block's last warp may be partial.
    pub present: Mask,
    /// The lanes whose thread has not exited.
    pub alive: Mask,
    pub local: Scratchpad,
    /// Whether the warp has polled memory or slept since its last backward branch.
    pub polled: bool,
    /// The weighted count of backward branches since the warp last deferred a group, or split from full
    /// convergence.
    pub back_edges: u32,
    /// The weighted count of backward branches taken by all lanes together. A split does not reset it, so it
    /// catches a loop whose lanes diverge and reconverge in every iteration.
    pub converged_back_edges: u32,
    pub cycles: CycleDetector,
    pub order: WarpOrder,
    pub taints: Taints,
}

impl Warp {
    /// Creates warp number `index`, and fills in the preset registers that are the same in every block.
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

    /// Resets the warp to the first instruction of block number `block`.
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
        self.push(0, self.alive, GroupState::Ready);
        self.local.reset(machine.local_stride() * LANES, machine.sanitize);
        (self.polled, self.back_edges, self.converged_back_edges, self.cycles) =
            (false, 0, 0, CycleDetector::default());
        self.order = WarpOrder::new(self.thread(0));
        self.taints.reset();
    }

    #[inline]
    pub fn row(&self, reg: Reg) -> &Row {
        &self.rows[reg.index()]
    }

    /// Writes `values` to a register in `lanes`, and clears its taint there.
    #[inline]
    pub fn write(&mut self, reg: Reg, values: &Row, lanes: Mask) {
        self.rows[reg.index()].blend(values, lanes);
        self.taints.clear(reg, lanes);
    }

    /// Returns the index in the block of a lane's thread.
    pub fn thread(&self, lane: usize) -> u32 {
        self.index * LANES as u32 + lane as u32
    }

    /// Adds a group, unless `lanes` is empty.
    #[inline]
    pub fn push(&mut self, pc: usize, lanes: Mask, state: GroupState) {
        if lanes != 0 {
            self.groups.push(Group { pc, lanes, state });
        }
    }

    /// Removes and merges the runnable groups at the lowest ready instruction. Deferred groups become ready
    /// if no other is.
    #[inline]
    pub fn take_next(&mut self) -> Option<NextGroup> {
        if !self.groups.iter().any(|group| group.state == GroupState::Ready) {
            self.groups
                .iter_mut()
                .filter(|group| group.can_run())
                .for_each(|group| group.state = GroupState::Ready);
        }
        let pc = self
            .groups
            .iter()
            .filter(|group| group.state == GroupState::Ready)
            .map(|group| group.pc)
            .min()?;
        let (mut lanes, mut stop) = (0, usize::MAX);
        self.groups.retain(|group| {
            let joins = group.can_run() && group.pc == pc;
            if joins {
                lanes |= group.lanes;
            } else if group.state == GroupState::Ready {
                stop = stop.min(group.pc);
            }
            !joins
        });
        Some(NextGroup { pc, lanes, stop })
    }

    fn runnable(&self) -> Mask {
        self.groups.iter().filter(|group| group.can_run()).fold(0, |all, group| all | group.lanes)
    }

    /// Returns whether some lane can run and is not known to be spinning in this `epoch`.
    pub fn can_progress(&self, epoch: u64) -> bool {
        self.runnable() & !self.cycles.stuck(epoch) != 0
    }

    /// Defers lanes that have looped for long, and samples the warp's state to see whether their loop is
    /// stuck.
    pub fn defer(&mut self, pc: usize, lanes: Mask, machine: &Machine) {
        self.push(pc, lanes, GroupState::Deferred);
        (self.back_edges, self.converged_back_edges) = (0, 0);
        let mut cycles = std::mem::take(&mut self.cycles);
        cycles.observe(machine.epoch, lanes, std::slice::from_ref(self), &[], &machine.program.tags);
        self.cycles = cycles;
    }
}
