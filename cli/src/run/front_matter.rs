//! Splitting a script into its manifest and its Rust, by the rules of cargo's scripts.

use anyhow::{Result, bail, ensure};

/// Each part has blank lines in the other's place, so that messages about it give the script's line numbers.
#[derive(Debug, PartialEq)]
pub struct Script {
    pub manifest: String,
    pub rust: String,
}

fn dashes(line: &str) -> usize {
    line.bytes().take_while(|&byte| byte == b'-').count()
}

pub fn split(text: &str) -> Result<Script> {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').split_inclusive('\n').collect();
    let is_shebang = |line: &str| line.strip_prefix("#!").is_some_and(|rest| !rest.trim().starts_with('['));
    let start = usize::from(lines.first().is_some_and(|line| is_shebang(line)));
    let first = (start..lines.len()).find(|&at| !lines[at].trim().is_empty());
    let Some(open) = first.filter(|&at| lines[at].trim_start().starts_with("---")) else {
        let mut head = lines.iter().enumerate().skip(start).map(|(at, line)| (at + 1, line.trim()));
        if let Some((number, line)) = head.find(|(_, line)| !line.is_empty() && !line.starts_with("//")) {
            ensure!(
                dashes(line) < 3,
                "line {number}: front matter must come first; move the comments below it"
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
        ] {
            let message = split(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text:?}: {message}");
        }
    }
}
