//! One launch's view of global memory: a table of the pages that it has touched.
//!
//! A page is added at its first access, with a host pointer, the sanitizer's shadow memory and the counters'
//! bitmaps. A dry run gets a private copy of each page, which is dropped when the launch ends.

use std::collections::{BTreeMap, HashSet};

use pitchstone_codegen::ir::FaultRecord;
use smallvec::SmallVec;

use crate::memory::{DeviceState, PAGE, Written};
use crate::sanitizer::Shadow;
use crate::{LaunchOptions, Region, RegionRole};

/// One page of an allocation. Its start is a multiple of 16, so no aligned access spans two pages.
pub struct Page<'a> {
    pub start: u64,
    pub len: u64,
    /// The host pointer, valid for `len` bytes while the launch has the memory locked.
    pub bytes: *mut u8,
    /// In a dry run, the private copy that `bytes` points into.
    _copy: Vec<u8>,
    /// Which bytes have been written. It is taken from the allocation, and returned by [`Global::finish`].
    written: Written,
    /// Whether the launch has stored to the page.
    pub stored: bool,
    pub shadow: Shadow,
    /// The output regions that overlap the page.
    pub outputs: SmallVec<[&'a Region; 1]>,
    /// Whether the page holds only input, so that the sanitizer need not record reads of it.
    pub read_only: bool,
    /// Bitmaps of the sectors loaded and of the sectors stored to, for the unique-sector counters.
    pub sectors: [Vec<u64>; 2],
}

/// The pages of global memory that a launch has touched.
pub struct Global<'a> {
    pub state: &'a mut DeviceState,
    options: &'a LaunchOptions,
    pub pages: Vec<Page<'a>>,
    by_start: BTreeMap<u64, usize>,
    /// A direct-mapped cache of page indices, keyed by a hash of the address.
    recent: [u32; 256],
    /// The start addresses of the allocations that have been checked for direct writes by the host.
    checked_for_host_writes: HashSet<u64>,
}

