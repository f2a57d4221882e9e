//! How the sanitizer's findings end a launch.

use pitchstone_codegen::ir::Level;

use super::{Class, Conflict, Source, Synchroniser, Taint};
use crate::lanes::{Mask, each, sign_extend, those};
use crate::machine::{Machine, Page, Request, Step, Turn};
use crate::program::{Inst, Op, Order, Reg, Space, UpdateKind};
use crate::{Fault, FaultKind, Region, RegionRole};

/// Expands a bitmask of bytes to a mask with `0xff` in each of those bytes.
fn bytes_to_bits(bytes: u32) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|i| if bytes >> i & 1 != 0 { 0xff } else { 0 }))
}

/// Returns a bitmask of the nonzero bytes among the low `width` bytes of `bits`.
fn bits_to_bytes(bits: u64, width: usize) -> u32 {
    bits.to_le_bytes()[..width].iter().enumerate().map(|(i, &byte)| u32::from(byte != 0) << i).sum()
}

impl Region {
    /// Returns whether the byte at `address` belongs to a field of one of the region's elements, and not to
    /// padding.
    fn has_field_at(&self, address: u64) -> bool {
        let within = |field: &pitchstone_codegen::ir::Field| {
            let byte = (address - self.address) % u64::from(self.layout.size);
            byte.wrapping_sub(field.offset.into()) < field.ty.size().into()
        };
        self.holds(address) && self.layout.fields.iter().any(within)
    }
}

