//! Finding the PTX in what a driver is given to load.
//!
//! A fat binary is a header and then entries, each with a header of its own. Their layout is not documented; the
//! few fields read here are as CUDA 12 and 13 write them.

use crate::{Error, Result, device};

const FAT_BINARY: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const PTX_ENTRY: u64 = 1;
/// The flags of the two kinds of compression.
const COMPRESSED: u64 = 0x2000 | 0x8000;

struct Entry<'a> {
    kind: u64,
    arch: u64,
    flags: u64,
    payload: &'a [u8],
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The `len` bytes after a header, and what follows them.
fn body(bytes: &[u8], header: u64, len: u64) -> Option<(&[u8], &[u8])> {
    bytes.get(usize::try_from(header).ok()?..)?.split_at_checked(len.try_into().ok()?)
}

fn entries(image: &[u8]) -> Option<Vec<Entry<'_>>> {
    let (mut rest, _) = body(image, field(image, 6, 2)?, field(image, 8, 8)?)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (kind, arch, flags) = (field(rest, 0, 2)?, field(rest, 28, 4)?, field(rest, 40, 8)?);
        let payload;
        (payload, rest) = body(rest, field(rest, 4, 4).filter(|&header| header >= 48)?, field(rest, 8, 8)?)?;
        entries.push(Entry { kind, arch, flags, payload });
    }
    Some(entries)
}

pub fn ptx_of(image: &[u8]) -> Result<&str> {
    let refuse = |why: &str| {
        let remedy = format!("compile with `nvcc -fatbin --no-compress -arch={}`", device::ARCH);
        Error::InvalidImage(format!("{why}: {remedy}"))
    };
    let mut text = image;
    if image.starts_with(b"\x7fELF") {
        return Err(refuse("the image is a cubin, and the simulator runs PTX"));
    }
    if image.starts_with(&FAT_BINARY) {
        let (major, minor) = device::COMPUTE_CAPABILITY;
        let entries = entries(image).ok_or_else(|| refuse("the fat binary is damaged or cut short"))?;
        let usable =
            entries.iter().filter(|e| e.kind == PTX_ENTRY && e.arch <= u64::from(10 * major + minor));
        let best = usable.max_by_key(|entry| entry.arch);
        let best = best.ok_or_else(|| refuse("the fat binary has no PTX that this device can run"))?;
        if best.flags & COMPRESSED != 0 {
            return Err(refuse("the fat binary's PTX is compressed"));
        }
        text = best.payload;
    }
    let text = text.split(|&byte| byte == 0).next().unwrap_or(text);
    str::from_utf8(text).map_err(|_| refuse("the image is neither a fat binary nor text"))
}
