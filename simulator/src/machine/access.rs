//! Executes loads, stores and atomics in every state space.
//!
//! An access has three steps. [`Executor::request`] computes each lane's address. [`Executor::resolve`]
//! checks alignment and bounds, finds the host's bytes, and runs the race detector. The instruction then
//! moves its data through the resolved [`Request`].

use super::{Executor, Step};

use crate::lanes::{LANES, Mask, Row, each, filter_lanes, first, sign_extend};
use crate::program::{Access, Inst, Op, Order, Reg, Space, Update, UpdateKind};
use crate::sanitizer::AccessClass;

/// The accesses that the lanes of one instruction make to one state space.
pub struct Request {
    pub pc: usize,
    /// The state space. Once the request is resolved, this is never `Generic`.
    pub space: Space,
    /// The bytes that each lane accesses: a power of two up to 16.
    pub size: usize,
    pub class: AccessClass,
    pub lanes: Mask,
    pub addresses: Row,
    /// Each lane's host pointer, set by [`Executor::resolve`]. Valid until the instruction ends.
    pointers: [*mut u8; LANES],
    /// For global memory, the index of each lane's [`Page`](super::Page).
    pub pages: [u32; LANES],
    /// For a bulk copy, the lane of the one thread that makes all the accesses. The request's own lanes are
    /// then only pieces of the copy.
    pub owner: Option<usize>,
}

impl Request {
    #[inline]
    pub fn new(
        pc: usize,
        space: Space,
        size: usize,
        class: AccessClass,
        lanes: Mask,
        addresses: Row,
    ) -> Request {
        let (pointers, pages) = ([std::ptr::null_mut(); LANES], [0; LANES]);
        Request { pc, space, size, class, lanes, addresses, pointers, pages, owner: None }
    }

    /// Returns whether the access is contiguous: each lane's bytes directly follow those of the lane before.
    #[inline]
    pub fn is_row(&self) -> bool {
        let expected = |lane: usize| self.addresses[0].wrapping_add((lane * self.size) as u64);
        self.owner.is_none()
            && (0..LANES).fold(0, |all, lane| all | self.addresses[lane] ^ expected(lane)) == 0
    }

    /// Groups the lanes by the page that they access. Spaces other than global memory count as one page.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = (usize, Mask)> {
        let mut rest = self.lanes;
        std::iter::from_fn(move || {
            let page = (rest != 0).then(|| self.pages[first(rest)])?;
            let here =
                (0..LANES).fold(0, |all, lane| all | Mask::from(self.pages[lane] == page) << lane) & rest;
            rest &= !here;
            Some((page as usize, here))
        })
    }

    /// Reads `N` bytes at `offset` within a lane's access.
    #[inline]
    fn get<const N: usize>(&self, lane: usize, offset: usize) -> u64 {
        debug_assert!(offset + N <= self.size && !self.pointers[lane].is_null());
        // SAFETY: `resolve` found `size` bytes at the pointer, and nothing else refers to them meanwhile.
        let bytes = unsafe { *self.pointers[lane].wrapping_add(offset).cast::<[u8; N]>() };
        u64::from_le_bytes(std::array::from_fn(|i| if i < N { bytes[i] } else { 0 }))
    }

    /// Writes the low `N` bytes of `value` at `offset` within a lane's access.
    #[inline]
    fn put<const N: usize>(&self, lane: usize, offset: usize, value: u64) {
        debug_assert!(offset + N <= self.size && !self.pointers[lane].is_null() && self.class.writes());
        // SAFETY: `resolve` found `size` bytes at the pointer, and nothing else refers to them meanwhile. It
        // refuses writes to parameters, the only memory that is behind a shared reference.
        let bytes = unsafe { &mut *self.pointers[lane].wrapping_add(offset).cast::<[u8; N]>() };
        *bytes = std::array::from_fn(|i| value.to_le_bytes()[i]);
    }

    /// Reads element `index`, of `width` bytes, of every lane's access. The request must have been resolved.
    #[inline]
    pub fn gather(&self, width: usize, index: usize, to: &mut Row) {
        let lanes = each(self.lanes);
        match width {
            1 => lanes.for_each(|lane| to[lane] = self.get::<1>(lane, index)),
            2 => lanes.for_each(|lane| to[lane] = self.get::<2>(lane, 2 * index)),
            4 => lanes.for_each(|lane| to[lane] = self.get::<4>(lane, 4 * index)),
            _ => lanes.for_each(|lane| to[lane] = self.get::<8>(lane, 8 * index)),
        }
    }

    /// Writes element `index`, of `width` bytes, of every lane's access. The request must have been resolved.
    #[inline]
    pub fn scatter(&self, width: usize, index: usize, from: &Row) {
        let lanes = each(self.lanes);
        match width {
            1 => lanes.for_each(|lane| self.put::<1>(lane, index, from[lane])),
            2 => lanes.for_each(|lane| self.put::<2>(lane, 2 * index, from[lane])),
            4 => lanes.for_each(|lane| self.put::<4>(lane, 4 * index, from[lane])),
            _ => lanes.for_each(|lane| self.put::<8>(lane, 8 * index, from[lane])),
        }
    }

    /// Replaces one lane's value in memory by `f` of it, and returns the old value and the new.
    #[inline]
    fn modify(&self, lane: usize, f: impl FnOnce(u64) -> u64) -> (u64, u64) {
        fn of<const N: usize>(request: &Request, lane: usize, f: impl FnOnce(u64) -> u64) -> (u64, u64) {
            let old = request.get::<N>(lane, 0);
            request.put::<N>(lane, 0, f(old));
            (old, request.get::<N>(lane, 0))
        }
        match self.size {
            1 => of::<1>(self, lane, f),
            2 => of::<2>(self, lane, f),
            4 => of::<4>(self, lane, f),
            _ => of::<8>(self, lane, f),
        }
    }
}

