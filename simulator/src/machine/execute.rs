//! The interpreter's main loop, which issues one warp's instructions for one time slice.

use super::warp::{GroupState, NextGroup};
use super::{Executor, Step};
use crate::FaultKind;
use crate::lanes::{Mask, Row, each, first};
use crate::program::{Inst, Op};
use crate::sanitizer::Operands;

/// A group is deferred after this many backward branches, so that the warp's other lanes get to run.
const MAX_BACK_EDGES: u32 = 4096;

/// The weight of a backward branch in a loop that polls, so that such a loop is deferred after 16 iterations.
const POLLING_WEIGHT: u32 = MAX_BACK_EDGES / 16;

impl Executor<'_, '_> {
    /// Issues up to `fuel` instructions, or fewer if the warp must wait or starts to poll.
    pub fn run(&mut self, mut fuel: u64) -> Step {
        while fuel > 0
            && let Some(NextGroup { pc, lanes, stop }) = self.warp.take_next()
        {
            let before = fuel;
            let goes_on = self.run_group(pc, lanes, stop, &mut fuel)?;
            self.machine.issued += before - fuel;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Runs one group from `pc` until it reaches `stop`, where other lanes are ready, or must wait, or has no
    /// `fuel` left. Returns false if the warp should give up the rest of its time slice.
    fn run_group(&mut self, mut pc: usize, mut lanes: Mask, mut stop: usize, fuel: &mut u64) -> Step<bool> {
        let code = &self.machine.program.code[..];
        let mut result = Row::ZERO;
        while pc < stop && *fuel > 0 {
            *fuel -= 1;
            let inst = &code[pc];
            if let Some(counts) = self.machine.counts.get_mut(pc).filter(|_| inst.counted) {
                counts.instructions += 1;
                counts.thread_instructions += u64::from(lanes.count_ones());
            }
            let on = match inst.guard {
                None => lanes,
                Some((reg, wanted)) => {
                    self.check_defined(pc, reg, lanes, 1, "decides a branch")?;
                    (self.warp.row(reg).mask() ^ if wanted { 0 } else { !0 }) & lanes
                }
            };
            if on == 0 {
                pc += 1;
                continue;
            }
            match &inst.op {
                Op::Compute(f) => {
                    let (warp, [a, b, c, d, ..], to) = (&mut *self.warp, inst.src, inst.dst[0]);
                    let rows = [a, b, c, d].map(|reg| &warp.rows[reg.index()]);
                    f.apply(&mut result, &rows, on);
                    if warp.taints.any() {
                        warp.taints.compute(f, to, &Operands { regs: [a, b, c, d], rows }, &result, on);
                    }
                    warp.rows[to.index()].blend(&result, on);
                }
                Op::Move => {
                    let (to, from) = (inst.dst[0], inst.src[0]);
                    if let Ok([to, from]) = self.warp.rows.get_disjoint_mut([to.index(), from.index()]) {
                        to.blend(from, on);
                    }
                    if self.warp.taints.any() {
                        self.warp.taints.copy(to, from, on);
                    }
                }
                &Op::Branch(target) => {
                    if on != lanes {
                        self.count_divergence(pc);
                        if self.warp.groups.is_empty() {
                            self.warp.back_edges = 0;
                        }
                        self.warp.push(pc + 1, lanes & !on, GroupState::Ready);
                        (lanes, stop) = (on, stop.min(pc + 1));
                    }
                    let backward = target as usize <= pc;
                    pc = target as usize;
                    if backward && self.yields(pc, lanes) {
                        return Ok(false);
                    }
                    continue;
                }
                Op::Switch(_) | Op::Exit | Op::Barrier(_) => {
                    if self.diverges(inst, lanes, on) {
                        self.count_divergence(pc);
                    }
                    self.warp.push(pc + 1, lanes & !on, GroupState::Ready);
                    return self.transfer_control(pc, inst, on).map(|()| true);
                }
                &Op::Collective(op) => {
                    if !self.collective(pc, op, on)? {
                        self.warp.push(pc + 1, lanes & !on, GroupState::Ready);
                        return Ok(true);
                    }
                }
                _ => self.execute_other(pc, inst, on)?,
            }
            pc += 1;
        }
        self.warp.push(pc, lanes, GroupState::Ready);
        Ok(true)
    }

    /// Accounts for a backward branch to `pc`. If the loop has polled or has run for long, puts `lanes` back
    /// among the warp's groups and returns true, to end the time slice.
    #[inline]
    fn yields(&mut self, pc: usize, lanes: Mask) -> bool {
        let polled = std::mem::take(&mut self.warp.polled);
        let weight = if polled { POLLING_WEIGHT } else { 1 };
        self.warp.back_edges += weight;
        self.warp.converged_back_edges += if self.warp.groups.is_empty() { weight } else { 0 };
        if self.warp.back_edges.max(self.warp.converged_back_edges) >= MAX_BACK_EDGES {
            self.warp.defer(pc, lanes, self.machine);
            return true;
        }
        if polled {
            self.warp.push(pc, lanes, GroupState::Ready);
        }
        polled
    }

    /// Returns whether a switch or an exit splits a group, when the subset `on` of its `lanes` executes it.
    fn diverges(&self, inst: &Inst, lanes: Mask, on: Mask) -> bool {
        match &inst.op {
            Op::Switch(targets) => {
                let target = |lane: usize| targets.get(self.warp.row(inst.src[0])[lane] as u32 as usize);
                on != lanes || each(on).any(|lane| target(lane) != target(first(on)))
            }
            Op::Exit => on != lanes,
            _ => false,
        }
    }

    /// Executes a switch, an exit or a barrier, after which the lanes `on` do not fall through.
    fn transfer_control(&mut self, pc: usize, inst: &Inst, on: Mask) -> Step {
        match &inst.op {
            Op::Switch(targets) => {
                self.check_defined(pc, inst.src[0], on, u32::MAX.into(), "decides a branch")?;
                for lane in each(on) {
                    let entry = self.warp.row(inst.src[0])[lane] as u32;
                    let Some(&target) = targets.get(entry as usize) else {
                        let why = format!("a branch table of {} has no entry {entry}", targets.len());
                        return Err(self.fault(FaultKind::Trap, why, pc, lane, "branches"));
                    };
                    self.warp.push(target as usize, 1 << lane, GroupState::Ready);
                }
            }
            Op::Exit => {
                self.warp.alive &= !on;
                self.resume_collectives();
            }
            _ => self.warp.push(pc, on, GroupState::Barrier),
        }
        Ok(())
    }

    /// Executes the less frequent instructions, after which all lanes fall through. It is kept out of line so
    /// that the main loop stays small.
    #[inline(never)]
    fn execute_other(&mut self, pc: usize, inst: &Inst, on: Mask) -> Step {
        match &inst.op {
            Op::Load(access) => return self.load(pc, inst, access, on),
            Op::Store(access) => return self.store(pc, inst, access, on),
            Op::Atomic(access, update) => return self.atomic(pc, inst, access, update, on),
            Op::BulkCopy => return self.bulk_copy(pc, inst, on),
            Op::CopyAsync(accesses) => return self.copy_async(pc, inst, accesses, on),
            &Op::CopyGroups(what) => return self.copy_groups(what, on),
            Op::Matrices(matrices) => return self.move_matrices(pc, inst, matrices, on),
            Op::Mma(mma) => return self.multiply(pc, inst, mma, on),
            &Op::Sample(sample) => return self.sample(pc, inst, sample, on),
            &Op::Surface(surface) => return self.surface(pc, inst, surface, on),
            Op::Print => return self.print(pc, inst, on),
            &Op::Trap(why) => return Err(self.fault(FaultKind::Trap, why.into(), pc, first(on), "stops")),
            &Op::Fence(order) if self.machine.sanitize => {
                each(on).for_each(|lane| self.synchroniser().fence(lane, order));
            }
            &Op::Boundary(level, boundary) => self.synchroniser().pass_boundary(on, level, boundary),
            Op::ActiveMask => self.warp.write(inst.dst[0], &Row::splat(on.into()), on),
            Op::Clock => {
                self.machine.issued += 1;
                self.warp.write(inst.dst[0], &Row::splat(self.machine.issued), on);
            }
            Op::Sleep => self.note_wait(pc, on),
            _ => {}
        }
        Ok(())
    }
}
