//! Asynchronous copies from global to shared memory: `cp.async` and `cp.async.bulk`.
//!
//! A copy is *pending* from its issue until a wait covers it, and a GPU may move the bytes at any moment in
//! between. So while a copy is pending, the sanitizer reports any access to its target and any write to its
//! source, even by the thread that issued it. Once complete, the copy counts as that thread's own read and
//! write, so other threads still need a barrier after the wait:
//!
//! ```text
//! cp.async [a], [x]; cp.async.commit_group
//! cp.async [b], [y]; cp.async.commit_group
//! cp.async.wait_group 1    the first copy completes; the second is still pending
//! ld [a]                   fine in this thread; a race in any other until `bar.sync`
//! ld [b]                   a race in every thread
//! ```
//!
//! A `cp.async` reads its source when it is issued, but writes its target as late as PTX allows, at the wait.
//! So a missing wait gives wrong values even with the sanitizer off. A bulk copy moves its bytes at once, and
//! is pending only for the sanitizer.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Executor, Request, Step};
use crate::FaultKind;
use crate::lanes::{LANES, Mask, Row, each, filter_lanes};
use crate::program::{Access, CopyGroups, Inst, Reg, Space};
use crate::sanitizer::AccessClass;

const WORD: usize = 4;

/// The copies that one instruction of one warp has issued, one for each lane.
#[derive(Clone)]
struct Pending {
    pc: usize,
    warp: u32,
    lanes: Mask,
    /// For a bulk copy, the lane of the thread that issued it. See [`Request::owner`].
    owner: Option<usize>,
    /// The bytes that each lane writes.
    size: usize,
    targets: Row,
    sources: Row,
    /// The bytes that each lane reads.
    lens: [u8; LANES],
    /// An address range that encloses all the sources, for ruling out writes quickly. It is empty if the
    /// sources are read-only.
    watched: Range<u64>,
    /// The group that each lane's copy belongs to: how many groups the lane had committed when it issued the
    /// copy.
    groups: [u32; LANES],
    /// The data read from the source, until it is written to the target.
    data: Option<Box<Data>>,
    /// The address of each mbarrier that tracks the copy, and whether a phase of that mbarrier has since
    /// completed.
    mbarriers: SmallVec<[(u64, bool); 1]>,
    /// Whether the next mbarrier to be updated is added to `mbarriers`.
    arrives: bool,
}

/// The bytes that each lane of a `cp.async` has read.
#[derive(Clone)]
struct Data {
    words: [Row; 4],
    /// For each lane, a bit for each byte that was never written.
    unwritten: [u32; LANES],
}

/// An access that conflicts with a pending copy.
pub struct CopyConflict {
    /// The lane that makes the access.
    pub lane: usize,
    /// The instruction that issued the copy.
    pub pc: usize,
    /// The thread that issued the copy.
    pub thread: u32,
}

/// The pending copies of a block.
#[derive(Default)]
pub struct Copies {
    pending: Vec<Pending>,
    /// How many groups each lane of each warp has committed.
    committed: Vec<[u32; LANES]>,
    /// Whether each word of shared memory is the target of a pending copy.
    awaited: Vec<bool>,
}

fn overlap(first: u64, len: usize, second: u64, other_len: usize) -> bool {
    first.max(second) < (first + len as u64).min(second + other_len as u64)
}

impl Pending {
    /// Describes a copy by the lanes of `target`. Lanes that are not in `source` read nothing.
    fn new(warp: u32, target: &Request, source: &Request) -> Pending {
        Pending {
            pc: target.pc,
            warp,
            lanes: target.lanes,
            owner: target.owner,
            size: target.size,
            targets: target.addresses,
            sources: source.addresses,
            lens: std::array::from_fn(|lane| (source.lanes >> lane & 1) as u8 * source.size as u8),
            watched: 0..0,
            groups: [u32::MAX; LANES],
            data: None,
            mbarriers: SmallVec::new(),
            arrives: false,
        }
    }

