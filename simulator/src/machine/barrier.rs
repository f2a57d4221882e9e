//! Barriers among a block's warps (`bar.sync`, `bar.arrive` and `bar.red`).
//!
//! Lanes that reach a barrier stop there. Their warp *arrives* once none of its lanes can run, and the last
//! warp to arrive releases all that wait. A warp whose lanes have stopped at different barriers or
//! collectives can never continue, and is reported as a divergent barrier.

use super::warp::{Group, GroupState, Warp};
use super::{BlockState, Machine, Step};
use crate::FaultKind;
use crate::lanes::{LANES, Mask, Row, each, first};
use crate::program::{Barrier, Op};
use crate::sanitizer::Taint;

/// The state of one of a block's 16 numbered barriers.
#[derive(Default)]
pub struct BarrierState {
    /// One bit for each warp that waits.
    waiting: u32,
    /// The number of warps that have arrived, whether or not they wait.
    arrived: u32,
    /// The number of warps that the barrier expects, or `None` for all that have not exited.
    expected: Option<u32>,
}

fn barrier_at(machine: &Machine, group: &Group) -> Option<Barrier> {
    match machine.program.code[group.pc].op {
        Op::Barrier(barrier) => Some(barrier),
        _ => None,
    }
}

/// Handles warp `index` when none of its lanes can run, because they have exited or are waiting. The warp
/// arrives at its barrier, if any, and every barrier that is then complete is released.
pub fn on_warp_blocked(
    machine: &mut Machine,
    block: &mut BlockState,
    warps: &mut [Warp],
    index: usize,
) -> Step {
    if !warps[index].groups.is_empty() {
        arrive(machine, block, &mut warps[index])?;
    }
    let live = warps.iter().filter(|warp| warp.alive != 0).count() as u32;
    for id in 0..block.barriers.len() {
        let state = &block.barriers[id];
        if state.arrived != 0 && state.arrived >= state.expected.unwrap_or(live) {
            release(machine, block, warps, id)?;
        }
    }
    Ok(())
}

/// Fails with a divergent-barrier report. The group `waits` is waiting, and lanes of the warp `other` either
/// wait elsewhere, as the group `at`, or have exited.
fn divergence(
    machine: &Machine,
    block: &BlockState,
    waits: (&Warp, &Group),
    other: &Warp,
    at: Option<&Group>,
) -> Step {
    let side = |warp: &Warp, group: &Group| {
        let action =
            if group.state == GroupState::Barrier { "waits for its block" } else { "waits for its warp" };
        machine.side(block.index, warp.thread(first(group.lanes)), group.pc, action)
    };
    let mut sides = vec![side(waits.0, waits.1)];
    sides.extend(at.map(|group| side(other, group)));
    let why = match at {
        Some(_) => "threads that must meet wait at different places".into(),
        None => format!("thread {} has ended while others wait for it", other.thread(first(!other.alive))),
    };
    Err(machine.fault(FaultKind::DivergentBarrier, why, sides))
}

/// Records a blocked warp's arrival at its barrier. Fails if its lanes do not all wait at the same one.
fn arrive(machine: &mut Machine, block: &mut BlockState, warp: &mut Warp) -> Step {
    let group = warp.groups[0];
    let operand = |warp: &Warp, group: &Group, i: usize| {
        warp.row(machine.program.code[group.pc].src[i])[first(group.lanes)] as u32
    };
    let (id, count) = (operand(warp, &group, 0) as usize, operand(warp, &group, 1));
    let agrees = |other: &&Group| match (barrier_at(machine, &group), barrier_at(machine, other)) {
        (Some(a), Some(b)) if !a.aligned && !b.aligned => operand(warp, other, 0) as usize == id,
        (Some(_), _) => other.pc == group.pc,
        (None, _) => other.lanes == group.lanes,
    };
    let stray = warp.groups.iter().find(|other| !agrees(other));
    let (Some(barrier), None) = (barrier_at(machine, &group), stray) else {
        let elsewhere = warp.groups.iter().find(|other| other.pc != group.pc);
        return divergence(machine, block, (warp, &group), warp, elsewhere.or(stray));
    };
    if id >= block.barriers.len() || count % LANES as u32 != 0 || (count == 0 && !barrier.waits) {
        let side = machine.side(block.index, warp.thread(first(group.lanes)), group.pc, "arrives");
        let why = format!("there is no barrier {id} for {count} threads");
        return Err(machine.fault(FaultKind::Trap, why, vec![side]));
    }
    let state = &mut block.barriers[id];
    state.arrived += 1;
    state.expected = (count != 0).then_some(count / LANES as u32);
    if machine.sanitize && count != 0 {
        block.order.arrive(id, &mut warp.order);
    }
    if barrier.waits {
        state.waiting |= 1 << warp.index;
    } else {
        machine.epoch += 1;
        step_past(warp);
    }
    Ok(())
}

