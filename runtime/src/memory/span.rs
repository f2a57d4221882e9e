//! The untyped memory behind every vector and slice, and the fills, copies and hints on a range of it.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use pitchstone_dsl::Element;

use super::arena::Lease;
use super::bytes;
use crate::device::{Access, Device, Queue, Resource, Use};
use crate::driver::Transfer;
use crate::error::refuse;
use crate::{Advice, CUDAVector, Cuda, Location, Pool, PoolKind, Result};

/// The memory of one vector.
pub struct Memory {
    pub(crate) resource: Arc<Resource>,
    pub(super) address: u64,
    /// The host address, if the memory is managed or pinned.
    pub(super) host: Option<u64>,
    pub(super) bytes: usize,
    pub(crate) pool: Pool,
    /// For a vector of an arena, frees its slot on drop.
    pub(super) _lease: Option<Lease>,
}

/// Returns the size in bytes of `len` elements. Fails if it overflows, or if `T` needs more alignment than a
/// vector has.
pub(super) fn size_of_many<T: Element>(len: usize) -> Result<usize> {
    if T::__EXTENT.align > super::ALIGNMENT {
        refuse!(Unsupported, "an element can be aligned to at most {} bytes", super::ALIGNMENT);
    }
    match T::__SIZE.checked_mul(len).filter(|&bytes| isize::try_from(bytes).is_ok()) {
        Some(bytes) => Ok(bytes),
        None => refuse!(
            OutOfMemory,
            "cannot allocate {len} elements of {} bytes: the size overflows the address space",
            T::__SIZE
        ),
    }
}

impl Memory {
    /// Allocates memory for `len` elements from `pool`, and calls `initialise` to fill it.
    pub(crate) fn new<T: Element>(
        pool: &Pool,
        len: usize,
        initialise: impl FnOnce(Span<'_>) -> Result<()>,
    ) -> Result<Memory> {
        let bytes = size_of_many::<T>(len)?;
        let doing = |error: crate::Error| {
            error.context(format!("cannot allocate {bytes} bytes of {} memory", pool.kind()))
        };
        let super::Allocation { resource, address, host, needs_prefetch } =
            pool.store.allocate(bytes).map_err(doing)?;
        let memory = Memory { resource, address, host, bytes, pool: pool.clone(), _lease: None };

        // Initialising runs on the device, which pulls the pages there. So prefetch to a device before it,
        // and to the host after it.
        let preferred = pool.preferred_location().filter(|_| needs_prefetch);
        let preferred = preferred.filter(|&location| pool.cuda.check_hint(location).is_ok());
        let prefetch = |on_device: bool| {
            if let Some(to) = preferred.filter(|to| matches!(to, Location::Device(_)) == on_device) {
                // Ignore a failure: the pages then migrate when they are touched, and a sticky error is
                // returned by the next call.
                let queue = memory.resource.device.queue();
                let _ = queue.and_then(|queue| memory.span().queue_prefetch(queue.unrecorded(), to));
            }
        };
        prefetch(true);
        initialise(memory.span())?;
        prefetch(false);
        Ok(memory)
    }

    /// Returns the kind of memory. Another library's memory always counts as device memory.
    pub(super) fn kind(&self) -> PoolKind {
        if self.resource.is_borrowed { PoolKind::Device } else { self.pool.kind() }
    }

    #[inline]
    pub(crate) fn span(&self) -> Span<'_> {
        Span { memory: self, offset: 0, bytes: self.bytes }
    }
}

impl<T: Element> CUDAVector<T> {
    /// Wraps another library's memory as a vector. Vectors derived from it use the default pool.
    ///
    /// # Safety
    ///
    /// There must be `len` elements at `address` while this lives, and `resource` must order all work on
    /// them.
    pub(crate) unsafe fn borrowed(
        cuda: &Cuda,
        resource: Arc<Resource>,
        address: u64,
        len: usize,
    ) -> Result<Self> {
        bytes::require_native::<T>(bytes::SHARE_NUMBERS)?;
        let (bytes, pool) = (size_of_many::<T>(len)?, cuda.pool());
        if bytes > 0 && (address == 0 || !address.is_multiple_of(T::__EXTENT.align as u64)) {
            let name = std::any::type_name::<T>();
            refuse!(InvalidInput, "{address:#x} is null, or is not aligned for `{name}`");
        }
        Ok(CUDAVector::over(Memory { resource, address, host: None, bytes, pool, _lease: None }, len))
    }
}

/// A byte range of a vector's memory. Code that writes through a span must borrow the vector mutably.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(crate) memory: &'a Memory,
    offset: usize,
    pub(super) bytes: usize,
}