    /// Sets or clears the entries of [`Copies::awaited`] that this copy writes.
    fn set_awaited(&self, awaited: &mut Vec<bool>, is_awaited: bool) {
        for lane in each(self.lanes) {
            let words = self.targets[lane] as usize / WORD..(self.targets[lane] as usize + self.size) / WORD;
            awaited.resize(awaited.len().max(words.end), false);
            awaited[words].fill(is_awaited);
        }
    }

    /// Returns the lane whose target (in shared memory) or source (in global memory) overlaps the given
    /// bytes.
    fn overlapping_lane(&self, space: Space, address: u64, size: usize) -> Option<usize> {
        match space {
            Space::Shared => {
                each(self.lanes).find(|&lane| overlap(self.targets[lane], self.size, address, size))
            }
            _ if address >= self.watched.end || address + size as u64 <= self.watched.start => None,
            _ => each(self.lanes)
                .find(|&lane| overlap(self.sources[lane], self.lens[lane].into(), address, size)),
        }
    }
}

impl Copies {
    pub fn reset(&mut self) {
        self.pending.clear();
        self.committed.clear();
        self.awaited.clear();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    fn committed(&mut self, warp: u32) -> &mut [u32; LANES] {
        self.committed.resize(self.committed.len().max(warp as usize + 1), [0; LANES]);
        &mut self.committed[warp as usize]
    }

    fn start(&mut self, copy: Pending) {
        copy.set_awaited(&mut self.awaited, true);
        self.pending.push(copy);
    }

    /// Removes and returns pending copies. `chosen` selects the lanes to remove from each, which may split
    /// one.
    fn take(&mut self, chosen: impl Fn(&Pending) -> Mask) -> Vec<Pending> {
        let mut taken: Vec<Pending> =
            self.pending.extract_if(.., |copy| chosen(copy) == copy.lanes).collect();
        for copy in &mut self.pending {
            if let lanes @ 1.. = chosen(copy) {
                copy.lanes &= !lanes;
                taken.push(Pending { lanes, ..copy.clone() });
            }
        }
        taken.iter().for_each(|copy| copy.set_awaited(&mut self.awaited, false));
        taken
    }

    /// Notes an update of the mbarrier at `address`, which may have completed its current phase.
    pub fn on_mbarrier_update(&mut self, address: u64, ends_phase: bool) {
        for copy in &mut self.pending {
            copy.mbarriers.extend(std::mem::take(&mut copy.arrives).then_some((address, false)));
            copy.mbarriers.iter_mut().for_each(|(at, has_ended)| *has_ended |= ends_phase && *at == address);
        }
    }

    /// Notes a wait on the mbarrier at `address`. The copies that it tracked in a completed phase stop being
    /// pending.
    pub fn on_mbarrier_wait(&mut self, address: u64) {
        self.take(|copy| if copy.mbarriers.contains(&(address, true)) { copy.lanes } else { 0 });
    }

    /// Returns the first lane of `request` that accesses a pending copy's target or writes its source.
    pub fn conflict(&self, request: &Request) -> Option<CopyConflict> {
        let is_awaited = |lane: usize| {
            let words = self.awaited.iter().skip(request.addresses[lane] as usize / WORD);
            words.take(request.size.div_ceil(WORD)).any(|&awaited| awaited)
        };
        let suspects = match request.space {
            Space::Shared => filter_lanes(request.lanes, is_awaited),
            Space::Global if request.class.writes() => request.lanes,
            _ => 0,
        };
        each(suspects).find_map(|lane| {
            self.pending.iter().find_map(|copy| {
                let copier = copy.overlapping_lane(request.space, request.addresses[lane], request.size)?;
                let thread = copy.warp * LANES as u32 + copy.owner.unwrap_or(copier) as u32;
                Some(CopyConflict { lane, pc: copy.pc, thread })
            })
        })
    }
}

impl Executor<'_, '_> {
    /// Widens `copy.watched` to cover the bytes that `source` reads, except those in read-only pages.
    fn watch(&self, copy: &mut Pending, source: &Request) {
        let may_change = |&lane: &usize| !self.machine.global.pages[source.pages[lane] as usize].read_only;
        for start in each(source.lanes).filter(may_change).map(|lane| source.addresses[lane]) {
            let (end, so_far) = (start + source.size as u64, &copy.watched);
            copy.watched =
                if so_far.is_empty() { start..end } else { so_far.start.min(start)..so_far.end.max(end) };
        }
    }

