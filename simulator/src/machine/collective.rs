//! Warp collectives: shuffles, votes, matches, reductions and `__syncwarp`.
//!
//! A collective runs once all the lanes of its member mask have arrived. Usually they arrive together, and it
//! runs at once. Otherwise the early lanes wait in [`GroupState::Collective`] while the rest of the warp
//! runs.

use smallvec::SmallVec;

use super::warp::GroupState;
use super::{Executor, Step};
use crate::lanes::{LANES, Mask, Row, each, filter_lanes, first};
use crate::program::{Collective, Op, Shuffle};
use crate::sanitizer::{Taint, TaintSource};
use crate::{FaultKind, POISON};

/// An instruction's index, and the lanes that wait there. PTX lets the members of one collective wait at
/// different instructions.
type Part = (usize, Mask);

/// Returns the lane that `lane` reads in a shuffle with PTX's operands `b` and `c`, or `None` if out of
/// range.
#[inline]
fn shuffle_source(mode: Shuffle, lane: usize, b: u64, c: u64) -> Option<usize> {
    let (lane, b, segment) = (lane as i32, b as i32 & 31, (c >> 8) as i32 & 31);
    let bound = (lane & segment) | (c as i32 & 31 & !segment);
    let source = match mode {
        Shuffle::Up => lane - b,
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => (lane & segment) | (b & !segment),
    };
    (if mode == Shuffle::Up { source >= bound } else { source <= bound }).then_some(source as usize % LANES)
}

impl Executor<'_, '_> {
    /// Returns the lanes that a collective with this member mask must wait for. PTX excuses lanes that have
    /// exited, and the IR does not.
    fn awaited(&self, members: Mask) -> Mask {
        members & if self.machine.program.from_ir { self.warp.present } else { self.warp.alive }
    }

    /// Executes a collective for the lanes `on`. Returns true if it completed at once, so that the caller can
    /// continue with them. Otherwise the lanes have been put back among the warp's groups.
    pub fn collective(&mut self, pc: usize, op: Collective, on: Mask) -> Step<bool> {
        let masks = self.machine.program.code[pc].src[0];
        self.check_defined(pc, masks, on, u32::MAX.into(), "chooses the lanes of a collective")?;
        let masks = self.warp.row(masks);
        let members = masks[first(on)] as Mask;
        if self.awaited(members) == on
            && masks.0.iter().fold(true, |same, &mask| same & (mask as Mask == members))
        {
            self.exchange(op, &[(pc, on)], on);
            return Ok(true);
        }
        if let Some(lane) = each(on).find(|&lane| masks[lane] >> lane & 1 == 0) {
            let why = format!("lane {lane} is not in its own member mask, {:#010x}", masks[lane] as Mask);
            return Err(self.fault(FaultKind::DivergentBarrier, why, pc, lane, "reaches a collective"));
        }
        let mut rest = on;
        while rest != 0 {
            let masks = self.warp.row(self.machine.program.code[pc].src[0]);
            let lanes = filter_lanes(rest, |lane| masks[lane] as Mask == masks[first(rest)] as Mask);
            self.warp.push(pc, lanes, GroupState::Collective);
            rest &= !lanes;
        }
        self.resume_collectives();
        Ok(false)
    }

    /// Completes every collective whose awaited members have all arrived.
    pub fn resume_collectives(&mut self) {
        let program = self.machine.program;
        for i in 0..self.warp.groups.len() {
            let meeting = |i: usize| {
                let group = self.warp.groups[i];
                let inst = &program.code[group.pc.min(program.code.len() - 1)];
                let (GroupState::Collective, &Op::Collective(op)) = (group.state, &inst.op) else {
                    return None;
                };
                Some((
                    op,
                    self.warp.row(inst.src[0])[first(group.lanes)] as Mask,
                    program.from_ir.then_some(group.pc),
                ))
            };
            let Some(this @ (op, members, _)) = meeting(i) else { continue };
            let met: SmallVec<[usize; 4]> =
                (0..self.warp.groups.len()).filter(|&j| meeting(j) == Some(this)).collect();
            let parts: SmallVec<[Part; 4]> =
                met.iter().map(|&j| (self.warp.groups[j].pc, self.warp.groups[j].lanes)).collect();
            let lanes = parts.iter().fold(0, |all, (_, lanes)| all | lanes);
            if lanes == self.awaited(members) {
                self.exchange(op, &parts, lanes);
                for j in met {
                    self.warp.groups[j].pc += 1;
                    self.warp.groups[j].state = GroupState::Ready;
                }
            }
        }
    }

