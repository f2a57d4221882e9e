//! Splitting a script into its front matter (a Cargo manifest between lines of `---`) and its Rust, by the
//! rules of cargo's own scripts.

use anyhow::{Result, bail, ensure};

/// The two parts of a script. Each is padded with blank lines at the top, so that messages about it have the
/// script's line numbers.
#[derive(Debug, PartialEq)]
pub struct Script {
    pub manifest: String,
    pub rust: String,
}

/// Returns the number of dashes that `line` starts with.
fn dashes(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b'-').count()
}

/// Skips the comments, inner attributes and imports at the start of a Rust file, and returns the rest. It
/// serves to recognise front matter that was put too low.
fn after_preamble(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let starts_with_word =
            |word| text.strip_prefix(word).is_some_and(|it: &str| it.starts_with(char::is_whitespace));
        let rest = match text.as_bytes() {
            [b'/', b'/', ..] => text.split_once('\n').map(|(_, rest)| rest),
            [b'/', b'*', ..] => after_closing(text, "/*", "*/"),
            [b'#', b'!', ..] => after_closing(text, "[", "]"),
            _ if ["use", "pub use", "extern crate"].into_iter().any(starts_with_word) => {
                text.split_once(';').map(|(_, rest)| rest)
            }
            _ => None,
        };
        match rest {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

/// Returns the text after the `close` that matches the first `open`, allowing for nesting.
fn after_closing<'a>(mut text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    let mut depth = 0;
    loop {
        let end = text.find(close)?;
        (text, depth) = match text.find(open).filter(|&start| start < end) {
            Some(start) => (&text[start + open.len()..], depth + 1),
            None if depth <= 1 => return Some(&text[end + close.len()..]),
            None => (&text[end + close.len()..], depth - 1),
        };
    }
}

/// Splits a script. Fails, with a line number, if its front matter is malformed or does not come first.
pub fn split(text: &str) -> Result<Script> {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').split_inclusive('\n').collect();
    let is_shebang = |line: &str| line.strip_prefix("#!").is_some_and(|rest| !rest.trim().starts_with('['));
    let start = usize::from(lines.first().is_some_and(|line| is_shebang(line)));
    let first = (start..lines.len()).find(|&at| !lines[at].trim().is_empty());
    let Some(open) = first.filter(|&at| lines[at].trim_start().starts_with("---")) else {
        let rust = lines[start..].concat();
        let rest = after_preamble(&rust);
        if dashes(rest) >= 3 {
            let at = rust[..rust.len() - rest.len()].matches('\n').count();
            bail!(
                "line {}: front matter must come first; move the comments and the code below it",
                start + at + 1
            );
        }
        return Ok(Script { manifest: String::new(), rust: lines.concat() });
    };

    let (number, width) = (open + 1, dashes(lines[open]));
    ensure!(width > 0, "line {number}: the front matter's dashes must start their line");
    let (fence, label) = lines[open].split_at(width);
    let label = label.trim();
    ensure!(
        matches!(label, "" | "cargo"),
        "line {number}: only `cargo` may follow the dashes, not `{label}`"
    );
    let Some(close) = (open + 1..lines.len()).find(|&at| dashes(lines[at]) >= width) else {
        bail!("line {number}: this front matter never ends; close it with a line of `{fence}`, not indented");
    };
    ensure!(
        lines[close].trim_end() == fence,
        "line {}: expected `{fence}` alone, as on line {number}",
        close + 1
    );
    Ok(Script {
        manifest: "\n".repeat(open + 1) + &lines[open + 1..close].concat(),
        rust: "\n".repeat(close + 1) + &lines[close + 1..].concat(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_keeps_its_line_numbers() {
        for (text, manifest, rust) in [
            ("", "", ""),
            ("code\n---\n", "", "code\n---\n"),
            ("/*\n---\n*/", "", "/*\n---\n*/"),
            ("const A: &str = r\"\n---\n\";", "", "const A: &str = r\"\n---\n\";"),
            ("m! {\n---\n}", "", "m! {\n---\n}"),
            ("#![allow(x)]\ncode", "", "#![allow(x)]\ncode"),
            ("\u{feff}#!run\ncode", "", "#!run\ncode"),
            ("---\na\n---\ncode", "\na\n", "\n\n\ncode"),
            ("---\n---", "\n", "\n\n"),
            (
                "\u{feff}#!run\r\n \r\n--- cargo \r\na\r\n---\t\r\ncode\r\n",
                "\n\n\na\r\n",
                "\n\n\n\n\ncode\r\n",
            ),
            ("----\n---\n----\ncode", "\n---\n", "\n\n\ncode"),
        ] {
            assert_eq!(
                split(text).unwrap(),
                Script { manifest: manifest.into(), rust: rust.into() },
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_bad_fence_is_named_by_its_line() {
        for (text, words) in [
            ("\n---\na\n", "line 2: this front matter never ends"),
            ("---\na\n  ---\n", "not indented"),
            ("  ---\na\n---\n", "line 1: the front matter's dashes must start"),
            ("---yaml\n---\n", "not `yaml`"),
            ("---\na\n----\n", "line 3: expected `---` alone"),
            ("---\na\n--- code\n", "line 3: expected `---` alone"),
            ("// A title\n\n---\n---\n", "line 3: front matter must come first"),
            ("/* A /* long */\ntitle */\n---\n---\n", "line 3: front matter must come first"),
            ("#!run\n#![allow(x)]\n--- cargo\n---\n", "line 3: front matter must come first"),
            ("//! A title\nuse a::b;\n---\n---\n", "line 3: front matter must come first"),
        ] {
            let message = split(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text:?}: {message}");
        }
    }
}