/// Resolves `range` against a length of `len`. Fails if it is reversed or out of bounds.
pub(super) fn bounded(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(&start) => start as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    if start.max(end) > len as u128 {
        refuse!(InvalidInput, "the range {start}..{end} goes past the end of {len} elements");
    }
    if start > end {
        refuse!(InvalidInput, "the range {start}..{end} starts after its end");
    }
    Ok(start as usize..end as usize)
}

impl<'a> Span<'a> {
    /// Returns the sub-span that holds the elements in `range`. Panics if that is out of bounds.
    pub(super) fn part<T: Element>(self, range: Range<usize>) -> Span<'a> {
        let (start, bytes) = (range.start * T::__SIZE, range.len() * T::__SIZE);
        assert!(start + bytes <= self.bytes);
        Span { memory: self.memory, offset: self.offset + start, bytes }
    }

    #[inline]
    pub(crate) fn address(self) -> u64 {
        self.memory.address + self.offset as u64
    }

    pub(super) fn host(self) -> Option<u64> {
        self.memory.host.map(|host| host + self.offset as u64)
    }

    /// Returns the host address, if the span is pinned host memory.
    fn pinned(self) -> Option<u64> {
        self.host().filter(|_| self.memory.pool.kind() == PoolKind::Pinned)
    }

    #[inline]
    pub(crate) fn device(self) -> &'a Device {
        &self.memory.resource.device
    }

    #[inline]
    pub(crate) fn used(self, access: Access) -> Use<'a> {
        self.memory.resource.used(access)
    }

    /// Returns the use that writes the whole span: `Overwrite` if that is the whole vector, and otherwise
    /// `Write`.
    #[inline]
    pub(crate) fn overwritten(self) -> Use<'a> {
        self.used(if self.bytes == self.memory.bytes { Access::Overwrite } else { Access::Write })
    }

    fn queue_fill(self, mut queue: Queue<'_>, pattern: &[u8], count: usize) -> Result<()> {
        assert_eq!(pattern.len() * count, self.bytes);
        let uses = [self.overwritten()];
        queue.begin(&uses)?;
        // SAFETY: the fill covers exactly the span.
        unsafe { queue.fill(self.address(), pattern, count)? };
        queue.end(&uses);
        Ok(())
    }

    /// Queues `count` copies of `pattern`, which must cover the span.
    pub(super) fn fill(self, pattern: &[u8], count: usize) -> Result<()> {
        self.queue_fill(self.device().queue()?, pattern, count)
    }

    /// Fills a new vector. While a graph is being recorded, fills it both at once, because the vector can be
    /// read before any replay, and in each replay.
    pub(super) fn initialise(self, pattern: &[u8], count: usize) -> Result<()> {
        let queue = self.device().queue()?;
        let is_recording = queue.is_recording();
        self.queue_fill(queue.unrecorded(), pattern, count)?;
        if is_recording { self.fill(pattern, count) } else { Ok(()) }
    }

    /// Zeroes a new, unfilled vector if a graph is being recorded. The kernel that writes it will not run
    /// until a replay, and the vector can be read before then.
    pub(crate) fn zero_if_recording(self) -> Result<()> {
        let queue = self.device().queue()?;
        if queue.is_recording() { self.queue_fill(queue.unrecorded(), &[0], self.bytes) } else { Ok(()) }
    }

    /// Uploads `data`, which must have the span's size, and waits for the copy.
    pub(super) fn upload<T: Element>(self, data: &[T]) -> Result<()> {
        let (data, to, bytes) = (bytes::of_slice(data), self.address(), self.bytes);
        assert_eq!(data.len(), bytes);
        let from = data.as_ptr().expose_provenance() as u64;
        let transfer = (bytes > 0).then_some(Transfer::Upload { to, from, bytes });
        // SAFETY: source and destination have the same size.
        unsafe { self.memory.resource.copy_blocking(transfer, self.overwritten().access, false) }
    }

    /// Downloads the span's `len` elements, and waits for the copy. Ignores kernels' panics unless
    /// `check_faults` is set.
    pub(crate) fn download<T: Element>(self, len: usize, check_faults: bool) -> Result<Vec<T>> {
        assert_eq!(len * T::__SIZE, self.bytes);
        // SAFETY: the copy writes every byte of the buffer that it is given.
        unsafe { bytes::receive(len, |to| self.download_at(to, check_faults)) }
    }

    /// Downloads the span into `target`, which must have its size, and waits for the copy.
    pub(super) fn download_to<T: Element>(self, target: &mut [T]) -> Result<()> {
        assert_eq!(target.len() * T::__SIZE, self.bytes);
        // SAFETY: the copy writes only the target, and has ended when it returns.
        unsafe { bytes::overwrite(target, |to| self.download_at(to, true)) }
    }

    /// # Safety
    ///
    /// `to` must be a host address at which the span's size can be written.
    unsafe fn download_at(self, to: u64, check_faults: bool) -> Result<()> {
        let (from, bytes) = (self.address(), self.bytes);
        let transfer = (bytes > 0).then_some(Transfer::Download { to, from, bytes });
        // SAFETY: the source is the span, and the caller guarantees the destination.
        unsafe { self.memory.resource.copy_blocking(transfer, Access::Read, check_faults) }
    }

    /// Queues a copy from `source`. Both spans hold `len` elements. If the two devices cannot copy directly,
    /// goes through the host and waits.
    pub(super) fn copy_from<T: Element>(self, source: Span<'_>, len: usize) -> Result<()> {
        assert_eq!(self.bytes, source.bytes);
        let (to, from, bytes) = (self.address(), source.address(), self.bytes);
        let transfer = match (self.pinned(), source.pinned()) {
            (_, Some(from)) => Transfer::Upload { to, from, bytes },
            (Some(to), None) => Transfer::Download { to, from, bytes },
            (None, None) => Transfer::Copy { to, from, bytes },
        };
        let (here, there) = (self.device(), source.device());
        if std::ptr::eq(here, there) {
            let (mut queue, uses) = (here.queue()?, [source.used(Access::Read), self.overwritten()]);
            queue.begin(&uses)?;
            if bytes > 0 {
                // SAFETY: source and destination are the two spans, which the caller's borrows keep from
                // overlapping.
                unsafe { queue.transfer(transfer)? };
            }
            queue.end(&uses);
            return Ok(());
        }
        let peer =
            here.driver.context().zip(there.driver.context()).filter(|(ours, theirs)| ours.0 == theirs.0);
        let transfer = match (peer, self.pinned(), source.pinned()) {
            (Some((_, (_, context))), None, None) if bytes > 0 => Transfer::Peer { to, from, bytes, context },
            // Every device can read pages that we pinned, but not those of one of the driver's pinned pools.
            (Some(_), None, Some(_)) if bytes > 0 && !source.memory.pool.is_native() => transfer,
            _ => return self.upload(&source.download::<T>(len, true)?),
        };
        // SAFETY: source and destination are the two spans.
        unsafe { here.copy_from_peer(self.overwritten(), &source.memory.resource, transfer) }
    }

    /// Fails unless this span can take a hint for `location`. `what` names the hint in the error.
    fn check_hint(self, what: &str, location: Location) -> Result<()> {
        let (pool, kind) = (&self.memory.pool, self.memory.kind());
        if kind != PoolKind::Managed {
            refuse!(InvalidInput, "only managed memory takes {what}, and this is {kind} memory");
        }
        pool.cuda.check_location(location)?;
        pool.cuda.check_hint(location)
    }

    /// Tells the pool that the span's pages may move to `to`, or with `None` anywhere.
    pub(super) fn note_moving(self, to: Option<Location>) {
        if self.bytes > 0 {
            self.memory.pool.store.note_moving(self.memory.address, to);
        }
    }

    pub(super) fn prefetch(self, to: Location) -> Result<()> {
        self.check_hint("a prefetch", to)?;
        self.note_moving(Some(to));
        self.queue_prefetch(self.device().queue_unrecorded("a prefetch")?, to)
    }

    fn queue_prefetch(self, mut queue: Queue<'_>, to: Location) -> Result<()> {
        if self.bytes == 0 {
            return Ok(());
        }
        queue.begin(&[self.used(Access::Read)])?;
        queue.driver().prefetch(self.address(), self.bytes, to, queue.handle())
    }

    pub(super) fn advise(self, advice: Advice) -> Result<()> {
        let location = match advice {
            Advice::AccessedBy(Location::HostNuma(_)) | Advice::UnsetAccessedBy(Location::HostNuma(_)) => {
                refuse!(InvalidInput, "`AccessedBy` cannot name a NUMA node; use `Location::Host`")
            }
            Advice::PreferredLocation(location)
            | Advice::AccessedBy(location)
            | Advice::UnsetAccessedBy(location) => location,
            Advice::ReadMostly | Advice::UnsetReadMostly | Advice::UnsetPreferredLocation => Location::Host,
        };
        self.check_hint("advice", location)?;
        drop(self.device().queue_unrecorded("advice")?);
        if self.bytes == 0 {
            return Ok(());
        }
        match self.memory.pool.store.heap() {
            Some(heap) => heap.advised.store(true, Ordering::Relaxed),
            // Advice is not stream-ordered, so wait until the stream-ordered allocation has happened.
            None => drop(self.memory.resource.wait(false)?),
        }
        self.note_moving(None);
        self.device().driver.advise(self.address(), self.bytes, advice)
    }
}
