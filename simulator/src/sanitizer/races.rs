//! Checks each access for races and collisions, and applies the synchronisation of atomic accesses.

use pitchstone_codegen::ir::Level;

use super::{AccessClass, Conflict, Synchroniser};
use crate::lanes::{Mask, each};
use crate::machine::{CopyConflict, Executor, Request, Step};
use crate::program::{Op, Order, Space};
use crate::{FaultKind, RegionRole};

/// A race or a collision between a lane's access and an earlier one.
struct Finding {
    kind: FaultKind,
    lane: usize,
    /// The address that the offset in `earlier` is relative to.
    start: u64,
    earlier: Conflict,
}

impl Executor<'_, '_> {
    /// Borrows the happens-before state of this warp and its block.
    pub fn synchroniser(&mut self) -> Synchroniser<'_> {
        Synchroniser { block: &mut self.block.order, warp: &mut self.warp.order }
    }

    /// Checks a resolved access against pending asynchronous copies and shadow memory, and records it there.
    pub fn check_races(&mut self, request: &Request) -> Step {
        if each(request.lanes).all(|lane| self.is_reserved(request, lane)) {
            return Ok(());
        }
        if !self.block.copies.is_empty()
            && let Some(conflict) = self.block.copies.conflict(request)
        {
            return self.report_pending(request, conflict);
        }
        // Passing the class as a constant specialises the inlined loop, which then has only the tests that it
        // needs.
        let found = match request.class {
            AccessClass::Read => self.find_race(request, AccessClass::Read),
            AccessClass::Write => self.find_race(request, AccessClass::Write),
            AccessClass::StrongRead => self.find_race(request, AccessClass::StrongRead),
            AccessClass::StrongWrite => self.find_race(request, AccessClass::StrongWrite),
        };
        match found {
            Some(finding) => self.report_conflict(request, finding),
            None => Ok(()),
        }
    }

    /// Reports that a lane's access conflicts with a pending asynchronous copy.
    #[cold]
    fn report_pending(&mut self, request: &Request, conflict: CopyConflict) -> Step {
        let CopyConflict { lane, pc, thread } = conflict;
        let (machine, block) = (&*self.machine, self.block.index);
        let place = machine.name(request.space, request.addresses[lane], request.pc);
        let (end, action) = match request.space {
            Space::Shared => ("target", "starts a copy to it"),
            _ => ("source", "starts a copy from it"),
        };
        let message = format!("{place} is the {end} of an asynchronous copy that no wait has covered");
        let accessing_thread = self.warp.thread(request.owner.unwrap_or(lane));
        let sides = vec![
            machine.side(block, thread, pc, action),
            machine.side(block, accessing_thread, request.pc, request.class.action()),
        ];
        self.report(machine.fault(FaultKind::Race, message, sides))
    }

    /// Returns the level of the code that allocated the accessed array. It matters only in a kernel that
    /// marks its items.
    #[inline(always)]
    fn owner(&self, request: &Request) -> Level {
        let program = self.machine.program;
        match self.warp.order.has_items().then(|| &program.code[request.pc].op) {
            Some(Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) => {
                program.buffers[access.buffer as usize].owner
            }
            Some(Op::Matrices(matrices)) => program.buffers[matrices.access.buffer as usize].owner,
            _ => Level::Grid,
        }
    }

    /// Records an access in shadow memory, and returns the first lane's race or collision with an earlier
    /// access.
    #[inline(always)]
    fn find_race(&mut self, request: &Request, class: AccessClass) -> Option<Finding> {
        let accessor = self.warp.order.accessor(&self.block.order, request.pc, self.owner(request));
        for (page, lanes) in request.runs() {
            let (shadow, start, outputs) = match request.space {
                Space::Shared => (&mut self.block.shadow, 0, &[][..]),
                Space::Global => match &mut self.machine.global.pages[page] {
                    page if page.read_only => continue,
                    page => (&mut page.shadow, page.start, &page.outputs[..]),
                },
                _ => return None,
            };
            let scatters = class == AccessClass::Write
                && outputs.iter().any(|region| region.role == RegionRole::Scatter);
            if matches!(class, AccessClass::Read | AccessClass::Write)
                && !scatters
                && lanes == Mask::MAX
                && request.is_row()
                && shadow.access_row(
                    (request.addresses[0] - start) as usize,
                    request.size,
                    class.writes(),
                    &accessor,
                )
            {
                continue;
            }
            for lane in each(lanes) {
                let address = request.addresses[lane];
                let offset = (address - start) as usize;
                let earlier = |offset| {
                    Some(Conflict { stamp: shadow.writer(offset)?, class: AccessClass::Write, offset })
                };
                if scatters
                    && outputs
                        .iter()
                        .any(|region| region.role == RegionRole::Scatter && region.holds(address))
                    && let Some(conflict) = (offset..offset + request.size).find_map(earlier)
                {
                    return Some(Finding { kind: FaultKind::Collision, lane, start, earlier: conflict });
                }
                let me = accessor.in_lane(request.owner.unwrap_or(lane));
                if let Err(conflict) = shadow.access(offset, request.size, class, &me) {
                    return Some(Finding { kind: FaultKind::Race, lane, start, earlier: conflict });
                }
            }
        }
        None
    }

    #[cold]
    fn report_conflict(&mut self, request: &Request, finding: Finding) -> Step {
        let Finding { kind, lane, start, earlier } = finding;
        let (machine, Conflict { stamp, class, offset }) = (&*self.machine, earlier);
        let [here, there] =
            [request.pc, stamp.pc()].map(|pc| machine.name(request.space, start + offset as u64, pc));
        let message = match kind {
            FaultKind::Collision => format!("{here} is written twice"),
            _ if self.warp.order.has_items() => {
                format!(
                    "nothing orders two accesses to {here}: two items make them, even if one thread runs both"
                )
            }
            _ if here == there => format!("nothing orders two accesses to {here}"),
            _ => format!("nothing orders two accesses to {here}, which reuses the memory of {there}"),
        };
        let thread = self.warp.thread(request.owner.unwrap_or(lane));
        let sides = vec![
            machine.side(
                machine.block_sequence.block(stamp.serial.into()),
                stamp.thread(),
                stamp.pc(),
                class.action(),
            ),
            machine.side(self.block.index, thread, request.pc, request.class.action()),
        ];
        self.report(machine.fault(kind, message, sides))
    }

    /// Applies the acquire and release effects of a strong access. `updates` says that it is a
    /// read-modify-write.
    #[inline]
    pub fn synchronise(&mut self, request: &Request, order: Order, updates: bool) {
        let device = &mut self.machine.releases;
        let mut sync = Synchroniser { block: &mut self.block.order, warp: &mut self.warp.order };
        if !order.strong || !sync.may_synchronise(device, order) {
            return;
        }
        for lane in each(request.lanes) {
            let address = request.addresses[lane] + request.space.window();
            if updates || !request.class.writes() {
                sync.read(device, lane, address, order, updates);
            }
            if request.class.writes() {
                sync.write((request.space == Space::Global).then_some(device), lane, address, order, updates);
            }
        }
    }
}
