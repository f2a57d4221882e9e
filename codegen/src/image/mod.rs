//! Reads CUDA images: the bytes that `cuModuleLoadData` takes.
//!
//! An image has one of three [`Format`]s. It is PTX text; or a cubin, which is an ELF file of machine code for one
//! architecture; or a fat binary, which is an archive of PTX and cubins for several architectures. The toolchain, the
//! runtime, the simulator and the stand-in driver all read images through this module.

mod cubin;
mod fat_binary;
pub mod ptx;

pub use cubin::Cubin;
pub use fat_binary::{Member, MemberKind, members};

/// The format of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An archive of PTX and cubins, as `nvcc -fatbin` writes it.
    FatBinary,
    /// An ELF file of machine code.
    Cubin,
    /// Anything else. A driver takes it for PTX, which ends at the first NUL.
    Text,
}

impl Format {
    /// Tells the format from the first four bytes of `image`.
    pub fn of(image: &[u8]) -> Format {
        match image.first_chunk() {
            Some(&fat_binary::MAGIC) => Format::FatBinary,
            Some(&elf::abi::ELFMAGIC) => Format::Cubin,
            _ => Format::Text,
        }
    }

    /// Returns how many bytes from the start of an image [`declared_len`] needs. Text has no header.
    pub fn header_len(self) -> usize {
        match self {
            Format::FatBinary => fat_binary::HEADER_LEN,
            Format::Cubin => cubin::HEADER_LEN,
            Format::Text => 0,
        }
    }
}

/// Returns the length that the header of a binary image states, or `None` for text or a damaged header.
///
/// A driver is given only a pointer to an image, and reads this many bytes from it.
pub fn declared_len(image: &[u8]) -> Option<usize> {
    match Format::of(image) {
        Format::FatBinary => fat_binary::declared_len(image),
        Format::Cubin => cubin::declared_len(image),
        Format::Text => None,
    }
}

/// Returns the text before the first NUL, or `None` if that is not UTF-8.
pub fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes.split(|&byte| byte == 0).next()?).ok()
}

/// Returns the PTX that an image holds uncompressed. If a fat binary holds several, it returns the last.
pub fn plain_ptx(image: &[u8]) -> Option<&str> {
    match Format::of(image) {
        Format::FatBinary => text(uncompressed(image, MemberKind::Ptx).last()?),
        Format::Cubin => None,
        Format::Text => text(image),
    }
}

/// Returns the cubins that an image holds uncompressed: the image itself, or the members of a fat binary.
pub fn cubins(image: &[u8]) -> Vec<Cubin<'_>> {
    match Format::of(image) {
        Format::FatBinary => uncompressed(image, MemberKind::Cubin).filter_map(Cubin::parse).collect(),
        Format::Cubin => Vec::from_iter(Cubin::parse(image)),
        Format::Text => Vec::new(),
    }
}

fn uncompressed(fat_binary: &[u8], kind: MemberKind) -> impl Iterator<Item = &[u8]> {
    let members = members(fat_binary).into_iter().flatten();
    members.filter(move |member| member.kind == kind && !member.is_compressed).map(|member| member.contents)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolchain::{Arch, nvcc_for_test, nvrtc_for_test};

    const SOURCE: &str = "extern \"C\" __global__ void first(int* p) { *p = 1; }\n\
                          extern \"C\" __global__ void second(float* p) { *p *= 2; }";

    #[test]
    fn both_compilers_images_are_read() {
        for (compiler, format) in [(nvcc_for_test(), Format::FatBinary), (nvrtc_for_test(), Format::Cubin)] {
            let Some(compiler) = compiler else { continue };
            let compiled = compiler.compile("images", SOURCE, Arch::SM_90).unwrap();
            let image = &compiled.image;
            assert_eq!(Format::of(image), format);
            assert_eq!(declared_len(&image[..format.header_len()]), Some(image.len()));
            assert_eq!(declared_len(&image[..format.header_len() - 1]), None);

            let [cubin] = &cubins(image)[..] else { panic!("one architecture gives one cubin") };
            let mut functions = cubin.functions();
            functions.sort_unstable();
            assert_eq!(functions, ["first", "second"]);
            // ptxas's own report is the reference.
            assert_eq!(cubin.registers().unwrap()["second"], compiled.resources("second").unwrap().registers);
            let ptx = plain_ptx(image).map(str::to_owned).or_else(|| cubin.debug_ptx()).unwrap();
            assert_eq!(ptx::header(&ptx).map(|header| header.target), Some(90));

            // An image that is cut short anywhere holds no PTX, and never causes a panic.
            for len in 4..image.len() {
                assert_eq!(plain_ptx(&image[..len]), None);
                cubins(&image[..len]).iter().for_each(|cubin| drop(cubin.registers()));
            }
        }
    }
}
