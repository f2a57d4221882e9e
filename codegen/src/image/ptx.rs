//! Reads the declarations in PTX text: its header, its kernels and its variables.
//!
//! This is not the simulator's parser, which must understand every instruction and refuses what it cannot run. A
//! user's PTX may hold any instruction that a GPU knows, so these functions skip the bodies and never fail on them.

/// The directives that open a PTX module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The version of PTX, times ten: 84 for `.version 8.4`.
    pub version: u32,
    /// The number of the architecture: 90 for `.target sm_90a`.
    pub target: u32,
}

/// Returns the module's `.version` and `.target`, or `None` if either is missing.
pub fn header(ptx: &str) -> Option<Header> {
    let number = |directive: &str| {
        let line = ptx.lines().find_map(|line| line.trim_start().strip_prefix(directive))?;
        line.split([',', '/']).next()?.replace(|c: char| !c.is_ascii_digit(), "").parse().ok()
    };
    Some(Header { version: number(".version")?, target: number(".target")? })
}

/// The declaration of a kernel.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    /// The kernel's symbol.
    pub name: String,
    /// The size of each parameter in bytes, or `None` if we do not understand one of their declarations.
    pub sizes: Option<Vec<u32>>,
    /// The most threads that a block may have, if the kernel has `__launch_bounds__`.
    pub bound: Option<u32>,
}

/// Returns the text without its comments and strings.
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

/// Returns the size in bytes of a parameter such as `.param .align 8 .b8 name[16]`.
fn size(declaration: &str) -> Option<u32> {
    let bytes = declaration.split('.').skip(1).find_map(|directive| {
        directive.split_whitespace().next()?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u32>().ok()
    })? / 8;
    let mut counts = declaration.split('[').skip(1).map(|rest| rest.split(']').next()?.trim().parse().ok());
    counts.try_fold(bytes, |bytes, count| bytes.checked_mul(count?))
}

/// Returns the product of the sizes in `.maxntid 16, 8, 1`, which `__launch_bounds__` becomes.
fn bound(head: &str) -> Option<u32> {
    let sizes = head.split_once(".maxntid")?.1.split('.').next()?.split(',');
    sizes.map(|size| size.trim().parse().ok()).try_fold(1u32, |product, size| product.checked_mul(size?))
}

/// Returns the symbol and the initialiser of each `__device__` and `__constant__` variable.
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

/// Returns the declaration of each kernel.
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
