//! Builds fault reports: names the addresses involved, and describes bad accesses.

use super::access::Request;
use super::{Executor, Machine};
use crate::lanes::each;
use crate::program::{Op, Space};
use crate::{Fault, FaultKind, Side};

/// Describes the byte at `offset` in the array `name`: as an element if the element `size` is nonzero, else
/// as a byte.
fn element(name: &str, offset: u64, size: u32) -> String {
    match offset.checked_div(size.into()) {
        Some(index) => format!("element {index} of {name}"),
        None => format!("byte {offset} of {name}"),
    }
}

impl Machine<'_> {
    pub fn fault(&self, kind: FaultKind, message: String, sides: Vec<Side>) -> Box<Fault> {
        Box::new(Fault { kind, kernel: self.program.name.clone(), message, sides, seed: self.options.seed })
    }

    /// Describes what a thread did at the instruction `pc`, for a report.
    pub fn side(&self, block: u64, thread: u32, pc: usize, action: &str) -> Side {
        let origin = &self.program.origins[pc];
        Side {
            action: action.into(),
            block,
            thread,
            source: origin.source.clone(),
            ptx_line: origin.ptx_line,
        }
    }

    /// Returns the most specific description of an address that the instruction at `pc` accesses, such as
    /// "element 3 of `xs`".
    pub fn name(&self, space: Space, address: u64, pc: usize) -> String {
        let named = match &self.program.code[pc].op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => access.buffer as usize,
            Op::Matrices(matrices) => matrices.access.buffer as usize,
            Op::CopyAsync(accesses) => accesses[usize::from(space == Space::Global)].buffer as usize,
            _ => 0,
        };
        let buffers = || self.program.buffers.iter().zip(&self.spans);
        let found = buffers().nth(named).filter(|_| named != 0).or_else(|| {
            buffers()
                .find(|(buffer, span)| buffer.space == space && address.wrapping_sub(span.base) < span.bytes)
        });
        if let Some((buffer, span)) = found {
            return element(&buffer.name, address.wrapping_sub(span.base), buffer.element);
        }
        let line = self.program.origins[pc].source.as_ref().map(|source| source.line);
        if let (Space::Shared, Some((name, index))) = (space, self.options.shared.element(address, line)) {
            return element(name, index, 1);
        }
        match (space, self.options.regions.iter().find(|region| region.holds(address))) {
            (Space::Shared, _) => element("shared memory", address, 0),
            (Space::Local, _) => element("local memory", address, 0),
            (Space::Param, _) => element("the parameters", address, 0),
            (_, Some(region)) => element(&region.name, address - region.address, region.layout.size),
            (_, None) => format!("global address {address:#x}"),
        }
    }
}

impl Executor<'_, '_> {
    /// Builds a fault that involves one lane of this warp.
    #[cold]
    pub fn fault(
        &self,
        kind: FaultKind,
        message: String,
        pc: usize,
        lane: usize,
        action: &str,
    ) -> Box<Fault> {
        let side = self.machine.side(self.block.index, self.warp.thread(lane), pc, action);
        self.machine.fault(kind, message, vec![side])
    }

    fn bad_access(&self, kind: FaultKind, request: &Request, lane: usize, message: String) -> Box<Fault> {
        self.fault(kind, message, request.pc, request.owner.unwrap_or(lane), request.class.action())
    }

    /// Builds the fault for the first misaligned lane of `request`.
    #[cold]
    pub fn misaligned(&self, request: &Request) -> Box<Fault> {
        let size = request.size as u64;
        let lane =
            each(request.lanes).find(|&lane| !request.addresses[lane].is_multiple_of(size)).unwrap_or(0);
        let address = request.addresses[lane];
        let place = self.machine.name(request.space, address, request.pc);
        let message =
            format!("an access of {size} bytes to {place} is {} past a multiple of {size}", address % size);
        self.bad_access(FaultKind::Misaligned, request, lane, message)
    }

    /// Builds the fault for an access past the end of a buffer. The request's addresses must still be
    /// relative to the buffer's start.
    #[cold]
    pub fn outside_buffer(&self, request: &Request, lane: usize, buffer: u32) -> Box<Fault> {
        let (span, buffer) =
            (self.machine.spans[buffer as usize], &self.machine.program.buffers[buffer as usize]);
        let place = element(&buffer.name, request.addresses[lane], buffer.element);
        let len = span.bytes / u64::from(buffer.element.max(1));
        let message = format!("an access of {} bytes to {place} goes past its length, {len}", request.size);
        self.bad_access(FaultKind::StrayAccess, request, lane, message)
    }

    /// Builds the fault for an access outside its state space or any allocation, or for a write to read-only
    /// memory.
    #[cold]
    pub fn stray(&self, request: &Request, lane: usize) -> Box<Fault> {
        let (machine, address, size) = (&*self.machine, request.addresses[lane], request.size as u64);
        let before = machine.global.state.allocations.range(..=address).next_back();
        let why = match (request.space, before.map(|(start, it)| (address - start, it.len as u64))) {
            (Space::Shared, _) => format!("goes past the block's {} bytes", self.block.shared.bytes.len()),
            (Space::Local, _) => format!("goes past the thread's {} bytes", machine.program.local_bytes),
            (Space::Param, _) if request.class.writes() => "writes to a parameter".into(),
            (Space::Param, _) => format!("goes past their {} bytes", machine.params.len()),
            (_, Some((offset, len))) if offset.saturating_add(size) <= len => "writes to an input".into(),
            (_, Some((offset, len))) if offset < len + (1 << 20) => {
                format!("is at byte {offset} of an allocation of {len}")
            }
            _ => "is in no allocation".into(),
        };
        let place = machine.name(request.space, address, request.pc);
        self.bad_access(
            FaultKind::StrayAccess,
            request,
            lane,
            format!("an access of {size} bytes to {place} {why}"),
        )
    }
}
