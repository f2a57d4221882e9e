//! Loads what `cuModuleLoadData` is given, and refuses it where the emulated driver or GPU would.

use std::collections::BTreeMap;

use pitchstone_codegen::image::{self, Cubin, Format, ptx};

use crate::Pose;
use crate::entry::In;
use crate::status::{self, Result, fail, require, violation};

pub struct Image {
    pub ptx: String,
    /// How many registers each kernel uses, for the kernels that have machine code.
    pub registers: BTreeMap<String, u32>,
}

/// Copies an image from the caller's memory. The caller gives no length, so that comes from the image's header.
pub fn fetch(start: In<u8>) -> Result<Vec<u8>> {
    // A short text may end before its fourth byte. Neither magic number has a NUL.
    let magic: Vec<u8> = (0..4).map_while(|index| start.at(index).ok().filter(|&byte| byte != 0)).collect();
    let format = Format::of(&magic);
    if format == Format::Text {
        return Ok(start.cast::<std::ffi::c_char>().text()?.into_bytes());
    }
    require!(start.address().is_multiple_of(8), INVALID_VALUE, "a binary image is not aligned to 8 bytes");
    match image::declared_len(&start.to_vec(format.header_len())?) {
        Some(len) => start.to_vec(len),
        None => fail(status::INVALID_IMAGE),
    }
}

pub fn read(bytes: &[u8], pose: Pose) -> Result<Image> {
    let (driver, (major, minor)) = (pose.version() as u32, pose.compute_capability());
    let (format, own) = (Format::of(bytes), major * 10 + minor);
    let cubin = image::cubins(bytes).into_iter().next();
    let ptx = match format {
        Format::Cubin => cubin.as_ref().and_then(Cubin::debug_ptx),
        _ => image::plain_ptx(bytes).map(String::from),
    };
    let Some(ptx) = ptx.filter(|text| text.contains(".version ") && text.contains(".target ")) else {
        require!(
            format == Format::Text,
            NO_BINARY_FOR_GPU,
            "the stand-in runs only PTX; compile with --no-compress or -lineinfo"
        );
        return fail(status::INVALID_IMAGE);
    };
    let Some(ptx::Header { version, target }) = ptx::header(&ptx) else {
        violation!(INVALID_PTX, "the PTX has no .version or no .target");
    };
    // CUDA 13 writes PTX 9.
    if pose == Pose::Cuda12Only && format != Format::Text && version >= 90 {
        return fail(status::INVALID_IMAGE);
    }
    // Machine code runs only on its own major architecture. PTX also runs on later ones.
    if target > own || (format == Format::Cubin && target != own) {
        return fail(status::NO_BINARY_FOR_GPU);
    }
    // CUDA 12.4 reads PTX 8.4, and 13.0 reads 9.0.
    let needs_jit = cubin.is_none() || target != own;
    if needs_jit && version > (driver / 1000 - 4) * 10 + driver % 1000 / 10 {
        return fail(status::UNSUPPORTED_PTX_VERSION);
    }
    Ok(Image { ptx, registers: cubin.as_ref().and_then(Cubin::registers).unwrap_or_default() })
}