    /// Performs a collective whose `members` have all arrived, and writes each lane's result.
    fn exchange(&mut self, op: Collective, parts: &[Part], members: Mask) {
        if op == Collective::Converge {
            return;
        }
        if op == Collective::Sync {
            let whole = members == self.warp.alive;
            if self.machine.sanitize {
                self.synchroniser().warp_sync(members, whole);
            }
            return;
        }
        let code = &self.machine.program.code;
        let gather = |i: usize| {
            let mut row = *self.warp.row(code[parts[0].0].src[i]);
            parts[1..].iter().for_each(|&(pc, lanes)| row.blend(self.warp.row(code[pc].src[i]), lanes));
            row
        };
        let values = gather(1);
        let matching = |bits: u64, lane: usize| {
            let equal = |all: Mask, (other, value): (usize, &u64)| {
                all | Mask::from((value ^ values[lane]) & bits == 0) << other
            };
            values.0.iter().enumerate().fold(0, equal) & members
        };
        let (mut result, mut flag) = (Row::ZERO, Row::ZERO);
        // For a shuffle, the lane that each one reads.
        let (mut sources, mut strays) = ([0; LANES], false);
        match op {
            Collective::Sync | Collective::Converge => {}
            Collective::Shuffle(mode) => {
                let (b, c) = (gather(2), gather(3));
                for lane in each(members) {
                    let source = shuffle_source(mode, lane, b[lane], c[lane]);
                    (sources[lane], flag[lane]) = (source.unwrap_or(lane), source.is_some().into());
                    let takes_part = members >> sources[lane] & 1 != 0;
                    result[lane] = u64::from(if takes_part { values[sources[lane]] as u32 } else { POISON });
                    strays |= !takes_part;
                }
            }
            Collective::Ballot => result = Row::splat((values.mask() & members).into()),
            Collective::Reduce(fold) => {
                let all = each(members).map(|lane| values[lane] as u32).reduce(|a, b| fold.apply(a, b));
                result = Row::splat(all.unwrap_or(0).into());
            }
            Collective::MatchAny(bits) => {
                each(members).for_each(|lane| result[lane] = matching(bits, lane).into())
            }
            Collective::MatchAll(bits) => {
                let agree = matching(bits, first(members)) == members;
                (result, flag) =
                    (Row::splat(if agree { members.into() } else { 0 }), Row::splat(agree.into()));
            }
            Collective::Elect => (result, flag[first(members)]) = (Row::splat(first(members) as u64), 1),
        }
        let tainted = |&(pc, lanes): &Part| {
            code[pc].src[1..4].iter().any(|&reg| self.warp.taints.lanes(reg) & lanes != 0)
        };
        let needs_taints = self.machine.sanitize && (strays || parts.iter().any(tainted));
        let taints = needs_taints.then(|| Box::new(self.exchange_taints(op, parts, &sources)));
        for &(pc, lanes) in parts {
            let [to, flag_to, ..] = code[pc].dst;
            self.warp.write(to, &result, lanes);
            self.warp.write(flag_to, &flag, lanes);
            if let Some(taints) = &taints {
                each(lanes).for_each(|lane| self.warp.taints.set(to, lane, taints[lane]));
            }
        }
    }

    /// Computes the taint of each lane's result. `sources` holds the lane that each lane reads in a shuffle.
    #[cold]
    fn exchange_taints(
        &self,
        op: Collective,
        parts: &[Part],
        sources: &[usize; LANES],
    ) -> [Option<Taint>; LANES] {
        let pc_of = |lane: usize| parts.iter().find(|(_, lanes)| lanes >> lane & 1 != 0).map(|&(pc, _)| pc);
        let of = |lane: usize, i: usize| {
            self.warp.taints.get(self.machine.program.code[pc_of(lane)?].src[i], lane)
        };
        let with = |bits: u64| move |taint: Taint| Taint { bits, ..taint };
        let lanes = u64::from(filter_lanes(Mask::MAX, |lane| of(lane, 1).is_some()));
        let any = (0..LANES).find_map(|lane| of(lane, 1));
        std::array::from_fn(|lane| match op {
            Collective::Shuffle(_) if pc_of(sources[lane]).is_none() => Some(Taint {
                bits: !0,
                source: TaintSource { pc: pc_of(lane)?, thread: self.warp.thread(lane), place: None },
            }),
            Collective::Shuffle(_) => {
                of(lane, 2).filter(|b| b.bits & 31 != 0).map(with(!0)).or(of(sources[lane], 1))
            }
            Collective::Ballot => any.map(with(lanes)),
            Collective::MatchAny(_) => of(lane, 1).map(with(!0)).or(any.map(with(lanes))),
            _ => any.map(with(!0)),
        })
    }
}
