//! The host memory behind one allocation, and the record of which of its bytes have been written.
//!
//! Both are kept by page, and lazily, so that a large allocation costs little until it is used. Filling a
//! whole page of device memory only notes the pattern; the bytes are written when the page is first accessed.

use std::ops::Range;
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};

use super::{AllocationKind, POISON};
use crate::device::ALIGNMENT;

/// The size of a page: the unit in which fills are deferred and written bytes are tracked.
pub(crate) const PAGE: usize = 1 << 16;

/// The largest host-addressable allocation that is filled with poison. The host can read such memory at any
/// time, so the fill cannot be deferred. A larger allocation is left as untouched zeros.
const MAX_EAGER_POISON: usize = 64 << 20;

/// Which bytes of a page have been written.
#[derive(Clone)]
pub(crate) enum Written {
    None,
    All,
    /// One bit for each byte.
    Some(Box<[u8]>),
}

impl Written {
    /// Converts to the `Some` form for a page of `len` bytes, and returns the bitmap.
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

/// The lazy state of one page of an allocation.
pub(crate) struct PageState {
    /// The pattern of a deferred fill, which is written when the page is first accessed.
    pending: Option<[u8; 4]>,
    pub written: Written,
}

/// A unit of heap storage with the alignment of an allocation.
#[derive(Clone, Copy)]
#[repr(C, align(256))]
struct AlignedBytes([u8; ALIGNMENT as usize]);

/// What keeps the bytes alive.
enum Owner {
    Heap(#[expect(dead_code, reason = "reached through `base`")] Vec<AlignedBytes>),
    Map(#[cfg_attr(not(target_os = "linux"), expect(dead_code))] MmapMut),
    /// The host's own memory, registered by the caller.
    Host,
}

/// The bytes of one allocation, and the state of each of its pages.
pub(crate) struct Backing {
    base: NonNull<u8>,
    owner: Owner,
    pub len: usize,
    pub kind: AllocationKind,
    pub pages: Vec<PageState>,
}

// SAFETY: `base` points into `owner`, or at memory that `Memory::register`'s caller keeps valid for any
// thread.
unsafe impl Send for Backing {}

impl Backing {
    /// Allocates fresh memory, or returns `None` if the host cannot map it.
    pub fn new(len: usize, kind: AllocationKind) -> Option<Backing> {
        let (base, owner) = if len <= 4 * PAGE {
            let mut lines = vec![AlignedBytes([0; _]); len.div_ceil(size_of::<AlignedBytes>())];
            (lines.as_mut_ptr().cast(), Owner::Heap(lines))
        } else {
            let mut map = MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?;
            (map.as_mut_ptr(), Owner::Map(map))
        };
        let mut backing = Backing::wrap(NonNull::new(base)?, len, kind, owner);
        if kind == AllocationKind::Device || len <= MAX_EAGER_POISON {
            backing.poison(0..len);
        }
        Some(backing)
    }

    /// Wraps the host's own memory, which must stay valid while the result lives.
    pub unsafe fn borrowed(base: NonNull<u8>, len: usize) -> Backing {
        Backing::wrap(base, len, AllocationKind::Registered, Owner::Host)
    }

    fn wrap(base: NonNull<u8>, len: usize, kind: AllocationKind, owner: Owner) -> Backing {
        let pages =
            (0..len.div_ceil(PAGE)).map(|_| PageState { pending: None, written: Written::All }).collect();
        Backing { base, owner, len, kind, pages }
    }

    pub fn host_address(&self) -> u64 {
        self.base.as_ptr().expose_provenance() as u64
    }

    /// Returns the bytes that count against the device's capacity.
    pub fn device_bytes(&self) -> u64 {
        if self.kind == AllocationKind::Device { (self.len as u64).next_multiple_of(ALIGNMENT) } else { 0 }
    }

    /// Returns the offsets that page number `page` covers.
    pub fn page_range(&self, page: usize) -> Range<usize> {
        page * PAGE..self.len.min((page + 1) * PAGE)
    }

    /// Splits `range` at page boundaries, into page numbers and subranges.
    fn parts(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let pages = if range.is_empty() { 0..0 } else { range.start / PAGE..range.end.div_ceil(PAGE) };
        pages.map(move |page| (page, range.start.max(page * PAGE)..range.end.min((page + 1) * PAGE)))
    }

    /// Returns the bytes of `range` without applying deferred fills.
    fn raw(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies in the allocation, and `&mut self` is the simulator's only way to it.
        unsafe { std::slice::from_raw_parts_mut(self.base.as_ptr().add(range.start), range.len()) }
    }

    /// Returns the bytes of `range`, after applying any deferred fills to its pages.
    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        for (page, _) in Backing::parts(range.clone()) {
            if let Some(pattern) = self.pages[page].pending.take() {
                repeat(self.raw(self.page_range(page)), &pattern);
            }
        }
        self.raw(range)
    }

    /// Fills `range` by repeating `pattern` from its start, and marks it as written.
    pub fn fill(&mut self, range: Range<usize>, pattern: &[u8]) {
        let at = |offset: usize| pattern[(offset - range.start) % pattern.len()];
        let zeros = pattern.iter().all(|&byte| byte == 0);
        for (page, part) in Backing::parts(range.clone()) {
            let whole = part == self.page_range(page);
            if whole && self.kind == AllocationKind::Device && (zeros || 4 % pattern.len() == 0) {
                self.pages[page].pending = Some(std::array::from_fn(|i| at(part.start + i)));
            } else if !(zeros && part.len() == PAGE && self.discard_page(part.start)) {
                let rotated: Vec<u8> = (0..pattern.len()).map(|i| at(part.start + i)).collect();
                repeat(self.bytes(part), &rotated);
            }
        }
        self.mark(range, true);
    }

    /// Zeroes a page of a very large mapping by returning it to the operating system. Returns whether that
    /// worked.
    fn discard_page(&mut self, _start: usize) -> bool {
        match &self.owner {
            #[cfg(target_os = "linux")]
            // SAFETY: the mapping is private and anonymous, so the range reads as zeros afterwards, and no
            // reference into it is live.
            Owner::Map(map) if self.len > MAX_EAGER_POISON => unsafe {
                map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, _start, PAGE).is_ok()
            },
            _ => false,
        }
    }

    /// Fills `range` with [`POISON`], and marks it as never written.
    pub fn poison(&mut self, range: Range<usize>) {
        let pattern: [u8; 4] = std::array::from_fn(|i| POISON.to_le_bytes()[(range.start + i) % 4]);
        self.fill(range.clone(), &pattern);
        self.mark(range, false);
    }

    /// Marks `range` as written, or as never written.
    pub fn mark(&mut self, range: Range<usize>, written: bool) {
        for (page, part) in Backing::parts(range) {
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

    /// Returns the runs of never-written bytes in `range`.
    pub fn unwritten(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let mut push = |run: Range<usize>| match runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => runs.push(run),
        };
        for (page, part) in Backing::parts(range) {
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

    /// Accounts for the host's direct writes, which the simulator does not see. If any never-written byte has
    /// lost its poison, the whole allocation is marked as written. An allocation of under 8 bytes always is,
    /// since the host's data could match the poison by chance.
    pub fn detect_host_writes(&mut self) {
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

/// Fills `bytes` with copies of `pattern`.
fn repeat(bytes: &mut [u8], pattern: &[u8]) {
    let mut done = pattern.len().min(bytes.len());
    bytes[..done].copy_from_slice(&pattern[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
