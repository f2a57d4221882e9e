//! Checks a user's PTX or binary before the driver sees it.
//!
//! The driver is given a pointer and no length. It reads PTX up to a NUL, and a binary up to the length that the
//! binary's own header states. So text must hold no NUL, and a binary must not be cut short.

pub use pitchstone_codegen::image::ptx::{entries, variables};
use pitchstone_codegen::image::{self, Cubin, Format};
use pitchstone_codegen::toolchain::Compiled;

use crate::Result;
use crate::error::refuse;

pub fn of_ptx(text: &str) -> Result<Compiled> {
    let text = text.trim_end_matches('\0');
    if text.contains('\0') || !text.contains(".version") {
        refuse!(
            InvalidInput,
            "this is not PTX; CUDA C takes `Foreign::cuda_c`, and a cubin `Foreign::binary`"
        );
    }
    Ok(Compiled::prebuilt(text.into(), Some(text.into()), String::new()))
}

pub fn of_binary(bytes: &[u8]) -> Result<Compiled> {
    if Format::of(bytes) == Format::Text {
        refuse!(InvalidInput, "this is neither a cubin nor a fat binary; PTX takes `Foreign::ptx`");
    }
    if image::declared_len(bytes).is_none_or(|len| len > bytes.len()) {
        refuse!(InvalidInput, "the binary is cut short at {} bytes; build it again", bytes.len());
    }
    Ok(Compiled::prebuilt(bytes.into(), None, String::new()))
}

/// Returns the symbols of the kernels and device functions that a binary has machine code for.
pub fn functions(binary: &[u8]) -> Vec<&str> {
    image::cubins(binary).iter().flat_map(Cubin::functions).collect()
}
