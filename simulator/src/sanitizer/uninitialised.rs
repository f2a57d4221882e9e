//! Tracks uninitialised data between memory and registers, and reports its uses.
//!
//! Global memory has a bit for each byte that says whether it was written. Shared and local memory have a
//! lifetime tag for each byte instead (see [`Access`](crate::program::Access)). A load turns never-written
//! bytes into tainted bits, and a store turns tainted bits back into never-written bytes.

use super::{Taint, TaintSource};
use crate::lanes::{Mask, each, filter_lanes, sign_extend};
use crate::machine::{Executor, Request, Step};
use crate::program::{Inst, Reg, Space, UpdateKind};
use crate::{FaultKind, Region};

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

impl Executor<'_, '_> {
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
    fn report_taint(&mut self, pc: usize, lane: usize, source: TaintSource, what: &str) -> Step {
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
        let source = TaintSource { pc: request.pc, thread: self.warp.thread(lane), place };
        (bytes != 0).then(|| Taint { bits: bytes_to_bits(bytes), source })
    }

    /// Returns a superset of the lanes that access never-written bytes. This is a quick filter for the common
    /// cases.
    #[inline]
    fn maybe_unwritten(&self, request: &Request, tag: Reg) -> Mask {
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
                filter_lanes(request.lanes, differs)
            }
            _ => request.lanes,
        }
    }

    /// Sets the taints of a load's destination registers `to`.
    pub fn taint_loaded(&mut self, request: &Request, tag: Reg, to: &[Reg], signed: bool) {
        let width = request.size / to.len();
        to.iter().for_each(|&reg| self.warp.taints.clear(reg, request.lanes));
        for lane in each(self.maybe_unwritten(request, tag)) {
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
        each(self.maybe_unwritten(request, tag) & !tainted).for_each(|lane| self.mark(request, lane, tag, 0));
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
    fn check_output(&mut self, request: &Request, lane: usize, bytes: u32, source: TaintSource) -> Step {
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
        for lane in
            each(if self.warp.taints.any() { request.lanes } else { self.maybe_unwritten(request, tag) })
        {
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
