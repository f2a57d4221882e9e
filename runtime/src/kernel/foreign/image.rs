//! What can be learnt of PTX and binaries before the driver sees them. It takes no length, and trusts their headers.

use pitchstone_codegen::toolchain::Compiled;

use crate::Result;
use crate::error::refuse;

const FAT_BINARY: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const ELF: [u8; 4] = *b"\x7fELF";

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
    let field = |offset: usize, size: usize| {
        let bytes = bytes.get(offset..offset + size)?;
        Some(bytes.iter().rev().fold(0u128, |value, &byte| value << 8 | u128::from(byte)))
    };
    // Where a table of an ELF file ends, given where the header has its offset, and its entries' size and count.
    let table = |offset, size| Some(field(offset, 8)? + field(size, 2)? * field(size + 2, 2)?);
    let end = match bytes.first_chunk() {
        Some(&FAT_BINARY) => field(6, 2).zip(field(8, 8)).map(|(header, rest)| header + rest),
        Some(&ELF) => table(32, 54).zip(table(40, 58)).map(|(segments, sections)| segments.max(sections)),
        _ => refuse!(InvalidInput, "this is neither a cubin nor a fat binary; PTX takes `Foreign::ptx`"),
    };
    if end.is_none_or(|end| end > bytes.len() as u128) {
        refuse!(InvalidInput, "the binary is cut short at {} bytes; build it again", bytes.len());
    }
    Ok(Compiled::prebuilt(bytes.into(), None, String::new()))
}

/// A kernel in PTX.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// The size of each parameter, unless some declaration is not understood.
    pub sizes: Option<Vec<u32>>,
    /// The most threads in a block, if it states that.
    pub bound: Option<u32>,
}

/// The text without its comments and strings.
fn code_of(mut ptx: &str) -> String {
    let mut code = String::new();
    while let Some(at) = ptx.find(['/', '"']) {
        code += &ptx[..at];
        code.push(' ');
        let (start, end) = match ptx.as_bytes()[at..] {
            [b'/', b'/', ..] => (2, "\n"),
            [b'/', b'*', ..] => (2, "*/"),
            [b'"', ..] => (1, "\""),
            _ => (1, ""),
        };
        ptx = ptx[at + start..].split_once(end).map_or("", |(_, rest)| rest);
    }
    code + ptx
}

/// The size of a parameter such as `.param .align 8 .b8 name[16]`.
fn size(declaration: &str) -> Option<u32> {
    let bytes = declaration.split('.').skip(1).find_map(|directive| {
        directive.split_whitespace().next()?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u32>().ok()
    })? / 8;
    let mut counts = declaration.split('[').skip(1).map(|rest| rest.split(']').next()?.trim().parse().ok());
    counts.try_fold(bytes, |bytes, count| bytes.checked_mul(count?))
}

/// The product of the sizes in `.maxntid 16, 8, 1`, which `__launch_bounds__` becomes.
fn bound(head: &str) -> Option<u32> {
    let sizes = head.split_once(".maxntid")?.1.split('.').next()?.split(',');
    sizes.map(|size| size.trim().parse().ok()).try_fold(1u32, |product, size| product.checked_mul(size?))
}

/// The symbols of the kernels and device functions in a binary, from the names of their sections.
pub fn functions(image: &[u8]) -> impl Iterator<Item = &str> {
    image.split(|&byte| byte == 0).filter_map(|name| str::from_utf8(name.strip_prefix(b".text.")?).ok())
}

/// Each `__device__` and `__constant__` variable in PTX, and what it starts as.
pub fn variables(ptx: &str) -> Vec<(String, String)> {
    let variable = |statement: &str| {
        let (head, initial) = statement.split_once('=').unwrap_or((statement, ""));
        // What precedes the last brace is the end of a function.
        let words = || head.rsplit('}').next().into_iter().flat_map(str::split_whitespace);
        let mut rest = words().skip_while(|word| !matches!(*word, ".global" | ".const"));
        rest.next().filter(|_| !head.contains(".param"))?;
        Some((rest.last()?.split('[').next()?.to_owned(), initial.trim().to_owned()))
    };
    code_of(ptx).split(';').filter_map(variable).collect()
}

pub fn entries(ptx: &str) -> Vec<Entry> {
    let entry = |text: &str| {
        let text = text.trim_start();
        let (name, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || "({;".contains(c))?);
        let list =
            rest.trim_start().strip_prefix('(').map_or("", |rest| rest.split(')').next().unwrap_or(rest));
        let sizes = list.split(',').filter(|declaration| !declaration.trim().is_empty()).map(size).collect();
        Some(Entry { name: name.to_owned(), sizes, bound: bound(rest.split('{').next()?) })
    };
    code_of(ptx)
        .split(".entry")
        .skip(1)
        .filter(|text| text.starts_with(char::is_whitespace))
        .filter_map(entry)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_past_comments_strings_and_attributes() {
        let ptx = r#"
            .file 1 "/a/.entry in_a_string(.param .u8 x)" // .entry in_a_comment()
            .func (.param .b32 result) helper(.param .b32 x) { ret; }
            .visible .entry first(
                .param .u64 .ptr.global.align 16 first_param_0, /* .param .u8 gone, */
                .param .f32 a, .param .align 8 .b8 pair[24],.param .s16 é) .maxntid 32, 1, 1 { ret; }
            .entry bare { ret; }
            .entry empty() { ret; }
            .entry odd(.param .texref image) { ret; }"#;
        let expected = [
            ("first", Some(vec![8, 4, 24, 2])),
            ("bare", Some(vec![])),
            ("empty", Some(vec![])),
            ("odd", None),
        ];
        let entry = |(name, sizes): (&str, _)| Entry {
            name: name.into(),
            sizes,
            bound: (name == "first").then_some(32),
        };
        assert_eq!(entries(ptx), expected.map(entry));
    }
}
