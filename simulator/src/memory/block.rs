//! One allocation: its bytes, and which of them have ever been written.

use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};

use super::{AllocationKind, POISON};
use crate::device::ALIGNMENT;

/// The unit in which fills are put off and written bytes are tracked.
pub(crate) const PAGE: usize = 1 << 16;

/// The host can see a host-addressable allocation at any time, so its poison cannot be put off. Above this size
/// it gets none, and stays untouched.
const MOST_EAGER_POISON: usize = 64 << 20;

/// Which bytes of a page have been written.
#[derive(Clone)]
pub(crate) enum Written {
    None,
    All,
    /// One bit for each byte.
    Some(Box<[u8]>),
}

impl Written {
    /// One bit for each byte of a page of `len` bytes.
    #[inline]
    pub fn bits(&mut self, len: usize) -> &mut [u8] {
        if !matches!(self, Written::Some(_)) {
            let bits = if matches!(self, Written::All) { 0xff } else { 0 };
            *self = Written::Some(vec![bits; len.div_ceil(8)].into());
        }
        let Written::Some(bits) = self else { unreachable!("it was just made so") };
        bits
    }
}

pub(crate) struct Page {
    /// A pattern that the page holds in principle, and will get when it is first touched.
    pending: Option<[u8; 4]>,
    pub written: Written,
}

#[derive(Clone, Copy)]
#[repr(C, align(256))]
struct Line([u8; ALIGNMENT as usize]);

/// What keeps the bytes alive.
enum Owner {
    Heap(#[expect(dead_code, reason = "reached through `base`")] Vec<Line>),
    Map(#[cfg_attr(not(target_os = "linux"), expect(dead_code))] MmapMut),
    Host,
}

pub(crate) struct Block {
    base: NonNull<u8>,
    owner: Owner,
    pub len: usize,
    pub kind: AllocationKind,
    pub pages: Vec<Page>,
}

// SAFETY: `base` points into `owner`, or at memory that `Memory::register`'s caller keeps valid for any thread.
unsafe impl Send for Block {}

impl Block {
    /// Fresh memory, or `None` if the host has no room for it.
    pub fn new(len: usize, kind: AllocationKind) -> Option<Block> {
        let (base, owner) = if len <= 4 * PAGE {
            let mut lines = vec![Line([0; _]); len.div_ceil(size_of::<Line>())];
            (lines.as_mut_ptr().cast(), Owner::Heap(lines))
        } else {
            let mut map = MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?;
            (map.as_mut_ptr(), Owner::Map(map))
        };
        let mut block = Block::over(NonNull::new(base)?, len, kind, owner);
        if kind == AllocationKind::Device || len <= MOST_EAGER_POISON {
            block.poison(0..len);
        }
        Some(block)
    }

    /// Memory of the host's, which must stay valid while this lives.
    pub unsafe fn borrowed(base: NonNull<u8>, len: usize) -> Block {
        Block::over(base, len, AllocationKind::Registered, Owner::Host)
    }

    fn over(base: NonNull<u8>, len: usize, kind: AllocationKind, owner: Owner) -> Block {
        let pages = (0..len.div_ceil(PAGE)).map(|_| Page { pending: None, written: Written::All }).collect();
        Block { base, owner, len, kind, pages }
    }

    pub fn host_address(&self) -> u64 {
        self.base.as_ptr().expose_provenance() as u64
    }

    /// What it counts for against the device's capacity.
    pub fn device_bytes(&self) -> u64 {
        if self.kind == AllocationKind::Device { (self.len as u64).next_multiple_of(ALIGNMENT) } else { 0 }
    }

    pub fn page_range(&self, page: usize) -> Range<usize> {
        page * PAGE..self.len.min((page + 1) * PAGE)
    }

    /// Each page that `range` meets, with its part of the range.
    fn parts(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let pages = if range.is_empty() { 0..0 } else { range.start / PAGE..range.end.div_ceil(PAGE) };
        pages.map(move |page| (page, range.start.max(page * PAGE)..range.end.min((page + 1) * PAGE)))
    }

    fn raw(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies in the allocation, and `&mut self` is the simulator's only way to it.
        unsafe { std::slice::from_raw_parts_mut(self.base.as_ptr().add(range.start), range.len()) }
    }

    /// The bytes of a range, with every fill that was put off now done.
    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        for (page, _) in Block::parts(range.clone()) {
            if let Some(pattern) = self.pages[page].pending.take() {
                repeat(self.raw(self.page_range(page)), &pattern);
            }
        }
        self.raw(range)
    }

    /// Repeats `pattern` from the start of `range`.
    pub fn fill(&mut self, range: Range<usize>, pattern: &[u8]) {
        let at = |offset: usize| pattern[(offset - range.start) % pattern.len()];
        let zeros = pattern.iter().all(|&byte| byte == 0);
        for (page, part) in Block::parts(range.clone()) {
            let whole = part == self.page_range(page);
            if whole && self.kind == AllocationKind::Device && (zeros || 4 % pattern.len() == 0) {
                self.pages[page].pending = Some(std::array::from_fn(|i| at(part.start + i)));
            } else if !(zeros && part.len() == PAGE && self.give_back(part.start)) {
                let rotated: Vec<u8> = (0..pattern.len()).map(|i| at(part.start + i)).collect();
                repeat(self.bytes(part), &rotated);
            }
        }
        self.mark(range, true);
    }

    /// Zeroes a page of a very large mapping by returning it to the system, if that can be done.
    fn give_back(&mut self, _start: usize) -> bool {
        match &self.owner {
            #[cfg(target_os = "linux")]
            // SAFETY: the mapping is private and anonymous, so the range reads as zeros afterwards, and no
            // reference into it is live.
            Owner::Map(map) if self.len > MOST_EAGER_POISON => unsafe {
                map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, _start, PAGE).is_ok()
            },
            _ => false,
        }
    }

