//! Reading what `cuModuleLoadData` is given: a fat binary, a cubin or PTX.

use std::collections::BTreeMap;

use elf::ElfBytes;
use elf::endian::LittleEndian;

use crate::Pose;
use crate::entry::In;
use crate::status::{self, Result, fail, require, violation};

const FATBIN: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const ELF: [u8; 4] = *b"\x7fELF";

pub struct Image {
    pub ptx: String,
    /// The registers of each kernel that has machine code.
    pub registers: BTreeMap<String, u32>,
}

/// Copies an image, whose length only its own header tells.
pub fn fetch(image: In<u8>) -> Result<Vec<u8>> {
    let field = |offset: usize, bytes: usize| -> Result<usize> {
        (0..bytes).rev().try_fold(0, |value, byte| Ok(value << 8 | usize::from(image.at(offset + byte)?)))
    };
    // A short text ends before the fourth byte.
    let starts_with =
        |magic: [u8; 4]| (0..4).all(|index| image.at(index).is_ok_and(|byte| byte == magic[index]));
    let len = if starts_with(FATBIN) {
        field(6, 2)? + field(8, 8)?
    } else if starts_with(ELF) {
        let (segments, sections) = (field(54, 2)? * field(56, 2)?, field(58, 2)? * field(60, 2)?);
        (field(32, 8)? + segments).max(field(40, 8)? + sections)
    } else {
        return Ok(image.cast::<std::ffi::c_char>().text()?.into_bytes());
    };
    require!(image.address().is_multiple_of(8), INVALID_VALUE, "a binary image is not aligned to 8 bytes");
    image.to_vec(len)
}

pub fn read(bytes: &[u8], pose: Pose) -> Result<Image> {
    let (driver, (major, minor)) = (pose.version(), pose.compute_capability());
    let own = (major * 10 + minor) as i32;
    let binary = bytes.starts_with(&FATBIN) || bytes.starts_with(&ELF);
    let start = bytes.windows(4).position(|window| window == ELF).filter(|_| binary);
    let cubin = start.and_then(|start| ElfBytes::<LittleEndian>::minimal_parse(&bytes[start..]).ok());
    let ptx = if bytes.starts_with(&ELF) {
        // With line information, a cubin keeps its PTX for debuggers, one C string to a line.
        cubin
            .as_ref()
            .and_then(|cubin| section(cubin, ".nv_debug_ptx_txt"))
            .map(|lines| String::from_utf8_lossy(lines).replace('\0', "\n"))
    } else {
        let mut texts = bytes.split(|&byte| byte == 0).map(String::from_utf8_lossy);
        texts.rfind(|text| text.contains(".version ") && text.contains(".target ")).map(String::from)
    };
    let Some(ptx) = ptx else {
        require!(
            !binary,
            NO_BINARY_FOR_GPU,
            "the stand-in runs only PTX; compile with --no-compress or -lineinfo"
        );
        return fail(status::INVALID_IMAGE);
    };

    let number = |directive: &str| {
        let line = ptx.lines().find_map(|line| line.trim_start().strip_prefix(directive))?;
        line.split([',', '/']).next()?.replace(|c: char| !c.is_ascii_digit(), "").parse::<i32>().ok()
    };
    let (Some(version), Some(target)) = (number(".version"), number(".target")) else {
        violation!(INVALID_PTX, "the PTX has no .version or no .target");
    };
    // CUDA 13 writes PTX 9.
    if pose == Pose::Cuda12Only && binary && version >= 90 {
        return fail(status::INVALID_IMAGE);
    }
    // Machine code runs only on its own major architecture; PTX also on later ones.
    if target > own || (bytes.starts_with(&ELF) && target != own) {
        return fail(status::NO_BINARY_FOR_GPU);
    }
    // CUDA 12.4 reads PTX 8.4, and 13.0 reads 9.0.
    let needs_jit = cubin.is_none() || target != own;
    if needs_jit && version > (driver / 1000 - 4) * 10 + driver % 1000 / 10 {
        return fail(status::UNSUPPORTED_PTX_VERSION);
    }
    Ok(Image { ptx, registers: cubin.as_ref().and_then(registers).unwrap_or_default() })
}

fn section<'a>(cubin: &ElfBytes<'a, LittleEndian>, name: &str) -> Option<&'a [u8]> {
    Some(cubin.section_data(&cubin.section_header_by_name(name).ok()??).ok()?.0)
}

/// `.nv.info` is a list of attributes: a format, a kind and a 16-bit value, which in format 4 is the length
/// of more.
fn registers(cubin: &ElfBytes<'_, LittleEndian>) -> Option<BTreeMap<String, u32>> {
    const REGISTER_COUNT: u8 = 0x2f;
    let (symbols, names) = cubin.symbol_table().ok()??;
    let (mut rest, mut found) = (section(cubin, ".nv.info")?, BTreeMap::new());
    while let Some((&[format, kind, low, high], after)) = rest.split_first_chunk() {
        let (value, after) =
            after.split_at_checked(if format == 4 { u16::from_le_bytes([low, high]).into() } else { 0 })?;
        if let (REGISTER_COUNT, &[symbol, count]) = (kind, value.as_chunks().0) {
            let symbol = symbols.get(u32::from_le_bytes(symbol) as usize).ok()?;
            found.insert(names.get(symbol.st_name as usize).ok()?.to_owned(), u32::from_le_bytes(count));
        }
        rest = after;
    }
    Some(found)
}
