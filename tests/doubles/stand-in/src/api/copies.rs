//! Entry points for copies and fills (`cuMemcpy*` and `cuMemset*`).

use crate::allocation::MemoryKind;
use crate::driver::{Driver, Handle};
use crate::entry::{In, exports};
use crate::status::{Result, require, violation};
use crate::work::{End, Step, Transfer, Work, pageable};

/// The kind of memory that a call declares one end of a copy to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Host,
    Device,
    Either,
}

/// One end of a copy, as the caller gave it.
#[derive(Clone, Copy)]
struct Rows {
    side: Side,
    address: u64,
    pitch: u64,
}

/// The source or the destination half of `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Place {
    pub x_in_bytes: u64,
    pub y: u64,
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Copy2d {
    pub from: Place,
    pub to: Place,
    pub width: u64,
    pub height: u64,
}

/// Returns the bytes from the start of the first row to the end of the last.
fn extent(rows: Rows, width: u64, height: u64) -> u64 {
    rows.pitch.saturating_mul(height - 1).saturating_add(width)
}

/// Classifies one end of a copy, and returns it with its pitch. A known allocation's lifetime is added to
/// `uses`.
fn resolve(driver: &mut Driver, rows: Rows, bytes: u64, uses: &mut Vec<Handle>) -> Result<(End, u64)> {
    // The simulator's device addresses start where the host's end.
    let host_address = (1..1 << 48).contains(&rows.address);
    if rows.side != Side::Device && host_address && driver.containing(rows.address).is_none() {
        return Ok((End::Pageable(rows.address), rows.pitch));
    }
    let allocation = driver.range(rows.address, bytes)?;
    let on_device = matches!(allocation.kind, MemoryKind::Device(_));
    require!(rows.side != Side::Host || !on_device, INVALID_VALUE, "a host pointer points to device memory");
    uses.push(allocation.lifetime);
    Ok((End::Known(rows.address), rows.pitch))
}

/// Queues a copy. `stream` is `None` for the synchronous calls, which have no `Async` in their names.
fn copy_rows(
    driver: &mut Driver,
    to: Rows,
    from: Rows,
    width: u64,
    rows: u64,
    stream: Option<Handle>,
) -> Result {
    require!(width > 0 && rows > 0, INVALID_VALUE, "the copy is empty");
    let (to_bytes, from_bytes) = (extent(to, width, rows), extent(from, width, rows));
    let apart = to.address.saturating_add(to_bytes) <= from.address
        || from.address.saturating_add(from_bytes) <= to.address;
    require!(apart || rows > 1, INVALID_VALUE, "the two ends of the copy overlap");
    let on_device = to.side == Side::Device && from.side == Side::Device;
    let mut uses = Vec::new();
    let (to, mut from) =
        (resolve(driver, to, to_bytes, &mut uses)?, resolve(driver, from, from_bytes, &mut uses)?);

    let (blocking, stream) = (stream.is_none(), driver.stream(stream.unwrap_or(0))?);
    // A graph reads and writes pageable memory when it is launched.
    let immediate = driver.streams[&stream].capture.is_none();
    let (upload, download) = (matches!(from.0, End::Pageable(_)), matches!(to.0, End::Pageable(_)));
    if let (End::Pageable(address), pitch, true) = (&from.0, from.1, immediate) {
        // SAFETY: the caller has lent these rows for this copy.
        let lent = (0..rows).map(|row| &*unsafe { pageable(address + row * pitch, width) });
        from.0 = End::Staged(lent.collect::<Vec<_>>().concat().into());
    }
    driver.submit(stream, Step { work: Work::Copy(Transfer { to, from, width, rows }), uses })?;
    if blocking && !on_device {
        return driver.await_clock(&driver.end_of(stream));
    }
    if immediate && (upload || download) {
        driver.stream_mut(stream).pageable = Some(driver.streams[&stream].last());
        if download {
            driver.complete(&driver.end_of(stream));
        }
    }
    Ok(())
}

fn copy(
    driver: &mut Driver,
    to: (Side, u64),
    from: (Side, u64),
    bytes: u64,
    stream: Option<Handle>,
) -> Result {
    let row = |(side, address)| Rows { side, address, pitch: bytes };
    copy_rows(driver, row(to), row(from), bytes, 1, stream)
}

fn copy_2d(driver: &mut Driver, copy: Copy2d, stream: Option<Handle>) -> Result {
    let Copy2d { width, height, .. } = copy;
    let mut rows = |place: Place| {
        let (right, bottom) = (place.x_in_bytes.saturating_add(width), place.y.saturating_add(height));
        let (side, start, pitch) = match place.memory_type {
            1 => (Side::Host, place.host, place.pitch),
            2 => (Side::Device, place.device, place.pitch),
            3 => {
                let image = driver.arrays.get(place.array)?.image;
                let texel = u64::from(image.texel_bytes());
                let inside = right <= u64::from(image.width) * texel && bottom <= image.height.max(1).into();
                require!(inside, INVALID_VALUE, "the copy passes the edge of its array");
                let whole = place.x_in_bytes.is_multiple_of(texel) && width.is_multiple_of(texel);
                require!(whole, INVALID_VALUE, "the copy splits a texel");
                (Side::Device, image.address, image.pitch)
            }
            4 => (Side::Either, place.device, place.pitch),
            other => violation!(INVALID_VALUE, "{other} is no memory type"),
        };
        require!(right <= pitch, INVALID_VALUE, "a row is longer than its pitch");
        Ok(Rows {
            side,
            address: start.saturating_add(place.y.saturating_mul(pitch)).saturating_add(place.x_in_bytes),
            pitch,
        })
    };
    let (to, from) = (rows(copy.to)?, rows(copy.from)?);
    copy_rows(driver, to, from, width, height, stream)
}

