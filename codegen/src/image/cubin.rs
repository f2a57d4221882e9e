//! Reads a cubin, which is a 64-bit little-endian ELF file.

use std::collections::BTreeMap;

use elf::ElfBytes;
use elf::abi::EI_NIDENT;
use elf::endian::LittleEndian;
use elf::file::{ELF64_EHDR_TAILSIZE, FileHeader, parse_ident};

pub(super) const HEADER_LEN: usize = EI_NIDENT + ELF64_EHDR_TAILSIZE;

/// Returns the end of the program headers or of the section headers, whichever come last. A cubin ends there.
pub(super) fn declared_len(image: &[u8]) -> Option<usize> {
    let (ident, tail) = image.get(..HEADER_LEN)?.split_at(EI_NIDENT);
    let header = FileHeader::<LittleEndian>::parse_tail(parse_ident(ident).ok()?, tail).ok()?;
    let end = |offset: u64, size: u16, count: u16| offset.checked_add(u64::from(size) * u64::from(count));
    let segments = end(header.e_phoff, header.e_phentsize, header.e_phnum)?;
    let sections = end(header.e_shoff, header.e_shentsize, header.e_shnum)?;
    segments.max(sections).try_into().ok()
}

/// Machine code for one architecture.
pub struct Cubin<'a>(ElfBytes<'a, LittleEndian>);

impl<'a> Cubin<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Cubin<'a>> {
        ElfBytes::minimal_parse(bytes).ok().map(Cubin)
    }

    /// Returns the symbols of the kernels and device functions. Each has its code in a section `.text.SYMBOL`.
    pub fn functions(&self) -> Vec<&'a str> {
        let Ok((Some(sections), Some(names))) = self.0.section_headers_with_strtab() else {
            return Vec::new();
        };
        let names = sections.iter().filter_map(|section| names.get(section.sh_name as usize).ok());
        names.filter_map(|name| name.strip_prefix(".text.")).collect()
    }

    /// Returns the PTX that a cubin keeps for debuggers if it was compiled with line information.
    pub fn debug_ptx(&self) -> Option<String> {
        // The section has one C string for each line.
        Some(String::from_utf8_lossy(self.section(".nv_debug_ptx_txt")?).replace('\0', "\n"))
    }

    /// Returns how many registers each thread of each function uses, by the function's symbol.
    ///
    /// The section `.nv.info` is a list of attributes. Each has a format byte, a kind byte and a 16-bit value. In the
    /// format `SIZED`, that value is the length of the data that follows.
    pub fn registers(&self) -> Option<BTreeMap<String, u32>> {
        const SIZED: u8 = 4;
        const REGISTER_COUNT: u8 = 0x2f;
        let (symbols, names) = self.0.symbol_table().ok()??;
        let (mut rest, mut found) = (self.section(".nv.info")?, BTreeMap::new());
        while let Some((&[format, kind, low, high], after)) = rest.split_first_chunk() {
            let len = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
            let (data, after) = after.split_at_checked(len)?;
            if let (REGISTER_COUNT, &[symbol, count]) = (kind, data.as_chunks().0) {
                let symbol = symbols.get(u32::from_le_bytes(symbol) as usize).ok()?;
                found.insert(names.get(symbol.st_name as usize).ok()?.to_owned(), u32::from_le_bytes(count));
            }
            rest = after;
        }
        Some(found)
    }

    fn section(&self, name: &str) -> Option<&'a [u8]> {
        Some(self.0.section_data(&self.0.section_header_by_name(name).ok()??).ok()?.0)
    }
}