impl<'a> Global<'a> {
    pub fn new(state: &'a mut DeviceState, options: &'a LaunchOptions) -> Global<'a> {
        let mut global = Global {
            state,
            options,
            pages: Vec::new(),
            by_start: BTreeMap::new(),
            recent: [0; _],
            checked_for_host_writes: HashSet::new(),
        };
        if let Some(record) = options.fault_record.filter(|_| options.dry_run) {
            global.add(global.copied(record, vec![0; size_of::<FaultRecord>()], Written::All));
        }
        global
    }

    /// Returns the index of the page that holds `address`, adding the page on first use, or `None` if the
    /// address is in no allocation.
    #[inline]
    pub fn page(&mut self, address: u64) -> Option<usize> {
        let slot = ((address >> 12) ^ (address >> 20)) as usize % self.recent.len();
        let guess = self.recent[slot] as usize;
        if self.pages.get(guess).is_some_and(|page| page.holds(address)) {
            return Some(guess);
        }
        let page = self.touched(address).or_else(|| self.touch(address))?;
        self.recent[slot] = page as u32;
        Some(page)
    }

    /// Returns the index of the page that holds `address`, if the launch has already touched that page.
    pub fn touched(&self, address: u64) -> Option<usize> {
        let (_, &page) = self.by_start.range(..=address).next_back()?;
        self.pages[page].holds(address).then_some(page)
    }

    /// Adds the page that holds `address` to the table, and returns its index.
    #[cold]
    fn touch(&mut self, address: u64) -> Option<usize> {
        let (backing, at) = self.state.find(address, 1).ok()?;
        let base = address - at.start as u64;
        if self.options.sanitize && self.checked_for_host_writes.insert(base) {
            backing.detect_host_writes();
        }
        let range = backing.page_range(at.start / PAGE);
        let (start, written) = (base + range.start as u64, &mut backing.pages[at.start / PAGE].written);
        let page = if self.options.dry_run {
            let (written, bytes) = (written.clone(), backing.bytes(range).to_vec());
            self.copied(start, bytes, written)
        } else {
            let written = std::mem::replace(written, Written::All);
            let bytes = std::ptr::from_mut(backing.bytes(range));
            self.wrap(start, bytes, written)
        };
        Some(self.add(page))
    }

    /// Creates a page that owns a private copy of its bytes.
    fn copied(&self, start: u64, mut copy: Vec<u8>, written: Written) -> Page<'a> {
        let bytes = std::ptr::slice_from_raw_parts_mut(copy.as_mut_ptr(), copy.len());
        Page { _copy: copy, ..self.wrap(start, bytes, written) }
    }

    /// Creates a page over `bytes`, and classifies it by the regions that overlap it.
    fn wrap(&self, start: u64, bytes: *mut [u8], written: Written) -> Page<'a> {
        let len = bytes.len() as u64;
        let end = |region: &Region| region.address.saturating_add(region.bytes());
        let within = || self.options.regions.iter().filter(|r| r.address < start + len && start < end(r));
        Page {
            start,
            len,
            bytes: bytes.cast(),
            _copy: Vec::new(),
            written,
            stored: false,
            shadow: Shadow::default(),
            outputs: within()
                .filter(|r| matches!(r.role, RegionRole::Output | RegionRole::Scatter))
                .collect(),
            read_only: within().all(|r| r.role == RegionRole::Input)
                && within().any(|r| r.address <= start && start + len <= end(r)),
            sectors: Default::default(),
        }
    }

    fn add(&mut self, mut page: Page<'a>) -> usize {
        if self.options.sanitize && !page.read_only {
            page.shadow.reset(page.len as usize);
        }
        self.by_start.insert(page.start, self.pages.len());
        self.pages.push(page);
        self.pages.len() - 1
    }

    /// Copies `len` bytes without involving the sanitizer or the counters.
    pub fn peek(&mut self, address: u64, len: u64) -> Option<Vec<u8>> {
        (address..address.checked_add(len)?)
            .map(|address| match self.touched(address).map(|page| &self.pages[page]) {
                // A touched page is read through its own pointer, which must stay the only one.
                // SAFETY: the page holds the address.
                Some(page) => Some(unsafe { *page.bytes.add((address - page.start) as usize) }),
                None => self.state.find(address, 1).ok().map(|(backing, byte)| backing.bytes(byte)[0]),
            })
            .collect()
    }

    /// Returns each page's record of written bytes to its allocation. The record is kept `exactly` only by
    /// the sanitizer; otherwise any page that was stored to counts as fully written.
    pub fn finish(&mut self, exactly: bool) {
        for page in self.pages.drain(..) {
            let (backing, at) = self.state.find(page.start, 1).expect("nothing is freed during a launch");
            let full = matches!(&page.written, Written::Some(bits) if bits.iter().all(|&byte| byte == 0xff));
            if !full && (exactly || !page.stored) {
                backing.pages[at.start / PAGE].written = page.written;
            }
        }
    }

    /// Marks every output as written. After a panic the outputs are unspecified, and a thread may have exited
    /// before its store, so reading them later should not be reported as a second fault.
    pub fn count_outputs_as_written(&mut self) {
        let is_output = |region: &&Region| matches!(region.role, RegionRole::Output | RegionRole::Scatter);
        for region in self.options.regions.iter().filter(is_output) {
            if let Ok((backing, range)) = self.state.find(region.address, region.bytes()) {
                backing.mark(range, true);
            }
        }
    }
}

impl Page<'_> {
    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    #[inline]
    pub fn is_all_written(&self) -> bool {
        matches!(self.written, Written::All)
    }

    /// Returns a bit for each never-written byte of an aligned access.
    #[inline]
    pub fn unwritten(&self, offset: usize, size: usize) -> u32 {
        let all = (1 << size) - 1;
        match &self.written {
            Written::All => 0,
            Written::None => all,
            Written::Some(bits) => {
                let high = if size > 8 { bits[offset / 8 + 1] } else { 0 };
                !(u32::from(u16::from_le_bytes([bits[offset / 8], high])) >> (offset % 8)) & all
            }
        }
    }

    /// Records an aligned store. The bytes in the bitmask `unwritten` are copies of uninitialised data, and
    /// are marked as never written.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, size: usize, unwritten: u32) {
        if unwritten == 0 && self.is_all_written() {
            return;
        }
        let (all, bits) = ((1u32 << size) - 1, self.written.bits(self.len as usize));
        let (old, new) = (all << (offset % 8), (all & !unwritten) << (offset % 8));
        bits[offset / 8] = bits[offset / 8] & !old as u8 | new as u8;
        if size > 8 {
            bits[offset / 8 + 1] = (new >> 8) as u8;
        }
    }
}