/// Queues a fill of one row. Even the calls without `Async` do not block the host.
fn fill(driver: &mut Driver, address: u64, pattern: &[u8], count: u64, stream: Handle) -> Result {
    fill_rows(driver, address, pattern, count, (1, 0), stream)
}

fn fill_rows(
    driver: &mut Driver,
    address: u64,
    pattern: &[u8],
    count: u64,
    (rows, pitch): (u64, u64),
    stream: Handle,
) -> Result {
    let (stream, size) = (driver.stream(stream)?, pattern.len() as u64);
    let width = count.saturating_mul(size);
    require!(address.is_multiple_of(size), INVALID_VALUE, "{address:#x} is not aligned to {size} bytes");
    require!(rows > 0, INVALID_VALUE, "the fill is empty");
    let fits = rows == 1 || pitch >= width && pitch.is_multiple_of(size);
    require!(fits, INVALID_VALUE, "the pitch is misaligned, or shorter than a row");
    let bytes = extent(Rows { side: Side::Device, address, pitch }, width, rows);
    let uses = vec![driver.check_access(stream, address, bytes)?];
    let work = Work::Fill { address, pattern: pattern.to_vec(), count, rows, pitch };
    driver.submit(stream, Step { work, uses })
}

impl Driver {
    /// Checks that the device of `stream` can access a range, and returns the lifetime of its allocation.
    pub fn check_access(&mut self, stream: Handle, address: u64, bytes: u64) -> Result<Handle> {
        let device = self.streams[&stream].device;
        let allocation = self.range(address, bytes)?;
        let kind = allocation.kind;
        require!(
            allocation.accessors.has(device),
            INVALID_VALUE,
            "device {device} has no access to this {kind:?} memory"
        );
        Ok(allocation.lifetime)
    }
}

exports!(
    fn cuMemcpy(driver: Work, to: u64, from: u64, bytes: u64) {
        copy(driver, (Side::Either, to), (Side::Either, from), bytes, None)
    }

    fn cuMemcpyAsync(driver: Work, to: u64, from: u64, bytes: u64, stream: Handle) {
        copy(driver, (Side::Either, to), (Side::Either, from), bytes, Some(stream))
    }

    fn cuMemcpyHtoD_v2(driver: Work, to: u64, from: u64, bytes: u64) {
        copy(driver, (Side::Device, to), (Side::Host, from), bytes, None)
    }

    fn cuMemcpyHtoDAsync_v2(driver: Work, to: u64, from: u64, bytes: u64, stream: Handle) {
        copy(driver, (Side::Device, to), (Side::Host, from), bytes, Some(stream))
    }

    fn cuMemcpyDtoH_v2(driver: Work, to: u64, from: u64, bytes: u64) {
        copy(driver, (Side::Host, to), (Side::Device, from), bytes, None)
    }

    fn cuMemcpyDtoHAsync_v2(driver: Work, to: u64, from: u64, bytes: u64, stream: Handle) {
        copy(driver, (Side::Host, to), (Side::Device, from), bytes, Some(stream))
    }

    fn cuMemcpyDtoD_v2(driver: Work, to: u64, from: u64, bytes: u64) {
        copy(driver, (Side::Device, to), (Side::Device, from), bytes, None)
    }

    fn cuMemcpyDtoDAsync_v2(driver: Work, to: u64, from: u64, bytes: u64, stream: Handle) {
        copy(driver, (Side::Device, to), (Side::Device, from), bytes, Some(stream))
    }

    fn cuMemcpyPeerAsync(
        driver: Work,
        to: u64,
        to_context: Handle,
        from: u64,
        from_context: Handle,
        bytes: u64,
        stream: Handle,
    ) {
        for (address, context) in [(to, to_context), (from, from_context)] {
            let (device, kind) = (driver.context(context)?, driver.range(address, bytes)?.kind);
            let own = !matches!(kind, MemoryKind::Device(other) if other != device);
            require!(own, INVALID_VALUE, "{kind:?} memory is given with device {device}'s context");
        }
        copy(driver, (Side::Device, to), (Side::Device, from), bytes, Some(stream))
    }

    fn cuMemcpy2D_v2(driver: Work, copy: In<Copy2d>) {
        copy_2d(driver, copy.get()?, None)
    }

    fn cuMemcpy2DAsync_v2(driver: Work, copy: In<Copy2d>, stream: Handle) {
        copy_2d(driver, copy.get()?, Some(stream))
    }

    fn cuMemsetD8_v2(driver: Work, address: u64, value: u8, count: u64) {
        fill(driver, address, &[value], count, 0)
    }

    fn cuMemsetD8Async(driver: Work, address: u64, value: u8, count: u64, stream: Handle) {
        fill(driver, address, &[value], count, stream)
    }

    fn cuMemsetD16_v2(driver: Work, address: u64, value: u16, count: u64) {
        fill(driver, address, &value.to_le_bytes(), count, 0)
    }

    fn cuMemsetD16Async(driver: Work, address: u64, value: u16, count: u64, stream: Handle) {
        fill(driver, address, &value.to_le_bytes(), count, stream)
    }

    fn cuMemsetD32_v2(driver: Work, address: u64, value: u32, count: u64) {
        fill(driver, address, &value.to_le_bytes(), count, 0)
    }

    fn cuMemsetD2D32Async(
        driver: Work,
        address: u64,
        pitch: u64,
        value: u32,
        count: u64,
        rows: u64,
        stream: Handle,
    ) {
        fill_rows(driver, address, &value.to_le_bytes(), count, (rows, pitch), stream)
    }

    fn cuMemsetD32Async(driver: Work, address: u64, value: u32, count: u64, stream: Handle) {
        fill(driver, address, &value.to_le_bytes(), count, stream)
    }
);