    /// Issues a `cp.async`: checks both addresses, reads the source, and records the copy as pending.
    pub fn copy_async(&mut self, pc: usize, inst: &Inst, [to, from]: &[Access; 2], on: Mask) -> Step {
        self.check_defined(pc, inst.src[3], on, u32::MAX.into(), "is the size of a copy")?;
        let (size, lens) = (to.bytes(), self.warp.row(inst.src[3]).0.map(|len| len as u32 as usize));
        if let Some(lane) = each(on).find(|&lane| lens[lane] > size) {
            let why = format!("a copy of {size} bytes cannot read {}", lens[lane]);
            return Err(self.fault(FaultKind::Trap, why, pc, lane, "copies"));
        }
        let mut source =
            self.request(pc, inst.src[2], from, false, filter_lanes(on, |lane| lens[lane] > 0))?;
        let partial = filter_lanes(source.lanes, |lane| lens[lane] < size);
        if each(partial).any(|lane| !source.addresses[lane].is_multiple_of(size as u64)) {
            return Err(self.misaligned(&source));
        }
        let mut target = self.request(pc, inst.src[0], to, true, on)?;
        self.resolve(&mut target)?;
        self.count(&target);

        let mut copy = Pending::new(self.warp.index, &target, &source);
        let mut data = Box::new(Data { words: [Row::ZERO; 4], unwritten: [0; LANES] });
        source.lanes &= !partial;
        self.read_source(&mut source, 0, &mut copy, &mut data)?;
        // A source shorter than the copy may end at the end of its allocation, so it is read byte by byte.
        for byte in 0..if partial == 0 { 0 } else { size } {
            let addresses = Row(source.addresses.0.map(|address| address.wrapping_add(byte as u64)));
            let lanes = filter_lanes(partial, |lane| byte < lens[lane]);
            let mut part = Request::new(pc, Space::Global, 1, AccessClass::Read, lanes, addresses);
            self.read_source(&mut part, byte, &mut copy, &mut data)?;
        }
        let groups = *self.block.copies.committed(self.warp.index);
        self.block.copies.start(Pending {
            lens: lens.map(|len| len as u8),
            groups,
            data: Some(data),
            ..copy
        });
        Ok(())
    }

    /// Reads into `data` the part of each lane's source that starts `offset` bytes into the copy.
    fn read_source(
        &mut self,
        part: &mut Request,
        offset: usize,
        copy: &mut Pending,
        data: &mut Data,
    ) -> Step {
        if part.lanes == 0 {
            return Ok(());
        }
        self.resolve(part)?;
        if offset == 0 {
            self.count(part);
        }
        for (index, word) in data.words[offset / WORD..][..part.size.div_ceil(WORD)].iter_mut().enumerate() {
            let mut read = Row::ZERO;
            part.gather(part.size.min(WORD), index, &mut read);
            each(part.lanes).for_each(|lane| word[lane] |= read[lane] << (offset % WORD * 8));
        }
        if self.machine.sanitize {
            each(part.lanes)
                .for_each(|lane| data.unwritten[lane] |= self.unwritten(part, lane, Reg::ZERO) << offset);
            self.watch(copy, part);
        }
        Ok(())
    }