fn class(order: Order, writes: bool) -> AccessClass {
    match (order.strong, writes) {
        (false, false) => AccessClass::Read,
        (false, true) => AccessClass::Write,
        (true, false) => AccessClass::StrongRead,
        (true, true) => AccessClass::StrongWrite,
    }
}

impl Executor<'_, '_> {
    /// Computes the addresses of the lanes `on` from the register `base`, and checks them against the bounds
    /// of the access's buffer. The result has not been resolved.
    #[inline(always)]
    pub(super) fn request(
        &mut self,
        pc: usize,
        base: Reg,
        access: &Access,
        writes: bool,
        on: Mask,
    ) -> Step<Request> {
        self.check_defined(pc, base, on, access.address_mask, "is used as an address")?;
        let (size, class) = (access.bytes(), class(access.order, writes));
        let mut request = Request::new(pc, access.space, size, class, on, *self.warp.row(base));
        let addresses = &mut request.addresses.0;
        if access.scale != 1 {
            addresses.iter_mut().for_each(|address| *address = address.wrapping_mul(access.scale.into()));
        }
        addresses
            .iter_mut()
            .for_each(|address| *address = address.wrapping_add(access.offset) & access.address_mask);
        if access.buffer != 0 {
            let span = self.machine.spans[access.buffer as usize];
            let ends = span.bytes.saturating_sub(size as u64 - 1);
            if let Some(lane) = each(on).find(|&lane| addresses[lane] >= ends) {
                return Err(self.outside_buffer(&request, lane, access.buffer));
            }
            addresses.iter_mut().for_each(|address| *address = address.wrapping_add(span.base));
        }
        Ok(request)
    }

    /// Resolves and counts an access, and calls `act` on it. A generic access is split into one request for
    /// each state space that its lanes point into.
    #[inline(always)]
    pub(super) fn access(
        &mut self,
        pc: usize,
        (inst, access): (&Inst, &Access),
        writes: bool,
        on: Mask,
        mut act: impl FnMut(&mut Self, &Request) -> Step,
    ) -> Step {
        let mut request = self.request(pc, inst.src[0], access, writes, on)?;
        let mut rest = on;
        while rest != 0 {
            if access.space == Space::Generic {
                let space = Space::of(request.addresses[first(rest)]);
                request.lanes = filter_lanes(rest, |lane| Space::of(request.addresses[lane]) == space);
                request.space = space;
                each(request.lanes).for_each(|lane| request.addresses[lane] -= space.window());
            }
            self.resolve(&mut request)?;
            match inst.op {
                _ if !access.metered => {}
                Op::Atomic(..) => self.count_atomic(&request),
                _ => self.count(&request),
            }
            act(self, &request)?;
            rest &= !request.lanes;
        }
        Ok(())
    }

    /// Checks each lane's alignment and bounds, sets its host pointer, and passes the access to the race
    /// detector.
    pub fn resolve(&mut self, request: &mut Request) -> Step {
        let (size, stride) = (request.size as u64, self.machine.local_stride());
        let is_misaligned = |address: u64| address & (size - 1) != 0;
        // Testing all lanes at once is quicker than picking out the active ones, and usually finds nothing.
        if is_misaligned(request.addresses.0.iter().fold(0, |all, address| all | address))
            && each(request.lanes).any(|lane| is_misaligned(request.addresses[lane]))
        {
            return Err(self.misaligned(request));
        }
        let (base, len, stride) = match request.space {
            Space::Shared => (self.block.shared.bytes.as_mut_ptr(), self.block.shared.bytes.len(), 0),
            Space::Local => {
                (self.warp.local.bytes.as_mut_ptr(), self.machine.program.local_bytes as usize, stride)
            }
            Space::Param if !request.class.writes() => {
                (self.machine.params.as_ptr().cast_mut(), self.machine.params.len(), 0)
            }
            _ => (std::ptr::null_mut(), 0, 0),
        };
        if request.space == Space::Global {
            self.resolve_global(request)?;
        } else {
            let ends = (len as u64).saturating_sub(size - 1);
            for lane in each(request.lanes) {
                let address = request.addresses[lane];
                if address >= ends {
                    return Err(self.stray(request, lane));
                }
                request.pointers[lane] = base.wrapping_add(lane * stride + address as usize);
            }
        }
        if self.machine.sanitize {
            self.check_races(request)?;
        }
        Ok(())
    }