impl Turn<'_, '_> {
    /// Borrows the happens-before state of this warp and its block.
    pub fn synchroniser(&mut self) -> Synchroniser<'_> {
        Synchroniser { block: &mut self.block.order, warp: &mut self.warp.order }
    }

    /// Fails the launch with a sanitizer report, or defers the report.
    ///
    /// If the kernel can panic, the finding may only be a consequence of a panic. So the report is deferred
    /// while the launch continues with the sanitizer off, and is dropped if a panic is recorded. A use of
    /// uninitialised data before any panic is reported at once, since a later panic would be its consequence.
    fn report(&mut self, fault: Box<Fault>) -> Step {
        let is_cause = fault.kind == FaultKind::Uninitialized && !self.machine.recorded_fault();
        if is_cause || self.machine.options.fault_record.is_none() {
            return Err(fault);
        }
        self.machine.held.get_or_insert(fault);
        self.machine.sanitize = false;
        Ok(())
    }

    /// Reports a use of uninitialised data if any of `bits` of `reg` is tainted in `lanes`. `what` describes
    /// the use, such as "decides a branch".
    #[inline]
    pub fn check_defined(&mut self, pc: usize, reg: Reg, lanes: Mask, bits: u64, what: &str) -> Step {
        if self.warp.taints.lanes(reg) & lanes == 0 || !self.machine.sanitize {
            return Ok(());
        }
        match self.warp.taints.find(reg, lanes, bits) {
            Some((lane, taint)) => self.report_taint(pc, lane, taint.source, what),
            None => Ok(()),
        }
    }

    #[cold]
    fn report_taint(&mut self, pc: usize, lane: usize, source: Source, what: &str) -> Step {
        let machine = &*self.machine;
        let (origin, action) = match source.place {
            Some((space, address)) => {
                let place = machine.name(space, address, source.pc);
                (format!("{place} was never written, and what was read from it"), "reads it")
            }
            None => ("a shuffle from a lane that takes no part".to_owned(), "shuffles"),
        };
        let read = machine.side(self.block.index, source.thread, source.pc, action);
        let used = machine.side(self.block.index, self.warp.thread(lane), pc, "uses the value");
        self.report(machine.fault(FaultKind::Uninitialized, format!("{origin} {what}"), vec![read, used]))
    }

    /// Returns whether a lane accesses the driver's reserved shared memory, which the sanitizer ignores.
    #[inline]
    fn is_reserved(&self, request: &Request, lane: usize) -> bool {
        let reserved = &self.machine.program.reserved_shared;
        request.space == Space::Shared && reserved.contains(&(request.addresses[lane] as u32))
    }

    /// Checks a resolved access against pending asynchronous copies and shadow memory, and records it there.
    pub fn check_races(&mut self, request: &Request) -> Step {
        if each(request.lanes).all(|lane| self.is_reserved(request, lane)) {
            return Ok(());
        }
        if !self.block.copies.is_empty()
            && let Some((lane, pc, thread)) = self.block.copies.conflict(request)
        {
            return self.report_pending(request, lane, pc, thread);
        }
        // Passing the class as a constant specialises the inlined loop, which then has only the tests that it
        // needs.
        let found = match request.class {
            Class::Read => self.find_race(request, Class::Read),
            Class::Write => self.find_race(request, Class::Write),
            Class::StrongRead => self.find_race(request, Class::StrongRead),
            Class::StrongWrite => self.find_race(request, Class::StrongWrite),
        };
        match found {
            Some((kind, lane, start, conflict)) => self.report_conflict(kind, request, lane, start, conflict),
            None => Ok(()),
        }
    }

    /// Reports that a lane's access conflicts with a pending asynchronous copy.
    #[cold]
    fn report_pending(&mut self, request: &Request, lane: usize, pc: usize, thread: u32) -> Step {
        let (machine, block) = (&*self.machine, self.block.index);
        let place = machine.name(request.space, request.addresses[lane], request.pc);
        let (end, action) = match request.space {
            Space::Shared => ("target", "starts a copy to it"),
            _ => ("source", "starts a copy from it"),
        };
        let message = format!("{place} is the {end} of an asynchronous copy that no wait has covered");
        let intruder = self.warp.thread(request.owner.unwrap_or(lane));
        let sides = vec![
            machine.side(block, thread, pc, action),
            machine.side(block, intruder, request.pc, request.class.action()),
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
    fn find_race(&mut self, request: &Request, class: Class) -> Option<(FaultKind, usize, u64, Conflict)> {
        let viewer = self.warp.order.viewer(&self.block.order, request.pc, self.owner(request));
        for (page, lanes) in request.runs() {
            let (shadow, start, outputs) = match request.space {
                Space::Shared => (&mut self.block.shadow, 0, &[][..]),
                Space::Global => match &mut self.machine.global.pages[page] {
                    page if page.read_only => continue,
                    page => (&mut page.shadow, page.start, &page.outputs[..]),
                },
                _ => return None,
            };
            let scatters =
                class == Class::Write && outputs.iter().any(|region| region.role == RegionRole::Scatter);
            if matches!(class, Class::Read | Class::Write)
                && !scatters
                && lanes == Mask::MAX
                && request.is_row()
                && shadow.access_row(
                    (request.addresses[0] - start) as usize,
                    request.size,
                    class.writes(),
                    &viewer,
                )
            {
                continue;
            }
            for lane in each(lanes) {
                let address = request.addresses[lane];
                let offset = (address - start) as usize;
                let earlier =
                    |offset| Some(Conflict { stamp: shadow.writer(offset)?, class: Class::Write, offset });
                if scatters
                    && outputs
                        .iter()
                        .any(|region| region.role == RegionRole::Scatter && region.holds(address))
                    && let Some(conflict) = (offset..offset + request.size).find_map(earlier)
                {
                    return Some((FaultKind::Collision, lane, start, conflict));
                }
                let me = viewer.in_lane(request.owner.unwrap_or(lane));
                if let Err(conflict) = shadow.access(offset, request.size, class, &me) {
                    return Some((FaultKind::Race, lane, start, conflict));
                }
            }
        }
        None
    }

    #[cold]
    fn report_conflict(
        &mut self,
        kind: FaultKind,
        request: &Request,
        lane: usize,
        start: u64,
        earlier: Conflict,
    ) -> Step {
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
                machine.starts.block(stamp.serial.into()),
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
        if !order.strong || !sync.matters(device, order) {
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

    /// Returns the lifetime tags of the shared or local bytes that a lane accesses.
    #[inline(always)]
    fn tags(&mut self, request: &Request, lane: usize) -> &mut [u16] {
        let address = request.addresses[lane] as usize;
        match request.space {
            Space::Shared => &mut self.block.shared.tags[address..][..request.size],
            Space::Local => {
                &mut self.warp.local.tags[lane * self.machine.local_stride() + address..][..request.size]
            }
            _ => &mut [],
        }
    }

    /// Returns a bit for each byte of a lane's access that was never written, or was written under a lifetime
    /// tag other than the one in the register `tag`.
    #[inline]
    pub fn unwritten(&mut self, request: &Request, lane: usize, tag: Reg) -> u32 {
        if request.space == Space::Global {
            let page = &self.machine.global.pages[request.pages[lane] as usize];
            return page.unwritten((request.addresses[lane] - page.start) as usize, request.size);
        }
        if self.is_reserved(request, lane) {
            return 0;
        }
        let tag = self.warp.row(tag)[request.owner.unwrap_or(lane)] as u16 | 1;
        let tags = self.tags(request, lane);
        if tags.as_array() == Some(&[tag; 4]) {
            return 0;
        }
        tags.iter().enumerate().map(|(i, &found)| u32::from(found != tag) << i).sum()
    }

    /// Marks the bytes of a lane's store as written, except those in the bitmask `unwritten`, which are
    /// copies of uninitialised data.
    #[inline(always)]
    pub fn mark(&mut self, request: &Request, lane: usize, tag: Reg, unwritten: u32) {
        if request.space == Space::Global {
            let page = &mut self.machine.global.pages[request.pages[lane] as usize];
            return page.write((request.addresses[lane] - page.start) as usize, request.size, unwritten);
        }
        let tag = self.warp.row(tag)[request.owner.unwrap_or(lane)] as u16 | 1;
        match self.tags(request, lane) {
            [a, b, c, d] if unwritten == 0 => [*a, *b, *c, *d] = [tag; 4],
            tags => {
                (0..).zip(tags).for_each(|(i, byte)| *byte = if unwritten >> i & 1 == 0 { tag } else { 0 })
            }
        }
    }

    /// Returns the taint of the `width` bytes at `offset` in a lane's load, given the load's `unwritten`
    /// bytes.
    pub fn taint_of(
        &self,
        request: &Request,
        lane: usize,
        unwritten: u32,
        offset: usize,
        width: usize,
    ) -> Option<Taint> {
        let bytes = unwritten >> offset & ((1 << width) - 1);
        let place = Some((
            request.space,
            request.addresses[lane] + (offset as u64 + u64::from(bytes.trailing_zeros())),
        ));
        let source = Source { pc: request.pc, thread: self.warp.thread(lane), place };
        (bytes != 0).then(|| Taint { bits: bytes_to_bits(bytes), source })
    }

    /// Returns a superset of the lanes that access never-written bytes. This is a quick filter for the common
    /// cases.
    #[inline]
    fn suspects(&self, request: &Request, tag: Reg) -> Mask {
        match request.space {
            Space::Global => {
                let partly =
                    request.runs().filter(|&(page, _)| !self.machine.global.pages[page].is_all_written());
                partly.fold(0, |all, (_, lanes)| all | lanes)
            }
            Space::Shared if request.size == 4 => {
                let ((words, _), tags) = (self.block.shared.tags.as_chunks::<4>(), self.warp.row(tag));
                let differs =
                    |lane: usize| words[request.addresses[lane] as usize / 4] != [tags[lane] as u16 | 1; 4];
                those(request.lanes, differs)
            }
            _ => request.lanes,
        }
    }

    /// Sets the taints of a load's destination registers `to`.
    pub fn taint_loaded(&mut self, request: &Request, tag: Reg, to: &[Reg], signed: bool) {
        let width = request.size / to.len();
        to.iter().for_each(|&reg| self.warp.taints.clear(reg, request.lanes));
        for lane in each(self.suspects(request, tag)) {
            let unwritten = self.unwritten(request, lane, tag);
            for (index, &reg) in to.iter().enumerate().take(if unwritten == 0 { 0 } else { to.len() }) {
                let extend = |taint: Taint| match signed {
                    true => Taint { bits: sign_extend(taint.bits, 8 * width as u32) as u64, ..taint },
                    false => taint,
                };
                let taint = self.taint_of(request, lane, unwritten, index * width, width).map(extend);
                self.warp.taints.set(reg, lane, taint);
            }
        }
    }

    /// Marks the bytes that a store wrote from the registers `from`. Tainted bytes stay never-written, and
    /// are reported if they reach an output.
    pub fn mark_stored(&mut self, request: &Request, tag: Reg, from: &[Reg]) -> Step {
        let width = request.size / from.len();
        let tainted = from.iter().fold(0, |all, &reg| all | self.warp.taints.lanes(reg)) & request.lanes;
        each(self.suspects(request, tag) & !tainted).for_each(|lane| self.mark(request, lane, tag, 0));
        for lane in each(tainted) {
            let mut unwritten = 0;
            for (index, &reg) in from.iter().enumerate() {
                let Some(taint) = self.warp.taints.get(reg, lane) else { continue };
                let bytes = bits_to_bytes(taint.bits, width) << (index * width);
                self.check_output(request, lane, bytes, taint.source)?;
                unwritten |= bytes;
            }
            self.mark(request, lane, tag, unwritten);
        }
        Ok(())
    }

    /// Reports a use of uninitialised data if any of the tainted `bytes` of a lane's store lands in a field
    /// of an output.
    fn check_output(&mut self, request: &Request, lane: usize, bytes: u32, source: Source) -> Step {
        if request.space != Space::Global {
            return Ok(());
        }
        let outputs = &self.machine.global.pages[request.pages[lane] as usize].outputs;
        let mut addresses = each(bytes).map(|byte| request.addresses[lane] + byte as u64);
        let Some(address) = addresses.find(|&at| outputs.iter().any(|region| region.has_field_at(at))) else {
            return Ok(());
        };
        let what = format!("reaches {}", self.machine.name(Space::Global, address, request.pc));
        self.report_taint(request.pc, lane, source, &what)
    }

    /// Propagates taint through an atomic. The old value is tainted as a load's result would be, and the new
    /// value is tainted by the operands and, except in a swap, by the old value.
    pub fn taint_updated(&mut self, request: &Request, inst: &Inst, kind: UpdateKind) -> Step {
        let (tag, all) = (inst.src[1], (1 << request.size) - 1);
        for lane in each(if self.warp.taints.any() { request.lanes } else { self.suspects(request, tag) }) {
            let unwritten = self.unwritten(request, lane, tag);
            if unwritten == 0 && !self.warp.taints.any() {
                continue;
            }
            let old = self.taint_of(request, lane, unwritten, 0, request.size);
            let operand = self.warp.taints.get(inst.src[2], lane).or(self.warp.taints.get(inst.src[3], lane));
            let new = operand.or(old.filter(|_| kind != UpdateKind::Swap));
            if let Some(taint) = new {
                self.check_output(request, lane, all, taint.source)?;
            }
            self.mark(request, lane, tag, if new.is_some() { all } else { 0 });
            self.warp.taints.set(inst.dst[0], lane, old);
        }
        Ok(())
    }
}

impl Machine<'_> {
    /// Fails if the launch left an element of a scattered output unwritten.
    pub fn find_holes(&self) -> Step {
        for region in self.options.regions.iter().filter(|r| self.sanitize && r.role == RegionRole::Scatter) {
            let mut page = None;
            let mut written = |address: u64| {
                page = page.filter(|page: &&Page| page.holds(address));
                page = page.or_else(|| Some(&self.global.pages[self.global.touched(address)?]));
                page.is_some_and(|page| page.shadow.writer((address - page.start) as usize).is_some())
            };
            let size = u64::from(region.layout.size);
            let mut holes = (0..if size == 0 { 0 } else { region.len }).filter(|index| {
                let element = region.address + index * size;
                !region.layout.fields.iter().all(|field| written(element + u64::from(field.offset)))
            });
            if let Some(index) = holes.next() {
                let (count, Region { name, len, .. }) = (1 + holes.count(), region);
                let message =
                    format!("nothing writes element {index} of {name}; {count} of its {len} are left out");
                // No thread caused the hole, but the line that wrote the other elements is the one to look
                // at.
                let writer = (0..*len).find_map(|index| {
                    let address = region.address + index * size + u64::from(region.layout.fields[0].offset);
                    let page = &self.global.pages[self.global.touched(address)?];
                    Some((index, page.shadow.writer((address - page.start) as usize)?))
                });
                let side = writer.map(|(index, stamp)| {
                    let block = self.starts.block(stamp.serial.into());
                    self.side(block, stamp.thread(), stamp.pc(), &format!("writes element {index}"))
                });
                return Err(self.fault(FaultKind::Hole, message, side.into_iter().collect()));
            }
        }
        Ok(())
    }
}