/// Moves all of a warp's lanes past their barrier.
fn step_past(warp: &mut Warp) {
    for group in &mut warp.groups {
        (group.pc, group.state) = (group.pc + 1, GroupState::Ready);
    }
}

/// Completes barrier `id`: tells the sanitizer, and lets the waiting warps continue. For IR, it first checks
/// that every thread of the block is at the same instruction.
fn release(machine: &mut Machine, block: &mut BlockState, warps: &mut [Warp], id: usize) -> Step {
    let BarrierState { waiting, expected, .. } = std::mem::take(&mut block.barriers[id]);
    let waits = |warp: &&mut Warp| waiting >> warp.index & 1 != 0;
    machine.epoch += 1;
    if let Some(leader) = each(waiting).next().map(|index| &warps[index]) {
        let group = leader.groups[0];
        let absent = |warp: &&Warp| warp.alive != warp.present || warp.groups[0].pc != group.pc;
        if let Some(other) = warps.iter().filter(|_| machine.program.from_ir).find(absent) {
            let at = other.groups.first().filter(|at| at.pc != group.pc);
            return divergence(machine, block, (leader, &group), other, at);
        }
        if let Some(counts) = machine.counts.get_mut(group.pc) {
            counts.barriers += u64::from(expected.is_none_or(|count| count as usize == warps.len()));
        }
        fold(machine, warps, waiting, &group);
    }
    match expected {
        _ if !machine.sanitize => {}
        None => block.order.barrier(warps.iter_mut().map(|warp| &mut warp.order)),
        Some(_) => block.order.depart(id, warps.iter_mut().filter(waits).map(|warp| &mut warp.order)),
    }
    warps.iter_mut().filter(waits).for_each(step_past);
    if expected.is_none() {
        block.cycles.observe(
            machine.global_epoch,
            Mask::MAX,
            warps,
            &block.shared.bytes,
            &machine.program.tags,
        );
    }
    Ok(())
}

/// For a `bar.red`, reduces the predicates of the waiting threads and writes the result to each of them.
fn fold(machine: &Machine, warps: &mut [Warp], waiting: u32, leader: &Group) {
    let Some(fold) = barrier_at(machine, leader).and_then(|barrier| barrier.fold) else { return };
    let code = &machine.program.code;
    let (mut result, mut taint) = (None, None);
    for warp in each(waiting).map(|index| &warps[index]) {
        for group in &warp.groups {
            let operand = code[group.pc].src[2];
            let votes = each(group.lanes).map(|lane| warp.row(operand)[lane] as u32 & 1);
            result = votes.chain(result).reduce(|a, b| fold.apply(a, b));
            taint = taint.or(warp.taints.find(operand, group.lanes, 1));
        }
    }
    for index in each(waiting) {
        let warp = &mut warps[index];
        for Group { pc, lanes, .. } in warp.groups.clone() {
            warp.write(code[pc].dst[0], &Row::splat(result.unwrap_or(0).into()), lanes);
            if let Some((_, taint)) = taint {
                each(lanes).for_each(|lane| {
                    warp.taints.set(code[pc].dst[0], lane, Some(Taint { bits: !0, ..taint }))
                });
            }
        }
    }
}