    /// Resolves a request in global memory. The page is looked up again only when a lane leaves the previous
    /// one.
    #[inline]
    fn resolve_global(&mut self, request: &mut Request) -> Step {
        let (mut index, mut start, mut ends, mut bytes) = (0, 0, 0, std::ptr::null_mut());
        for lane in each(request.lanes) {
            let address = request.addresses[lane];
            if address.wrapping_sub(start) >= ends {
                let Some(found) = self.machine.global.page(address) else {
                    return Err(self.stray(request, lane));
                };
                let page = &mut self.machine.global.pages[found];
                page.stored |= request.class.writes();
                (index, start, bytes) = (found as u32, page.start, page.bytes);
                ends = page.len.saturating_sub(request.size as u64 - 1);
                if address - start >= ends || (page.read_only && request.class.writes()) {
                    return Err(self.stray(request, lane));
                }
            }
            request.pointers[lane] = bytes.wrapping_add((address - start) as usize);
            request.pages[lane] = index;
        }
        Ok(())
    }

    /// Notes that `lanes` may be spinning on another thread, so that they yield at their next backward
    /// branch.
    pub fn note_wait(&mut self, pc: usize, lanes: Mask) {
        let poll = Some((pc, self.warp.thread(first(lanes))));
        (self.warp.polled, self.warp.cycles.poll, self.block.cycles.poll) = (true, poll, poll);
    }

    /// Treats a strong read as a possible spin-wait, unless it only checks the fault record for a panic.
    fn poll(&mut self, request: &Request) {
        if self.machine.options.fault_record != Some(request.addresses[first(request.lanes)]) {
            self.note_wait(request.pc, request.lanes);
        }
    }

    pub fn load(&mut self, pc: usize, inst: &Inst, access: &Access, on: Mask) -> Step {
        let (width, to) = (usize::from(access.width), &inst.dst[..access.count.into()]);
        self.access(pc, (inst, access), false, on, |executor, request| {
            for (index, reg) in to.iter().enumerate() {
                let row = &mut executor.warp.rows[reg.index()];
                request.gather(width, index, row);
                if access.signed {
                    each(request.lanes)
                        .for_each(|lane| row[lane] = sign_extend(row[lane], 8 * width as u32) as u64);
                }
            }
            if access.order.strong {
                executor.poll(request);
            }
            if !access.metered {
                each(request.lanes)
                    .for_each(|lane| executor.block.copies.on_mbarrier_wait(request.addresses[lane]));
            }
            if executor.machine.sanitize {
                executor.taint_loaded(request, inst.src[1], to, access.signed);
                executor.synchronise(request, access.order, false);
            }
            Ok(())
        })
    }

    pub fn store(&mut self, pc: usize, inst: &Inst, access: &Access, on: Mask) -> Step {
        let from = &inst.src[2..][..access.count.into()];
        self.machine.epoch += 1;
        self.access(pc, (inst, access), true, on, |executor, request| {
            executor.machine.global_epoch += u64::from(request.space == Space::Global);
            for (index, &reg) in from.iter().enumerate() {
                request.scatter(access.width.into(), index, executor.warp.row(reg));
            }
            if executor.machine.sanitize {
                executor.mark_stored(request, inst.src[1], from)?;
                executor.synchronise(request, access.order, false);
            }
            Ok(())
        })
    }

    pub fn atomic(&mut self, pc: usize, inst: &Inst, access: &Access, update: &Update, on: Mask) -> Step {
        self.access(pc, (inst, access), true, on, |executor, request| {
            if update.kind != UpdateKind::Arithmetic {
                executor.poll(request);
            }
            let mut olds = Row::ZERO;
            for lane in each(request.lanes) {
                let operands = [2, 3].map(|i| executor.warp.row(inst.src[i])[lane]);
                let (old, new) = request.modify(lane, |old| (update.apply)(old, operands, request.space));
                olds[lane] = old;
                if !access.metered {
                    executor.block.copies.on_mbarrier_update(request.addresses[lane], (old ^ new) >> 63 != 0);
                }
                executor.machine.epoch += u64::from(old != new);
                executor.machine.global_epoch += u64::from(old != new && request.space == Space::Global);
            }
            executor.warp.rows[inst.dst[0].index()].blend(&olds, request.lanes);
            if executor.machine.sanitize {
                executor.taint_updated(request, inst, update.kind)?;
                executor.synchronise(request, access.order, true);
            }
            Ok(())
        })
    }
}