    /// Makes a range fresh again.
    pub fn poison(&mut self, range: Range<usize>) {
        let pattern: [u8; 4] = std::array::from_fn(|i| POISON.to_le_bytes()[(range.start + i) % 4]);
        self.fill(range.clone(), &pattern);
        self.mark(range, false);
    }

    /// Records that a range has been written, or has not.
    pub fn mark(&mut self, range: Range<usize>, written: bool) {
        for (page, part) in Block::parts(range) {
            if part == self.page_range(page) {
                self.pages[page].written = if written { Written::All } else { Written::None };
            } else if !matches!(
                (&self.pages[page].written, written),
                (Written::All, true) | (Written::None, false)
            ) {
                let len = self.page_range(page).len();
                let bits = self.pages[page].written.bits(len);
                for at in part.map(|at| at % PAGE) {
                    bits[at / 8] = bits[at / 8] & !(1 << (at % 8)) | u8::from(written) << (at % 8);
                }
            }
        }
    }

    /// The runs of never-written bytes in a range.
    pub fn unwritten(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut push = |run: Range<usize>| match runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => runs.push(run),
        };
        for (page, part) in Block::parts(range) {
            match &self.pages[page].written {
                Written::All => {}
                Written::None => push(part),
                Written::Some(bits) if bits.iter().all(|&byte| byte == 0xff) => {}
                Written::Some(bits) => {
                    part.filter(|at| bits[at % PAGE / 8] >> (at % 8) & 1 == 0)
                        .for_each(|at| push(at..at + 1));
                }
            }
        }
        runs
    }

    /// Allows for the host's direct writes, which the simulator does not see: if any never-written byte has
    /// lost its poison, all count as written. A few bytes could match by chance, so they always do.
    pub fn notice_host_writes(&mut self) {
        if self.kind == AllocationKind::Device {
            return;
        }
        let poison = POISON.to_le_bytes();
        let mut changed = self.len < 8;
        for run in self.unwritten(0..self.len) {
            let bytes = self.raw(run.clone());
            changed = changed || bytes.iter().zip(run).any(|(&byte, at)| byte != poison[at % 4]);
        }
        if changed {
            self.mark(0..self.len, true);
        }
    }
}

fn repeat(bytes: &mut [u8], pattern: &[u8]) {
    let mut done = pattern.len().min(bytes.len());
    bytes[..done].copy_from_slice(&pattern[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