    /// Commits a group of copies, waits for groups, or hands the copies to an mbarrier, for the lanes `on`.
    pub fn copy_groups(&mut self, what: CopyGroups, on: Mask) -> Step {
        let warp = self.warp.index;
        let committed = *self.block.copies.committed(warp);
        let is_covered = |copy: &Pending, lane: usize| match what {
            CopyGroups::Wait(left) => copy.groups[lane].saturating_add(left) < committed[lane],
            _ => copy.owner.is_none(),
        };
        if let CopyGroups::Commit = what {
            let counts = self.block.copies.committed(warp);
            each(on).for_each(|lane| counts[lane] = counts[lane].saturating_add(1));
            return Ok(());
        }
        let covered = |copy: &Pending| {
            filter_lanes(if copy.warp == warp { copy.lanes & on } else { 0 }, |lane| is_covered(copy, lane))
        };
        for mut copy in self.block.copies.take(covered) {
            self.complete(&mut copy)?;
            // The arrival releases the bytes, but the copy stays pending until a thread has waited on the
            // mbarrier.
            if let CopyGroups::Arrive = what {
                self.block.copies.start(Pending { arrives: true, ..copy });
            }
        }
        Ok(())
    }

    /// Writes a copy's target, and records both accesses again so that the race detector dates them to the
    /// wait.
    fn complete(&mut self, copy: &mut Pending) -> Step {
        let Some(data) = copy.data.take() else { return Ok(()) };
        self.machine.epoch += 1;
        let mut target =
            Request::new(copy.pc, Space::Shared, copy.size, AccessClass::Write, copy.lanes, copy.targets);
        self.resolve(&mut target)?;
        (0..copy.size / WORD).for_each(|index| target.scatter(WORD, index, &data.words[index]));
        let tag = self.machine.program.code[copy.pc].src[1];
        for lane in each(if self.machine.sanitize { copy.lanes } else { 0 }) {
            self.mark(&target, lane, tag, data.unwritten[lane]);
        }
        match filter_lanes(copy.lanes, |lane| usize::from(copy.lens[lane]) == copy.size) {
            whole if whole == 0 || copy.watched.is_empty() => Ok(()),
            whole => self.resolve(&mut Request::new(
                copy.pc,
                Space::Global,
                copy.size,
                AccessClass::Read,
                whole,
                copy.sources,
            )),
        }
    }

    /// Executes a `cp.async.bulk`. The bytes move at once, as the issuing thread's own accesses, but for the
    /// sanitizer the copy stays pending until a thread waits on its mbarrier.
    pub fn bulk_copy(&mut self, pc: usize, inst: &Inst, on: Mask) -> Step {
        const PIECE: u64 = 16;
        self.machine.epoch += 1;
        for lane in each(on) {
            let [to, from, bytes] = [0, 2, 3].map(|i| self.warp.row(inst.src[i])[lane]);
            let (to, bytes) = (u64::from(to as u32), u64::from(bytes as u32));
            if bytes % PIECE != 0 {
                let why = format!("a bulk copy of {bytes} bytes is no multiple of {PIECE}");
                return Err(self.fault(FaultKind::Misaligned, why, pc, lane, "copies"));
            }
            for done in (0..bytes).step_by(PIECE as usize * LANES) {
                let pieces = Mask::MAX >> (LANES as u64).saturating_sub((bytes - done) / PIECE);
                let request = |space, class, base: u64| {
                    let addresses = Row(std::array::from_fn(|i| base.wrapping_add(done + i as u64 * PIECE)));
                    let mut request = Request::new(pc, space, PIECE as usize, class, pieces, addresses);
                    request.owner = Some(lane);
                    request
                };
                let mut source = request(Space::Global, AccessClass::Read, from);
                let mut target = request(Space::Shared, AccessClass::Write, to);
                self.resolve(&mut source)?;
                self.resolve(&mut target)?;
                self.count_bulk(&source, done == 0);
                for half in 0..2 {
                    let mut data = Row::ZERO;
                    source.gather(8, half, &mut data);
                    target.scatter(8, half, &data);
                }
                if self.machine.sanitize {
                    for piece in each(pieces) {
                        let unwritten = self.unwritten(&source, piece, Reg::ZERO);
                        self.mark(&target, piece, inst.src[1], unwritten);
                    }
                    let mut copy =
                        Pending { arrives: true, ..Pending::new(self.warp.index, &target, &source) };
                    self.watch(&mut copy, &source);
                    self.block.copies.start(copy);
                }
            }
        }
        Ok(())
    }
}
